"""A person's checks, and the samples that were drawn for them: more tables in `label`'s store.

`checks` holds the answers, `draws` the samples, and `populations` the keys of the rows that each
sample was drawn from. `checks_format` holds their version. On Ray, these tables are in `checks.db`,
among the parts' stores.
"""

import os
import sqlite3
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from jevify.core import keys
from jevify.core.errors import InputError
from jevify.core.privacy import restrict
from jevify.pipeline.stores.readings import SECONDS_OF_PATIENCE, reporting_faults

VERSION = 1

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS checks_format AS SELECT {VERSION} AS version;
CREATE TABLE IF NOT EXISTS checks (
    question TEXT, subject TEXT, row TEXT, gold TEXT, file BLOB, PRIMARY KEY (question, subject)
);
CREATE TABLE IF NOT EXISTS populations (digest TEXT PRIMARY KEY, rows BLOB);
CREATE TABLE IF NOT EXISTS draws (
    sheet TEXT, question TEXT, population TEXT, rows TEXT, listed TEXT, filled INTEGER,
    UNIQUE (sheet, question, population, rows)
);
COMMIT;
"""
# Each run that finds no sheet filled in draws another. Only the latest few can still come back.
_FORGET_OLD_SHEETS = """
DELETE FROM draws WHERE NOT filled AND listed != '' AND sheet NOT IN (
    SELECT sheet FROM draws GROUP BY sheet ORDER BY max(rowid) DESC LIMIT 10
)
"""


class Check(NamedTuple):
    """What a person said about a row. It holds for every row with the same text."""

    row: str  # its key
    gold: str  # an option's name
    file: Path  # where they said it


@dataclass(frozen=True, eq=False)
class Population:
    """The keys of the rows that a sample was drawn from."""

    rows: Collection[str]

    @cached_property
    def digest(self) -> str:
        return keys.of_population(self.rows)


@dataclass(eq=False)
class Draw:
    """A random sample for one question, in the random order in which a sheet shows it."""

    question: str
    population: Population
    rows: list[str]
    listed: set[str]  # those that needed a person
    filled: int = 0  # how many of the rows lead down to the last one that a person filled in
    sheet: str = ""

    @property
    def is_begun(self) -> bool:
        return bool(self.filled) or not self.listed


@dataclass
class CheckStore:
    """Read whole, and changed in memory until it is saved. Questions go by their digests."""

    checks: dict[str, dict[str, Check]] = field(default_factory=dict)  # by question and subject
    draws: list[Draw] = field(default_factory=list)
    _saved: object = None

    @classmethod
    def load(cls, path: Path | None, name: object = None) -> Self:
        store = cls()
        if path and os.path.isfile(path):  # noqa: PTH113 (never raises)
            with (
                reporting_faults(name or path),
                closing(sqlite3.connect(path, SECONDS_OF_PATIENCE)) as db,
            ):
                store._read(db, name or path)
        store._saved = store._content()
        return store

    @property
    def has_changed(self) -> bool:
        return self._content() != self._saved

    def save(self, path: Path) -> None:
        """What another run has added meanwhile stays."""
        checks = (
            (question, subject, one.row, one.gold, os.fsencode(one.file))
            for question, own in self.checks.items()
            for subject, one in own.items()
        )
        with reporting_faults(path):
            restrict(path)
            with closing(sqlite3.connect(path, SECONDS_OF_PATIENCE)) as db, db:
                db.executescript(_SCHEMA)
                db.executemany("INSERT OR REPLACE INTO checks VALUES (?, ?, ?, ?, ?)", checks)
                for draw in self.draws:
                    _save_draw(db, draw)
                db.execute(_FORGET_OLD_SHEETS)
                db.execute(
                    "DELETE FROM populations WHERE digest NOT IN (SELECT population FROM draws)"
                )
        self._saved = self._content()

    def _content(self) -> object:
        checks = {question: dict(own) for question, own in self.checks.items() if own}
        return checks, [(draw, draw.filled) for draw in self.draws]

    def _read(self, db: sqlite3.Connection, name: object) -> None:
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'checks_format'").fetchone():
            return
        if (version := db.execute("SELECT version FROM checks_format").fetchone()[0]) > VERSION:
            raise InputError(
                f"The checks in {name} are in format version {version}, and this jevify reads "
                f"version {VERSION}. Upgrade jevify."
            )
        for question, subject, row, gold, file in db.execute("SELECT * FROM checks"):
            self.checks.setdefault(question, {})[subject] = Check(
                row, gold, Path(os.fsdecode(file))
            )
        populations = {
            digest: Population(rows.split())
            for digest, rows in db.execute("SELECT * FROM populations")
        }
        for sheet, question, digest, rows, listed, filled in db.execute(
            "SELECT * FROM draws ORDER BY rowid"
        ):
            population, listed = populations[digest], set(listed.split())
            self.draws.append(Draw(question, population, rows.split(), listed, filled, sheet))


def _save_draw(db: sqlite3.Connection, draw: Draw) -> None:
    population = draw.population
    db.execute(
        "INSERT OR IGNORE INTO populations VALUES (?, ?)",
        [population.digest, " ".join(population.rows)],
    )
    rows, listed = " ".join(draw.rows), " ".join(sorted(draw.listed))
    db.execute(
        "INSERT INTO draws VALUES (?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (sheet, question, population, rows) "
        "DO UPDATE SET filled = max(filled, excluded.filled)",
        [draw.sheet, draw.question, population.digest, rows, listed, draw.filled],
    )
