"""The verdict that a whole run would get against its baseline, from a random part of its items.

Each test bets on the items as they come, so its wealth may be looked at as often as one likes:
if its claim is false, the wealth reaches k times the stake in at most one order of k. This is the
test of Waudby-Smith and Ramdas (2024) for sampling without replacement.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from math import fsum, inf, prod
from typing import Literal, NamedTuple

from jevify.core.intervals import Clusters
from jevify.runs.comparison import places_of
from jevify.runs.gates import Changes, is_shown_drop, lowest_difference

_ODDS = 20  # for 95% confidence
# With several files, the 5% for a false alarm is parted between the whole and the files.
_ODDS_BESIDE_FILES, _ODDS_OF_ALL_FILES = 25, 100
_SMALLEST_ROUND = 32

# The wealth is parted among stakes, each a share of what one item could take. The boldest wins
# quickly on an unchanged model, and the others survive a model whose answers differ here and there.
_STAKES = (0.97, 0.6, 0.35, 0.2)
_PARTS = {"above": (0.5, 0.17, 0.17, 0.16), "below": (0.1, 0.3, 0.3, 0.3)}


class BaselineItem(NamedTuple):
    """What is known of an item before the new model is asked."""

    id: str
    credit: float
    file: str
    cluster: int


class _Bet:
    """That the mean difference over all of some items is on one side of a line."""

    def __init__(
        self, credits: Sequence[float], side: Literal["above", "below"], line: float, odds: float
    ) -> None:
        self._sign, self._odds = 1 if side == "above" else -1, odds
        self._wealth = list(_PARTS[side])
        self._left, self._credit_left = len(credits), fsum(credits)
        self._to_the_line = line * len(credits)  # what the rest must add up to, to end on the line
        self._lost = self._gained = 0.0
        self._right = self._wrong = 5.0  # a start that keeps the first rates modest

    @property
    def is_won(self) -> bool:
        if self._sign > 0 and self._to_the_line < -self._credit_left:
            return True  # even if every other item is lost
        if self._sign < 0 and self._to_the_line > self._left - self._credit_left:
            return True
        return sum(self._wealth) >= self._odds

    def note(self, draws: Iterable[tuple[float, float]]) -> None:
        """Each is the baseline's credit on an item, and the difference from it."""
        sign, wins = self._sign, []
        for before, difference in draws:
            # Only an item that the baseline got right can be lost. So it is luck, and no evidence,
            # if a draw has more such items than the rest do, and that part is taken out.
            slope = min(1.0, self._lost / self._right + self._gained / self._wrong)
            usual, fair = self._credit_left / self._left, self._to_the_line / self._left
            worst = slope * (1 - usual) - 1 if sign > 0 else 1 - slope * usual
            if sign * (fair - worst) > 0:
                wins.append((difference + slope * (before - usual) - fair) / (fair - worst))
            self._left -= 1
            self._credit_left -= before
            self._to_the_line -= difference
            self._right += before
            self._wrong += 1 - before
            if difference < 0:
                self._lost -= difference
            else:
                self._gained += difference
        self._wealth = [
            part * prod([1 + stake * won for won in wins])
            for part, stake in zip(self._wealth, _STAKES, strict=True)
        ]


class _Part:
    """The whole suite, or one file of several."""

    def __init__(self, items: Sequence[BaselineItem], passes: _Bet, fails: _Bet) -> None:
        self.items, self._passes, self._fails = items, passes, fails
        self.forget()

    def forget(self) -> None:
        self._differences, self._clusters = list[float](), list[int]()
        self.verdict: Literal["pass", "fail"] | None = None

    def note(self, items: Sequence[BaselineItem], credits: Mapping[str, float]) -> None:
        if self.verdict is not None:
            return
        draws = [(item.credit, credits[item.id] - item.credit) for item in items]
        self._differences += [difference for _, difference in draws]
        self._clusters += [item.cluster for item in items]
        if len(self._differences) < len(self.items):  # With every item, the verdict is exact.
            self._passes.note(draws)
            self._fails.note(draws)

    def by_bets(self) -> Literal["pass", "fail"] | None:
        return "fail" if self._fails.is_won else "pass" if self._passes.is_won else None

    def changes(self) -> Changes | None:
        """Once every item is known."""
        is_whole = len(self._differences) == len(self.items)
        return Changes(self._differences, self._clusters) if is_whole else None


class EarlyVerdict:
    """Ask what `wanted` gives, until that is nothing. `order` must be a random one.

    The items come in rounds whose sizes depend on nothing else, so neither the number of
    replicas nor a stop in between changes the verdict.
    """

    def __init__(self, order: Sequence[BaselineItem], max_drop: float, left_out: float = 0) -> None:
        self.verdict: Literal["pass", "fail"] | None = None
        self.failed_file: str | None = None  # where a file, and not the whole, is why it failed
        self.items_used = 0
        self._max_drop, self._line = max_drop, lowest_difference(max_drop, left_out)
        self._waiting, self._round = list(order), list[BaselineItem]()
        files = places_of(item.file for item in order)
        self._files = {
            name: self._file([order[at] for at in places], len(files))
            for name, places in files.items()
            if len(files) > 1
        }
        credits, odds = (
            [item.credit for item in order],
            _ODDS_BESIDE_FILES if self._files else _ODDS,
        )
        self._whole = _Part(
            order,
            _Bet(credits, "above", self._line, _ODDS),
            _Bet(credits, "below", self._line, odds),
        )

    def wanted(self, credits: Mapping[str, float]) -> list[str]:
        """The ids to ask next, given the new model's credit on each item that it has answered."""
        if all(item.id in credits for item in self._whole.items):
            # A finished run needs no bet, and no lucky round may outweigh its exact verdict.
            for part in (self._whole, *self._files.values()):
                part.forget()
            self.verdict, self.failed_file, self.items_used = None, None, 0
            self._round = list(self._whole.items)
        while self.verdict is None:
            self._round = self._round or self._next_round()
            if missing := [item.id for item in self._round if item.id not in credits]:
                return missing
            self._whole.note(self._round, credits)
            for name, places in places_of(item.file for item in self._round if self._files).items():
                self._files[name].note([self._round[at] for at in places], credits)
            self.items_used += len(self._round)
            self._round = []
            self._judge()
        return []

    def _next_round(self) -> list[BaselineItem]:
        """Once the whole has passed, only the files that are still in doubt are asked."""
        if self._whole.verdict:
            self._waiting = [item for item in self._waiting if not self._files[item.file].verdict]
        size = max(_SMALLEST_ROUND, self.items_used // 8)
        taken, self._waiting = self._waiting[:size], self._waiting[size:]
        return taken

    def _judge(self) -> None:
        whole = self._whole
        if changes := whole.changes():
            whole.verdict = "pass" if changes.mean >= self._line else "fail"
        whole.verdict = whole.verdict or whole.by_bets()
        for name, file in self._files.items():
            if not file.verdict and (changes := file.changes()):
                has_fallen = is_shown_drop(changes, self._max_drop, len(self._files))
                file.verdict = "fail" if has_fallen else "pass"
            file.verdict = file.verdict or file.by_bets()
            if file.verdict == "fail" and whole.verdict != "fail":
                self.failed_file = name
        verdicts = {part.verdict for part in (whole, *self._files.values())}
        self.verdict = "fail" if "fail" in verdicts else None if None in verdicts else "pass"

    def _file(self, items: Sequence[BaselineItem], files: int) -> _Part:
        """What a file may lose depends on how many answers change, so it has two lines."""
        credits, count = [item.credit for item in items], len(items)
        fewest = _fewest_losses_that_fail(count, self._max_drop, files)
        safe = (0.5 - fewest) / count if fewest <= count else -inf
        lost = -self._max_drop - _most_by_chance([item.cluster for item in items], files)
        return _Part(
            items,
            _Bet(credits, "above", safe, _ODDS),
            _Bet(credits, "below", lost, _ODDS_OF_ALL_FILES * files),
        )


@lru_cache
def _fewest_losses_that_fail(items: int, max_drop: float, files: int) -> int:
    def fails(lost: int) -> bool:
        changes = Changes([-1.0] * lost + [0.0] * (items - lost), range(items))
        return is_shown_drop(changes, max_drop, files)

    return bisect_left(range(items + 1), True, key=fails)


def _most_by_chance(clusters: Clusters, files: int) -> float:
    """A drop that chance does not explain, even where every answer changes."""
    signs = {cluster: (-1.0) ** at for at, cluster in enumerate(dict.fromkeys(clusters))}
    changes = Changes([signs[cluster] for cluster in clusters], clusters)
    low, high = changes.interval(1 - 0.05 / files)
    return (high - low) / 2 + 4 / len(signs)
