import json
import random
from pathlib import Path

import pytest
from pytest import approx
from scipy import stats

from jevify.core.intervals import mean_interval, paired_interval, share_interval, wilson
from jevify.runs import compare, summarize
from tests.runs.run_builders import answered, run_of

PASSAGE, OTHER = "The tide came in. " * 15, "The sun went down. " * 15


def clusters_of(*items):
    found = run_of(answered(at, **fields) for at, fields in enumerate(items)).clusters
    first = list(dict.fromkeys(found.values()))
    return "".join(str(first.index(one)) for one in found.values())


def test_what_items_share_links_them():
    assert clusters_of({"state": "A  cat"}, {"state": "a cat"}, {"state": "A dog"}) == "001"
    pictures = (("a",), ("b",), ("c", "a"), ("c",))
    assert clusters_of(*({"thumbnails": own} for own in pictures)) == "0100"
    options = (("x", "y"), ("y", "x"), ("x", "z"))
    assert clusters_of(*({"question": "Which?", "options": own} for own in options)) == "001"
    texts = (f"{PASSAGE}\nWho?", f"{PASSAGE}\nWhen?", f"{OTHER}\nWho?", "Why?")
    assert clusters_of(*({"question": text} for text in texts)) == "0012"
    assert clusters_of(*({"state": json.dumps({"text": text})} for text in texts)) == "0012"


def test_what_belongs_to_the_task_links_nothing():
    assert clusters_of(*({"question": f"{PASSAGE}\nIs {n} odd?"} for n in range(3))) == "012"
    assert clusters_of(*({"question": "Urgent?", "state": f"No. {n}"} for n in range(3))) == "012"
    assert clusters_of(*({"thumbnails": ("legend", name)} for name in "abb")) == "011"
    assert clusters_of(*({"thumbnails": ("a",), "question": text} for text in "xyz")) == "000"


@pytest.mark.parametrize("count", [2, 3, 6, 40])
def test_lone_items_get_the_textbook_intervals(count):
    values = [at % 3 / 2 for at in range(count)]
    assert share_interval(values, range(count)) == approx(wilson(sum(values), count))
    students = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values, range(count)) == approx(tuple(students), abs=1e-3)


def test_repeating_each_item_does_not_narrow_an_interval():
    values, clusters = [at % 3 // 2 for at in range(20)], list(range(20))
    for interval in (mean_interval, share_interval, paired_interval):
        once, repeated = interval(values, clusters), interval(values * 10, clusters * 10)
        assert repeated == approx(once, abs=0.04)


def test_clustered_intervals_hold_the_truth():
    lots, held = random.Random(0), 0
    for _ in range(200):
        rows = [(float(lots.random() < 0.8), at) for at in range(30)]
        rows = [row for row in rows for _ in range(lots.randint(1, 20))]
        low, high = share_interval(*zip(*rows, strict=True))
        held += low <= 0.8 <= high
    assert 186 <= held < 200


def test_a_named_column_joins_items_without_changing_what_is_asked(cli, probed):
    server = probed()
    rows = (f"Ticket {at} is late,{('billing', 'repairs')[at % 2]},{at // 6}\n" for at in range(24))
    Path("s.csv").write_text("text,label,customer\n" + "".join(rows))
    command = ("eval", "s.csv", "--question", "Which team?", "--json", "--out")
    alone = cli(*command, "run").json()
    server.requests.clear()
    joined = cli(*command, "run", "--cluster", "customer").json()
    assert "Ticket" not in str(server.requests)
    assert (alone["clusters"], joined["clusters"]) == (24, 4)
    for name in ("accuracy_interval", "kappa_interval"):
        assert joined[name][0] < alone[name][0] < alone[name][1] < joined[name][1]
    assert cli(*command, "run").json() == joined == cli("report", "run", "--json").json()
    cli(*command, "plain").failed(0)
    assert cli("compare", "plain", "run", "--json").json()["clusters"] == 4
    assert cli(*command, "run", "--cluster", "city").failed(2, "--cluster city names no column")


def test_a_change_in_one_repeated_item_is_not_significant():
    def run(wrong):
        rows = [(0.2, 0.8) if at % 20 < wrong else (0.8, 0.2) for at in range(200)]
        return run_of(answered(at, 0, rows[at], question=f"{at % 20}?") for at in range(200))

    found = compare(run(0), run(1))
    assert (found.clusters, found.p_value, len(found.lost)) == (20, 1, 10)
    assert found.interval[0] < 0 < found.interval[1]


def test_a_judge_that_cannot_vary_gets_no_figure_and_a_perfect_one_no_certainty():
    def figures(golds, **fields):
        rows = ((0.8, 0.2), (0.2, 0.8))
        levels = {"type": "score", "options": ("low", "high"), **fields}
        return summarize(run_of(answered(at, g, rows[g], **levels) for at, g in enumerate(golds)))

    assert (figures([0] * 6).spearman, figures([0] * 6).kappa) == (None, None)
    perfect = figures([0, 1] * 3)
    assert (perfect.spearman, perfect.kappa) == (1, 1)
    assert max(perfect.spearman_interval[0], perfect.kappa_interval[0]) < 0.5
    loose = figures([0, 1] * 3, error_bound=0.3)
    assert (loose.spearman, loose.ranges["spearman"]) == (None, (-1, 1))
