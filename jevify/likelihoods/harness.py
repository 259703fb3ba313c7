"""A recipe as a model of lm-evaluation-harness. Importing this registers it as `jevify`."""

from collections.abc import Sequence
from typing import Any

from lm_eval.api.model import LM
from lm_eval.api.registry import register_model

from jevify.core import blocking
from jevify.core.errors import InputError, MissingRowsError
from jevify.core.flags import flag
from jevify.core.progress import PROGRESS
from jevify.recipe.storage import load_recipe, other_url
from jevify.session import Scored, Session

_NO_LIMIT = 10**9
_TOKENS_TO_WRITE = 256  # lm-eval's own default
_GENERATION_KEYS = {"until", "max_gen_toks", "max_new_tokens", "do_sample", "temperature"}


class HarnessModel(LM):  # type: ignore[misc]
    """`max_length` is the window of a rolling likelihood, and `start_token` precedes a document."""

    def __init__(
        self,
        recipe: str | None = None,
        url: str | None = None,
        max_length: int | None = None,
        start_token: str | None = None,
        batch_size: object = None,
        max_batch_size: object = None,
        device: object = None,
    ) -> None:
        super().__init__()
        self._session = Session(load_recipe(recipe), url=other_url(url), tuned=False)
        self._window = max_length
        self._start: str | bool = start_token or True
        self._progress = PROGRESS.get()()

    def loglikelihood(self, requests: Sequence[Any]) -> list[tuple[float, bool]]:
        pairs = [request.args for request in requests]
        # The continuations of one context go together, so that it is computed once.
        by_context: dict[str, dict[str, None]] = {}
        for context, text in pairs:
            by_context.setdefault(context, {})[text] = None
        jobs = [(context, list(texts)) for context, texts in by_context.items()]
        found = {
            (context, one.text): one
            for (context, _), scored in zip(jobs, self._score(jobs, rolling=False), strict=True)
            for one in scored
        }
        if any(one.is_greedy is None for one in found.values()):
            raise MissingRowsError(
                "This server does not say which token was likeliest, and lm-eval needs that with "
                "each logprob: LAMBADA's accuracy is made of it. Use a server that lists top "
                f"logprobs. For multiple choice, jevify's own eval has {flag('method', 'cloze')}."
            )
        answers = [(found[pair].logprob, bool(found[pair].is_greedy)) for pair in pairs]
        return self._cached("loglikelihood", requests, answers)

    def loglikelihood_rolling(self, requests: Sequence[Any]) -> list[float]:
        texts = [request.args[0] for request in requests]
        found = iter(self._score([("", [text]) for text in texts if text], rolling=True))
        sums = [next(found)[0].logprob if text else 0.0 for text in texts]
        return self._cached("loglikelihood_rolling", requests, sums)

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        jobs = [_generation(*request.args) for request in requests]
        with self._progress.counting(len(jobs)) as advance:
            texts = blocking.wait(self._session.write(jobs, advance))
        for at, (_, _, stops, _) in enumerate(jobs):
            for stop in stops:
                texts[at] = texts[at].partition(stop)[0]
        return self._cached("generate_until", requests, texts)

    @property
    def tokenizer_name(self) -> str:
        """lm-eval asks for it only when it is to apply a chat template."""
        raise InputError("jevify gives lm-eval plain text only. Do not apply a chat template.")

    def get_model_info(self) -> dict[str, Any]:
        return {"jevify_recipe": self._session.recipe.public()}

    def _score(self, jobs: list[tuple[str, list[str]]], *, rolling: bool) -> list[list[Scored]]:
        window = (self._window or _NO_LIMIT) if rolling else None
        with self._progress.counting(len(jobs)) as advance:
            found = blocking.wait(
                self._session.likelihoods(jobs, advance, window=window, start=self._start)
            )
        if any(one.skipped for scored in found for one in scored):
            raise InputError(
                "This server puts no token before a text, so its first token has no logprob. "
                "Give the model's own in lm-eval's model arguments, as start_token=<|endoftext|>."
            )
        return found

    def _cached(self, kind: str, requests: Sequence[Any], answers: list[Any]) -> list[Any]:
        """Only now, after the last check, may lm-eval keep them."""
        for request, answer in zip(requests, answers, strict=True):
            self.cache_hook.add_partial(kind, request.args, answer)
        return answers


def _generation(context: str, settings: dict[str, Any]) -> tuple[str, int, list[str], float]:
    if unknown := settings.keys() - _GENERATION_KEYS:
        raise InputError(
            f"The task sets {', '.join(sorted(unknown))}, which jevify does not pass on."
        )
    until = settings.get("until") or []
    stops = [stop for stop in ([until] if isinstance(until, str) else until) if stop]
    tokens = settings.get("max_gen_toks") or settings.get("max_new_tokens") or _TOKENS_TO_WRITE
    samples = settings.get("do_sample", bool(settings.get("temperature")))
    return context, int(tokens), stops, float(settings.get("temperature", 1.0)) if samples else 0.0


register_model("jevify")(HarnessModel)
