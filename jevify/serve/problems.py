"""Why a request gets no answer, in each contract's error shape."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from jevify.core.display import printable
from jevify.core.errors import (
    CutPromptError,
    DriftError,
    InputError,
    JevifyError,
    RefusedError,
    TooLongError,
    UnavailableError,
    VerificationError,
)

Place = tuple[str | int, ...]  # the keys that lead to a value in the body

RETRY_SOON = {"retry-after": "1"}

_IMAGES_PROBED = 2


class Problem(Exception):
    """A failure that the caller is told of, in either API's shape."""

    def __init__(
        self, status: int, kind: str, message: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(printable(message))
        self.status = status
        self.kind = kind
        self.headers = headers or {}

    def for_system_one(self) -> tuple[int, dict[str, Any]]:
        return self.status, {"detail": {"error_type": self.kind, "message": str(self)}}

    def for_openai(self) -> tuple[int, dict[str, Any]]:
        return self.status, self._openai_body(None)

    def _openai_body(self, param: str | None) -> dict[str, Any]:
        family = "server_error" if self.status >= 500 else "invalid_request_error"
        return {"error": {"message": str(self), "type": family, "param": param, "code": self.kind}}


class Invalid(Problem):
    """A value in the body cannot be used."""

    def __init__(self, place: Place, message: str, kind: str = "value_error") -> None:
        super().__init__(422, kind, message)
        self.place = place

    def for_system_one(self) -> tuple[int, dict[str, Any]]:
        entry = {"loc": ["body", *self.place], "msg": str(self), "type": self.kind}
        return self.status, {"detail": [entry]}

    def for_openai(self) -> tuple[int, dict[str, Any]]:
        return 400, self._openai_body(".".join(map(str, self.place)) or None)


@contextmanager
def blaming(place: Place) -> Iterator[None]:
    """Name the place in the body that an InputError is about."""
    try:
        yield
    except InputError as error:
        raise Invalid(place, str(error)) from None


def too_long(message: str) -> Problem:
    return Problem(400, "max_tokens_exceeded", message)


def problem_in_asking(error: JevifyError, images: int) -> Problem:
    """Whose fault it is that a caller's questions, with up to so many images, were not answered."""
    if isinstance(error, InputError):
        return Invalid((), str(error))
    if isinstance(error, TooLongError | CutPromptError):
        return too_long(f"The prompt is too long for the model. {error}")
    # Servers have limits of their own, and each its own words for them.
    if isinstance(error, RefusedError) and error.status in (400, 422) and images > _IMAGES_PROBED:
        message = f"The model server refuses a question with {images} images. {error}"
        return Problem(400, "api_usage_error", message)
    return upstream_problem(error)


def upstream_problem(error: JevifyError) -> Problem:
    if isinstance(error, UnavailableError):
        return Problem(503, "upstream_unavailable", str(error), RETRY_SOON)
    if isinstance(error, DriftError):
        return Problem(502, "upstream_drift", str(error))
    if isinstance(error, VerificationError):
        return Problem(502, "answer_not_verified", str(error))
    return Problem(502, "upstream_error", f"The model server did not serve the request: {error}")
