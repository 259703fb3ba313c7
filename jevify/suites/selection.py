"""The part of a suite that one run asks."""

import hashlib
import heapq
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.suites.items import Item

# A sample of fewer whole groups, such as of a benchmark's subjects, says little about the others.
# Groups that are ranked have no figure unless they are whole, so fewer of those will do.
_FEWEST_GROUPS, _FEWEST_RANKED_GROUPS = 30, 5

Entry = TypeVar("Entry")


class RemoteItems(Sequence[Item]):
    """Items that this process does not hold. Going through them fetches a few at a time."""

    @abstractmethod
    def take(self, places: Iterable[int]) -> "RemoteItems":
        """Some of them, without fetching any."""


def take(items: Sequence[Item], places: Iterable[int]) -> Sequence[Item]:
    return items.take(places) if isinstance(items, RemoteItems) else [items[at] for at in places]


class ChosenRows(NamedTuple):
    """The places of some rows, in file order, and what became of their groups."""

    places: Sequence[int]
    of: int
    by_group: bool = False
    splits_groups: bool = False


@dataclass(frozen=True)
class RowChoice:
    """Which rows a job asks: a random `limit` of them, the first `head`, or all."""

    limit: int | None = None
    head: int | None = None
    seed: int | None = None
    # In 1, `limit` took the first rows unless it had a seed, and knew of no groups.
    version: int = 2
    per_file: bool = False  # whether that many are taken of each file

    def __post_init__(self) -> None:
        if self.limit is not None and self.head is not None:
            raise InputError(f"Give {flag('limit')} or {flag('head')}, not both.")
        if self.per_file and self.count is None:
            raise InputError(f"{flag('per_file')} needs {flag('limit')}, to say how many rows.")
        for name, count in (("limit", self.limit), ("head", self.head)):
            if count is not None and count < 1:
                raise InputError(f"{flag(name)} must be at least 1, not {count}.")

    @property
    def count(self) -> int | None:
        return self.limit or self.head

    @property
    def drawn_with(self) -> int | None:
        """The seed, or None for the first rows."""
        if self.limit is None:
            return None
        return self.seed if self.version == 1 else self.seed or 0

    def rows(self, groups: Sequence[str | None], *, is_ranked: bool) -> ChosenRows:
        """From each row's group. A row without one is a group of its own."""
        count, seed, total = self.count, self.drawn_with, len(groups)
        if count is None or count >= total:
            return ChosenRows(range(total), total)
        sizes = Counter(filter(None, groups))
        that_fit = count * (len(sizes) + total - sizes.total()) / total
        fewest = _FEWEST_RANKED_GROUPS if is_ranked else _FEWEST_GROUPS
        if sizes and seed is not None and self.version > 1 and that_fit >= fewest:
            return ChosenRows(_whole_groups(groups, count, seed), total, by_group=True)
        places = chosen_places(total, count, seed)
        return ChosenRows(places, total, splits_groups=_splits_groups(groups, places))

    def items(self, items: Sequence[Item], each: int = 1) -> tuple[Sequence[Item], ChosenRows]:
        """A row's questions are taken or left together. Version 1 took `each` items for a row."""
        if self.count is None:
            return items, ChosenRows(range(len(items)), len(items))
        starts, groups, is_ranked = list[int](), [], True
        files: dict[str, list[int]] = {}
        row, asked = "", set[str]()
        for at, item in enumerate(items):
            is_ranked &= item.question.type == "score" or len(item.question.options) == 2
            own = item.id.rpartition(f"/{item.question_id}")[0]
            is_new = not item.question_id or own != row or item.question_id in asked
            if at % each == 0 if self.version == 1 else is_new:
                files.setdefault(item.file if self.per_file else "", []).append(len(starts))
                starts.append(at)
                groups.append(item.group)
                row, asked = own, set()
            asked.add(item.question_id)
        chosen = self._of_each(files.values(), groups, is_ranked)
        ends = [*starts[1:], len(items)]
        places = (at for row in chosen.places for at in range(starts[row], ends[row]))
        return take(items, places), chosen

    def _of_each(
        self, files: Iterable[Sequence[int]], groups: Sequence[str | None], is_ranked: bool
    ) -> ChosenRows:
        """Each file's rows are drawn as if it stood alone, so no other file changes them."""
        places, by_group = list[int](), False
        for rows in files:
            own = self.rows([groups[at] for at in rows], is_ranked=is_ranked)
            places += (rows[at] for at in own.places)
            by_group |= own.by_group
        return ChosenRows(sorted(places), len(groups), by_group, _splits_groups(groups, places))


def select(
    items: Sequence[Item],
    *,
    limit: int | None = None,
    head: int | None = None,
    seed: int | None = None,
    shard: tuple[int, int] | None = None,
) -> Sequence[Item]:
    """A seeded sample of `limit` rows in file order, or the first `head`; then shard I of N."""
    if shard is not None and [type(part) for part in shard] != [int, int]:
        raise InputError(f"{flag('shard')} is two numbers, such as (2, 4), not {shard!r}.")
    number, count = shard or (1, 1)
    if not 1 <= number <= count:
        raise InputError(
            f"{flag('shard')} {number}/{count} does not exist. Give part I of N, with I from 1 to "
            "N."
        )
    items, _ = RowChoice(limit, head, seed).items(items)
    return take(items, range(number - 1, len(items), count))


def chosen_places(count: int, limit: int | None, seed: int | None) -> Sequence[int]:
    """With no seed, the first."""
    if limit is None or seed is None:
        return range(count)[:limit]
    return sorted(heapq.nsmallest(limit, range(count), key=lambda place: _lot(seed, place)))


def shuffled(entries: Sequence[Entry], seed: int) -> list[Entry]:
    return [entries[at] for at in sorted(range(len(entries)), key=lambda at: _lot(seed, at))]


def _splits_groups(groups: Sequence[str | None], places: Iterable[int]) -> bool:
    sizes, taken = Counter(groups), Counter(filter(None, (groups[at] for at in places)))
    return any(taken[group] < sizes[group] for group in taken)


def _whole_groups(groups: Sequence[str | None], limit: int, seed: int) -> list[int]:
    members: dict[object, list[int]] = {}
    for place, group in enumerate(groups):
        members.setdefault(group or place, []).append(place)
    places: list[int] = []
    for own in sorted(members.values(), key=lambda own: _lot(seed, own[0])):
        if places and len(places) + len(own) > limit:
            break
        places += own
    return sorted(places)


def _lot(seed: int, place: int) -> bytes:
    # Unlike random.sample, a hash is the same in every Python, and a larger sample holds a smaller.
    return hashlib.sha256(f"{seed}:{place}".encode()).digest()
