"""Typed access to a request's JSON and its OpenAI `messages`. A wrong type is a 400."""

import base64
from typing import Any, TypeVar

from jevify.fake.exchange import RejectionError
from jevify.fake.model import Message
from jevify.fake.pictures import Picture, read_picture

T = TypeVar("T")

_ROLES = ("system", "developer", "user", "assistant", "tool")


class Fields:
    """A request's JSON, read by type. A wrong type is a 400."""

    def __init__(self, body: object) -> None:
        if not isinstance(body, dict):
            raise RejectionError("Expected a JSON object")
        self.raw: dict[str, Any] = body

    def has(self, name: str) -> bool:
        return self.raw.get(name) is not None

    def get(self, name: str, kind: type[T]) -> T | None:
        value = self.raw.get(name)
        if kind is float and type(value) is int:
            value = float(value)
        if value is None or type(value) is kind:
            return value
        raise RejectionError(f"{name} must be of type {kind.__name__}", param=name)

    def get_or(self, name: str, default: T) -> T:
        value = self.get(name, type(default))
        return default if value is None else value

    def flag(self, name: str) -> bool:
        return self.get_or(name, False)

    def count(self, name: str) -> int | None:
        value = self.get(name, int)
        if value is not None and value < 0:
            raise RejectionError(f"{name} must not be negative", param=name)
        return value

    def child(self, name: str) -> "Fields":
        return Fields(self.get(name, dict) or {})

    def items(self, name: str, kind: type[T]) -> tuple[T, ...]:
        """A list of one type; a single value counts as a list of one."""
        value = self.raw.get(name)
        values = value if isinstance(value, list) else [] if value is None else [value]
        if any(type(item) is not kind for item in values):
            raise RejectionError(f"{name} must be a list of {kind.__name__}", param=name)
        return tuple(values)


def read_messages(body: Fields) -> list[Message]:
    messages = [_read_message(Fields(item)) for item in body.items("messages", dict)]
    if not messages:
        raise RejectionError("messages must be a non-empty array", param="messages")
    return messages


def decode_picture(encoded: str) -> Picture:
    try:
        return read_picture(base64.b64decode(encoded, validate=True))
    except ValueError as error:
        raise RejectionError(f"Failed to load image: {error}") from error


def _read_message(message: Fields) -> Message:
    role = message.get_or("role", "")
    if role not in _ROLES:
        raise RejectionError(f"Unknown role {role!r}", param="messages")
    if isinstance(message.raw.get("content"), list):
        parts = message.items("content", dict)
        return Message(role, tuple(_read_part(Fields(part)) for part in parts))
    return Message(role, (message.get_or("content", ""),))


def _read_part(part: Fields) -> str | Picture:
    kind = part.get("type", str)
    if kind == "text":
        return part.get_or("text", "")
    if kind != "image_url":
        raise RejectionError(f"Unknown content part type {kind!r}", param="messages")
    header, _, encoded = part.child("image_url").get_or("url", "").partition(";base64,")
    if not header.startswith("data:"):
        raise RejectionError("Failed to load image: only data URLs are read", param="messages")
    return decode_picture(encoded)
