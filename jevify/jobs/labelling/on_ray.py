"""`label` on Ray: the same job, in which each pass over the table is spread over the cluster.

The driver holds no row. Each part of the table has a store of its own.
"""

import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from uuid import uuid4

from filelock import FileLock, Timeout

from jevify.core import keys
from jevify.core.errors import InputError, JevifyError
from jevify.core.flags import flag
from jevify.jobs.labelling.answers import Answers, Failure, Totals
from jevify.jobs.labelling.asking import Task
from jevify.jobs.labelling.columns import AnswerColumns
from jevify.jobs.labelling.job import LabelJob, stopped_early
from jevify.jobs.labelling.options import LabelOptions, check_not_read
from jevify.jobs.labelling.plan import Plan
from jevify.jobs.labelling.result import Labelling
from jevify.jobs.labelling.review import review_paths
from jevify.jobs.labelling.scan import RowReader
from jevify.pipeline.cluster.executor import Cluster
from jevify.pipeline.cluster.pool import each_in_a_task
from jevify.pipeline.inputs import Inputs, RunnerSettings
from jevify.pipeline.planning import PlannedItem
from jevify.pipeline.runner import Runner
from jevify.pipeline.stores.checks import CheckStore
from jevify.pipeline.stores.readings import ReadingStore, labels_version_of
from jevify.suites import Item
from jevify.tables.locations import Location
from jevify.tables.parts import FEWEST_ROWS, TableFile, TablePart
from jevify.tables.remote_files import find_files
from jevify.tables.source import NewColumn
from jevify.tables.table import Table
from jevify.tables.writing import Output, parts_folder
from jevify.tables.writing.parquet import shared_schema
from jevify.tables.writing.parts_folder import PartsFolder

VERSION = 1  # of how the stores are named, and so of how files are cut into parts
_CHECKS = "checks.db"  # beside them


def label_on_ray(given: Any, inputs: Inputs, chosen: LabelOptions) -> Labelling:
    assert chosen.ray is not None
    progress, recipes = inputs.progress, [one.recipe for one in chosen.runner_settings(inputs)]
    cluster = Cluster(chosen.ray, chosen.actors, recipes, progress)
    named, out, stores = _checked_locations(given, inputs, chosen)
    locations, writes_parts = find_files(named, progress.warn), _is_parquet(out)
    with cluster, _holding(stores, out.beside(".answers")):
        if writes_parts:
            parts_folder.unfinished(out).delete()
        with _marked([stores, parts_folder.unfinished(out)] if writes_parts else [stores]) as marks:
            cluster.join([*named, *marks])
        inputs.labels_version = _labels_version(stores)
        knows, encoding = inputs.settings.knows, inputs.settings.encoding
        files = each_in_a_task(partial(TableFile.open, knows=knows, encoding=encoding), locations)
        table = Table([file.source() for file in files])
        output = None if writes_parts else Output(Path(out.path), table)
        # These need each row's numbers together, and the others only their sums.
        checks = _load_checks(stores / _CHECKS)
        needs = (chosen.escalate, chosen.gold, chosen.review, chosen.group, chosen.report)
        plan = Plan(
            table,
            output,
            inputs,
            each_part=partial(_on_each_file, files),
            by_row=bool(output or any(needs) or checks.checks),
            group=chosen.group,
        )
        files = [replace(one, start=plan.scan.starts[one.source().path]) for one in files]
        with closing(LabelJob.open(plan, inputs, chosen, checks, Path(out.path))) as job:
            _save_checks(checks, stores / _CHECKS)
            folder = _parts_folder(out, files, job, inputs) if writes_parts else None
            spread = _Spread(cluster, job, chosen.runner_settings(inputs), files, stores, folder)
            try:
                job.answer(spread.ask)
                result = job.result()
                written = spread.write(result) if folder else job.write(result)
            except (KeyboardInterrupt, JevifyError):
                progress.say(stopped_early(stores))
                raise
    return replace(result, files=written, warnings=tuple(progress.warnings))


class _AnsweredPart(NamedTuple):
    """What an actor sends back. `start` is the part's first place in the whole table."""

    start: int
    rows: int
    task: Task | None = None


@dataclass(frozen=True)
class _PartWork:
    """What an actor does with each part. `wanted` marks each question's rows, or is empty."""

    reader: RowReader
    options: Mapping[str, Sequence[str]]
    golds: Mapping[str, Mapping[int, int]]
    wanted: Mapping[str, bytes]
    stores: Location
    # Where each part is written as soon as it is answered.
    output: PartsFolder | None
    columns: AnswerColumns

    def __call__(self, runner: Runner, part: TablePart | Sequence[list[Item]]) -> _AnsweredPart:
        if not isinstance(part, TablePart):
            return self._answer(runner, part, 0, self.stores / f"v{VERSION}-examples.sqlite")
        rows, start = list(self.reader.rows(part.table())), part.file.start + part.start
        done = self._answer(runner, rows, start, store_of(self.stores, part))
        if self.output and done.task:
            self.output.write(part, self.columns.of(done.task.answers), 0)
        return done

    def _answer(
        self, runner: Runner, rows: Sequence[list[Item] | Failure], start: int, kept: Location
    ) -> _AnsweredPart:
        places = range(len(rows))
        answers = {id: Answers(names, len(rows)) for id, names in self.options.items()}
        golds = {
            id: {place: own[start + place] for place in places if start + place in own}
            for id, own in self.golds.items()
        }
        task = Task(
            answers, golds, lambda id, at: not self.wanted or self.wanted[id][start + at] > 0
        )
        images = any(row[0].pictures for row in rows if not isinstance(row, Failure))
        with _local_copy(kept) as copy, closing(_CopiedStore(kept, copy, runner)) as store:
            task.ask(runner, store, lambda: rows, images=images)
        # Without what the driver has already.
        done = Task(answers, {}, asked=task.asked, reused=task.reused, requests=task.requests)
        return _AnsweredPart(start, len(rows), done)


class _CopiedStore(ReadingStore):
    """It works on a local copy, and writes that back."""

    def __init__(self, kept: Location, copy: Path, runner: Runner) -> None:
        self._kept, self._copy = kept, copy
        super().__init__(copy, runner.session, runner.progress.warn, name=kept)
        if runner.session.same_model and kept.is_file:
            kept.write(copy.read_bytes())

    def keep(self, verified: Sequence[PlannedItem]) -> None:
        if verified:
            super().keep(verified)
            self._kept.write(self._copy.read_bytes())


@contextmanager
def _local_copy(kept: Location) -> Iterator[Path]:
    """SQLite needs a local disk."""
    with TemporaryDirectory() as scratch:
        copy = Path(scratch, kept.name)
        if kept.is_file:
            copy.write_bytes(kept.read())
        yield copy


def _load_checks(kept: Location) -> CheckStore:
    with _local_copy(kept) as copy:
        return CheckStore.load(copy, kept)


def _save_checks(checks: CheckStore, kept: Location) -> None:
    if checks.has_changed:
        with _local_copy(kept) as copy:
            checks.save(copy)
            kept.write(copy.read_bytes())


def _labels_version(stores: Location) -> int:
    """A folder's stores are all begun by the rule of its first."""
    kept = (one for one in stores.files() if one.name.endswith(".sqlite"))
    with _local_copy(next(kept, stores / "none.sqlite")) as copy:
        return labels_version_of(copy)


def store_of(stores: Location, part: TablePart) -> Location:
    """The name only finds the store. What is in it goes by what was asked, as in any other."""
    file = part.file.location
    is_beside = not (file.uri or stores.uri)  # so that the two can be moved together
    name = posixpath.relpath(file.path, stores.path) if is_beside else str(file)
    return stores / f"v{VERSION}-{keys.of_part_store(name)}-{part.start}.sqlite"


class _Spread:
    """The job's passes over the table, each on the cluster."""

    def __init__(
        self,
        cluster: Cluster,
        job: LabelJob,
        settings: Sequence[RunnerSettings],
        files: Sequence[TableFile],
        stores: Location,
        folder: PartsFolder | None,
    ) -> None:
        self._cluster, self._job, self._plan, self._settings = cluster, job, job.plan, settings
        self._files, self._stores, self._folder = files, stores, folder
        self._most_parts = len(files) - 1 + ceil(job.plan.scan.rows / FEWEST_ROWS)
        self._progress = job.runners[0].progress
        self._starts: list[int] = []

    def ask(self, recipe: int, task: Task) -> None:
        plan, own_rows = self._plan, task.own_rows
        rows = range(plan.scan.rows if own_rows is None else len(own_rows))
        work = _PartWork(
            reader=plan.reader,
            options={id: own.names for id, own in task.answers.items()},
            golds=task.golds,
            wanted={
                id: bytes(own.is_open(place) and task.wants(id, place) for place in rows)
                for id, own in task.answers.items()
                if plan.by_row
            },
            stores=self._stores,
            output=None if plan.by_row else self._folder,
            columns=self._job.columns,
        )
        ask = partial(self._cluster.ask, self._settings[recipe], work)
        if own_rows is None:
            parts = self._each_row_once(ask(self._files, TableFile.parts, self._most_parts))
        else:
            parts = ask([[own_rows]], iter, 1)
        for start, _, done in parts:
            assert done
            for id, own in done.answers.items():
                task.answers[id].absorb(start, own)
            task.asked += done.asked
            task.reused += done.reused
            task.requests += done.requests

    def write(self, result: Labelling) -> tuple[str, ...]:
        folder, warn, comparison = self._folder, self._progress.warn, self._job.comparison()
        assert folder
        if self._plan.by_row:
            write = partial(_write_part, folder, self._job.added)
            parts = self._cluster.map(write, self._files, TableFile.parts, self._most_parts)
            list(self._each_row_once(parts))
        elif self._job.columns.with_bounds:
            # The parts were written before that column was known to be needed.
            self.ask(0, Task({id: Totals(names) for id, names in self._plan.options.items()}, {}))
        before = {}
        if folder.last_written().notes.get("asked") != comparison.digest:
            before = comparison.answers_in(folder.table(comparison.knows))
        folder.publish(self._starts, {"asked": comparison.digest}, each_in_a_task, warn)
        if before:
            warn(*comparison.warnings(before, folder.table(comparison.knows), folder.out))
        return (str(folder.out), *self._job.write_for_people(result, Path(folder.out.path)))

    def _each_row_once(self, parts: Iterable[_AnsweredPart]) -> Iterator[_AnsweredPart]:
        ends: dict[int, int] = {}
        with self._progress.counting(self._plan.scan.rows) as advance:
            for part in (part for part in parts if part.start not in ends):
                ends[part.start] = part.start + part.rows
                for _ in range(part.rows):
                    advance(None)
                yield part
        self._starts = sorted(ends)
        if [*self._starts, self._plan.scan.rows] != [0, *map(ends.get, self._starts)]:
            raise InputError(
                "The files changed while they were being labelled, so nothing was written. "
                "Run it again: the answers are kept."
            )


def _write_part(output: PartsFolder, added: Sequence[NewColumn], part: TablePart) -> _AnsweredPart:
    """For answers that were settled only once all rows had one."""
    start = part.file.start + part.start
    output.write(part, added, start)
    return _AnsweredPart(start, part.rows)


def _on_each_file(files: Sequence[TableFile], work: Callable[[Table], Any]) -> list[Any]:
    return each_in_a_task(lambda file: work(Table([file.source()])), files)


def _is_parquet(out: Location) -> bool:
    return out.name.lower().endswith(".parquet")


def _checked_locations(
    given: Any, inputs: Inputs, chosen: LabelOptions
) -> tuple[list[Location], Location, Location]:
    """The tables as they are named, the output, and the folder of stores."""
    ray, names = flag("ray"), given if isinstance(given, list | tuple) else [given]
    if chosen.dry_run or inputs.settings.sheet is not None:
        raise InputError(
            f"{flag('dry_run')} and {flag('sheet')} do not go with {ray}. Drop {ray} for them."
        )
    if not (names and all(isinstance(one, str | os.PathLike) for one in names)):
        raise InputError(
            f"{ray} can read only files. Drop it, or map jevify.Labeller over a Dataset."
        )
    if chosen.out is None:
        raise InputError(f"Name the file to write as {flag('out')}.")
    named, out = list(map(Location.of, names)), Location.of(chosen.out)
    stores = Location.of(chosen.store) if chosen.store else out.beside(".answers")
    read = [*named, *map(Location.of, chosen.also_read(inputs))]
    if out.uri and (chosen.review or not _is_parquet(out)):
        raise InputError(
            f"{out} is in an object store, where jevify writes only Parquet. End {flag('out')} in "
            f".parquet, and leave out {flag('review')}."
        )
    if stores.is_file:
        raise InputError(
            f"With {ray}, {flag('store')} is a folder, but {stores} is a file. Name a folder."
        )
    gold = list(map(Location.of, chosen.gold))
    for written, others in ((out, [*read, stores, *gold]), (stores, [*read, *gold])):
        for other in others:
            if written.is_within(other) or other.is_within(written):
                raise InputError(
                    f"Writing {written} would change {other}. "
                    f"Choose another {flag('out')} or {flag('store')}."
                )
    if chosen.review:
        sheets = [("out", one) for one in review_paths(Path(out.path))]
        check_not_read(sheets, [Path(one.path) for one in read])
    if _is_parquet(out):
        parts_folder.check_replaceable(out)
    else:
        Output(Path(out.path), Table([]))
    return named, out, stores


def _parts_folder(
    out: Location, files: Sequence[TableFile], job: LabelJob, inputs: Inputs
) -> PartsFolder:
    place_column = f"{next(iter(job.plan.questions))}_row"
    job.check_new_names([*(column.name for column in job.added), place_column])
    schema = shared = shared_schema([file.saved for file in files])
    if shared is None:
        types = each_in_a_task(parts_folder.column_types, files)
        schema = parts_folder.joined_schema(types, inputs.progress.warn)
    return PartsFolder(out, schema, shared is not None, place_column)


@contextmanager
def _holding(*folders: Location) -> Iterator[None]:
    """The stores, and the usual place of the output's, which stands for the output itself."""
    with ExitStack() as stack:
        for stores in {str(one): one for one in folders if not one.uri}.values():
            with stores.reporting("written"):
                try:
                    stack.enter_context(FileLock((stores / ".lock").path, blocking=False))
                except Timeout:
                    raise InputError(
                        f"Another run is writing to {stores}. Wait for it, or choose another "
                        f"{flag('out')} and {flag('store')}."
                    ) from None
        yield


@contextmanager
def _marked(folders: Sequence[Location]) -> Iterator[list[Location]]:
    """A node may have a folder of the same name that is another. It lacks a file made just now."""
    marks = [folder / f".jevify-{uuid4().hex}" for folder in folders]
    try:
        for mark in marks:
            mark.write(b"")
        yield marks
    finally:
        for mark in marks:
            mark.delete()
