import gzip
import json
import math
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jevify
from jevify.fake import ToyModel
from jevify.reading.likelihood import windows

TEXT = "The cat is red, and the dog is not. 東京 is a city."


def truth(text, first):
    """The logprobs of a text's tokens, from the one at `first` on."""
    model = ToyModel()
    prompt = model.encode(text)
    return [
        row.logprob(token)
        for row, token in zip(model.rows(prompt, first), prompt.ids[first:], strict=False)
    ]


@pytest.mark.parametrize("dialect", ["llama-server", "vllm", "sglang", "tensorfold", "colibri"])
@pytest.mark.slow
def test_every_rung_that_scores_text_gives_the_models_own_sum(cli, probed, dialect):
    probed(dialect)
    after = cli("likelihood", "--context", "It is ", "--text", TEXT, "--json").json()
    expected = truth(f"It is {TEXT}", 2)
    assert (after["logprob"], after["tokens"]) == (pytest.approx(sum(expected)), len(expected))
    assert after["perplexity"] == pytest.approx(math.exp(-sum(expected) / len(expected)))
    assert after["bits_per_byte"] == pytest.approx(
        -sum(expected) / math.log(2) / (1 + len(TEXT.encode()))
    )
    alone = cli("likelihood", "--text", TEXT, "--json").json()
    assert alone["logprob"] == pytest.approx(sum(truth(TEXT, 1)))
    assert (alone["skipped"], alone["bytes"]) == ("The", len(TEXT.encode()) - 3)


def test_files_are_scored_apart_and_summed(cli, probed):
    probed("vllm")
    Path("a.txt").write_text("The cat is red.")
    Path("b.txt").write_text("The dog is not.\r\n", "utf-16")
    both = cli("likelihood", "a.txt", "b.txt", "--json").json()
    sums = [sum(truth(text, 1)) for text in ("The cat is red.", "The dog is not.\r\n")]
    assert [one["logprob"] for one in both["texts"]] == pytest.approx(sums)
    assert both["logprob"] == pytest.approx(sum(sums))
    assert jevify.likelihood(["a.txt", "b.txt"]).to_json() == both
    assert "2 texts has perplexity" in cli("likelihood", "a.txt", "b.txt").out


@pytest.mark.parametrize("dialect", ["llama-server", "vllm"])
def test_a_long_text_goes_in_windows(cli, probed, dialect):
    probed(dialect)
    words = [
        f" {word}"
        for word in ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
    ]
    found = cli("likelihood", "--text", "".join(words), "--window", 4, "--json").json()
    parts = ((0, 1, 5), (4, 5, 9), (5, 9, 10))
    expected = [
        v for start, first, end in parts for v in truth("".join(words[start:end]), first - start)
    ]
    assert [logprob for _, logprob in found["by_token"]] == pytest.approx(expected)


@given(st.integers(0, 2), st.lists(st.integers(1, 4), min_size=3, max_size=60), st.integers(12, 20))
def test_windows_score_each_piece_once_within_their_size(first, lengths, size):
    spans = list(windows(first, lengths, size))
    scored = [at for _, start, end in spans for at in range(start, end)]
    assert scored == list(range(first, len(lengths)))
    assert all(sum(lengths[context:end]) - 1 <= size for context, _, end in spans)
    assert all(context < start for context, start, _ in spans[1:])


@pytest.mark.parametrize("dialect", ["colibri", "vllm"])
@pytest.mark.parametrize("clause", ["今天天气很好，我们去公园。", "今天天气很好我们去公园"])
def test_a_text_without_spaces_goes_in_windows(cli, probed, dialect, clause):
    server = probed(dialect)
    found = cli("likelihood", "--text", clause * 6, "--window", 16, "--json").json()
    prompts = [one.body["prompt"] for one in server.requests if "天" in str(one.body.get("prompt"))]
    assert 12 < max(map(len, prompts)) <= 17
    # The toy has a token for each byte, and the first has no row.
    assert found["tokens"] == len(clause.encode()) * 6 - 1
    assert found["bytes"] == pytest.approx(found["tokens"], abs=2)


@pytest.mark.parametrize("dialect", ["colibri", "vllm", "llama-server"])
def test_a_context_in_fragments_of_characters_is_not_scored(cli, probed, dialect):
    probed(dialect)
    found = cli("likelihood", "--context", "Go 今天", "--text", "很好", "--json").json()
    assert found["logprob"] == pytest.approx(sum(truth("Go 今天很好", 1)[-6:]))
    assert (found["tokens"], found["bytes"]) == (6, 6)


def test_no_token_spans_the_context_and_the_text(cli, probed):
    probed("llama-server")
    found = cli("likelihood", "--context", "It was un", "--text", "known", "--json").json()
    assert ("".join(token for token, _ in found["by_token"]), found["bytes"]) == ("known", 5)
    probed("vllm")
    assert cli("likelihood", "--context", "It was un", "--text", "known").failed(4, "spans")


def test_a_table_is_scored_row_by_row(cli, probed):
    probed("vllm")
    texts = ["The cat is red. ", "The dog\r\nis not."]
    rows = [json.dumps({"id": 7, "text": text}) for text in (*texts, "")]
    Path("corpus.jsonl.gz").write_bytes(gzip.compress("\n".join(rows).encode()))
    Path("corpus.csv").write_bytes(b'id,text\n7,The cat is red. \n7,"The dog\r\nis not."\n7,\n')
    for name in ("corpus.jsonl.gz", "corpus.csv"):
        ran = cli("likelihood", name, "--json")
        sums = [one["logprob"] for one in ran.json()["texts"]]
        assert sums == pytest.approx([sum(truth(text, 1)) for text in texts])
        assert "1 of the rows have no text" in ran.err
    Path("pairs.jsonl").write_text('{"de": "Hund", "en": "dog"}\n' * 2)
    assert cli("likelihood", "pairs.jsonl").failed(2, "'de', 'en'", "Rename the right column")


@pytest.mark.parametrize("dialect", ["llama-server", "vllm"])
def test_a_text_that_the_server_cuts_or_floors_is_no_number(cli, probed, dialect):
    server = probed(dialect)
    server.faults = {"silent-truncation"}
    assert cli("likelihood", "--context", "one two " * 400, "--text", "three").failed(4, "Shorten")
    assert dialect != "vllm" or cli("likelihood", "--text", "one two " * 400).failed(4, "Shorten")
    server.faults = {"floor-9999"}
    assert cli("likelihood", "--text", "a ~ ^").failed(4, "placeholder")


def test_other_weights_in_between_are_caught(cli, probed):
    server = probed("vllm")
    server.after(3, lambda: setattr(server, "model", ToyModel(seed=4)))
    assert cli("likelihood", "--text", TEXT).failed(4, "re-run the probe")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "either files or --text"),
        (("a.txt", "--text", "a"), "either files or --text"),
        (("--text", " "), "is empty"),
        (("--text", "one"), "too short to score"),
        (("--text", "one", "--context", "two " * 9, "--window", 4), "--window"),
    ],
)
def test_bad_input(cli, probed, arguments, words):
    probed("llama-server")
    assert cli("likelihood", *arguments).failed(2, words)


def test_a_server_that_cannot_score_text_says_so(cli, probed):
    server = probed()
    assert cli("likelihood", "--text", "a b").failed(2, "has none of them proven")
    assert server.requests == []


@pytest.mark.slow
def test_a_terminal_shows_each_token_in_colour_and_no_control_of_the_texts(probed):
    probed("vllm")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "jevify", "likelihood", "--text", "The cat \x1b[2J is red"]
    subprocess.run(
        command, stdout=theirs, check=True, env=os.environ | {"TERM": "xterm", "NO_COLOR": ""}
    )
    os.close(theirs)
    with open(ours, "rb", buffering=0) as screen:  # noqa: PTH123
        shown = screen.read(65536).decode()
    assert ("m cat\x1b[0m" in shown, "Bits of surprise" in shown, "\x1b[2J" in shown) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize("dialect", ["llama-server", "vllm"])
def test_a_first_token_that_is_a_fragment_is_left_out_of_the_bytes(cli, probed, dialect):
    probed(dialect)
    found = cli("likelihood", "--text", "很好", "--json").json()
    assert (found["tokens"], found["bytes"], bool(found["skipped"])) == (5, 5, True)
