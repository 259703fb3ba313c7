"""Rows as they are, with no question and no labels."""

from collections.abc import Sequence
from functools import cached_property

from jevify.core.errors import EmptyReplyError, InputError, MissingRowsError
from jevify.core.prompt import Prompt
from jevify.core.rows import Row
from jevify.rungs.forced import for_split_characters
from jevify.rungs.prompt_rows import PromptRowRung
from jevify.rungs.protocol import ExactRung, Rung, TextRows
from jevify.session.asker import Asker

_WITH_A_LIST = ("local_logits", "reply_logprobs", "prompt_logprobs", "echo", "forced")
# Prompt rows come for every token of a prompt, although only the last is wanted.
_LONG, _LISTED_WHEN_LONG = 1000, 3


class WholeRows:
    """Open one with `Session.whole_rows`."""

    def __init__(self, asker: Asker) -> None:
        record, source = asker.record, asker.source
        if record.rung not in (*_WITH_A_LIST, "token_ids"):
            raise _no_rows(asker, f"is read on the {record.rung} rung, which gives no logprobs")
        proven = [source.rung(n, p) for n, p in record.rungs.items() if p.proven and not p.thinks]
        self._in_chat = _listing([rung for rung in proven if rung.proof.mode == "chat"])
        plain = _listing([*asker.raw_rungs, *(r for r in proven if r.proof.mode == "raw")])
        # One that gives all of a text's rows comes first, unless it names no rivals.
        self._plain = sorted(
            plain, key=lambda r: (not _most_listed(r, 1), not isinstance(r, ExactRung))
        )
        self._fitted: dict[Rung, Rung] = {}
        if not (self._plain or self._in_chat):
            raise _no_rows(asker, "does not list its likeliest tokens on any proven rung")

    @property
    def reads_plain_text(self) -> bool:
        return bool(self._plain)

    @property
    def reads_chat(self) -> bool:
        return bool(self._in_chat)

    @cached_property
    def reads_images(self) -> bool:
        return any(rung.proof.images for rung in self._in_chat)

    @property
    def rounding(self) -> float:
        return max(rung.proof.rounding for rung in (*self._plain, *self._in_chat))

    async def of_text(self, text: str, k: int) -> TextRows:
        return await self._plain[0].text_rows(text, _most_listed(self._plain[0], k))

    async def after_text(self, text: str, k: int) -> Row:
        return await self._plain[0].top(Prompt(text), _most_listed(self._plain[0], k, text))

    async def after_chat(self, prompt: Prompt, k: int) -> Row:
        able = [rung for rung in self._in_chat if rung.proof.images or not prompt.images]
        rung = await self._for_any_roles(able[0], prompt)
        try:
            return await rung.top(prompt, _most_listed(rung, k, prompt.text))
        except (EmptyReplyError, MissingRowsError):
            if not (forced := for_split_characters(able, prompt.text)):
                raise
        return await forced[0].top(prompt, k)

    async def rendered(self, prompt: Prompt) -> str | None:
        for rung in self._in_chat:
            if isinstance(fitted := await self._for_any_roles(rung, prompt), ExactRung):
                return await fitted.rendered(prompt)
        return None

    async def _for_any_roles(self, rung: Rung, prompt: Prompt) -> Rung:
        if isinstance(rung, PromptRowRung) and rung not in self._fitted:
            self._fitted[rung] = await rung.with_frame_of(prompt)
        return self._fitted.get(rung, rung)


def _no_rows(asker: Asker, why: str) -> InputError:
    model, url = asker.source.recipe.endpoint.model, asker.recipe.endpoint.url
    return InputError(f"{model} at {url} {why}. Turn logprobs on in the server, and probe again.")


def _listing(rungs: Sequence[Rung]) -> list[Rung]:
    return [rung for rung in rungs if rung.name in _WITH_A_LIST]


def _most_listed(rung: Rung, k: int, text: str = "") -> int:
    if isinstance(rung, PromptRowRung) and len(text) > _LONG:
        k = min(k, _LISTED_WHEN_LONG)
    has_no_cap = rung.name == "local_logits" or rung.proof.scores_by_id
    return k if has_no_cap else min(k, rung.proof.top_k)
