"""States and questions: plain data, checked when they are made."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from jevify.core.content import Content, Picture, Values, pictures_in, text_in
from jevify.core.custom_prompt import CustomPrompt
from jevify.core.documents import as_text, parse_json_or_yaml
from jevify.core.errors import InputError
from jevify.core.files import Warn, read_text
from jevify.core.picture_values import HERE, as_picture, is_declared, name_of, which_are_pictures

MAX_OPTIONS = 255
MAX_LEVELS = 10

QuestionType = Literal["choice", "noul", "score"]

_OPEN_QUESTION = re.compile(r"\W*(which|what|who|whom|whose|where|when|why|how)\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class State:
    """What the questions are about. A custom prompt is filled from `values`."""

    content: Content = ""
    images: tuple[Picture, ...] = ()  # `<image N>` in a text is the place of the Nth
    values: Values | None = None

    @classmethod
    def of(cls, data: Any) -> Self:
        """From text or JSON data. The entries of a mapping are its values too."""
        if not isinstance(data, Mapping):
            return cls(as_text(data))
        given = {str(name): as_text(one) for name, one in data.items() if one is not None}
        return cls(as_text(data), (), Values(given))

    def with_pictures_as_values(self, pictures: Mapping[str, Any]) -> Self:
        """For a prompt file. Paths start from the current folder."""
        given = {str(name): (as_picture(one, [HERE]),) for name, one in pictures.items()}
        return replace(self, values=(self.values or Values({})) | given)

    @property
    def text(self) -> str:
        """As results show it and keys hold it. Values are written as JSON."""
        if self.values is None or self.content:
            return text_in(self.content)
        return as_text(self.values.texts())

    @property
    def pictures(self) -> tuple[Picture, ...]:
        """Its images, and then those that are values."""
        if self.values is None:
            return self.images + pictures_in(self.content)
        return sum(map(pictures_in, self.values.values()), self.images)


@dataclass(frozen=True, slots=True)
class Option:
    """A choice's option, a score's level, or one side of a noul."""

    content: Content
    description: str = ""
    title: str = ""  # what results call a picture. It is never sent.

    @classmethod
    def of_picture(cls, value: Any, place: int, folders: Sequence[Path]) -> Self:
        """Named by its path as it was written or, without one, by its place among the options."""
        return cls((as_picture(value, folders),), title=name_of(value) or f"picture {place + 1}")

    @property
    def name(self) -> str:
        return self.title or text_in(self.content)


@dataclass(frozen=True, slots=True)
class Question:
    """Make one with `Question.choice`, `.noul` or `.score`, or with `load_prompt`."""

    type: QuestionType
    instructions: Content
    options: tuple[Option, ...]
    prompt: CustomPrompt | None = field(default=None, repr=False)  # in place of jevify's wording
    pictures: tuple[Picture, ...] = field(init=False, repr=False, compare=False)  # of its options

    def __post_init__(self) -> None:
        pictured = (one.content for one in self.options if not isinstance(one.content, str))
        object.__setattr__(self, "pictures", sum(map(pictures_in, pictured), ()))
        noun, most = ("levels", MAX_LEVELS) if self.type == "score" else ("options", MAX_OPTIONS)
        if not 2 <= len(self.options) <= most:
            raise InputError(
                f"A {self.type} needs 2 to {most} {noun}, and this one has {len(self.options)}."
            )

    @classmethod
    def choice(
        cls, instructions: Any, options: Iterable[Any] | Mapping[str, Any], folder: Path = HERE
    ) -> Self:
        """One of several options: a list of names or pictures, or a map of name to description.

        The paths of pictures start from `folder`.
        """
        if isinstance(options, Mapping):
            made = [Option(as_text(name), as_text(about)) for name, about in options.items()]
        else:
            made = list(options_from(_listed(options, "options"), [folder]))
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

    @property
    def pictures(self) -> tuple[Picture, ...]:
        return self.state.pictures + self.question.pictures


def options_from(values: Sequence[Any], folders: Sequence[Path]) -> tuple[Option, ...]:
    pairs = enumerate(zip(values, which_are_pictures(values, folders), strict=True))
    return tuple(
        Option.of_picture(value, place, folders) if is_picture else Option(as_text(value))
        for place, (value, is_picture) in pairs
    )


def parse_question(data: Any, folder: Path = HERE) -> Question:
    """From `question`, with any `options` or `levels`; or from System One's shape."""
    if isinstance(data, Question):
        return data
    if not isinstance(data, Mapping):
        raise InputError("Expected a mapping with a question, and any options or levels.")
    if "question" in data and "type" not in data:
        return _in_plain_words(data, folder)
    kind, instructions, criteria = data.get("type"), data.get("instructions"), data.get("criteria")
    if kind == "choice":
        if not isinstance(criteria, Mapping | list):
            raise InputError("A choice needs criteria: a map of option to description, or a list.")
        return Question.choice(instructions, criteria, folder)
    if kind == "score":
        if not isinstance(criteria, list):
            raise InputError("A score needs criteria: a list of levels, lowest first.")
        return Question.score(instructions, criteria)
    if kind == "noul":
        return Question.noul(instructions, *_sides({} if criteria is None else criteria))
    raise InputError(f"The type must be choice, noul or score, not {kind!r}.")


def parse_questions(data: Any, folder: Path = HERE, *, strict: bool = True) -> dict[str, Question]:
    """A map of id to question. If `strict`, a misspelt key is an error, not ignored."""
    if not isinstance(data, Mapping) or not data:
        raise InputError("Expected a map of id to question, with at least one entry.")
    questions = {}
    for key, entry in data.items():
        try:
            if strict and isinstance(entry, Mapping):
                _refuse_unknown_keys(entry)
            questions[str(key)] = parse_question(entry, folder)
        except InputError as error:
            raise error.within(f"Question {key!r}:") from None
    return questions


def read_questions(file: Path, warn: Warn, encoding: str | None = None) -> dict[str, Question]:
    data = parse_json_or_yaml(read_text(file, warn, encoding), str(file))
    try:
        return parse_questions(data, file.parent)
    except InputError as error:
        raise error.within(f"{file}:") from None


def _in_plain_words(entry: Mapping[Any, Any], folder: Path) -> Question:
    if not as_text(text := entry["question"]).strip():
        raise InputError("The question is empty. Write it out.")
    if "options" in entry and "levels" in entry:
        raise InputError("It has both options and levels. Keep one.")
    if "levels" in entry:
        if not isinstance(entry["levels"], list):
            raise InputError("The levels must be a list, lowest first.")
        return Question.score(text, entry["levels"])
    if "options" in entry:
        if not isinstance(entry["options"], Mapping | list):
            raise InputError("The options must be a list, or a map of option to description.")
        if isinstance(entry["options"], Mapping) and any(
            map(is_declared, entry["options"].values())
        ):
            raise InputError("A description cannot be a picture. Give the pictures as a list.")
        return as_yes_or_no(Question.choice(text, entry["options"], folder))
    if is_open_question(as_text(text)):
        raise InputError(
            "It has no options, and does not look like a yes/no question. Give it options or "
            "levels. If it is a yes/no question, add options: [yes, no]."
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
    if "tags" in entry:
        raise InputError("Only `label` takes tags. Write a yes/no question for each tag.")
    for key in entry:
        if key not in known and not str(key).startswith("x_"):
            raise InputError(
                f"Unknown key {key!r}. The keys are question, options and levels. In System "
                "One's format, they are type, instructions and criteria."
            )


def _sides(criteria: Any) -> tuple[Any, Any]:
    if isinstance(criteria, Mapping):
        names = {"yes": "true", "no": "false"}
        sides = {names.get(str(k).lower(), str(k).lower()): v for k, v in criteria.items()}
        if sides.keys() <= {"true", "false"}:
            return sides.get("true"), sides.get("false")
    raise InputError("A noul's criteria must be a map with the keys true and false.")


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
