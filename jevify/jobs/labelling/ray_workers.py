"""What an actor does with a part of a table: what `label` does, with a store of the part's own."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from jevify.core.errors import InputError
from jevify.core.progress import Progress
from jevify.core.questions import Question, grades_of
from jevify.jobs.labelling.answers import Answers, Failure, Mark, NewColumn
from jevify.jobs.labelling.ray_scan import on_table
from jevify.jobs.labelling.scan import Digests, TableScan, digest_of
from jevify.jobs.labelling.shown import ShownColumns, Subject
from jevify.pipeline.examples import Chooser
from jevify.pipeline.planning import RowPrompter
from jevify.pipeline.runner import Answerer, Task
from jevify.pipeline.settings import SessionSettings
from jevify.pipeline.stores.readings import Store, StoredReading
from jevify.tables.locations import Location
from jevify.tables.parts import TablePart
from jevify.tables.writing.parts_folder import PartsFolder

VERSION = 1  # of how the stores are named, and so of how files are cut into parts


@dataclass(frozen=True)
class Assignment:
    """The same for every part. `wanted` marks each question's rows, or is empty for all."""

    questions: Mapping[str, Question]
    options: Mapping[str, Sequence[str]]
    shown: ShownColumns
    choosers: Mapping[str, Chooser]
    marks: Mapping[str, Sequence[Mark]]
    golds: Mapping[str, Mapping[int, int]]
    wanted: Mapping[str, bytes]
    stores: Location
    output: PartsFolder | None  # where each part is written as soon as it is answered


class AnsweredPart(NamedTuple):
    """What an actor sends back. `start` is the part's first place in the whole table."""

    start: int
    rows: int
    answers: Mapping[str, Answers]
    asked: int = 0
    reused: int = 0
    requests: int = 0


class PartAnswerer:
    """It holds one session for all its parts. A list of subjects is a part that no file holds."""

    def __init__(self, settings: SessionSettings, job: Assignment, progress: Progress) -> None:
        self._session, self._job, self._progress = settings.open(progress), job, progress

    def __call__(self, part: TablePart | list[Subject | Failure]) -> AnsweredPart:
        job = self._job
        if isinstance(part, list):
            return self._answer(part, {}, 0, job.stores / f"v{VERSION}-examples.sqlite")
        shown = on_table(job.shown, part.table())
        unasked = TableScan(shown.table, shown, {}, lambda *_: None).unasked
        start = part.file.start + part.start
        done = self._answer(list(shown.subjects()), unasked, start, store_of(job.stores, part))
        if job.output:
            columns = (
                own.columns(id, job.marks[id], (), grades_of(job.questions[id]))
                for id, own in done.answers.items()
            )
            job.output.write(part, [one for own in columns for one in own], 0)
        return done

    def _answer(
        self,
        subjects: Sequence[Subject | Failure],
        unasked: Mapping[int, Failure],
        start: int,
        kept: Location,
    ) -> AnsweredPart:
        job, session, places = self._job, self._session, range(len(subjects))
        answers = {id: Answers(names, len(places)) for id, names in job.options.items()}
        for own in answers.values():
            own.failures |= unasked
        golds = {
            id: {place: own[start + place] for place in places if start + place in own}
            for id, own in job.golds.items()
        }

        def wants(id: str, place: int) -> bool:
            return not job.wanted or bool(job.wanted[id][start + place])

        task = Task(lambda: subjects, answers, golds, wants)
        prompter = RowPrompter(job.questions, session.setups, job.shown, job.choosers, Digests())
        with _borrowed(kept) as store:
            answerer = Answerer(session, prompter, store, self._progress)
            answerer.answer(task, images=any(isinstance(s, Subject) and s.images for s in subjects))
        self._progress.warn(*session.unchecked_origins())
        return AnsweredPart(start, len(places), answers, task.asked, task.reused, answerer.requests)


def write_part(output: PartsFolder, added: Sequence[NewColumn], part: TablePart) -> AnsweredPart:
    """For answers that were settled only once all rows had one."""
    start = part.file.start + part.start
    output.write(part, added, start)
    return AnsweredPart(start, part.rows, {})


def store_of(stores: Location, part: TablePart) -> Location:
    """The name only finds the store. What is in it goes by what was asked, as in any other."""
    file = part.file.location
    is_beside = not (file.uri or stores.uri)  # so that the two can be moved together
    name = posixpath.relpath(file.path, stores.path) if is_beside else str(file)
    return stores / f"v{VERSION}-{digest_of(name).hex()[:16]}-{part.start}.sqlite"


@contextmanager
def _borrowed(kept: Location) -> Iterator[Store]:
    """SQLite needs a local disk, so it works on a copy."""
    with TemporaryDirectory() as scratch:
        copy = Path(scratch, kept.name)
        if kept.is_file:
            copy.write_bytes(kept.read())
        try:
            with closing(_CopiedStore(copy, kept)) as store:
                yield store
        except InputError as error:
            raise InputError(str(error).replace(str(copy), str(kept))) from None


class _CopiedStore(Store):
    def __init__(self, copy: Path, kept: Location) -> None:
        super().__init__(copy)
        self._copy, self._kept = copy, kept

    def keep(self, model: int, entries: Iterable[tuple[bytes, StoredReading | Failure]]) -> None:
        super().keep(model, entries)
        self._kept.write(self._copy.read_bytes())
