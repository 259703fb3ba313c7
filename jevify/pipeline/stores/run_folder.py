"""`eval`'s store: a line for each item, in the run's folder."""

from collections.abc import Callable, Collection, Mapping, Sequence
from math import inf
from typing import Any

from jevify.core.content import pictures_in
from jevify.core.intervals import Interval
from jevify.pipeline.planning import PlannedItem, Reply
from jevify.pipeline.runner import FAILED_BEFORE
from jevify.reading.estimate import Estimate
from jevify.runs import Result
from jevify.runs.exchanges import Exchange

Append = Callable[[list[Result], list[Exchange | None]], None]


class ResultStore:
    """It holds whole answers and no readouts, so the job leaves out the items that it has."""

    def __init__(self, append: Append, failed: Collection[str]) -> None:
        self._append, self._failed = append, failed

    def find(self, batch: Sequence[PlannedItem]) -> dict[bytes, Reply]:
        again = (planned for planned in batch if planned.item.id in self._failed)
        return {one.key: FAILED_BEFORE for planned in again for one in planned.requests.values()}

    def keep(self, verified: Sequence[PlannedItem]) -> None:
        if verified:
            sent = [one.replies[one.first_request.key].exchange for one in verified]
            self._append(list(map(_as_result, verified)), sent)


class RunAndControls:
    """Each item goes to the store of its control. That of the run itself has no name."""

    def __init__(self, stores: Mapping[str, ResultStore]) -> None:
        self._stores = stores

    def find(self, batch: Sequence[PlannedItem]) -> dict[bytes, Reply]:
        found: dict[bytes, Reply] = {}
        for name, store in self._stores.items():
            found |= store.find([one for one in batch if one.item.control == name])
        return found

    def keep(self, verified: Sequence[PlannedItem]) -> None:
        for name, store in self._stores.items():
            store.keep([one for one in verified if one.item.control == name])


def _as_result(planned: PlannedItem) -> Result:
    item, short, failure = planned.item, planned.shortlist, planned.failure
    outcome = (
        {"error": str(failure), "code": failure.code, "exit_code": failure.exit_code}
        if failure
        else _answer(planned)
    )
    return Result(
        id=item.id,
        gold=item.gold,
        type=item.question.type,
        question=item.question.text,
        question_id=item.question_id,
        state=(item.about if short.offered else short.state).text,
        options=item.question.names,
        file=item.file,
        group=item.group,
        cluster=item.cluster,
        thumbnails=_thumbnails(planned),
        input_tokens=sum(tokens for _, tokens in planned.costs.values()),
        requests=sum(requests for requests, _ in planned.costs.values()),
        **outcome,
    )


def _thumbnails(planned: PlannedItem) -> tuple[str, ...]:
    """The options' come last, and go back into the item's order if they were rotated."""
    names, question = (
        planned.replies[planned.first_request.key].thumbnails,
        planned.shortlist.question,
    )
    moved = sum(len(pictures_in(one.content)) for one in question.options[: planned.shift or 0])
    start, cut = len(names) - len(question.pictures), len(names) - moved
    return names[:start] + names[cut:] + names[start:cut] if start >= 0 else names


def _answer(planned: PlannedItem) -> dict[str, Any]:
    (answer, estimate, model, vote), gold = planned.answered(), planned.item.gold
    fields: dict[str, Any] = {
        "probabilities": answer.values,
        "raw_probabilities": answer.raw_values,
        "model_probabilities": model,
        "vote": vote,
        "labels": answer.labels,
        "rung": answer.rung,
    }
    if sums := planned.readouts()[0][1].logprobs:
        names = answer.question.names
        sums = planned.shortlist.widened(sums, len(names), -inf)
        return fields | {"logprobs": sums, "lengths": tuple(map(len, names))}
    shift, first = planned.readouts()[0]
    raw = first.estimate.shifted(shift)
    if answer.raw_values and raw.bound:
        fields |= {"raw_error_bound": raw.bound, "raw_gold_range": _range_of(gold, raw)}
    return fields | {
        "gold_range": _range_of(gold, estimate),
        "label_mass": answer.label_mass,
        "error_bound": answer.error_bound,
        "noise": answer.noise,
        "unseen": answer.unseen,
        "gold_upper": estimate.high[gold] if gold is not None and gold in answer.unseen else None,
        "abstained": answer.abstained,
        "flipped": answer.flipped,
        "shift": planned.shift,
        "rotations": answer.rotations,
        "by_position": answer.by_position,
        "packed": answer.packed,
    }


def _range_of(gold: int | None, estimate: Estimate) -> Interval | None:
    return None if gold is None or not estimate.bound else (estimate.low[gold], estimate.high[gold])
