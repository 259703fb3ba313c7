import csv
import io
import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jevify.core.errors import InputError
from jevify.core.questions import Option, Question
from jevify.suites import Item, Suite, select

quick = settings(
    max_examples=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
texts = st.text("aB1 ,;|\t\n\"'{}[]\\é\u2028😀", max_size=6)
ITEMS = [Item(str(number), Question.noul("Q")) for number in range(20)]
KEYS = "id question questions options choices gold answer type state image A B text label criteria"
keys = st.sampled_from(KEYS.split())
values = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.sampled_from(["", "A", "noul", "[{1}]"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=5,
)


@st.composite
def items(draw):
    kind = draw(st.sampled_from(["choice", "noul", "score"]))
    names = ["yes", "no"] if kind == "noul" else draw(st.lists(texts, min_size=2, max_size=3))
    question = Question(kind, draw(texts), tuple(Option(name, draw(texts)) for name in names))
    gold = draw(st.none() | st.integers(0, len(names) - 1))
    images = tuple(draw(st.lists(st.binary(min_size=1, max_size=3), max_size=1)))
    id, group = draw(texts.filter(bool)), draw(texts) or None
    return Item(id, question, gold, draw(texts), images, "", group)


@quick
@given(st.lists(items(), min_size=1, max_size=3, unique_by=lambda item: item.id))
def test_printed_items_load_as_themselves(load, originals):
    lines = [item.to_json() for item in originals]
    assert "\n".join(lines).splitlines() == lines
    suite = load("\n".join(lines), "out")
    assert list(suite.items) == originals
    assert suite.digest == Suite(tuple(originals)).digest


@quick
@given(
    st.lists(st.lists(texts.map(str.strip).filter(bool), min_size=3, max_size=3), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_cells_survive_a_spreadsheet(read, rows, delimiter, encoding):
    table = [["question", "A", "B", "answer"], *([*row, "B"] for row in rows)]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(table)
    assert read(text.getvalue().encode(encoding)) == [(row[0], row[1:], 1) for row in rows]


@quick
@given(st.lists(st.dictionaries(keys, values, max_size=4), max_size=2), st.booleans())
def test_odd_records_load_or_are_refused(load, records, asked):
    with suppress(InputError):
        load([{"question": "Q"} | record for record in records], question="Q" if asked else None)


@quick
@given(st.binary(max_size=30) | texts, st.sampled_from(["s.csv", "s.json", "s.yaml", "s.txt"]))
def test_odd_bytes_load_or_are_refused(load, content, name):
    with suppress(InputError):
        load(content, name, question="Q")


def test_the_printed_line(load):
    record = {"id": "7", "question": "Which gas?", "options": ["O2", "CO2"], "gold": 1}
    assert load([record]).items[0].to_json() == json.dumps(record)


def test_images_are_found_from_anywhere_and_hashed_by_content(load, save):
    def suite(folder, pixels):
        save(pixels, f"{folder}/in/{folder}.png")
        return load([{"question": "Q", "image": f"in\\{folder}.png"}], f"{folder}/s.jsonl")

    first = suite("a", b"1")
    assert load(first.items[0].to_json(), "far/away.jsonl").items == first.items
    assert first.digest == suite("b", b"1").digest != suite("c", b"2").digest


def test_repeated_ids_are_made_unique(load):
    suite = load([{"id": id, "question": "Q"} for id in ("a", "a#2", "a", None, "4")])
    assert [item.id for item in suite.items] == ["a", "a#2", "a#3", "4", "4#2"]
    assert "repeated id" in suite.warnings[0]


@quick
@given(st.none() | st.integers(1, 25), st.none() | st.integers(), st.integers(1, 5))
def test_shards_divide_the_sample_which_keeps_file_order(limit, seed, count):
    sample = select(ITEMS, limit=limit, seed=seed)
    assert sample == [item for item in ITEMS if item in sample]
    assert len(sample) == min(limit or 20, 20)
    shards = [select(ITEMS, limit=limit, seed=seed, shard=(n + 1, count)) for n in range(count)]
    assert sorted((item for shard in shards for item in shard), key=ITEMS.index) == sample


def test_a_limit_samples_and_a_head_takes_the_first():
    assert (
        select(ITEMS, head=5)
        == ITEMS[:5]
        != select(ITEMS, limit=5)
        == select(ITEMS, limit=5, seed=0)
    )
    assert select(ITEMS, limit=5, seed=0) != select(ITEMS, limit=5, seed=1)


@pytest.mark.parametrize("wrong", [{"limit": 0}, {"shard": (0, 2)}, {"shard": (3, 2)}])
def test_impossible_selections_are_refused(wrong):
    with pytest.raises(InputError, match=f"`{next(iter(wrong))}`"):
        select(ITEMS, **wrong)
