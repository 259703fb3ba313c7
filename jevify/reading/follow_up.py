"""Completing a row, one read at a time, while what it left out could matter."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import accumulate
from math import ceil
from typing import NamedTuple

from jevify.core.errors import BoundaryError, DriftError
from jevify.core.prompt import Prompt
from jevify.core.rows import FRAGMENT
from jevify.reading.tally import Tally, UnresolvedMass
from jevify.rungs.protocol import ExactRung, Rung

LEAST_LABEL_MASS = 0.01

_MOST_DRAWS = 32
_MOST_TOKENS_OF_A_WORD = 6
_LEAST_MASS_TO_DRAW = 0.05
# The rest of a label is taken to need a token for so many characters.
_CHARACTERS_A_TOKEN = 3


class _Read(NamedTuple):
    """A way to resolve some mass."""

    rung: Rung
    run: Callable[[], Awaitable[None]]


class FollowUp:
    """Further reads for one question, each where it narrows the bound most."""

    def __init__(
        self, rungs: Sequence[Rung], prompt: Prompt, tally: Tally, index: int | None
    ) -> None:
        self._rung = rungs[0]
        self._exact = next((rung for rung in rungs if isinstance(rung, ExactRung)), None)
        self._prompt = prompt
        self._tally = tally
        self._index = index
        self._may_list_more = list(rungs)
        self._scored: set[str] = set()
        # Beginnings that a server would tokenize in another way, if they were sent as text.
        self._retokenized: set[UnresolvedMass] = set()
        self.helped_by: Rung | None = None

    async def run(self) -> None:
        tally = self._tally
        for _ in range(12 + 2 * len(tally.labels.names)):
            if self._is_settled():
                return
            reads = {part: read for part in tally.unresolved if (read := self._read_for(part))}
            # More reads are wasted where nearly all the doubt is out of their reach.
            if sum(part.weight for part in reads) <= 0.1 * (tally.most_mass - tally.mass):
                return
            costs = {part: read.rung.requests_a_row for part, read in reads.items()}
            read = reads[tally.best_to_read(costs)]
            if read.rung is not self._rung:
                self.helped_by = read.rung
            await read.run()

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
                    tally.add_row(part, row)

    def _is_settled(self) -> bool:
        tally = self._tally
        if tally.mass < LEAST_LABEL_MASS:
            return tally.most_mass < LEAST_LABEL_MASS
        return tally.estimate().bound <= self._rung.tolerance

    def _read_for(self, part: UnresolvedMass) -> _Read | None:
        """The cheapest way to resolve a part, if there is one."""
        exact, begun = self._exact, part.begun
        if not part.weight:
            return None
        if self._can_prefill(part):
            return _Read(self._rung, partial(self._read_after_prefill, part))
        for rung in () if part.path else self._may_list_more:
            if _lists_more(rung.most_listed, part):
                return _Read(rung, partial(self._list_more, rung, part))
        if exact is None:
            return None
        if self._can_read_by_ids(part):
            return _Read(exact, partial(self._read_after_ids, exact, part))
        if self._to_score(part):
            return _Read(exact, partial(self._score_spellings, exact, part))
        if begun and (text := self._text_that_splits_after(exact, begun)):
            return _Read(exact, partial(self._score, exact, [text], with_rows=True))
        return None

    def _can_prefill(self, part: UnresolvedMass) -> bool:
        begun = part.begun
        if not begun or FRAGMENT in begun or part in self._retokenized:
            return False
        return self._rung.reads_after(self._prompt, begun)

    async def _read_after_prefill(self, part: UnresolvedMass) -> None:
        begun, depth = "".join(part.texts), len(part.path)
        endings = sorted(spelling.removeprefix(begun) for spelling in part.spellings)
        tokens = ceil(min(map(len, endings)) / _CHARACTERS_A_TOKEN)
        rows = await self._rung.read_along(
            self._prompt.but(begun=begun), endings, min(tokens, _MOST_TOKENS_OF_A_WORD)
        )
        index = rows[0].index
        added = index - self._index if index and self._index else depth
        # A turn that was closed, and not continued, adds several tokens.
        if added > depth + 1:
            raise DriftError(
                f"The server no longer continues a prefill: {begun!r} made the prompt {added} "
                "tokens longer"
            )
        if 0 < added < depth:
            self._retokenized.add(part)
        else:
            self._tally.add_rows_along(part, rows)

    def _can_read_by_ids(self, part: UnresolvedMass) -> bool:
        has_ids = all(token.id is not None and token.text.isascii() for token in part.path)
        return bool(self._exact and self._exact.reads_after_ids and part.begun and has_ids)

    async def _read_after_ids(self, exact: ExactRung, part: UnresolvedMass) -> None:
        parts = [part]
        if exact.fills_batches:
            parts += filter(self._can_read_by_ids, self._others_that_matter(part))
        parts = parts[: exact.batch]
        paths, spellings = [one.path for one in parts], self._tally.labels.spellings
        rows = await exact.rows_after(self._prompt, paths, spellings)
        for one, row in zip(parts, rows, strict=True):
            self._tally.add_row(one, row)

    async def _list_more(self, rung: Rung, part: UnresolvedMass) -> None:
        self._may_list_more.remove(rung)
        self._tally.add_row(part, await rung.top(self._prompt, rung.most_listed))

    async def _score_spellings(self, exact: ExactRung, part: UnresolvedMass) -> None:
        queue = self._to_score(part)
        if part.begun and self._tally.labels.are_letters:
            # The row lists the likeliest anyway, and the last letter is seldom among them.
            queue.reverse()
        if exact.fills_batches:
            others = (
                one for one in self._others_that_matter(part) if not self._can_read_by_ids(one)
            )
            queue += [text for other in others for text in self._to_score(other)]
        batch = list(dict.fromkeys(queue))[: exact.batch]
        await self._score(exact, batch, with_rows=_lists_more(exact.proof.top_k, part))

    def _text_that_splits_after(self, exact: ExactRung, begun: str) -> str | None:
        """For a rung that takes only text. Tokenizers keep digits apart from letters."""
        text = begun + ("A" if begun[-1].isdigit() else "1")
        is_of_use = exact.proof.top_k and not exact.reads_after_ids and begun.isascii()
        is_ready = text not in self._scored and exact.can_append(self._prompt, text)
        return text if is_of_use and is_ready else None

    async def _score(self, exact: ExactRung, texts: list[str], *, with_rows: bool) -> None:
        self._scored.update(texts)
        try:
            for scored in await exact.complete(self._prompt, texts, with_rows=with_rows):
                self._scored.add(scored.text)
                self._tally.add_score(scored)
        except BoundaryError:
            # Such a spelling stays in doubt, and so in the bound.
            if len(texts) > 1:
                for text in texts:
                    await self._score(exact, [text], with_rows=with_rows)

    def _others_that_matter(self, part: UnresolvedMass) -> list[UnresolvedMass]:
        """Heaviest first, without the lightest, which all together fit well within the bound."""
        others = sorted(self._tally.unresolved, key=lambda one: one.weight)
        room = self._rung.tolerance * self._tally.mass / 2
        sums = zip(others, accumulate(one.weight for one in others), strict=True)
        return [one for one, total in sums if total > room and one is not part][::-1]

    def _to_score(self, part: UnresolvedMass) -> list[str]:
        """A doubt's spellings that can be scored, those in the model's own habit first."""
        exact = self._exact
        # A spelling that was scored and left its beginning in doubt shows that the others will.
        if exact is None or (part.begun and part.spellings & self._scored):
            return []
        habits: dict[tuple[bool, ...], float] = defaultdict(float)
        for spelling, mass in self._tally.masses.items():
            habits[_habit(spelling)] += mass
        spaced = self._prompt.spaced("") == " "
        untried = part.spellings - self._scored
        ready = [
            text
            for text in self._tally.labels.spellings
            if text in untried and exact.can_append(self._prompt, text)
        ]
        return sorted(ready, key=lambda text: (-habits[_habit(text)], (text[0] == " ") != spaced))


def _lists_more(k: int, part: UnresolvedMass) -> bool:
    """Whether a list of `k` tokens would show much that the part's row has not."""
    return k > 1.5 * (part.row.listed if part.row else 0)


def _habit(spelling: str) -> tuple[bool, ...]:
    return spelling[0] == " ", spelling.islower(), spelling.isupper()
