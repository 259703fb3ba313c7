"""An item, a suite of them, and the forms in which they are printed and hashed."""

import base64
import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from jevify.core.display import printable_json
from jevify.core.errors import InputError
from jevify.core.files import reading
from jevify.core.questions import Question
from jevify.suites.column_usage import ColumnUse


@dataclass(frozen=True, slots=True)
class Item:
    """One question. `gold` indexes its options, so on a noul 0 is yes."""

    id: str
    question: Question
    gold: int | None = None
    state: str = ""
    images: tuple[Path | bytes, ...] = ()
    file: str = field(default="", compare=False)
    group: str | None = None

    def to_json(self) -> str:
        """One line, without its newline, that loads as this item from any folder."""
        fields = _text_fields(self)
        if self.images:
            fields["images"] = [_image_reference(image) for image in self.images]
        return printable_json(json.dumps(fields, ensure_ascii=False))


@dataclass(frozen=True)
class Suite:
    """The items of some files. `layouts` says, a line for each file, how it was understood.

    `columns` usage for every column. `omissions` repeats those of the warnings that name
    something in a file which no item holds.
    """

    items: tuple[Item, ...]
    warnings: tuple[str, ...] = ()
    layouts: tuple[str, ...] = ()
    columns: tuple[ColumnUse, ...] = ()
    omissions: tuple[str, ...] = ()

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the items, the same whatever their files are called or saved as."""
        return digest_of_items(self.items)


def digest_of_items(items: Iterable[Item]) -> str:
    digest = hashlib.sha256()
    hash_once = lru_cache(maxsize=1024)(hash_image)
    for item in items:
        content = [_text_fields(item), [hash_once(image) for image in item.images]]
        digest.update(json.dumps(content).encode())
    return digest.hexdigest()


def check_items(items: Iterable[Item]) -> None:
    """Hold items that were made by hand to what is true of those that were read."""
    ids: set[str] = set()
    for item in items:
        if fault := _fault(item, ids):
            raise InputError(f"Item {item.id!r}: {fault}.")
        ids.add(item.id)


def _fault(item: Item, earlier_ids: set[str]) -> str | None:
    kinds = {"id": str, "question": Question, "state": str, "images": tuple}
    for name, kind in (kinds | ({} if item.group is None else {"group": str})).items():
        if not isinstance(value := getattr(item, name), kind):
            return f"its {name} must be a {kind.__name__}, not {type(value).__name__}"
    if item.id in earlier_ids:
        return "an earlier item has this id. Give each its own"
    count = len(item.question.options)
    if item.gold is not None and not (type(item.gold) is int and 0 <= item.gold < count):
        return f"its gold must be None or an int from 0 to {count - 1}, not {item.gold!r}"
    if not all(isinstance(image, Path | bytes) for image in item.images):
        return "each of its images must be a Path or bytes"
    return None


def _text_fields(item: Item) -> dict[str, Any]:
    question = item.question
    fields: dict[str, Any] = {
        "id": item.id,
        "question": question.instructions,
        "options": question.names,
        "gold": item.gold,
    }
    if question.type != "choice":
        fields["type"] = question.type
    if any(option.description for option in question.options):
        fields["descriptions"] = [option.description for option in question.options]
    if item.state:
        fields["state"] = item.state
    if item.group is not None:
        fields["group"] = item.group
    return fields


def _image_reference(image: Path | bytes) -> str:
    if isinstance(image, Path):
        return str(image.absolute())
    return "data:application/octet-stream;base64," + base64.b64encode(image).decode()


def hash_image(image: Path | bytes) -> str:
    if isinstance(image, bytes):
        return hashlib.sha256(image).hexdigest()
    with reading(image), image.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
