"""Seeded property tests of our parsers and arithmetic."""

import json
from contextlib import suppress
from math import log
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from jevify.core.display import printable, printable_json
from jevify.core.documents import parse_json_or_yaml
from jevify.core.errors import InputError, VerificationError
from jevify.core.questions import Question, parse_questions
from jevify.core.rows import Position, Token, top_row
from jevify.prompting.labels import choose_labels, letters
from jevify.reading.estimate import Estimate
from jevify.reading.tally import Tally
from jevify.recipe.address import normalise_url
from jevify.recipe.editing import put_block, put_setting
from jevify.recipe.storage import RecipeFile
from jevify.wire.failures import PassingFailure, error_words
from jevify.wire.replies import parse_reply, prompt_position
from jevify.wire.streams import fold_stream

NAMES = """choices message content text logprobs tokens token token_logprobs top_logprobs logprob
usage prompt_tokens prompt_logprobs nvext meta_info error delta id 7 decoded_token type criteria
instructions endpoint url prompt probe tuning version headers extra_body"""
KEYS = NAMES.split()
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "A", "noul"]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
    ),
    max_leaves=12,
)
WEIGHTS = st.floats(1e-6, 1)
TEXT = st.text(st.characters(exclude_categories=["Cs"]), max_size=20)


@given(JSON)
def test_any_reply_is_read_or_refused(data):
    error_words(data)
    for body in (data, {"choices": [data]}, {"choices": [{"logprobs": data}]}):
        with suppress(VerificationError):
            for position in parse_reply(body).positions:
                assert 0 <= top_row(position, 5, None).leftover <= 1
    with suppress(VerificationError):
        assert isinstance(prompt_position(data, with_rivals=True).token.text, str)


@given(st.lists(JSON, max_size=3), st.integers(0, 300))
def test_any_stream_is_read_or_refused(events, cut):
    text = "".join(f"data: {json.dumps({'choices': [event]})}\n\n" for event in events)
    with suppress(VerificationError, PassingFailure):
        assert isinstance(parse_reply(fold_stream(text[:cut] + "\n\ndata: [DONE]")).text, str)


@given(JSON, TEXT)
def test_any_recipe_or_question_file_is_read_or_refused(data, noise):
    for text in (
        yaml.safe_dump(data),
        yaml.safe_dump({"endpoint": data}) + noise,
        json.dumps(data),
    ):
        with suppress(InputError):
            assert RecipeFile(Path("r.yaml"), text).parse().endpoint.url
        with suppress(InputError):
            assert parse_questions(parse_json_or_yaml(text, "q"))


@given(
    TEXT, st.sampled_from(["a: {b: 1}", "# c\na:\n  b: |\n    x\n# d\n", "  a:\n    z: []\n...\n"])
)
def test_what_is_put_in_a_recipe_reads_back(value, text):
    edited = put_block(put_setting(text, "a", "b", value), "probe", {"k": [value]})
    data = parse_json_or_yaml(put_block(edited, "probe", {"j": {"k": [value]}}), "r")
    assert (data["a"]["b"], data["probe"]) == (value, {"j": {"k": [value]}})


@given(st.text("htps:/.v1[]@?# a", max_size=20))
def test_a_url_is_refused_or_settles(typed):
    with suppress(ValueError):
        url = normalise_url(typed)
        assert normalise_url(url) == url


@given(st.lists(WEIGHTS, min_size=12, max_size=12), st.integers(2, 12), st.floats(0.2, 5))
def test_the_truth_lies_within_the_bound_tuned_or_not(weights, k, power):
    labels = letters(3)
    texts = [*labels.spellings, *"uvwxyz"]
    tokens = [Token(t, log(w / sum(weights))) for t, w in zip(texts, weights, strict=True)]
    top = sorted(tokens, key=lambda token: -token.logprob)[:k]
    tally = Tally(labels, top_row(Position(top[0], tuple(top)), k, None))
    if tally.mass:
        truth = tuple((weights[at] + weights[at + 3]) / sum(weights[:6]) for at in range(3))
        pairs = [(tally.estimate(), Estimate(truth, truth, truth))]
        pairs.append([one.reweighted([1, 2, 0.5], power) for one in pairs[0]])
        for read, true in pairs:
            assert read.probabilities == pytest.approx(true.probabilities, abs=read.bound + 1e-6)


@given(
    st.lists(st.text("aAb 1", min_size=1, max_size=3).filter(str.strip), min_size=2, unique=True),
    st.sampled_from(["auto", "words"]),
)
def test_no_spelling_begins_another_options(names, kind):
    spellings = choose_labels(Question.choice("?", names), kind).spellings
    assert set(spellings.values()) == set(range(len(names)))
    for one, option in spellings.items():
        assert all(spellings[other] == option for other in spellings if other.startswith(one))


@given(TEXT)
def test_printed_text_holds_no_controls(text):
    assert not set(printable(text)) & set("\x1b\x07\r\x9b\u202e")
    assert json.loads(printable_json(json.dumps(text, ensure_ascii=False))) == text


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[" * 100 + "x" + "]" * 100, "nested deeper"),
        ('{"a":' * 100 + "1" + "}" * 100, "nested deeper"),
        (
            "a0: &a0 [x, x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases expand",
        ),
    ],
    ids=["yaml", "json", "aliases"],
)
def test_input_past_a_limit_is_refused(cli, text, words):
    Path("big.yaml").write_text(text)
    assert cli("ask", "--questions", "big.yaml").failed(2, words)
    assert cli("ask", "Is it?", "-r", "big.yaml").failed(2, words)
