import json
import re
from collections import Counter
from pathlib import Path

import pytest

import jevify
from jevify.jobs.tuning.validation import UNTUNED
from jevify.pipeline.examples import FewShot
from jevify.recipe.storage import save_fit
from jevify.suites import load_suite
from tests.evaluation.suites import results, write_suite


def test_each_file_is_sampled_as_if_it_stood_alone(cli, probed):
    probed()
    for name, count in (("a.jsonl", 40), ("b.jsonl", 9), ("c.jsonl", 2)):
        write_suite(count, name, state=name)
    command = ("eval", "a.jsonl", "b.jsonl", "c.jsonl", "--limit", 4, "--per-file", "--json")
    found = cli(*command, "--out", "run").json()
    assert [one["scored"] for one in found["by_file"]] == [4, 4, 2]
    assert (found["selection"]["rows"], found["selection"]["of"]) == (10, 51)
    alone = [one.question for one in jevify.evaluate("b.jsonl", limit=4).results]
    assert [one["question"] for one in results()[4:8]] == alone
    assert cli(*command, "--out", "run").json() == found
    assert cli("eval", "a.jsonl", "--per-file", "--out", "x").failed(2, "needs --limit")


def test_examples_cover_the_classes_of_a_sorted_file(cli, probed):
    probed()
    teams = ["billing"] * 30 + ["repairs"] * 5 + ["lettings"] * 2
    rows = "".join(f"Solved {at},{team}\n" for at, team in enumerate(teams))
    Path("solved.csv").write_text("text,label\n" + rows)
    Path("new.csv").write_text("text,label\nThe tap drips,repairs\n")

    def shown(*flags):
        command = ("eval", "new.csv", "--question", "Which team?", "--examples", "solved.csv")
        plan = cli(*command, "--dry-run", "--json", *flags).json()
        return list(map(int, re.findall(r"Solved (\d+)", json.dumps(plan["prompts"][0]))))

    assert set(Counter(teams[at] for at in shown("--shots", 6)).values()) == {2}
    assert shown() == shown() != shown("--seed", 1)
    assert shown("--shots", 37) == list(range(37))


def test_a_tuning_keeps_the_examples_that_it_was_fitted_with(cli, probed):
    probed()
    write_suite(2)
    write_suite(9, "solved.jsonl", state="Solved")
    lines = sorted(
        Path("solved.jsonl").read_text().splitlines(), key=lambda line: json.loads(line)["gold"]
    )
    Path("solved.jsonl").write_text("\n".join(lines))
    first = FewShot(load_suite("solved.jsonl").items, ["answer"], 3, False, None, by_class=False)
    save_fit(Path("jevify.yaml"), UNTUNED.but(examples=first.digest), pytest.fail)
    ran = cli("eval", "suite.jsonl", "--examples", "solved.jsonl", "--shots", 3, "--dry-run")
    assert ran.failed(0, "the examples that it was tuned with")
    assert set(re.findall(r"Answer: (\w+)", ran.out)) == {"red"}
