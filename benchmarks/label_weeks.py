"""How often `label`'s intervals hold the truth, over weeks of growing tables and skipped checks.

usage: python label_weeks.py [--draws N]
It runs the sampler and the estimator that `label` uses, on a simulated model and reviewer.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple

from jevify.jobs.labelling.answers import Answers
from jevify.jobs.labelling.sampling import Sampler, note_filled, subject_of
from jevify.jobs.labelling.shares import (
    MOST_UNCOVERED,
    MOST_UNCOVERED_IN_A_GROUP,
    Estimator,
    Sample,
)

WEEKS, FIRST_ROWS, WEEKLY_ROWS = 8, 600, 250


class Setting(NamedTuple):
    review: int = 100
    rates: tuple[float, float] = (0.15, 0.5)  # of yes, in the first week and the last
    hard: tuple[float, float] = (0.25, 0.04)  # how many of the yes rows are skipped, and of the no
    stops: bool = False  # whether the reviewer stops somewhere in each sheet


SETTINGS = {
    "skips the hard rows": Setting(),
    "skips only rows of yes": Setting(hard=(0.25, 0)),
    "skips none": Setting(hard=(0, 0)),
    "skips none, rare class": Setting(rates=(0.02, 0.08), hard=(0, 0)),
    "skips, and stops early": Setting(stops=True),
    "small sample": Setting(review=30, hard=(0.1, 0)),
}


def weeks(setting: Setting, seed: int) -> Iterator[tuple[str, bool, float]]:
    """Each interval of yes that `label` would print: of what, whether it holds, and its width."""
    lots, sizes = random.Random(seed), [FIRST_ROWS, *[WEEKLY_ROWS] * (WEEKS - 1)]
    answers = Answers(("yes", "no"), sum(sizes))
    places, priority, truths, is_hard, golds, draws, groups = {}, {}, [], [], {}, [], []

    def measured(name: str, rows: range | list[int], sample: Sample) -> Iterator[tuple]:
        most = MOST_UNCOVERED_IN_A_GROUP if "group" in name else MOST_UNCOVERED
        if rows and (found := estimator.true_shares(rows, sample.within(rows), most)):
            low, high = found[0].interval
            yield name, low <= fmean(truths[at] for at in rows) <= high, high - low

    for week, size in enumerate(sizes):
        rate = setting.rates[0] + (setting.rates[1] - setting.rates[0]) * week / (WEEKS - 1)
        groups.append(range(len(truths), len(truths) + size))
        for place in groups[-1]:
            truths.append(is_yes := lots.random() < rate)
            is_hard.append(lots.random() < setting.hard[not is_yes])
            # The model invents a yes in a quarter of the other rows, and misses the hard ones.
            says_yes = lots.random() < ((0.3 if is_hard[-1] else 0.95) if is_yes else 0.25)
            score = abs(1 - says_yes - lots.uniform(0.7, 1))
            answers.put(place, (score, 1 - score))
            places[f"{place}.1"], priority[f"{place}.1"] = place, lots.random()
        estimator, rows = Estimator(answers), range(len(truths))
        before = Sampler("", places, golds, draws)
        yield from measured(f"all rows, before week {week + 1}'s checks", rows, before.sample)
        yield from measured(f"old rows in week {week + 1}", [*before.sample.weights], before.sample)
        for draw in before.next_draws(setting.review, priority.__getitem__):
            shown = [row for row in draw.rows if row in draw.listed]
            shown = shown[: lots.randint(1, len(shown))] if setting.stops else shown
            filled = [row for row in shown if not is_hard[places[row]]]
            golds |= {places[row]: int(not truths[places[row]]) for row in filled}
            note_filled(draw, set(map(subject_of, filled)))
            draws.append(draw)
        sample = Sampler("", places, golds, draws).sample
        yield from measured(f"all rows in week {week + 1}", rows, sample)
    for week, group in enumerate(groups, 1):
        yield from measured(f"the group of week {week}", group, sample)


def main(draws: int) -> None:
    for title, setting in SETTINGS.items():
        held, widths = defaultdict(list), defaultdict(list)
        for seed in range(draws):
            for name, holds, width in weeks(setting, seed):
                held[name].append(holds)
                widths[name].append(width)
        # One that is seldom printed has too few draws for a figure of its own.
        often = [name for name in held if len(held[name]) >= draws / 2]
        worst = min(often, key=lambda name: fmean(held[name]))
        print(
            f"{title:24}all held {fmean(one for own in held.values() for one in own):.1%}  "
            f"least {fmean(held[worst]):.1%} ({worst})  "
            f"last width {fmean(widths[f'all rows in week {WEEKS}'] or [1]):.2f}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=500)
    main(parser.parse_args().draws)
