"""A model's preference for a place among the options, which a mean over rotations hides.

In k rotations a place holds k different options. So a model that ignores order gives no place
more than 1/k on average, and a clear excess proves a preference. No gold is needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import sqrt
from typing import Protocol

# An excess is clear above this. One item alone must show twice as much.
_CLEAR_EXCESS = 0.05
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")


class Rotated(Protocol):
    """An answer, or its line of results."""

    @property
    def by_position(self) -> Sequence[float] | None: ...
    @property
    def rotations(self) -> int: ...
    @property
    def error_bound(self) -> float: ...
    @property
    def noise(self) -> float: ...


@dataclass(frozen=True)
class Preference:
    """The place with the largest clear excess."""

    position: int
    probability: float
    fair_share: float  # the most that a model which ignores order gives it

    def __str__(self) -> str:
        at = self.position
        place = f"the {_ORDINALS[at]} place" if at < len(_ORDINALS) else f"place {at + 1}"
        return (
            f"The model prefers {place} in the list. Across the reorderings, the option shown "
            f"there got an average probability of {self.probability:.2f}, where a fair share would "
            f"be {self.fair_share:.2f}."
        )


@dataclass
class _Place:
    items: int = 0
    probability: float = 0.0
    fair_share: float = 0.0
    error: float = 0.0


@dataclass
class PositionTotals:
    """Sums over the items that were read in several orders. Others add nothing."""

    _places: list[_Place] = field(default_factory=list)

    def add(self, answer: Rotated) -> None:
        # The errors of k options may all fall on one place.
        error = answer.rotations * answer.error_bound + answer.noise
        self.add_item(answer.by_position or (), answer.rotations, error)

    def add_item(self, by_position: Sequence[float], rotations: int, error: float) -> None:
        self._add([_Place(1, value, 1 / rotations, error) for value in by_position])

    def absorb(self, other: "PositionTotals") -> None:
        self._add(other._places)

    def means(self) -> tuple[float, ...]:
        """For each place, over the items that have so many options."""
        return tuple(place.probability / place.items for place in self._places)

    def preference(self) -> Preference | None:
        clear = {
            at: excess
            for at, place in enumerate(self._places)
            if (excess := place.probability - place.fair_share - place.error)
            > _CLEAR_EXCESS * (place.items + sqrt(place.items))
        }
        if not clear:
            return None
        at = max(clear, key=clear.__getitem__)
        place = self._places[at]
        return Preference(at, place.probability / place.items, place.fair_share / place.items)

    def warnings(self) -> tuple[str, ...]:
        preference = self.preference()
        return (str(preference),) if preference else ()

    def _add(self, places: Sequence[_Place]) -> None:
        self._places += (_Place() for _ in places[len(self._places) :])
        for total, own in zip(self._places, places, strict=False):
            total.items += own.items
            total.probability += own.probability
            total.fair_share += own.fair_share
            total.error += own.error
