"""Every failure that jevify reports. Each carries its exit code, and a `code` for scripts.

JevifyError
├── CrashError          70  a fault in jevify itself
├── InputError           2  a setting, file, recipe or image, or something not proven
│   └── UnwritableError     a file cannot be written
├── ServerError          3  the server fails, or no rung can be proven
│   ├── RefusedError        it will not serve this request; a retry cannot help
│   │   └── TooLongError    the prompt does not fit the model's context
│   ├── QuotaError          the account is spent, so it will serve no request
│   └── UnavailableError    it is down or overloaded, and the retries are spent
│       └── TimedOutError   it did not answer in time
└── VerificationError    4  a reply came, but no number in it is known to be the answer's
    ├── DriftError          the server no longer matches the probe's record
    ├── CutPromptError      the server read only a part of the prompt
    ├── ThinkingError       the model reasons where the answer should stand
    ├── EmptyReplyError     the reply holds no token at all
    ├── MissingRowsError    the logprobs that were asked for are not there
    │   └── DraftedTokenError  a token comes with no alternatives
    └── BoundaryError       one token spans the prompt and the answer

A message names a setting with `flag()`, which suits it to the command line or to Python.
"""

import copy
import copyreg
from typing import Any, Self

_IF_IT_RECURS = "If this keeps happening, re-run the probe."


class JevifyError(Exception):
    """A failure whose message names the cause and the fix."""

    exit_code = 2
    code = "bad_input"  # Scripts depend on these, so none is ever renamed.
    evidence: Any = None  # in a probe, the request that shows the failure
    result: Any = None  # what a job that stopped early had finished

    def __init__(self, cause: str, advice: str = "", *, code: str | None = None) -> None:
        """With `advice`, which is in whole sentences, `cause` needs no full stop of its own."""
        self.cause = cause.removesuffix(".")
        self.advice = advice
        self.code = code or self.code
        super().__init__(f"{self.cause}. {advice}" if advice else cause)

    def within(self, context: str) -> Self:
        """A copy whose message begins with `context`, such as the file and line."""
        error = copy.copy(self)
        error.args = (f"{context} {self}",)
        return error

    def advising(self, advice: str) -> Self:
        """A copy with other advice, from a caller that knows more."""
        error = copy.copy(self)
        error.advice, error.args = advice, (f"{self.cause}. {advice}",)
        return error

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would pass the finished message through __init__ again.
        state = {name: value for name, value in vars(self).items() if name != "evidence"}
        return copyreg.__newobj__, (type(self), *self.args), state  # type: ignore[attr-defined]


class InputError(JevifyError):
    """A file, option or recipe given by the user cannot be used."""


class UnwritableError(InputError):
    """The system refuses to write a file."""

    code = "unwritable"


class ServerError(JevifyError):
    """The server cannot be used as it is."""

    exit_code = 3
    code = "server_error"


class RefusedError(ServerError):
    """The server will not serve this request."""

    code = "refused"

    def __init__(self, cause: str, advice: str = "", *, status: int = 400, words: str = "") -> None:
        super().__init__(cause, advice, code="forbidden" if status == 403 else None)
        self.status = status
        self.words = words  # the server's own, if it gave any


class TooLongError(RefusedError):
    """The prompt does not fit the model's context."""

    code = "too_long"


class QuotaError(ServerError):
    """The account's quota or credit is spent."""

    code = "no_quota"


class UnavailableError(ServerError):
    """The server is down or overloaded, and the retries are spent."""

    code = "unreachable"

    def __init__(
        self,
        cause: str,
        advice: str = "",
        *,
        status: int | None = None,
        words: str = "",
        wait: float = 0,
    ) -> None:
        code = "rate_limited" if status == 429 else "unavailable"
        super().__init__(cause, advice, code=code if status else None)
        self.status = status
        self.words = words  # the server's own, if it gave any
        self.wait = wait  # the seconds that the server asked for


class TimedOutError(UnavailableError):
    """The server did not answer in time."""

    code = "timed_out"


class VerificationError(JevifyError):
    """A reply came, but no number in it is known to be the answer's."""

    exit_code = 4
    code = "unverified"


class DriftError(VerificationError):
    """The server no longer matches the probe's record."""

    code = "drift"

    def __init__(self, cause: str) -> None:
        super().__init__(
            cause, "Restore the server or, if the change is intended, re-run the probe."
        )


class CutPromptError(VerificationError):
    """The server read only a part of the prompt."""

    code = "cut_prompt"

    def __init__(self, cause: str) -> None:
        super().__init__(cause, "Shorten the state, or start the server with a longer context.")


class ThinkingError(VerificationError):
    """The model reasons where the answer should stand."""

    def __init__(self, evidence: str) -> None:
        super().__init__(
            f"The model reasons before it answers ({evidence})",
            "In the recipe, switch thinking off in endpoint.extra_body, or raise "
            "prompt.think_tokens. Then re-run the probe.",
        )


class EmptyReplyError(VerificationError):
    """The reply holds no token at all."""

    def __init__(self, *, is_lost: bool) -> None:
        """`is_lost`: the server says that the model did write, until its budget was spent."""
        super().__init__(
            "The reply holds no token, as when a server drops the last batch of a reply"
            if is_lost
            else "The reply holds no token, and the server says that the model ended it",
            _IF_IT_RECURS,
        )
        self.is_lost = is_lost


class MissingRowsError(VerificationError):
    """The logprobs that were asked for are not there."""

    def __init__(self, cause: str, advice: str = _IF_IT_RECURS) -> None:
        super().__init__(cause, advice)


class DraftedTokenError(MissingRowsError):
    """A token comes with no alternatives, as speculative decoding may give it."""


class BoundaryError(VerificationError):
    """One token spans the prompt and the answer."""

    def __init__(self, answer: str, token: str = "") -> None:
        super().__init__(
            f"{f'The token {token!r}' if token else 'One token'} spans the prompt and the answer "
            f"{answer[:40]!r}, so the answer's probability cannot be read",
            "End the prompt or the prefill differently.",
        )


class CrashError(JevifyError):
    """An exception that nobody expected, as the command line reports it."""

    exit_code = 70
    code = "internal"

    def __init__(self, error: BaseException) -> None:
        super().__init__(
            f"jevify crashed with {type(error).__name__}", "Please report it, with the lines above."
        )


def describe(error: JevifyError) -> dict[str, Any]:
    """An error as JSON. Its type is the nearest public class, so that scripts can rely on it."""
    public = (DriftError, VerificationError, ServerError, InputError, JevifyError)
    return {
        "type": next(kind for kind in public if isinstance(error, kind)).__name__,
        "code": error.code,
        "message": str(error),
        "exit_code": error.exit_code,
    }


def blames_the_server(error: JevifyError) -> bool:
    """Whether any other request might have failed as well. A refusal is about its own."""
    return isinstance(error, DriftError | ServerError) and not isinstance(error, RefusedError)


def missing_extra(extra: str, purpose: str) -> InputError:
    """The error for an optional part that is not installed."""
    return InputError(
        f"{purpose} needs the '{extra}' extra. In jevify's checkout, run: pip install '.[{extra}]'"
    )
