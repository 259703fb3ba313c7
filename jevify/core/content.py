"""What a model is shown: a sequence of parts, each a text or a picture.

As on the wire, content that is one text may be given as a plain string.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias, cast

from jevify.core.images import Image

# A file or its bytes, until the session loads it.
Picture: TypeAlias = Image | Path | bytes
Part: TypeAlias = str | Picture
Content: TypeAlias = str | tuple[Part, ...]


class Values(Mapping[str, Content]):
    """What fills each name of a prompt file. Unlike a dict, it can be part of a key."""

    __slots__ = ("_by_name",)

    def __init__(self, by_name: Mapping[str, Content]) -> None:
        self._by_name = dict(by_name)

    def __getitem__(self, name: str) -> Content:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def __hash__(self) -> int:
        return hash(frozenset(self._by_name.items()))

    def __or__(self, changes: Mapping[str, Content]) -> "Values":
        return Values({**self._by_name, **changes})

    def texts(self) -> dict[str, str]:
        return {name: text_in(value) for name, value in self._by_name.items()}


def parts_of(content: Content) -> tuple[Part, ...]:
    return (content,) if isinstance(content, str) else content


def text_in(content: Content) -> str:
    if isinstance(content, str):
        return content
    return "".join(part for part in content if isinstance(part, str))


def pictures_in(content: Content) -> tuple[Picture, ...]:
    if isinstance(content, str):
        return ()
    return tuple(part for part in content if not isinstance(part, str))


def is_blank(content: Content) -> bool:
    if isinstance(content, str):
        return not content.strip()
    return not (text_in(content).strip() or pictures_in(content))


def joined(separator: str, contents: Sequence[Content]) -> Content:
    """As `str.join`. Texts that meet become one part."""
    if tuple not in map(type, contents):
        return separator.join(cast(Sequence[str], contents))
    parts: list[Part] = []
    for place, content in enumerate(contents):
        for part in (separator, *parts_of(content)) if place else parts_of(content):
            if isinstance(part, str) and parts and isinstance(parts[-1], str):
                parts[-1] += part
            elif part != "":
                parts.append(part)
    if len(parts) == 1 and isinstance(parts[0], str):
        return parts[0]
    return tuple(parts) or ""


def each_text(content: Content, change: Callable[[str], str]) -> Content:
    if isinstance(content, str):
        return change(content)
    return tuple(change(part) if isinstance(part, str) else part for part in content)


def right_stripped(content: Content, characters: str | None = None) -> Content:
    if isinstance(content, str):
        return content.rstrip(characters)
    if content and isinstance(content[-1], str):
        return joined("", [content[:-1], content[-1].rstrip(characters)])
    return content


def padded(content: Content, before: str = "", after: str = "") -> Content:
    """With more text inside any pictures that begin or end it."""
    parts = list(parts_of(content))
    texts = [place for place, part in enumerate(parts) if isinstance(part, str)]
    if not texts:
        return (*parts, before + after)
    parts[texts[0]] = f"{before}{parts[texts[0]]!s}"
    parts[texts[-1]] = f"{parts[texts[-1]]!s}{after}"
    return joined("", [tuple(parts)])


def loaded(pictures: Sequence[Picture]) -> tuple[Image, ...]:
    """Those that the session has loaded."""
    return tuple(one for one in pictures if isinstance(one, Image))
