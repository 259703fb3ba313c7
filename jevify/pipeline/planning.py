"""A row and a question become readings to make, each with its key; and those become an answer."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from jevify.core.questions import Option, Question, as_text
from jevify.core.rows import BOUND_THAT_MATTERS, LOW_LABEL_MASS
from jevify.jobs.labelling.answers import Mark
from jevify.jobs.labelling.scan import Digests, digest_of
from jevify.jobs.labelling.shown import ShownColumns, Subject
from jevify.pipeline.examples import Chooser, as_it_is
from jevify.pipeline.nearest import Neighbours, Shortlist
from jevify.pipeline.stores.readings import StoredReading
from jevify.prompting.labels import choose_labels
from jevify.prompting.rotations import rotated, shifts
from jevify.prompting.wording import Style
from jevify.reading import adjusting
from jevify.recipe.tunings import Tuning
from jevify.session.setups import Setups
from jevify.suites import Item


class Ask(NamedTuple):
    """One order of the options. The item's id is its key in the store, in hex."""

    key: bytes
    shift: int
    item: Item
    style: Style


class RowQuestion(NamedTuple):
    """One question about one row, with a reading for each order of its options."""

    id: str
    place: int
    shortlist: Shortlist
    tuning: Tuning | None
    asks: list[Ask]

    def settle(
        self, readings: Sequence[StoredReading]
    ) -> tuple[Sequence[float], Sequence[float], int]:
        """The answer with today's tuning, the model's own part in it, and the row's marks."""
        short = self.shortlist
        turns = [_turn(ask, one) for ask, one in zip(self.asks, readings, strict=True)]
        model = adjusting.adjust(short.question, turns, self.tuning)
        answer = short.with_vote(model)
        masses = (one.label_mass for one in readings if one.label_mass is not None)
        found = (
            (Mark.ABSTAINED, adjusting.abstains(short.question, answer, self.tuning)),
            (Mark.FLIPPED, len(turns) > 1 and adjusting.flips(turns)),
            (Mark.LOW_MASS, min(masses, default=1) < LOW_LABEL_MASS),
            (Mark.LOOSE_BOUND, answer.bound > BOUND_THAT_MATTERS),
        )
        marks = sum(mark.value for mark, holds in found if holds)
        return short.widened(answer.probabilities), model.probabilities, marks


def sides_of(question: Question) -> list[int]:
    """The places of a pairwise judge's answers, apart from a tie."""
    names = question.names
    return [at for at, name in enumerate(names) if name.casefold() != "tie" or len(names) == 2]


def _turn(ask: Ask, reading: StoredReading) -> adjusting.RotatedReading:
    question, estimate = ask.item.question, reading.estimate
    if question.prompt and ask.shift and question.names[2:]:
        # A tie is one in either order.
        return adjusting.RotatedReading(
            0, estimate.swapped(*sides_of(question)), reading.by_letters
        )
    return adjusting.RotatedReading(ask.shift, estimate, reading.by_letters)


class RowPrompter:
    """Words each row's questions, and gives each reading its key in the store."""

    def __init__(
        self,
        questions: Mapping[str, Question],
        setups: Setups,
        shown: ShownColumns,
        choosers: Mapping[str, Chooser],
        digests: Digests,
    ) -> None:
        self._questions, self._setups, self._shown = questions, setups, shown
        self._choosers, self._digests = choosers, digests

    def pose(self, id: str, rows: Sequence[tuple[int, Subject]]) -> list[RowQuestion]:
        items = [Item("", self._question(id, subject), None, subject.state) for _, subject in rows]
        chooser = self._choosers.get(id)
        shortlists = chooser.shortlists(items) if chooser else map(as_it_is, items)
        return [
            self._posed(id, place, subject, short)
            for (place, subject), short in zip(rows, shortlists, strict=True)
        ]

    def orders(self, id: str) -> int:
        question = self._questions[id]
        rotations = self._setups.of(question).rotations
        return 2 if self._shown.pair else len(shifts(question, rotations))

    def _question(self, id: str, subject: Subject) -> Question:
        """A pair's texts are the options. Their columns' names could sway the model."""
        question = self._questions[id]
        if subject.pair and not question.prompt:
            return replace(question, options=tuple(map(Option, subject.pair)))
        return question

    def _posed(self, id: str, place: int, subject: Subject, short: Shortlist) -> RowQuestion:
        style, rotations, tuning = self._setups.of(short.question)
        if short.examples and not short.question.prompt:
            is_nearest = isinstance(self._choosers[id], Neighbours)
            style = style.but(examples=short.examples, nearest=is_nearest)
        asks = []
        for shift in (0, 1) if subject.pair else shifts(short.question, rotations):
            question, state = short.question, short.state
            if not question.prompt:
                question = rotated(question, shift)
            elif shift:
                state = self._swapped(state)
            about = self._digests.of(Subject(state, subject.images))
            key = digest_of(_wording(question, style), about.hex())
            item = Item(key.hex(), question, None, state, subject.images)
            asks.append(Ask(key, shift, item, style))
        return RowQuestion(id, place, short, tuning, asks)

    def _swapped(self, state: str) -> str:
        """A prompt file's values, with the pair's two changing places."""
        values, names = json.loads(state), {c: name for name, c in self._shown.values.items()}
        first, second = (names[column] for column in self._shown.pair)
        return as_text(values | {first: values[second], second: values[first]})


@lru_cache(maxsize=256)
def _wording(question: Question, style: Style) -> str:
    """All that decides a prompt, apart from the state and the model's own settings."""
    examples = [(one.state, one.question.names[one.gold]) for one in style.examples]
    return digest_of(
        [question.type, question.instructions, question.names, question.descriptions],
        [choose_labels(question, style.labels).kind, style.prefill, style.layout],
        [style.think_tokens, style.special_tokens, style.nearest, examples],
    ).hex()
