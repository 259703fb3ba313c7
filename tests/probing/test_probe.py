import json
import shlex
import socket
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
import respx
import yaml

from jevify.fake import ToyModel
from jevify.recipe.storage import load_recipe, shipped_names

PARIS = ("ask", "Which city is the capital of France?", "-o", "Rome", "-o", "Paris", "--json")
RECIPE = Path("jevify.yaml")


@pytest.mark.parametrize("dialect", ["ollama", "llama-server"])
def test_it_says_first_what_works(cli, start, dialect):
    ran = cli("probe", start(dialect).url)
    first, *lines = [" ".join(line.split()) for line in ran.out.splitlines()]
    assert first.startswith("jevify can read toy")
    works = cli("likelihood", "--text", "The sky is blue.").code == 0
    assert ("Likelihoods and perplexity yes" in lines) == works == (dialect == "llama-server")
    assert "prompt_logprobs" not in ran.out + ran.err
    assert cli(*shlex.split(ran.err.partition("Next: jevify")[2])).code == 0


def test_the_evidence_is_shown_on_request(cli, start):
    ran = cli("probe", start("tensorfold").url, "--explain")
    lines = [" ".join(line.split()) for line in ran.out.splitlines()]
    assert "reply_logprobs no 400: logprobs are not supported by this model" in " ".join(lines)
    assert "prompt_logprobs chosen messages on the completions route, top 20" in lines
    assert "Rows after answer 3" in lines
    assert "Images up to 4 per question: it refuses 5 pictures" in " ".join(lines)
    assert "Trying prompt_logprobs" in ran.err


def test_json_is_the_block_that_was_written(cli, start):
    assert (
        cli("probe", start("vllm").url, "--json").json()
        == yaml.safe_load(RECIPE.read_text())["probe"]
    )


@pytest.mark.parametrize("ending", ["", "/", "/v1/", "/v1/chat/completions", "/v1/models"])
def test_a_url_as_people_type_it(cli, start, ending):
    server = start()
    typed = server.url.removeprefix("http://").removesuffix("/v1") + ending
    assert cli("probe", typed).code == 0
    assert load_recipe(None).endpoint.url == server.url


@pytest.mark.parametrize("fault", ["cap-5-refused", "cap-5-cut"])
def test_the_cap_is_recorded(probed, fault):
    assert probed(faults=[fault]).record_made["top_k"] == 5


def test_noise_is_recorded_and_is_no_drift(cli, probed):
    assert 0 < probed(faults=["noise"]).record_made["noise"] < 0.06
    assert cli("probe", "--check").code == 0


@pytest.mark.parametrize(
    ("dialect", "faults", "words"),
    [
        ("tensorfold", ["doubled-first-token"], "doubled"),
        ("dynamo", ["lost-batch"], "loses the last tokens"),
        ("colibri", [], "without the chat template"),
        ("openai", ["after-temperature"], "temperature 1"),
    ],
)
@pytest.mark.slow
def test_oddities_are_named(probed, dialect, faults, words):
    assert words in " ".join(probed(dialect, faults=faults).record_made["notes"])


@pytest.mark.parametrize("lead_in", ["Answer:", "**"])
def test_a_lead_in_becomes_the_prefill(cli, probed, lead_in):
    server = probed("llama-server", model=ToyModel(lead_in=lead_in))
    assert server.record_made["prefill"] in (lead_in, "Answer:")
    assert cli(*PARIS).answer["x_label_mass"] > 0.9


def test_a_lead_in_that_cannot_be_followed_is_shown(cli, start):
    assert cli("probe", start(faults=["lead-in"]).url).failed(3, "'**'")


@pytest.mark.parametrize("fault", ["prefill-closed", "prefill-as-user"])
def test_a_prefill_that_is_not_continued_is_not_used(cli, probed, fault):
    server = probed("llama-server", faults=[fault])
    assert "continues" not in server.record_made["rungs"]["reply_logprobs"]
    RECIPE.write_text(RECIPE.read_text().replace("prompt:\n", "prompt:\n  prefill: 'Answer:'\n"))
    assert cli("probe").failed(3, "does not continue a prefill")


def test_shifted_echo_is_caught_beside_other_rungs(probed):
    rungs = probed("vllm", faults=["echo-off-by-one"]).record_made["rungs"]
    assert [name for name, proof in rungs.items() if proof["proven"]] == [
        "token_ids",
        "reply_logprobs",
        "prompt_logprobs",
    ]


@pytest.mark.slow
def test_rungs_that_disagree_are_both_unproven(cli, start, monkeypatch):
    server = start("vllm")
    # A sampler setting of the server's own, which bends reply rows and leaves prompt rows alone.
    server.faults = {"after-temperature"}
    monkeypatch.setattr(
        "jevify.fake.dialects.vllm.Vllm.ignored_fields", frozenset({"temperature"}), raising=False
    )
    monkeypatch.setattr("jevify.fake.dialects.vllm.Vllm.default_temperature", 0.5, raising=False)
    assert cli("probe", server.url).failed(3, "differs from", "--rung")
    assert cli("probe", server.url, "--rung", "prompt_logprobs").code == 0


def test_a_dropped_image_is_unproven_and_refused(cli, probed, solid):
    server = probed(faults=["drops-images"])
    assert server.record_made["images"] is False
    assert cli("ask", "Is it red?", "-i", solid("red")).failed(2, "does not follow the picture")
    assert not server.requests


def test_images_can_be_left_out_until_the_next_probe(cli, probed, solid):
    server = probed("vllm", "--no-images")
    assert not any("image_url" in str(request.body) for request in server.probe_requests)
    assert cli("ask", "Is it red?", "-i", solid("red")).failed(2, "told to leave them out")
    assert cli("probe", "--json").json()["images"] is True


def test_the_tokenizer_and_the_template_are_asked_each_thing_once(probed):
    requests = probed("llama-server").probe_requests
    asked = [f"{r.path} {r.body}" for r in requests if r.body and not r.asks_to_generate]
    assert len(asked) == len(set(asked)) > 2


def test_insisting_on_a_rung(cli, probed, start):
    assert probed("vllm", "--rung", "prompt_logprobs").record_made["rung"] == "prompt_logprobs"
    assert cli(*PARIS).answer["x_rung"] == "prompt_logprobs"
    ran = cli("probe", start().url, "-r", "other.yaml", "--rung", "echo")
    assert ran.failed(3, "echo could not be proven")


def test_a_gateway_with_a_prefix_and_closed_side_routes(cli, start):
    server, gateway = start("vllm"), "http://127.0.0.1:1/team"

    def forward(request, rest):
        with closing(HTTPConnection(urlsplit(server.url).netloc)) as connection:
            connection.request(request.method, f"/v1/{rest}", request.content)
            reply = connection.getresponse()
            return httpx.Response(reply.status, content=reply.read())

    with respx.mock:
        respx.route(url__regex=f"{gateway}/v1/(?P<rest>.+)").mock(side_effect=forward)
        respx.get(f"{gateway}/models").respond(404)
        respx.post(url__startswith=gateway).respond(401)
        assert cli("probe", gateway, "--json").json()["rung"] == "reply_logprobs"
    assert load_recipe(None).endpoint.url == f"{gateway}/v1"


def test_a_passing_failure_is_not_a_missing_capability(cli, start):
    server = start("vllm")
    cli("probe", server.url)
    before = RECIPE.read_bytes()
    server.fail_next(503, times=1000)
    assert cli("probe").failed(3, "busy")
    assert RECIPE.read_bytes() == before


class TestCheck:
    def test_it_writes_nothing(self, cli, probed):
        server = probed("tensorfold")
        before = RECIPE.read_bytes()
        assert cli("probe", "--check", "--json").json() == server.record_made
        assert RECIPE.read_bytes() == before

    @pytest.mark.parametrize("dialect", ["openai", "tensorfold", "colibri"])
    def test_other_weights(self, cli, probed, dialect):
        probed(dialect).model = ToyModel(seed=5)
        assert cli("probe", "--check").failed(4, "re-run the probe")

    @pytest.mark.parametrize(
        ("dialect", "fault"),
        [
            ("openai", "drops-images"),
            ("openai", "null-logprobs"),
            ("openai", "cap-5-refused"),
            ("tensorfold", "cached-rows-missing"),
        ],
    )
    def test_a_lost_capability(self, cli, probed, dialect, fault):
        probed(dialect).faults = {fault}
        assert cli("probe", "--check").failed(4, "re-run the probe")

    def test_a_step_of_half_precision_is_no_drift(self, cli, probed):
        value = probed().record_made["canaries"]["noul"][0]
        RECIPE.write_text(RECIPE.read_text().replace(str(value), str(value - 0.125)))
        assert cli("probe", "--check").code == 0

    def test_being_shut_out_is_no_drift(self, cli, probed):
        probed().fail_next(403)
        assert cli("probe", "--check").failed(3, "403")

    def test_a_dead_server_is_no_drift(self, cli, probed):
        probed().stop()
        assert cli("probe", "--check").failed(3, "Check that it runs")


@pytest.mark.slow
class TestEdits:
    @pytest.mark.parametrize(
        ("old", "new", "setting"),
        [
            ("model: toy\nprompt", "model: other\nprompt", "endpoint.model"),
            ("prompt:\n", "prompt:\n  system: Be brief.\n", "prompt.system"),
            ("prompt:\n", "prompt:\n  prefill: 'So:'\n", "prompt.prefill"),
            ("mode: chat\nprobe", "mode: raw\nprobe", "prompt.mode"),
            ("endpoint:\n", "endpoint:\n  extra_body: {top_k: 1}\n", "endpoint.extra_body"),
        ],
    )
    def test_a_setting_that_the_proof_depends_on(self, cli, probed, old, new, setting):
        server = probed()
        RECIPE.write_text(RECIPE.read_text().replace(old, new))
        assert cli(*PARIS).failed(2, setting, "re-run the probe")
        assert not server.requests

    def test_a_setting_that_it_does_not(self, cli, probed):
        probed()
        RECIPE.write_text(RECIPE.read_text().replace("endpoint:\n", "endpoint:\n  timeout: 5\n"))
        assert cli(*PARIS).answer["choice"] == "Paris"

    @pytest.mark.parametrize(("seed", "code"), [(0, 0), (3, 4)])
    def test_another_url_must_pass_the_canaries(self, cli, probed, start, seed, code):
        first, second = probed(), start(model=ToyModel(seed=seed))
        RECIPE.write_text(RECIPE.read_text().replace(first.url, second.url))
        assert cli(*PARIS).code == code

    def test_one_servers_key_is_not_sent_to_another(self, cli, probed, start, monkeypatch):
        monkeypatch.setenv("KEY", "sk-first")
        probed("openai", "--api-key-env", "KEY")
        other = start()
        assert cli("probe", other.url, "--force").code == cli(*PARIS).code == 0
        assert not any("authorization" in request.headers for request in other.requests)

    def test_a_plain_probe_keeps_the_rung_that_was_insisted_on(self, cli, probed):
        probed("vllm", "--rung", "reply_logprobs")
        assert cli("probe", "--json").json()["rung"] == "reply_logprobs"

    def test_repointing_needs_force(self, cli, probed, start):
        probed()
        other = start("mlx")
        assert cli("probe", other.url).failed(2, "--force")
        assert cli("probe", other.url, "--force", "--json").json()["top_k"] == 11
        assert cli(*PARIS).code == 0


@pytest.mark.slow
class TestWriting:
    @pytest.mark.parametrize(
        ("encoding", "newline"),
        [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\n")],
    )
    def test_the_rest_stays_byte_for_byte(self, cli, start, encoding, newline):
        head = (
            f"# Café\nprompt:   {{labels: letters}}  # mine\n\nendpoint:\n    url: {start().url}\n"
        )
        tail = "\n# The end.\nversion: 1\n"
        RECIPE.write_text(f"{head}probe:\n  stale: [1,\n    2]\n{tail}", encoding, newline=newline)
        for _ in range(2):
            assert cli("probe").code == 0
            text = RECIPE.read_bytes().decode(encoding)
            assert text.startswith(head.replace("\n", newline) + "probe:")
            assert text.endswith(tail.replace("\n", newline))
            assert text.count("\n") == text.count(newline)
        assert cli(*PARIS).code == 0

    @pytest.mark.parametrize("indent", [None, 2, "\t"])
    def test_a_recipe_in_json(self, cli, start, indent):
        RECIPE.write_text(json.dumps({"endpoint": {"url": start().url}}, indent=indent))
        assert cli("probe").code == 0
        assert json.loads(RECIPE.read_text())["probe"]["rung"] == "reply_logprobs"
        assert cli(*PARIS).code == 0

    @pytest.mark.slow
    @pytest.mark.parametrize("name", sorted(set(shipped_names()) - {"local"}))
    def test_each_shipped_recipe_starts_a_proof_on_its_dialect(self, cli, start, monkeypatch, name):
        assert load_recipe(name).probe is None
        monkeypatch.setenv("AZURE_OPENAI_API_KEY", "a key")
        server = start("llama-server" if name == "litellm" else name)
        cli("probe", server.url, "--model", "toy", "--from", name).failed(0)
        assert RECIPE.read_text().startswith("# ")
        assert cli(*PARIS).answer["choice"] == "Paris"

    def test_a_recipe_of_the_user_hands_on_its_prefill(self, cli, probed, start):
        prefill = probed("vllm", model=ToyModel(lead_in="Answer:")).record_made["prefill"]
        RECIPE.write_text(RECIPE.read_text().replace("labels: auto", "labels: letters"))
        first, copy = RECIPE.read_text(), start("vllm", model=ToyModel(name="copy", seed=1))
        assert cli("probe", copy.url, "-r", "alone.yaml", "--json").json()["prefill"] != prefill
        record = cli("probe", copy.url, "--from", RECIPE, "-r", "b.yaml", "--json").json()
        assert (record["prefill"], record["model"]) == (prefill, "copy")
        assert cli(*PARIS, "-r", "b.yaml").answer["choice"] == "Paris"
        assert (load_recipe("b.yaml").prompt.labels, RECIPE.read_text()) == ("letters", first)

    def test_a_recipe_of_the_user_does_not_hand_on_its_key(self, cli, start, monkeypatch):
        monkeypatch.setenv("KEY", "first-key")
        cli("probe", start(api_key="first-key").url, "--api-key-env", "KEY").failed(0)
        other = start(api_key="first-key")
        assert cli("probe", other.url, "--from", RECIPE, "-r", "b.yaml").failed(3, "key")
        assert cli("probe", other.url, "--from", "gone.yaml", "-r", "b.yaml").failed(2, "gone.yaml")

    def test_a_probe_that_finds_another_prefill_says_so(self, cli, probed):
        probed("vllm", model=ToyModel(lead_in="Answer:")).model = ToyModel()
        assert cli("probe").failed(0, "The prefill was 'Answer:' and is now ''")

    def test_shipped_recipes_are_read_only(self, cli, start):
        assert cli("probe", start().url, "-r", "vllm").failed(2, "read-only", "--from vllm")

    def test_the_variable_names_the_recipe(self, cli, start, monkeypatch):
        monkeypatch.setenv("JEVIFY_RECIPE", "deep/mine.yaml")
        assert cli("probe", start().url).code == 0
        assert (Path("deep/mine.yaml").exists(), RECIPE.exists()) == (True, False)


class TestBadInput:
    def test_a_server_that_is_down(self, cli):
        with socket.socket() as held:
            held.bind(("127.0.0.1", 0))
            ran = cli("probe", f"127.0.0.1:{held.getsockname()[1]}")
        assert ran.failed(3, "Check that it runs")

    @pytest.mark.parametrize("dialect", ["vllm", "llama-server"])
    def test_a_wrong_model(self, cli, start, dialect):
        assert cli("probe", start(dialect).url, "--model", "tiy").failed(3, "'tiy'", "one of: toy")

    def test_keys(self, cli, start, monkeypatch):
        url = start(api_key="sk-right-0123456789").url
        assert cli("probe", url).failed(3, "--api-key-env")
        assert cli("probe", url, "--api-key-env", "KEY").failed(2, "export KEY=")
        monkeypatch.setenv("KEY", "sk-wrong-0123456789")
        assert cli("probe", url, "--api-key-env", "KEY").failed(3, "$KEY")
        pasted = cli("probe", url, "--api-key-env", "sk-right-0123456789")
        assert pasted.failed(2, "not the key")
        assert "0123456789" not in pasted.err
        assert "AbCd" not in cli("probe", url, "--api-key-env", "hf_" + "AbCd" * 8).err

    @pytest.mark.parametrize(
        ("text", "words"),
        [
            ("endpoint:\n  url: h:1\n  modle: m\n", "Did you mean model?"),
            ("endpoint:\n\turl: h:1\n", "line 2"),
            ("endpoint: {url: 'h:1', timeout: soon}\n", "endpoint.timeout"),
            ("version: 2\nendpoint: {url: 'h:1'}\n", "Upgrade jevify"),
            ("prompt: {mode: chat}\n", "endpoint is missing"),
            ("- a list\n", "not a recipe"),
            ("endpoint: {url: 'h:1'}\nprobe: {rung: echo}\n", "re-run the probe"),
            ("endpoint: {url: 'h:1'}\n", "has not been probed"),
            ("endpoint: {url: 'http://me:secret@h:1'}\n", "--api-key-env"),
        ],
    )
    def test_a_broken_recipe(self, cli, text, words):
        RECIPE.write_text(text)
        assert cli(*PARIS).failed(2, words)

    def test_no_recipe(self, cli):
        assert cli(*PARIS).failed(2, "jevify probe URL", "--recipe local")
