"""The figures equal scikit-learn's and SciPy's, wherever those have them."""

import math
import random
from collections import defaultdict
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from jevify.core.intervals import paired_interval, wilson
from jevify.runs import metrics, ranking, summarize
from jevify.runs.classes import count_confusions
from tests.runs.run_builders import answered, random_results, run_of


@pytest.mark.parametrize("classes", [2, 4, 77])
def test_figures(classes):
    run = run_of(random_results(classes, classes=classes))
    golds = np.array([result.gold for result in run.results])
    rows = np.array([result.probabilities for result in run.results])
    answers, confidences = rows.argmax(axis=1), rows.max(axis=1)
    figures = summarize(run)

    assert figures.accuracy == approx(reference.accuracy_score(golds, answers))
    assert figures.log_loss == approx(reference.log_loss(golds, rows))
    assert figures.brier == approx(reference.brier_score_loss(golds, rows, scale_by_half=False))
    recalls = reference.recall_score(golds, answers, average=None)
    assert [position.recall for position in figures.by_position] == approx(recalls)

    accuracies, claims = calibration_curve(golds == answers, confidences, n_bins=10)
    sizes = np.histogram(confidences, bins=10, range=(0, 1))[0]
    assert [each.accuracy for each in figures.reliability] == approx(accuracies)
    assert figures.ece == approx(np.average(abs(accuracies - claims), weights=sizes[sizes > 0]))

    matrix = reference.confusion_matrix(golds, answers)
    cells = {at: count for at, count in np.ndenumerate(matrix) if count}
    assert count_confusions(run.scored()) == cells


def test_log_loss_of_an_impossible_gold():
    rows = [(1.0, 0.0), (1.0, 0.0)]
    figures = summarize(run_of(answered(gold, gold, row) for gold, row in enumerate(rows)))
    assert figures.log_loss == approx(reference.log_loss([0, 1], rows))


def test_mean_absolute_error():
    golds, rows = [0, 2], np.array([[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]])
    run = run_of(answered(at, golds[at], rows[at].tolist(), type="score") for at in range(2))
    expected = reference.mean_absolute_error(golds, rows @ [0, 1, 2])
    assert summarize(run).mean_absolute_error == approx(expected)


def test_accuracy_by_coverage():
    scored = list(run_of(random_results(1)).scored())
    confidences, credits = [max(s.probabilities) for s in scored], [s.credit for s in scored]
    precisions, _, thresholds = reference.precision_recall_curve(credits, confidences)
    cuts = metrics.accuracy_by_coverage(zip(confidences, credits, strict=True), len(scored))
    assert {cut.confidence: cut.accuracy for cut in cuts} == approx(
        dict(zip(thresholds, precisions[:-1], strict=True))
    )


@pytest.mark.parametrize(("right", "n"), [(0, 1), (1, 1), (0, 10), (7, 10), (1228, 1838)])
def test_interval(right, n):
    expected = stats.binomtest(right, n).proportion_ci(method="wilson")
    assert wilson(right, n) == approx((expected.low, expected.high))


@pytest.mark.parametrize(("gains", "losses"), [(1, 0), (5, 5), (0, 6), (30, 12), (5100, 4900)])
def test_p_value(gains, losses):
    assert metrics.mcnemar(gains, losses) == approx(stats.binomtest(gains, gains + losses).pvalue)


def test_paired_interval_approaches_students_for_many_items():
    differences = [1] * 600 + [-1] * 400 + [0] * 4000
    expected = stats.ttest_1samp(differences, 0).confidence_interval()
    assert paired_interval(differences, range(len(differences))) == approx(
        tuple(expected), abs=1e-4
    )


def coarse_results(seed, options, count=300, **fields):
    """Many ties, within items and between them. Beyond three options, one is never met."""
    generator = random.Random(seed)
    used = min(len(options), 3)
    results = []
    for index in range(count):
        weights = [generator.randint(1, 3) for _ in range(used)] + [0] * (len(options) - used)
        row = [weight / sum(weights) for weight in weights]
        group = str(int(generator.expovariate(0.1)))
        gold = generator.randrange(used)
        results.append(answered(index, gold, row, options=options, group=group, **fields))
    return results


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("count", [2, 300])
@pytest.mark.parametrize("options", ["ab", "abc", "abcd"])
def test_figures_by_class(seed, count, options):
    results = coarse_results(seed, tuple(options), count)
    shared = [
        (options[each.gold], options[at], 1 / each.probabilities.count(p))
        for each in results
        for at, p in enumerate(each.probabilities)
        if p == max(each.probabilities)
    ]
    golds, answers, weights = zip(*shared, strict=True)
    settings = {"sample_weight": weights, "zero_division": 0}
    table = reference.precision_recall_fscore_support(
        golds, answers, labels=list(options), **settings
    )
    figures = summarize(run_of(results)).to_json()

    assert figures["by_class"] == {
        name: approx(dict(zip(("precision", "recall", "f1", "golds"), row, strict=True)))
        for name, *row in zip(options, *table, strict=True)
    }
    expected = reference.f1_score(golds, answers, average="macro", **settings)
    assert figures["macro_f1"] == approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_auroc(seed):
    smooth = [replace(each, options=("a", "b")) for each in random_results(seed, classes=2)]
    for results in (smooth, coarse_results(seed, ("a", "b"))):
        expected = reference.roc_auc_score(
            [each.gold == 0 for each in results], [each.probabilities[0] for each in results]
        )
        assert summarize(run_of(results)).auroc == approx(expected)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("kind", "options"), [("noul", "yn"), ("score", "01"), ("score", "012")])
def test_ndcg(seed, kind, options):
    results = coarse_results(seed, tuple(options), type=kind)
    groups = defaultdict(list)
    for each in results:
        level = math.fsum(at * p for at, p in enumerate(each.probabilities))
        groups[each.group].append(
            (each.gold, level) if kind == "score" else (each.gold == 0, each.probabilities[0])
        )
    pairs = [np.array(group).T for group in groups.values() if len(group) > 1]
    ranked = [(relevance, scores) for relevance, scores in pairs if relevance.any()]
    figures = summarize(run_of(results))

    assert figures.ranked_groups == len(ranked) < len(groups)
    for depth, found in ((None, figures.ndcg), (10, figures.ndcg_at_10)):
        each = [reference.ndcg_score([truth], [scores], k=depth) for truth, scores in ranked]
        assert found == approx(np.mean(each))


@pytest.mark.parametrize("seed", range(20))
def test_reciprocal_rank_is_the_mean_over_all_file_orders(seed):
    generator = random.Random(seed)
    levels = [1, *generator.choices([0, 0, 0, 1, 2], k=5)]
    candidates = [(generator.randrange(3), level) for level in levels]
    orders = (sorted(order, key=lambda each: -each[0]) for order in permutations(candidates))
    firsts = [next(at for at, (_, level) in enumerate(order, 1) if level) for order in orders]
    assert ranking.reciprocal_rank(candidates) == approx(np.mean(1 / np.array(firsts)))


@pytest.mark.parametrize("seed", range(5))
def test_spearman_and_kappa_with_ties(seed):
    lots, golds = random.Random(seed), [at % 5 for at in range(60)]
    weights = [[lots.randint(1, 3) + (at == gold) for at in range(5)] for gold in golds]
    rows = [[one / sum(own) for one in own] for own in weights[:30] * 2]
    figures = summarize(
        run_of(
            answered(at, gold, rows[at], type="score", options=tuple("12345"))
            for at, gold in enumerate(golds)
        )
    )
    levels = list(map(metrics.expected_level, rows))
    assert figures.spearman == approx(stats.spearmanr(levels, golds).statistic, abs=1e-9)
    tops = list(map(metrics.top_options, rows))
    shared = [(gold, at, 1 / len(top)) for gold, top in zip(golds, tops, strict=True) for at in top]
    *sides, shares = zip(*shared, strict=True)
    assert figures.kappa == approx(reference.cohen_kappa_score(*sides, sample_weight=shares))
    for name in ("spearman", "kappa"):
        low, high = getattr(figures, f"{name}_interval")
        assert -1 < low < getattr(figures, name) < high < 1


def test_the_clustered_p_value_is_that_of_every_choice_of_signs():
    nets = [3, -1, 2, 2, 0, 5, -1, 1]
    expected = stats.permutation_test((nets,), np.sum, permutation_type="samples").pvalue
    assert metrics.sign_test(nets) == approx(expected)
    many = [2, -1, -2, 1, 1] * 20
    assert metrics.sign_test([*many, 1, -1]) == approx(metrics.sign_test(many), abs=0.02)
