"""A suite that tasks read, and whose items stay on the nodes. The driver keeps their ids."""

from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain, groupby
from pathlib import Path
from typing import Any

from jevify.core.questions import Option, Question
from jevify.distributed.corpus import open_table_file
from jevify.distributed.locations import Location
from jevify.distributed.pool import each_in_a_task, fetch, stored_by_tasks
from jevify.suites import Item, Suite
from jevify.suites.building import SuiteBuilder, as_item
from jevify.suites.drafted_file import DraftedFile
from jevify.suites.selection import ItemsElsewhere
from jevify.suites.settings import SuiteSettings

_DRAFTS_A_BLOCK = 1000


@dataclass(frozen=True)
class _Block:
    """Those of a stored list of drafts that lie at `places`."""

    drafts: Any  # Ray's reference
    places: Sequence[int]
    ids: Sequence[str]
    file: str
    prompt: Question | None

    def items(self) -> Iterator[Item]:
        drafts = fetch(self.drafts)
        for place, id in zip(self.places, self.ids, strict=True):
            yield as_item(drafts[place], id, self.file, self.prompt)

    def take(self, wanted: Sequence[int]) -> "_Block":
        if len(wanted) == len(self.ids) and wanted == sorted(wanted):
            return self
        places, ids = [self.places[at] for at in wanted], [self.ids[at] for at in wanted]
        return replace(self, places=places, ids=ids)


class StoredItems(ItemsElsewhere):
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


def read_on_ray(files: Sequence[Location], settings: SuiteSettings) -> tuple[Suite, StoredItems]:
    """What `load_suite` says of the files, and apart from that, their items."""
    answers = sum(each_in_a_task(partial(_class_answers, settings), files), Counter[str]())
    builder = SuiteBuilder(settings, [Path(str(file)) for file in files], answers)
    summaries, blocks = [], []
    for stored in stored_by_tasks(partial(_settled, settings, builder.classes), files):
        summaries.append(summary := fetch(next(stored)))
        for reference in stored:
            drafts = fetch(reference)
            places = [place for place, draft in enumerate(drafts) if not draft.fault]
            ids = [item.id for item in builder.items(drafts, summary)]
            name = builder.file_name(summary)
            blocks.append(_Block(reference, array("H", places), ids, name, settings.prompt))
    return builder.suite(summaries), StoredItems(blocks)


def _drafted(settings: SuiteSettings, file: Location) -> DraftedFile:
    return DraftedFile.read(open_table_file(file, settings.knows), settings)


def _class_answers(settings: SuiteSettings, file: Location) -> Counter[str]:
    return Counter(_drafted(settings, file).class_answers())


def _settled(settings: SuiteSettings, classes: tuple[Option, ...], file: Location) -> Iterator[Any]:
    """The file's summary, and then its drafts in blocks."""
    drafted = _drafted(settings, file)
    yield drafted.settle(classes)
    for at in range(0, len(drafted.drafts), _DRAFTS_A_BLOCK):
        yield drafted.drafts[at : at + _DRAFTS_A_BLOCK]
