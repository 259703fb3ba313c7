"""How often a tuned threshold breaks its promise, where one message makes up many of the rows.

python benchmarks/threshold_statistics.py

Each draw makes labelled rows, parts them as `tune` does, and looks for a threshold. The true error
above it is known, by row and by distinct text. The promise is broken if either is over the limit.
"""

import argparse
import random
from typing import NamedTuple

from jevify.core.questions import Question
from jevify.jobs.tuning.splitting import split
from jevify.jobs.tuning.threshold import Verdict, find_threshold
from jevify.suites import Item

MAX_ERROR = 0.05
QUESTION = Question.noul("Is it urgent?")


class World(NamedTuple):
    """The other texts' confidences are even from 0.5 to 1."""

    confidence: float  # of the repeated message
    wrong: float  # the share of its rows on which the answer is wrong
    slope: float = 0.1  # another text is wrong with a chance of slope * (1 - confidence) + floor
    floor: float = 0.0

    def errors_above(self, threshold: float, share: float) -> tuple[float, float]:
        """By row, and by distinct text."""
        doubt = 1 - max(threshold, 0.5)
        by_text = self.slope * doubt / 2 + self.floor
        others, repeats = (1 - share) * 2 * doubt, share * (self.confidence >= threshold)
        return (others * by_text + repeats * self.wrong) / (others + repeats), by_text


WORLDS = {
    "sure and wrong": World(0.999, 1.0),
    "fairly sure and wrong": World(0.8, 1.0),
    "sure, and wrong on a fifth of its rows": World(0.999, 0.2),
    "sure and right": World(0.999, 0.0),
    "sure and right, and the others just unsafe": World(0.999, 0.0, 0.0, 0.051),
    "just unsafe, like the others": World(0.999, 0.051, 0.0, 0.051),
}


def outcome(world: World, seed: int, share: float, rows: int) -> tuple[bool, bool]:
    """Whether a threshold was found, and whether it breaks the promise."""
    lots, items, said = random.Random(seed), [], {}
    for row in range(rows):
        id = text = f"{seed}.{row}"
        confidence = lots.uniform(0.5, 1)
        chance = world.slope * (1 - confidence) + world.floor
        if lots.random() < share:
            text, confidence, chance = "The same again", world.confidence, world.wrong
        items.append(Item(id, QUESTION, 0, text))
        said[id] = confidence, lots.random() < chance
    fitting, held_out = (
        [Verdict(*said[case.item.id], case.unit) for case in part]
        for part in split(items, MAX_ERROR)
    )
    cut = find_threshold(fitting, held_out, MAX_ERROR)
    return bool(cut), bool(cut and max(world.errors_above(cut.probability, share)) > MAX_ERROR)


def rates(world: World, draws: int, rows: int, share: float | None = None) -> tuple[float, float]:
    """Of both outcomes. With no `share`, the draws' shares are spread from 0 to 30%."""
    each = [
        outcome(world, seed, 0.3 * seed / draws if share is None else share, rows)
        for seed in range(draws)
    ]
    return sum(found for found, _ in each) / draws, sum(broken for _, broken in each) / draws


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--share", type=float, help="of the repeated message; default: 0 to 0.3")
    given = parser.parse_args()
    for name, world in WORLDS.items():
        found, broken = rates(world, given.draws, given.rows, given.share)
        print(f"{name}: a threshold in {found:.1%}, a broken promise in {broken:.1%}", flush=True)


if __name__ == "__main__":
    main()
