"""Servers and runs that are too slow for CI. CONTRIBUTING.md says how to install them."""

import json
import secrets
from pathlib import Path

import pytest

import jevify
from tests.live.conftest import free_port
from tests.live.models import REASONING, TEXT, gguf, weights

pytestmark = [pytest.mark.live, pytest.mark.nightly]

LIGHT = ("ask", "Is the light on?", "--state", "The light is on.", "--json")
PARIS = ("ask", "Which city is the capital of France?", "-o", "Rome", "-o", "Paris", "--json")


def test_mlx_lm(cli, launch, port):
    model = weights(TEXT)
    where = ("--host", "127.0.0.1", "--port", port)
    url = launch("mlx_lm.server", "--model", model, *where, route="/health", HF_HUB_OFFLINE="1")
    record = cli("probe", url, "--json").json()
    assert (record["model"], record["rounding"]) == ("default_model", 0.125)
    coarse = cli(*LIGHT).answer
    exact = {"endpoint": {"url": "local:", "model": str(model)}, "prompt": {"prefill": ""}}
    Path("jevify.yaml").write_text(json.dumps(exact))
    cli("probe").failed(0)
    assert coarse["noul"] == pytest.approx(cli(*LIGHT).answer["noul"], abs=coarse["x_noise"])


def test_litellm_in_front_of_llama_server(cli, llama_server, launch, monkeypatch):
    upstream = llama_server("-np", 1, "-m", gguf(TEXT), "--alias", "m")
    cli("probe", upstream, "-r", "direct.yaml").failed(0)
    after = {"model": "openai/m", "api_base": f"http://{upstream}/v1", "api_key": "none"}
    listed = [{"model_name": "smol", "litellm_params": after}]
    Path("litellm.yaml").write_text(json.dumps({"model_list": listed}))
    monkeypatch.setenv("LITELLM_MASTER_KEY", f"sk-{secrets.token_hex(24)}")
    port = free_port()
    flags = ("--config", "litellm.yaml", "--host", "127.0.0.1", "--port", port)
    url = launch(
        "litellm",
        *flags,
        route="/health/liveliness",
        port=port,
        LITELLM_LOCAL_MODEL_COST_MAP="True",
    )
    cli("probe", url, "--from", "litellm", "--api-key-env", "LITELLM_MASTER_KEY").failed(0)
    direct = cli(*PARIS, "-r", "direct.yaml").answer["probabilities"]
    assert cli(*PARIS).answer["probabilities"] == pytest.approx(direct, abs=0.005)


def test_estimates_from_llama_server_hold_what_its_logprobs_give(llama_server):
    url = llama_server("-np", 4, "-m", gguf(TEXT))
    things = "ice milk sand glass snow honey iron wool salt oil"
    questions = {
        f"{thing} {trait}": jevify.Question.noul(f"Is {thing} {trait}?")
        for thing in things.split()
        for trait in ("cold", "heavy", "white", "wet")
    }
    answers = {}
    for rung in ("reply_logprobs", "sampled"):
        recipe = {"endpoint": {"url": url}, "prompt": {"prefill": "Answer:"}}
        Path(f"{rung}.yaml").write_text(json.dumps(recipe))
        record = jevify.probe(recipe=f"{rung}.yaml", rung=rung, allow_estimate=True)
        with jevify.Client(f"{rung}.yaml") as client:
            answers[rung] = [client.ask(one)["answer"] for one in questions.values()]
    assert not record["rungs"]["sampled"].keys() & {"cut", "padding"}
    pairs = list(zip(*answers.values(), strict=True))
    held = sum(abs(read.noul - drawn.noul) <= drawn.error_bound for read, drawn in pairs)
    off = sum(drawn.label_mass - read.label_mass for read, drawn in pairs) / len(pairs)
    print(f"{held} of {len(pairs)} intervals hold it; the label mass is off by {off:.3f}")
    assert held >= 35
    assert abs(off) < 0.05


def test_a_reasoning_model_whose_template_states_the_date(cli, llama_server, launch, monkeypatch):
    model = ("-np", 1, "-m", gguf(REASONING), "--reasoning-budget", 40)
    monkeypatch.setenv("TZ", "UTC+12")
    url = llama_server(*model)
    assert cli("probe", url, "--json").json()["date_noise"] > 0
    assert cli(*PARIS).answer["choice"] == "Paris"
    launch.process.kill()
    launch.process.wait()
    monkeypatch.setenv("TZ", "UTC-12")  # a day later
    llama_server(*model)
    cli("probe", "--check").failed(0)
