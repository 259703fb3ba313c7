"""Asking rows under a prompt, each reading once."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from statistics import fmean

from jevify.core.errors import DriftError, InputError, JevifyError, RefusedError, VerificationError
from jevify.core.tasks import drain
from jevify.prompting.rotations import rotated, shifts
from jevify.prompting.wording import Style
from jevify.reading.adjusting import Turn
from jevify.session.session import Asker
from jevify.tuning.candidates import describe
from jevify.tuning.journal import Entry, Journal, Key
from jevify.tuning.splitting import Case

# Given a stage's name and its number of readings, yields a function to call after each.
Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]

_Job = tuple[Case, list[int]]


class Readings:
    def __init__(self, asker: Asker, journal: Journal, progress: Progress) -> None:
        self.asker = asker
        self.failures: dict[Key, JevifyError] = {}
        self._journal = journal
        self._progress = progress

    async def read(self, style: Style, cases: Sequence[Case], rotations: int = 1) -> list[Case]:
        """Ask for what is missing, and return the rows that have every reading."""
        jobs = [(case, self._missing(style, case, rotations)) for case in cases]
        if total := sum(len(missing) for _, missing in jobs):
            failures = len(self.failures)
            orders = ", rotated" * (rotations > 1)
            with self._progress(f"{len(cases)} rows, {describe(style)}{orders}", total) as advance:
                for batch in _batches(style, jobs):
                    await self._ask_batch(style, batch, advance)
            if len(self.failures) > failures:
                # The canaries tell a row that fails from a server that does.
                await self.asker.check()
        return [case for case in cases if self.failure(style, case, rotations) is None]

    def turns(self, style: Style, case: Case, rotations: int = 1) -> list[Turn]:
        return [self._journal.entries[key].turn for key in _keys(style, case, rotations)]

    def failure(self, style: Style, case: Case, rotations: int = 1) -> JevifyError | None:
        return next(filter(None, map(self.failures.get, _keys(style, case, rotations))), None)

    def label_mass(self, style: Style, cases: Sequence[Case]) -> float:
        return fmean(self._journal.entries[_keys(style, c, 1)[0]].label_mass for c in cases)

    def _missing(self, style: Style, case: Case, rotations: int) -> list[int]:
        keys = _keys(style, case, rotations)
        return [k.shift for k in keys if k not in self._journal.entries and k not in self.failures]

    async def _ask_batch(self, style: Style, jobs: list[_Job], advance: Callable[[], None]) -> None:
        async def ask(job: _Job) -> None:
            await self._ask(style, *job, advance)

        if self.asker.record.cache and style.layout == "question_first":
            await ask(jobs.pop(0))
        await drain(ask, jobs, min(self.asker.width, len(jobs)))

    async def _ask(
        self, style: Style, case: Case, missing: list[int], advance: Callable[[], None]
    ) -> None:
        item, prompt = case.item, describe(style)
        try:
            state = await self.asker.state(item.state, item.images)
        except InputError as error:
            self.failures |= {Key(prompt, item.id, shift): error for shift in missing}
            return

        async def read(shift: int) -> None:
            key = Key(prompt, item.id, shift)
            try:
                reading = await self.asker.read(state, rotated(item.question, shift), style)
            except DriftError:
                raise
            except (RefusedError, VerificationError) as error:
                self.failures[key] = error
            else:
                turn = Turn(shift, reading.estimate, reading.tally.labels.are_letters)
                self._journal.add(key, Entry(turn, reading.tally.mass))
            advance()

        await self.asker.on_one_state(read, missing, state)


_shifts = lru_cache(maxsize=4096)(shifts)


def _keys(style: Style, case: Case, rotations: int) -> list[Key]:
    prompt, question = describe(style), case.item.question
    wanted = _shifts(question, rotations) if rotations > 1 else [0]
    return [Key(prompt, case.item.id, shift) for shift in wanted]


def _batches(style: Style, jobs: Sequence[_Job]) -> list[list[_Job]]:
    """Readings that begin alike go together, so that a prefix cache serves them."""
    if style.layout == "state_first":
        return [[job for job in jobs if job[1]]]
    by_shift: dict[int, list[_Job]] = {}
    for case, missing in jobs:
        for shift in missing:
            by_shift.setdefault(shift, []).append((case, [shift]))
    return list(by_shift.values())
