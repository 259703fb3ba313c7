"""Whether verdicts and intervals keep their promises, over many seeded draws.

python benchmarks/verdict_statistics.py [CASE]... [--answers answers.csv] [--data DATA]

The cases are replay, gate, coverage, judges and explain. `replay` needs `--answers`: a CSV with a
`key`, and from its fifth column on the letter that each model answered. `explain` uses
`DATA/boolq` and `DATA/banking77`.

The gate has 5,700 items and `--max-drop 0.02`. A simulated setting has 500 orders and a baseline
that is 80% right. The replay has 100 orders for each pair of seven models' answers to MMLU, as
published with MMLU-Redux (Gema et al. 2024). "Wrong" counts verdicts unlike the whole run's.

    The new model                                 Median items asked        Wrong
    Unchanged, in 1, 3 or 57 files                192, 409, 1,481           none
    Equal, with 2%, 5% or 10% of items changing   460, 825, 1,320           up to 0.2%
    Replayed, 4 points or more from the limit     256 (slowest pair: 460)   0.1%
    Replayed, 2 to 4 points from the limit        734                       0.1%
    Replayed, 1 to 2 points from the limit        3,007                     0.8%
    Replayed, under 1 point from the limit        all                       2.6%
    Exactly 4 points from the limit               128 to 460                none
    On the limit, or one item past it             all                       1.4% to 3.0%
    One of 3 or 57 files just at its own limit    2,206 or 1,478            up to 3.2%

With 10 to 60 simulated clusters of 1 to 20 items, the 95% intervals held the true accuracy or
difference in at least 93% of 1,000 draws. They held Spearman's correlation and kappa in at least
93% of 500 draws. For 100 unrelated items, Wilson's plain interval fell to 92.9%.

`explain` stores 311 to 578 bytes an item on BoolQ and banking77, and 1,879 with 12 nearest
examples.

The gate was also run on three llama-server replicas. SmolLM2-135M-Instruct in Q4_0 passed
`--max-drop 0.1` against Q8_0 after 96 of 120 yes/no questions. The finished run agreed: both got
0.575, and 22 answers changed.
"""

import argparse
import csv
import random
from collections.abc import Callable, Sequence
from contextlib import chdir
from itertools import permutations
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

from scipy.stats import spearmanr
from sklearn.metrics import cohen_kappa_score

import jevify
from jevify.core.intervals import paired_interval, share_interval
from jevify.fake import FakeServer
from jevify.runs.agreement import kappa, spearman
from jevify.runs.stopping import BaselineItem, EarlyVerdict

MAX_DROP = 0.02
ITEMS, RIGHT = 5700, 4560
ON_THE_LINE = round(ITEMS * MAX_DROP)
# How many clusters, of which sizes, and how alike the items of one are.
SHAPES = (
    *((count, range(1, 21), alike) for count in (10, 30, 60) for alike in (0.3, 1.0)),
    (30, range(20, 21), 1.0),
    (100, range(1, 2), 0.0),
)


def gate_draws(
    before: Sequence[float], after: Sequence[float], files: Sequence[str], draws: int
) -> tuple[list[int], float]:
    """The items asked in each order, and the share of verdicts that are not the whole run's."""
    order = [BaselineItem(str(at), one, files[at], at) for at, one in enumerate(before)]
    answers = {str(at): one for at, one in enumerate(after)}
    whole = EarlyVerdict(order, MAX_DROP)
    whole.wanted(answers)
    asked, unlike = [], 0
    for seed in range(draws):
        random.Random(seed).shuffle(order)
        early, known = EarlyVerdict(order, MAX_DROP), dict[str, float]()
        while wanted := early.wanted(known):
            known.update((id, answers[id]) for id in wanted)
        asked.append(len(known))
        unlike += early.verdict != whole.verdict
    return asked, unlike / draws


def show_gate(name: str, asked: Sequence[int], unlike: float) -> None:
    print(f"  {name:58}{median(asked):6.0f} items  {unlike:5.1%} unlike", flush=True)


def replay(given: argparse.Namespace) -> None:
    with given.answers.open(newline="") as file:
        rows = list(csv.DictReader(file))
    models = [[float(row[name] == row["key"]) for row in rows] for name in list(rows[0])[4:]]
    one_file = [""] * len(rows)
    show_gate("unchanged", *gate_draws(models[0], models[0], one_file, given.draws))
    bands: dict[int, list[tuple[list[int], float]]] = {4: [], 2: [], 1: [], 0: []}
    for before, after in permutations(models, 2):
        points = 100 * abs(fmean(after) - fmean(before) + MAX_DROP)
        band = next(own for least, own in bands.items() if points >= least)
        band.append(gate_draws(before, after, one_file, given.draws // 5))
    for least, pairs in bands.items():
        name = f"{len(pairs)} pairs from {least} points off the line"
        show_gate(name, [n for asked, _ in pairs for n in asked], fmean(own for _, own in pairs))
        print(f"    the slowest pair: {max(median(asked) for asked, _ in pairs):.0f}")


def gate(given: argparse.Namespace) -> None:
    before = [1.0] * RIGHT + [0.0] * (ITEMS - RIGHT)

    def changed(lost: int, gained: int) -> list[float]:
        return [float(lost <= at < RIGHT + gained) for at in range(ITEMS)]

    settings = {
        "unchanged": (0, 0),
        **{f"equal, with {2 * n / ITEMS:.0%} changing": (n, n) for n in (57, 142, 285)},
        **{
            f"{name}, with {n} gained": (ON_THE_LINE + more + n, n)
            for name, more in (("on the line", 0), ("one item under it", 1))
            for n in (0, 100, 500)
        },
        **{f"4 points under, with {n} gained": (3 * ON_THE_LINE + n, n) for n in (0, 100, 200)},
        **{f"4 points over, with {n} lost": (n, ON_THE_LINE + n) for n in (0, 100, 200)},
    }
    for name, counts in settings.items():
        show_gate(name, *gate_draws(before, changed(*counts), [""] * ITEMS, given.draws))
    for count, lost in ((3, 0), (3, 56), (3, 57), (3, 380), (57, 0), (57, 15)):
        # What the first file loses, the second gains.
        files = [str(at % count) for at in range(ITEMS)]
        after = list(before)
        after[: count * lost : count] = [0.0] * lost
        gains = range(RIGHT + 1, ITEMS, count)[:lost]
        after = [float(one or at in gains) for at, one in enumerate(after)]
        name = f"{count} files, of which one loses {lost} items"
        show_gate(name, *gate_draws(before, after, files, given.draws))


def clustered(
    lots: random.Random, draw: Callable[[], object], count: int, sizes: range, alike: float
) -> tuple[list, list[int]]:
    """Two values of one cluster are the same draw with the chance `alike`."""
    values, clusters = [], []
    for cluster in range(count):
        shared = draw()
        for _ in range(lots.choice(sizes)):
            values.append(shared if lots.random() < alike**0.5 else draw())
            clusters.append(cluster)
    return values, clusters


def show_coverage(name: str, holds: Callable[..., bool], draws: int) -> None:
    shares = {}
    for shape in SHAPES:
        lots = random.Random(f"{name} {shape}")
        shares[shape] = fmean(holds(lots, *shape) for _ in range(draws))
    worst = min(shares, key=shares.__getitem__)
    print(
        f"  {name:30} mean {fmean(shares.values()):.1%}, least {shares[worst]:.1%} at {worst}",
        flush=True,
    )


def coverage(given: argparse.Namespace) -> None:
    figures = {
        f"accuracy {truth}": (share_interval, [1, 0], [truth, 1 - truth])
        for truth in (0.5, 0.8, 0.95)
    } | {
        f"{lost:.0%} lost, {gained:.0%} gained": (
            paired_interval,
            [-1, 1, 0],
            [lost, gained, 1 - lost - gained],
        )
        for lost, gained in ((0.03, 0.01), (0.2, 0.1))
    }
    for name, (interval, values, chances) in figures.items():

        def holds(lots, *shape, interval=interval, values=values, chances=chances):
            low, high = interval(*clustered(lots, lambda: lots.choices(values, chances)[0], *shape))
            return low <= fmean(values, chances) <= high

        show_coverage(name, holds, 2 * given.draws)


def judged(lots: random.Random) -> tuple[float, int, int]:
    """A score with many ties, the level that it rounds to, and the gold."""
    gold = lots.randrange(5)
    score = min(max(round(gold + lots.gauss(0, 1), 1), 0), 4)
    return score, round(score), gold


def ours(rows: Sequence[tuple[float, int, int]], clusters: Sequence[int]) -> dict:
    scores, levels, golds = zip(*rows, strict=True)
    return {
        "Spearman": spearman(scores, golds, clusters),
        "kappa": kappa([[level] for level in levels], golds, clusters),
    }


def judges(given: argparse.Namespace) -> None:
    lots, gaps = random.Random(0), []
    for _ in range(given.draws):
        rows = [judged(lots) for _ in range(lots.randint(10, 300))]
        found, (scores, levels, golds) = ours(rows, range(len(rows))), zip(*rows, strict=True)
        gaps.append(abs(found["Spearman"].value - spearmanr(scores, golds).statistic))
        gaps.append(abs(found["kappa"].value - cohen_kappa_score(levels, golds)))
    print(f"  the largest gap to SciPy and scikit-learn: {max(gaps):.1e}")
    for name, truth in ours([judged(lots) for _ in range(100_000)], range(100_000)).items():

        def holds(lots, *shape, name=name, truth=truth):
            found = ours(*clustered(lots, lambda: judged(lots), *shape))[name]
            return not found or found.interval[0] <= truth.value <= found.interval[1]

        show_coverage(name, holds, given.draws)


def explain(given: argparse.Namespace) -> None:
    boolq, bank = given.data / "boolq/validation.jsonl", given.data / "banking77"
    intents = {"question": "What is the intent?", "examples": bank / "train.csv"}
    cases = {
        "BoolQ": (boolq, {}),
        "BoolQ, 5 examples": (boolq, {"examples": boolq}),
        "BoolQ, cloze on token ids": (boolq, {"method": "cloze"}),
        "banking77, 5 examples": (bank / "test.csv", intents),
        "banking77, 12 nearest": (bank / "test.csv", intents | {"nearest": True, "shots": 12}),
    }
    with FakeServer("llama-server") as server, TemporaryDirectory() as folder, chdir(folder):
        jevify.probe(server.url)
        for at, (name, (suite, keywords)) in enumerate(cases.items()):
            found = jevify.evaluate(suite, out=str(at), limit=100, **keywords)
            size = Path(str(at), "requests.ndjson").stat().st_size
            print(f"  {name:30}{size / found.items:6.0f} bytes an item", flush=True)


def main() -> None:
    cases = {case.__name__: case for case in (replay, gate, coverage, judges, explain)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--draws", type=int, default=500)
    for name in ("--answers", "--data"):
        parser.add_argument(name, type=lambda path: Path(path).absolute())
    given = parser.parse_args()
    lacking = {"replay": not given.answers, "explain": not given.data}
    for name in given.cases or [name for name in cases if not lacking.get(name)]:
        print(name, flush=True)
        cases[name](given)


if __name__ == "__main__":
    main()
