"""Reading the OpenAI `messages` array."""

import base64

from jevify.fake.exchange import RejectionError
from jevify.fake.fields import Fields
from jevify.fake.model import Message
from jevify.fake.pictures import Picture, read_picture

_ROLES = ("system", "developer", "user", "assistant", "tool")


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
