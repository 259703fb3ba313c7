import json
import random
from pathlib import Path

import pytest

import jevify
from jevify.runs import compare
from jevify.runs.gates import Gates
from tests.runs.run_builders import answered, failed, run_of, saved

RIGHT, WRONG = (0.8, 0.2), (0.3, 0.7)


def run(name, wrong, gold=0, count=100):
    results = [answered(at, gold, WRONG if at < wrong else RIGHT) for at in range(count)]
    return saved(Path(name), results)


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ((), 0),
        (("--max-drop", 0.05), 0),
        (("--max-drop", 0.04), 1),
        (("--min-agreement", 0.95), 0),
        (("--min-agreement", 0.96), 1),
        (("--max-drop", 5), 2),
    ],
)
def test_the_gates(cli, flags, code):
    ran = cli("compare", run("a", 10), run("b", 15), *flags, "--json")
    assert (ran.code, "Gate missed" in ran.err) == (code, code == 1)
    assert code == 2 or json.loads(ran.out)["changed"] == 5


def test_a_gate_does_not_pass_on_the_items_that_were_left(cli):
    saved(Path("b"), [answered(0), *map(failed, range(1, 100))])
    assert cli("compare", run("a", 0), "b", "--max-drop", 0.1).failed(1, "cannot pass")


def test_a_gate_does_not_pass_on_a_part_of_the_first_run(cli):
    whole, part = run("whole", 0), run("part", 0, count=5)
    assert cli("compare", whole, part, "--max-drop", 0.1).failed(1, "95 items that this one lacks")
    assert cli("compare", part, whole, "--max-drop", 0.1).failed(0, "Every gate is passed")


def test_answers_that_say_little_get_a_caution(cli):
    saved(Path("a"), [answered(at, at % 2, RIGHT if at % 2 else WRONG) for at in range(10)])
    saved(Path("b"), [answered(at, at % 2, label_mass=0.1) for at in range(10)])
    low, alike = jevify.compare("a", "b").cautions
    assert low.startswith("b: On 100% of the items")
    assert alike.startswith("b: Every answer is")
    assert cli("compare", "a", "b", "--json").failed(0, low, alike)


@pytest.mark.parametrize("count", [12, 30, 78])
@pytest.mark.parametrize("gate", [{"max_drop": 0.02}, {"min_agreement": 0.97}])
def test_the_items_that_are_asked_for_decide_an_unchanged_model(count, gate):
    def compared(count):
        same = run_of([answered(at) for at in range(count)])
        return compare(same, same, Gates(**gate, confidence=0.95))

    needed = compared(count).items_needed
    assert (compared(needed).verdict, compared(needed * 3 // 4).verdict) == ("pass", "undecided")


def test_a_baseline_that_only_guesses_gets_a_caution():
    (caution,) = jevify.compare(run("a", 45), run("b", 45), max_drop=0.1).cautions
    assert caution.startswith("a does not clearly beat random guessing (0.50)")
    assert not jevify.compare(run("c", 35), "b", max_drop=0.1).cautions


def test_the_table_of_a_passed_gate_gives_its_limits_and_the_agreement(cli):
    gates = ("--max-drop", 0.05, "--min-agreement", 0.9)
    assert cli("compare", run("a", 10), run("b", 13), *gates, "--out", "table.md").code == 0
    table = Path("table.md").read_text()
    assert "no more than 0.05, and at least 90% of the answers stayed the same" in table
    assert "| 0.970 | pass |" in table
    assert table.partition("Items that became wrong")[2].count("\n| ") == 2 + 3


def test_another_prefill_is_shown_with_its_fix(cli):
    for name, prefill in (("a", ""), ("b", "Answer:")):
        saved(Path(name), [answered(0)], identity={"probe.prefill": prefill})
    assert cli("compare", "a", "b", "--json").failed(0, "('' in A, 'Answer:' in B)", "--from")


def test_agreement_needs_no_gold(cli):
    a, b = run("a", 0, gold=None), run("b", 63, gold=None)
    assert cli("compare", a, b, "--min-agreement", 0.9).failed(1, "answers that agree is 0.370")
    assert cli("compare", a, b, "--max-drop", 0.1).failed(2, "needs gold")


def test_three_runs_are_ranked_with_the_gaps_that_are_noise(cli):
    folders = run("f16", 12), run("q4", 50), run("q8", 10)
    standings = jevify.compare(*folders)
    assert [(one.folder, one.accuracy, one.is_gap_noise) for one in standings.runs[1:]] == [
        ("f16", 0.88, True),
        ("q4", 0.5, False),
    ]
    ran = cli("compare", *folders, "--max-drop", 0.1)
    assert ran.failed(1, "q4: Accuracy fell by 0.380")
    assert "-0.020 ~" in ran.out
    assert "q8 cannot be told from f16" in ran.out
    assert cli("compare", *folders, "--json").json() == standings.to_json()


def test_items_are_paired_by_content_and_not_by_row(cli, probed):
    def evaluate(out, tickets):
        Path("s.csv").write_text(
            "text,label\n" + "".join(f"{t},{len(t) % 2 == 0}\n" for t in tickets)
        )
        cli("eval", "s.csv", "--question", "Is it urgent?", "--out", out).failed(0)

    probed()
    tickets = ["The tap drips", "A tile slipped", "No heat today", "The door sticks"]
    evaluate("a", tickets)
    evaluate("sorted", ["A new one", *sorted(tickets)])
    evaluate("other", ["My card fails", "Please call me", "Where is Anna", "I want a refund"])
    found = cli("compare", "a", "sorted", "--json").json()
    assert (found["paired"], found["largest_shift"], found["b"]["unpaired"]) == (4, 0, 1)
    assert cli("compare", "a", "other").failed(2, "different suites")


def run_of_files(name, *wrong_in_each, size=100):
    results = [
        answered(f"{file}/{at}", 0, WRONG if at in wrong else RIGHT, file=f"{file}.csv")
        for file, wrong in enumerate(wrong_in_each)
        for at in range(size)
    ]
    return saved(Path(name), results)


def test_a_file_that_falls_fails_the_gate_although_another_rises(cli):
    a, b = run_of_files("a", range(15), range(50)), run_of_files("b", range(50), range(15))
    ran = cli("compare", a, b, "--max-drop", 0.02, "--json")
    assert ran.failed(1, "Accuracy on 0.csv fell by 0.350")
    found = json.loads(ran.out)
    assert (found["verdict"], found["difference"]) == ("fail", 0)
    assert [round(one["difference"], 2) for one in found["by_file"]] == [-0.35, 0.35]


def test_many_small_files_do_not_fail_by_chance():
    lots = random.Random(0)

    def drawn():
        rows = (WRONG if lots.random() < 0.3 else RIGHT for _ in range(50 * 10))
        return run_of(answered(at, 0, row, file=str(at % 50)) for at, row in enumerate(rows))

    found = [compare(drawn(), drawn(), Gates(0.02)) for _ in range(10)]
    assert all(min(one.difference for one in each.by_file) <= -0.3 for each in found)
    assert not [miss for each in found for miss in each.missed if miss.startswith("Accuracy on")]


@pytest.mark.parametrize(
    ("count", "wrong", "plain", "sure"),
    [
        (100, 10, "pass", "undecided"),
        (100, 13, "fail", "undecided"),
        (100, 30, "fail", "fail"),
        (400, 10, "pass", "pass"),
    ],
)
def test_the_verdict_says_what_it_is_about(cli, count, wrong, plain, sure):
    command = ("compare", run("a", 10, count=count), run("b", wrong, count=count), "--json")
    for verdict, flags in ((plain, ()), (sure, ("--confidence", 0.95))):
        ran = cli(*command, "--max-drop", 0.02, *flags)
        found = json.loads(ran.out)
        assert (found["verdict"], ran.code) == (verdict, verdict != "pass")
        assert (found["items_needed"] is not None) == (verdict == "undecided")
        assert (f"on these {count} items" in ran.err) == (not flags)
        assert ("can be luck" in ran.err) == ((verdict, sure) == ("pass", "undecided"))


@pytest.mark.parametrize("changed", [0, 5])
def test_the_items_needed_do_decide(changed):
    def sure(count):
        a, b = (
            run_of(
                answered(at, 0, WRONG if at % 50 == side and changed else RIGHT)
                for at in range(count)
            )
            for side in (0, 1)
        )
        return compare(a, b, Gates(0.02, confidence=0.95))

    needed = sure(100).items_needed
    assert (sure(round(needed * 0.8)).verdict, sure(round(needed * 1.2)).verdict) == (
        "undecided",
        "pass",
    )


def test_confidence_needs_a_gate(cli):
    a = run("a", 0)
    assert cli("compare", a, a, "--confidence", 0.95).failed(2, "Add --max-drop")
    assert cli("compare", a, a, "--max-drop", 0, "--confidence", 95).failed(2, "such as 0.95")
