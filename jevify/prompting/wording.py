"""The words of our prompts. Any change here raises PROMPT_VERSION in recipe/schema.py."""

import json
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from jevify.core.content import (
    Content,
    each_text,
    is_blank,
    joined,
    parts_of,
    pictures_in,
    right_stripped,
    text_in,
)
from jevify.core.custom_prompt import fill
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.places import PLACE, illustrated, places_in, unplaced, with_pictures
from jevify.core.prompt import Message, Prompt
from jevify.core.questions import Example, Option, Question, State
from jevify.prompting.labels import LabelRule, Labels, choose_labels
from jevify.prompting.markers import as_plain_text
from jevify.recipe.record import Layout, Mode

RAW_PREFILL = "Answer:"


@dataclass(frozen=True)
class Style:
    """Every choice about a prompt that does not come from the question."""

    mode: Mode = "chat"
    labels: LabelRule = "auto"
    prefill: str = ""
    system: str | None = None
    layout: Layout = "state_first"
    think_tokens: int = 0
    examples: tuple[Example, ...] = ()
    special_tokens: tuple[str, ...] = ()
    nearest: bool = False  # the examples are this state's own, so no cache holds them

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    @property
    def shares_a_prefix(self) -> bool:
        """Whether prompts about different states begin alike."""
        return not self.nearest and (bool(self.examples) or self.layout == "question_first")


def ask_for_label(
    state: State, question: Question, labels: Labels, style: Style, reasoning: str = ""
) -> Prompt:
    if question.prompt:
        return fill_custom(question, state, style)
    shots = [
        illustrated(_shot(one, question, labels, style), one.state.images) for one in style.examples
    ]
    reasoned = " ".join(reasoning.split())
    told = _paragraphs(state.content, reasoned and f"Your reasoning so far: {reasoned}")
    return _after_examples(shots, _asking(told, question, labels, style), state, style)


def fill_custom(question: Question, state: State, style: Style) -> Prompt:
    """The file's own text stays as it is. Only the values are kept from passing for a template."""
    custom = question.prompt
    assert custom
    given = custom.checked(state.values)
    escape = partial(as_plain_text, special_tokens=style.special_tokens)
    values = {name: each_text(given[name], escape) for name in custom.names}
    texts = [fill(template, values) for _, template in custom.turns]
    pairs = zip(custom.turns, texts, strict=True)
    turns = [Message(role, with_pictures(text, state.images)) for (role, _), text in pairs]
    filled = with_pictures(fill(custom.prefill, values), state.images)
    if pictures_in(filled):
        raise custom.error("prefill", "it cannot carry a picture. Put the picture in a message")
    prefill = text_in(filled)
    if not custom.is_chat:
        if state.images or pictures_in(turns[0].content):
            raise custom.error("text", "it cannot carry images. Use the key messages instead")
        return Prompt(joined("", [turns[0].content, prefill]), is_verbatim=True)
    if others := unplaced(texts, state.images):
        at, follow = custom.images_at
        parts = parts_of(turns[at].content)
        parts = (*parts, *others) if follow else (*others, *parts)
        turns[at] = Message(turns[at].role, parts)
    return Prompt(
        turns[-1].content,
        prefill=prefill,
        is_verbatim=True,
        earlier_turns=tuple(turns[:-1]),
        role=turns[-1].role,
        template_args=json.loads(custom.template_args),
    )


def ask_to_reason(state: State, question: Question, labels: Labels, style: Style) -> Prompt:
    asked = _lines(question.instructions, _options(question, labels), "Think step by step.")
    return _after_examples([], _paragraphs(state.content, asked), state, style.but(prefill=""))


def ask_for_cloze(state: State, question: Question, style: Style) -> tuple[Prompt, list[str]]:
    """A prompt with no instruction of ours, and each option as its continuation."""
    shots = []
    for one in style.examples:
        refuse_cloze_of_pictures(one.state, one.question)
        asked = _paragraphs(one.state.content, one.question.instructions)
        shots.append(illustrated(joined(" ", [asked, one.answer]), one.state.images))
    refuse_cloze_of_pictures(state, question)
    asked = _paragraphs(state.content, question.instructions)
    prompt = _after_examples(shots, asked, state, style.but(prefill=""))
    if style.mode == "raw":
        return prompt, [f" {name}" for name in question.names]
    # The template sets the reply apart, and may trim it.
    return prompt, [as_plain_text(name.strip(), style.special_tokens) for name in question.names]


def refuse_cloze_of_pictures(state: State, question: Question) -> None:
    if question.pictures or (state.images and any(map(PLACE.search, question.names))):
        raise InputError(
            "The cloze method scores the text of each option, and a picture has none. "
            f"Use {flag('method', 'labels')}."
        )


def _after_examples(shots: list[Content], asked: Content, state: State, style: Style) -> Prompt:
    if any(map(pictures_in, shots)):
        # Before all examples, a picture would pass for the first one's.
        return open_prompt(_paragraphs(*shots, illustrated(asked, state.images)), style)
    prompt = open_prompt(_paragraphs(*shots, with_pictures(asked, state.images)), style)
    return prompt.with_images(*unplaced([asked], state.images))


def open_prompt(content: Content, style: Style) -> Prompt:
    if style.mode == "chat":
        content = each_text(content, partial(as_plain_text, special_tokens=style.special_tokens))
    # A final space belongs to the answer: left here, it becomes a token of its own.
    return Prompt(right_stripped(content, " "), style.system, style.prefill.rstrip(" "))


def _shot(example: Example, question: Question, labels: Labels, style: Style) -> Content:
    answer, state = example.answer, example.state.content
    is_alike = example.question.instructions == question.instructions and answer in question.names
    if style.nearest and is_alike and not _has_places(example):
        # They are computed again for every row, so they do not repeat the question.
        if labels.are_letters:
            answer = f"{labels.names[question.names.index(answer)]}. {answer}"
        return joined("\n", [right_stripped(state), f"Answer: {answer}"])
    shown = choose_labels(example.question, "letters" if labels.are_letters else style.labels)
    asked = _asking(state, example.question, shown, style)
    return joined("\n", [asked, f"Answer: {shown.names[example.gold]}"])


def _has_places(example: Example) -> bool:
    """Whether its question or options hold pictures, and so cannot be left out."""
    return bool(example.question.pictures or places_in(example.state, example.question))


def _asking(state: Content, question: Question, labels: Labels, style: Style) -> Content:
    asked = _lines(question.instructions, _options(question, labels))
    if question.type == "noul":
        closing = "Answer yes or no."
    elif labels.are_letters:
        closing = f"Answer with the {'letters' if len(labels.names[0]) > 1 else 'letter'}."
    else:
        closing = "Answer with one option."
    question_first = style.layout == "question_first" and not is_blank(state)
    if style.mode == "raw":
        # Without a template, a model takes a final instruction for the end of the document.
        asked = joined("", [f"{closing}\nQuestion: ", asked])
        return _paragraphs(asked, state) if question_first else _paragraphs(state, asked)
    if question_first:
        return _paragraphs(asked, state, closing)
    return _paragraphs(state, _lines(asked, closing))


def _options(question: Question, labels: Labels) -> Content:
    options = question.options
    if question.type == "noul":
        return _lines(*(_listed("", option) for option in options if option.description))
    if labels.are_letters:
        pairs = zip(labels.names, options, strict=True)
        return _lines(*(_listed(f"{label}. ", option) for label, option in pairs))
    if any(option.description or "," in option.name for option in options):
        return _lines("Options:", *(_listed("- ", option) for option in options))
    return "Options: " + ", ".join(question.names)


def _listed(mark: str, option: Option) -> Content:
    given = (each_text(option.content, str.strip), option.description.strip())
    # Indented, a further line cannot pass for the next option.
    content = each_text(_separated(": ", given), lambda text: text.replace("\n", "\n  "))
    return mark + content if isinstance(content, str) else joined("", [mark, content])


def _lines(*contents: Content) -> Content:
    return _separated("\n", contents)


def _paragraphs(*contents: Content) -> Content:
    return _separated("\n\n", contents)


def _separated(separator: str, contents: tuple[Content, ...]) -> Content:
    return joined(separator, [right_stripped(one) for one in contents if not is_blank(one)])
