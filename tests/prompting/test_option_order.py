"""The order of the options is never a hidden advantage."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jevify.core.positions import PositionTotals
from jevify.fake import ToyModel
from tests.evaluation.suites import RUN, results, write_suite

OPTIONS = ["a b", "a c", "a d", "a e"]
FLAGS = [word for option in OPTIONS for word in ("-o", option)]
PREFERS = "The model prefers the first place"


def favouring_a(nats=3.3):
    """It knows nothing of these options, and gives A 0.9."""
    return ToyModel(
        beliefs=lambda _, names: [1] * 4 if set(names) == set(OPTIONS) else None,
        letter_bias=(nats,),
    )


def test_a_preference_that_rotations_average_away_is_named(cli, probed):
    probed(model=favouring_a())
    answer = cli("ask", "Which?", *FLAGS, "--rotations", 4, "--json").answer
    assert list(answer["probabilities"].values()) == pytest.approx([0.25] * 4, abs=1e-3)
    assert answer["x_by_position"] == pytest.approx([0.9, 0.033, 0.033, 0.033], abs=2e-3)
    assert answer["x_rotations"] == 4
    (warning,) = answer["x_warnings"]
    assert all(part in warning for part in (PREFERS, "0.90", "at most 0.25"))

    write_suite(6, options=OPTIONS)
    assert PREFERS in cli(*RUN, "--rotations", 2).out
    assert PREFERS in Path("run/report.html").read_text()
    assert [(line["rotations"], round(line["by_position"][0], 2)) for line in results()] == [
        (2, 0.9)
    ] * 6
    assert cli("report", "run", "--json").json()["rotated"]["preference"] == pytest.approx(
        {"position": 0, "probability": 0.9, "fair_share": 0.5}, abs=2e-3
    )

    Path("t.jsonl").write_text(json.dumps({"text": "A boiler"}))
    ran = cli(
        "label", "t.jsonl", "--out", "o.csv", "--question", "Which?", *FLAGS, "--rotations", 4
    )
    assert ran.failed(0, PREFERS)


def test_a_model_that_is_sure_of_an_option_has_no_preference(cli, probed):
    probed(model=ToyModel(beliefs=lambda _, names: [99 if n == "a b" else 1 for n in names]))
    for rotations in (2, 4):
        answer = cli("ask", "Which?", *FLAGS, "--rotations", rotations, "--json").answer
        assert "x_warnings" not in answer
    assert "x_by_position" not in cli("ask", "Which?", *FLAGS, "--json").answer


@given(
    st.lists(st.lists(st.floats(1e-6, 1), min_size=2, max_size=8), max_size=9), st.integers(2, 8)
)
def test_no_model_that_ignores_order_is_said_to_prefer_a_place(beliefs, most):
    totals = PositionTotals()
    for weights in beliefs:
        size, count = len(weights), min(most, len(weights))
        shifts = [step * size // count for step in range(count)]
        sums = [sum(weights[(at + shift) % size] for shift in shifts) for at in range(size)]
        totals.add_item([one / sum(sums) for one in sums], count, 0.0)
    assert totals.preference() is None


def test_an_excess_within_the_error_bound_proves_nothing():
    loose, tight = PositionTotals(), PositionTotals()
    loose.add_item([0.2, 0.8], 2, 0.25)
    tight.add_item([0.2, 0.8], 2, 0.0)
    assert (loose.preference(), tight.preference().position) == (None, 1)
