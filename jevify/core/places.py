"""`<image N>` in a text is the place of the state's Nth picture. With no pictures it stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from jevify.core.content import (
    Content,
    Part,
    Picture,
    Values,
    each_text,
    joined,
    parts_of,
    pictures_in,
    text_in,
)
from jevify.core.display import counted
from jevify.core.errors import InputError
from jevify.core.questions import Option, Question, State

PLACE = re.compile(r"<image[ \xa0]([0-9]{1,9})>")  # Text from a web page has no-break spaces.


def place_of(number: int) -> str:
    return f"<image {number}>"


def places_in(state: State, question: Question) -> list[int]:
    """The numbers of the pictures that are given a place, as often as each is."""
    return _numbers(_contents(state, question)) if state.images else []


def check_places(state: State, question: Question) -> None:
    check_numbers(_contents(state, question), len(state.images))


def check_numbers(contents: Iterable[Content], pictures: int) -> None:
    if pictures and (wrong := [n for n in _numbers(contents) if not 1 <= n <= pictures]):
        raise InputError(
            f"{place_of(wrong[0])} has no picture: the item has {counted(pictures, 'picture')}, "
            "numbered from 1. Correct the number, or add the picture."
        )


def with_pictures(content: Content, images: Sequence[Picture]) -> Content:
    """With a picture in each place that names one."""
    if not images:
        return content
    by_place = {place_of(number): image for number, image in enumerate(images, 1)}
    parts: list[Part] = []
    for part in parts_of(content):
        if not isinstance(part, str):
            parts.append(part)
            continue
        for at, piece in enumerate(PLACE.split(part)):
            parts.append(by_place.get(place := place_of(int(piece)), place) if at % 2 else piece)
    return joined("", [tuple(parts)])


def unplaced(contents: Iterable[Content], images: Sequence[Picture]) -> tuple[Picture, ...]:
    numbers = _numbers(contents) if images else []
    return tuple(one for number, one in enumerate(images, 1) if number not in numbers)


def illustrated(content: Content, images: Sequence[Picture]) -> Content:
    """With each picture in its place, and those that have none before it."""
    if not images:
        return content
    return joined("", [unplaced([content], images), with_pictures(content, images)])


def no_places(content: Content) -> Content:
    """A zero-width space keeps each `<image N>` as text."""
    return each_text(content, partial(PLACE.sub, "<\u200bimage \\1>"))


def with_options_as_places(state: State, question: Question) -> tuple[State, Question]:
    """The same prompt, for a route on which only the state carries pictures."""
    images, options = list(state.images), []
    for option in question.options:
        own = pictures_in(option.content)
        places = "".join(place_of(len(images) + at) for at in range(1, len(own) + 1))
        options.append(Option(places, option.description) if own else option)
        images += own
    return replace(state, images=tuple(images)), replace(question, options=tuple(options))


def _numbers(contents: Iterable[Content]) -> list[int]:
    return [int(digits) for one in contents for digits in PLACE.findall(text_in(one))]


def _contents(state: State, question: Question) -> Iterator[Content]:
    """All that is sent."""
    if prompt := question.prompt:
        values = state.values or Values({})
        yield from (text for _, text in prompt.turns)
        yield from (values[name] for name in prompt.names if name in values)
        return
    yield from (state.content, question.instructions)
    for option in question.options:
        yield from (option.content, option.description)
