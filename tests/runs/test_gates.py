import json
from pathlib import Path

import pytest

import jevify
from tests.runs.run_builders import answered, failed, saved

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
    assert cli("compare", run("a", 0), "b", "--max-drop", 0.1).failed(1, "cannot vouch")


def test_a_gate_does_not_pass_on_a_part_of_the_first_run(cli):
    whole, part = run("whole", 0), run("part", 0, count=5)
    assert cli("compare", whole, part, "--max-drop", 0.1).failed(1, "95 items that this one lacks")
    assert cli("compare", part, whole, "--max-drop", 0.1).failed(0, "Every gate is passed")


def test_answers_that_say_little_get_a_caution(cli):
    saved(Path("a"), [answered(at, at % 2, RIGHT if at % 2 else WRONG) for at in range(10)])
    saved(Path("b"), [answered(at, at % 2, label_mass=0.1) for at in range(10)])
    low, alike = jevify.compare("a", "b").cautions
    assert low.startswith("b: Low label mass")
    assert alike.startswith("b: Every answer is")
    assert cli("compare", "a", "b", "--json").failed(0, low, alike)


def test_another_prefill_is_shown_with_its_fix(cli):
    for name, prefill in (("a", ""), ("b", "Answer:")):
        saved(Path(name), [answered(0)], identity={"probe.prefill": prefill})
    assert cli("compare", "a", "b", "--json").failed(0, "('' in A, 'Answer:' in B)", "--from")


def test_agreement_needs_no_gold(cli):
    a, b = run("a", 0, gold=None), run("b", 63, gold=None)
    assert cli("compare", a, b, "--min-agreement", 0.9).failed(1, "0.370 of the answers agree")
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
