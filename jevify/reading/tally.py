"""The mass found for each spelling, and the mass that may belong to one but is not yet known."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import exp, log, prod

from jevify.core.rows import FRAGMENT, NAMELESS, Row, Token
from jevify.prompting.labels import Labels
from jevify.reading.estimate import Estimate, share
from jevify.rungs.protocol import Scored

_SPACED_WORD = re.compile(r" [A-Za-z]")


@dataclass(eq=False)
class UnresolvedMass:
    """Mass that may belong to some spellings: `total` to them all, and `each` to any one.

    It sits on the tokens of `path`, which begin a label. Once the `row` after them has been read,
    it is what that row did not list.
    """

    total: float
    each: float
    spellings: set[str]
    path: tuple[Token, ...] = ()
    row: Row | None = None
    earlier: tuple[Token, ...] = ()  # counted from earlier reads of that row, which it may lack

    @property
    def begun(self) -> str | None:
        """The beginning of a label, if the row after it is yet to be read."""
        return None if self.row else "".join(self.texts)

    @cached_property
    def texts(self) -> tuple[str, ...]:
        return tuple(token.text for token in self.path)

    @property
    def weight(self) -> float:
        return self.most(len(self.spellings))

    @cached_property
    def counted(self) -> tuple[Token, ...]:
        """The tokens after the path whose mass is not part of this."""
        tokens = self.row.tokens if self.row else ()
        return (*self.earlier, *(token for token in tokens if token.text != NAMELESS))

    @cached_property
    def listed(self) -> set[str]:
        return {token.text for token in self.counted}

    def most(self, count: int) -> float:
        return min(self.total, self.each * count)

    def holds(self, texts: tuple[str, ...]) -> bool:
        """Whether the mass of a reply that begins with these tokens is part of this."""
        depth = len(self.path)
        return texts[:depth] == self.texts and self.listed.isdisjoint(texts[depth : depth + 1])


class Tally:
    """A question's mass by spelling, over all the rows that were read for it."""

    def __init__(self, labels: Labels, row: Row) -> None:
        self.labels = labels
        self.masses: dict[str, float] = defaultdict(float)
        self.unresolved: list[UnresolvedMass] = []
        self._count(UnresolvedMass(1.0, 1.0, set(labels.spellings)), row)

    @property
    def mass(self) -> float:
        return sum(self.masses.values())

    @property
    def most_mass(self) -> float:
        return self.mass + sum(part.weight for part in self.unresolved)

    @property
    def option_masses(self) -> list[float]:
        masses = [0.0] * len(self.labels.names)
        for spelling, mass in self.masses.items():
            masses[self.labels.spellings[spelling]] += mass
        return masses

    def add_row(self, part: UnresolvedMass, row: Row) -> None:
        """The row after a part's path: for the first time, or with more of its tokens listed."""
        self.unresolved.remove(part)
        self._count(part, row)

    def add_rows_along(self, part: UnresolvedMass, rows: Sequence[Row]) -> None:
        """The row after a part's path, and each next one after the token that leads the last."""
        texts = part.texts
        for row in rows:
            if found := next((p for p in self.unresolved if p.begun and p.texts == texts), None):
                self.add_row(part if texts == part.texts else found, row)
            texts += tuple(token.text for token in row.tokens[:1])

    def add_score(self, scored: Scored) -> None:
        """A score is of one way to write a text. A beginning off that way stays unresolved."""
        texts = tuple(token.text for token in scored.tokens)
        for depth, row in enumerate(scored.rows):
            for part in [one for one in self.unresolved if one.texts == texts[:depth]]:
                if part.row is None or part.row.listed + 1 < row.listed:
                    self.add_row(part, row)
        spelling, mass = scored.text, exp(min(scored.logprob, 0.0))
        if spelling not in self.labels.spellings:
            return
        if any(t != spelling and t in self.labels.spellings for t in accumulate(texts[:-1])):
            mass = 0.0  # It is part of the mass of a shorter spelling of the same option.
        parts = [part for part in self.unresolved if spelling in part.spellings]
        holders = [part for part in parts if part.holds(texts)]
        # Outside ASCII, rungs differ in a token's text, so two ways cannot be told apart.
        is_new = spelling.isascii() and holders
        gain = mass if is_new else max(0.0, mass - self.masses[spelling])
        self.masses[spelling] += gain
        for part in holders:
            part.total = max(0.0, part.total - gain)
        for part in parts:
            if part.row or part in holders or not spelling.isascii():
                part.spellings.discard(spelling)

    def estimate(self) -> Estimate:
        masses, total = self.option_masses, self.mass
        own = [0.0] * len(masses)
        others = [sum(part.weight for part in self.unresolved)] * len(masses)
        for part in self.unresolved:
            for option, count in self._options_in(part).items():
                own[option] += part.most(count)
                others[option] -= part.weight - part.most(len(part.spellings) - count)
        return Estimate(
            tuple(share(mass, total - mass) for mass in masses),
            tuple(share(m, total - m + more) for m, more in zip(masses, others, strict=True)),
            tuple(share(m + more, total - m) for m, more in zip(masses, own, strict=True)),
        )

    def best_to_read(self, requests: Mapping[UnresolvedMass, int]) -> UnresolvedMass:
        """Of parts that take so many requests each, the one that narrows the bound most for them.

        The bound is one side of one option's range, and only some parts add to that side.
        """
        estimate = self.estimate()
        _, option, is_upper = max(
            (abs(end - value), option, ends is estimate.high)
            for ends in (estimate.low, estimate.high)
            for option, (value, end) in enumerate(zip(estimate.probabilities, ends, strict=True))
        )

        def gain(part: UnresolvedMass) -> tuple[float, float]:
            own = self._options_in(part)[option]
            added = part.most(own if is_upper else len(part.spellings) - own)
            return added / requests[part], part.weight

        # While most of the mass is still to be found, the ranges say little.
        heaviest = max(requests, key=lambda part: part.weight)
        return heaviest if heaviest.weight > self.mass else max(requests, key=gain)

    def _options_in(self, part: UnresolvedMass) -> Counter[int]:
        return Counter(map(self.labels.spellings.__getitem__, part.spellings))

    def _count(self, part: UnresolvedMass, row: Row) -> None:
        """Credit whole spellings, and keep the rest of the row as unresolved."""
        begun, mass = "".join(part.texts), prod(token.probability for token in part.path)
        beginnings: dict[str, list[Token]] = defaultdict(list)
        open_ones = set(part.spellings)
        total, each = row.leftover, row.ceiling
        counted_ids = {token.id for token in part.counted} - {None}
        for token in row.tokens:
            if token.text in part.listed or (token.text == NAMELESS and token.id in counted_ids):
                continue
            text = self.labels.recognised(begun, token.text)
            if token.text and text in part.spellings:
                self.masses[text] += mass * token.probability
                open_ones.discard(text)
            elif token.text == NAMELESS:
                if row.ceiling:
                    total, each = total + token.probability, max(each, token.probability)
            elif self.labels.beginning_with(text := text if token.text else text + FRAGMENT):
                beginnings[text].append(token)
        for text, alike in beginnings.items():
            under = self.labels.beginning_with(text) & open_ones
            if text == " " and any(_SPACED_WORD.match(token.text) for token in row.tokens):
                # Where tokens join a space to its word, a lone space begins no word.
                under = {spelling for spelling in under if not _SPACED_WORD.match(spelling)}
            if under and (probability := sum(token.probability for token in alike)):
                step = Token(text.removeprefix(begun), log(probability), alike[0].id)
                held = mass * probability
                self.unresolved.append(UnresolvedMass(held, held, under, (*part.path, step)))
        if row.lossy:
            open_ones, each = set(part.spellings), 1.0
        self.unresolved.append(
            UnresolvedMass(mass * total, mass * each, open_ones, part.path, row, part.counted)
        )
