import json
import random

import pytest
from pytest import approx

from jevify.core.errors import InputError
from jevify.core.intervals import paired_interval
from jevify.runs import compare
from tests.runs.run_builders import answered, failed, random_results, run_of

RIGHT, WRONG = (0.8, 0.2), (0.3, 0.7)


def test_items_are_paired_by_id_and_flips_are_listed():
    a = run_of([answered(1, 0, WRONG), answered(2, 0, WRONG), answered(3, 0, RIGHT), answered(4)])
    b = run_of([failed(4), answered(3, 0, WRONG), answered(2, 0, (1.0, 0.0)), answered(1)])
    comparison = compare(a, b)
    assert (comparison.paired, comparison.a.unpaired, comparison.b.unpaired) == (3, 1, 1)
    assert comparison.difference == approx(1 / 3)
    assert [flip.id for flip in comparison.gained] == ["2", "1"]
    assert [flip.id for flip in comparison.lost] == ["3"]
    assert (comparison.largest_shift, comparison.largest_shift_id) == (approx(0.7), "2")
    assert json.loads(json.dumps(comparison.to_json(), allow_nan=False)) == comparison.to_json()


def test_a_few_items_that_agree_do_not_pass_for_certainty():
    run = run_of(random_results(0, 5))
    comparison = compare(run, run)
    assert (comparison.difference, comparison.p_value, comparison.agreement) == (0, 1, 1)
    assert comparison.interval[0] < -0.2 < 0.2 < comparison.interval[1]


@pytest.mark.parametrize("seed", range(5))
def test_swapping_the_runs_mirrors_the_comparison(seed):
    a, b = run_of(random_results(seed, 50)), run_of(random_results(seed + 100, 50))
    forward, back = compare(a, b), compare(b, a)
    assert forward.difference == approx(forward.b.accuracy - forward.a.accuracy)
    assert forward.interval == approx((-back.interval[1], -back.interval[0]))
    assert (forward.p_value, len(forward.gained)) == (approx(back.p_value), len(back.lost))


def test_the_interval_holds_the_true_difference_95_times_in_100():
    generator = random.Random(0)
    samples = (generator.choices([1, -1, 0], [0.15, 0.05, 0.8], k=60) for _ in range(1000))
    intervals = (paired_interval(sample, range(60)) for sample in samples)
    held = sum(low <= 0.1 <= high for low, high in intervals)
    assert 930 <= held <= 980


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (
            run_of([answered(1, question="Another?")], suite_digest="other"),
            "different suites",
        ),
        (run_of([answered(2)]), "no scored item in common"),
        (run_of([answered(1, 1)]), "disagree on the gold"),
    ],
)
def test_runs_that_cannot_be_paired_are_refused(other, cause):
    with pytest.raises(InputError, match=cause):
        compare(run_of([answered(1)]), other)
