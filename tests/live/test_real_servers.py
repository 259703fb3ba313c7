import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from math import exp
from pathlib import Path

import pytest

import jevify
from tests.evaluation.suites import RUN, write_suite
from tests.labelling.tables import read_rows
from tests.live.models import TEXT, gguf, weights

pytestmark = pytest.mark.live

PARIS = ("ask", "Which city is the capital of France?", "-o", "Rome", "-o", "Paris", "--json")


@pytest.fixture
def embedded(plain_pass):
    """P(Paris) from a plain forward pass, after a given prefill."""
    text = f"{PARIS[1]}\nOptions: Rome, Paris\nAnswer with one option."

    def paris(prefill):
        rome, paris = (
            sum(
                exp(plain_pass([{"role": "user", "content": text}], spelling, prefill))
                for spelling in (city, f" {city}")
            )
            for city in ("Rome", "Paris")
        )
        return paris / (rome + paris)

    return paris


def test_llama_server(cli, llama_server, embedded):
    url = llama_server("-np", 4, "-m", gguf(TEXT), "--alias", "smollm2")
    record = cli("probe", url, "--json").json()
    assert (record["rung"], record["images"], record["cache"]) == ("reply_logprobs", False, True)
    assert record["requests"] + 3 <= 70  # Three more find the model.
    answer = cli(*PARIS).answer
    assert answer["choice"] == "Paris"
    assert answer["probabilities"]["Paris"] == pytest.approx(embedded(record["prefill"]), abs=0.01)
    assert cli("probe", "--check").code == 0


def test_a_template_that_ignores_the_user_is_refused(cli, llama_server):
    Path("reranker.jinja").write_text(
        "<|im_start|>system\nJudge whether the document meets the query. The answer can only be "
        "yes or no, and nothing else may be said.<|im_end|>\n<|im_start|>user\n"
        "{% for m in messages if m.role in ['query', 'document'] %}"
        "{{ m.role }}: {{ m.content }}\n{% endfor %}<|im_end|>\n<|im_start|>assistant\n"
    )
    url = llama_server("-m", gguf(TEXT), "--jinja", "--chat-template-file", "reranker.jinja")
    assert cli("probe", url).failed(3, "No question reaches the model", "--prompt FILE")


@pytest.mark.nightly
def test_slots_that_share_a_small_cache_answer_every_row(cli, llama_server):
    # While some slots reason, others read their prompts, and so the cache is sure to fill.
    cli("probe", llama_server("-m", gguf(TEXT), "-c", 1024), "--think-tokens", 8).failed(0)
    texts = [f"Ticket {number}. " + "The shop sold some bread. " * 60 for number in range(6)]
    Path("in.csv").write_text("\n".join(["text", *texts, "word " * 1100]))
    flags = ("--question", "Is it about bread?", "--out", "out.csv", "--trace", "trace.jsonl")
    cli("label", "in.csv", *flags)
    errors = [row["answer_error"] for row in read_rows()]
    assert (any(errors[:6]), "Shorten the state" in errors[6]) == (False, True)
    assert "Context size has been exceeded" in Path("trace.jsonl").read_text()


@pytest.mark.nightly
def test_a_folder_of_models_is_read_as_one_model_is(cli, llama_server, embedded):
    Path("models").mkdir()
    for name in ("first", "second"):
        Path(f"models/{name}.gguf").symlink_to(gguf(TEXT))
    url = llama_server("--models-dir", "models")
    record = cli("probe", url, "--model", "second", "--json").json()
    assert record["rungs"]["forced"]["proven"]
    answer = cli(*PARIS).answer
    assert answer["probabilities"]["Paris"] == pytest.approx(embedded(record["prefill"]), abs=0.01)
    assert cli("likelihood", "--text", "The sky is blue.", "--json").json()["tokens"] == 4


def test_one_ask_notices_quantised_weights(cli, llama_server, launch):
    subprocess.run(
        ["llama-quantize", gguf(TEXT), "q4.gguf", "Q4_0"], check=True, capture_output=True
    )
    cli("probe", llama_server("-np", 4, "-m", gguf(TEXT), "--alias", "smollm2")).failed(0)
    cli(*PARIS).failed(0)
    launch.process.kill()
    launch.process.wait()
    llama_server("-np", 4, "-m", "q4.gguf", "--alias", "smollm2")
    assert cli(*PARIS).failed(4, "Other weights", "re-run the probe")


@pytest.mark.nightly
def test_a_restart_with_quantised_weights_stops_a_run_that_then_resumes(
    cli, llama_server, launch, monkeypatch
):
    monkeypatch.setattr("jevify.wire.http.FIRST_BACKOFF", 0.2)
    exact = gguf(TEXT)
    subprocess.run(["llama-quantize", exact, "q4.gguf", "Q4_0"], check=True, capture_output=True)

    def restart(file):
        launch.process.kill()
        launch.process.wait()
        llama_server("-np", 1, "-m", file, "--alias", "smollm2")

    def restart_at_the_fifth_item(_, done):
        if done.request.question.text == "Which is 4?" and not Path("restarted").exists():
            Path("restarted").touch()
            pool.submit(restart, "q4.gguf")

    cli("probe", llama_server("-np", 1, "-m", exact, "--alias", "smollm2")).failed(0)
    write_suite(20)
    calm = jevify.evaluate("suite.jsonl", concurrency=1)
    with ThreadPoolExecutor() as pool:
        monkeypatch.setattr("jevify.pipeline.cost.CostOfWords.note", restart_at_the_fifth_item)
        assert cli(*RUN, "--concurrency", 1).failed(4, "Other weights")
    restart(exact)
    figures = cli(*RUN, "--json").json()
    assert (figures["scored"], figures["accuracy"]) == (20, calm.accuracy)
    assert figures["log_loss"] == pytest.approx(calm.log_loss, abs=1e-3)


@pytest.mark.nightly
def test_ollama(cli, launch, port, solid, tmp_path):
    Path("Modelfile").write_text(f"FROM {weights(TEXT)}\nPARAMETER num_thread 1\n")
    environment = {
        "HOME": str(tmp_path),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_MODELS": str(tmp_path / "models"),
        "OLLAMA_CONTEXT_LENGTH": "512",
    }
    url = launch("ollama", "serve", route="/api/version", **environment)
    create = ["ollama", "create", "smollm2", "-f", "Modelfile"]
    subprocess.run(create, env=os.environ | environment, check=True, capture_output=True)
    record = cli("probe", url, "--model", "smollm2", "--json").json()
    assert (record["rung"], record["images"]) == ("reply_logprobs", False)
    assert cli(*PARIS).answer["choice"] == "Paris"
    assert cli(*PARIS, "-i", solid("red")).failed(2, "does not follow the picture")
    assert cli(*PARIS, "--state", "The shop sold bread. " * 150).failed(4, "cut the prompt")
