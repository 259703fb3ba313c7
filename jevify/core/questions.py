"""States and questions: plain data, checked when they are made."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from jevify.core.custom_prompt import CustomPrompt
from jevify.core.documents import Written, parse_json_or_yaml
from jevify.core.errors import InputError
from jevify.core.files import Warn, read_text
from jevify.core.images import Image

MAX_OPTIONS = 255
MAX_LEVELS = 10

QuestionType = Literal["choice", "noul", "score"]


@dataclass(frozen=True, slots=True)
class State:
    """What the questions are about."""

    text: str = ""
    images: tuple[Image, ...] = ()


@dataclass(frozen=True, slots=True)
class Option:
    """A choice's option, a score's level, or one side of a noul."""

    name: str
    description: str = ""


@dataclass(frozen=True, slots=True)
class Question:
    """Make one with `Question.choice`, `.noul` or `.score`, or with `load_prompt`."""

    type: QuestionType
    instructions: str
    options: tuple[Option, ...]
    prompt: CustomPrompt | None = field(default=None, repr=False)  # in place of jevify's wording

    def __post_init__(self) -> None:
        noun, most = ("levels", MAX_LEVELS) if self.type == "score" else ("options", MAX_OPTIONS)
        if not 2 <= len(self.options) <= most:
            raise InputError(
                f"A {self.type} needs 2 to {most} {noun}, and this one has {len(self.options)}."
            )

    @classmethod
    def choice(cls, instructions: Any, options: Iterable[str] | Mapping[str, Any]) -> Self:
        """One of several options: their names, or a map of name to description."""
        if isinstance(options, Mapping):
            made = [Option(as_text(name), as_text(about)) for name, about in options.items()]
        else:
            made = [Option(as_text(name)) for name in _listed(options, "options")]
        for name, count in Counter(option.name for option in made).items():
            if count > 1:
                raise InputError(f"The option {name!r} is given {count} times. Give it once.")
        if any(not (option.name + option.description).strip() for option in made):
            raise InputError("An option is empty. Give it a name, or leave it out.")
        return cls("choice", as_text(instructions), tuple(made))

    @classmethod
    def noul(cls, instructions: Any, yes: Any = None, no: Any = None) -> Self:
        """Yes or no, with an optional description of each side."""
        sides = (Option("yes", as_text(yes)), Option("no", as_text(no)))
        if not (as_text(instructions) + sides[0].description + sides[1].description).strip():
            raise InputError("A yes/no question is empty. Give it instructions.")
        return cls("noul", as_text(instructions), sides)

    @classmethod
    def score(cls, instructions: Any, levels: Iterable[Any]) -> Self:
        """A place on a scale of levels, lowest first."""
        made = tuple(Option(as_text(level)) for level in _listed(levels, "levels"))
        if any(not level.name.strip() for level in made):
            raise InputError("A level is empty. Describe it, or leave it out.")
        return cls("score", as_text(instructions), made)

    @property
    def names(self) -> tuple[str, ...]:
        """The options' names, in order."""
        return tuple(option.name for option in self.options)

    @property
    def descriptions(self) -> list[str]:
        """One for each option, or none where no option has one."""
        texts = [option.description for option in self.options]
        return texts if any(texts) else []


def as_text(content: Any) -> str:
    """Text as it is, nothing for None, and anything else as JSON."""
    if content is None:
        return ""
    if isinstance(content, Written):
        return content.text
    try:
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        text.encode()
    except UnicodeEncodeError:
        raise InputError("Some text holds bytes that are not UTF-8. Convert it.") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"Expected text or JSON data: {error}.") from None
    return text


def parse_question(data: Any) -> Question:
    """A question in System One's shape: `type`, `instructions` and `criteria`."""
    if isinstance(data, Question):
        return data
    if not isinstance(data, Mapping):
        raise InputError("Expected a mapping with type, instructions and criteria.")
    kind, instructions, criteria = data.get("type"), data.get("instructions"), data.get("criteria")
    if kind == "choice":
        if not isinstance(criteria, Mapping | list):
            raise InputError("A choice needs criteria: a map of option to description, or a list.")
        return Question.choice(instructions, criteria)
    if kind == "score":
        if not isinstance(criteria, list):
            raise InputError("A score needs criteria: a list of levels, lowest first.")
        return Question.score(instructions, criteria)
    if kind == "noul":
        return Question.noul(instructions, *_sides({} if criteria is None else criteria))
    raise InputError(f"The type must be choice, noul or score, not {kind!r}.")


def parse_questions(data: Any, *, strict: bool = True) -> dict[str, Question]:
    """A map of id to question. If `strict`, a misspelt key is an error, not ignored."""
    if not isinstance(data, Mapping) or not data:
        raise InputError("Expected a map of id to question, with at least one entry.")
    questions = {}
    for key, entry in data.items():
        try:
            if strict and isinstance(entry, Mapping):
                _refuse_unknown_keys(entry)
            questions[str(key)] = parse_question(entry)
        except InputError as error:
            raise InputError(f"Question {key!r}: {error}") from None
    return questions


def read_questions(file: Path, warn: Warn) -> dict[str, Question]:
    data = parse_json_or_yaml(read_text(file, warn), str(file))
    try:
        return parse_questions(data)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def _refuse_unknown_keys(entry: Mapping[Any, Any]) -> None:
    for key in entry:
        if key not in ("type", "instructions", "criteria") and not str(key).startswith("x_"):
            raise InputError(f"Unknown key {key!r}. The keys are type, instructions and criteria.")


def _sides(criteria: Any) -> tuple[Any, Any]:
    if isinstance(criteria, Mapping):
        names = {"yes": "true", "no": "false"}
        sides = {names.get(str(k).lower(), str(k).lower()): v for k, v in criteria.items()}
        if sides.keys() <= {"true", "false"}:
            return sides.get("true"), sides.get("false")
    raise InputError("A noul's criteria are a map with the keys true and false.")


def _listed(items: Iterable[Any], noun: str) -> list[Any]:
    if isinstance(items, str):
        raise InputError(f"The {noun} must be a list, not one string.")
    return list(items)


def grades_of(question: Question) -> tuple[int, ...]:
    """The levels of a prompt file's score, where they are whole numbers such as 1 to 5."""
    is_graded = question.prompt and question.type == "score"
    if is_graded and all(name.isdecimal() for name in question.names):
        return tuple(map(int, question.names))
    return ()


def mean_grade(grades: Sequence[int], probabilities: Sequence[float]) -> float:
    return sum(grade * p for grade, p in zip(grades, probabilities, strict=True))
