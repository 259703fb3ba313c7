"""Server-sent events, folded into the reply that would have come without streaming."""

import json
import re
from collections.abc import Iterator
from typing import Any

from jevify.wire.failures import PassingFailure, error_status

_JOINED_TEXT = ("content", "text", "reasoning", "reasoning_content")


def is_stream(text: str) -> bool:
    return text[:64].lstrip().startswith(("data:", "event:", "id:", "retry:", ":"))


def fold_stream(text: str) -> Any:
    """One reply, or the error event that ended the stream."""
    reply: dict[str, Any] = {}
    choice: dict[str, Any] = {}
    ended = False
    for data in _events(text):
        if data == "[DONE]":
            ended = True
            break
        try:
            chunk = json.loads(data)
        except (ValueError, RecursionError):
            raise PassingFailure("the stream broke off inside an event") from None
        if error_status(chunk):
            return chunk
        if isinstance(chunk, dict):
            choices = chunk.pop("choices", None)
            _add(reply, chunk)
            if isinstance(choices, list) and choices and isinstance(part := choices[0], dict):
                _add(choice, {"message": part.pop("delta", None), **part})
    if not (ended or choice.get("finish_reason")):
        raise PassingFailure("the stream broke off before its end")
    return reply | {"choices": [choice]}


def _events(text: str) -> Iterator[str]:
    # Not splitlines(): U+2028 may stand inside a token.
    lines: list[str] = []
    for line in [*re.split(r"\r\n|\r|\n", text), ""]:
        if line.startswith("data:"):
            lines.append(line[5:].strip())
        elif not line:
            if data := "\n".join(lines).strip():
                yield data
            lines = []


def _add(whole: dict[str, Any], part: dict[str, Any], depth: int = 0) -> None:
    for name, value in part.items():
        known = whole.get(name)
        if isinstance(known, dict) and isinstance(value, dict) and depth < 4:
            _add(known, value, depth + 1)
        elif isinstance(known, list) and isinstance(value, list):
            known += value
        elif isinstance(known, str) and isinstance(value, str) and name in _JOINED_TEXT:
            whole[name] += value
        elif value is not None:
            whole[name] = value
