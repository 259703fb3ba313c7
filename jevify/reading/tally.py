"""The mass found for each spelling, and the mass that may belong to one but is not yet known."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import accumulate
from math import exp

from jevify.core.rows import FRAGMENT, NAMELESS, Row
from jevify.prompting.labels import Labels
from jevify.reading.estimate import Estimate, share
from jevify.rungs.protocol import Scored


@dataclass(eq=False)
class UnresolvedMass:
    """Mass that may belong to some spellings: `total` to them all, and `each` to any one."""

    total: float
    each: float
    spellings: set[str]
    begun: str | None = None  # the beginning of a label that the mass sits on, if it does

    def most(self, count: int) -> float:
        return min(self.total, self.each * count)

    @property
    def weight(self) -> float:
        return self.most(len(self.spellings))


class Tally:
    """A question's mass by spelling, over all the rows that were read for it."""

    def __init__(self, labels: Labels, row: Row) -> None:
        self.labels = labels
        self.masses: dict[str, float] = defaultdict(float)
        self.unresolved: list[UnresolvedMass] = []
        self._listed = {token.text for token in row.tokens if token.text != NAMELESS}
        self._unlisted = self._count(row, "", 1.0, set(labels.spellings))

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

    def add_row_after(self, part: UnresolvedMass, row: Row) -> None:
        self.unresolved.remove(part)
        self._count(row, part.begun or "", part.total, part.spellings)

    def add_score(self, scored: Scored) -> None:
        spelling, mass = scored.text, exp(min(scored.logprob, 0.0))
        if spelling not in self.labels.spellings:
            return
        beginnings = accumulate(token.text for token in scored.tokens[:-1])
        if any(text != spelling and text in self.labels.spellings for text in beginnings):
            mass = 0.0  # It is part of the mass of a shorter spelling of the same option.
        # What was found by another way is part of this, and counts once.
        gain = max(0.0, mass - self.masses[spelling])
        self.masses[spelling] += gain
        first = scored.tokens[0].text
        for part in self.unresolved:
            held_it = part.begun == first or (part is self._unlisted and first not in self._listed)
            if held_it and spelling in part.spellings:
                part.total = max(0.0, part.total - gain)
            part.spellings.discard(spelling)

    def estimate(self) -> Estimate:
        masses, total = self.option_masses, self.mass
        own, others = [0.0] * len(masses), [0.0] * len(masses)
        for part in self.unresolved:
            counts = Counter(map(self.labels.spellings.__getitem__, part.spellings))
            for option in range(len(masses)):
                own[option] += part.most(counts[option])
                others[option] += part.most(len(part.spellings) - counts[option])
        return Estimate(
            tuple(share(mass, total - mass) for mass in masses),
            tuple(share(m, total - m + more) for m, more in zip(masses, others, strict=True)),
            tuple(share(m + more, total - m) for m, more in zip(masses, own, strict=True)),
        )

    def _count(self, row: Row, begun: str, mass: float, candidates: set[str]) -> UnresolvedMass:
        """Credit whole spellings, and keep the rest of the row as doubts."""
        beginnings: dict[str, float] = defaultdict(float)
        open_ones = set(candidates)
        total, each = row.leftover, row.ceiling
        for token in row.tokens:
            text = self.labels.recognised(begun, token.text)
            if token.text and text in candidates:
                self.masses[text] += mass * token.probability
                open_ones.discard(text)
            elif token.text == NAMELESS and row.ceiling:
                total, each = total + token.probability, max(each, token.probability)
            elif token.text != NAMELESS:
                beginnings[text if token.text else text + FRAGMENT] += mass * token.probability
        for text, held in beginnings.items():
            if under := self.labels.beginning_with(text) & open_ones:
                self.unresolved.append(UnresolvedMass(held, held, under, text))
        if row.lossy:
            open_ones, each = set(candidates), 1.0
        unlisted = UnresolvedMass(mass * total, mass * each, open_ones)
        self.unresolved.append(unlisted)
        return unlisted
