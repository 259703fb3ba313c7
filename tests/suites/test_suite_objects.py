import ast
import datetime
import re
from dataclasses import replace
from pathlib import Path

import numpy
import pandas
import pytest

from jevify.core.errors import InputError
from jevify.core.questions import Question
from jevify.suites import Item, Suite, load_suite

NAN = float("nan")
ROWS = [
    {"question": "Wet?", "options": ["sea", "sand"], "answer": "sea"},
    {"question": "Dry?", "options": ["sea", "sand"], "answer": "sand"},
]
ITEM = Item("a", Question.choice("Wet?", ["sea", "sand"]), gold=0)


def frame_of(columns, *rows):
    return pandas.DataFrame(list(map(list, rows)), columns=columns)


def test_every_form_of_the_same_rows_gives_the_same_suite(save):
    path = save(ROWS)
    suite = load_suite([path])
    frame = frame_of(list(ROWS[0]), *(row.values() for row in ROWS))
    for given in (path, str(path), [str(path)], ROWS, iter(ROWS), frame, iter(suite.items), suite):
        assert load_suite(given).digest == suite.digest


def test_a_gap_in_a_frame_is_an_empty_cell():
    frame = frame_of(
        ["context", "question", "A", "B", "C", "answer"],
        ["Rain.", "Wet?", "sea", "sand", "salt", "C"],
        [NAN, "Dry?", "sea", "sand", numpy.float32("nan"), NAN],
    )
    item = load_suite(frame).items[1]
    assert (item.state, item.question.names, item.gold) == ("", ("sea", "sand"), None)


def test_values_that_json_lacks_are_read_as_it_would_hold_them():
    row = {"id": datetime.date(2026, 5, 3), "question": "Q", "gold": numpy.int64(1)}
    for options in (("x", "y"), numpy.array(["x", "y"])):
        (item,) = load_suite([row | {"options": options}]).items
        assert (item.id, item.question.names, item.gold) == ("2026-05-03", ("x", "y"), 1)


def test_rows_take_the_keywords_and_their_images_are_paths_or_bytes(save, tmp_path, monkeypatch):
    path = save(b"pixels", "a.png")
    monkeypatch.chdir(tmp_path)
    rows = [{"foto": image, "art": "cat"} for image in ("a.png", Path("a.png"), b"pixels")]
    columns = {"images": "foto", "answer": "art"}
    suite = load_suite(rows, question="Which?", options=["dog", "cat"], columns=columns)
    assert [item.images for item in suite.items] == [(path,), (path,), (b"pixels",)]
    assert {item.gold for item in suite.items} == {1}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ([], "is empty"),
        (Suite(()), "is empty"),
        (frame_of(["question"]), "has no items"),
        (frame_of(["text", "text"], ["a", "b"]), "two columns of one name"),
        ({"question": ["Wet?"]}, "cannot be one dict"),
        (None, "cannot be one NoneType"),
        ([ROWS[0], ITEM], "has dict and Item"),
        ([("Wet?", "yes")], "has tuple"),
        ([ROWS[0], ROWS[1] | {"answer": "salt"}], "<rows>, row 2: the answer 'salt'"),
        ([ITEM, ITEM], "Item 'a': an earlier item has this id"),
        (Suite((replace(ITEM, gold=2),)), "from 0 to 1, not 2"),
        ([replace(ITEM, gold=-1)], "from 0 to 1, not -1"),
        ([replace(ITEM, gold=True)], "from 0 to 1, not True"),
        ([replace(ITEM, state=NAN)], "its state must be a str, not float"),
        ([replace(ITEM, question="Wet?")], "its question must be a Question"),
        ([replace(ITEM, images=("a.png",))], "a Path or bytes"),
    ],
)
def test_what_is_no_suite_is_refused(given, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        load_suite(given)


@pytest.mark.parametrize(
    "keyword",
    [
        {"question": "Wet?"},
        {"template": "{question}"},
        {"columns": {"answer": "label"}},
        {"group": "topic"},
        {"options": ["a", "b"]},
    ],
)
def test_keywords_do_not_apply_to_items(keyword):
    with pytest.raises(InputError, match=f"Leave out.*`{next(iter(keyword))}`"):
        load_suite([ITEM], **keyword)


def test_a_keyword_in_a_message_is_a_python_literal():
    columns = {"answer": 'Lö`s"ung\\'}
    with pytest.raises(InputError) as caught:
        load_suite(ROWS, columns=columns)
    assert ast.literal_eval(re.search("`columns=([^`]*)`", str(caught.value))[1]) == columns
