"""Own prompts, forcing and likelihoods on real weights, against plain forward passes."""

import json
from math import exp
from pathlib import Path

import pytest
import yaml

from tests.live.models import TEXT, gguf, weights

pytestmark = pytest.mark.live

PASSAGE = "The ferry to Łódź does not run, since the city has no port.\n\n東京 has one."
JUDGE = {
    "messages": [
        {"role": "system", "content": "You judge search results."},
        {"role": "user", "content": "Query: {query}\nDocument: {document}\nRelevant, yes or no?"},
    ],
    "prefill": "Answer:",
    "answers": {"relevant": [" yes", " Yes"], "irrelevant": [" no", " No", " Irrelevant"]},
}


@pytest.fixture(params=["llama-server", "embedded"])
def endpoint(request):
    if request.param == "embedded":
        return f"local:{weights(TEXT)}"
    return request.getfixturevalue("llama_server")("-np", 2, "-m", gguf(TEXT))


def test_a_prompt_file_and_a_text_give_what_transformers_gives(cli, endpoint, plain_pass):
    cli("probe", endpoint).failed(0)
    Path("judge.yaml").write_text(yaml.safe_dump(JUDGE, sort_keys=False))
    values = {"query": "When does it open?", "document": "The pool opens at {nine}."}
    messages = [turn | {"content": turn["content"].format(**values)} for turn in JUDGE["messages"]]
    masses = {
        name: sum(exp(plain_pass(messages, text, JUDGE["prefill"])) for text in spellings)
        for name, spellings in JUDGE["answers"].items()
    }
    given = (f"--set={name}={value}" for name, value in values.items())
    answer = cli("ask", "--prompt", "judge.yaml", *given, "--json").answer
    expected = {name: mass / sum(masses.values()) for name, mass in masses.items()}
    assert answer["probabilities"] == pytest.approx(expected, abs=0.005)

    scored = cli("likelihood", "--context", "Note:", "--text", f" {PASSAGE}", "--json").json()
    assert scored["logprob"] == pytest.approx(plain_pass("Note:", f" {PASSAGE}"), abs=0.01)


@pytest.mark.nightly
def test_llama_server_reads_words_that_are_not_ascii(cli, llama_server, plain_pass):
    url = llama_server("-np", 2, "-m", gguf(TEXT))
    items = [
        {"question": "天是蓝的吗? 是还是否?", "options": ["是", "否"]},
        {"question": "Which city is in Poland, 東京 or Łódź?", "options": ["東京", "Łódź"]},
    ]
    Path("s.json").write_text(json.dumps(items))
    Path("jevify.yaml").write_text(f"endpoint: {{url: {url}}}\nprompt: {{labels: words}}\n")
    assert cli("probe", "--mode", "raw", "--json").json()["rungs"]["forced"]["proven"]
    flags = ("--method", "cloze", "--template", r"{question}\nAnswer:")
    cli("eval", "s.json", "--out", "cloze", *flags).failed(0)
    for item, line in zip(items, Path("cloze/results.jsonl").read_text().splitlines(), strict=True):
        expected = [plain_pass(f"{item['question']}\nAnswer:", f" {o}") for o in item["options"]]
        assert json.loads(line)["logprobs"] == pytest.approx(expected, abs=0.01)

    Path("jevify.yaml").write_text(f"endpoint: {{url: {url}}}\nprompt: {{labels: words}}\n")
    cli("probe").failed(0)
    figures = cli("eval", "s.json", "--out", "labels", "--json").json()
    assert (figures["failed"], figures["loose_bounds"]) == (0, 0)
