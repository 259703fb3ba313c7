"""An item, a suite of them, and the forms in which they are printed and hashed."""

import base64
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from jevify.core import keys
from jevify.core.content import Content, Picture, Values, pictures_in
from jevify.core.display import printable_json
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.images import Image
from jevify.core.pdf import check_image
from jevify.core.places import check_places
from jevify.core.questions import Question, State


@dataclass(frozen=True, slots=True)
class Item:
    """One question. `gold` indexes its options, so on a noul 0 is yes."""

    id: str
    question: Question
    gold: int | None = None
    state: Content = ""
    images: tuple[Picture, ...] = ()
    file: str = field(default="", compare=False)
    group: str | None = None
    values: Values | None = None  # in place of a state, for a custom prompt
    question_id: str = field(default="", compare=False)  # where a row is asked several
    # The two columns, or the two of the prompt's names, that are also asked the other way round.
    pair: tuple[str, ...] = field(default=(), compare=False)
    cluster: str | None = field(default=None, compare=False)  # equal for items that are related
    # Where its options were shuffled as it was read: which of their columns each one is from.
    option_columns: tuple[int, ...] = field(default=(), compare=False)
    control: str = field(default="", compare=False)  # the one that it is asked for, if any

    @property
    def about(self) -> State:
        return State(self.state, self.images, self.values)

    @property
    def pictures(self) -> tuple[Picture, ...]:
        """Its images, and then those that are values or options."""
        own = self.about.pictures if self.values else self.images
        return own + self.question.pictures

    @property
    def where(self) -> str:
        """To begin a message about it."""
        return f"Item {self.id!r} of {self.file}:" if self.file else f"Item {self.id!r}:"

    @property
    def subject(self) -> object:
        """Equal for items that are about the same."""
        if self.state or self.images or self.values:
            return self.state, self.images, self.values
        return self.question

    def to_json(self) -> str:
        """One line, without its newline, that loads as this item from any folder."""
        fields = self._fields()
        if images := self.about.pictures:
            fields["images"] = list(map(_image_reference, images))
        fields["options"] = [
            {"image": _image_reference(own[0])} if (own := pictures_in(one.content)) else one.name
            for one in self.question.options
        ]
        return printable_json(json.dumps(fields, ensure_ascii=False))

    def _fields(self) -> dict[str, Any]:
        return keys.item_fields(self.id, self.question, self.gold, self.about, self.group)


@dataclass(frozen=True)
class ColumnUse:
    """A column, what it was used as, and its first value."""

    name: str
    use: str
    example: str


@dataclass(frozen=True)
class Suite:
    """The items of some files. `layouts` says, a line for each file, how it was understood.

    `columns` says how each column was used. `omissions` repeats the warnings about what is in a
    file and in no item. `left_out` counts the items that cannot be asked.
    """

    items: tuple[Item, ...]
    warnings: tuple[str, ...] = ()
    layouts: tuple[str, ...] = ()
    columns: tuple[ColumnUse, ...] = ()
    omissions: tuple[str, ...] = ()
    left_out: int = 0
    paths: tuple[Path, ...] = field(default=(), compare=False, repr=False)  # those that were read

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the items, the same whatever their files are called or saved as."""
        return digest_of_items(self.items)


def digest_of_items(items: Iterable[Item]) -> str:
    return keys.of_suite((item._fields(), item.about, item.question) for item in items)


def check_items(items: Iterable[Item]) -> None:
    """Hold items that were made in Python to what is true of those that were read."""
    ids: set[str] = set()
    for item in items:
        if fault := _fault(item, ids):
            raise InputError(f"Item {item.id!r}: {fault}.")
        ids.add(item.id)


def how_to_skip() -> str:
    return f"To go on without such rows, give {flag('skip_bad_rows', True)}."


def check_pictures(items: Iterable[Item]) -> None:
    """Before anything is asked: each picture opens, and each place has its picture."""
    checked: set[Picture] = set()
    for item in items:
        try:
            check_own_pictures(item, checked)
        except InputError as error:
            advice = how_to_skip() if item.file else ""
            raise InputError(f"{item.where} {error} {advice}".rstrip(), code=error.code) from None


def check_own_pictures(item: Item, checked: set[Picture]) -> None:
    if item.images:
        check_places(item.about, item.question)
    for number, picture in enumerate(item.pictures, 1):
        if picture not in checked:
            check_image(picture, f"its picture {number}")
            checked.add(picture)


def _fault(item: Item, earlier_ids: set[str]) -> str | None:
    kinds = {"id": str, "question": Question, "state": str, "images": tuple}
    named = {name: str for name in ("group", "cluster") if getattr(item, name) is not None}
    for name, kind in (kinds | named).items():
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


def _image_reference(image: Picture) -> str:
    if isinstance(image, Path):
        return str(image.absolute())
    data = image.data if isinstance(image, Image) else image
    return "data:application/octet-stream;base64," + base64.b64encode(data).decode()
