"""Each check on a prompt's rows, alone."""

import pytest

from jevify.core.errors import BoundaryError, DriftError, VerificationError
from jevify.core.prompt import Prompt
from jevify.core.rows import Token
from jevify.recipe.record import Frame
from jevify.rungs.framing import find_answer, measure_frame
from jevify.rungs.prompt_rows import check_count

PROMPT = Prompt("Is the door open?")
FRAME = Frame(opening="user\n", bridge="<end>bot\n", tail=["<end>"], tail_ids=[None])
WHOLE = "|user\n|Is| the| door| open|?|<end>|bot\n|A|<end>"


def tokens(text):
    return [Token(piece, -1.0) for piece in text.split("|")]


def test_the_frame_is_measured():
    other = tokens(WHOLE.replace("|A|", "|B|"))
    assert measure_frame(PROMPT, ("A", "B"), tokens(WHOLE), other) == FRAME
    assert find_answer(tokens(WHOLE), PROMPT, "A", FRAME) == range(9, 10)


@pytest.mark.parametrize("other", [WHOLE, WHOLE.replace("|A|<end>", "|B|<eos>"), WHOLE + "|B"])
def test_the_two_prompts_must_differ_at_exactly_the_answer(other):
    with pytest.raises(VerificationError, match="cannot be found"):
        measure_frame(PROMPT, ("A", "B"), tokens(WHOLE), tokens(other))


@pytest.mark.parametrize(
    ("old", "new", "error", "words"),
    [
        ("|A|", "|B|", DriftError, "not the appended"),
        ("|A|<end>", "|A|<eos>", DriftError, "The prompt ends in"),
        ("bot\n|", "bot\n|<think>|", DriftError, "The answer follows"),
        ("user\n|", "system\n|user\n|", DriftError, "The prompt opens with"),
        (" door|", "", VerificationError, "cut or changed"),
        ("bot\n|A", "bot|\nA", BoundaryError, "spans"),
    ],
)
def test_a_prompt_that_is_not_as_measured(old, new, error, words):
    with pytest.raises(error, match=words):
        find_answer(tokens(WHOLE.replace(old, new)), PROMPT, "A", FRAME)


def test_the_same_text_under_another_id_is_another_tail():
    rows = [*tokens(WHOLE)[:-1], Token("<end>", -1.0, 7)]
    with pytest.raises(DriftError):
        find_answer(rows, PROMPT, "A", FRAME)


def test_the_row_count():
    check_count(5, 5)
    with pytest.raises(DriftError, match="4 rows for a prompt of 5"):
        check_count(4, 5)


def test_a_date_in_the_template_is_no_drift():
    frame = FRAME.but(opening="Today: 31 Dec 2025\nuser\n")
    assert find_answer(tokens(WHOLE.replace("user", "Today: 1 Jan 2026\nuser")), PROMPT, "A", frame)


@pytest.mark.parametrize(
    ("answer", "pieces"),
    [
        ("是", "\ufffd|\ufffd|\ufffd"),
        ("是", "||是"),
        (" “a", " \ufffd|\ufffd|a"),
        (" “a", "|| “|a"),
        (" 5°", " |5|\ufffd|\ufffd"),
        ("  x", " | x"),
    ],
)
def test_every_fragment_of_an_answer_is_summed(answer, pieces):
    found = find_answer(tokens(WHOLE.replace("|A|", f"|{pieces}|")), PROMPT, answer, FRAME)
    assert found == range(9, 10 + pieces.count("|"))


def test_a_prefill_outside_ascii_is_no_part_of_the_answer():
    prompt, rows = PROMPT.but(prefill="答案："), tokens(WHOLE.replace("|A|", "|答案|：|是|"))
    assert find_answer(rows, prompt, "是", FRAME) == range(11, 12)
    with pytest.raises(DriftError, match="not the appended"):
        find_answer(rows, prompt, "否", FRAME)
