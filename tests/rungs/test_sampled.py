"""An estimate's interval must hold the model's own probability, whatever samplers are on."""

from pathlib import Path

import pytest
import yaml

import jevify
from jevify.fake import ToyModel
from jevify.fake.dialects.colibri import Colibri16
from jevify.fake.engine import FakeEngine

pytestmark = pytest.mark.slow

SAMPLED = ("--rung", "sampled", "--allow-estimate")
WHICH = ("ask", "Which?", "-o", "red", "-o", "blue", "--json")


def proof_of(server):
    return server.record_made["rungs"]["sampled"]


def misses(server, options=("card", "card fee"), state="Ticket", count=20, samples=100):
    """How many of so many intervals miss the truth."""
    recipe = Path("jevify.yaml")
    recipe.write_text(recipe.read_text().replace("prompt:\n", f"prompt:\n  samples: {samples}\n"))
    question, missed = jevify.Question.choice("Which?", options), 0
    states = [f"{state} {number}" for number in range(count)]
    # Some tests edit the record, which a check would notice.
    with jevify.Client(check=False) as client:
        for text, response in zip(states, client.ask_many(question, states), strict=True):
            answer, truth = response["answer"], server.model.truth(f"{text}\n\nWhich?", options)
            missed += abs(answer.values[0] - truth[options[0]]) > answer.error_bound
    return missed


def without(server, *keys):
    """The recipe as it would be, had the probe not found these."""
    recipe = yaml.safe_load(Path("jevify.yaml").read_text())
    for key in keys:
        del recipe["probe"]["rungs"]["sampled"][key]
    Path("jevify.yaml").write_text(yaml.safe_dump(recipe).replace("  samples: ", "  #"))
    return server


def believing(share):
    return ToyModel(lambda text, options: [share, 1 - share] if "Which?" in text else None)


def test_estimates_come_only_when_allowed_and_show_their_interval(cli, probed, start):
    assert cli("probe", start(faults=["null-logprobs"]).url).failed(3, "--allow-estimate")
    server = probed("openai", "--allow-estimate", faults=["null-logprobs"])
    ran = cli(*WHICH)
    assert (ran.answer["x_rung"], ran.json()["usage"]["x_requests"]) == ("sampled", 4)
    assert 0.03 < ran.answer["x_error_bound"] < 0.11
    assert "(±0." in cli(*WHICH[:-1]).out
    assert misses(server) <= 3


def test_the_servers_default_samplers_are_switched_off(probed):
    server = probed("llama-server", *SAMPLED, model=believing(0.04))
    assert proof_of(server)["samplers"].items() >= {"top_k": 0, "min_p": 0}.items()
    assert not proof_of(server).keys() & {"cut", "padding"}
    assert misses(server, count=2, samples=600) == 0
    assert misses(without(server, "samplers"), count=2, samples=600) == 2


def test_each_server_gets_the_value_that_it_takes(probed):
    assert proof_of(probed("sglang", *SAMPLED))["samplers"]["top_k"] == -1


@pytest.mark.parametrize(("fault", "share"), [("stuck-min-p", 0.04), ("stuck-top-p", 0.07)])
def test_a_cut_that_cannot_be_switched_off_widens_the_interval(probed, fault, share):
    server = probed("openai", *SAMPLED, faults=[fault], model=believing(share))
    assert "may never sample unlikely tokens" in " ".join(server.record_made["notes"])
    assert misses(server, count=2, samples=400) == 0
    assert misses(without(server, "cut"), count=2, samples=400) == 2


@pytest.mark.parametrize(
    ("fault", "words"),
    [("fixed-sampling", "never vary"), ("stuck-temperature", "ignores the temperature")],
)
def test_draws_that_are_bent_beyond_repair_are_refused(cli, start, fault, words):
    assert cli("probe", start(faults=[fault]).url, *SAMPLED).failed(3, words)


@pytest.mark.parametrize(
    ("dialect", "faults"),
    [("openai", ["stuck-penalty"]), pytest.param("colibri-inkling", [], marks=pytest.mark.slow)],
)
def test_a_repetition_penalty_is_escaped(cli, probed, dialect, faults):
    server = probed(dialect, "--allow-estimate", "--rung", "sampled", faults=faults)
    assert "REP_PEN=1" in " ".join(server.record_made["notes"])
    Path("s.csv").write_text("question,A,B\nWhich?,red,blue\n")
    assert " . . . ." in cli("eval", "s.csv", "--dry-run").out
    assert cli("ask", "--prompt", "guard", "--state", "Hi").failed(2, "REP_PEN=1")
    named = {"options": ("red", "blue"), "state": "red", "count": 10}
    assert misses(server, **named) <= 2
    assert misses(without(server, "padding"), **named) >= 7


def confident(seed=0):
    """Sure of every test question, and in doubt only about the customer."""

    def beliefs(text, options):
        sure = [1 if at == seed % len(options) else 1e-4 for at in range(len(options))]
        return [0.43, 0.57] if "angry" in text else sure

    return ToyModel(beliefs, seed=seed)


def misses_the_customer(cli, bounds=1):
    state = "No\nno\nNo thanks, all is well."
    answer = cli("ask", "Is the customer angry?", "--state", state, "--no-check", "--json").answer
    return abs(answer["noul"] - 0.43) > bounds * answer["x_error_bound"]


@pytest.mark.parametrize(
    ("dialect", "faults", "penalty"),
    [("colibri-1.6", [], "found"), ("openai", ["stuck-penalty"], "found"), ("openai", [], "none")],
)
def test_a_confident_model_hides_no_penalty(cli, probed, dialect, faults, penalty):
    server = probed(dialect, *SAMPLED, faults=faults, model=confident())
    assert proof_of(server)["penalty"] == penalty
    assert not misses_the_customer(cli, bounds=1.5)  # One in twenty right answers misses by 1.
    if penalty == "found":
        without(server, "padding")
        assert misses_the_customer(cli)


@pytest.mark.nightly
def test_forty_probes_of_inkling_miss_no_more_than_chance_allows(cli, start):
    missed = 0
    for seed in range(40):
        server = start("colibri-1.6", model=confident(seed), seed=seed)
        cli("probe", server.url, *SAMPLED, "--force").failed(0)
        missed += misses_the_customer(cli)
        server.stop()
    assert missed <= 5  # More has a chance of 1.4%, with intervals of 95%.


def test_a_penalty_that_cannot_be_ruled_out_is_escaped(probed, monkeypatch):
    # With its label in one spelling and nothing else to say, no draw can show a penalty.
    monkeypatch.setattr("jevify.fake.engine._STUCK_SAMPLERS", {"stuck-min-p": {"top_k": 2}})
    server = probed("openai", *SAMPLED, faults=["stuck-min-p"], model=ToyModel(temperature=20))
    assert (proof_of(server)["penalty"], proof_of(server)["padding"]) == ("unknown", 300)
    assert "REP_PEN" not in " ".join(server.record_made["notes"])


def test_a_penalty_keeps_draws_from_following_the_models_own_reasoning(probed):
    thinking = {"model": ToyModel(thinking="switchable"), "faults": ["stuck-penalty"]}
    proof = proof_of(probed("openai", *SAMPLED, "--think-tokens", 64, **thinking))
    assert (proof.get("thinks"), proof["padding"]) == (None, 300)


def test_a_recipe_from_before_these_tests_must_be_probed_again(cli, probed):
    without(probed("openai", *SAMPLED), "penalty")
    assert cli(*WHICH).failed(2, "repetition penalty", "re-run the probe")
    assert cli("probe").code == cli(*WHICH).code == 0


def test_a_model_that_gives_no_label_gets_no_advice_about_the_server(cli, start, monkeypatch):
    def ends_at_once(self, prompt, row, job, random, generate=FakeEngine._generate):
        return generate(self, prompt, row, job, random) if job.is_chat else ([], "stop")

    monkeypatch.setattr(FakeEngine, "_generate", ends_at_once)
    server = start("colibri-1.6", model=ToyModel(lead_in="The answer is"))
    ran = cli("probe", server.url, "--allow-estimate")
    assert ran.failed(3, "does not continue a prefill", "it says 'The an", "writes nothing")
    assert "REP_PEN" not in ran.err and "Upgrade" not in ran.err


def test_an_engine_that_fails_on_a_long_prompt_is_tried_twice(cli, probed, monkeypatch):
    server = probed("colibri-1.6", *SAMPLED)
    monkeypatch.setattr(Colibri16, "context", 1500)
    assert cli(*WHICH, "--state", "word " * 1500).failed(3, "likely cause", "too long")
    assert [request.status for request in server.requests].count(500) == 2


def test_a_reply_that_ends_at_once_is_a_draw_with_no_label(cli, probed):
    server = probed("vllm", *SAMPLED, model=ToyModel(label_mass=0.5))
    answer = cli(*WHICH).answer
    assert answer["x_label_mass"] == pytest.approx(0.5, abs=0.15)
    server.faults = {"lost-batch"}
    assert cli(*WHICH).failed(4, "holds no token")


def test_a_batch_that_comes_back_short_is_not_used(cli, probed):
    assert "choices" not in proof_of(probed("vllm", *SAMPLED, faults=["batch-short"]))


def test_a_batch_that_falls_short_later_is_a_failed_read(cli, probed):
    probed("vllm", *SAMPLED).faults = {"batch-short"}
    assert cli(*WHICH).failed(4, "32 choices, and 31 came back")


@pytest.mark.nightly
def test_a_server_that_loses_its_last_batch_and_has_no_logprobs(probed):
    server = probed("dynamo-lost-batch", "--allow-estimate")
    assert "loses the last tokens" in " ".join(server.record_made["notes"])
    assert misses(server, count=4) <= 1
