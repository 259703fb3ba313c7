"""The decision routes, on which the server words a question itself."""

import math
from collections.abc import Sequence
from itertools import product
from string import ascii_uppercase
from typing import NamedTuple

from jevify.fake.dialects.base import Dialect
from jevify.fake.engine import FakeEngine
from jevify.fake.exchange import Json, RejectionError
from jevify.fake.fields import Fields, decode_picture
from jevify.fake.model import Conversation, EncodedPrompt, Message
from jevify.fake.pictures import Picture

_SIDES = ("yes", "no")
_LEAST_LABEL_MASS = 0.01


class OptionProbabilities(NamedTuple):
    """The probabilities that a decision route gives a question's options."""

    probabilities: list[float]
    label_mass: float
    tokens: int


def system_one(dialect: Dialect, body: Fields, engine: FakeEngine) -> Json:
    """As colibri serves it: under any model's name, and with no images."""
    answers, tokens, questions = {}, 0, body.child("questions")
    if not (body.has("state") and questions.raw):
        raise RejectionError("`state` and `questions` are required.", 422)
    for key in questions.raw:
        asked = questions.child(key)
        kind = asked.get_or("type", "")
        names = list(_SIDES if kind == "noul" else asked.raw.get("criteria") or ())
        found = _weigh(
            dialect, engine, [body.get_or("state", "")], asked.get_or("instructions", ""), names
        )
        values, tokens = [round(p, 6) for p in found.probabilities], max(tokens, found.tokens)
        given = {"noul": values[0]} if kind == "noul" else _by_key(kind, names, values)
        answers[key] = {"type": kind} | given
    usage = {"input_tokens": tokens, "output_tokens": 0}
    return {
        "model": engine.model.name,
        "provider": dialect.owner,
        "answers": answers,
        "usage": usage,
    }


def decisions_by_id(dialect: Dialect, body: Fields, engine: FakeEngine) -> Json:
    """As SGLang serves it."""
    if not body.get_or("input", "").strip():
        raise RejectionError("input: must not be blank")
    seen: list[str | Picture] = [
        *map(_picture, body.items("images", str)),
        body.get_or("input", ""),
    ]
    answers, tokens = {}, 0
    for asked in map(Fields, body.items("questions", dict)):
        if not asked.has("id"):
            raise RejectionError("questions.id: Field required")
        kind = asked.get_or("type", "")
        options = [Fields(one).get_or("name", "") for one in asked.items("options", dict)]
        names = _SIDES if kind == "yes_no" else options or asked.items("levels", str)
        found = _weigh(dialect, engine, seen, asked.get_or("question", ""), names)
        tokens += found.tokens
        given = _by_key(kind, names, found.probabilities)
        answers[asked.get_or("id", "")] = {"type": kind, **given, "label_mass": found.label_mass}
    usage = {"prompt_tokens": tokens, "completion_tokens": 0}
    return {"object": "decisions", "model": engine.model.name, "answers": answers, "usage": usage}


def decisions(dialect: Dialect, body: Fields, engine: FakeEngine) -> Json:
    """As OpenAI serves it, for its one decision model."""
    if "luna" not in engine.model.name:
        raise RejectionError("This model does not support decisions.", param="model")
    seen: list[str | Picture] = (
        [body.raw["input"]] if isinstance(body.raw.get("input"), str) else []
    )
    for turn in () if seen else body.items("input", dict):
        for part in map(Fields, Fields(turn).items("content", dict)):
            url = part.get("image_url", str)
            seen.append(_picture(url) if url else part.get_or("text", ""))
    answers, tokens = [], 0
    for asked in map(Fields, body.items("questions", dict)):
        kind = asked.get_or("type", "")
        listed = (*asked.items("choices", dict), *asked.items("levels", dict))
        names = [str(one.get("value", one.get("label"))) for one in listed] or _SIDES
        found = _weigh(dialect, engine, seen, asked.get_or("instructions", ""), names)
        tokens += found.tokens
        pairs = zip(
            range(len(names)) if kind == "score" else names, found.probabilities, strict=True
        )
        given: Json = {"probabilities": [{"value": v, "probability": p} for v, p in pairs]}
        given = {"probability": found.probabilities[0]} if kind == "predicate" else given
        answers.append({"type": kind, "name": asked.get("name", str)} | given)
    usage = {"input_tokens": tokens, "output_tokens": 0}
    return {"model": engine.model.name, "answers": answers, "usage": usage}


def _weigh(
    dialect: Dialect,
    engine: FakeEngine,
    seen: Sequence[str | Picture],
    question: str,
    names: Sequence[str],
) -> OptionProbabilities:
    """Score each option's letter, as a reply to a prompt of the server's own."""
    if len(names) < 2:
        raise RejectionError("A question needs two options or more.", 422)
    width = 1 + (len(names) > len(ascii_uppercase))
    letters = list(map("".join, product(ascii_uppercase, repeat=width)))[: len(names)]
    lines = (f"{letter}. {name}" for letter, name in zip(letters, names, strict=True))
    asked = "\n".join([f"\n\n{question}", *lines, "Answer with the letter."])
    if "silent-truncation" in engine.faults:
        seen = [engine.beginning_of(part) if isinstance(part, str) else part for part in seen]
    chat = Conversation((Message("user", (*seen, asked)),), thinking=False, family=dialect.family)
    prompt, masses = engine.encode_chat(chat), []
    for ids in (engine.model.encode(letter).ids for letter in letters):
        rows = engine.model.rows(EncodedPrompt(prompt.ids + ids, prompt.pictures), len(prompt.ids))
        masses.append(math.exp(sum(row.logprob(id_) for row, id_ in zip(rows, ids, strict=False))))
    if (total := sum(masses)) < _LEAST_LABEL_MASS:
        raise RejectionError("This model does not answer at once, so it cannot decide.")
    return OptionProbabilities([mass / total for mass in masses], total, len(prompt.ids))


def _by_key(kind: str, names: Sequence[str], values: Sequence[float]) -> Json:
    keys = map(str, range(len(names))) if kind == "score" else names
    return {"probabilities": dict(zip(keys, values, strict=True))}


def _picture(url: str) -> Picture:
    return decode_picture(url.partition(";base64,")[2])
