import json
import math
import random
from dataclasses import replace

import pytest
from pytest import approx

from jevify.runs import metrics, summarize
from tests.runs.run_builders import answered, failed, random_results, run_of


def test_a_uniform_model_scores_chance_when_the_gold_is_always_first():
    figures = summarize(run_of(answered(index, 0, [0.25] * 4) for index in range(20)))
    assert (figures.accuracy, figures.chance, figures.majority, figures.ties) == (0.25, 0.25, 1, 20)
    assert figures.ece == approx(0)
    assert [position.chosen for position in figures.by_position] == [0.25] * 4


def test_certain_mistakes_have_a_calibration_error_of_one():
    figures = summarize(run_of(answered(index, 1, (1.0, 0.0)) for index in range(10)))
    assert (figures.accuracy, figures.ece, figures.brier) == (0, 1, 2)
    assert math.isfinite(figures.log_loss)


def test_rounding_does_not_break_a_tie():
    assert metrics.credit([0.1 + 0.2, 0.3, 0.2, 0.2], 1) == 0.5


def test_every_item_is_counted_once_and_only_scored_ones_make_figures():
    run = run_of([answered(1), failed(2), answered(3, None)], items=5)
    figures = summarize(replace(run, unfinished=2))
    assert (figures.items, figures.scored, figures.failed) == (5, 1, 1)
    assert (figures.unlabelled, figures.unfinished, figures.accuracy) == (1, 2, 1)


@pytest.mark.parametrize("results", [[], [failed(1)], [answered(1, None)]])
def test_with_nothing_scored_the_figures_are_null(results):
    data = summarize(run_of(results)).to_json()
    assert [data[name] for name in ("accuracy", "ece", "brier", "log_loss")] == [None] * 4


def test_an_unseen_gold_leaves_log_loss_open():
    unseen = answered(1, 1, (1.0, 0.0), unseen=(1,), gold_upper=0.02, error_bound=0.02)
    figures = summarize(run_of([unseen]))
    assert (figures.log_loss, figures.ranges["log_loss"][0]) == (None, approx(-math.log(0.02)))
    assert (figures.unseen_golds, figures.loose_bounds) == (1, 1)


def test_cloze_is_scored_by_the_sum_and_per_character():
    figures = summarize(run_of([answered(1, 1, logprobs=(-4.0, -6.0), lengths=(2, 6))]))
    assert (figures.accuracy, figures.accuracy_norm) == (0, 1)


def test_a_tuned_run_has_figures_from_before_tuning_and_for_its_threshold():
    raw = (0.99, 0.01)
    results = [
        answered(1, 0, (0.9, 0.1), raw_probabilities=raw, abstained=False),
        answered(2, 1, (0.9, 0.1), raw_probabilities=raw, abstained=False),
        answered(3, 1, (0.6, 0.4), raw_probabilities=raw, abstained=True),
    ]
    figures = summarize(run_of(results))
    assert figures.raw.ece == approx(0.99 - 1 / 3)
    assert (figures.coverage, figures.error_among_answered) == approx((2 / 3, 0.5))


def test_accuracy_by_file_and_group():
    results = [answered(1, 0, file="a", group="x"), answered(2, 1, file="b", group="x")]
    figures = summarize(run_of(results))
    assert [(each.name, each.accuracy) for each in figures.by_file] == [("a", 1), ("b", 0)]
    assert [(each.name, each.accuracy) for each in figures.by_group] == [("x", 0.5)]


def test_figures_are_strict_json():
    data = summarize(run_of([*random_results(0), failed("x")])).to_json()
    assert json.loads(json.dumps(data, allow_nan=False)) == data


def test_no_cut_parts_items_of_equal_confidence():
    cuts = metrics.accuracy_by_coverage([(0.9, 1), (0.9, 0), (0.6, 1), (0.99, 1)], 100)
    assert [(cut.coverage, cut.accuracy) for cut in cuts] == [(0.25, 1), (0.75, 2 / 3), (1, 0.75)]


@pytest.mark.parametrize("seed", range(10))
def test_figures_ignore_the_order_of_items_and_of_options(seed):
    generator = random.Random(seed)
    results = random_results(seed, generator.randint(1, 40), generator.randint(2, 9))
    mirrored = [
        answered(each.id, len(each.probabilities) - 1 - each.gold, each.probabilities[::-1])
        for each in generator.sample(results, len(results))
    ]
    one, other = summarize(run_of(results)), summarize(run_of(mirrored))
    for name in ("accuracy", "log_loss", "brier", "ece", "chance", "majority"):
        assert getattr(one, name) == approx(getattr(other, name))
    low, high = one.accuracy_interval
    assert 0 <= low <= one.accuracy <= high <= 1
    assert sum(each.items for each in one.reliability) == one.scored


def candidate(item_id, gold, p, group="q"):
    return answered(item_id, gold, (p, 1 - p), options=("yes", "no"), group=group)


def test_classes_need_only_the_scored_items_to_share_their_options():
    one, other = answered(1, options=("a", "b"), group="q"), answered(2, options=("b", "a"))
    mixed = summarize(run_of([one, other]))
    assert (mixed.by_class, mixed.macro_f1, mixed.auroc, mixed.ranked_groups) == (None,) * 4
    shared = summarize(run_of([one, replace(other, gold=None)]))
    assert (list(shared.by_class), shared.macro_f1, shared.auroc) == (["a", "b"], 1, None)


def test_options_of_one_name_stay_apart():
    figures = summarize(run_of([answered(1, 1, (0.1, 0.8, 0.1), options=("a", "a", "a#2"))]))
    assert {name: each.f1 for name, each in figures.by_class.items()} == {
        "a": 0,
        "a#3": 1,
        "a#2": 0,
    }


def test_only_groups_with_something_to_rank_are_ranked():
    left_out = [
        candidate("alone", 0, 0.9, "single"),
        *(candidate(f"miss {at}", 1, 0.9, "hopeless") for at in range(2)),
        *(candidate(f"loose {at}", at, 0.9, None) for at in range(2)),
    ]
    figures = summarize(run_of(left_out))
    assert (figures.ranked_groups, figures.ndcg, figures.mrr) == (0, None, None)
    figures = summarize(run_of([*left_out, candidate(1, 0, 0.2), candidate(2, 1, 0.7)]))
    assert (figures.ranked_groups, figures.mrr) == (1, 0.5)
    assert figures.ndcg == approx(1 / math.log2(3))
