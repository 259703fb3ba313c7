"""`eval` on Ray: actors ask parts of the suite, and the driver keeps the run's one journal.

The items stay in Ray's object store. They pass through the driver a thousand at a time, to be named
and hashed, and the driver keeps only each item's id, options and numbers. It holds whole items with
`nearest`, with `pack`, with examples for a prompt file, and without `out`. It also reads by itself
the formats that cannot be streamed, such as workbooks.
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

from jevify.core.errors import InputError, JevifyError
from jevify.core.flags import flag
from jevify.core.images import Image
from jevify.core.progress import Advance
from jevify.pipeline.cluster.executor import Cluster
from jevify.pipeline.cluster.suites import StoredItems, SuiteOnRay
from jevify.pipeline.inputs import RunnerSettings
from jevify.pipeline.runner import Runner
from jevify.pipeline.stores.run_folder import ResultStore
from jevify.runs import Result, RunFolder
from jevify.runs.exchanges import Exchange
from jevify.runs.thumbnails import THUMBNAIL_EDGE, make_thumbnail
from jevify.session.run import MUCH_PATIENCE, by_state
from jevify.suites import Item
from jevify.suites.settings import SuiteSettings
from jevify.tables.locations import Location, is_address
from jevify.tables.remote_files import find_files, is_streamed

_ITEMS_A_PART = 500  # for each replica, since every part costs each some checks
_PARTS_A_TASK = 20


class _AskedPart(NamedTuple):
    """What a check has verified, also where a failure then ended the part."""

    results: list[Result]
    exchanges: list[Exchange | None]
    thumbnails: dict[str, bytes]
    stop: JevifyError | None = None

    def append(self, results: list[Result], exchanges: list[Exchange | None]) -> None:
        self.results.extend(results)
        self.exchanges.extend(exchanges)


def parse_on_ray(
    cluster: Cluster, suite: Any, settings: SuiteSettings, out: Path
) -> SuiteOnRay | None:
    """None where the suite is of a kind that only the driver can read."""
    if is_address(out):
        raise InputError(
            f"A run's folder must be on a disk, and {out} is a URL. Give {flag('out')} a path."
        )
    names = suite if isinstance(suite, list | tuple) else [suite]
    if not names or settings.sheet or not all(isinstance(n, str | os.PathLike) for n in names):
        return None
    given = list(map(Location.of, names))
    if not (any(one.uri for one in given) or all(map(is_streamed, given))):
        return None
    if folder := next(filter(Location.of(out).is_within, given), None):
        raise InputError(
            f"{out} is inside {folder}, so the run's own files would be read as a part of the "
            f"suite. Choose another {flag('out')}."
        )
    left_out: list[str] = []
    files = find_files(given, left_out.append)
    cluster.join(given)
    typed = dict(zip(given, names, strict=True))
    return SuiteOnRay({file: _as_typed(file, typed) for file in files}, settings, left_out)


def ask_on_ray(
    cluster: Cluster,
    settings: RunnerSettings,
    items: Sequence[Item],
    folder: RunFolder,
    advance: Advance,
) -> None:
    images = {one.parent: one for item in items for one in item.pictures if isinstance(one, Path)}
    cluster.join(list(map(Location.of, images.values())))
    a_part = _ITEMS_A_PART * max(len(settings.urls), 1)
    a_task = a_part * _PARTS_A_TASK
    # A state's items are packed together wherever they stand, which takes all at once.
    sources: list[Sequence[Item]] = (
        [items[at : at + a_task] for at in range(0, len(items), a_task)]
        if isinstance(items, StoredItems) and settings.method != "packed"
        else list(_parts(a_task, items))
    )
    work = partial(_ask_part, set(folder.failed), bool(folder.finished))
    parts = cluster.ask(settings, work, sources, partial(_parts, a_part), ceil(len(items) / a_part))
    for results, exchanges, thumbnails, stop in parts:
        for name, data in thumbnails.items():
            folder.keep_thumbnail(name, data)
        folder.append(results, exchanges)
        for result in results:
            advance(result.correct)
        if stop:
            raise stop


def _ask_part(
    failed: Collection[str], has_answers: bool, runner: Runner, items: list[Item]
) -> _AskedPart:
    part = _AskedPart([], [], {})

    def thumbnail(image: Image) -> str:
        name, data = make_thumbnail(image.pixels(THUMBNAIL_EDGE))
        part.thumbnails[name] = data
        return name

    if has_answers:
        runner.patience = MUCH_PATIENCE
    store, images = ResultStore(part.append, failed), any(item.pictures for item in items)
    try:
        runner.run(store, by_state(items), lambda _: None, images=images, thumbnail=thumbnail)
    except JevifyError as error:
        return part._replace(stop=error)
    return part


def _as_typed(file: Location, given: Mapping[Location, Any]) -> Path:
    """A run names its files as the user did, so that it is the same wherever it is mounted."""
    above = (replace(file, path=path.as_posix()) for path in Path(file.path).parents)
    folder = next(one for one in (file, *above) if one in given)
    return Path(str(file) if file.uri else f"{given[folder]}{file.path[len(folder.path) :]}")


def _parts(size: int, items: Sequence[Item]) -> Iterator[list[Item]]:
    """A state's items stay together."""
    part: list[Item] = []
    for group in by_state(items):
        part += group
        if len(part) >= size:
            yield part
            part = []
    if part:
        yield part
