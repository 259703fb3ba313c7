"""One recipe's answers to a table's rows: from the store where it has them, else by asking."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import inf

from jevify.core import blocking
from jevify.core.errors import JevifyError
from jevify.core.files import MIB
from jevify.core.progress import Advance, Progress
from jevify.jobs.labelling.answers import Answers, Failure
from jevify.jobs.labelling.shown import Subject
from jevify.pipeline.planning import Ask, RowPrompter, RowQuestion
from jevify.pipeline.stores.readings import Store, StoredReading
from jevify.runs.votes import VotedRow
from jevify.session import CheckedRun, Done, Outcome, Session
from jevify.session.cost_of_words import CostOfWords
from jevify.session.run import LITTLE_PATIENCE, MUCH_PATIENCE

_ROWS_AT_ONCE = 1000
_BYTES_AT_ONCE = 32 * MIB

Entry = tuple[bytes, StoredReading | Failure]


class Task:
    """Rows to answer. `subjects` starts again on each call, and `wants` picks among them."""

    def __init__(
        self,
        subjects: Callable[[], Iterable[Subject | Failure]],
        answers: Mapping[str, Answers],
        golds: Mapping[str, Mapping[int, int]],
        wants: Callable[[str, int], bool] = lambda *_: True,
    ) -> None:
        self.subjects, self.answers, self.golds, self.wants = subjects, answers, golds, wants
        self.asked = self.reused = 0  # questions, however many orders each took


class Answerer:
    """Answers rows with one recipe, and asks only what the store lacks."""

    def __init__(
        self, session: Session, prompter: RowPrompter, store: Store, progress: Progress
    ) -> None:
        self.session, self.prompter = session, prompter
        self.requests = 0  # without the checks
        self._store, self._model = store, store.model(session.recipe)
        self._progress, self._cost = progress, CostOfWords(progress.warn)
        # Used at once: nothing is written unless the run's last check passes.
        self._unchecked: dict[bytes, StoredReading | Failure] = {}
        self._failures: dict[bytes, Failure] = {}
        self._patience: float = LITTLE_PATIENCE

    def answer(self, task: Task, *, images: bool) -> None:
        """Where the store has everything, no server is needed."""
        if missing := sum(1 for _ in self.recall(task)):
            with self._progress.counting(missing) as advance:
                blocking.wait(self._ask_all(task, images, advance), self._progress.say_interrupted)

    def recall(self, task: Task) -> Iterator[Ask]:
        """Fill in what the store has, and give each reading that it lacks, once."""
        seen: set[bytes] = set()
        for batch in self._batches(task):
            known = self._known(batch)
            for posed in batch:
                lacking = [
                    one for one in posed.asks if not isinstance(known.get(one.key), StoredReading)
                ]
                if not lacking:
                    self._settle(task, posed, known)
                    task.reused += 1
                for ask in lacking:
                    if ask.key not in seen:
                        seen.add(ask.key)
                        yield ask

    async def _ask_all(self, task: Task, images: bool, advance: Advance) -> None:
        async with self.session.run(self._commit, images=images) as run:
            for batch in self._batches(task):
                await self._ask_batch(run, task, batch, advance)
                await asyncio.sleep(0)  # so that an interrupt is noticed
        self.requests += run.item_requests

    async def _ask_batch(
        self, run: CheckedRun[Entry], task: Task, batch: Sequence[RowQuestion], advance: Advance
    ) -> None:
        known = self._known(batch)
        asks: dict[str, Ask] = {}
        askers = set()
        for posed in batch:
            for ask in posed.asks:
                is_done = isinstance(known.get(ask.key), StoredReading) or ask.key in self._failures
                if not is_done and asks.setdefault(ask.item.id, ask) is ask:
                    askers.add((posed.id, posed.place))

        async def convert(done: Done) -> Entry:
            key, entry = asks[done.item.id].key, _as_entry(done)
            self._cost.note(done)
            if key not in self._unchecked:  # A replica may have handed it back.
                advance(None)
            known[key] = self._unchecked[key] = entry
            if isinstance(entry, Failure):
                self._failures[key] = entry
            else:
                self._failures.pop(key, None)
                self._patience = MUCH_PATIENCE
            return key, entry

        # Rows that failed in an earlier run may all fail again, and must not stop this one.
        new = [ask.item for ask in asks.values() if ask.key not in known]
        again = [ask.item for ask in asks.values() if ask.key in known]
        for items, patience in ((new, self._patience), (again, inf)):
            await run.map(items, convert, style_of=lambda i: asks[i.id].style, patience=patience)
        for posed in batch:
            is_answered = self._settle(task, posed, known)
            if (posed.id, posed.place) in askers:
                task.asked += 1
            elif is_answered:
                task.reused += 1

    def _commit(self, entries: list[Entry]) -> None:
        self._store.keep(self._model, entries)
        for key, _ in entries:
            self._unchecked.pop(key, None)

    def _known(self, batch: Sequence[RowQuestion]) -> dict[bytes, StoredReading | Failure]:
        keys = {ask.key for posed in batch for ask in posed.asks}
        known = self._store.find(self._model, keys)
        if any(isinstance(entry, StoredReading) for entry in known.values()):
            self._patience = MUCH_PATIENCE
        for recent in (self._unchecked, self._failures):
            known |= {key: recent[key] for key in keys & recent.keys()}
        return known

    def _settle(
        self, task: Task, posed: RowQuestion, known: Mapping[bytes, StoredReading | Failure]
    ) -> bool:
        answers, readings = task.answers[posed.id], []
        for ask in posed.asks:
            if isinstance(entry := known[ask.key], Failure):
                answers.failures[posed.place] = entry
                return False
            readings.append(entry)
        values, model, marks = posed.settle(readings)
        answers.put(posed.place, values, marks)
        short, gold = posed.shortlist, task.golds.get(posed.id, {}).get(posed.place)
        if short.vote and gold is not None:
            opinions = short.widened(model), short.widened(short.vote)
            answers.trials[posed.place] = VotedRow(values, *opinions, gold)
        return True

    def _batches(self, task: Task) -> Iterator[list[RowQuestion]]:
        """The questions that are still open, each row's together."""
        rows: dict[str, list[tuple[int, Subject]]] = {id: [] for id in task.answers}
        count = size = 0

        def posed() -> list[RowQuestion]:
            batch = [one for id, own in rows.items() for one in self.prompter.pose(id, own)]
            return sorted(batch, key=lambda one: one.place)

        for place, subject in enumerate(task.subjects()):
            ids = [
                i for i, own in task.answers.items() if own.is_open(place) and task.wants(i, place)
            ]
            for id in ids:
                if isinstance(subject, Failure):  # such as an image that has gone since the survey
                    task.answers[id].failures[place] = subject
                else:
                    rows[id].append((place, subject))
            if ids and isinstance(subject, Subject):
                count += 1
                size += len(subject.state) + sum(len(i) for i in subject.images if type(i) is bytes)
            if count >= _ROWS_AT_ONCE * self.session.servers or size >= _BYTES_AT_ONCE:
                yield posed()
                rows, count, size = {id: [] for id in rows}, 0, 0
        yield posed()


def _as_entry(done: Done) -> StoredReading | Failure:
    outcome = done.outcome
    if isinstance(outcome, JevifyError):
        return Failure(str(outcome), outcome.exit_code)
    assert isinstance(outcome, Outcome)
    return StoredReading(
        outcome.estimate, outcome.answer.labels == "letters", outcome.answer.label_mass
    )
