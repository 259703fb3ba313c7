"""--skip-bad-rows, in every job."""

import json
from pathlib import Path

import pytest

import jevify
from jevify.suites import load_suite
from tests.labelling.tables import URGENT, command, read_rows

SKIP = "--skip-bad-rows"


def good(number):
    options = [f"cat {number}", "dog", "fish"]
    return {"question": f"Which is {number}?", "options": options, "answer": "ABC"[number % 3]}


def write_quiz(*bad, count=12):
    """The bad lines come third."""
    lines = [json.dumps(good(number)) for number in range(count)]
    lines[2:2] = [one if isinstance(one, str) else json.dumps(good(99) | one) for one in bad]
    Path("quiz.jsonl").write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"answer": "AD"}, "'AD' is not an option's letter"),
        ({"answer": ["A", "B"]}, "2 answers"),
        ({"options": [], "answer": "42"}, "no options"),
        ({"options": ["only"]}, "2 to 255 options"),
        ({"image": "gone.png"}, "gone.png"),
        ('{"question": "Cut sho', "not valid JSON"),
    ],
)
def test_a_bad_row_is_refused_or_else_skipped_and_listed(cli, bad, cause):
    write_quiz(bad)
    assert cli("suite", "quiz.jsonl").failed(2, "line 3", cause, SKIP)
    ran = cli("suite", "quiz.jsonl", SKIP)
    assert ran.failed(0, "Skipped: quiz.jsonl, line 3", cause, "and skipped 1")
    items = list(map(json.loads, ran.out.splitlines()))
    assert [item["id"] for item in items] == ["1", "2", *map(str, range(4, 14))]
    assert [item["gold"] for item in items] == [0, 1, 2] * 4


def test_a_row_with_too_many_cells_and_a_row_of_several_questions():
    rows = [f"Ticket {n},yes,{'maybe' if n == 2 else 'no'}" for n in range(8)]
    Path("in.csv").write_text("\n".join(["text,x,y", "Late, again,yes,no", *rows]))
    questions = {id: {"question": f"Is it {id}?"} for id in "xy"}
    suite = load_suite("in.csv", questions=questions, skip_bad_rows=True)
    assert [item.id for item in suite.items][2:6] == ["3/x", "3/y", "5/x", "5/y"]
    assert (suite.left_out, suite.omissions) == (4, ("in.csv: skipped 2 bad rows (line 2, 5).",))


@pytest.mark.parametrize(
    "answers",
    [
        [0, 1, 2, 1, 2, 1, 2, 3],  # from 0 with a stray 3, or from 1 with a stray 0
        [1, 2, 1, 2, 1, 2, 1, 9],  # without the 9, both still fit
        [17, 40, 5, 8, 99, 7, 0, 0],  # mostly no index at all
    ],
)
def test_skipping_never_settles_what_the_answers_mean(answers):
    rows = [good(number) | {"answer": answer} for number, answer in enumerate(answers)]
    with pytest.raises(jevify.InputError, match="the answer") as caught:
        load_suite(rows, skip_bad_rows=True)
    assert "skip_bad_rows" not in str(caught.value)


def test_a_file_of_only_bad_rows_is_refused():
    with pytest.raises(jevify.InputError, match=r"No row .* can be asked.*2 to 255"):
        load_suite([good(1) | {"options": ["only"]}], skip_bad_rows=True)


def test_skipped_stands_beside_the_figures_and_a_gate_counts_it(cli, probed):
    probed()
    write_quiz({"answer": "AD"}, {"answer": "BC"})
    result = cli("eval", "quiz.jsonl", "--out", "run", SKIP, "--json").json()
    assert (result["items"], result["scored"], result["skipped"]) == (12, 12, 2)
    assert result["accuracy_of_all"] == pytest.approx(result["accuracy"] * 12 / 14)
    assert "0 failed; 2 more skipped" in cli("report", "run").out
    assert "skipped 2 bad rows (line 3, 4)" in Path("run/report.html").read_text()
    cli("eval", "quiz.jsonl", "--out", "again", SKIP).failed(0)
    assert cli("compare", "run", "again", "--json").json()["b"]["skipped"] == 2


@pytest.mark.slow
def test_tune_counts_them_too(cli, probed):
    probed()
    write_quiz({"answer": "AD"}, count=100)
    assert cli("tune", "quiz.jsonl", SKIP, "--json").json()["skipped"] == 1


def test_label_gives_a_skipped_row_back_and_does_not_fail(cli, probed):
    probed()
    Path("in.csv").write_text("text,image\nTicket 1 came,\nTicket 2 came,gone.png\n")
    flags = (*URGENT, "--column", "images=image")
    assert cli(*command("in.csv", "out.csv", *flags)).failed(2, SKIP)
    ran = cli(*command("in.csv", "out.csv", *flags, SKIP))
    counts = [ran.json()[name] for name in ("rows", "skipped", "failed", "empty")]
    assert (counts, "in.csv, line 3" in ran.err) == ([2, 1, 0, 0], True)
    assert ["gone.png" in row["answer_error"] for row in read_rows()] == [False, True]
    # It could not be written back.
    Path("in.csv").write_text("id,text\n1,Ticket 1 came\n2,Late, again\n3,Ticket 3 came\n")
    assert cli(*command("in.csv", "out.csv", *URGENT, SKIP)).failed(
        2, "line 3: this row has 3 cells"
    )


def test_label_answers_a_row_whose_gold_is_bad_and_leaves_out_the_gold(cli, probed):
    probed()
    golds = ["yes", "no", "yes", "dunno", "Yes", "No"]
    Path("in.csv").write_text(
        "text,gold\n" + "".join(f"Ticket {n},{g}\n" for n, g in enumerate(golds))
    )
    assert cli(*command()).failed(2, "line 5", SKIP)
    ran = cli(*command("in.csv", "out.csv", *URGENT, SKIP))
    assert (ran.json()["asked"], ran.json()["questions"]["answer"]["gold_rows"]) == (6, 5)
    assert "'dunno'" in ran.err


def test_an_open_question_among_those_that_list_their_options_is_a_bad_row():
    rows = [{"question": "Which?\nOptions: A: a cat, or so, B: a dog", "answer": "B"}] * 2
    rows.append({"question": "How many?", "answer": "7"})
    with pytest.raises(
        jevify.InputError, match=r"row 3: this row has no options.*skip_bad_rows=True"
    ):
        load_suite(rows)
    first, _ = load_suite(rows, skip_bad_rows=True).items
    assert (list(first.question.names), first.gold) == (["a cat, or so", "a dog"], 1)
