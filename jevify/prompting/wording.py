"""The words of our prompts. Any change here raises PROMPT_VERSION in recipe/schema.py."""

import json
from dataclasses import dataclass, replace
from typing import Any, Self

from jevify.core.custom_prompt import CustomPrompt, fill
from jevify.core.prompt import Prompt
from jevify.core.questions import Option, Question, State, as_text
from jevify.prompting.examples import Example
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


def ask_for_label(
    state: State, question: Question, labels: Labels, style: Style, reasoning: str = ""
) -> Prompt:
    if question.prompt:
        return fill_custom(question.prompt, state, style)
    shots = [_shot(example, question, labels, style) for example in style.examples]
    reasoned = " ".join(reasoning.split())
    told = _paragraphs(state.text, reasoned and f"Your reasoning so far: {reasoned}")
    text = _paragraphs(*shots, _question_text(told, question, labels, style))
    return open_prompt(text, state, style)


def fill_custom(own: CustomPrompt, state: State, style: Style) -> Prompt:
    """The file's own text stays as it is. Only the values are kept from passing for a template."""
    given = own.values_in(state.text)
    values = {name: as_plain_text(as_text(given[name]), style.special_tokens) for name in own.names}
    *earlier, (role, text) = ((role, fill(content, values)) for role, content in own.turns)
    prefill = fill(own.prefill, values)
    if not own.is_chat:
        return Prompt(text + prefill, is_verbatim=True)
    return Prompt(
        text,
        state.images,
        prefill=prefill,
        is_verbatim=True,
        earlier_turns=tuple(earlier),
        role=role,
        images_at=own.images_at,
        template_args=json.loads(own.template_args),
    )


def ask_to_reason(state: State, question: Question, labels: Labels, style: Style) -> Prompt:
    asked = _lines(question.instructions, _options(question, labels), "Think step by step.")
    return open_prompt(_paragraphs(state.text, asked), state, style.but(prefill=""))


def ask_for_cloze(state: State, question: Question, style: Style) -> tuple[Prompt, list[str]]:
    """A prompt with no instruction of ours, and each option as its continuation."""
    shots = [
        f"{_paragraphs(told, asked.instructions)} {asked.names[gold]}"
        for told, asked, gold in style.examples
    ]
    text = _paragraphs(*shots, state.text, question.instructions)
    prompt = open_prompt(text, state, style.but(prefill=""))
    if style.mode == "raw":
        return prompt, [f" {name}" for name in question.names]
    # The template sets the reply apart, and may trim it.
    return prompt, [as_plain_text(name.strip(), style.special_tokens) for name in question.names]


def open_prompt(text: str, state: State, style: Style) -> Prompt:
    if style.mode == "chat":
        text = as_plain_text(text, style.special_tokens)
    # A final space belongs to the answer: left here, it becomes a token of its own.
    return Prompt(text.rstrip(" "), state.images, style.system, style.prefill.rstrip(" "))


def _shot(example: Example, question: Question, labels: Labels, style: Style) -> str:
    name = example.question.names[example.gold]
    is_alike = example.question.instructions == question.instructions and name in question.names
    if style.nearest and is_alike:
        # They are computed again for every row, so they do not repeat the question.
        letter = f"{labels.names[question.names.index(name)]}. " * labels.are_letters
        return f"{example.state.rstrip()}\nAnswer: {letter}{name}"
    shown = choose_labels(example.question, "letters" if labels.are_letters else style.labels)
    text = _question_text(example.state, example.question, shown, style)
    return f"{text}\nAnswer: {shown.names[example.gold]}"


def _question_text(state: str, question: Question, labels: Labels, style: Style) -> str:
    asked = _lines(question.instructions, _options(question, labels))
    if question.type == "noul":
        closing = "Answer yes or no."
    elif labels.are_letters:
        closing = f"Answer with the letter{'s' * (len(labels.names[0]) > 1)}."
    else:
        closing = "Answer with one option."
    question_first = style.layout == "question_first" and state.strip()
    if style.mode == "raw":
        # Without a template, a model takes a final instruction for the end of the document.
        asked = f"{closing}\nQuestion: {asked}"
        return _paragraphs(asked, state) if question_first else _paragraphs(state, asked)
    if question_first:
        return _paragraphs(asked, state, closing)
    return _paragraphs(state, _lines(asked, closing))


def _options(question: Question, labels: Labels) -> str:
    options = question.options
    if question.type == "noul":
        return _lines(*(_describe(option) for option in options if option.description))
    if labels.are_letters:
        pairs = zip(labels.names, options, strict=True)
        return _lines(*(f"{label}. {_describe(option)}" for label, option in pairs))
    if any(option.description or "," in option.name for option in options):
        return _lines("Options:", *(f"- {_describe(option)}" for option in options))
    return "Options: " + ", ".join(question.names)


def _describe(option: Option) -> str:
    text = ": ".join(part.strip() for part in (option.name, option.description) if part.strip())
    # Indented, a further line cannot pass for the next option.
    return text.replace("\n", "\n  ")


def _lines(*parts: str) -> str:
    return "\n".join(part.rstrip() for part in parts if part.strip())


def _paragraphs(*parts: str) -> str:
    return "\n\n".join(part.rstrip() for part in parts if part.strip())
