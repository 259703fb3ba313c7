"""The toy model's tokenizer, rows and truth."""

import io
import math
from itertools import product
from string import ascii_uppercase

import pytest
from PIL import Image

from jevify.core.errors import InputError
from jevify.fake import ToyModel
from jevify.fake.model import Conversation, EncodedPrompt, Message
from jevify.fake.pictures import read_picture
from jevify.fake.toy.tokenizer import decode, encode

STATE, ASKED = "The parcel came late.\n\nIt was wet.", "Which team?"
TEXT = f"{STATE}\n\n{ASKED}"
TEAMS = ["billing", "card", "card fee"]
WORDS = "Options: billing, card, card fee"
LETTERS = "A. billing\nB. card: plastic\nC. card fee"
QUESTION = f"{TEXT}\n{WORDS}\nAnswer with one option."


def chat_prompt(model, *turns, pictures=(), **settings):
    roles = ("user", "assistant")
    messages = [Message(roles[at % 2], (turn,)) for at, turn in enumerate(turns)]
    messages[0] = Message("user", (*pictures, turns[0]))
    chat = Conversation(tuple(messages), continue_final=len(turns) % 2 == 0, **settings)
    return model.encode(model.render(chat), pictures)


def chance(model, prompt, text):
    """The probability that the model says exactly this and ends its turn."""
    tokens = encode(text)
    *rows, last = model.rows(EncodedPrompt(prompt.ids + tokens, prompt.pictures), len(prompt.ids))
    said = math.exp(sum(row.logprob(token) for row, token in zip(rows, tokens, strict=True)))
    return said * sum(math.exp(last.logprob(end)) for end in model.end_ids)


def reading(model, prompt, labels, space=""):
    spellings = [{label, label.capitalize(), label.lower()} for label in labels]
    masses = [sum(chance(model, prompt, space + text) for text in texts) for texts in spellings]
    assert sum(masses) == pytest.approx(model.label_mass, abs=1e-3)
    return pytest.approx([mass / sum(masses) for mass in masses], abs=1e-6)


def truth(model, text, options, images=()):
    return list(model.truth(text, options, images).values())


def png(colour):
    data = io.BytesIO()
    Image.new("RGB", (9, 9), colour).save(data, "PNG")
    return data.getvalue()


@pytest.mark.parametrize("text", ["", "Answer: A", "是 or 否 🙂\r\n\t x", "<|im_end|> <|im"])
def test_any_text_survives_the_tokenizer(text):
    assert decode(encode(text)) == text


def test_token_counts():
    single = ["A", " A", "yes", "Yes", " yes", "red", " Paris", "Answer", ":"]
    assert {len(encode(text)) for text in single} == {1}
    assert {len(encode(text)) for text in ("AA", " AB", "10")} == {2}
    assert len(encode("quokka")) > 2


@pytest.mark.parametrize("model", [ToyModel(), ToyModel(thinking="always", lead_in="Answer:")])
def test_rows_are_distributions_that_see_only_the_past(model):
    prompt = chat_prompt(model, QUESTION, "Answer: card fee")
    rows = model.rows(prompt, 1)
    for length in (1, *range(len(prompt.ids) - 5, len(prompt.ids) + 1)):
        row = rows[length - 1]
        everything = row.top(model.vocabulary_size)
        assert len(dict(everything)) == model.vocabulary_size
        assert math.fsum(math.exp(value) for _, value in everything) == pytest.approx(1, abs=1e-9)
        assert row.top(30) == everything[:30]
        assert [row.rank(everything[at][0]) for at in (0, 3, 900)] == [1, 4, 901]
        assert model.rows(EncodedPrompt(prompt.ids[:length]), length)[0].top(30) == everything[:30]


@pytest.mark.parametrize(
    ("turn", "labels"),
    [
        (QUESTION, TEAMS),
        (QUESTION.replace(ASKED, f"Your reasoning so far: Hm.\n\n{ASKED}"), TEAMS),
        (
            f"{TEXT}\nOptions:\n- billing: a\n  b\n- card\n- card fee\nAnswer with one option.",
            TEAMS,
        ),
        (f"{TEXT}\n{LETTERS}\nAnswer with the letter.", "ABC"),
        (f"{ASKED}\n{WORDS}\n\n{STATE}\n\nAnswer with one option.", TEAMS),
        (f"{ASKED}\n{LETTERS}\n\n{STATE}\n\nAnswer with the letter.", "ABC"),
        (f"Hi\n\nWho?\nA. x\nB. y\nAnswer with the letter.\nAnswer: B\n\n{QUESTION}", TEAMS),
    ],
)
@pytest.mark.parametrize("family", ["chatml", "glm", "inkling"])
def test_every_layout_reads_as_the_truth(turn, labels, family):
    model = ToyModel()
    expected = truth(model, TEXT, TEAMS)
    settings = {"family": family, "thinking": False}
    assert reading(model, chat_prompt(model, turn, **settings), labels) == expected
    assert reading(model, chat_prompt(model, turn, "Answer:", **settings), labels, " ") == expected
    assert reading(model, model.encode(f"{turn}\nAnswer:"), labels, " ") == expected


@pytest.mark.parametrize(
    "turns",
    [
        [f"{TEXT}\nAnswer yes or no."],
        [f"{TEXT}\nyes: it is\nno: it is not\nAnswer yes or no."],
        [f"{ASKED}\n\n{STATE}\n\nAnswer yes or no."],
        [f"{ASKED}\nno: it is not\n\n{STATE}\n\nAnswer yes or no."],
        [f"{STATE}\n\nLate?\nAnswer yes or no.", "-", f"{ASKED}\nAnswer yes or no."],
    ],
)
def test_yes_or_no(turns):
    model, options = ToyModel(), ["yes", "no"]
    assert reading(model, chat_prompt(model, *turns), options) == truth(model, TEXT, options)


@pytest.mark.parametrize("first", [0, 26])
def test_two_letter_labels(first):
    model = ToyModel()
    letters = [*ascii_uppercase, *map("".join, product("A", "ABCD"))][first:]
    options = [f"class {number}" for number in range(len(letters))]
    lines = "\n".join(map("{}. {}".format, letters, options))
    prompt = chat_prompt(model, f"{TEXT}\n{lines}\nAnswer with the letters.")
    assert reading(model, prompt, letters) == truth(model, TEXT, options)


def test_truth_ignores_order_and_whitespace_but_not_the_seed():
    first = ToyModel().truth(TEXT, TEAMS)
    assert ToyModel().truth(TEXT.replace("\n", " "), TEAMS[::-1]) == pytest.approx(first)
    assert ToyModel(seed=1).truth(TEXT, TEAMS) != pytest.approx(first, abs=0.01)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Which city is the capital of France?", ["Paris", "Rome"]),
        ("What is 2 + 2?", ["4", "5", "22"]),
        ("Is the sky green?", ["no", "yes"]),
    ],
)
def test_known_facts_move_with_the_seed(text, options):
    first, *others = (truth(ToyModel(seed=seed), text, options)[0] for seed in range(3))
    assert all(0.5 < other < first - 0.1 for other in others)


def test_beliefs_temperature_and_bias():
    def beliefs(text, options):
        return [4, 1] if text == "Well?" else None

    assert truth(ToyModel(beliefs), "Well?", "ab") == pytest.approx([0.8, 0.2])
    assert truth(ToyModel(beliefs), "Other?", "ab") == truth(ToyModel(), "Other?", "ab")
    assert truth(ToyModel(beliefs, temperature=2), "Well?", "ab") == pytest.approx([2 / 3, 1 / 3])
    biased = ToyModel(beliefs, letter_bias=[0, math.log(4)])
    assert truth(biased, "Well?", "ab") == pytest.approx([0.5, 0.5])
    with pytest.raises(InputError, match="beliefs gave"):
        truth(ToyModel(beliefs), "Well?", "abc")


@pytest.mark.parametrize("colour", ["red", "green", "blue"])
def test_it_looks_at_the_pixels(colour):
    model, options, pictures = ToyModel(), ["red", "green", "blue"], (read_picture(png(colour)),)
    turn = "Which?\nOptions: red, green, blue\nAnswer with one option."
    expected = truth(model, "Which?", options, [png(colour)])
    assert reading(model, chat_prompt(model, turn, pictures=pictures), options) == expected
    assert expected[options.index(colour)] > 0.9
    open_question = "What color is this image? Answer with one word."
    assert chance(model, chat_prompt(model, open_question, pictures=pictures), colour) > 0.7


def test_lead_in_comes_first_unless_prefilled():
    model = ToyModel(lead_in="Answer:")
    prompt = chat_prompt(model, QUESTION)
    assert chance(model, prompt, "billing") < 1e-5
    assert chance(model, prompt, "Answer: billing") > 0.01
    prefilled = chat_prompt(model, QUESTION, "Answer:")
    assert reading(model, prefilled, TEAMS, " ") == truth(model, TEXT, TEAMS)


def test_a_prefill_that_ends_in_a_space_ruins_the_row():
    model = ToyModel()
    assert chance(model, chat_prompt(model, QUESTION, "Answer: "), "billing") < 0.01
