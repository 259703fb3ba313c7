"""Typed values out of a request's JSON."""

from collections.abc import Sized
from typing import Any

from jevify.serve.limits import MAX_QUESTIONS
from jevify.serve.problems import Invalid, Place

CONTENT = (str, dict, list)

_NOUNS = {str: "a string", dict: "an object", list: "an array", bool: "a boolean"}


def checked(value: Any, place: Place, *kinds: type) -> Any:
    if not isinstance(value, kinds):
        expected = " or ".join(_NOUNS[kind] for kind in kinds)
        raise Invalid(place, f"Expected {expected}.", "type_error")
    return value


def required(parent: dict[str, Any], name: str, place: Place, *kinds: type) -> Any:
    if name not in parent:
        raise Invalid((*place, name), f"The field {name} is required.", "missing")
    return checked(parent[name], (*place, name), *kinds)


def optional(parent: dict[str, Any], name: str, place: Place, *kinds: type) -> Any:
    return None if parent.get(name) is None else required(parent, name, place, *kinds)


def one_of(parent: dict[str, Any], name: str, place: Place, *allowed: str) -> str:
    value: str = required(parent, name, place, str)
    if value not in allowed:
        raise Invalid((*place, name), f"The {name} must be one of: {', '.join(allowed)}.", "enum")
    return value


def check_question_count(questions: Sized) -> None:
    if not questions:
        raise Invalid(("questions",), "Give at least one question.", "too_short")
    if len(questions) > MAX_QUESTIONS:
        message = f"{len(questions)} questions are more than the limit of {MAX_QUESTIONS}."
        raise Invalid(("questions",), message, "too_long")
