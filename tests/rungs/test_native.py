"""A server's own decision route: used only on request or as a last resort, and never in silence."""

import json
from pathlib import Path

import httpx
import pytest
import respx

import jevify
from jevify import Question
from jevify.fake import ToyModel

STATE = "The boiler drips."
QUESTIONS = {
    "noul": Question.noul("Is it urgent?", yes="Water is escaping"),
    "choice": Question.choice("Who goes?", {"plumber": "Pipes", "roofer": None, "nobody": None}),
    "score": Question.score("How soon?", ["later", "this week", "today"]),
}


@pytest.mark.parametrize(
    ("dialect", "form"),
    [
        ("colibri", "systemone"),
        ("colibri-inkling", "systemone"),
        ("sglang", "decisions_by_id"),
        ("openai", "decisions"),
    ],
)
def test_each_shape_gives_the_truth_in_one_request(cli, probed, dialect, form):
    server = probed(dialect, "--rung", "native", model=ToyModel(name="luna"))
    assert server.record_made["rungs"]["native"]["form"] == form
    with jevify.Client() as client:
        response = client.ask(QUESTIONS | {"noul": Question.noul("Is it urgent?")}, STATE)
        assert (response.requests, len(server.requests)) == (3, 3 + 3)
        for answer in response.answers.values():
            asked = answer.question
            truth = server.model.truth(f"{STATE}\n\n{asked.instructions}", asked.names)
            assert answer.values == pytest.approx(list(truth.values()), abs=1e-5)
            assert (answer.rung, "cannot verify" in answer.warnings[0]) == ("native", True)
            assert answer.label_mass == (pytest.approx(0.98) if dialect == "sglang" else None)
        client.ask(QUESTIONS)
    sent = json.dumps([request.body for request in server.requests])
    assert "Water is escaping" in sent
    assert "Pipes" in sent


def test_it_is_chosen_only_where_nothing_else_is_proven(cli, probed):
    assert probed("colibri").record_made["rungs"]["native"]["reason"] == "not needed"
    Path("jevify.yaml").unlink()
    assert "No other rung could be proven" in probed("colibri-inkling").record_made["notes"][0]
    ran = cli("ask", "Is it urgent?")
    assert ran.out.splitlines()[-1] == "  read by native"
    assert "cannot verify" in ran.err


@pytest.mark.parametrize(("dialect", "sees"), [("colibri", False), ("sglang", True)])
def test_images_are_proven_as_on_any_rung(cli, probed, solid, dialect, sees):
    probed(dialect, "--rung", "native")
    ran = cli("ask", "What colour?", "-o", "red", "-o", "blue", "-i", solid("blue"), "--json")
    assert ran.answer["choice"] == "blue" if sees else ran.failed(2, "does not follow the picture")


def test_a_run_says_so_and_notices_other_weights(cli, probed):
    server = probed("colibri-inkling")
    Path("s.csv").write_text("question,A,B,answer\nUp?,yes,no,A\nDown?,yes,no,B\n")
    ran = cli("eval", "s.csv", "--out", "run")
    assert "cannot verify" in ran.out + ran.err
    assert "cannot verify" in Path("run/report.html").read_text()
    assert "worded by the server" in cli("eval", "s.csv", "--dry-run").out
    assert cli("eval", "s.csv", "--out", "b", "--examples", "s.csv").failed(2, "words the prompt")
    assert cli("ask", "--prompt", "guard", "--state", "Hi").failed(2, "words the prompt")
    server.restart(ToyModel(seed=3))
    assert cli("probe", "--check").failed(4, "Other weights")


def test_a_system_message_is_not_dropped_for_it(cli, start):
    endpoint = {"url": start("colibri-inkling").url}
    Path("jevify.yaml").write_text(json.dumps({"endpoint": endpoint, "prompt": {"system": "Hi"}}))
    assert cli("probe").failed(3, "cannot take a system message")


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ({"probabilities": {"red": 0.9, "blue": 0.9}}, "no distribution"),
        ({"probabilities": {"red": "NaN", "blue": 0.5}}, "no distribution"),
        ({"probabilities": {"red": 0.5, "green": 0.5}}, "shape"),
        ({"type": "refusal"}, "shape"),
    ],
)
def test_an_answer_that_does_not_fit_the_question_fails(cli, probed, answer, words):
    server = probed("colibri-inkling")
    with respx.mock:
        reply = httpx.Response(200, json={"answers": {"answer": answer}})
        respx.post(f"{server.url}/systemone").mock(reply)
        assert cli("ask", "Which?", "-o", "red", "-o", "blue").failed(4, words)
