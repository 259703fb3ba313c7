"""Completing a row, one read at a time, while what it left out could matter."""

from collections import defaultdict
from collections.abc import Sequence

from jevify.core.errors import BoundaryError, DriftError
from jevify.core.prompt import Prompt
from jevify.core.rows import FRAGMENT
from jevify.reading.tally import Tally, UnresolvedMass
from jevify.rungs.protocol import ExactRung, Rung

LEAST_LABEL_MASS = 0.01

_MOST_DRAWS = 32
_MOST_TOKENS_OF_A_WORD = 6
_LEAST_MASS_TO_DRAW = 0.05


class FollowUp:
    """Further reads for one question, each where the most mass is unresolved."""

    def __init__(
        self, rungs: Sequence[Rung], prompt: Prompt, tally: Tally, index: int | None
    ) -> None:
        self._rung = rungs[0]
        self._exact = next((rung for rung in rungs if isinstance(rung, ExactRung)), None)
        self._prompt = prompt
        self._tally = tally
        self._index_after = {"": index}
        self._tried: set[str] = set()
        self.helped_by: Rung | None = None

    async def run(self) -> None:
        tally = self._tally
        for _ in range(12 + 2 * len(tally.labels.names)):
            if self._is_settled():
                return
            within_reach = [d for d in tally.unresolved if self._can_read(d) or self._to_score(d)]
            reach = sum(part.weight for part in within_reach)
            # More reads are wasted where nearly all the doubt is out of their reach.
            if reach <= 0.1 * (tally.most_mass - tally.mass):
                return
            await self._settle(max(within_reach, key=lambda part: part.weight), within_reach)

    async def draw(self) -> None:
        """Where no beginning of a label can be prefilled, wait for the model to write each."""
        tally = self._tally
        for attempt in range(_MOST_DRAWS):
            open_ones = [part for part in tally.unresolved if part.begun and part.spellings]
            # A rare beginning is unlikely to be drawn.
            if sum(part.total for part in open_ones) < _LEAST_MASS_TO_DRAW or self._is_settled():
                return
            tokens = 2 if tally.labels.are_letters else _MOST_TOKENS_OF_A_WORD
            rows = await self._rung.draw_after(self._prompt, tokens, likeliest=attempt == 0)
            for begun, row in rows.items():
                # Each row may raise the doubt that the next one settles.
                for part in [d for d in tally.unresolved if d.begun == begun and d.spellings]:
                    tally.add_row_after(part, row)

    def _is_settled(self) -> bool:
        tally = self._tally
        if tally.mass < LEAST_LABEL_MASS:
            return tally.most_mass < LEAST_LABEL_MASS
        return tally.estimate().bound <= self._rung.tolerance

    async def _settle(self, part: UnresolvedMass, within_reach: list[UnresolvedMass]) -> None:
        if self._can_read(part):
            begun = part.begun or ""
            endings = sorted(spelling.removeprefix(begun) for spelling in part.spellings)
            row = await self._rung.read(self._prompt.but(begun=begun), endings)
            self._check_continued(begun, row.index)
            self._tally.add_row_after(part, row)
        elif self._exact:
            is_batched = len(self._tally.labels.names) >= self._exact.batches_from
            others = within_reach if is_batched else []
            queue = [text for one in (part, *others) for text in self._to_score(one)]
            await self._score(self._exact, list(dict.fromkeys(queue))[: self._exact.batch])

    def _check_continued(self, begun: str, index: int | None) -> None:
        """A beginning is one token longer than the last. A turn that was closed adds several."""
        before = self._index_after[max(filter(begun.startswith, self._index_after), key=len)]
        if index and before and index - before > 2:
            raise DriftError(
                f"The prefill {begun!r} made the prompt {index - before} tokens longer"
            )
        self._index_after[begun] = index

    async def _score(self, exact: ExactRung, spellings: list[str]) -> None:
        self._tried.update(spellings)
        self.helped_by = exact
        try:
            for scored in await exact.complete(self._prompt, spellings):
                self._tried.add(scored.text)
                self._tally.add_score(scored)
        except BoundaryError:
            # Such a spelling stays in doubt, and so in the bound.
            if len(spellings) > 1:
                for spelling in spellings:
                    await self._score(exact, [spelling])

    def _can_read(self, part: UnresolvedMass) -> bool:
        begun = part.begun
        return bool(
            begun
            and part.spellings
            and FRAGMENT not in begun
            and self._rung.reads_after(self._prompt, begun)
        )

    def _to_score(self, part: UnresolvedMass) -> list[str]:
        """A doubt's spellings that can be scored, those in the model's own habit first."""
        exact = self._exact
        if exact is None or not part.weight:
            return []
        habits: dict[tuple[bool, ...], float] = defaultdict(float)
        for spelling, mass in self._tally.masses.items():
            habits[_habit(spelling)] += mass
        spaced = self._prompt.spaced("") == " "
        untried = part.spellings - self._tried
        ready = [
            text
            for text in self._tally.labels.spellings
            if text in untried and exact.can_append(self._prompt, text)
        ]
        return sorted(ready, key=lambda text: (-habits[_habit(text)], (text[0] == " ") != spaced))


def _habit(spelling: str) -> tuple[bool, ...]:
    return spelling[0] == " ", spelling.islower(), spelling.isupper()
