"""The one rule for "the same model": whether two probes saw the same weights.

It is far stricter than a check, which must not stop a run for noise. Two close quantisations pass
for each other in a check, and must not share answers.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import exp
from typing import Any, Literal, Self

from jevify.core.flags import flag

Likeness = Literal["same", "other", "unknown"]

# In nats. With more room than this for noise, another model's canaries would fit as well.
_MOST_ROOM = 0.1
_SAMPLING_ERROR = 0.4
_CANARIES = ("words", "letters", "noul")


@dataclass(frozen=True)
class Weights:
    """A probe's canaries, and how far the server's own noise may move each."""

    logprobs: tuple[float, ...]
    room: float
    is_sampled: bool = False

    @classmethod
    def of(cls, logprobs: Sequence[float], probe: Mapping[str, Any]) -> Self:
        """`probe` is the record, as data."""
        room = 0.01 + 2 * probe.get("noise", 0) + probe.get("date_noise", 0)
        return cls(tuple(logprobs), room, probe.get("rung") == "sampled")

    def compare(self, others: Sequence[float]) -> Likeness:
        if not others or len(others) != len(self.logprobs):
            return "other"
        pairs = list(zip(self.logprobs, others, strict=True))
        moved = max(abs(ours - theirs) for ours, theirs in pairs)
        if moved < 1e-9:
            return "same"
        if self.is_sampled:
            moved = max(abs(exp(ours) - exp(theirs)) for ours, theirs in pairs)
            return "other" if moved > _SAMPLING_ERROR else "unknown"
        if moved > self.room:
            return "other"
        return "unknown" if self.room > _MOST_ROOM else "same"

    def match(self, others: Sequence[float], same_model: bool) -> bool:
        """`same_model` is the user's word, which counts only where the canaries cannot tell."""
        likeness = self.compare(others)
        return likeness == "same" or (likeness == "unknown" and same_model)


def flattened(canaries: Mapping[str, Sequence[float]]) -> list[float]:
    """In the order in which runs hold them, whatever order a recipe was saved in."""
    return [value for name in _CANARIES for value in canaries.get(name, ())]


def too_noisy_to_tell() -> str:
    return (
        "The server is too noisy to show whether two probes saw the same weights. "
        f"If you know that they did, add {flag('same_model', True)}."
    )
