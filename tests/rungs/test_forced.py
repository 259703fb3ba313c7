import json
from pathlib import Path

import pytest
import yaml

from jevify.fake import FakeServer, ToyModel
from jevify.fake.dialects.llama_server import LlamaServer
from tests.evaluation.suites import RUN, results, write_suite

CLOZE = (*RUN, "--method", "cloze")


def completions(server):
    return [r.body for r in server.requests if r.path == "/completion"]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [(None, None), ("forcing-ignored", "are not theirs"), ("forcing-bends", "changes its logprob")],
)
def test_it_is_proven_only_where_a_forced_token_keeps_its_logprob(cli, start, fault, reason):
    record = cli(
        "probe", start("llama-server", faults=[fault] if fault else []).url, "--json"
    ).json()
    forced = record["rungs"]["forced"]
    assert (record["rung"], forced["proven"], forced.get("backup")) == (
        "reply_logprobs",
        not fault,
        not fault or None,
    )
    assert (reason or "") in forced.get("reason", "")


@pytest.mark.parametrize("dialect", ["ollama", "mlx", "vllm", "openai"])
def test_it_is_unproven_elsewhere(probed, dialect):
    assert probed(dialect).record_made["rungs"]["forced"]["proven"] is False


@pytest.mark.slow
def test_cloze_gives_the_sums_of_prompt_rows(cli, probed):
    options = ["a cup of tea", "a cup of milk", "是 🙂", "Łódź, 東京", "x </s> y"]
    write_suite(2, options=options, question="Emoji 🙂 here?")
    probed("llama-server", "--mode", "raw")
    assert cli(*CLOZE).code == 0
    Path("jevify.yaml").unlink()
    probed("vllm", "--mode", "raw")
    cli("eval", "suite.jsonl", "--out", "rows", "--method", "cloze")
    assert results()[0]["rung"] == "forced"
    assert results()[0]["logprobs"] == pytest.approx(results("rows")[0]["logprobs"], abs=1e-4)


def test_one_request_an_option_and_the_question_and_shared_words_once(cli, probed):
    server = probed("llama-server", "--mode", "raw")
    write_suite(12, options=["the cat is red", "the cat is not a dog", "one two"], gold=0)
    assert cli(*CLOZE).code == 0
    sent = completions(server)
    assert (len(sent), sum(body["n_predict"] for body in sent)) == (12 * 3, 12 * (4 + 3 + 2))
    slots = {}
    for body in sent:
        slots.setdefault(tuple(body["prompt"][:5]), set()).add(body["id_slot"])
    assert {len(own) for own in slots.values()} == {1}
    assert set().union(*slots.values()) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    "spoil", [lambda rows: rows[:-1], lambda rows: [rows[0] | {"id": 9}, *rows[1:]]]
)
def test_other_tokens_or_fewer_rows_are_a_failed_read(cli, probed, monkeypatch, spoil):
    probed("llama-server", "--mode", "raw")
    native = LlamaServer.native_completion

    def spoilt(*arguments):
        reply = native(*arguments)
        is_cloze = reply["tokens_predicted"] > 1
        return (
            reply | {"completion_probabilities": spoil(reply["completion_probabilities"])}
            if is_cloze
            else reply
        )

    monkeypatch.setattr(LlamaServer, "native_completion", spoilt)
    write_suite(1, options=["the cat", "a dog"])
    with FakeServer("llama-server") as server:
        assert cli(*CLOZE, "--url", server.url).failed(4, "2 tokens were forced")
    assert "probabilities" not in results()[0]


def test_255_options_are_exact_in_a_few_requests(cli, probed):
    server, options = probed("llama-server"), [f"option {n}" for n in range(255)]
    server.model = ToyModel(label_mass=0.2)
    data = cli(
        "ask", "Which?", *(w for o in options for w in ("-o", o)), "--json", "--no-check"
    ).json()
    answer = data["answers"]["answer"]
    assert answer["probabilities"] == pytest.approx(server.model.truth("Which?", options), abs=1e-3)
    assert (answer["x_error_bound"] < 0.01, data["usage"]["x_requests"] < 60) == (True, True)


@pytest.mark.parametrize("options", [["是", "否"], ["東京", "Łódź"]])
@pytest.mark.slow
def test_words_whose_tokens_are_parts_of_characters(cli, probed, options):
    server, recipe = probed("llama-server"), Path("jevify.yaml")
    recipe.write_text(recipe.read_text().replace("labels: auto", "labels: words"))
    answer = cli("ask", "Which?", *(w for o in options for w in ("-o", o)), "--json").answer
    assert answer["probabilities"] == pytest.approx(server.model.truth("Which?", options), abs=0.01)
    assert (answer["x_labels"], answer["x_error_bound"] <= 0.01) == ("words", True)


def test_a_recipe_from_before_this_rung_is_told_to_probe_again(cli, probed):
    probed("llama-server")
    recipe = yaml.safe_load(Path("jevify.yaml").read_text())
    del recipe["probe"]["rungs"]["forced"]
    Path("jevify.yaml").write_text(json.dumps(recipe))
    write_suite(1)
    assert cli(*CLOZE).failed(2, "re-run the probe")
    assert cli("likelihood", "--text", "a b").failed(2, "re-run the probe")
