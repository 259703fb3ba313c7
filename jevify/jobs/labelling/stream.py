"""`label` as a filter: each row goes to standard output soon after its answer is checked."""

import asyncio
import sys
import threading
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from copy import copy
from dataclasses import replace
from itertools import chain, islice
from time import monotonic
from typing import Any, BinaryIO, NamedTuple

from jevify.core import blocking
from jevify.core.display import counted, listed
from jevify.core.errors import InputError
from jevify.core.files import MIB, os_reason
from jevify.core.flags import flag
from jevify.core.positions import PositionTotals
from jevify.core.progress import Progress
from jevify.core.rows import BOUND_THAT_MATTERS, LOW_LABEL_MASS
from jevify.jobs.labelling.answers import NOT_ASKED, Answers, Failure, Mark
from jevify.jobs.labelling.asking import Task
from jevify.jobs.labelling.job import LabelJob
from jevify.jobs.labelling.local import open_input
from jevify.jobs.labelling.options import LabelOptions, check_not_read
from jevify.jobs.labelling.plan import Plan, names_json_keys
from jevify.jobs.labelling.result import Labelling
from jevify.jobs.labelling.scan import bad_row
from jevify.pipeline.inputs import Inputs
from jevify.pipeline.runner import Asking
from jevify.pipeline.stores.checks import CheckStore
from jevify.pipeline.stores.readings import ReadingStore, labels_version_of
from jevify.suites import Item
from jevify.suites.layouts.columns import is_filled
from jevify.suites.settings import column_flag
from jevify.tables.opening import paths_in
from jevify.tables.source import Fields
from jevify.tables.standard_input import STANDARD_STREAM, Line, read_lines, table_of
from jevify.tables.writing.text import json_line

# A batch ends with a check. It grows until it takes a second, or ten times as long as that check.
_FIRST_ROWS, _MOST_ROWS, _MOST_BYTES = 8, 1000, 8 * MIB
_SECONDS_A_BATCH, _CHECKS_A_BATCH = 1.0, 10
_SECONDS_BETWEEN_LOOKS = 0.2  # for an interrupt, while no line comes
_MOST_PLANS = 256
_OF_WHOLE_TABLES = (
    *("in_place", "escalate", "review", "gold", "gold_is_random"),
    *("group", "report", "ray"),
)
_CAUTIONS = {
    Mark.LOW_MASS: (
        "the model wanted to say something other than your options (the label mass is under "
        f"{LOW_LABEL_MASS}). This warning is not repeated for later rows."
    ),
    Mark.LOOSE_BOUND: (
        f"the probabilities could be off by more than {BOUND_THAT_MATTERS}. In each row, the key "
        "that ends in _error_bound says by how much."
    ),
}


class _Row(NamedTuple):
    values: Fields
    items: list[Item] | Failure
    size: int


def label_to_standard_output(given: Any, inputs: Inputs, chosen: LabelOptions) -> Labelling:
    """The result has the counts, and no shares."""
    is_piped = paths_in(given) == [STANDARD_STREAM]
    _refuse_whole_table_flags(inputs, chosen, is_piped)
    if chosen.store:
        check_not_read([("store", chosen.store)], [*paths_in(given), *chosen.also_read(inputs)])
    inputs.labels_version = labels_version_of(chosen.store)
    plan, rows = _piped_rows(inputs) if is_piped else _table_rows(given, inputs)
    if plan is None:
        return Labelling(model=inputs.recipe.endpoint.model or "", rows=0)
    with (
        closing(LabelJob.open(plan, inputs, chosen, CheckStore())) as job,
        closing(ReadingStore(chosen.store, job.runners[0].session, inputs.progress.warn)) as store,
        closing(_Inbox(rows)) as inbox,
        # Not sys.stdout, which hides that the reader has left.
        open(sys.stdout.fileno(), "wb", buffering=0, closefd=False) as out,
    ):
        stream = _Stream(job, out)
        with suppress(BrokenPipeError):
            blocking.wait(stream.run(inbox, store))
    return stream.result()


def _refuse_whole_table_flags(inputs: Inputs, chosen: LabelOptions, is_piped: bool) -> None:
    given = {name: getattr(chosen, name) for name in _OF_WHOLE_TABLES}
    if is_piped:
        given |= {"limit": inputs.rows.limit, "head": inputs.rows.head}
    if names := [name for name, value in given.items() if value]:
        raise InputError(
            f"{flag(names[0])} needs the whole table, and {flag('out', '-')} writes each row as it "
            f"is answered. Drop it, or name a file as {flag('out')}."
        )


def _table_rows(given: Any, inputs: Inputs) -> tuple[Plan, Iterator[_Row]]:
    plan = Plan(open_input(given, inputs), None, inputs)

    def rows() -> Iterator[_Row]:
        for place, (source, row) in enumerate(plan.table.rows()):
            items = plan.scan.unasked.get(place) or plan.reader.items(source, row, place)
            yield _Row(row.values, items, len(str(row.shown)))

    return plan, rows()


def _piped_rows(inputs: Inputs) -> tuple[Plan | None, Iterator[_Row]]:
    """The first line that can be asked decides which keys the model is shown."""
    settings, plan, before = inputs.settings, None, list[Line]()
    if not settings.is_asked:
        raise InputError(f"No question is given. Say what to ask with {flag('question')}.")
    lines, as_given = read_lines(settings.encoding, is_json=names_json_keys(settings)), copy(inputs)
    for line in islice(lines, _MOST_ROWS):
        before.append(line)
        if line.row.shown:
            inputs.settings = settings
            if (plan := Plan(table_of([line]), None, inputs)).scan.askable:
                return plan, map(_LineReader(plan, line, as_given).row, chain(before, lines))
    if plan:
        plan.check_something_is_asked()
    if error := next((line.error for line in before if line.error), None):
        raise error
    return None, iter(())


class _LineReader:
    """A line with keys that the first lacks is read as it would be in a table of the two."""

    def __init__(self, plan: Plan, first: Line, inputs: Inputs) -> None:
        if plan.roles.has_own_options and not plan.roles.pair:
            raise InputError(
                "These lines have options of their own, which jevify cannot read from a pipe. Save "
                f"them in a file, or give the options as {flag('options')}."
            )
        self._plan, self._first, self._inputs = plan, first, inputs
        self._plans: dict[frozenset[str], Plan | str] = {frozenset(): plan}
        inputs.progress = Progress()

    def row(self, line: Line) -> _Row:
        plan = str(line.error) if line.error else self._plan_for(line)
        if isinstance(plan, str):
            failure = bad_row(plan, self._inputs.settings)
            return _Row(line.row.values, failure, line.size)
        items = plan.reader.items(plan.table.sources[0], line.row, 0)
        return _Row(line.row.values, items, line.size)

    def _plan_for(self, line: Line) -> Plan | str:
        """Or why there is none."""
        filled = (name for name, value in line.row.shown.items() if is_filled(value))
        new = frozenset(name for name in filled if not is_filled(self._first.row.shown.get(name)))
        if new not in self._plans:
            if len(self._plans) > _MOST_PLANS:
                self._plans = {frozenset(): self._plan}
            self._plans[new] = self._new_plan(line)
        return self._plans[new]

    def _new_plan(self, line: Line) -> Plan | str:
        try:
            plan = Plan(table_of([self._first, line]), None, copy(self._inputs))
        except InputError as error:
            return str(error)
        if set(plan.roles.shown).issuperset(self._plan.roles.shown):
            return plan
        return (
            f"the text of this line seems to be in {listed(plan.roles.shown)}, and that of the "
            f"first line in {listed(self._plan.roles.shown)}. Choose with {column_flag('state')}."
        )


class _Inbox:
    """Rows that a thread of their own reads ahead, since reading may wait for ever."""

    def __init__(self, rows: Iterable[_Row]) -> None:
        self._rows: deque[_Row] = deque()
        self._size = 0
        self._changed = threading.Condition()
        self._is_closed = False
        self._error: Exception | None = None
        threading.Thread(target=self._read, args=[rows], daemon=True).start()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def take(self, most: int) -> list[_Row] | None:
        """Those that have come, which may be none. None is the end."""
        with self._changed:
            self._changed.wait_for(lambda: self._rows or self._is_closed, _SECONDS_BETWEEN_LOOKS)
            if self._is_closed and not self._rows:
                if self._error:
                    raise self._error
                return None
            rows = [self._rows.popleft() for _ in range(min(most, len(self._rows)))]
            self._size -= sum(row.size for row in rows)
            self._changed.notify_all()
            return rows

    def _read(self, rows: Iterable[_Row]) -> None:
        try:
            for row in rows:
                with self._changed:
                    self._rows.append(row)
                    self._size += row.size
                    self._changed.notify_all()
                    self._changed.wait_for(lambda: self._is_closed or self._has_room())
                    if self._is_closed:
                        return
        except Exception as error:
            self._error = error
        finally:
            self.close()

    def _has_room(self) -> bool:
        return len(self._rows) < _MOST_ROWS and self._size < _MOST_BYTES


class _Stream:
    """One checked run, in batches of the rows that have come. Only counts outlive a batch."""

    def __init__(self, job: LabelJob, out: BinaryIO) -> None:
        self._job, self._runner, self._out = job, job.runners[0], out
        self._runner.session.is_waited_for = True
        self._counts: Counter[str] = Counter()
        self._first_failure, self._exit_code = "", 0
        self._cautioned: set[tuple[str, Mark]] = set()
        self._positions = {id: PositionTotals() for id in job.plan.questions}
        self._columns = replace(
            job.columns, golds={}, with_bounds=job.plan.questions, with_every_option=True
        )
        self._added = [column.name for column in self._columns.of(self._blank_answers(0))]
        job.check_new_names(self._added)

    async def run(self, inbox: _Inbox, store: ReadingStore) -> None:
        runner, most = self._runner, _FIRST_ROWS
        async with runner.asking(store, images=self._job.plan.scan.has_pictures) as asking:
            while (rows := await asyncio.to_thread(inbox.take, most)) is not None:
                if not rows:
                    continue
                began = monotonic()
                task = await self._answer(rows, asking)
                seconds = monotonic() - began
                self._write(rows, task.answers)
                self._count(len(rows), task)
                enough = max(_SECONDS_A_BATCH, _CHECKS_A_BATCH * runner.session.watch.last_seconds)
                if len(rows) == most or seconds > enough:
                    fitting = int(len(rows) * min(enough / max(seconds, 1e-6), 4))
                    most = min(max(fitting, 1), _MOST_ROWS)

    def result(self) -> Labelling:
        progress, counts = self._runner.progress, self._counts
        if counts["failed"]:
            progress.warn(
                f"{counted(counts['failed'], 'question')} failed. The first failure: "
                + self._first_failure
            )
        if counts["skipped"]:
            progress.warn(f"Skipped {counted(counts['skipped'], 'bad row')}. Each line says why.")
        for id, totals in self._positions.items():
            progress.warn(*(f"{id}: {warning}" for warning in totals.warnings()))
        return Labelling(
            model=self._runner.session.model,
            rows=counts["rows"],
            asked=counts["asked"],
            reused=counts["reused"],
            failed=counts["failed"],
            skipped=counts["skipped"],
            empty=counts["empty"],
            requests=self._runner.requests,
            shown=tuple(self._job.plan.roles.shown),
            exit_code=self._exit_code,
            warnings=tuple(progress.warnings),
        )

    async def _answer(self, rows: Sequence[_Row], asking: Asking) -> Task:
        task = Task(self._blank_answers(len(rows)), {})
        numbered = [_checked(row, place, self._added) for place, row in enumerate(rows)]
        batches = list(self._runner.batches(task.open_rows(lambda: numbered)))
        for batch in batches:
            await asking.ask(batch, lambda _: None)
        await asking.finish()
        for planned in chain.from_iterable(batches):
            task.take(planned)
        return task

    def _write(self, rows: Sequence[_Row], answers: Mapping[str, Answers]) -> None:
        columns = self._columns.of(answers)
        # A row's own keys come first, and keep their values.
        lines = (
            json_line(row.values | {one.name: one.value(place) for one in columns} | row.values)
            for place, row in enumerate(rows)
        )
        data = memoryview(b"".join(lines))
        try:
            while data:
                data = data[self._out.write(data) :]
        except BrokenPipeError:
            raise
        except OSError as error:
            raise InputError(f"Standard output cannot be written: {os_reason(error)}.") from None

    def _count(self, rows: int, task: Task) -> None:
        failures = [why for own in task.answers.values() for why in own.failures.values()]
        failed = [why for why in failures if why.exit_code]
        empty = sum(not why.is_bad for why in failures) // len(task.answers)
        self._counts["skipped"] += sum(why.is_skipped for why in failures) // len(task.answers)
        for id, own in task.answers.items():
            self._positions[id].absorb(own.positions)
            for mark, caution in _CAUTIONS.items():
                if (id, mark) not in self._cautioned and (place := own.first(mark)) is not None:
                    self._cautioned.add((id, mark))
                    row = self._counts["rows"] + place + 1
                    self._runner.progress.warn(f"{id}: in row {row:,}, {caution}")
        self._counts.update(
            rows=rows, asked=task.asked, reused=task.reused, failed=len(failed), empty=empty
        )
        if failed:
            self._first_failure = self._first_failure or failed[0].message
            self._exit_code = max(self._exit_code, *(why.exit_code for why in failed))

    def _blank_answers(self, rows: int) -> dict[str, Answers]:
        return {id: Answers(names, rows) for id, names in self._job.plan.options.items()}


def _checked(row: _Row, place: int, added: Sequence[str]) -> list[Item] | Failure:
    """An item's id is its place in the batch."""
    if taken := [name for name in added if name in row.values]:
        return Failure(
            f"{NOT_ASKED} the line already has {listed(taken)}. Choose another {flag('name')}.",
            InputError.exit_code,
        )
    if isinstance(row.items, Failure):
        return row.items
    return [replace(item, id=str(place)) for item in row.items]
