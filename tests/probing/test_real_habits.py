"""What real servers do that their protocol does not promise. Each is found by a measurement."""

import json
import math
import re
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import pytest

import jevify
from jevify.fake import TEMPLATES, ToyModel
from jevify.fake.engine import FakeEngine
from tests.evaluation.suites import RUN, write_suite

pytestmark = pytest.mark.slow

WHICH = ("ask", "Which?", "-o", "red", "-o", "blue", "--json")
CITIES = ["東京", "Łódź", "café"]


def truth(model, options=("red", "blue")):
    return pytest.approx(model.truth("Which?", options), abs=1e-3)


def write_recipe(server, **prompt):
    Path("jevify.yaml").write_text(json.dumps({"endpoint": {"url": server.url}, "prompt": prompt}))


def cloze():
    rows = [{"question": "Which city?", "options": CITIES}]
    return jevify.evaluate(rows, method="cloze").results[0]


class TestAnAdapter:
    def test_a_route_that_reads_its_base_stays_unproven(self, cli, probed):
        server = probed("sglang", "--model", "toy:lora")
        assert "which model to use" in server.record_made["rungs"]["token_ids"]["reason"]
        assert cli(*WHICH).answer["probabilities"] == truth(ToyModel(seed=1))

    @pytest.mark.parametrize(("shift", "words"), [(0.1, "differ from"), (0, "no test prompt")])
    def test_even_one_that_is_close_to_its_base(self, cli, probed, monkeypatch, shift, words):
        def adapt(engine):
            # On the probe's questions it moves by `shift`, and on its own task by far more.
            own = {"beliefs": lambda text, options: [0.02, 0.98] if text == "Which?" else None}
            engine.model = replace(engine.model, letter_bias=[shift], **own)

        monkeypatch.setattr(FakeEngine, "use_other_weights", adapt)
        server = probed("sglang", "--model", "toy:lora", model=ToyModel())
        assert words in server.record_made["rungs"]["token_ids"]["reason"]
        assert cli(*WHICH).answer["probabilities"]["red"] < 0.03

    def test_a_misspelt_one_is_refused(self, cli, start):
        assert cli("probe", start("sglang").url, "--model", "toy:lroa").failed(3, "has no model")
        assert cli("probe", start("llama-server").url, "--model", "toy:a").failed(3, "has no model")


def test_late_prompt_rows_keep_the_cache(probed):
    server = probed("sglang")
    state, before = "The shop sold bread. " * 100, server.tokens_computed
    rows = [{"state": state, "question": "Which?", "options": ["courier", "shop", "support"]}]
    (result,) = jevify.evaluate(rows, method="cloze").results
    assert result.rung == "prompt_logprobs"
    assert server.tokens_computed - before < 0.6 * result.input_tokens


@pytest.mark.parametrize(
    ("dialect", "flags", "faults"),
    [
        ("sglang", [], []),
        ("sglang", ["--rung", "echo"], []),
        ("colibri", [], ["gpt2-pieces"]),
        ("together", [], []),
        ("fireworks", [], []),
    ],
)
def test_cloze_on_characters_that_come_as_bytes(probed, dialect, flags, faults):
    model = probed(dialect, "--mode", "raw", *flags, faults=faults).model
    start, expected = len(model.encode("Which city?").ids), []
    for prompt in (model.encode(f"Which city? {city}") for city in CITIES):
        pairs = zip(model.rows(prompt, start), prompt.ids[start:], strict=False)
        expected.append(sum(row.logprob(token) for row, token in pairs))
    assert cloze().logprobs == pytest.approx(expected, abs=1e-4)


def test_a_label_that_comes_as_bytes_is_never_missed_in_silence(cli, probed):
    model = ToyModel(lambda text, options: [0.6, 0.4] if text == "Which?" else None)
    write_recipe(server := probed("openai", model=model, faults=["gpt2-pieces"]), labels="words")
    cli("probe", server.url).failed(0)
    answer = cli("ask", "Which?", "-o", "東京", "-o", "red", "--json").answer
    assert abs(answer["probabilities"]["東京"] - 0.6) <= answer["x_error_bound"]


@pytest.mark.parametrize("dialect", ["together", "fireworks"])
def test_echo_on_chat_scores_a_reply_and_the_raw_route_a_text(cli, probed, dialect):
    assert probed(dialect).record_made["rungs"]["echo"].get("form", "chat").startswith("chat")
    assert cloze().rung == "echo"
    assert cli("likelihood", "--text", "The cat is red.", "--json").json()["tokens"] == 4


class TestSixteenBits:
    def test_the_loaded_model_is_picked_and_its_noise_is_shown(self, cli, probed):
        server = probed("mlx")
        assert server.record_made["rounding"] == 0.125
        answer = cli(*WHICH).answer
        off = abs(
            answer["probabilities"]["red"] - server.model.truth("Which?", ["red", "blue"])["red"]
        )
        assert 0 < off < answer["x_noise"] < 0.13
        assert "the server's noise ±0." in cli(*WHICH[:-1]).out

    def test_a_precise_server_gets_no_such_room(self, cli, probed):
        server = probed("openai")
        assert "x_noise" not in cli(*WHICH).answer
        server.faults = {"bfloat16"}
        assert cli(*WHICH).failed(4, "adds up to")


@pytest.mark.parametrize("dialect", ["openai", "tensorfold", "sglang"])
def test_a_system_message_must_reach_the_model(cli, start, dialect):
    write_recipe(server := start(dialect), system="Be strict.")
    assert "system" not in cli("probe", "--json").err
    server.faults = {"drops-system"}
    assert cli("probe", "--check").failed(4, "re-run the probe")
    assert cli("probe").failed(3, "(prompt.system) does not seem to reach the model")
    write_recipe(server)
    assert cli("probe", "--json").failed(0, "did not seem to reach the model")


@pytest.mark.parametrize("says_how_long", [True, False])
def test_fifteen_requests_a_minute(cli, start, monkeypatch, says_how_long):
    server = start("openai")
    # Time runs 100 times as fast.
    monkeypatch.setattr("jevify.wire.http.FIRST_BACKOFF", 0.2 / 100)
    monkeypatch.setattr("jevify.wire.failures.LONGEST_WAIT", 120 / 100)
    if not says_how_long:
        monkeypatch.setattr("jevify.wire.failures._retry_after", lambda headers: None)
    server.requests_a_minute, server.minute = 15, 60 / 100
    assert cli("probe", server.url).failed(0, "The server limits the rate (429: Rate limit")
    write_suite(40)
    ran = cli(*RUN, "--json")
    assert (ran.json()["scored"], "Waiting" in ran.err) == (40, True)


def test_a_header_that_names_another_deployment_brings_a_check_forward(probed):
    server = probed("openai")
    server.headers = {"x-litellm-model-id": "first"}
    with jevify.Client() as client:
        client.ask(jevify.Question.noul("Is it?"))
        server.model, server.headers = ToyModel(seed=4), {"x-litellm-model-id": "second"}
        with pytest.raises(jevify.DriftError):
            client.ask(jevify.Question.noul("Is it?"))


def test_azure_from_its_recipe(cli, start, monkeypatch):
    server = start("azure", api_key="the-key-of-azure")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", server.api_key)
    cli("probe", server.url, "--model", "toy", "--from", "azure").failed(0)
    assert cli(*WHICH).answer["probabilities"] == truth(server.model)
    assert server.api_key not in Path("jevify.yaml").read_text()


def test_a_servers_own_words_are_not_taken_for_a_flag(cli, start):
    assert cli("probe", start("dynamo-lost-batch").url).failed(3, "missing field `prompt`")


@pytest.mark.parametrize("dialect", ["llama-server", "tensorfold"])
def test_a_canary_survives_midnight_where_the_template_states_the_date(cli, probed, dialect):
    def on(day, swing):
        """A model whose mood swings with any date, by `swing` with the template's."""

        def beliefs(text, options):
            mood = swing + 0.25 * text.startswith("09") - 0.25 * text.startswith("23")
            weights = ToyModel().truth(re.sub(r"^\d\d \w+ \d+\n\n", "", text), options)
            return [p * math.exp(mood * (-1) ** at) for at, p in enumerate(weights.values())]

        chatml = TEMPLATES["chatml"]
        start = f"{chatml.system}Today Date: {day:%d %B %Y}{chatml.end}"
        return ToyModel(beliefs, template=replace(chatml, start=start), vision=False)

    server = probed(dialect, model=on(date.today(), 0))
    assert "today's date" in " ".join(server.record_made["notes"])
    server.model = on(date.today() + timedelta(40), 0.2)
    cli("probe", "--check").failed(0)
    recipe = Path("jevify.yaml")
    recipe.write_text(re.sub(r"  date_noise: .*\n", "", recipe.read_text()))
    assert cli("probe", "--check").failed(4, "a test question")
