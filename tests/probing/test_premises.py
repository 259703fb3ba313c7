"""What every number rests on: one model answers, and our text reaches it whole."""

import json
import random
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import jevify
from jevify.core.errors import CutPromptError
from jevify.fake import TEMPLATES, ToyModel
from jevify.fake.dialects.base import Dialect
from jevify.fake.sampling import ListedRow

slow, nightly = pytest.mark.slow, pytest.mark.nightly
URGENT = jevify.Question.noul("Is it urgent?")


def outcomes(start, dialect, faults, provider=None):
    """The code of each of 20 seeded probes' failures, or None."""
    codes = []
    for seed in range(20):
        server = start(dialect, model=ToyModel(seed=seed), faults=faults, seed=seed)
        server.provider = provider
        try:
            jevify.probe(server.url, recipe=f"{seed}.yaml", images=False)
            codes.append(None)
        except jevify.ServerError as error:
            codes.append(error.code)
        server.stop()
    return codes


class TestOneModelAnswers:
    def test_two_hosts_are_named_with_how_to_pin_one(self, cli, start):
        server = start("openrouter", faults=["mixed-weights"])
        server.provider = "Alpha"
        ran = cli("probe", server.url)
        assert ran.failed(3, "provider 'Alpha' and", "'Alpha-fallback'", '"only": ["Alpha"]')
        assert not Path("jevify.yaml").exists()

    @slow
    @pytest.mark.parametrize("dialect", ["llama-server", "vllm", "tensorfold", "colibri-inkling"])
    def test_two_groups_with_no_names_are_not_called_noise(self, cli, start, dialect):
        ran = cli("probe", start(dialect, faults=["mixed-weights"]).url)
        assert ran.failed(3, "fall into two groups", "Pin one")

    def test_two_hosts_of_one_model_are_accepted(self, cli, start):
        server = start()
        for at in range(0, 100, 3):
            server.after(at, partial(setattr, server, "provider", f"Host {at % 2}"))
        assert cli("probe", server.url, "--json").json()["noise"] == 0

    def test_a_cache_of_replies_would_blind_every_check(self, cli, start, monkeypatch):
        def stored(self, body, *rest, answer=Dialect.answer):
            return answer(self, body, *rest) | {"id": f"reply-{hash(json.dumps(body.raw))}"}

        monkeypatch.setattr(Dialect, "answer", stored)
        assert cli("probe", start().url).failed(3, "a stored reply", "endpoint.headers")

    @slow
    def test_two_hosts_with_no_logprobs_are_refused(self, cli, start):
        server = start(faults=["mixed-weights", "null-logprobs"])
        server.provider = "Alpha"
        assert cli("probe", server.url, "--allow-estimate").failed(3, "'Alpha-fallback'", "Pin one")

    @slow
    @nightly
    @pytest.mark.parametrize(("dialect", "provider"), [("openai", None), ("openrouter", "Alpha")])
    def test_a_tenth_of_other_weights_is_refused(self, start, dialect, provider):
        assert outcomes(start, dialect, ["mixed-weights"], provider).count("several_models") >= 19

    @slow
    @nightly
    @pytest.mark.parametrize("nats", [0.01, 0.1, 0.4])
    def test_noise_is_not(self, start, monkeypatch, nats):
        def shaken(self, prompt, start, rows=ToyModel.rows):
            *others, last = rows(self, prompt, start)
            return [*others, ListedRow([(t, v + draw.gauss(0, nats)) for t, v in last.top(40)])]

        draw = random.Random(0)
        monkeypatch.setattr(ToyModel, "rows", shaken)
        assert outcomes(start, "openai", []).count("several_models") <= 1

    @slow
    @nightly
    @pytest.mark.parametrize("dialect", ["openai", "llama-server"])
    def test_nor_are_the_two_groups_of_a_cold_and_a_warm_cache(self, start, dialect):
        assert outcomes(start, dialect, ["cache-noise"]).count("several_models") <= 1


def reranker(instruction="Judge whether the document meets the query. " * 4):
    """Its template has words of its own, which make the prompt look long enough."""
    return ToyModel(template=replace(TEMPLATES["chatml"], start=instruction))


class TestOurTextArrives:
    @pytest.mark.parametrize(
        ("dialect", "model", "noise"),
        [
            ("llama-server", reranker(), []),
            ("llama-server", reranker(), ["noise"]),
            ("openai", reranker(""), []),
            pytest.param("openai", reranker(), ["cache-noise"], marks=slow),
            pytest.param("vllm", reranker(), ["noise"], marks=slow),
        ],
    )
    def test_a_template_that_drops_it_is_refused(self, cli, start, dialect, model, noise):
        ran = cli("probe", start(dialect, model=model, faults=["drops-user", *noise]).url)
        assert ran.failed(3, "No question reaches the model", "--prompt FILE")
        assert not Path("jevify.yaml").exists()

    def test_a_prompt_file_is_held_to_its_own_roles(self, cli, start):
        Path("own.yaml").write_text(
            "messages: [{role: user, content: 'Is {text} true? Answer yes or no.'}]\n"
            "answers: {'yes': ['yes'], 'no': ['no']}\n"
        )
        ran = cli(
            "probe", start(model=reranker(), faults=["drops-user"]).url, "--prompt", "own.yaml"
        )
        assert ran.failed(2, "own.yaml", "drops a user message")


class TestASummary:
    TURNS = (("user", "{text}"), ("assistant", "Noted."), ("user", "Is it so?\nAnswer yes or no."))

    def ask(self, cli, text):
        messages = [{"role": role, "content": said} for role, said in self.TURNS]
        answers = {"yes": ["yes"], "no": ["no"]}
        Path("own.json").write_text(json.dumps({"messages": messages, "answers": answers}))
        return cli("ask", "--prompt", "own.json", "--set", f"text={text}")

    @pytest.mark.parametrize("dialect", ["tensorfold", "openai"])
    def test_in_place_of_earlier_turns_fails_the_item(self, cli, probed, dialect):
        probed(dialect).faults = {"compaction"}
        assert self.ask(cli, "A short log.").code == 0
        assert self.ask(cli, "A long log. " * 150).failed(4, "with a summary")

    @slow
    def test_is_switched_off_by_the_recipe_for_colibri(self, probed):
        requests = probed("colibri", "--from", "colibri").probe_requests
        assert requests[-1].body["context_compaction"] == "off"


class TestADecisionRouteThatCuts:
    @pytest.fixture
    def server(self, probed):
        server = probed("colibri-inkling")
        server.faults = {"silent-truncation"}
        return server

    @pytest.mark.parametrize("state", ["Fine, thanks. " * 152 + "Fire!", "是" * 600])
    def test_is_noticed(self, cli, server, state):
        assert cli("ask", "Is it urgent?", "--state", state).failed(4, "cut the prompt")

    def test_also_where_no_tokens_are_counted(self, cli, probed, monkeypatch):
        monkeypatch.setattr("jevify.wire.replies._count", lambda value: None)
        probed("colibri", "--rung", "native", model=ToyModel(), faults=["silent-truncation"])
        assert cli("ask", "Is it urgent?", "--state", "Fine. " * 50).code == 0
        assert cli("ask", "Is it urgent?", "--state", "Fine. " * 500).failed(4, "cut the state")

    def test_only_the_longest_state_so_far_is_sent_twice(self, server):
        with jevify.Client(check=False) as client:
            sent = [client.ask(URGENT, "word " * words).requests for words in (80, 60, 80, 90)]
            assert sent == [2, 1, 1, 2]
            with pytest.raises(CutPromptError):
                client.ask(URGENT, "word " * 600)


def test_a_cut_to_an_unusual_length_is_noticed_in_text_without_spaces(cli, probed, monkeypatch):
    probed().faults = {"silent-truncation"}
    monkeypatch.setattr("jevify.fake.engine._TRUNCATED_TOKENS", 211)
    assert cli("ask", "Is it urgent?", "--state", "是" * 700).failed(4, "cut the prompt")
