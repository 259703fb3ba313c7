"""An item becomes the prompts to read, each with its key; and their readouts become its answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from jevify.core import keys
from jevify.core.answers import Answer
from jevify.core.errors import JevifyError
from jevify.core.questions import Example, State
from jevify.pipeline.examples import FewShot
from jevify.pipeline.shortlist import Shortlist
from jevify.prompting.labels import choose_labels
from jevify.prompting.rotations import can_rotate, rotated, seeded_shift, shifts
from jevify.prompting.wording import Style
from jevify.reading.adjusting import Readout, answer_from
from jevify.reading.estimate import Estimate
from jevify.recipe.tunings import Tuning
from jevify.runs import metrics
from jevify.runs.exchanges import Exchange
from jevify.runs.positions import files_with_golds_in_one_place
from jevify.session import Method, ReadRequest, Session
from jevify.suites import Item


class Reply(NamedTuple):
    """What came of one request."""

    outcome: Readout | JevifyError
    # Only a run folder keeps these.
    thumbnails: tuple[str, ...] = ()
    exchange: Exchange | None = None


class Answered(NamedTuple):
    """An item's answer, over all of its options."""

    answer: Answer
    estimate: Estimate
    # With nearest examples, the two opinions whose product it is.
    model: tuple[float, ...] | None = None
    vote: tuple[float, ...] | None = None


@dataclass(slots=True, eq=False)
class PlannedItem:
    """An item, with a request for each order of its options. The runner fills in the rest."""

    item: Item
    shortlist: Shortlist
    requests: dict[int, ReadRequest]  # by the shift of the options
    tuning: Tuning | None
    imprecision: float
    shift: int | None = None  # of its first request, where that was drawn
    replies: dict[bytes, Reply] = field(default_factory=dict)  # by key
    unverified: int = 0  # how many of them still wait for a check
    # Requests and input tokens, by each key that was sent for it and not for a twin of it.
    costs: dict[bytes, tuple[int, int]] = field(default_factory=dict)
    _answered: tuple[list[Reply], Answered] | None = None  # with the replies that it is made of

    @property
    def first_request(self) -> ReadRequest:
        return self.requests[self.shift or 0]

    @property
    def is_read(self) -> bool:
        return all(request.key in self.replies for request in self.requests.values())

    @property
    def failure(self) -> JevifyError | None:
        outcomes = (reply.outcome for reply in self.replies.values())
        return next((one for one in outcomes if isinstance(one, JevifyError)), None)

    @property
    def credit(self) -> float | None:
        """Once it is read. None if it failed, has no gold or is a control's."""
        if self.item.gold is None or self.failure or self.item.control:
            return None
        return metrics.credit(self.answered().answer.values, self.item.gold)

    def readouts(self) -> list[tuple[int, Readout]]:
        """For each request, the shift that its readout is in, and the readout."""
        question, found = self.shortlist.question, []
        for shift, request in self.requests.items():
            readout = self.replies[request.key].outcome
            assert isinstance(readout, Readout)
            if shift and question.prompt and question.options[2:]:
                # A tie is one in either order, so only the two sides change places.
                swapped = readout.estimate.swapped(*question.sides)
                shift, readout = 0, readout._replace(estimate=swapped)
            found.append((shift, readout))
        return found

    def answered(self) -> Answered:
        """With today's tuning. Every request must have a readout."""
        replies = list(self.replies.values())
        if self._answered is None or self._answered[0] != replies:
            self._answered = replies, self._answer()
        return self._answered[1]

    def _answer(self) -> Answered:
        short, whole = self.shortlist, self.item.question
        answer, model = answer_from(short.question, self.readouts(), self.tuning, self.imprecision)
        if answer.by_position and whole.prompt and whole.options[2:]:
            answer = replace(answer, by_position=self._by_side())
        if not short.offered:
            return Answered(answer, model)
        opinions = (model.probabilities, short.vote) if short.vote else ()
        widened = (short.widened(opinion, len(whole.options)) for opinion in opinions)
        return Answered(*short.with_vote(answer, model, whole), *widened)

    def _by_side(self) -> tuple[float, ...]:
        """Of a pair that may tie. A tie has no place, and `readouts` has swapped the sides back."""
        first, second = self.item.question.sides
        given, swapped = (readout.estimate.probabilities for _, readout in self.readouts())
        return (given[first] + swapped[second]) / 2, (given[second] + swapped[first]) / 2


@dataclass(frozen=True)
class Planner:
    """Decides what is sent for an item. No reply has a say."""

    session: Session
    method: Method
    examples: FewShot | None
    constants: Mapping[str, Any]  # the values that the user set for a custom prompt
    files_to_rotate: frozenset[str] = frozenset()  # whose golds are all in one place

    def plan(
        self, items: Sequence[Item], style: Style | None = None, rotations: int | None = None
    ) -> list[PlannedItem]:
        """In each question's own style and rotations, unless others are given."""
        if self.examples:
            shortlists = self.examples.shortlists(items)
        else:
            shortlists = [Shortlist(item.about, item.question) for item in items]
        pairs = zip(items, shortlists, strict=True)
        return [self._planned(item, short, style, rotations) for item, short in pairs]

    def _planned(
        self, item: Item, short: Shortlist, style: Style | None, rotations: int | None
    ) -> PlannedItem:
        setup = self.session.setups.of(short.question)
        style, method, examples, first = style or setup.style, self.method, short.examples, None
        tuning = setup.tuning
        if item.control == "order":  # A tuning would hide what the order does.
            rotations, tuning = len(short.question.options), None
        orders = shifts(short.question, rotations or setup.rotations)
        if item.file in self.files_to_rotate and not item.pair and can_rotate(short.question):
            first = seeded_shift(short.question, item.id)
            orders = [(first + shift) % len(short.question.options) for shift in orders]
            examples = tuple(map(_rotated_example, examples))
        if examples:
            style = style.but(examples=examples, nearest=bool(short.offered))
        if item.pair and method != "cloze":
            orders = [0, 1]
        if method == "packed" and (orders[1:] or style.think_tokens):
            method = "labels"
        requests = {}
        for shift in orders:
            state, question = short.state, short.question
            if not question.prompt:
                question = rotated(question, shift)
            elif shift:
                state = _swapped(state, *item.pair)
            labels = choose_labels(question, style.labels).kind
            key = keys.of_reading(state, self.constants, question, labels, style)
            requests[shift] = ReadRequest(key, state, question, style, method)
        imprecision = self.session.record.imprecision
        return PlannedItem(item, short, requests, tuning, imprecision, first)


def files_to_rotate(asked: Sequence[Item], whole: Sequence[Item]) -> frozenset[str]:
    """Those that have every gold in one place, in the whole suite or in the part that is asked."""
    files = files_of_one_place(asked)
    if len(asked) < len(whole):
        files |= files_of_one_place(whole)
    movable = (one for one in asked if one.file in files and not one.pair)
    return files if files and any(can_rotate(one.question) for one in movable) else frozenset()


def files_of_one_place(items: Sequence[Item]) -> frozenset[str]:
    choices = (item for item in items if item.question.type == "choice")
    return files_with_golds_in_one_place(
        (one.file, one.gold, one.question.names) for one in choices
    )


def _rotated_example(example: Example) -> Example:
    """Examples from such a suite would teach that one place is always right."""
    question = example.question
    if not can_rotate(question):
        return example
    shift = seeded_shift(question, example.state.text, question.names)
    gold = (example.gold - shift) % len(question.options)
    return replace(example, question=rotated(question, shift), gold=gold)


def _swapped(state: State, first: str, second: str) -> State:
    values = state.values
    assert values is not None
    return replace(state, values=values | {first: values[second], second: values[first]})
