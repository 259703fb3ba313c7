"""A suite that tasks read, and whose items stay on the nodes. The driver keeps their ids."""

from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain, groupby
from pathlib import Path
from typing import Any, cast

from jevify.core.questions import Option
from jevify.pipeline.cluster.pool import each_in_a_task, fetch, stored_by_tasks
from jevify.suites import Item, Suite
from jevify.suites.building import SuiteBuilder
from jevify.suites.parsed_file import ParsedFile
from jevify.suites.selection import RemoteItems
from jevify.suites.settings import SuiteSettings
from jevify.tables.locations import Location
from jevify.tables.remote_files import open_table_file

_ROWS_A_BLOCK = 1000


@dataclass(frozen=True)
class _Block:
    """Those of a stored list of rows that lie at `places`."""

    rows: Any  # Ray's reference
    places: Sequence[int]
    ids: Sequence[str]
    file: str

    def items(self) -> Iterator[Item]:
        rows = fetch(self.rows)
        for place, id in zip(self.places, self.ids, strict=True):
            yield rows[place].as_item(id, self.file)

    def take(self, wanted: Sequence[int]) -> "_Block":
        if len(wanted) == len(self.ids) and wanted == sorted(wanted):
            return self
        places, ids = [self.places[at] for at in wanted], [self.ids[at] for at in wanted]
        return replace(self, places=places, ids=ids)


class StoredItems(RemoteItems):
    """Items in Ray's object store, which spills to the nodes' disks."""

    def __init__(self, blocks: Iterable[_Block]) -> None:
        self._blocks = [block for block in blocks if block.ids]
        self._starts = [0, *accumulate(len(block.ids) for block in self._blocks)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Item]:
        return chain.from_iterable(block.items() for block in self._blocks)

    def __getitem__(self, at: Any) -> Any:
        places = range(len(self))[at]
        return self.take(places) if isinstance(at, slice) else next(iter(self.take([places])))

    def take(self, places: Iterable[int]) -> "StoredItems":
        return StoredItems(
            self._blocks[at].take([place - self._starts[at] for place in own])
            for at, own in groupby(places, lambda place: bisect_right(self._starts, place) - 1)
        )


class SuiteOnRay:
    """As a `ParsedSuite` of the files under these names, but one that builds `StoredItems`."""

    def __init__(
        self, named: Mapping[Location, Path], settings: SuiteSettings, left_out: Sequence[str]
    ) -> None:
        self._named, self._settings, self._left_out = named, settings, left_out
        each = each_in_a_task(partial(_first_look, settings), list(named))
        self.answers = sum((answers for answers, _ in each), Counter[str]())
        self.state_columns = each[0][1]

    def build(self, answers: Counter[str]) -> Suite:
        paths = list(self._named.values())
        builder, summaries, blocks = SuiteBuilder(self._settings, paths, answers), [], []
        work = partial(_summary_and_rows, self._settings, builder.classes)
        for path, stored in zip(paths, stored_by_tasks(work, list(self._named)), strict=True):
            summary = fetch(next(stored))
            summaries.append(summary := replace(summary, source=replace(summary.source, path=path)))
            for reference in stored:
                rows = fetch(reference)
                places = array("H", (place for place, row in enumerate(rows) if not row.fault))
                ids = [item.id for item in builder.items(rows, summary)]
                blocks.append(_Block(reference, places, ids, builder.file_name(summary)))
        suite = builder.suite(summaries, cast(tuple[Item, ...], StoredItems(blocks)))
        warnings, omissions = (
            (*self._left_out, *suite.warnings),
            (*self._left_out, *suite.omissions),
        )
        return replace(suite, warnings=warnings, omissions=omissions)


def _parsed(settings: SuiteSettings, file: Location) -> ParsedFile:
    return ParsedFile.read(open_table_file(file, settings.knows, settings.encoding), settings)


def _first_look(settings: SuiteSettings, file: Location) -> tuple[Counter[str], Sequence[str]]:
    parsed = _parsed(settings, file)
    return parsed.class_answers, parsed.state_columns


def _summary_and_rows(
    settings: SuiteSettings, classes: tuple[Option, ...], file: Location
) -> Iterator[Any]:
    parsed = _parsed(settings, file)
    yield parsed.settle(classes)
    for at in range(0, len(parsed.rows), _ROWS_A_BLOCK):
        yield parsed.rows[at : at + _ROWS_A_BLOCK]
