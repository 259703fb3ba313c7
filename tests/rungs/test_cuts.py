"""On prompt rows every cut is noticed, and nothing else is called one."""

from contextlib import chdir

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

import jevify
from jevify.core.errors import CutPromptError
from jevify.fake import FakeServer

QUESTION = jevify.Question.noul("Is it valid?")
PIECES = [*"#.<>/ \n-a7é是ĉ", "<invoice>", "</number>", "<br>", "<think>", "May ", "word "]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join).filter(str.strip)
SERVERS = [("tensorfold", "chat"), pytest.param(("vllm", "raw"), marks=pytest.mark.slow)]


@pytest.fixture(scope="module", params=SERVERS, ids="-".join)
def asking(request, tmp_path_factory):
    dialect, mode = request.param
    with FakeServer(dialect) as server:
        with chdir(tmp_path_factory.mktemp("cuts")):
            jevify.probe(server.url, recipe="cuts.yaml", mode=mode, rung="prompt_logprobs")
            client = jevify.Client("cuts.yaml", check=False, check_every=10**6)
        with client:
            yield server, client


@settings(max_examples=20)
@given(TEXTS)
@example("<invoice><number>12</number></invoice>")
def test_a_whole_prompt_is_answered(asking, state):
    server, client = asking
    server.faults = ()
    client.ask(QUESTION, state)


@settings(max_examples=3)
@given(TEXTS)
@example("#.#.#.#.\n")
@example("<br>")
def test_a_cut_is_refused(asking, piece):
    server, client = asking
    server.faults = {"silent-truncation"}
    with pytest.raises(CutPromptError):
        client.ask(QUESTION, piece * (600 // len(server.model.encode(piece).ids) + 1))


@pytest.mark.parametrize("state", ["#.#.#.#.\n" * 40, "<br>" * 100])
def test_so_is_one_to_a_length_that_is_not_round(asking, monkeypatch, state):
    server, client = asking
    server.faults = {"silent-truncation"}
    monkeypatch.setattr("jevify.fake.engine._TRUNCATED_TOKENS", 211)
    with pytest.raises(CutPromptError):
        client.ask(QUESTION, state)


def test_and_one_that_takes_only_pictures(cli, probed, monkeypatch):
    probed("tensorfold").faults = {"silent-truncation"}
    monkeypatch.setattr("jevify.fake.toy.model.IMAGE_TOKENS", 600)
    Image.new("RGB", (64, 64), "blue").save("blue.png")
    assert cli("ask", "Is it blue?", "-i", "blue.png", "--no-check").failed(4, "cut the prompt")
