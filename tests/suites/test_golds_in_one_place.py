"""A model that always says A earns no more than chance from a file whose golds are all A."""

import csv
import json
from collections import Counter
from pathlib import Path

import pytest

import jevify
from jevify.fake import ToyModel
from jevify.suites import load_suite
from tests.evaluation.suites import results

GPQA = ["Question", "Correct Answer", *(f"Incorrect Answer {n}" for n in (1, 2, 3))]
NAMED = ["question", "best", "x", "y", "z", "gold"]
TABLE = ("q.csv", "--column", "options=best,x,y,z")
EVAL = ("eval", *TABLE, "--out", "run")
ONE_PLACE = "is in one place among the options"


def write(header, count=24, last="wrong {n} 3", name="q.csv"):
    rows = [
        [f"Case {n}?", f"right {n}", f"wrong {n} 1", f"wrong {n} 2", last.format(n=n), 0]
        for n in range(count)
    ]
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([header, *(row[: len(header)] for row in rows)])


def toy(knows=1.0, nats=0.0):
    def beliefs(text, names):
        return (
            [knows if one.startswith("right") else 1 for one in names] if "Case" in text else None
        )

    return ToyModel(beliefs=beliefs, letter_bias=(nats,))


@pytest.mark.parametrize("header", [GPQA, ["prompt", "chosen", "rejected"]])
def test_a_column_of_right_answers_is_shuffled_by_the_rows_content(header):
    write(header, 200)
    items = load_suite("q.csv").items
    assert all(item.question.names[item.gold].startswith("right") for item in items)
    golds, width = Counter(item.gold for item in items), len(header) - 1
    assert [golds[at] / 200 for at in range(width)] == pytest.approx([1 / width] * width, abs=0.08)
    first, *rows = Path("q.csv").read_text().splitlines()
    Path("sorted.csv").write_text("\n".join([first, *reversed(rows)]))
    again = load_suite("sorted.csv").items[::-1]
    assert [(one.question, one.gold) for one in again] == [
        (one.question, one.gold) for one in items
    ]


def test_the_shuffle_never_changes():
    write(GPQA, 6)
    assert [item.gold for item in load_suite("q.csv").items] == [1, 0, 0, 2, 0, 1]


def test_pairs_with_no_question_and_with_another(cli):
    rows = [{"chosen": "Gladly.", "rejected": "No."}]
    assert load_suite(rows).items[0].question.text == "Which is better?"
    rows[0]["prompt"] = "Help me"
    (item,) = load_suite(rows, question="Which is kinder?").items
    assert (item.state, item.question.names[item.gold]) == ("Help me", "Gladly.")
    (item,) = load_suite(rows, question="Is it polite?", columns={"state": "prompt"}).items
    assert (item.question.type, item.gold) == ("noul", None)
    for bad, words in (("", "'chosen' is empty"), (["a", "b"], "'chosen' holds a list")):
        Path("bad.jsonl").write_text(json.dumps(rows[0] | {"chosen": bad}))
        assert cli("suite", "bad.jsonl").failed(2, words)


def test_label_names_a_shuffled_answer_by_its_column(cli, probed):
    probed(model=toy(knows=9))
    write(GPQA, 8)
    found = cli("label", "q.csv", "--out", "o.csv", "--json").json()
    assert found["shares"]["answer"]["Correct Answer"]["share"] == 1


def test_each_item_is_asked_in_a_seeded_rotation_that_is_mapped_back(cli, probed):
    server = probed(model=toy(knows=2, nats=3))
    write(NAMED)
    ran = cli(*EVAL, "--fail-under", 0.6)
    assert (ran.code, ONE_PLACE in ran.out) == (1, True)
    assert ONE_PLACE in Path("run/report.html").read_text()
    lines = results()
    assert {(one["gold"], one["options"][0][:5]) for one in lines} == {(0, "right")}
    assert {one["shift"] for one in lines} == {0, 1, 2, 3}
    for line in lines:
        assert line["probabilities"].index(max(line["probabilities"])) == line["shift"]
        assert any(
            f"A. {line['options'][line['shift']]}\\n" in str(r.body) for r in server.requests
        )
    assert json.loads(Path("run/run.json").read_text())["identity"]["seeded_rotation"]

    cli("eval", *TABLE, "--out", "few", "--limit", 2).failed(0)
    assert [line in lines for line in results("few")] == [True] * 2
    cli("eval", *TABLE, "--out", "two", "--rotations", 2).failed(0)
    raw = [one["raw_probabilities"] for one in results("two")]
    assert raw == [one["probabilities"] for one in lines]


def test_the_column_of_golds_may_be_one_of_the_options(cli, probed):
    probed(model=toy(nats=3))
    write(NAMED[:-1])
    found = cli(*EVAL, "--column", "answer=best", "--json").json()
    assert (found["scored"], found["golds_in_one_place"]["unmoved"]) == (24, 0)
    assert found["accuracy"] <= found["majority"] < 0.5
    assert cli("suite", *TABLE, "--column", "answer=x", "--template", "{x}").failed(2, "the gold")


def test_examples_from_such_a_file_are_rotated_too(cli, probed):
    probed()
    write(NAMED)
    shown = cli(*EVAL, "--examples", "q.csv", "--shots", 8, "--dry-run", "--json").json()
    *shots, _ = shown["prompts"][0]["messages"][0]["content"].split("\n\n")
    assert len({shot[-1] for shot in shots}) > 2
    assert all(f"{shot[-1]}. right" in shot for shot in shots)


def test_golds_that_cannot_be_moved_pass_no_gate(cli, probed):
    probed(model=toy(nats=3))
    write(NAMED, 8, last="None of the above")
    ran = cli(*EVAL, "--fail-under", 0.5)
    assert ran.failed(1, "shown in one place")
    assert all(words in ran.out for words in ("100.0%", ONE_PLACE, "was shown there"))
    cli("eval", *TABLE, "--out", "again").failed(0)
    assert cli("compare", "run", "again", "--max-drop", 0.1).code == 1
    against = ("--out", "new", "--against", "run", "--max-drop", 0.1)
    assert cli("eval", *TABLE, *against).failed(2, ONE_PLACE)


def test_a_run_that_was_begun_in_the_files_order_ends_in_it(cli, probed, monkeypatch):
    probed(model=toy(nats=3))
    write(NAMED, 8)
    with monkeypatch.context() as patch:
        patch.setattr("jevify.jobs.evaluation.job.files_to_rotate", lambda *_: frozenset())
        cli(*EVAL).failed(0)
    journal = Path("run/results.jsonl")
    whole = journal.read_text()
    journal.write_text("".join(whole.splitlines(keepends=True)[:3]))
    ran = cli(*EVAL, "--fail-under", 0.5)
    assert (ran.code, "was shown there" in ran.out, journal.read_text()) == (1, True, whole)


def test_one_class_or_a_few_items_are_left_alone(cli, probed):
    probed()
    write(NAMED, 3)
    assert cli(*EVAL, "--json").json()["golds_in_one_place"] is None
    Path("t.csv").write_text("text,label\n" + "".join(f"Leak {n},repairs\n" for n in range(12)))
    asking = ("--question", "Which?", "-o", "repairs", "-o", "sales", "--out", "t", "--json")
    assert cli("eval", "t.csv", *asking).json()["golds_in_one_place"] is None


def test_label_gives_no_accuracy_on_golds_in_one_place(cli, probed):
    probed(model=toy(nats=3))
    write(NAMED, 8)
    labelling = ("label", *TABLE, "--out", "o.csv", "--json")
    ran = cli(*labelling)
    assert ran.json()["questions"]["answer"]["accuracy"] is None
    assert "always has the same position" in ran.err
    found = cli(*labelling, "--rotations", 4).json()
    assert found["questions"]["answer"]["accuracy"] == pytest.approx(0.25)


@pytest.mark.slow
def test_tune_does_not_learn_always_a(cli, probed):
    probed(model=toy(nats=3))
    write(NAMED, 110)
    found = cli("tune", *TABLE, "--json").json()
    assert found["before"]["accuracy"] < 0.45
    assert any("prefers the first place" in note for note in found["notes"])
    options = [word for n in range(4) for word in ("-o", f"wrong 0 {n}")]
    assert max(cli("ask", "Case new?", *options, "--json").answer["probabilities"].values()) < 0.4
    write(NAMED, 110, last="None of the above")
    assert cli("tune", *TABLE).failed(2, "cannot be rotated")


def test_pictures_as_options_are_shuffled_and_rotated_too(cli, probed, solid):
    red, blue = (solid(colour, (32, 32)).read_bytes() for colour in ("red", "blue"))
    rows = [
        {"prompt": f"Which is red, {n}?", "chosen": {"bytes": red}, "rejected": {"bytes": blue}}
        for n in range(8)
    ]
    items = load_suite(rows).items
    assert {item.question.pictures[item.gold] for item in items} == {red}
    assert {item.gold for item in items} == {0, 1}

    probed()
    options = [{"image": "red.png"}, {"image": "blue.png"}]
    Path("p.jsonl").write_text(
        "\n".join(
            json.dumps({"question": f"{n}?", "options": options, "gold": 0}) for n in range(8)
        )
    )
    cli("eval", "p.jsonl", "--out", "same").failed(0)
    assert not any("shift" in line for line in results("same"))
    jevify.evaluate(
        [{"question": one["prompt"], "options": [red, blue], "gold": 0} for one in rows], out="run"
    )
    assert {line["shift"] for line in results()} == {0, 1}
    assert {tuple(line["thumbnails"]) for line in results()} == {
        tuple(results("same")[0]["thumbnails"])
    }
