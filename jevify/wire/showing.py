"""Requests and replies as people may see them, with no key in them."""

import hashlib
import json
import re
import shlex
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from jevify.core.display import shorten
from jevify.core.errors import JevifyError
from jevify.core.images import DataUrl
from jevify.recipe.schema import Endpoint
from jevify.recipe.secrets import HIDDEN, VARIABLE, without_secrets
from jevify.wire.exchange import Exchange

_DATA_URL = re.compile(r"data:(image/[\w.+-]+);base64,[A-Za-z0-9+/]+=*")
_LONGEST_ARGUMENT = 100_000
_EXCERPT = 240
_LEFT_OUT = ("bytes", "text_offset", "index", "role", "id", "created")


class Evidence(NamedTuple):
    """A request and its reply, kept in case they have to be shown."""

    url: str
    body: dict[str, Any] | None
    response: Exchange
    shown_reply: Callable[[Exchange], Any]


LATEST: ContextVar[deque[Evidence] | None] = ContextVar("latest", default=None)


@contextmanager
def keeping_the_latest() -> Iterator[deque[Evidence]]:
    """It holds the last request inside that got a reply, if any did. An error is given it too."""
    latest: deque[Evidence] = deque(maxlen=1)
    before = LATEST.set(latest)
    try:
        yield latest
    except JevifyError as error:
        error.evidence = error.evidence or next(iter(latest), None)
        raise
    finally:
        LATEST.reset(before)


def shown_request(url: str, body: dict[str, Any] | None) -> dict[str, Any]:
    """A request's `url` and `body`, with no key, and with its pictures named and not inlined."""
    return {"url": url, "body": with_texts(without_secrets(body), name_pictures)}


def name_pictures(text: str) -> str:
    """Each picture gives way to its file, if it has one, and a digest that tells it from others."""
    file = f"{text.path}, " if isinstance(text, DataUrl) and text.path else ""

    def name(found: re.Match[str]) -> str:
        return f"<picture: {file}{found[1]}, {hashlib.sha256(found[0].encode()).hexdigest()[:8]}>"

    return _DATA_URL.sub(name, text)


def with_texts(data: Any, change: Callable[[str], str]) -> Any:
    """A copy of JSON data, with every text in it changed."""
    if isinstance(data, dict):
        return {change(str(name)): with_texts(value, change) for name, value in data.items()}
    if isinstance(data, list | tuple):
        return [with_texts(item, change) for item in data]
    return change(data) if isinstance(data, str) else data


def curl_command(url: str, body: dict[str, Any] | None, endpoint: Endpoint) -> str:
    """A command that sends the request again. The shell fills in the keys, from their variables."""
    words = ["curl", "-s", shlex.quote(url)]
    if body is not None:
        words += ["-H", "'Content-Type: application/json'"]
    for name, value in endpoint.headers.items():
        # No value is shown. One that is a variable, perhaps after a scheme, is left to the shell.
        if re.fullmatch(rf"((Bearer|Basic|Token) )?{VARIABLE.pattern}", value):
            words += ["-H", f'"{name}: {value}"']
        else:
            words += ["-H", shlex.quote(f"{name}: {HIDDEN}")]
    if endpoint.api_key_env:
        words += ["-H", f'"Authorization: Bearer ${endpoint.api_key_env}"']
    if body is None:
        return " ".join(words)
    data = json.dumps(without_secrets(body), default=str)
    # Through standard input, since an image is longer than a program's argument may be.
    if len(data) > _LONGEST_ARGUMENT:
        return f"printf %s {shlex.quote(data)} | {' '.join(words)} -d @-"
    return f"{' '.join(words)} -d {shlex.quote(data)}"


def excerpt(reply: Any) -> str:
    """The part of a reply that says what is wrong: its error, or the start of its logprobs."""
    if isinstance(reply, str):
        return shorten(reply, _EXCERPT) or "(empty)"
    if isinstance(reply, dict) and reply.get("choices"):
        reply = {key: reply[key] for key in reply if key == "choices" or "logprobs" in key}
    text = json.dumps(_essentials(reply), ensure_ascii=False)
    return text if len(text) <= _EXCERPT else f"{text[:_EXCERPT]}…"


def _essentials(data: Any) -> Any:
    """With logprobs first, so that they are not cut off."""
    if isinstance(data, dict):
        keys = sorted(data, key=lambda key: key not in ("logprobs", "prompt_logprobs"))
        return {key: _essentials(data[key]) for key in keys if key not in _LEFT_OUT}
    return list(map(_essentials, data)) if isinstance(data, list) else data
