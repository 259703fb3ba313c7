"""Asking rows under a prompt, each reading once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from statistics import fmean

from jevify.core.errors import JevifyError, blames_the_server
from jevify.core.progress import Advance, Progress
from jevify.jobs.tuning.candidates import describe
from jevify.jobs.tuning.splitting import Case
from jevify.pipeline.stores.tuning_journal import KeptReading, Key
from jevify.prompting.labels import choose_labels
from jevify.prompting.rotations import rotated, shifts
from jevify.prompting.wording import Style
from jevify.reading.adjusting import RotatedReading
from jevify.session import CheckedRun, Done, Outcome, Session


class Readings:
    """A reading is used at once. Nothing comes of it unless the run's last check passes."""

    def __init__(
        self,
        session: Session,
        run: CheckedRun[KeptReading | None],
        kept: dict[Key, KeptReading],
        progress: Progress,
    ) -> None:
        self.session = session
        self._run = run
        self._entries = dict(kept)
        self._failures: dict[Key, JevifyError] = {}
        self._progress = progress

    async def read(self, style: Style, cases: Sequence[Case], rotations: int = 1) -> list[Case]:
        """Ask for what is missing, and return the rows that have every reading."""
        # Readings that begin alike go together, so that a prefix cache serves them.
        batches: dict[int, dict[Key, Case]] = {}
        for case in cases:
            for key in _keys(style, case, rotations):
                if self._is_missing(key, style, case):
                    batch = key.shift if style.layout == "question_first" else 0
                    batches.setdefault(batch, {})[key] = case
        if batches:
            self._progress.say(
                f"Asking {len(cases)} rows"
                + f", {describe(style)}" * (not cases[0].item.question.prompt)
                + ", rotated" * (rotations > 1)
            )
            with self._progress.counting(sum(map(len, batches.values()))) as advance:
                for missing in batches.values():
                    await self._ask(style, missing, advance)
        return [case for case in cases if self.failure(style, case, rotations) is None]

    def turns(self, style: Style, case: Case, rotations: int = 1) -> list[RotatedReading]:
        return [self._entries[key].turn for key in _keys(style, case, rotations)]

    def failure(self, style: Style, case: Case, rotations: int = 1) -> JevifyError | None:
        return next(filter(None, map(self._failures.get, _keys(style, case, rotations))), None)

    def label_mass(self, style: Style, cases: Sequence[Case]) -> float:
        return fmean(self._entries[_keys(style, c, 1)[0]].label_mass for c in cases)

    def _is_missing(self, key: Key, style: Style, case: Case) -> bool:
        entry, labels = self._entries.get(key), choose_labels(case.item.question, style.labels)
        # An older journal may hold a reading that was asked with other labels.
        is_known = entry and entry.turn.by_letters == labels.are_letters
        return not is_known and key not in self._failures

    async def _ask(self, style: Style, missing: dict[Key, Case], advance: Advance) -> None:
        keys = list(missing)
        items = [
            replace(case.item, id=str(at), question=rotated(case.item.question, key.shift))
            for at, (key, case) in enumerate(missing.items())
        ]

        async def convert(done: Done) -> KeptReading | None:
            key, outcome = keys[int(done.item.id)], done.outcome
            advance(None)
            if isinstance(outcome, Outcome):
                turn = RotatedReading(
                    key.shift, outcome.estimate, outcome.answer.labels == "letters"
                )
                self._entries[key] = KeptReading(key, turn, outcome.readings[0].tally.mass)
                return self._entries[key]
            assert isinstance(outcome, JevifyError)
            # That says nothing about the row or the prompt, and must not decide between prompts.
            if blames_the_server(outcome):
                raise outcome
            self._failures[key] = outcome
            return None

        await self._run.map(items, convert, style_of=lambda _: style)


_shifts = lru_cache(maxsize=4096)(shifts)


def _keys(style: Style, case: Case, rotations: int) -> list[Key]:
    prompt, question = describe(style), case.item.question
    wanted = _shifts(question, rotations) if rotations > 1 else [0]
    return [Key(prompt, case.item.id, shift) for shift in wanted]
