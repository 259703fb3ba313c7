"""A few random rows are asked, and their cost is projected to the whole job.

Tokens are projected from the length of every row, so a few long rows are not missed. The time
holds only while the server is as busy as it was during the trial.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from statistics import StatisticsError, linear_regression
from time import monotonic
from typing import NamedTuple

from jevify.core import blocking, keys
from jevify.core.display import counted
from jevify.core.errors import InputError
from jevify.core.flags import first_given, flag
from jevify.core.images import Image
from jevify.core.questions import Question, State
from jevify.pipeline.planning import PlannedItem
from jevify.pipeline.runner import Runner, Store
from jevify.runs.publishing import Trial
from jevify.session import ReadRequest
from jevify.suites import Item

_BYTES_OF_A_PICTURE = 1000  # about as many tokens as that much text
# Bytes of text hold between a tenth of a token and a whole one.
_LEAST_SLOPE = 0.1


class _Asked(NamedTuple):
    """One prompt of the trial."""

    size: int
    requests: int
    tokens: int


class _Job(NamedTuple):
    """What is left to ask, and the random rows of it."""

    rows: int
    sizes: Counter[int]  # how many distinct prompts have each size
    sample: list[list[PlannedItem]]


def check_trial(count: int | None, options: object, *others: str) -> None:
    """`others` name those of the job's `options` that a trial cannot go with."""
    if count is None:
        return
    if type(count) is not int or count < 1:
        raise InputError(f"{flag('trial')} must be a number of rows, such as 30.")
    if name := first_given(options, *others):
        raise InputError(
            f"{flag('trial')} projects the cost of asking every row once, and does not go "
            f"with {flag(name)}. Drop one of them."
        )


def run_trial(
    runner: Runner,
    store: Store,
    unanswered: Iterable[PlannedItem],
    *,
    count: int,
    seed: int,
    row_of: Callable[[Item], object],
    thumbnail: Callable[[Image], str] | None = None,
    more_prompts: int = 0,
) -> Trial:
    """The store keeps the answers. `more_prompts` are those that the job asks beside its rows."""
    job = _draw(unanswered, count, seed, row_of)
    batch = [planned for row in job.sample for planned in row]
    if not batch:
        return Trial(rows=0, asked=0, requests=0, input_tokens=0, seconds=0.0)
    working, checking = _ask(runner, store, batch, thumbnail)
    if failures := [one.failure for one in batch if one.failure]:
        failed = f"{counted(len(failures), 'question')} of the trial failed"
        if len(failures) == len(batch):
            raise failures[0].within(f"All {failed}. The first:")
        runner.progress.warn(
            f"{failed}, so more may fail in the whole job. The first failure: {failures[0]}"
        )
    asked = [
        _Asked(_size(request), *planned.costs[request.key])
        for planned in batch
        for request in planned.requests.values()
        if request.key in planned.costs
    ]
    by_count = (job.sizes.total() + more_prompts) / len(asked)
    by_tokens = _scale_of_tokens(asked, job.sizes) * (1 + more_prompts / job.sizes.total())
    tokens = sum(one.tokens for one in asked)
    # The job begins and ends with a check, as the trial did. Those in between add under 2%.
    check, checks = runner.session.watch.last_cost, 2 * runner.session.servers
    return Trial(
        rows=job.rows,
        asked=len(job.sample),
        requests=round(by_count * sum(one.requests for one in asked)) + checks * check.requests,
        input_tokens=round(by_tokens * tokens) + checks * check.input_tokens if tokens else None,
        seconds=round((by_tokens if tokens else by_count) * working + checking, 1),
        exit_code=max((one.exit_code for one in failures), default=0),
    )


def _draw(
    unanswered: Iterable[PlannedItem], count: int, seed: int, row_of: Callable[[Item], object]
) -> _Job:
    """In one pass, which holds no more than the sample. A row that repeats another is free."""
    seen: set[bytes] = set()
    sizes: Counter[int] = Counter()
    drawn: list[tuple[bytes, int, list[PlannedItem]]] = []
    rows = 0
    for _, items in groupby(unanswered, lambda planned: row_of(planned.item)):
        row = list(items)
        wanted = (r for one in row for r in one.requests.values() if r.key not in one.replies)
        if new := {request.key: request for request in wanted if request.key not in seen}:
            seen.update(new)
            sizes.update(map(_size, new.values()))
            rows += 1
            entry = keys.binary_digest("trial", seed, min(new).hex()), rows, row
            (heapq.heappush if len(drawn) < count else heapq.heappushpop)(drawn, entry)
    return _Job(rows, sizes, [row for _, _, row in sorted(drawn, key=lambda entry: entry[1])])


def _ask(
    runner: Runner,
    store: Store,
    batch: Sequence[PlannedItem],
    thumbnail: Callable[[Image], str] | None,
) -> tuple[float, float]:
    """The seconds that the rows took, and those of the checks before and after them."""
    images = any(planned.item.pictures for planned in batch)

    async def work() -> tuple[float, float]:
        opened = monotonic()
        with runner.progress.counting(len(batch)) as advance:
            async with runner.asking(store, images=images, thumbnail=thumbnail) as asking:
                began = monotonic()
                await asking.ask(batch, advance)
                working = monotonic() - began
        return working, monotonic() - opened - working

    return blocking.wait(work(), runner.progress.say_interrupted)


def _scale_of_tokens(asked: Sequence[_Asked], sizes: Counter[int]) -> float:
    """How many times the trial's tokens the job will take.

    A few long rows can hold most of a table's text, and a small sample misses them. Every row's
    size is known, though, so the sample only has to show how tokens follow from size.
    """
    points = [(one.size, one.tokens / one.requests) for one in asked if one.tokens]
    if not points:
        return sizes.total() / len(asked)
    size, tokens = (sum(values) / len(points) for values in zip(*points, strict=True))
    slope = min(0.25, tokens / (size or 1))  # English, for a sample whose rows are all alike
    with suppress(StatisticsError):
        fitted = linear_regression(*zip(*points, strict=True)).slope
        slope = fitted if _LEAST_SLOPE <= fitted <= 1 else slope

    def expected(own: int) -> float:
        return max(1.0, tokens + slope * (own - size))

    whole = sum(expected(own) * count for own, count in sizes.items())
    return whole / sum(expected(one.size) for one in asked)


def _size(request: ReadRequest) -> int:
    """The bytes of all that may differ between two prompts of a job."""
    shown = [(one.state, one.question) for one in request.style.examples]
    return sum(_bytes(*pair) for pair in [(request.state, request.question), *shown])


def _bytes(state: State, question: Question) -> int:
    texts = (state.text, question.text, *question.names, *question.descriptions)
    size = sum(len(text.encode(errors="replace")) for text in texts)
    return size + _BYTES_OF_A_PICTURE * len(state.pictures + question.pictures)
