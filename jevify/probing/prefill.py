"""The prefill after which the model's next token is a label."""

from typing import NamedTuple

from jevify.core.errors import BoundaryError, VerificationError
from jevify.core.rows import FRAGMENT
from jevify.prompting.wording import RAW_PREFILL
from jevify.reading.canaries import read_canaries
from jevify.reading.reader import Reading, read_labels
from jevify.recipe.schema import Prompting
from jevify.rungs.protocol import Rung

_AMPLE_MASS = 0.8
_USABLE_MASS = 0.05
_LEAD_IN_TOKENS = 6


class NoLabelError(VerificationError):
    """The model answers no test question with a label."""


class PrefillResult(NamedTuple):
    """A prefill, and how the test questions read with it."""

    prefill: str
    readings: list[Reading]

    @property
    def worst(self) -> Reading:
        return min(self.readings, key=lambda reading: reading.tally.mass)

    @property
    def merit(self) -> float:
        masses = [reading.tally.mass for reading in self.readings]
        return min(masses) + sum(masses) / len(masses)


async def find_prefill(rung: Rung, settings: Prompting) -> PrefillResult:
    async def measure(prefill: str) -> PrefillResult:
        return PrefillResult(prefill, await read_canaries([rung], prefill, settings.system))

    if settings.prefill is not None:
        if settings.prefill.strip(" ") and not rung.proof.continues:
            raise VerificationError(
                "The server does not continue a prefill; remove prompt.prefill."
            )
        return _usable(await measure(settings.prefill.rstrip(" ")))
    best = await measure(RAW_PREFILL if rung.proof.mode == "raw" else "")
    if best.worst.tally.mass < _AMPLE_MASS and rung.proof.continues:
        tried = {best.prefill}
        for prefill in (RAW_PREFILL, await _lead_in(rung, best.worst)):
            if prefill and prefill not in tried:
                tried.add(prefill)
                try:
                    other = await measure(prefill)
                except BoundaryError:
                    continue
                best = other if other.merit > best.merit + 0.05 else best
    return _usable(best)


async def without_prefill(rung: Rung, settings: Prompting) -> PrefillResult:
    """For a model that is not expected to answer the test questions."""
    prefill = RAW_PREFILL if rung.proof.mode == "raw" else ""
    return PrefillResult(prefill, await read_canaries([rung], prefill, settings.system))


async def _lead_in(rung: Rung, reading: Reading) -> str | None:
    """Follow the model's likeliest tokens until a label comes next."""
    start = reading.prompt.prefill
    asked = set(reading.prompt.text.lower().replace("?", " ").split()) - {"answer"}
    for _ in range(_LEAD_IN_TOKENS):
        if not reading.row.tokens or reading.row.samples:
            return None
        prefill = (reading.prompt.prefill + reading.row.tokens[0].text).lstrip(" ")
        if prefill == reading.prompt.prefill or FRAGMENT in prefill or prefill.endswith(" "):
            return None
        # A lead-in that retells this question would not suit the next.
        if asked & {word for word in prefill[len(start) :].lower().split() if len(word) > 3}:
            return None
        try:
            prompt = reading.prompt.but(prefill=prefill)
            reading = await read_labels([rung], prompt, reading.tally.labels)
        except VerificationError:
            return None
        if reading.tally.mass >= 0.5:
            return prefill
    return None


def _usable(finding: PrefillResult) -> PrefillResult:
    if max(reading.tally.mass for reading in finding.readings) < _USABLE_MASS:
        raise NoLabelError(
            "The model does not answer with an option; it wants to say "
            f"{finding.worst.row.describe(4)}."
        )
    return finding
