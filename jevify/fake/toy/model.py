"""The toy model: its settings, its truth, and the row that it gives in each context."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from jevify.core.errors import InputError
from jevify.fake.model import Conversation, Distribution, EncodedPrompt
from jevify.fake.pictures import Picture, dominant_colour, read_picture
from jevify.fake.toy import tokenizer
from jevify.fake.toy.context import END_IDS, IMAGE_TOKENS, Context
from jevify.fake.toy.knowledge import default_weights
from jevify.fake.toy.labels import next_tokens
from jevify.fake.toy.question import ToyQuestion, find_question, option_names, without_examples
from jevify.fake.toy.rows import ToyRow, intended_row
from jevify.fake.toy.templates import Template, find_template
from jevify.fake.toy.tokenizer import decode, encode, token_of

if TYPE_CHECKING:
    from PIL.Image import Image

Beliefs = Callable[[str, Sequence[str]], Sequence[float] | Mapping[str, float] | None]

# The reasoning names likely labels, to catch a reader that takes it for the answer.
_REASONING = encode("Maybe A, maybe no. Let me think again.")
_PREFILL_ENDS = frozenset(map(token_of, (":", " is", "**", '"', "(")))
_SURE = 0.999
_SMALL_TALK_TOKENS = 12
_ENDS_AT_ONCE = 0.2  # of the mass that is on no label


@dataclass
class ToyModel:
    """A causal model that answers multiple-choice questions with known probabilities."""

    beliefs: Beliefs | None = None
    seed: int = 0
    temperature: float = 1.0
    letter_bias: Sequence[float] = ()
    thinking: Literal["none", "switchable", "always"] = "none"
    lead_in: str = ""
    vision: bool = True
    template: Template | str | None = None
    label_mass: float = 0.98
    name: str = "toy"

    vocabulary_size = len(tokenizer.PIECES)
    start_id = token_of(tokenizer.START)
    image_id = token_of(tokenizer.IMAGE)
    end_ids = END_IDS

    def __post_init__(self) -> None:
        if self.thinking not in ("none", "switchable", "always"):
            raise InputError("ToyModel's thinking is 'none', 'switchable' or 'always'.")
        if self.temperature <= 0 or not 0 <= self.label_mass <= 1:
            raise InputError("ToyModel needs a temperature above 0 and a label_mass from 0 to 1.")
        if self.template is not None:
            find_template(self.template)

    def truth(
        self, text: str, options: Sequence[str], images: Sequence["bytes | Path | Image"] = ()
    ) -> dict[str, float]:
        """What a right reading gives. `text` is the state, a blank line and the question."""
        colours = [_colour_of(image) for image in images]
        names = option_names(tuple(options))
        probabilities = self._probabilities(without_examples(text).strip(), names, colours)
        truth = dict.fromkeys(options, 0.0)
        for option, probability in zip(options, probabilities, strict=True):
            truth[option] += probability
        return truth

    def render(self, chat: Conversation) -> str:
        """A conversation as text, by the chat template."""
        return find_template(self.template or chat.family).render(chat, self.thinking)

    def encode(self, text: str, pictures: Sequence[Picture] = ()) -> EncodedPrompt:
        """A text's tokens, with placeholders for each picture."""
        expanded = text.replace(tokenizer.IMAGE, tokenizer.IMAGE * IMAGE_TOKENS, len(pictures))
        return EncodedPrompt(encode(expanded), tuple(pictures))

    def piece(self, token: int) -> bytes:
        """A token's bytes."""
        return tokenizer.PIECES[token]

    def rows(self, prompt: EncodedPrompt, start: int) -> list[Distribution]:
        """The row after each beginning of the prompt, from `start` tokens on."""
        context = Context(self.seed, prompt.pictures)
        rows: list[Distribution] = []
        for length, token in enumerate(prompt.ids, 1):
            context.read(token)
            if length >= start:
                rows.append(self._row(context))
        return rows

    def _probabilities(
        self, text: str, options: Sequence[str], colours: Sequence[str]
    ) -> list[float]:
        weights = self.beliefs(text, options) if self.beliefs else None
        if weights is None:
            weights = default_weights(text, options, colours, self.seed)
        elif isinstance(weights, Mapping):
            weights = [weights.get(option, 0.0) for option in options]
        if len(weights) != len(options) or min(weights) < 0 or max(weights) <= 0:
            raise InputError(f"beliefs gave {weights} for the options {options}.")
        largest, biases = max(weights), chain(self.letter_bias, repeat(0.0))
        scaled = [
            (weight / largest) ** (1 / self.temperature) * math.exp(bias)
            for weight, bias in zip(weights, biases, strict=False)
        ]
        total = math.fsum(scaled)
        return [weight / total for weight in scaled]

    def _row(self, context: Context) -> Distribution:
        if context.role == "assistant":
            return self._thinking_row(context) or self._reply_row(context)
        if context.role == "raw" and context.raw_answer_at is not None:
            question = find_question(context.user_turns)
            row = question and self._label_row(context, question, context.raw_answer_at)
            return row or ToyRow(context.key)
        return ToyRow(context.key)

    def _thinking_row(self, context: Context) -> Distribution | None:
        is_inkling = context.end == token_of("<|end_message|>")
        if context.is_thinking:
            close = token_of("<|content_text|>" if is_inkling else "</think>")
            token = (*_REASONING, close)[min(len(context.turn), len(_REASONING))]
            return intended_row(context.key, {token: _SURE})
        if context.has_thought or not (is_inkling or self.thinking != "none"):
            return None
        opening = token_of("<|content_thinking|>" if is_inkling else "<think>")
        return _detour_row(context, opening, find_question(context.user_turns))

    def _reply_row(self, context: Context) -> Distribution:
        question, said = find_question(context.user_turns), tuple(context.turn)
        if question is None:
            if len(said) < _SMALL_TALK_TOKENS:
                return ToyRow(context.key)
            return ToyRow(context.key, {context.end: 0.6}, 0.4)
        lead_in = encode(self.lead_in.strip(" "))
        if len(said) < len(lead_in) and said == lead_in[: len(said)]:
            return _detour_row(context, lead_in[len(said)], question)
        for start in _answer_starts(said, lead_in):
            if row := self._label_row(context, question, start):
                return row
        return ToyRow(context.key, {context.end: 0.5}, 0.5)

    def _label_row(
        self, context: Context, question: ToyQuestion, start: int
    ) -> Distribution | None:
        """The row inside an answer that begins at `start`, if what stands there begins a label."""
        said = tuple(context.turn[start:])
        before = decode(context.turn[start - 1 : start]) if start else ""
        space = " " if before.endswith(":") or before[-1:].isalnum() else ""
        probabilities = self._probabilities(question.text, question.options, context.colours)
        following = next_tokens(question.labels, probabilities, said, space, context.end)
        if not following:
            return None
        # Only the first token loses mass, so labels of any length keep their true ratio.
        mass = 1.0 if said else self.label_mass
        intended = {token: mass * probability for token, probability in following.items()}
        if not said:
            intended[context.end] = (1 - mass) * _ENDS_AT_ONCE
        elif following.keys() == {context.end}:
            intended[token_of(".")] = 1e-7  # what it says where it may not end yet
        return intended_row(context.key, intended, question.labels)


def _answer_starts(said: tuple[int, ...], lead_in: tuple[int, ...]) -> Iterator[int]:
    if said[: len(lead_in)] == lead_in:
        yield len(lead_in)
    yield from (at + 1 for at, token in enumerate(said) if token in _PREFILL_ENDS)
    yield 0


def _detour_row(context: Context, token: int, question: ToyQuestion | None) -> Distribution:
    """Nearly all mass on `token`, and crumbs on the labels in a believable but wrong ratio."""
    labels = question.labels if question else ()
    firsts = [first for label in labels[:4] for first in encode(label)[:1]]
    crumbs = {first: 2e-6 / place for place, first in enumerate(firsts, 1)}
    return intended_row(context.key, crumbs | {token: _SURE}, labels)


def _colour_of(image: "bytes | Path | Image") -> str:
    if isinstance(image, Path):
        image = image.read_bytes()
    return read_picture(image).colour if isinstance(image, bytes) else dominant_colour(image)
