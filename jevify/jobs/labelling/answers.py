"""One question's answers for every row, held as compactly as numbers can be."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from enum import IntFlag
from math import fsum
from typing import Any, NamedTuple, Self

from jevify.core.questions import mean_grade
from jevify.runs.metrics import top_options
from jevify.runs.votes import VotedRow

# What follows a question's id in the names of its columns.
ALWAYS_ADDED = ("", "_probability", "_error")
SOMETIMES_ADDED = ("_score", "_by", "_abstained", "_flipped")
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


class NewColumn(NamedTuple):
    """A column that is added to the user's table."""

    name: str
    kind: type
    value: Callable[[int], Any]  # from a row's place


class Answers:
    """One question's probabilities, marks and failures, by each row's place."""

    def __init__(self, names: Sequence[str], rows: int) -> None:
        self.names = names
        self.failures: dict[int, Failure] = {}
        self.trials: dict[int, VotedRow] = {}
        self._marks = bytearray(rows)
        self._values = array("d", [0.0]) * (rows * len(names))

    def put(self, place: int, probabilities: Sequence[float], marks: int = 0) -> None:
        self._values[self._span(place)] = array("d", probabilities)
        self._marks[place] = marks | Mark.ANSWERED.value

    def escalate(self, place: int, second: Self) -> None:
        """The second recipe's answer replaces this one, and so does its failure."""
        self._values[self._span(place)] = second._values[self._span(place)]
        self._marks[place] = second._marks[place] | Mark.ESCALATED.value
        self.failures.pop(place, None)
        if place in second.failures:
            self.failures[place] = second.failures[place]
        if place in second.trials:
            self.trials[place] = second.trials[place]

    def absorb(self, start: int, part: "Answers") -> None:
        """Take what was found for the rows from `start` on."""
        for place in part.marked(Mark.ANSWERED):
            self.put(start + place, part.probabilities(place), part._marks[place])
        self.failures |= {start + place: why for place, why in part.failures.items()}
        self.trials |= {start + place: trial for place, trial in part.trials.items()}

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

    def columns(
        self,
        id: str,
        marks: Sequence[Mark] = (),
        recipes: Sequence[str] = (),
        grades: Sequence[int] = (),
    ) -> list[NewColumn]:
        def if_answered(value: Callable[[int], Any]) -> Callable[[int], Any]:
            return lambda place: value(place) if self.has(place, Mark.ANSWERED) else None

        def answer(place: int) -> str:
            return " | ".join(self.names[option] for option in self.top(place))

        def error(place: int) -> str | None:
            return self.failures[place].message if place in self.failures else None

        def flag(mark: Mark) -> NewColumn:
            name = f"{id}_{str(mark.name).lower()}"
            return NewColumn(name, bool, if_answered(lambda place: self.has(place, mark)))

        by = if_answered(lambda place: recipes[self.has(place, Mark.ESCALATED)])
        score = if_answered(lambda place: mean_grade(grades, self.probabilities(place)))
        return [
            NewColumn(id, str, if_answered(answer)),
            NewColumn(f"{id}_probability", float, if_answered(self.confidence)),
            NewColumn(f"{id}_error", str, error),
            *[NewColumn(f"{id}_score", float, score)] * bool(grades),
            *[NewColumn(f"{id}_by", str, by)] * bool(recipes),
            *map(flag, marks),
        ]

    def _span(self, place: int) -> slice:
        return slice(place * len(self.names), (place + 1) * len(self.names))
