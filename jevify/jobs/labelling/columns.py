"""The columns that hold the answers."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from jevify.core.questions import Question, grades_of, mean_grade
from jevify.jobs.labelling.answers import Answers, Mark
from jevify.tables.source import NewColumn

# What follows a question's id in the names of its columns.
ALWAYS_ADDED = ("", "_probability", "_error")
SOMETIMES_ADDED = (
    *("_score", "_by", "_abstained", "_flipped"),
    *("_p_yes", "_corrected", "_error_bound", "_probabilities"),
)


@dataclass(frozen=True, kw_only=True)
class AnswerColumns:
    """Which columns each question gets."""

    questions: Mapping[str, Question]
    marks: Mapping[str, Sequence[Mark]]
    recipes: Sequence[str] = ()  # the names of the two, if rows are escalated
    tags: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    golds: Mapping[str, Mapping[int, int]] = field(default_factory=dict)  # that correct their rows
    with_bounds: Collection[str] = ()  # the ids
    with_every_option: bool = False

    def of(self, answers: Mapping[str, Answers]) -> list[NewColumn]:
        """The details come last, so that they never move another question's answer."""
        main, details = list[NewColumn](), list[NewColumn]()
        tags_of = {one: (id, tags) for id, tags in self.tags.items() for one in tags.values()}
        for id, own in answers.items():
            answer, *rest = self._main(id, own)
            if id in tags_of and id == next(iter(tags_of[id][1].values())):
                main.append(_list_of_tags(*tags_of[id], answers))
            # A question's tags stand side by side.
            main += [answer] if id in tags_of else [answer, *rest]
            details += [*(rest if id in tags_of else ()), *self._details(id, own)]
        return [*main, *details]

    def _main(self, id: str, own: Answers) -> Iterator[NewColumn]:
        def error(place: int) -> str | None:
            return own.failures[place].message if place in own.failures else None

        def recipe(place: int) -> str:
            return self.recipes[own.has(place, Mark.ESCALATED)]

        def score(place: int) -> float:
            return mean_grade(grades, own.probabilities(place))

        yield _column(id, str, own, own.answer)
        yield _column(f"{id}_probability", float, own, own.confidence)
        yield NewColumn(f"{id}_error", str, error)
        if grades := grades_of(self.questions[id]):
            yield _column(f"{id}_score", float, own, score)
        if self.recipes:
            yield _column(f"{id}_by", str, own, recipe)
        for mark in self.marks[id]:
            yield _column(f"{id}_{str(mark.name).lower()}", bool, own, partial(own.has, mark=mark))

    def _details(self, id: str, own: Answers) -> Iterator[NewColumn]:
        def every_option(place: int) -> dict[str, float]:
            return dict(zip(own.names, own.probabilities(place), strict=True))

        def corrected(place: int) -> str | None:
            gold = self.golds[id].get(place)
            return (own.answer(place) or None) if gold is None else own.names[gold]

        if sorted(own.names) == ["no", "yes"]:
            yes = own.names.index("yes")
            yield _column(f"{id}_p_yes", float, own, lambda place: own.probabilities(place)[yes])
        if id in self.golds:
            yield NewColumn(f"{id}_corrected", str, corrected)
        if self.with_every_option:
            yield _column(f"{id}_probabilities", dict, own, every_option)
        if id in self.with_bounds:
            yield _column(f"{id}_error_bound", float, own, own.loose_bounds.get)


def _list_of_tags(id: str, tags: Mapping[str, str], answers: Mapping[str, Answers]) -> NewColumn:
    def value(place: int) -> str | None:
        said = {tag: answers[own].answer(place) for tag, own in tags.items()}
        # With a tag unanswered, a list would pass it off as one that does not apply.
        return ", ".join(tag for tag in tags if said[tag] == "yes") if all(said.values()) else None

    return NewColumn(id, str, value)


def _column(name: str, kind: type, own: Answers, value: Callable[[int], Any]) -> NewColumn:
    """One that is empty in the rows with no answer."""
    return NewColumn(name, kind, lambda at: value(at) if own.has(at, Mark.ANSWERED) else None)
