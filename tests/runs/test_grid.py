import csv
import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from pytest import approx

import jevify
from tests.runs.run_builders import answered, saved

RIGHT, WRONG = (0.8, 0.2), (0.3, 0.7)
HOSTILE = "<img src=x> a|b\\|c\n# *d* _e_ `f` [g](http://h.example) @all &amp; ~~i~~"


def run(model, suite, wrong, folder=None, **manifest):
    results = [
        answered(at, 0, WRONG if at < wrong else RIGHT, question=f"{suite} {at}", file=suite)
        for at in range(40)
    ]
    about = {"model": model, "suite_digest": suite, "suite_files": (suite,)}
    return saved(Path(folder or f"{model}-{suite}"), results, **about | manifest)


@pytest.fixture
def folders():
    return run("big", "x", 4), run("big", "y", 8), run("small", "y", 28), run("small", "x", 4)


def test_models_and_suites_make_one_table(cli, folders):
    found = cli("compare", *folders, "--json", "--out", "grid.csv").json()
    assert found == jevify.compare(*folders).to_json()
    assert [(one["suite"], one["model"], one["accuracy"]) for one in found["grid"]] == [
        ("x", "big", 0.9),
        ("x", "small", 0.9),
        ("y", "big", 0.8),
        ("y", "small", 0.3),
    ]
    assert [one["difference"] for one in found["grid"]] == [0, 0, 0, -0.5]
    pair = jevify.compare(folders[1], folders[2])
    with Path("grid.csv").open(encoding="utf-8-sig") as file:
        *_, last = csv.DictReader(file)
    assert (float(last["difference_low"]), float(last["difference_high"])) == approx(pair.interval)
    assert "-0.500" in cli("compare", *folders).out


def test_a_grids_gate_needs_every_run(cli, folders):
    assert cli("compare", *folders, "--max-drop", 0.1).failed(1, "small-y: Accuracy fell by 0.500")
    assert cli("compare", *folders, "--max-drop", 0.6).failed(0, "Every gate is passed")
    ran = cli("compare", *folders[:2], folders[3], "--max-drop", 0.6, "--json")
    assert ran.failed(1, "small has no run of y")
    assert json.loads(ran.out)["verdict"] == "fail"


def test_weights_tell_two_models_of_one_name_apart():
    other = {"canaries": (0.5, 0.5)}
    a, b = run("m", "x", 4, "a"), run("m", "x", 8, "b", **other)
    found = jevify.compare(a, b, run("m", "y", 2, "c", **other), run("m", "y", 0, "d")).grid
    assert [(one.model, one.folder) for one in found[2:]] == [("m (a)", "d"), ("m (b)", "c")]


def test_a_history_is_in_the_order_of_the_dates(cli):
    days = {"late": "2026-03-01", "early": "2026-01-01", "middle": "2026-02-01"}
    folders = [run("m", "x", len(tag), tag, tag=tag, date=day) for tag, day in days.items()]
    found = cli("compare", *folders, "--history", "--json", "--out", "h.html").json()["history"]
    assert [(one["tag"], one["difference"]) for one in found] == [
        ("early", 0),
        ("middle", -0.025),
        ("late", 0.025),
    ]
    assert Path("h.html").read_text().count("<circle") == 3
    assert cli("compare", *folders, run("m", "y", 0), "--history").failed(2, "different suites")


def test_keys_that_every_run_contradicts_are_listed(cli):
    folders = run("a", "x", 2), run("b", "x", 5), run("c", "x", 3)
    keys = cli("compare", *folders, "--json").json()["doubtful_keys"]
    assert [(key["id"], key["gold"], key["answer"]) for key in keys] == [
        ("0", "option 0", "option 1"),
        ("1", "option 0", "option 1"),
    ]
    assert "Doubtful item" in cli("compare", *folders).out


def test_users_text_stays_text(cli):
    folders = [run(HOSTILE, HOSTILE, 3, name, tag=f"={name}") for name in "abc"]
    for name in ("out.md", "out.html", "out.csv"):
        cli("compare", *folders, "--max-drop", 0, "--out", name).failed(0)
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(Path("out.md").read_text())
    parts = [part for block in blocks for part in block.children or ()]
    assert {part.type for part in parts} == {"text", "strong_open", "strong_close"}
    assert " ".join(HOSTILE.split()) in [part.content.replace("\u200b", "") for part in parts]
    assert "<img" not in Path("out.html").read_text()
    assert ",'=a," in Path("out.csv").read_text()


def test_an_unknown_format_is_refused_and_a_persons_file_is_kept(cli, folders):
    assert cli("compare", *folders, "--out", "grid.pdf").failed(2, ".md, .csv or .html")
    Path("grid.md").write_text("My notes")
    assert cli("compare", *folders, "--out", "grid.md").failed(0, "grid.edited-1.md")
    assert Path("grid.edited-1.md").read_text() == "My notes"
