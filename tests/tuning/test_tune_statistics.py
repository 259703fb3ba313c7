"""The threshold's guarantee, the split and the fits, without a server."""

import math
import random
import runpy
from pathlib import Path
from statistics import fmean

import pytest

from jevify.core.errors import InputError
from jevify.core.questions import Question
from jevify.jobs.tuning.fitting import fit_scaling
from jevify.jobs.tuning.judging import score
from jevify.jobs.tuning.splitting import Case, split
from jevify.jobs.tuning.threshold import Verdict, binomial_tail, fewest_rows, find_threshold
from jevify.reading.estimate import Estimate
from jevify.suites import Item

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
SIMULATIONS = 200

# For confidences uniform from 0.5 to 1: the chance that an answer is wrong, and so the share that
# is wrong above a threshold.
WORLDS = {
    "calibrated": (lambda c: 1 - c, lambda t: (1 - t) / 2),
    "overconfident": (lambda c: 2 * (1 - c), lambda t: 1 - t),
    "just unsafe everywhere": (lambda c: 0.102, lambda t: 0.102),
}


@pytest.mark.parametrize("world", WORLDS)
def test_the_guarantee_holds_at_its_confidence(world):
    chance_of_error, error_above = WORLDS[world]
    thresholds = []
    for seed in range(SIMULATIONS):
        lots = random.Random(seed)
        confidences = [lots.uniform(0.5, 1) for _ in range(500)]
        rows = [
            Verdict(c, lots.random() < chance_of_error(c), n) for n, c in enumerate(confidences)
        ]
        if cut := find_threshold(rows[:100], rows[100:], 0.1):
            thresholds.append(max(cut.probability, 0.5))
    assert sum(error_above(t) > 0.1 for t in thresholds) <= 0.05 * SIMULATIONS
    if world == "calibrated":
        # Never finding a threshold would keep the promise too. Knowing the best one to test,
        # about half of these simulations would pass.
        assert len(thresholds) > 0.33 * SIMULATIONS


@pytest.mark.parametrize(("world", "least_found"), [("sure and wrong", 0), ("sure and right", 0.3)])
def test_the_guarantee_holds_where_one_message_is_repeated(world, least_found):
    simulation = runpy.run_path(str(BENCHMARKS / "threshold_statistics.py"))
    found, broken = simulation["rates"](simulation["WORLDS"][world], draws=40, rows=800)
    assert (found >= least_found, broken <= 0.05) == (True, True)


def test_the_fewest_rows_are_enough_and_one_less_is_not():
    sure = [Verdict(1.0, False, n) for n in range(fewest_rows(0.05))]
    assert len(sure) == 59
    assert find_threshold(sure, sure, 0.05).answered == 59
    assert find_threshold(sure, sure[1:], 0.05) is None


def test_repeats_of_a_row_do_not_narrow_the_intervals():
    def scores(copies):
        item, said = Item("", Question.noul("Is it?"), None), Estimate(*[(0.9, 0.1)] * 3)
        cases = [Case(item, int(n % 3 == 0), n) for n in range(60) for _ in range(copies(n))]
        return score(cases, [said] * len(cases))

    assert scores(lambda _: 9).ece_interval == pytest.approx(scores(lambda _: 1).ece_interval)
    # One text is nine tenths of these rows, so the accuracy rests on a single answer.
    low, high = scores(lambda n: 500 if n == 1 else 1).accuracy_interval
    assert high - low > 0.5


def test_the_binomial_tail_is_exact():
    exact = sum(math.comb(200, k) * 0.05**k * 0.95 ** (200 - k) for k in range(5))
    assert binomial_tail(4, 200, 0.05) == pytest.approx(exact)


def test_a_temperature_and_a_bias_are_recovered_together():
    lots, planted, answers = random.Random(0), [2.0, -2.0, 0.0], []
    for _ in range(1000):
        scores = [lots.gauss(0, 1.5) + favour for favour in (1, 0, 0)]
        gold = lots.choices(range(3), [math.exp(score) for score in scores])[0]
        weights = [math.exp(3 * (s - bias)) for s, bias in zip(scores, planted, strict=True)]
        values = tuple(weight / sum(weights) for weight in weights)
        answers.append((Estimate(values, values, values), gold))
    found = fit_scaling(answers, temperature=True, bias=True)
    assert found.temperature == pytest.approx(3, rel=0.1)
    assert found.bias == pytest.approx(planted, abs=0.25)
    assert fmean(found.bias) == pytest.approx(0, abs=1e-3)


def test_rows_about_one_state_stay_on_one_side():
    items = [Item(str(n), Question.noul(f"Is it {n % 3}?"), 0, f"S{n // 3}") for n in range(360)]
    fitting, held_out = ({case.item.state for case in part} for part in split(items, None))
    assert (len(fitting), len(held_out)) == (90, 30)
    assert fitting.isdisjoint(held_out)


def test_repeats_and_rows_without_gold_do_not_count():
    question = Question.noul("Is it?")
    items = [Item(str(n), question, 0 if n < 150 else None, f"S{n % 10}") for n in range(200)]
    with pytest.raises(InputError, match="there are 150, of which 10 differ"):
        split(items, None)
