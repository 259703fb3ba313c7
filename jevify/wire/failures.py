"""What a failed request means, and whether another try can succeed."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from jevify.core.display import shorten
from jevify.core.errors import QuotaError, RefusedError, TooLongError, VerificationError

OVERLOADED = (429, 503, 529)
LONGEST_WAIT = 120.0

_PERMANENT = re.compile(r"not supported|unsupported|not implemented", re.I)
_NO_QUOTA = re.compile(
    r"insufficient.(quota|credits?|balance)|billing_(hard_limit|not_active)", re.I
)
_TOO_LONG = re.compile(
    r"context.(length|size|window)|maximum model length|max_model_len"
    r"|(prompt|input) is too long|too many (input )?tokens|maximum allowed length",
    re.I,
)
# As `jevify serve` names them, with our code for each.
_UNVERIFIED = {"upstream_drift": "drift", "answer_not_verified": "unverified"}
# llama-server's slots share one cache. A prompt that cannot fit by itself gets a 400.
_SHARED_CACHE_IS_FULL = re.compile(r"context size has been exceeded", re.I)
# OpenAI's 429 for one request with more tokens than the account may use in a minute.
_OVER_THE_RATE_ALONE = re.compile(r"request too large", re.I)


class PassingFailure(Exception):
    """One try failed in a way that the next may not."""

    def __init__(self, words: str, status: int | None = None, wait: float | None = None) -> None:
        super().__init__(_with_status(status, words) if status else words)
        self.words = words
        self.status = status
        self.wait = wait


class SharedCacheFull(PassingFailure):
    """The requests in flight do not fit the server's context together."""


class EngineFailure(PassingFailure):
    """colibri's one reply to any failure of its engine, a prompt that is too long among them."""


def failure(status: int, words: str, body: Any, headers: Mapping[str, str]) -> Exception:
    error = _error_in(body)
    said = f"{words} {error.get('code')} {error.get('type')}"
    is_permanent = _PERMANENT.search(words)
    words = shorten(words, 300)
    if status == 402 or _NO_QUOTA.search(said):
        return QuotaError(
            f"The account has no quota or credit left ({_with_status(status, words)})",
            "Waiting will not help: add credit, or raise its limit.",
        )
    if status == 500 and _SHARED_CACHE_IS_FULL.search(said):
        return SharedCacheFull(words, status)
    if status == 429 and _OVER_THE_RATE_ALONE.search(said):
        advice = "Waiting will not help: shorten the state, or raise the account's limit."
        return refusal(status, words, advice, TooLongError)
    if status == 413 or (status != 429 and _TOO_LONG.search(said)):
        advice = "Shorten the state, or give the server a longer context."
        return refusal(status, words, advice, TooLongError)
    detail = body.get("detail") if isinstance(body, dict) else None
    if isinstance(detail, dict) and (code := _UNVERIFIED.get(str(detail.get("error_type")))):
        return VerificationError(f"The `jevify serve` at this address says: {words}", code=code)
    if status == 500 and error.get("code") == "engine_error":
        return EngineFailure(words, status)
    may_pass = status in (408, 429) or (status >= 500 and status not in (501, 505))
    if may_pass and not is_permanent:
        return PassingFailure(words, status, _retry_after(headers))
    return refusal(status, words)


def refusal(
    status: int, words: str, advice: str = "", kind: type[RefusedError] = RefusedError
) -> RefusedError:
    """Its `cause` is only the status and the server's words, as the probe lists them."""
    error = kind(_with_status(status, words), advice, status=status, words=words)
    return error.within("The server refused the request with status")


def _with_status(status: int, words: str) -> str:
    return f"{status}: {words or 'no message'}"


def error_words(body: Any) -> str:
    """The message in any of the error envelopes that servers use."""
    for _ in range(4):
        if isinstance(body, list) and body:
            body = body[0]
        if not isinstance(body, dict):
            break
        key = next((key for key in ("error", "message", "detail", "msg") if key in body), None)
        if key is None:
            break
        body = body[key]
    return "" if body is None else str(body)


def error_status(body: Any) -> int | None:
    """The status of an error that came after a 200, or None if the body is no error."""
    if not isinstance(body, dict) or not (
        body.get("error")
        or body.get("object") == "error"
        or body.keys() == {"message", "type", "code"}
    ):
        return None
    error = _error_in(body)
    code = error.get("code")
    if isinstance(code, int) and 400 <= code < 600:
        return code
    return 400 if re.search("invalid|bad.?request", str(error.get("type")), re.I) else 500


def _error_in(body: Any) -> dict[str, Any]:
    error = body.get("error") if isinstance(body, dict) else None
    return next((part for part in (error, body) if isinstance(part, dict)), {})


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", value := headers.get(name, "")):
            return float(value) * unit
    try:
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    except (KeyError, ValueError, OverflowError):
        return None
