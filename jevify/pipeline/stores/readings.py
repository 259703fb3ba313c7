"""`label`'s store: readouts in SQLite, by model and by what was asked. It holds no row's text.

The format's version is the file's `user_version`. Earlier versions have the same tables, and keep
the labels and examples that they began with.

- `models` has each model's `identity` and `canaries`.
- `readings` has the `model`, the key `asked`, and a `reading` in JSON. That holds `p`, `letters`
  and `mass`, with the bounds `low` and `high` where they differ from `p`. For a failure it holds
  `failed`, an exit code. Readings are stored before any tuning.
- `outputs` may hold the `digest` of an output's `name`. It is only read.

`checks.py` describes the tables that hold a person's work.
"""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from jevify.core.errors import InputError, JevifyError
from jevify.core.files import Warn, os_reason
from jevify.core.flags import flag
from jevify.core.privacy import restrict
from jevify.pipeline.planning import PlannedItem, Reply
from jevify.pipeline.runner import FAILED_BEFORE
from jevify.reading.adjusting import Readout
from jevify.reading.estimate import Estimate
from jevify.recipe.weights import flattened, too_noisy_to_tell
from jevify.session import Session

VERSION = 3  # All have the same tables. It is the `LABELS_VERSION` that the store was begun with.

_APPLICATION = int.from_bytes(b"jvfy")
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS models (id INTEGER PRIMARY KEY, identity TEXT, canaries TEXT);
CREATE TABLE IF NOT EXISTS readings (
    model INTEGER, asked BLOB, reading TEXT, PRIMARY KEY (model, asked)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS outputs (name BLOB PRIMARY KEY, digest TEXT);
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {{version}};
COMMIT;
"""
SECONDS_OF_PATIENCE = 60  # with another run that is writing to it


class ReadingStore:
    """The session's model's part of a file. With no path, it lasts as long as this process."""

    def __init__(
        self,
        path: Path | None,
        session: Session,
        warn: Warn,
        *,
        read_only: bool = False,
        name: object = None,
    ) -> None:
        """`name` is what messages call it, if that is not its path."""
        self._name = name or path
        is_on_disk = path is not None and (os.path.exists(path) or not read_only)  # noqa: PTH110
        with reporting_faults(self._name):
            if path and is_on_disk:
                path.parent.mkdir(parents=True, exist_ok=True)
                if not read_only:
                    restrict(path)
            # The event loop has a thread of its own, and the caller's waits while that one works.
            self._db = sqlite3.connect(
                path if path and is_on_disk else "", SECONDS_OF_PATIENCE, check_same_thread=False
            )
        try:
            self._check_format(session.setups.labels_version)
            self._model = self._find_model(session, warn, read_only)
        except InputError:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    def find(self, batch: Sequence[PlannedItem]) -> dict[bytes, Reply]:
        query, found = "SELECT reading FROM readings WHERE model = ? AND asked = ?", {}
        with reporting_faults(self._name), self._db:
            self._db.execute("BEGIN")  # One lock for all, not one each.
            for key in {request.key for one in batch for request in one.requests.values()}:
                if row := self._db.execute(query, (self._model, key)).fetchone():
                    found[key] = _decoded(row[0])
        return found

    def keep(self, verified: Sequence[PlannedItem]) -> None:
        """All of them or none. A failure never replaces what another run has read meanwhile."""
        upsert = (
            "INSERT INTO readings VALUES (?, ?, ?) ON CONFLICT (model, asked) DO UPDATE "
            """SET reading = excluded.reading WHERE reading LIKE '{"failed"%'"""
        )
        replies = {key: reply for planned in verified for key, reply in planned.replies.items()}
        rows = ((self._model, key, _encoded(reply.outcome)) for key, reply in replies.items())
        with reporting_faults(self._name), self._db:
            self._db.executemany(upsert, rows)

    def digest_of_output(self, name: str) -> str | None:
        """Of the file of this name, if a release that noted its outputs here wrote it."""
        with reporting_faults(self._name):
            query = "SELECT digest FROM outputs WHERE name = ?"
            return next((row[0] for row in self._db.execute(query, [os.fsencode(name)])), None)

    def _find_model(self, session: Session, warn: Warn, read_only: bool) -> int:
        """The number for these settings and weights, whatever their address and tuning."""
        identity = json.dumps(session.recipe.identity(), sort_keys=True)
        canaries, likeness = json.dumps(session.record.canaries), {}
        with reporting_faults(self._name), self._db:
            alike = "SELECT id, canaries FROM models WHERE identity = ? ORDER BY id"
            for id, theirs in self._db.execute(alike, [identity]).fetchall():
                likeness[session.record.weights.compare(flattened(json.loads(theirs)))] = int(id)
            if "unknown" in likeness and session.same_model:
                if not read_only:
                    self._merge(likeness["unknown"], likeness.get("same"), canaries)
                return likeness["unknown"]
            if "same" in likeness:
                return likeness["same"]
            if "unknown" in likeness:
                warn(f"Answers from an earlier probe are not reused. {too_noisy_to_tell()}")
            if read_only:
                return 0
            added = "INSERT INTO models VALUES (NULL, ?, ?)"
            return self._db.execute(added, [identity, canaries]).lastrowid or 0

    def _merge(self, earlier: int, present: int | None, canaries: str) -> None:
        """The user's word that two probes saw one model holds for later runs too."""
        moved = "UPDATE OR REPLACE readings SET model = ? WHERE model = ?"
        self._db.execute(moved, [earlier, present])
        self._db.execute("DELETE FROM models WHERE id = ?", [present])
        self._db.execute("UPDATE models SET canaries = ? WHERE id = ?", [canaries, earlier])

    def _check_format(self, if_new: int) -> None:
        with reporting_faults(self._name):
            application, version, pages = (
                self._db.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version", "page_count")
            )
            if not pages:
                self._db.executescript(_SCHEMA.format(version=if_new))
            elif application != _APPLICATION:
                raise InputError(
                    f"{self._name} is another program's database. Choose another {flag('store')}."
                )
            elif version > VERSION:
                raise InputError(
                    f"{self._name} is in format version {version}, and this jevify reads version "
                    f"{VERSION}. Upgrade jevify."
                )


@contextmanager
def reporting_faults(name: object) -> Iterator[None]:
    try:
        yield
    except (sqlite3.OperationalError, OSError) as error:
        raise InputError(
            f"{name} cannot be written: {os_reason(error)}. The answers in it are kept. Free "
            f"some disk space or choose another {flag('store')}, then run the same job again."
        ) from None
    except (sqlite3.DatabaseError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{name} is damaged, or holds no answers ({error}). Choose another "
            f"{flag('store')}, or delete it to start again."
        ) from None


def labels_version_of(path: Path | None) -> int:
    """The rule by which a store was begun. What is wrong with one is said when it is opened."""
    if path is None:
        return VERSION
    address = f"{path.absolute().as_uri()}?mode=rw"
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(address, SECONDS_OF_PATIENCE, uri=True)) as db,
    ):
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if 0 < version < VERSION:
            return int(version)
    return VERSION


def _encoded(outcome: Readout | JevifyError) -> str:
    if isinstance(outcome, JevifyError):
        # A server's words may quote the row, and the next run gets its own.
        return json.dumps({"failed": outcome.exit_code})
    values, low, high = outcome.estimate.probabilities, outcome.estimate.low, outcome.estimate.high
    data = {"p": values, "letters": outcome.labels == "letters", "mass": outcome.label_mass}
    bounds = {} if low == high == values else {"low": low, "high": high}
    return json.dumps(data | bounds, separators=(",", ":"))


def _decoded(text: str) -> Reply:
    data = json.loads(text)
    if "failed" in data:
        return FAILED_BEFORE
    values = tuple(data["p"])
    estimate = Estimate(values, tuple(data.get("low", values)), tuple(data.get("high", values)))
    return Reply(Readout(estimate, "letters" if data["letters"] else "words", data["mass"]))
