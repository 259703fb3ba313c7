"""Typed access to a request's JSON. A wrong type is a 400."""

from typing import Any, TypeVar

from jevify.fake.exchange import RejectionError

T = TypeVar("T")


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
