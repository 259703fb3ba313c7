import json
import random

import pytest
from pytest import approx
from scipy import stats

from jevify.core.intervals import mean_interval, paired_interval, share_interval, wilson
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
        assert repeated == approx(once, abs=0.03)


def test_clustered_intervals_hold_the_truth():
    lots, held = random.Random(0), 0
    for _ in range(200):
        rows = [(float(lots.random() < 0.8), at) for at in range(30)]
        rows = [row for row in rows for _ in range(lots.randint(1, 20))]
        low, high = share_interval(*zip(*rows, strict=True))
        held += low <= 0.8 <= high
    assert 186 <= held < 200
