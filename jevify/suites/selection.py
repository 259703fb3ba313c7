"""The part of a suite that one run asks."""

import hashlib
import heapq
from abc import abstractmethod
from collections.abc import Iterable, Sequence

from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.suites.items import Item


class RemoteItems(Sequence[Item]):
    """Items that this process does not hold. Going through them fetches a few at a time."""

    @abstractmethod
    def take(self, places: Iterable[int]) -> "RemoteItems":
        """Some of them, without fetching any."""


def take(items: Sequence[Item], places: Iterable[int]) -> Sequence[Item]:
    return items.take(places) if isinstance(items, RemoteItems) else [items[at] for at in places]


def select(
    items: Sequence[Item],
    *,
    limit: int | None = None,
    seed: int | None = None,
    shard: tuple[int, int] | None = None,
) -> Sequence[Item]:
    """The first `limit` items, or a seeded sample in file order; then shard I of N, from 1."""
    if shard is not None and [type(part) for part in shard] != [int, int]:
        raise InputError(f"{flag('shard')} is two numbers, such as (2, 4), not {shard!r}.")
    number, count = shard or (1, 1)
    if not 1 <= number <= count:
        raise InputError(
            f"{flag('shard')} {number}/{count} does not exist. Give part I of N, with I from 1 to "
            "N."
        )
    return take(items, chosen_places(len(items), limit, seed)[number - 1 :: count])


def chosen_places(count: int, limit: int | None, seed: int | None) -> Sequence[int]:
    if limit is not None and limit < 1:
        raise InputError(f"{flag('limit')} must be at least 1, not {limit}.")
    if limit is None or seed is None:
        return range(count)[:limit]
    return sorted(heapq.nsmallest(limit, range(count), key=lambda place: _lot(seed, place)))


def _lot(seed: int, place: int) -> bytes:
    # Unlike random.sample, a hash is the same in every Python, and a larger sample holds a smaller.
    return hashlib.sha256(f"{seed}:{place}".encode()).digest()
