"""What was read, kept in SQLite by what was asked and of which model. It holds no row's text."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from jevify.core.errors import InputError
from jevify.core.files import os_reason
from jevify.jobs.labelling.answers import Failure
from jevify.reading.estimate import Estimate
from jevify.recipe.schema import Recipe

VERSION = 1

_APPLICATION = int.from_bytes(b"jvfy")
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS models (id INTEGER PRIMARY KEY, identity TEXT, canaries TEXT);
CREATE TABLE IF NOT EXISTS readings (
    model INTEGER, asked BLOB, reading TEXT, PRIMARY KEY (model, asked)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS outputs (name BLOB PRIMARY KEY, digest TEXT);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {VERSION};
COMMIT;
"""
_SECONDS_OF_PATIENCE = 60  # with another run that is writing to it


class StoredReading(NamedTuple):
    """One order of one question's options, before any tuning."""

    estimate: Estimate
    by_letters: bool
    label_mass: float | None


class Store:
    """With no path, it lasts as long as this process."""

    def __init__(self, path: Path | None, *, read_only: bool = False) -> None:
        self._path = path
        self._read_only = read_only
        is_on_disk = path is not None and (os.path.exists(path) or not read_only)  # noqa: PTH110
        with self._guarded():
            if path and is_on_disk:
                path.parent.mkdir(parents=True, exist_ok=True)
            # The event loop has a thread of its own, and the caller's waits while that one works.
            self._db = sqlite3.connect(
                path if path and is_on_disk else "", _SECONDS_OF_PATIENCE, check_same_thread=False
            )
        try:
            self._check_format()
        except InputError:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    def model(self, recipe: Recipe) -> int:
        """The number for these settings and weights, whatever their address and tuning."""
        identity, record = json.dumps(recipe.identity(), sort_keys=True), recipe.proven()
        with self._guarded(), self._db:
            alike = "SELECT id, canaries FROM models WHERE identity = ? ORDER BY id DESC"
            for id, canaries in self._db.execute(alike, [identity]).fetchall():
                if record.has_the_weights_of(json.loads(canaries)):
                    return int(id)
            if self._read_only:
                return 0
            added = "INSERT INTO models VALUES (NULL, ?, ?)"
            return self._db.execute(added, [identity, json.dumps(record.canaries)]).lastrowid or 0

    def find(self, model: int, keys: Iterable[bytes]) -> dict[bytes, StoredReading | Failure]:
        query, found = "SELECT reading FROM readings WHERE model = ? AND asked = ?", {}
        with self._guarded(), self._db:
            self._db.execute("BEGIN")  # One lock for all, not one each.
            for key in keys:
                if row := self._db.execute(query, (model, key)).fetchone():
                    found[key] = _decoded(row[0])
        return found

    def keep(self, model: int, entries: Iterable[tuple[bytes, StoredReading | Failure]]) -> None:
        """All of them or none. A failure never replaces what another run has read meanwhile."""
        upsert = (
            "INSERT INTO readings VALUES (?, ?, ?) ON CONFLICT (model, asked) DO UPDATE "
            """SET reading = excluded.reading WHERE reading LIKE '{"failed"%'"""
        )
        with self._guarded(), self._db:
            self._db.executemany(upsert, ((model, key, _encoded(one)) for key, one in entries))

    def digest_of_output(self, name: str) -> str | None:
        """Of the file of this name, as it was last written."""
        with self._guarded():
            query = "SELECT digest FROM outputs WHERE name = ?"
            return next((row[0] for row in self._db.execute(query, [os.fsencode(name)])), None)

    def _check_format(self) -> None:
        with self._guarded():
            application, version, pages = (
                self._db.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version", "page_count")
            )
            if not pages:
                self._db.executescript(_SCHEMA)
            elif application != _APPLICATION:
                raise InputError(f"{self._path} is another program's. Choose another `store`.")
            elif version > VERSION:
                raise InputError(
                    f"{self._path} is in format version {version}, and this jevify reads version "
                    f"{VERSION}. Upgrade jevify."
                )

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise InputError(
                f"{self._path} cannot be written: {os_reason(error)}. What it holds is kept: "
                "make room or choose another `store`, then run the same job again."
            ) from None
        except (sqlite3.DatabaseError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self._path} is damaged, or holds no answers ({error}). Choose another `store`, "
                "or delete it to ask everything again."
            ) from None


def _encoded(entry: StoredReading | Failure) -> str:
    if isinstance(entry, Failure):
        # A server's words may quote the row, and the next run gets its own.
        return json.dumps({"failed": entry.exit_code})
    values, low, high = entry.estimate.probabilities, entry.estimate.low, entry.estimate.high
    data = {"p": values, "letters": entry.by_letters, "mass": entry.label_mass}
    bounds = {} if low == high == values else {"low": low, "high": high}
    return json.dumps(data | bounds, separators=(",", ":"))


def _decoded(text: str) -> StoredReading | Failure:
    data = json.loads(text)
    if "failed" in data:
        return Failure("", data["failed"])
    values = tuple(data["p"])
    estimate = Estimate(values, tuple(data.get("low", values)), tuple(data.get("high", values)))
    return StoredReading(estimate, data["letters"], data["mass"])
