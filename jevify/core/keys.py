"""Every key and digest that is stored.

Each is made from the fields that it lists, so a class can change without changing one. Stores in
users' hands hold these bytes: a change here is a new version of that store's format.
"""

import base64
import hashlib
import io
import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

from jevify.core.content import Picture, pictures_in, text_in
from jevify.core.custom_prompt import EXAMPLES, CustomPrompt
from jevify.core.documents import as_text
from jevify.core.files import reading
from jevify.core.images import Image
from jevify.core.pdf import has_frames
from jevify.core.places import places_in
from jevify.core.questions import Example, Question, State


class Wording(Hashable, Protocol):
    """The parts of a prompt's style that keys are made of."""

    @property
    def labels(self) -> str: ...
    @property
    def prefill(self) -> str: ...
    @property
    def layout(self) -> str: ...
    @property
    def think_tokens(self) -> int: ...
    @property
    def special_tokens(self) -> tuple[str, ...]: ...
    @property
    def examples(self) -> tuple[Example, ...]: ...
    @property
    def nearest(self) -> bool: ...


def short_digest(value: Any) -> str:
    """Of JSON data, as recipes and run folders hold it."""
    text = json.dumps(value, sort_keys=True, default=str)
    # The letter keeps YAML from reading a digest as a number.
    return "h" + hashlib.sha256(text.encode()).hexdigest()[:11]


def binary_digest(*parts: object) -> bytes:
    """Of JSON data, as `label`'s store holds it."""
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=16).digest()


def of_prompt_file(prompt: CustomPrompt) -> str:
    """Of all in it that decides an answer."""
    parts = (prompt.turns, prompt.spellings, prompt.prefill, prompt.template_args, prompt.images_at)
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def of_picture(picture: Picture) -> str:
    if isinstance(picture, Path):
        with reading(picture):
            status = picture.stat()
            return _of_file(picture.absolute(), status.st_size, status.st_mtime_ns)
    return _of_bytes(picture.data if isinstance(picture, Image) else picture)


@lru_cache(maxsize=16)  # Options and examples come again with every row.
def _of_bytes(data: bytes) -> str:
    return _of_contents(io.BytesIO(data))


@lru_cache(maxsize=65_536)
def _of_file(path: Path, size: int, changed: int) -> str:
    with path.open("rb") as file:
        return _of_contents(file)


def _of_contents(file: io.BytesIO | io.BufferedReader) -> str:
    digest = hashlib.file_digest(file, "sha256")
    if has_frames(file):  # Stores may hold answers about its first frame alone.
        digest.update(b"every frame")
    return digest.hexdigest()


def of_row(state: State, constants: Mapping[str, Any], texts: Sequence[str] = ()) -> bytes:
    """Of what a row is about. `texts` are its own question and options, if it has any."""
    text = state.text
    if state.values is not None:
        # The values of columns come first, and then those that the user set, as they were set.
        values = state.values.texts()
        read = {EXAMPLES, *(name for name, one in state.values.items() if pictures_in(one))}
        given = {name: values[name] if name in read else one for name, one in constants.items()}
        text = as_text({name: one for name, one in values.items() if name not in given} | given)
    return binary_digest(text, _of_pictures(state), texts)


def _of_pictures(state: State, question: Question | None = None) -> list[Any]:
    """All but the state's images came later, and add nothing where there are none."""
    found: list[Any] = list(map(of_picture, state.images))
    named = [*(state.values or {}).items(), ("", state.content)]
    if question and question.pictures:
        named += [(str(at), one.content) for at, one in enumerate(question.options)]
    found += [[name, of_picture(one)] for name, own in named for one in pictures_in(own)]
    if question and places_in(state, question):
        found.append("placed")  # Stores may hold answers to `<image N>` as text.
    return found


def of_reading(
    state: State, constants: Mapping[str, Any], question: Question, labels: str, style: Wording
) -> bytes:
    """Of all that decides a prompt, apart from the model's own settings."""
    parts: list[Any] = [_of_wording(question, labels, style), of_row(state, constants).hex()]
    if question.pictures or places_in(state, question) or any(e.pictures for e in style.examples):
        parts += [_of_pictures(one.state, one.question) for one in style.examples]
        parts.append(_of_pictures(state, question))
    return binary_digest(*parts)


@lru_cache(maxsize=256)
def _of_wording(question: Question, labels: str, style: Wording) -> str:
    examples: list[list[Any]] = []
    for one in style.examples:
        examples.append([one.state.text, _texts(one.question)[one.gold]])
        is_another = one.question.text != question.text or bool(one.question.pictures)
        if is_another or {*_texts(question)} - {*_texts(one.question)}:
            examples[-1] += [_question_fields(one.question), one.gold]
    return binary_digest(
        _question_fields(question),
        [labels, style.prefill, style.layout],
        [style.think_tokens, style.special_tokens, style.nearest, examples],
    ).hex()


def _question_fields(question: Question) -> list[Any]:
    return [question.type, question.text, _texts(question), question.descriptions]


def _texts(question: Question) -> tuple[str, ...]:
    """Of the options. The name of a picture is not sent, and so decides nothing."""
    return tuple(text_in(option.content) for option in question.options)


def shuffled_order(count: int, *content: object) -> tuple[int, ...]:
    """The places from 0 to `count`, in an order that only the content decides."""
    seed = binary_digest("order", *content).hex()
    return tuple(sorted(range(count), key=lambda at: binary_digest(seed, at)))


def of_reviewed_question(text: str, options: Sequence[str]) -> str:
    return binary_digest(text, sorted(options)).hex()[:6]


def of_sent_text(text: str) -> str:
    """Of a request or a piece of one, as `requests.ndjson` names it."""
    return base64.b64encode(hashlib.blake2b(text.encode(), digest_size=6).digest()).decode()


def of_population(rows: Iterable[str]) -> str:
    """Of the keys of the rows that a sample was drawn from, in any order."""
    return binary_digest(sorted(rows)).hex()


def of_review_sheet(draws: Iterable[tuple[str, str, Sequence[str], Iterable[str]]]) -> str:
    """From each draw's question, population, rows, and those of them that are listed."""
    fields = [[question, source, rows, sorted(listed)] for question, source, rows, listed in draws]
    return binary_digest(fields).hex()[:8]


def of_part_store(file_name: str) -> str:
    return binary_digest(file_name).hex()[:16]


def of_rival_prompt(style: Wording) -> str:
    """A prompt's name in `tune`'s journal."""
    prefill = f"prefill {json.dumps(style.prefill)}" if style.prefill else "no prefill"
    thinking = f", {style.think_tokens} tokens of thought" if style.think_tokens else ""
    labels = "auto" if style.labels == "distinct" else style.labels
    return f"labels {labels}, {prefill}, {style.layout}{thinking}"


def item_fields(
    id: str, question: Question, gold: int | None, state: State, group: str | None
) -> dict[str, Any]:
    """An item without its pictures, as a suite is hashed and printed."""
    fields = {"id": id, "question": question.text, "options": _texts(question), "gold": gold}
    if question.type != "choice":
        fields["type"] = question.type
    if descriptions := question.descriptions:
        fields["descriptions"] = tuple(descriptions)
    if text := state.text:
        fields["state"] = text
    if group is not None:
        fields["group"] = group
    return fields


def of_suite(items: Iterable[tuple[Mapping[str, Any], State, Question]]) -> str:
    """From each item's `item_fields`, state and question."""
    digest = hashlib.sha256()
    for fields, state, question in items:
        digest.update(json.dumps([fields, _of_pictures(state, question)]).encode())
    return digest.hexdigest()


def of_examples(examples: Sequence[Example], nearest: int | None = None) -> str:
    """`nearest` is how many of the nearest are shown, if they are chosen in that way."""
    listed = _as_tuple(list(map(_example_text, examples)))
    return short_digest(listed if nearest is None else f"('nearest', {nearest}, {listed})")


def _example_text(example: Example) -> str:
    question = example.question
    pairs = zip(_texts(question), question.options, strict=True)
    options = [f"Option(name={text!r}, description={one.description!r})" for text, one in pairs]
    return (
        f"Example(state={example.state.text!r}, question=Question(type={question.type!r}, "
        f"instructions={question.text!r}, options={_as_tuple(options)}), gold={example.gold})"
    ) + "".join(map(json.dumps, _of_pictures(example.state, question)))


def _as_tuple(texts: Sequence[str]) -> str:
    return f"({texts[0]},)" if len(texts) == 1 else f"({', '.join(texts)})"


def of_tuning(fit: Mapping[str, Any]) -> str:
    """From a fit as data. It covers what changes an answer to which the fit applies."""
    threshold = "probability max_error coverage rows answered wrong types questions option_lists"
    plain = "identity rotations position_prior word_position_prior temperature rows"
    return short_digest(
        {name: fit[name] for name in plain.split()}
        | {
            "prompt": _only(fit["prompt"], "labels prefill layout think_tokens"),
            "bias": [_only(bias, "type options question") for bias in fit["bias"]],
            "threshold": _only(fit["threshold"], threshold),
        }
    )


def _only(block: Mapping[str, Any] | None, names: str) -> dict[str, Any] | None:
    return None if block is None else {name: block[name] for name in names.split()}
