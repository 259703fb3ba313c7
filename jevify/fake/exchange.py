"""Requests, responses and refusals, apart from how they travel."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Self

Json = dict[str, Any]

EVENT_STREAM = "text/event-stream"
_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)


@dataclass(frozen=True)
class HttpRequest:
    """One HTTP request, with its body parsed."""

    method: str
    path: str
    headers: dict[str, str]
    # Parsed JSON; None without a body; the text itself where it is not JSON.
    body: Any
    query: str = field(default="", kw_only=True)

    @property
    def asks_to_generate(self) -> bool:
        routes = (
            "completions",
            "completion",
            "generate",
            "chat",
            "responses",
            "systemone",
            "decisions",
        )
        return self.path.rpartition("/")[2] in routes


@dataclass(frozen=True)
class HttpResponse:
    """A body in one chunk, or a stream in several."""

    status: int
    chunks: list[bytes]
    content_type: str = "application/json"
    headers: dict[str, str] = field(default_factory=dict)
    breaks_off: bool = False


@dataclass(eq=False)
class RejectionError(Exception):
    """A request that the server will not serve. The dialect puts it in its own envelope."""

    message: str
    status: int = 400
    param: str | None = None
    code: str | None = None
    retry_after: float | str | None = None

    def about(self, **details: object) -> Self:
        """A new error, with the details filled into this one's message."""
        return replace(self, message=self.message.format(**details))


def to_json(value: object) -> bytes:
    return _ENCODER.encode(value).encode()


def json_response(value: object, status: int = 200) -> HttpResponse:
    return HttpResponse(status, [to_json(value)])
