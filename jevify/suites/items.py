"""An item, a suite of them, and the forms in which they are printed and hashed."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError
from jevify.core.files import os_reason
from jevify.core.questions import Question

# JSON allows these bare, but they split lines or steer a terminal.
_UNSAFE_IN_A_LINE = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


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
        line = json.dumps(fields, ensure_ascii=False)
        return _UNSAFE_IN_A_LINE.sub(lambda match: f"\\u{ord(match[0]):04x}", line)


@dataclass(frozen=True)
class Suite:
    """The items of some files. `layouts` says, a line for each file, how it was understood."""

    items: tuple[Item, ...]
    warnings: tuple[str, ...] = ()
    layouts: tuple[str, ...] = ()

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the items, the same whatever their files are called or saved as."""
        digest = hashlib.sha256()
        hash_once = cache(_hash_image)
        for item in self.items:
            content = [_text_fields(item), [hash_once(image) for image in item.images]]
            digest.update(json.dumps(content).encode())
        return digest.hexdigest()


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


def _hash_image(image: Path | bytes) -> str:
    if isinstance(image, bytes):
        return hashlib.sha256(image).hexdigest()
    try:
        with image.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{image} cannot be read: {os_reason(error)}. Check the file.") from None
