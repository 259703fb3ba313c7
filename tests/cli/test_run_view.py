import io
from contextlib import redirect_stdout
from dataclasses import replace
from unittest.mock import patch

import pytest

from jevify.cli.comparison_view import show as show_comparison
from jevify.cli.run_view import show_metrics
from jevify.runs import compare, summarize
from tests.runs.run_builders import answered, failed, random_results, run_of

AWKWARD = "[red]:cat:\x1b[2J[/x]"
SHOWN = "[red]:cat:\\x1b[2J[/x]"


def printed(show, value, width=80):
    with (
        redirect_stdout(io.StringIO()) as output,
        patch("jevify.cli.output._WIDTH_OF_A_PIPE", width),
    ):
        show(value)
    return output.getvalue()


def figures_of(run):
    return " ".join(printed(show_metrics, summarize(run)).split())


def test_figures_come_with_their_baselines_and_cautions():
    run = run_of([answered(1), answered(2, 1), failed(3)])
    text = figures_of(replace(run, shards=3, missing_shards=(2, 3)))
    assert "3 items: 2 scored, 1 failed" in text
    assert "Accuracy 0.500 95% interval 0.095 to 0.905" in text
    assert "Chance 0.500" in text
    assert "Missing shards: 2/3, 3/3." in text


def test_cloze_shows_both_accuracies():
    text = figures_of(run_of([answered(1, 1, logprobs=(-4.0, -6.0), lengths=(2, 6))]))
    assert "Accuracy 0.000" in text
    assert "Accuracy per character 1.000" in text


@pytest.mark.parametrize("results", [[], [failed(1)], [answered(1, None)]])
def test_no_accuracy_is_shown_where_nothing_is_scored(results):
    assert "Accuracy" not in figures_of(run_of(results))


def test_many_classes_and_groups_fit_on_a_screen():
    results = [replace(each, group=str(each.gold)) for each in random_results(0, classes=77)]
    text = printed(show_metrics, summarize(run_of(results)))
    assert "The lowest 12 of 77" in text
    assert len(text.splitlines()) < 35


def test_users_text_stays_text():
    fields = {"question": AWKWARD, "options": (AWKWARD, "b")}
    a = run_of([answered(AWKWARD, group=AWKWARD, **fields), answered(2)], model=AWKWARD)
    b = run_of([answered(AWKWARD, 0, (0.1, 0.9), **fields)])
    for text, times in (
        (printed(show_metrics, summarize(a), 200), 2),
        (printed(show_comparison, compare(a, b), 200), 8),
    ):
        assert "\x1b" not in text
        assert text.count(SHOWN) == times


@pytest.mark.parametrize(
    ("count", "verdict"), [(2, "do not show which"), (30, " is more accurate than ")]
)
def test_a_comparison_starts_with_a_verdict(count, verdict):
    a = run_of(answered(index, 0, (0.1, 0.9)) for index in range(count))
    b = run_of(answered(index) for index in range(count))
    assert verdict in printed(show_comparison, compare(a, b)).splitlines()[0]


def test_a_reranker_with_many_queries_fits_on_a_screen_and_names_short_groups():
    results = [
        replace(each, options=("yes", "no"), group=f"query {index // 4}")
        for index, each in enumerate(random_results(0, 2000, 2))
    ]
    run = run_of([*results, failed("x", group="query 0"), failed("y", group="query 0")])
    text = printed(show_metrics, summarize(run))
    for phrase in ("AUROC", "nDCG@10", "over 499 groups", "The lowest 12 of 500", "Precision"):
        assert phrase in text
    assert "The ranking metrics leave out 1 group in which an item failed" in text
    assert "nDCG" not in printed(show_metrics, summarize(replace(run, unfinished=1)))
    assert len(text.splitlines()) < 45


def test_of_many_classes_the_worst_are_shown():
    options = (AWKWARD, *map(str, range(1, 20)))
    row = [float(at == 5) for at in range(20)]
    text = figures_of(run_of(answered(gold, gold, row, options=options) for gold in (0, 5)))
    assert f"Chosen {SHOWN} 1 0.000 0.000 0.000 0.000 5 1 0.500 1.000 0.667 1.000" in text
    assert "The lowest 12 of 20" in text


@pytest.mark.parametrize(
    ("masses", "warned"),
    [
        ([0.3], True),
        ([0.4] + [0.9] * 9, True),
        ([0.4] + [0.9] * 10, False),
        ([0.01] + [0.5] * 19, True),
        ([0.5], False),
        ([None], False),
    ],
)
def test_low_label_mass_is_said_above_the_figures(masses, warned):
    text = figures_of(run_of(answered(at, label_mass=mass) for at, mass in enumerate(masses)))
    assert ("wanted to say" in text.partition("Accuracy")[0]) is warned
