"""One question's answers for every row, held as compactly as numbers can be."""

from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntFlag
from math import fsum
from typing import NamedTuple, Self

from jevify.core.positions import PositionTotals
from jevify.runs.metrics import top_options
from jevify.runs.votes import VotedRow

NOT_ASKED = "Not asked:"


class Mark(IntFlag):
    """What is known of a row's answer, a bit each."""

    ANSWERED = 1
    ABSTAINED = 2
    FLIPPED = 4
    LOW_MASS = 8
    LOOSE_BOUND = 16
    ESCALATED = 32


class Failure(NamedTuple):
    """Why a row has no answer. The exit code is 0 where there was nothing to ask."""

    message: str
    exit_code: int = 0
    is_skipped: bool = False

    @property
    def is_bad(self) -> bool:
        """Whether there was something to ask."""
        return bool(self.exit_code) or self.is_skipped


class Answers:
    """One question's probabilities, marks and failures, by each row's place."""

    def __init__(self, names: Sequence[str], rows: int) -> None:
        self.names = names
        self.failures: dict[int, Failure] = {}
        self.trials: dict[int, VotedRow] = {}
        self.loose_bounds: dict[int, float] = {}  # only those that could matter
        self.positions = PositionTotals()
        self._marks = bytearray(rows)
        self._values = array("d", [0.0]) * (rows * len(names))

    def put(self, place: int, probabilities: Sequence[float], marks: int = 0) -> None:
        start = place * len(self.names)  # A row may have fewer options than others.
        self._values[start : start + len(probabilities)] = array("d", probabilities)
        self._marks[place] = marks | Mark.ANSWERED.value

    def escalate(self, place: int, second: Self) -> None:
        """The second recipe's answer replaces this one, and so does its failure."""
        self._values[self._span(place)] = second._values[self._span(place)]
        self._marks[place] = second._marks[place] | Mark.ESCALATED.value
        self.failures.pop(place, None)
        self.loose_bounds.pop(place, None)
        if place in second.loose_bounds:
            self.loose_bounds[place] = second.loose_bounds[place]
        if place in second.failures:
            self.failures[place] = second.failures[place]
        if place in second.trials:
            self.trials[place] = second.trials[place]

    def absorb(self, start: int, part: "Answers") -> None:
        """Take what was found for the rows from `start` on."""
        for place in part.marked(Mark.ANSWERED):
            self.put(start + place, part.probabilities(place), part._marks[place])
        self.positions.absorb(part.positions)
        self.failures |= {start + place: why for place, why in part.failures.items()}
        self.trials |= {start + place: trial for place, trial in part.trials.items()}
        self.loose_bounds |= {start + place: one for place, one in part.loose_bounds.items()}

    def has(self, place: int, mark: Mark) -> bool:
        return bool(self._marks[place] & mark.value)

    def marked(self, mark: Mark) -> Iterator[int]:
        bit = mark.value
        return (place for place, marks in enumerate(self._marks) if marks & bit)

    def count(self, mark: Mark) -> int:
        return sum(1 for _ in self.marked(mark))

    def first(self, mark: Mark) -> int | None:
        return next(self.marked(mark), None)

    def mean_probabilities(self) -> list[float]:
        """Over the rows that have an answer."""
        answered = self.count(Mark.ANSWERED) or 1
        return [fsum(self.option(at)) / answered for at in range(len(self.names))]

    def counted(self) -> list[Sequence[float]]:
        """For each option, 1 in the rows that have it as their answer. A tie is split."""
        counted = [array("f", [0.0]) * len(self._marks) for _ in self.names]
        for place in self.marked(Mark.ANSWERED):
            for option in (top := self.top(place)):
                counted[option][place] = 1 / len(top)
        return list(counted)

    def rows_with_each(self) -> list[float]:
        return list(map(fsum, self.counted()))

    def is_open(self, place: int) -> bool:
        return not self._marks[place] and place not in self.failures

    def probabilities(self, place: int) -> Sequence[float]:
        """All 0 for a row with no answer."""
        return self._values[self._span(place)]

    def option(self, position: int) -> Sequence[float]:
        """One option's probability in every row."""
        return self._values[position :: len(self.names)]

    def top(self, place: int) -> list[int]:
        """The likeliest option, each one in a tie, or none."""
        return top_options(self.probabilities(place)) if self.has(place, Mark.ANSWERED) else []

    def confidence(self, place: int) -> float:
        return max(self.probabilities(place))

    def answer(self, place: int) -> str:
        """The likeliest option's name. A tie reads `a | b`."""
        return " | ".join(self.names[option] for option in self.top(place))

    def _span(self, place: int) -> slice:
        return slice(place * len(self.names), (place + 1) * len(self.names))


class Totals(Answers):
    """Sums over a table's parts, where nothing needs the single rows."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names, 0)
        self._counts: Counter[Mark] = Counter()
        self._firsts: dict[Mark, int] = {}
        self._rows_with, self._sums = [0.0] * len(names), [0.0] * len(names)

    def absorb(self, start: int, part: Answers) -> None:
        self.positions.absorb(part.positions)
        self.failures |= {start + at: why for at, why in part.failures.items() if why.exit_code}
        self._counts.update({mark: part.count(mark) for mark in Mark})
        for mark in Mark:
            if (first := part.first(mark)) is not None:
                self._firsts[mark] = min(start + first, self._firsts.get(mark, start + first))
        for option, rows in enumerate(part.rows_with_each()):
            self._rows_with[option] += rows
            self._sums[option] += fsum(part.option(option))

    def count(self, mark: Mark) -> int:
        return self._counts[mark]

    def first(self, mark: Mark) -> int | None:
        return self._firsts.get(mark)

    def mean_probabilities(self) -> list[float]:
        return [total / (self.count(Mark.ANSWERED) or 1) for total in self._sums]

    def rows_with_each(self) -> list[float]:
        return self._rows_with
