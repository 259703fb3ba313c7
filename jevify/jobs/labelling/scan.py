"""One pass over the table before anything is asked, so that a fault in it costs nothing."""

import hashlib
import json
from array import array
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

from jevify.core.errors import InputError
from jevify.jobs.labelling.answers import Failure
from jevify.jobs.labelling.gold import GoldReader
from jevify.jobs.labelling.shown import ShownColumns, Subject
from jevify.suites.items import hash_image
from jevify.tables.source import TableRow, TableSource, listed
from jevify.tables.table import Table


class Digests:
    """Of what a row is about. An image counts by its bytes, and its file is hashed once."""

    def __init__(self) -> None:
        self._hash_file = cache(hash_image)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Digests, ()  # Another process hashes its own files.

    def of(self, subject: Subject) -> bytes:
        images = [
            self._hash_file(one) if isinstance(one, Path) else hash_image(one)
            for one in subject.images
        ]
        return digest_of(subject.state, images, subject.pair)


class TableScan:
    """Which rows can be asked, which repeat one another, and their golds."""

    def __init__(
        self,
        table: Table,
        shown: ShownColumns,
        golds: Mapping[str, GoldReader],
        check: Callable[[TableSource, TableRow], None],
    ) -> None:
        self.digests = Digests()
        self.unasked: dict[int, Failure] = {}
        self.golds: dict[str, dict[int, int]] = {id: {} for id in golds}
        self.subjects = array("Q")  # equal for rows that are about the same
        self.most_images: tuple[Path | bytes, ...] = ()
        for place, (source, row) in enumerate(table.rows()):
            check(source, row)
            self.subjects.append(self._note(place, shown.subject(source, row)))
            for id, reader in golds.items():
                if place not in self.unasked and (gold := reader.read(source, row)) is not None:
                    self.golds[id][place] = gold
        self.rows = len(self.subjects)
        self.askable = array("L", (at for at in range(self.rows) if at not in self.unasked))

    def nothing_to_ask(self, shown: ShownColumns) -> InputError:
        worst = max(self.unasked.values(), key=lambda one: one.exit_code, default=None)
        return InputError(
            f"{shown.table.name} has no row to ask about in {listed(shown.names)}. "
            + (worst.message if worst and worst.exit_code else "Choose others with `columns`.")
        )

    def keys(self) -> dict[int, str]:
        """A name for each askable row that survives sorting, and rows being added."""
        seen: Counter[int] = Counter()
        keys = {}
        for place in self.askable:
            seen[subject := self.subjects[place]] += 1
            keys[place] = f"{subject:016x}.{seen[subject]}"
        return keys

    def draw(self, count: int, purpose: str, seed: int) -> list[int]:
        """A random sample, in random order. After rows are added, most of it is drawn again."""
        keys = self.keys()
        return sorted(keys, key=lambda place: digest_of(purpose, seed, keys[place]))[:count]

    def _note(self, place: int, subject: Subject | Failure) -> int:
        if isinstance(subject, Subject):
            try:
                digest = self.digests.of(subject)
            except InputError as error:
                subject = Failure(f"Not asked: {error}", error.exit_code)
            else:
                self.most_images = max(self.most_images, subject.images, key=len)
                return int.from_bytes(digest[:8])
        self.unasked[place] = subject
        return 0


def digest_of(*parts: object) -> bytes:
    """The store's keys are made of these, so a change here is a new version of its format."""
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=16).digest()
