"""--trial asks a few rows, keeps their answers, and projects what the whole job then costs."""

import json
import random
from pathlib import Path

import pytest

QUESTION = ("--question", "Which team?", "-o", "billing", "-o", "sales")
JOBS = {
    "label": ("label", "rows.csv", *QUESTION, "--out", "out.csv"),
    "eval": ("eval", "rows.csv", *QUESTION, "--out", "run"),
}


@pytest.fixture(autouse=True)
def rows():
    """Two long rows hold a third of the words, and every fourth row repeats another."""
    chance, texts = random.Random(0), []
    for number in range(90):
        words = 900 if number in (17, 71) else chance.randrange(3, 40)
        texts.append(f"Ticket {number}" + " is late" * (words // 2))
    Path("rows.csv").write_text("\n".join(["text", *texts, *texts[:30]]))


def spent(trace):
    lines = [json.loads(line) for line in Path(trace).read_text().splitlines()]
    asked = sum(line["why"] == "question" for line in lines)
    return asked, len(lines), sum(line["reply"]["usage"]["prompt_tokens"] for line in lines)


@pytest.mark.parametrize("job", JOBS)
def test_it_projects_the_job_and_keeps_its_answers(cli, probed, job):
    probed()
    trial = cli(*JOBS[job], "--trial", 10, "--json", "--trace", "first").json()["trial"]
    assert (trial["rows"], trial["asked"], spent("first")[0]) == (90, 10, 10)
    assert not any(map(Path.exists, map(Path, ("out.csv", "run/results.csv", "run/report.html"))))

    cli(*JOBS[job], "--trace", "rest").failed(0)
    # A run keeps answers by item, so three repeats of the trial's rows are asked again.
    assert spent("rest")[0] == {"label": 80, "eval": 83}[job]
    cli(*JOBS[job][:-1], "other.csv", "--trace", "whole").failed(0)
    _, requests, tokens = spent("whole")
    assert trial["requests"] == pytest.approx(requests, rel=0.05)
    assert trial["input_tokens"] == pytest.approx(tokens, rel=0.1)
    assert "nothing to project" in cli(*JOBS[job], "--trial", 10).out


@pytest.mark.parametrize(
    ("job", "flags"),
    [
        ("eval", ("--fail-under", 0)),
        ("eval", ("--dry-run",)),
        ("label", ("--escalate", "jevify.yaml")),
        ("label", ("--ray", "local")),
    ],
)
def test_what_it_cannot_project_is_refused(cli, job, flags):
    assert cli(*JOBS[job], "--trial", 10, *flags).failed(2, f"does not go with {flags[0]}")


def test_nothing_is_projected_from_failures_alone(cli, probed):
    server = probed()
    server.after(3, lambda: server.fail_next(400, 2))
    assert cli(*JOBS["label"], "--trial", 2).failed(3, "All 2 questions of the trial failed")
