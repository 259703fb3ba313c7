"""A recipe as a model of lm-evaluation-harness. Importing this registers it as `jevify`."""

from collections.abc import Callable, Sequence
from typing import Any

from lm_eval.api.model import LM
from lm_eval.api.registry import register_model
from lm_eval.models.utils import normalize_gen_kwargs

from jevify.core import blocking
from jevify.core.errors import InputError, MissingRowsError
from jevify.core.flags import flag
from jevify.core.progress import PROGRESS
from jevify.recipe.storage import load_recipe, other_url
from jevify.session import Scored, Session

_NO_LIMIT = 10**9
# Settings of generation, each with the values at which it changes nothing.
_NEUTRAL = {
    "num_beams": (1,),
    "repetition_penalty": (1,),
    "top_p": (1,),
    "top_k": (0, -1),
    "min_p": (0,),
}
_ONLY_FOR_SAMPLING = ("top_p", "top_k", "min_p")
# lm-eval gives these to every model. The last is for the code of its data sets.
_UNUSED_ARGUMENTS = {"batch_size", "max_batch_size", "device", "trust_remote_code"}


class HarnessModel(LM):  # type: ignore[misc]
    """`max_length` is the window of a rolling likelihood, and `start_token` precedes a document.

    lm-eval names its results after `model`, which must be the recipe's.
    """

    def __init__(
        self,
        recipe: str | None = None,
        url: str | None = None,
        max_length: int | None = None,
        start_token: str | None = None,
        model: str | None = None,
        **others: object,
    ) -> None:
        super().__init__()
        if unknown := sorted(others.keys() - _UNUSED_ARGUMENTS):
            raise InputError(
                f"jevify has no model argument {unknown[0]!r}. It takes recipe, url, max_length "
                "and start_token. Every other setting comes from the recipe."
            )
        saved = load_recipe(recipe)
        if model is not None and str(model) != saved.endpoint.model:
            raise InputError(
                f"The recipe's model is {saved.endpoint.model}. Leave model={model} out of the "
                "model arguments, or name another recipe."
            )
        self._session = Session(saved, url=other_url(url), tuned=False)
        self._window = max_length
        self._start: str | bool = start_token or True
        self._progress = PROGRESS.get()()

    def loglikelihood(self, requests: Sequence[Any]) -> list[tuple[float, bool]]:
        pairs = [request.args for request in requests]
        # The continuations of one context go together, so that it is computed once.
        by_context: dict[str, dict[str, None]] = {}
        for context, text in pairs:
            by_context.setdefault(context, {})[text] = None
        answers: dict[tuple[str, str], tuple[float, bool]] = {}

        def keep(context: str, scored: Scored) -> None:
            if scored.is_greedy is None:
                raise MissingRowsError(
                    "This server does not say which token was likeliest, and lm-eval needs that "
                    "for tasks such as LAMBADA",
                    "Use a server that lists top logprobs. For multiple choice, you can also use "
                    f"jevify eval with {flag('method', 'cloze')}.",
                )
            pair = context, scored.text
            answers[pair] = scored.logprob, scored.is_greedy
            self.cache_hook.add_partial("loglikelihood", pair, answers[pair])

        self._score([(context, list(texts)) for context, texts in by_context.items()], None, keep)
        return [answers[pair] for pair in pairs]

    def loglikelihood_rolling(self, requests: Sequence[Any]) -> list[float]:
        texts = [request.args[0] for request in requests]
        sums = {"": 0.0}

        def keep(_: str, scored: Scored) -> None:
            sums[scored.text] = scored.logprob
            self.cache_hook.add_partial("loglikelihood_rolling", (scored.text,), scored.logprob)

        self._score([("", [text]) for text in texts if text], self._window or _NO_LIMIT, keep)
        return [sums[text] for text in texts]

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        jobs = [_generation(*request.args) for request in requests]
        texts = [""] * len(jobs)

        def keep(at: int, text: str) -> None:
            for stop in jobs[at][2]:
                text = text.partition(stop)[0]
            texts[at] = text
            self.cache_hook.add_partial("generate_until", requests[at].args, text)

        with self._progress.counting(len(jobs)) as advance:
            blocking.wait(self._session.write(jobs, advance, keep))
        return texts

    @property
    def tokenizer_name(self) -> str:
        """lm-eval asks for it only when it is to apply a chat template."""
        raise InputError("jevify cannot apply a chat template for lm-eval. Run it without one.")

    def get_model_info(self) -> dict[str, Any]:
        return {"jevify_recipe": self._session.recipe.public()}

    def _score(
        self,
        jobs: list[tuple[str, list[str]]],
        window: int | None,
        keep: Callable[[str, Scored], None],
    ) -> None:
        """`keep` gets each text, with its context, once a check has verified it."""

        def keep_all(at: int, found: list[Scored]) -> None:
            for scored in found:
                if scored.skipped:
                    raise InputError(
                        "This server adds no start token, so a text's first token has no logprob. "
                        "Give the model's start token in lm-eval's model arguments, such as "
                        "start_token=<|endoftext|>."
                    )
                keep(jobs[at][0], scored)

        with self._progress.counting(len(jobs)) as advance:
            blocking.wait(
                self._session.likelihoods(
                    jobs, advance, window=window, start=self._start, keep=keep_all
                )
            )


def _generation(context: str, given: dict[str, Any]) -> tuple[str, int, list[str], float]:
    settings = dict(normalize_gen_kwargs(given))
    stops = [stop for stop in settings.pop("until") if stop]
    tokens, temperature = settings.pop("max_gen_toks"), float(settings.pop("temperature", 1.0))
    if not settings.pop("do_sample"):
        temperature = 0.0
    for name, value in settings.items():
        is_idle = not temperature and name in _ONLY_FOR_SAMPLING
        if not (is_idle or value is None or value in _NEUTRAL.get(name, ())):
            raise InputError(
                f"The task sets {name} to {value}, which jevify does not pass on, since a server "
                "may silently ignore it. Change it in the task, or with lm-eval's gen_kwargs."
            )
    return context, tokens, stops, temperature


register_model("jevify")(HarnessModel)
