"""`--nearest`, in `label` and in `eval`."""

import json
from pathlib import Path

import pytest

from jevify.fake import ToyModel
from tests.labelling.tables import command, prompts, read_rows, write_rows

GOODS = "bread milk coffee soap rice pepper eggs butter olive walnut fish figs".split()  # noqa: SIM905
FLAGS = ("--question", "Which aisle?", "--examples", "solved.csv", "--shots", 4, "--nearest")


@pytest.fixture
def server(probed):
    forms = ("I need {0}", "Where is {0} kept", "{0} please, {0}")
    write_rows([{"text": f.format(g), "class": g} for g in GOODS for f in forms], "solved.csv")
    return probed(
        model=ToyModel(lambda text, options: [1] * len(options) if "aisle" in text else None)
    )


def test_label_shows_neighbours_offers_their_classes_and_scores_the_vote(cli, server):
    write_rows([{"text": "Any walnut today"}, {"text": "I need soap"}])
    ran = cli(*command("in.csv", "out.csv", *FLAGS))
    assert [row["answer"] for row in read_rows()] == ["walnut", "soap"]
    (text,) = set(prompts(server, "Any walnut"))
    *shots, asked = text.split("\n\n")[:-1]
    classes = [shot.split("Answer: ")[1] for shot in shots]
    assert (classes[1:], asked) == (["walnut"] * 3, "Any walnut today")
    assert f"Options: {', '.join(sorted(set(classes)))}\n" in text
    assert all(text.count("I need soap") <= 1 for text in prompts(server, ""))
    figures = ran.json()["questions"]["answer"]["nearest"]
    assert (figures["rows"], figures["vote"] > figures["model"]) == (20, True)
    assert ran.failed(0, "beats the model", "1 of the 2 items are also among the examples")
    server.requests.clear()
    assert (cli(*command("in.csv", "out.csv", *FLAGS)).json()["asked"], len(server.requests)) == (
        0,
        3,
    )


@pytest.mark.slow
def test_eval_scores_all_the_classes_and_resumes(cli, server):
    write_rows([{"text": f"Any {good} today", "class": good} for good in GOODS[:-1]])
    with Path("in.csv").open("a") as file:
        file.write("Any walnut please,figs\r\n")
    run = ("eval", "in.csv", "--out", "run", *FLAGS)
    figures = cli(*run, "--json").json()
    nearest = figures["nearest"]
    assert figures["accuracy"] == nearest["vote"] == nearest["gold_offered"] == 11 / 12
    assert nearest["model"] < 0.7
    assert len(figures["by_class"]) == 12
    line = json.loads(Path("run/results.jsonl").read_text().splitlines()[0])
    assert (line["state"], len(line["probabilities"])) == ("Any bread today", 12)
    server.requests.clear()
    assert ("The vote alone" in cli(*run).out, len(server.requests)) == (True, 3)
    assert "The vote alone" in Path("run/report.html").read_text()
    assert cli(*run[:-1]).failed(2, "differs in: examples")


@pytest.mark.slow
def test_a_vote_that_knows_nothing_leaves_the_answer_to_the_model(cli, probed):
    probed(model=ToyModel(lambda text, _: [0.7, 0.3] if "urgent" in text else None))
    solved = [
        {"text": f"{good} {n}", "answer": ("yes", "no")[n % 2]} for good in GOODS for n in range(4)
    ]
    write_rows(solved, "solved.csv")
    write_rows([{"text": "bread 1 again"}])
    cli(*command(), "--examples", "solved.csv", "--nearest").json()
    assert float(read_rows()[0]["answer_probability"]) == pytest.approx(0.7, abs=0.02)


@pytest.mark.parametrize("job", ["label", "eval"])
def test_a_prompt_file_writes_the_nearest_examples_its_own_way(cli, server, job):
    answers = json.dumps({good: good for good in GOODS})
    Path("p.yaml").write_text(
        "messages: [{role: user, content: '{examples}{text}?'}]\n"
        f"example: '{{text}}={{answer}};'\nanswers: {answers}"
    )
    write_rows([{"text": "I need figs now"}])
    flags = ("--prompt", "p.yaml", "--examples", "solved.csv", "--shots", 1, "--dry-run", "--json")
    for more, first in ((["--nearest"], "I need figs=figs;"), ([], "I need bread=bread;")):
        (shown,) = cli(job, "in.csv", *flags, *more).json()["prompts"]
        assert shown["messages"][0]["content"] == f"{first}I need figs now?"
