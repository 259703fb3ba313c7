"""The faults that take rows or choices out of a finished reply, whatever its shape."""

from collections.abc import Collection
from typing import Any, TypeVar

Choice = TypeVar("Choice")

_NULLING = ("null-logprobs", "finish-error")


def omit_rows(reply: Any, faults: Collection[str]) -> Any:
    if not any(name in faults for name in (*_NULLING, "absent-logprobs", "empty-logprobs")):
        return reply
    if isinstance(reply, list):
        return [omit_rows(item, faults) for item in reply]
    if not isinstance(reply, dict):
        return reply
    kept = {}
    for key, value in reply.items():
        if not key.endswith(("logprobs", "completion_probabilities")):
            kept[key] = omit_rows(value, faults)
        elif "empty-logprobs" in faults:
            kept[key] = {name: [] for name in value} if isinstance(value, dict) else value and []
        elif "absent-logprobs" not in faults:
            kept[key] = None
    return kept


def spoil_batch(choices: list[Choice], faults: Collection[str]) -> list[Choice]:
    if "batch-short" in faults and len(choices) > 1:
        choices = choices[:-1]
    return choices[::-1] if "batch-reordered" in faults else choices
