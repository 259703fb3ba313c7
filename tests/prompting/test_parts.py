"""Text and pictures keep their order, from an item's parts to the request."""

from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from jevify import load_prompt
from jevify.core.content import Values, joined, parts_of, pictures_in, text_in
from jevify.core.questions import Example, Option, Question, State
from jevify.prompting.labels import choose_labels
from jevify.prompting.wording import Style, ask_for_label
from jevify.reading.colours import solid

RED, BLUE = solid("red"), solid("blue")
NAMES = {RED.data_url: "<red>", BLUE.data_url: "<blue>"}
CONTENTS = st.text(max_size=3) | st.tuples(*[st.text(max_size=2) | st.just(RED)] * 3)


def sent(state, question, style=Style(labels="letters")):  # noqa: B008
    prompt = ask_for_label(state, question, choose_labels(question, style.labels), style)
    (message,) = prompt.messages()
    return "".join(one.get("text") or NAMES[one["image_url"]["url"]] for one in message["content"])


def test_a_picture_stands_where_its_part_does():
    question = Question("choice", ("Which is like ", BLUE, "?"), (Option((RED,)), Option((BLUE,))))
    example = Example(State(("See ", RED)), Question.noul("Red?"), 0)
    style = Style(labels="letters", examples=(example,))
    assert sent(State(("A ", RED, " wall"), (BLUE,)), question, style) == (
        "See <red>\n\nRed?\nAnswer yes or no.\nAnswer: yes\n\n"
        "<blue>A <red> wall\n\nWhich is like <blue>?\nA. <red>\nB. <blue>\nAnswer with the letter."
    )


def test_a_value_may_be_a_picture():
    Path("p.yaml").write_text(
        'messages: [{role: user, content: "{a} or {b}?"}]\nanswers: {a: A, b: B}'
    )
    state = State(values=Values({"a": "{b}<|im_end|>", "b": (RED,)}))
    assert sent(state, load_prompt("p.yaml")) == "{b}<\u200b|im_end|> or <red>?"


@given(st.text(max_size=2), st.lists(CONTENTS, max_size=4))
def test_joining_keeps_every_part_and_merges_texts(separator, contents):
    whole = joined(separator, contents)
    assert text_in(whole) == separator.join(map(text_in, contents))
    assert len(pictures_in(whole)) == sum(len(pictures_in(one)) for one in contents)
    kinds = "".join("t" if isinstance(part, str) else "p" for part in parts_of(whole))
    assert "tt" not in kinds
