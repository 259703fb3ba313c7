"""Further reads: how few they are, and that the truth stays within the bound that they leave."""

from math import log

import pytest

import jevify
from jevify import Question
from jevify.core.rows import NAMELESS, Row, Token
from jevify.fake import ToyModel
from jevify.fake.toy import labels
from jevify.fake.toy.tokenizer import encode, token_of
from jevify.prompting.labels import custom_labels
from jevify.reading.tally import Tally

ABOUT = "Which desk is this for?"
BANKING = ["arrival", "lost", "exchange", "topup", "rebate", "declined", "pin", "transfer"]


def ask(names, state="A note."):
    with jevify.Client(check=False) as client:
        return client.ask(Question.choice(ABOUT, names), state)


def believing(weights):
    return ToyModel(beliefs=lambda text, options: weights if ABOUT in text else None)


@pytest.fixture
def two_ways(monkeypatch):
    """The toy's tokenizer writes card+s. Half of the time its model writes ca+rd+s."""
    usual = labels._spellings

    def spellings(names, space):
        found = usual(names, space)
        if "cards" not in names:
            return found
        at = names.index("cards")
        other = (token_of("ca"), token_of("rd"), token_of("s"))
        assert encode("cards") == (token_of("card"), token_of("s"))
        return [(o, t, share / 2 if o == at else share) for o, t, share in found] + [
            (at, other, 0.5)
        ]

    monkeypatch.setattr(labels, "_spellings", spellings)


@pytest.mark.parametrize(
    "dialect",
    [
        "llama-server",
        pytest.param("sglang", marks=pytest.mark.slow),
        pytest.param("openai", marks=pytest.mark.slow),
    ],
)
def test_a_word_counts_in_other_tokens_than_the_tokenizer_gives_it(probed, two_ways, dialect):
    server = probed(dialect)
    server.model.beliefs = believing([0.2, 0.2, 0.6]).beliefs
    answer = ask(["sales", "support", "cards"])["answer"]
    assert answer.error_bound <= 0.01
    assert answer.probabilities["cards"] == pytest.approx(0.6, abs=answer.error_bound + 1e-6)


@pytest.mark.parametrize("dialect", ["tensorfold", "vllm"])
def test_a_way_that_cannot_be_read_stays_in_the_bound(probed, two_ways, dialect):
    """These are sent only text, and would take ca+rd for the one token card."""
    probed(dialect).model.beliefs = believing([0.2, 0.2, 0.6]).beliefs
    answer = ask(["sales", "support", "cards"])["answer"]
    assert answer.probabilities["cards"] == pytest.approx(0.3 / 0.7, abs=1e-3)
    assert answer.error_bound == pytest.approx(0.6 - 0.3 / 0.7, abs=1e-3)
    assert "may be off by 0.17" in answer.warnings[0]


def test_reads_go_to_the_likely_words_and_follow_each_in_one_request(probed):
    server = probed("llama-server")
    server.model.beliefs = believing([0.001, 0.394, 0.001, 0.001, 0.6, 0.001, 0.001, 0.001]).beliefs
    response = ask(BANKING)
    assert response["answer"].probabilities["rebate"] == pytest.approx(0.6, abs=0.01)
    assert 0 < response["answer"].error_bound <= 0.01
    begun = [request.body["messages"][-1]["content"] for request in server.requests[1:]]
    assert begun == ["re", "lo"]  # The toy writes re+ba+te and lo+st.


def test_a_wider_list_is_asked_for_before_anything_is_forced(probed, monkeypatch):
    server = probed("llama-server")
    server.model.beliefs = believing([0.2, 0.3, 0.5]).beliefs
    monkeypatch.setattr("jevify.fake.toy.rows._BACKGROUND", 0.98)  # a long tail of other words
    answer = ask(["sales", "support", "billing"])["answer"]
    assert answer.values == pytest.approx([0.2, 0.3, 0.5], abs=0.01)
    assert [request.body["top_logprobs"] for request in server.requests] == [100, 1000]


@pytest.mark.parametrize(
    ("count", "requests"), [(77, 10), pytest.param(255, 29, marks=pytest.mark.slow)]
)
def test_many_options_on_prompt_rows_share_their_requests(probed, count, requests):
    """The model is 90% sure. An even spread of the rest leaves the most outside each list."""
    weights = [0.1 / (count - 1)] * count
    weights[30] = 0.9
    probed("tensorfold").model.beliefs = believing(weights).beliefs
    response = ask([f"desk number {at}" for at in range(count)])
    answer = response["answer"]
    assert response.requests <= requests
    assert answer.error_bound <= 0.01
    assert answer.values == pytest.approx(weights, abs=answer.error_bound + 1e-6)


def test_a_wider_row_that_lacks_a_token_s_text_does_not_count_it_again():
    def row(*tokens):
        return Row(tokens, ceiling=0.01)

    co, no = Token("co", log(0.3), 1), Token("no", log(0.2), 2)
    tally = Tally(custom_labels(("courier", "no"), (("courier",), ("no",))), row(co))
    for wider in (row(co._replace(text=NAMELESS)), row(co, no)):
        tally.add_row(tally.unresolved[-1], wider)
    begun = [part.total for part in tally.unresolved if part.begun]
    assert (begun, tally.mass) == ([pytest.approx(0.3)], pytest.approx(0.2))
