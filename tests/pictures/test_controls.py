"""`eval --controls` shows whether the model used its pictures, its passage and the order."""

import json
from itertools import groupby
from pathlib import Path
from random import Random

import pytest

import jevify
from jevify.fake import ToyModel
from tests.pictures.showing import prompts, save, suite, written

HUES = ["red", "green", "blue", "yellow"]


def looking(count=40, question="What is the colour in case {}?"):
    golds = Random(1).choices(range(4), k=count)
    paths = save(*(HUES[gold] for gold in golds))
    return [
        {"question": question.format(at), "options": HUES, "images": [path], "gold": gold}
        for at, (gold, path) in enumerate(zip(golds, paths, strict=True))
    ]


def controls(cli, file, *flags):
    return cli("eval", file, "--out", "run", "--controls", "--json", *flags).json()["controls"]


def test_a_model_that_looks_falls_to_chance_and_nothing_is_asked_twice(cli, probed):
    server, file = probed(), suite(*looking())
    found = controls(cli, file)
    for name in ("blind", "shuffled"):
        assert found[name]["accuracy"] < 0.4
        assert found[name]["difference"] == pytest.approx(1 - found[name]["accuracy"])
        assert 0.4 < found[name]["interval"][0] < found[name]["difference"]
    assert found["order"]["accuracy_all_orders"] == 1
    assert found["order"]["by_position"] == pytest.approx([0.25] * 4, abs=0.01)
    # The order of the file is asked once, for the run and for its control.
    assert sum(" in case " in json.dumps(one.body) for one in server.requests) == 40 * 6
    server.requests.clear()
    assert controls(cli, file) == found == cli("report", "run", "--json").json()["controls"]
    assert not prompts(server, " in case ")
    shuffled = cli("explain", "run/controls/shuffled", "1", "--json").json()
    assert shuffled["images"] not in ([], cli("explain", "run", "1", "--json").json()["images"])
    assert "This is the blind control" in cli("report", "run/controls/blind").out
    said = " ".join(cli("report", "run").out.split())
    assert "So the model uses the pictures. Without the pictures, it does not clearly beat" in said
    assert "own pictures, and 0." in Path("run/report.html").read_text()


def test_a_text_that_gives_the_answer_away_is_named(cli, probed):
    def by_the_last_word(text, options):
        return (
            {text.split()[-1][:-1]: 1} if text.startswith("Is ") and "yellow" in options else None
        )

    probed(model=ToyModel(beliefs=by_the_last_word))
    rows = [
        row | {"question": f"Is {at} {HUES[row['gold']]}?"} for at, row in enumerate(looking(20))
    ]
    assert controls(cli, suite(*rows))["blind"]["sentence"].startswith(
        "Accuracy is 1.00 with the pictures, and 1.00 without. The difference is 0.00 (95% "
        "interval -0.13 to 0.13). So the model barely uses the pictures. Even without the "
        "pictures, it beats guessing"
    )


def test_a_passage_takes_the_place_of_a_picture(cli, probed):
    server = probed()
    rows = [{"state": f"Text {n % 2}.", "question": f"Q{n}?"} for n in range(3)]
    rows.append({"question": "Q3?"})
    file = suite(*(row | {"options": ["up", "down"], "gold": 0} for row in rows))
    found = controls(cli, file)
    assert [found[name]["items"] for name in ("blind", "shuffled", "order")] == [4, 3, 4]
    asked = {text.partition("Options:")[0].strip() for text in prompts(server, "Options: up, down")}
    both = {f"Text {text}.\n\nQ{n}?" for text in (0, 1) for n in range(3)}
    assert asked == {*both, "Q0?", "Q1?", "Q2?", "Q3?", ""}


def test_the_order_control_names_a_preference(cli, probed):
    probed(model=ToyModel(letter_bias=[6]))
    rows = [
        {"question": f"Q{n}?", "options": ["a b", "c d", "e f"], "gold": n % 3} for n in range(9)
    ]
    found = controls(cli, suite(*rows))
    assert set(found) == {"blind", "order"}
    assert found["order"]["accuracy_all_orders"] == 0
    assert found["order"]["by_position"][0] > 0.9
    assert "prefers the first place" in found["order"]["sentence"]


def test_controls_are_added_to_a_finished_run_and_shards_merge(cli, probed):
    server, file = probed(), suite(*looking(8))
    trial = cli("eval", file, "--controls", "--trial", 2, "--out", "t", "--json").json()["trial"]
    assert (trial["rows"], trial["asked"]) == (8, 2)
    cli("eval", file, "--out", "run").failed(0)
    stored = Path("run/results.jsonl").read_text()
    whole = controls(cli, file)
    assert Path("run/results.jsonl").read_text() == stored
    for part in (1, 2):
        cli("eval", file, "--controls", "--shard", f"{part}/2", "--out", f"s{part}").failed(0)
    merged = cli("report", "s1", "s2", "--json").json()["controls"]
    assert [one["sentence"] for one in merged.values()] == [o["sentence"] for o in whole.values()]
    lines = Path("run/controls/blind/results.jsonl").read_text().splitlines(keepends=True)
    Path("run/controls/blind/results.jsonl").write_text("".join(lines[:5]))
    assert "has no answer for 3 items" in " ".join(cli("report", "run").out.split())
    server.requests.clear()
    assert controls(cli, file) == whole
    assert len(prompts(server, " in case ")) == 3


def test_each_picture_is_prepared_once_and_its_requests_go_together(probed, monkeypatch):
    from jevify.session import pictures

    server, rows, loaded = probed(), looking(24), []
    load = pictures.load_image
    monkeypatch.setattr(pictures, "load_image", lambda *args: loaded.append(1) or load(*args))
    monkeypatch.setattr(pictures, "_BYTES_KEPT", 0)
    again = [row | {"question": f"And {row['question']}"} for row in rows]
    jevify.evaluate(suite(*rows, *again), controls=True, rotations=2, concurrency=1)
    assert len(loaded) == 24
    contents = (one.body["messages"][0]["content"] for one in server.requests)
    urls = [own[0] for own in contents if isinstance(own, list) and " case " in written(own)]
    assert len(list(groupby(urls))) == 24


def test_controls_need_golds(cli, probed):
    probed()
    file = suite({"question": "Q?", "options": ["a", "b"]})
    assert cli("eval", file, "--controls", "--out", "run").failed(2, "--controls needs gold")


def test_a_few_items_show_nothing_and_no_file_is_named(cli, probed):
    server, options = probed(), save("red", "blue")
    recipe = Path("jevify.yaml")
    recipe.write_text(recipe.read_text().replace("labels: auto", "labels: words"))
    found = controls(cli, suite({"question": "Which is red?", "options": options, "gold": 0}))
    assert "too few items to tell" in found["blind"]["sentence"]
    assert "shuffled" not in found
    assert prompts(server, "A. (no picture)")
    assert not prompts(server, "secret")
