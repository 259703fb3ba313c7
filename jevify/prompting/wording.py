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
    right_stripped,
    text_in,
)
from jevify.core.custom_prompt import CustomPrompt, fill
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
        return fill_custom(question.prompt, state, style)
    shots = [_shot(example, question, labels, style) for example in style.examples]
    reasoned = " ".join(reasoning.split())
    told = _paragraphs(state.content, reasoned and f"Your reasoning so far: {reasoned}")
    return open_prompt(_paragraphs(*shots, _asking(told, question, labels, style)), state, style)


def fill_custom(custom: CustomPrompt, state: State, style: Style) -> Prompt:
    """The file's own text stays as it is. Only the values are kept from passing for a template."""
    given = custom.checked(state.values)
    escape = partial(as_plain_text, special_tokens=style.special_tokens)
    values = {name: each_text(given[name], escape) for name in custom.names}
    turns = [Message(role, fill(template, values)) for role, template in custom.turns]
    prefill = text_in(fill(custom.prefill, values))
    if not custom.is_chat:
        return Prompt(joined("", [turns[0].content, prefill]), is_verbatim=True)
    if state.images:
        at, follow = custom.images_at
        parts = parts_of(turns[at].content)
        parts = (*parts, *state.images) if follow else (*state.images, *parts)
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
    return open_prompt(_paragraphs(state.content, asked), state, style.but(prefill=""))


def ask_for_cloze(state: State, question: Question, style: Style) -> tuple[Prompt, list[str]]:
    """A prompt with no instruction of ours, and each option as its continuation."""
    shots = [
        joined(" ", [_paragraphs(one.state.content, one.question.instructions), one.answer])
        for one in style.examples
    ]
    content = _paragraphs(*shots, state.content, question.instructions)
    prompt = open_prompt(content, state, style.but(prefill=""))
    if style.mode == "raw":
        return prompt, [f" {name}" for name in question.names]
    # The template sets the reply apart, and may trim it.
    return prompt, [as_plain_text(name.strip(), style.special_tokens) for name in question.names]


def open_prompt(content: Content, state: State, style: Style) -> Prompt:
    if style.mode == "chat":
        content = each_text(content, partial(as_plain_text, special_tokens=style.special_tokens))
    # A final space belongs to the answer: left here, it becomes a token of its own.
    prompt = Prompt(right_stripped(content, " "), style.system, style.prefill.rstrip(" "))
    return prompt.with_images(*state.images)


def _shot(example: Example, question: Question, labels: Labels, style: Style) -> Content:
    answer, state = example.answer, example.state.content
    is_alike = example.question.instructions == question.instructions and answer in question.names
    if style.nearest and is_alike:
        # They are computed again for every row, so they do not repeat the question.
        if labels.are_letters:
            answer = f"{labels.names[question.names.index(answer)]}. {answer}"
        return joined("\n", [right_stripped(state), f"Answer: {answer}"])
    shown = choose_labels(example.question, "letters" if labels.are_letters else style.labels)
    asked = _asking(state, example.question, shown, style)
    return joined("\n", [asked, f"Answer: {shown.names[example.gold]}"])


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
