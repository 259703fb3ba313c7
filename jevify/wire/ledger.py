"""What a piece of work sent and cost, however many tasks and retries it took."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Ledger:
    """What some requests cost, and who answered them."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    prompt_tokens: int = 0  # of the first prompt; 0 where the server does not say
    cached_tokens: int | None = None  # None where the server does not say
    origins: set[tuple[str, str]] = field(default_factory=set)  # who the replies say wrote them
    sent: tuple[str, dict[str, Any]] | None = None  # the first request for tokens: URL and body
    rendered: str | None = None  # the first prompt, where its template is visible


_OPEN: ContextVar[tuple[Ledger, ...]] = ContextVar("ledgers", default=())


@contextmanager
def counting(ledger: Ledger | None = None) -> Iterator[Ledger]:
    ledger = ledger or Ledger()
    token = _OPEN.set((*_OPEN.get(), ledger))
    try:
        yield ledger
    finally:
        _OPEN.reset(token)


def note_request() -> None:
    for ledger in _OPEN.get():
        ledger.requests += 1


def note_sent(url: str, body: dict[str, Any]) -> None:
    for ledger in _OPEN.get():
        ledger.sent = ledger.sent or (url, body)


def note_rendered(text: str) -> None:
    for ledger in _OPEN.get():
        ledger.rendered = ledger.rendered or text


def note_usage(
    read: int, written: int, cached: int | None, origin: Iterable[tuple[str, str]] = ()
) -> None:
    for ledger in _OPEN.get():
        ledger.input_tokens += read
        ledger.prompt_tokens = ledger.prompt_tokens or read
        ledger.output_tokens += written
        ledger.origins.update(origin)
        if cached is not None:
            ledger.cached_tokens = (ledger.cached_tokens or 0) + cached
