import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jevify
from jevify.fake.dialects import DIALECTS
from jevify.runs import compare
from jevify.runs.gates import Gates
from jevify.runs.stopping import BaselineItem, EarlyVerdict
from tests.evaluation.suites import results, write_suite
from tests.runs.run_builders import answered, run_of, saved

WHOLE = ("eval", "suite.jsonl", "--json", "--out")
GATE = (*WHOLE, "new", "--against", "base", "--max-drop", 0.1)


def change_baseline(change):
    lines = [json.dumps(change(result)) + "\n" for result in results("base")]
    Path("base/results.jsonl").write_text("".join(lines))


@pytest.fixture
def server(cli, probed):
    fake = probed()
    write_suite(100)
    cli(*WHOLE, "base").failed(0)
    fake.requests.clear()
    return fake


def test_an_unchanged_model_passes_early_and_can_be_finished(cli, server):
    found = cli(*GATE).json()
    gate, asked = found["gate"], [result["id"] for result in results("new")]
    assert (gate["verdict"], gate["items_asked"], gate["items"]) == ("pass", len(asked), 100)
    assert len(asked) < 100 and asked != [f"i{n}" for n in range(len(asked))]
    assert found["partial"] and (found["accuracy"], found["by_file"]) == (None, [])
    assert json.loads(Path("new/run.json").read_text())["gate"]["partial"]
    assert cli(*GATE).json() == found == cli("report", "new", "--json").json()
    shown = cli("report", "new").out
    assert "partial" in shown and "Accuracy" not in shown
    assert cli("compare", "base", "new", "--json").json()["difference"] is None
    assert cli("compare", "base", "new", "--max-drop", 0.1).failed(1, "cannot pass")

    server.requests.clear()
    finished = cli(*WHOLE, "new").json()
    assert str(server.requests).count("Which is ") == 100 - len(asked)
    assert finished == cli("report", "base", "--json").json()


@pytest.mark.slow
def test_a_worse_model_fails_early(cli, server):
    change_baseline(
        lambda one: one | {"probabilities": [float(at == one["gold"]) for at in range(3)]}
    )
    ran = cli(*GATE)
    assert ran.failed(1, "is more than 0.1 below that of base")
    assert json.loads(ran.out)["gate"]["items_asked"] < 100
    assert jevify.evaluate("suite.jsonl", against="base", max_drop=0.1).passed is False


@pytest.mark.slow
def test_replicas_ask_the_same_items(cli, server, start):
    alone, other = cli(*GATE).json()["gate"], start("openai")
    urls = ("--url", server.url, "--url", other.url)
    assert cli(*WHOLE, "both", *GATE[5:], *urls).json()["gate"] == alone
    assert [one["id"] for one in results("both")] == [one["id"] for one in results("new")]
    assert "Which is " in str(other.requests)


@pytest.mark.slow
def test_a_failed_item_keeps_the_gate_from_passing(cli, probed, monkeypatch):
    probed()
    write_suite(100)
    text = Path("suite.jsonl").read_text()
    Path("suite.jsonl").write_text(text.replace("Which is 9", "word " * 1000))
    cli(*WHOLE, "base").failed(0)
    with monkeypatch.context() as patch:
        patch.setattr(DIALECTS["openai"], "context", 900)
        ran = cli(*GATE)
    assert ran.failed(1, "failed, so the gate cannot pass")
    assert json.loads(ran.out)["gate"]["verdict"] == "fail"
    assert cli(*GATE).json()["gate"]["verdict"] == "pass"


@pytest.mark.slow
def test_another_model_in_mid_run_leaves_no_verdict(cli, server):
    server.after(20, lambda: setattr(server, "faults", ["other-weights"]))
    assert cli(*GATE).code == 4
    assert json.loads(Path("new/run.json").read_text())["gate"]["verdict"] is None


@pytest.mark.slow
def test_a_stored_verdict_does_not_speak_for_a_server_that_is_off(cli, server):
    cli(*GATE).failed(0)
    server.stop()
    assert cli(*GATE).code == 3


@pytest.mark.parametrize(
    ("flags", "change", "cause"),
    [
        (("--limit", 2), None, "holds other items. It has 4, and this run has 2"),
        (("--rotations", 3), None, "another prompt than this run (B). They differ in: rotations"),
        (("--template", "Say: {question}"), None, "the wording of every question"),
        ((), lambda one: one | {"labels": "letters"}, "the labels of 4 items"),
        ((), lambda one: one | {"error": "503"}, "has 4 failed items"),
        ((), lambda one: one | {"id": "i0"}, "still has to ask 3 items"),
        (("--pack",), None, "--pack does not go with"),
    ],
)
def test_a_baseline_that_cannot_serve_is_named_before_anything_is_asked(
    cli, probed, flags, change, cause
):
    server = probed()
    write_suite(4)
    cli(*WHOLE, "base").failed(0)
    server.requests.clear()
    if change:
        change_baseline(change)
    assert cli(*GATE, *flags).failed(2, cause)
    assert not server.requests and not Path("new").exists()


def test_the_baseline_is_not_written_to(cli, probed):
    probed()
    saved(Path("base"), [answered(0)])
    assert cli(*WHOLE, "base", *GATE[5:]).failed(2, "base is the baseline")


def early_verdict(before, after, files, lots):
    order = [BaselineItem(str(at), one, str(at % files), at) for at, one in enumerate(before)]
    lots.shuffle(order)
    early, known = EarlyVerdict(order, 0.02), {}
    while wanted := early.wanted(known):
        known |= {id: after[int(id)] for id in wanted}
    return early


@pytest.mark.parametrize(("lost", "verdict"), [(30, "pass"), (31, "fail")])
def test_on_the_line_the_verdict_is_the_whole_runs_95_times_in_100(lost, verdict):
    before, lots = [1] * 400 + [0] * 100, random.Random(0)
    after = [0] * lost + [1] * (420 - lost) + [0] * 80
    assert sum(early_verdict(before, after, 1, lots).verdict == verdict for _ in range(100)) >= 95


@given(st.lists(st.tuples(*[st.sampled_from([0, 0.5, 1])] * 2), min_size=1), st.integers(1, 4))
def test_a_suite_of_one_round_is_asked_whole(credits, files):
    before, after = zip(*credits[:32], strict=True)
    early = early_verdict(before, after, files, random.Random(0))
    assert early.items_used == len(before)
    assert early.verdict == "fail" or sum(after) >= sum(before) - 0.02 * len(before)


def test_a_file_that_falls_is_found_although_another_rises():
    before = [float(at % 2 == 0 or at % 4 == 1) for at in range(2000)]
    after = [float(at % 2 == 1 or at % 4 == 0) for at in range(2000)]
    early = early_verdict(before, after, 2, random.Random(0))
    assert (early.verdict, early.failed_file) == ("fail", "0") and early.items_used < 200


@pytest.mark.parametrize("seed", range(8))
def test_with_every_answer_the_verdict_is_that_of_compare(seed):
    lots = random.Random(seed)
    before = [float(lots.random() < 0.7) for _ in range(120)]
    after = [float(lots.random() < (0.2, 0.9, 0.95)[at % 3]) for at in range(120)]
    a, b = (
        run_of(answered(at, 0, (one, 1 - one), file=str(at % 3)) for at, one in enumerate(credits))
        for credits in (before, after if seed % 2 else before[::-1])
    )
    early = EarlyVerdict([BaselineItem(x.id, x.correct, x.file, x.id) for x in a.results], 0.02)
    assert not early.wanted({result.id: result.correct for result in b.results})
    assert early.verdict == compare(a, b, Gates(0.02)).verdict


def test_a_trial_leaves_a_stopped_run_without_an_accuracy(cli, server):
    cli(*GATE).failed(0)
    cli(*WHOLE, "new", "--trial", 1).failed(0)
    assert cli("report", "new", "--json").json()["accuracy"] is None
    assert cli(*GATE, "--shard", "1/2").failed(2, "--shard does not go with")


def test_a_gate_that_asked_every_gold_leaves_a_whole_run(cli, probed):
    probed()
    items = write_suite(12)
    items[3]["gold"] = None
    Path("suite.jsonl").write_text("\n".join(map(json.dumps, items)))
    whole = cli(*WHOLE, "base").json()
    found = cli(*GATE).json()
    assert (found["gate"]["items_asked"], found["accuracy"]) == (12, whole["accuracy"])


def test_a_gate_stops_early_on_a_file_whose_golds_are_in_one_place(cli, probed):
    probed()
    items = [{"question": f"{n}?", "options": [f"a{n}", f"b{n}"], "gold": 0} for n in range(60)]
    Path("suite.jsonl").write_text("\n".join(map(json.dumps, items)))
    cli(*WHOLE, "base").failed(0)
    found = cli(*GATE[:-1], 0.3).json()
    assert (found["gate"]["verdict"], found["partial"], found["accuracy"]) == ("pass", True, None)


def test_once_every_item_is_answered_the_verdict_is_exact():
    """In this order the first rounds are lucky, and alone they would pass."""
    early = EarlyVerdict([BaselineItem(str(at), 1.0, "", at) for at in range(200)], 0.05)
    credits = {str(at): float(at < 150) for at in range(200) if at != 40}
    assert early.wanted(credits) == ["40"]
    assert (early.wanted(credits | {"40": 1.0}), early.verdict) == ([], "fail")
