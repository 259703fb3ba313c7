"""The two kinds of side: a server that is read now, and a file of what one gave earlier."""

from collections.abc import Sequence
from datetime import date
from functools import partial
from typing import Literal, Protocol

from jevify.core.errors import (
    CutPromptError,
    EmptyReplyError,
    MissingRowsError,
    RefusedError,
)
from jevify.core.prompt import Prompt
from jevify.core.tasks import each
from jevify.jobs.auditing import prompts
from jevify.jobs.auditing.observations import LISTED, Data, Observation, Traits
from jevify.session import Session
from jevify.session.whole_rows import WholeRows

# A text as it is or as a user's message, and the fixed prompts of the experiments.
Kind = Literal["text", "message", "conversation", "long text", "long message", "picture"]


class Side(Protocol):
    """One of the two that an audit compares."""

    traits: Traits

    async def read(self, kind: Kind, places: Sequence[int]) -> list[Observation]: ...


class LiveSide:
    """A side that is a server, read now."""

    def __init__(self, session: Session, rows: WholeRows, texts: Sequence[str]) -> None:
        self._session, self._rows, self._texts = session, rows, texts
        self.traits = Traits(
            model=session.model,
            rung=session.record.rung,
            date=date.today().isoformat(),
            reads_plain_text=rows.reads_plain_text,
            reads_chat=rows.reads_chat,
            reads_images=rows.reads_images,
            images_reason=session.record.images_reason,
            rounding=rows.rounding,
            noise=session.record.noise,
        )

    async def read(self, kind: Kind, places: Sequence[int]) -> list[Observation]:
        # The long prompts begin alike, so a cache serves them only in turn.
        width = self._session.width if kind in ("text", "message") else 1
        return await each(partial(self._observe, kind), places, width)

    async def _observe(self, kind: Kind, at: int) -> Observation:
        async def read() -> Observation:
            if kind in ("text", "message"):
                return await self._of_text(self._texts[at], kind)
            try:
                return await self._experiment(kind, at)
            except (RefusedError, CutPromptError) as error:
                is_cut = isinstance(error, CutPromptError)
                return Observation(refusal=error.cause, is_cut=is_cut)

        return await self._session.guarded(read)

    async def _of_text(self, text: str, kind: Kind) -> Observation:
        try:
            if kind == "message":
                return Observation.of([await self._rows.after_chat(Prompt(text), LISTED)])
            tokens, found = await self._rows.of_text(text, LISTED)
        except (EmptyReplyError, MissingRowsError) as error:
            if text.isascii():
                raise
            # Some servers give no row where the likeliest token is part of a character.
            return Observation(refusal=error.cause)
        return Observation.of(found, tokens)

    async def _experiment(self, kind: Kind, at: int) -> Observation:
        if kind == "long text":
            return Observation.of([await self._rows.after_text(prompts.long_texts()[at], LISTED)])
        prompt = prompts.of_kind(kind)[at]
        seen = Observation.of([await self._rows.after_chat(prompt, LISTED)])
        if kind == "conversation":
            seen.rendered = await self._rows.rendered(prompt)
        return seen


class SavedSide(Data):
    """A side that was read earlier, in full."""

    traits: Traits
    texts: list[str]
    observations: dict[Kind, list[Observation]]

    async def read(self, kind: Kind, places: Sequence[int]) -> list[Observation]:
        return [self.observations[kind][at] for at in places]


async def read_both(
    reference: Side, audited: Side, kind: Kind, places: Sequence[int]
) -> list[list[Observation]]:
    """At the same time, since each side has a server of its own."""
    return await each(lambda side: side.read(kind, places), (reference, audited))


def counts(traits: Traits, texts: Sequence[str]) -> dict[Kind, int]:
    """How many prompts of each kind a side can be read on."""
    plain, chat, long = traits.reads_plain_text, traits.reads_chat, len(prompts.long_texts())
    return {
        "text": len(texts) if plain else 0,
        "long text": long if plain else 0,
        "message": len(texts) if chat else 0,
        "conversation": len(prompts.CONVERSATIONS) if chat else 0,
        "long message": long if chat else 0,
        "picture": 2 if traits.reads_images else 0,
    }


async def read_all(side: Side, texts: Sequence[str]) -> SavedSide:
    found = {
        kind: await side.read(kind, range(n)) for kind, n in counts(side.traits, texts).items()
    }
    return SavedSide(traits=side.traits, texts=list(texts), observations=found)
