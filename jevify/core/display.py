"""Users' and servers' text, made safe to print."""

import re
from collections.abc import Sequence

# Terminal controls, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with control characters written as escapes. Newlines and tabs stay."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], text)


def shorten(text: str, limit: int) -> str:
    """`text` on one line, cut to `limit` characters."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 1] + "…"


def quoted(text: str) -> str:
    """A value from a file, short and safe enough for a message."""
    return repr(text if len(text) <= 60 else text[:59] + "…")


def listed(texts: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(quoted(text) for text in texts[:most])
    return shown + (f" and {len(texts) - most} more" if len(texts) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable_json(text: str) -> str:
    """The same JSON, with the controls and line breaks that JSON itself allows escaped."""
    return re.sub(
        f"{_UNPRINTABLE.pattern}|[\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", text
    )
