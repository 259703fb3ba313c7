"""The part of a suite that one run asks."""

import hashlib
import heapq
from collections.abc import Sequence

from jevify.core.errors import InputError
from jevify.suites.items import Item


def select(
    items: Sequence[Item],
    *,
    limit: int | None = None,
    seed: int | None = None,
    shard: tuple[int, int] | None = None,
) -> list[Item]:
    """The first `limit` items, or a seeded sample in file order; then shard I of N, from 1."""
    if limit is not None and limit < 1:
        raise InputError(f"`limit` must be at least 1, not {limit}.")
    if shard is not None and [type(part) for part in shard] != [int, int]:
        raise InputError(f"`shard` is two numbers, such as (2, 4), not {shard!r}.")
    number, count = shard or (1, 1)
    if not 1 <= number <= count:
        raise InputError(
            f"`shard` {number}/{count} does not exist. Give part I of N, with I from 1 to N."
        )
    if limit is None or seed is None:
        chosen = list(items[:limit])
    else:
        places = heapq.nsmallest(limit, range(len(items)), key=lambda place: _lot(seed, place))
        chosen = [items[place] for place in sorted(places)]
    return chosen[number - 1 :: count]


def _lot(seed: int, place: int) -> bytes:
    # Unlike random.sample, a hash is the same in every Python, and a larger sample holds a smaller.
    return hashlib.sha256(f"{seed}:{place}".encode()).digest()
