import math
import os
import pty
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jevify
from jevify.core import blocking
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
    sums = [sum(truth(text, 1)) for text in ("The cat is red.", "The dog is not.\n")]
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


@given(st.integers(0, 8), st.integers(1, 60), st.integers(8, 20))
def test_windows_score_each_piece_once_within_their_size(first, more, size):
    spans = list(windows(first, first + more, size))
    assert [at for _, start, end in spans for at in range(start, end)] == list(
        range(first, first + more)
    )
    assert all(end - context - 1 <= size for context, _, end in spans)
    assert all(context < start for context, start, _ in spans[1:])


@pytest.mark.parametrize("dialect", ["llama-server", "vllm"])
def test_a_text_that_the_server_cuts_or_floors_is_no_number(cli, probed, dialect):
    server = probed(dialect)
    server.faults = {"silent-truncation"}
    assert cli("likelihood", "--context", "one two " * 400, "--text", "three").failed(4, "Shorten")
    assert dialect != "vllm" or cli("likelihood", "--text", "one two " * 400).failed(4, "Shorten")
    server.faults = {"floor-9999"}
    assert cli("likelihood", "--text", "a ~ ^").failed(4, "floor")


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
        (("--text", "one"), "no token that another precedes"),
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


@pytest.mark.skipif(not find_spec("lm_eval"), reason="needs the lm-eval extra")
@pytest.mark.slow
def test_lm_eval_fails_where_the_likeliest_token_is_not_known(probed):
    from lm_eval.api.instance import Instance

    from jevify.likelihoods.harness import HarnessModel

    def score():
        model = HarnessModel()
        try:
            return model.loglikelihood([Instance("loglikelihood", {}, ("The cat is", " a"), 0)])
        finally:
            blocking.wait(model._session.__aexit__(None, None, None))

    probed("tensorfold")
    assert score()[0][1] is False
    recipe = Path("jevify.yaml")
    recipe.write_text(re.sub(r"top_k: \d+", "top_k: 0", recipe.read_text()))
    with pytest.raises(jevify.VerificationError, match="which token was likeliest"):
        score()
