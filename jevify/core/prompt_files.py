"""A prompt file becomes a question. Each fault is named with its key."""

import json
import os
import re
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from jevify.core import keys
from jevify.core.content import Content, Values
from jevify.core.custom_prompt import EXAMPLES, Check, CustomPrompt, has_a_stray_brace
from jevify.core.documents import as_text, parse_json_or_yaml, problem_of
from jevify.core.errors import InputError
from jevify.core.files import Warn, read_text
from jevify.core.flags import flag
from jevify.core.picture_values import as_picture, is_meant_as_a_picture
from jevify.core.questions import Option, Question
from jevify.core.shipped import shipped_folder

VERSION = 1

PromptSource: TypeAlias = str | os.PathLike[str] | Question

# A name as Jinja and many papers write it, but not as LaTeX's argument.
_DOUBLED = re.compile(r"(?<![\w{])\{\{ ?([^\W\d][\w ]*?) ?\}\}")

_Spelling = Annotated[str, Field(min_length=1)]
_Spellings = Annotated[
    list[_Spelling],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(min_length=1),
]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)


class _Message(_Part):
    role: str = Field(min_length=1)
    content: str
    images: Literal["before", "after"] | None = None


class _Check(_Part):
    set: dict[str, Any] = {}
    images: list[Path] = []
    answer: str


class _File(_Part):
    version: int = VERSION
    messages: list[_Message] = []
    text: str = ""
    prefill: str = ""
    template_args: dict[str, Any] = {}
    type: Literal["choice", "score"] = "choice"
    answers: dict[str, _Spellings]
    example: str = ""
    examples_by: str | None = None
    checks: list[_Check] = []


def load_prompt(file: str | os.PathLike[str]) -> Question:
    """A prompt file, or a shipped one by name. Its state maps each name in braces to a value."""
    return read_prompt_file(os.fspath(file))


def read_prompt_file(
    name: str | Path, warn: Warn | None = None, encoding: str | None = None
) -> Question:
    shipped = {path.stem: path for path in shipped_folder("prompts").glob("*.yaml")}
    path = Path(name) if Path(name).is_file() else shipped.get(str(name), Path(name))
    file = _parse(path, warn, encoding)
    names, messages = list(file.answers), file.messages
    marked = [at for at, message in enumerate(messages) if message.images]
    users = [at for at, message in enumerate(messages) if message.role == "user"]
    image_turn = (marked or users or [0])[-1]
    prompt = CustomPrompt(
        source=str(path),
        turns=tuple((one.role, one.content) for one in messages) or (("", file.text),),
        spellings=tuple(tuple(dict.fromkeys(texts)) for texts in file.answers.values()),
        prefill=file.prefill,
        template_args=json.dumps(file.template_args, sort_keys=True),
        images_at=(image_turn, bool(marked) and messages[image_turn].images == "after"),
        example=file.example,
        examples_by=file.examples_by,
        checks=tuple(
            Check(
                _values(check.set, path.parent),
                names.index(check.answer) if check.answer in names else -1,
                tuple(path.parent / image for image in check.images),
            )
            for check in file.checks
        ),
    )
    prompt = replace(prompt, digest=keys.of_prompt_file(prompt))
    _check_shape(prompt, file, len(marked))
    _check_answers(prompt, names)
    for key, text in prompt.texts():
        if warn and (found := _DOUBLED.search(text)):
            warn(
                f"{path}, {key}: {found[0]} is sent as plain text, because double braces stand for "
                f"literal ones. To fill in a value there, write {{{found[1]}}}."
            )
    try:
        return Question(file.type, "", tuple(map(Option, names)), prompt)
    except InputError as error:
        raise error.within(f"{path}, answers:") from None


def as_question(
    prompt: PromptSource, warn: Warn | None = None, encoding: str | None = None
) -> Question:
    if isinstance(prompt, Question) and not prompt.prompt:
        raise InputError(
            f"{flag('prompt')} must be a prompt file's path, or a question from `load_prompt`."
        )
    if isinstance(prompt, Question):
        return prompt
    return read_prompt_file(os.fspath(prompt), warn, encoding)


def _values(given: dict[str, Any], folder: Path) -> Values:
    def content(value: Any) -> Content:
        is_one = is_meant_as_a_picture(value, [folder])
        return (as_picture(value, [folder]),) if is_one else as_text(value)

    return Values({name: content(one) for name, one in given.items() if one is not None})


def _parse(path: Path, warn: Warn | None, encoding: str | None) -> _File:
    text = read_text(path, warn, encoding)
    data = parse_json_or_yaml(text, str(path), typed=("template_args",))
    if not isinstance(data, dict):
        raise InputError(f"{path} is not a prompt file. It needs messages or text, and answers.")
    if str(data.get("version", VERSION)) != str(VERSION):
        raise InputError(f"{path}, version: this jevify reads version {VERSION}. Upgrade jevify.")
    try:
        return _File.model_validate({k: value for k, value in data.items() if value is not None})
    except ValidationError as error:
        first = min(error.errors(), key=lambda one: one["type"] != "extra_forbidden")
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"])
        problem = problem_of(first)
        if first["type"] == "extra_forbidden":
            problem = "no such key. Check its spelling"
        raise InputError(f"{path}, {key[1:]}: {problem}.") from None


def _check_shape(prompt: CustomPrompt, file: _File, turns_with_images: int) -> None:
    if bool(file.messages) == bool(file.text):
        raise prompt.error("messages", "give either messages or text, but not both")
    if file.text and file.template_args:
        raise prompt.error("template_args", "text is sent with no chat template. Leave this out")
    if prompt.turns[-1][0] == "assistant":
        raise prompt.error("messages", "the last is the assistant's. Move its text to prefill")
    if turns_with_images > 1:
        raise prompt.error("messages", "several have the key images. Keep it on only one")
    if file.example and EXAMPLES not in prompt.names:
        raise prompt.error("example", f"the prompt has no {{{EXAMPLES}}} to fill. Add it")
    for key, text in (*prompt.texts(), ("example", prompt.example)):
        if has_a_stray_brace(text):
            raise prompt.error(key, "a brace stands alone. Write {{ and }} for literal braces")


def _check_answers(prompt: CustomPrompt, names: list[str]) -> None:
    for (name, own), (other, theirs) in permutations(zip(names, prompt.spellings, strict=True), 2):
        if clashes := [(a, b) for a in own for b in theirs if b.startswith(a)]:
            text, longer = clashes[0]
            problem = "is also a spelling" if text == longer else f"begins {longer!r}, a spelling"
            raise prompt.error(
                f"answers.{name}",
                f"{text!r} {problem} of {other!r}, so the two cannot be told apart. Change one",
            )
    for at, check in enumerate(prompt.checks):
        if check.gold < 0:
            raise prompt.error(f"checks[{at}].answer", f"it must be one of {', '.join(names)}")
        if unset := [name for name in prompt.names if name not in check.values]:
            raise prompt.error(f"checks[{at}].set", f"{{{unset[0]}}} has no value. Give it one")
