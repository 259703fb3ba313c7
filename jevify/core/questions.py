"""States and questions: plain data, checked when they are made."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from jevify.core.content import Content, Picture, Values, text_in
from jevify.core.custom_prompt import CustomPrompt
from jevify.core.documents import as_text, parse_json_or_yaml
from jevify.core.errors import InputError
from jevify.core.files import Warn, read_text

MAX_OPTIONS = 255
MAX_LEVELS = 10

QuestionType = Literal["choice", "noul", "score"]

_OPEN_QUESTION = re.compile(r"\W*(which|what|who|whom|whose|where|when|why|how)\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class State:
    """What the questions are about. A custom prompt is filled from `values`."""

    content: Content = ""
    images: tuple[Picture, ...] = ()  # those that have no place of their own in the content
    values: Values | None = None

    @classmethod
    def of(cls, data: Any) -> Self:
        """From text or JSON data. The entries of a mapping are its values too."""
        if not isinstance(data, Mapping):
            return cls(as_text(data))
        given = {str(name): as_text(one) for name, one in data.items() if one is not None}
        return cls(as_text(data), (), Values(given))

    @property
    def text(self) -> str:
        """As results show it and keys hold it. Values are written as JSON."""
        if self.values is None or self.content:
            return text_in(self.content)
        return as_text(self.values.texts())


@dataclass(frozen=True, slots=True)
class Option:
    """A choice's option, a score's level, or one side of a noul."""

    content: Content
    description: str = ""

    @property
    def name(self) -> str:
        return text_in(self.content)


@dataclass(frozen=True, slots=True)
class Question:
    """Make one with `Question.choice`, `.noul` or `.score`, or with `load_prompt`."""

    type: QuestionType
    instructions: Content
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
    def text(self) -> str:
        """As results and tunings name it: by its words, or by its custom prompt's digest."""
        return f"prompt {self.prompt.digest}" if self.prompt else text_in(self.instructions)

    @property
    def names(self) -> tuple[str, ...]:
        """The options' names, in order."""
        return tuple(option.name for option in self.options)

    @property
    def sides(self) -> list[int]:
        """The places of a pairwise judge's answers, apart from a tie."""
        names = self.names
        return [at for at, name in enumerate(names) if name.casefold() != "tie" or len(names) == 2]

    @property
    def descriptions(self) -> list[str]:
        """One for each option, or none where no option has one."""
        texts = [option.description for option in self.options]
        return texts if any(texts) else []


@dataclass(frozen=True, slots=True)
class Example:
    """A few-shot example: a question with its answer, shown before the one that is asked."""

    state: State
    question: Question
    gold: int

    @property
    def answer(self) -> str:
        return self.question.options[self.gold].name


def parse_question(data: Any) -> Question:
    """From `question`, with any `options` or `levels`; or from System One's shape."""
    if isinstance(data, Question):
        return data
    if not isinstance(data, Mapping):
        raise InputError("Expected a mapping with a question, and any options or levels.")
    if "question" in data and "type" not in data:
        return _in_plain_words(data)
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
            raise error.within(f"Question {key!r}:") from None
    return questions


def read_questions(file: Path, warn: Warn, encoding: str | None = None) -> dict[str, Question]:
    data = parse_json_or_yaml(read_text(file, warn, encoding), str(file))
    try:
        return parse_questions(data)
    except InputError as error:
        raise error.within(f"{file}:") from None


def _in_plain_words(entry: Mapping[Any, Any]) -> Question:
    if not as_text(text := entry["question"]).strip():
        raise InputError("The question is empty. Write it out.")
    if "options" in entry and "levels" in entry:
        raise InputError("It has both options and levels. Keep one.")
    if "levels" in entry:
        if not isinstance(entry["levels"], list):
            raise InputError("The levels are a list, lowest first.")
        return Question.score(text, entry["levels"])
    if "options" in entry:
        if not isinstance(entry["options"], Mapping | list):
            raise InputError("The options are a list, or a map of option to description.")
        return as_yes_or_no(Question.choice(text, entry["options"]))
    if is_open_question(as_text(text)):
        raise InputError(
            "It has no options, and is no question of yes or no. Give its options or levels. If "
            "it is one, write options: [yes, no]."
        )
    return Question.noul(text)


def as_yes_or_no(choice: Question) -> Question:
    """A choice between yes and no, or between true and false, is asked as a noul."""
    about = {one.name.strip().casefold(): one.description for one in choice.options}
    for yes, no in (("yes", "no"), ("true", "false")):
        if len(choice.options) == 2 and about.keys() == {yes, no}:
            sides = (Option("yes", about[yes]), Option("no", about[no]))
            return Question("noul", choice.instructions, sides)
    return choice


def is_open_question(text: str) -> bool:
    """Whether it asks for something other than yes or no, as far as its first word tells."""
    return bool(_OPEN_QUESTION.match(text))


def _refuse_unknown_keys(entry: Mapping[Any, Any]) -> None:
    is_plain = "question" in entry and "type" not in entry
    known = ("question", "options", "levels") if is_plain else ("type", "instructions", "criteria")
    for key in entry:
        if key not in known and not str(key).startswith("x_"):
            raise InputError(
                f"Unknown key {key!r}. The keys are question, options and levels; or, as System "
                "One has them, type, instructions and criteria."
            )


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
