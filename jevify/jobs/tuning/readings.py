"""The readings of rows under each prompt that is tried."""

from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean

from jevify.core.display import counted
from jevify.core.errors import JevifyError
from jevify.jobs.tuning.candidates import describe
from jevify.jobs.tuning.splitting import Case
from jevify.pipeline.runner import Asking, Runner
from jevify.pipeline.stores.tuning_journal import Place, TuningStore
from jevify.prompting.rotations import shifts
from jevify.prompting.wording import Style
from jevify.reading.adjusting import RotatedReading


class Readings:
    """A reading is used at once. Nothing comes of it unless the run's last check passes."""

    def __init__(self, runner: Runner, asking: Asking, store: TuningStore) -> None:
        self.session = runner.session
        self._runner, self._asking, self._store = runner, asking, store
        self._turns: dict[Place, RotatedReading] = {}
        self._masses: dict[Place, float] = {}
        self._failures: dict[Place, JevifyError] = {}

    async def read(self, style: Style, cases: Sequence[Case], rotations: int = 1) -> list[Case]:
        """Ask for what is missing, and return the rows that have every reading."""
        unread = [case for case in cases if not self._is_read(style, case, rotations)]
        batch = self._runner.plan([case.item for case in unread], style, rotations)
        stored, progress = self._store.find(batch), self._runner.progress
        if any(one.key not in stored for planned in batch for one in planned.requests.values()):
            prompt = (
                "" if cases[0].item.question.prompt else f" with the prompt ({describe(style)})"
            )
            rotated = ", with the options rotated" if rotations > 1 else ""
            progress.say(f"Asking {counted(len(unread), 'row')}{prompt}{rotated}.")
        with progress.counting(len(batch)) as advance:
            await self._asking.ask(batch, lambda _: advance(None))
        for case, planned in zip(unread, batch, strict=True):
            places = _places(style, case, rotations)
            if failure := planned.failure:
                self._failures |= {one: failure for one in places if one not in self._turns}
                continue
            for place, (shift, readout) in zip(places, planned.readouts(), strict=True):
                self._turns[place] = readout.rotated_by(shift)
                self._masses[place] = 1.0 if readout.label_mass is None else readout.label_mass
        return [case for case in cases if self.failure(style, case, rotations) is None]

    def turns(self, style: Style, case: Case, rotations: int = 1) -> list[RotatedReading]:
        return [self._turns[place] for place in _places(style, case, rotations)]

    def failure(self, style: Style, case: Case, rotations: int = 1) -> JevifyError | None:
        return next(filter(None, map(self._failures.get, _places(style, case, rotations))), None)

    def label_mass(self, style: Style, cases: Sequence[Case]) -> float:
        return fmean(self._masses[_places(style, case, 1)[0]] for case in cases)

    def _is_read(self, style: Style, case: Case, rotations: int) -> bool:
        places = _places(style, case, rotations)
        return all(place in self._turns or place in self._failures for place in places)


_shifts = lru_cache(maxsize=4096)(shifts)


def _places(style: Style, case: Case, rotations: int) -> list[Place]:
    item, prompt = case.item, describe(style)
    wanted = _shifts(item.question, rotations) if rotations > 1 else [0]
    return [Place(prompt, item.id, shift) for shift in ([0, 1] if item.pair else wanted)]
