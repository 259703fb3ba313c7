"""Choosing the prompt: rivals race the recipe's own on more and more rows.

All rivals answer 30 rows, the best two answer 70, and the best one answers all. A rival that fails
on a row is dropped. The winner is proven before it is saved. On the user's rows and on the
canaries, its labels must get half of the probability, or 90% of what the recipe's own prompt gets
if that is less. Where pictures are proven, its answer must still follow a picture's colour.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import NormalDist

from jevify.core.flags import flag
from jevify.jobs.tuning.candidates import describe, faster_layout
from jevify.jobs.tuning.readings import Readings
from jevify.jobs.tuning.splitting import Case
from jevify.jobs.tuning.validation import LEAST_GAIN, Gain, Validator, fullest_calibration
from jevify.prompting.wording import Style
from jevify.reading.canaries import enough_mass

# The rows of each round, and how many rivals go on from it. The last round has every row.
ROUNDS = ((30, 2), (70, 1))

# The winner is the best of several, so it must clear a higher bar than a single step.
_Z = NormalDist().inv_cdf(0.975)
# In nats: the most that a layout may seem to lose and still count as tied.
_TIE = 0.02


@dataclass
class RivalResult:
    """How far a rival got. `gain` is over the recipe's own prompt."""

    rows: int
    gain: Gain | None = None
    fault: str | None = None


@dataclass
class PromptRace:
    """Tries rival prompts on more and more rows, and drops those that lose."""

    readings: Readings
    cases: Sequence[Case]
    standings: dict[Style, RivalResult] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    async def run(self, rivals: Sequence[Style], prefer_speed: bool) -> Style:
        """Every row must have been answered under the recipe's own prompt."""
        own = self.readings.session.setups.style
        gains: dict[Style, Gain] = {}
        for rows, places in (*ROUNDS, (len(self.cases), 1)):
            measured = {rival: await self._measure(rival, own, rows) for rival in rivals}
            gains = {s: gain for s, gain in measured.items() if gain and gain.mean > LEAST_GAIN}
            rivals = sorted(gains, key=lambda style: -gains[style].mean)[:places]
        best = own
        if rivals and gains[rivals[0]].beats_noise(_Z) and await self._is_proven(rivals[0]):
            best = rivals[0]
        return await self._faster(best, may_switch=prefer_speed or best != own) or best

    async def rescue(self, rivals: Sequence[Style]) -> Style | None:
        """Where the recipe's own prompt fails: the proven rival that gives labels most readily."""
        readings, cases = self.readings, self.cases[: ROUNDS[0][0]]
        masses = {}
        for rival in rivals:
            answered = await readings.read(rival, cases)
            if failed := len(cases) - len(answered):
                self.standings[rival] = RivalResult(len(cases), fault=f"{failed} rows failed")
            else:
                self.standings[rival] = RivalResult(len(cases))
                masses[rival] = readings.label_mass(rival, cases)
        for rival in sorted(masses, key=lambda style: -masses[style]):
            if await self._is_proven(rival):
                return rival
        return None

    async def _faster(self, best: Style, may_switch: bool) -> Style | None:
        twin = faster_layout(self.readings.session, best, self.cases)
        if twin is None:
            return None
        gain = await self._measure(twin, best, len(self.cases) if may_switch else ROUNDS[0][0])
        if gain is None or gain.mean < -_TIE:
            return None
        if not may_switch:
            self.notes.append(
                "Putting the question first would be faster, because the server could cache it. "
                "On a small sample, the answers were as good. To try that layout on all rows, add "
                f"{flag('prefer_speed', True)}."
            )
        elif await self._is_proven(twin):
            self.notes.append(
                "Both layouts did equally well, so question_first was taken for speed."
            )
            return twin
        return None

    async def _measure(self, rival: Style, against: Style, rows: int) -> Gain | None:
        """None for a rival that does not answer the rows as reliably as the recipe's own."""
        readings, cases = self.readings, self.cases[:rows]
        await readings.read(rival, cases)
        if fault := self._fault(rival, cases):
            self.standings[rival] = RivalResult(len(cases), fault=fault)
            return None
        plan = fullest_calibration(cases)
        new, old = (Validator(readings, style).losses(plan, cases) for style in (rival, against))
        gain = Gain.of(new, over=old)
        known = self.standings.get(rival)
        if against == readings.session.setups.style and (known is None or known.rows <= len(cases)):
            self.standings[rival] = RivalResult(len(cases), gain)
        return gain

    def _fault(self, rival: Style, cases: Sequence[Case]) -> str | None:
        readings = self.readings
        for case in cases:
            if error := readings.failure(rival, case):
                return f"item {case.item.id} failed: {error.cause}"
        mass = readings.label_mass(rival, cases)
        if mass < enough_mass(readings.label_mass(readings.session.setups.style, cases)):
            return f"its label mass is only {mass:.2g}"
        return None

    async def _is_proven(self, style: Style) -> bool:
        if fault := await self.readings.session.fault_of(style):
            self.standings[style] = RivalResult(len(self.cases), fault=fault)
            self.notes.append(
                f"The prompt ({describe(style)}) did well, but could not be proven: {fault}."
            )
        return fault is None
