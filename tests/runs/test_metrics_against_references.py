"""The figures equal scikit-learn's and SciPy's, wherever those have them."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from jevify.core.intervals import wilson
from jevify.runs import metrics, summarize
from jevify.runs.report.confusion import count_confusions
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
    assert count_confusions(run) == {at: count for at, count in np.ndenumerate(matrix) if count}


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
    assert metrics.paired_interval(differences) == approx(tuple(expected), abs=1e-4)
