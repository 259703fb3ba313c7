"""`eval` on Ray: actors ask parts of the suite, and the driver keeps the run's one journal."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from math import ceil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from jevify.core import blocking
from jevify.core.errors import InputError, JevifyError
from jevify.core.progress import Advance, Progress
from jevify.core.writing import replace_store
from jevify.jobs.evaluation.job import ItemAsking
from jevify.pipeline.cluster.connecting import connected
from jevify.pipeline.cluster.nodes import check_nodes, key_variables
from jevify.pipeline.cluster.pool import pool_size, spread
from jevify.pipeline.cluster.suites import StoredItems, read_on_ray
from jevify.pipeline.settings import SessionSettings
from jevify.recipe.schema import Recipe
from jevify.runs import Result, RunFolder
from jevify.runs.results import results_in
from jevify.runs.thumbnails import THUMBNAILS_FOLDER
from jevify.session.run import by_state
from jevify.suites import Item, Suite
from jevify.suites.settings import SuiteSettings
from jevify.tables.locations import Location, is_address
from jevify.tables.remote_files import find_files, is_streamed

_ITEMS_A_PART = 500  # for each replica, since every part costs each some checks
_PARTS_A_TASK = 20


class _Asked(NamedTuple):
    """What a check has vouched for, also where a failure then ended the part."""

    results: list[Result]
    thumbnails: dict[str, bytes]
    stop: JevifyError | None


class RayEvaluation:
    """It joins the cluster when it first needs it, and leaves it as `stack` ends."""

    def __init__(
        self, address: str, actors: int | None, recipe: Recipe, progress: Progress, stack: ExitStack
    ) -> None:
        self._actors, self._progress, self._variables = actors, progress, key_variables(recipe)
        self._connect = cache(lambda: stack.enter_context(connected(address)))

    def read(self, suite: Any, settings: SuiteSettings, out: Path) -> Suite | None:
        """None where the suite is of a kind that only the driver can read."""
        if is_address(out):
            raise InputError(f"A run's folder cannot be {out}. Give a disk's path as `out`.")
        names = suite if isinstance(suite, list | tuple) else [suite]
        if not names or settings.sheet or not all(isinstance(n, str | os.PathLike) for n in names):
            return None
        given = list(map(Location.of, names))
        if not (any(one.uri for one in given) or all(map(is_streamed, given))):
            return None
        for folder in filter(Location.of(out).is_within, given):
            raise InputError(f"{out} would be read as a part of {folder}. Choose another `out`.")
        left_out: list[str] = []
        files = find_files(given, self._progress.warn, left_out.append)
        self._connect()
        check_nodes(self._variables, given)
        typed = dict(zip(given, names, strict=True))
        found = read_on_ray({file: _as_typed(file, typed) for file in files}, settings)
        warnings, omissions = (*left_out, *found.warnings), (*left_out, *found.omissions)
        return replace(found, warnings=warnings, omissions=omissions)

    def ask(
        self,
        settings: SessionSettings,
        asking: ItemAsking,
        items: Sequence[Item],
        folder: RunFolder,
        advance: Advance,
    ) -> None:
        self._connect()
        images = {one.parent: one for item in items for one in item.images if isinstance(one, Path)}
        check_nodes(self._variables, list(map(Location.of, images.values())))
        a_part = _ITEMS_A_PART * max(len(settings.urls), 1)
        a_task = a_part * _PARTS_A_TASK
        # A state's items are packed together wherever they stand, which takes all at once.
        sources: list[Sequence[Item]] = (
            [items[at : at + a_task] for at in range(0, len(items), a_task)]
            if isinstance(items, StoredItems) and not asking.pack
            else list(_parts(a_task, items))
        )
        size = pool_size(settings, self._actors, ceil(len(items) / a_part))
        worker = partial(_Worker, settings, asking, bool(folder.finished))
        cut = partial(_parts, a_part)
        for results, thumbnails, stop in spread(sources, cut, worker, size, self._progress):
            for name, data in thumbnails.items():
                replace_store(folder.path / THUMBNAILS_FOLDER / name, [data])
            folder.append(*results)
            for result in results:
                advance(result.correct)
            if stop:
                raise stop


class _Worker:
    def __init__(
        self, settings: SessionSettings, asking: ItemAsking, has_answers: bool, progress: Progress
    ) -> None:
        self._session, self._asking, self._progress = settings.open(progress), asking, progress
        self._has_answers = has_answers

    def __call__(self, items: list[Item]) -> _Asked:
        stop = None
        with TemporaryDirectory() as scratch:
            folder = RunFolder(Path(scratch))
            work = self._asking.ask(
                self._session, items, folder, lambda _: None, self._progress.warn, self._has_answers
            )
            try:
                blocking.wait(work)
            except JevifyError as error:
                stop = error
            self._has_answers |= bool(folder.finished)
            self._progress.warn(*self._session.unchecked_origins())
            thumbnails = folder.path.glob(f"{THUMBNAILS_FOLDER}/*.jpg")
            return _Asked(
                [result for result, _ in results_in(folder.path).read()],
                {path.name: path.read_bytes() for path in thumbnails},
                stop,
            )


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
    yield from [part] * bool(part)
