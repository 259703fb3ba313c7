"""A run of `label` on Ray, from the paths that the user gave to the result."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout

from jevify.core.errors import InputError, JevifyError
from jevify.core.progress import Progress
from jevify.jobs.labelling.job import Recipes
from jevify.jobs.labelling.on_ray import CorpusJob
from jevify.jobs.labelling.plan import LabelOptions, Plan, check_not_read
from jevify.jobs.labelling.ray_scan import CorpusPlan
from jevify.jobs.labelling.result import Labelling
from jevify.jobs.labelling.review import review_paths
from jevify.pipeline.cluster.connecting import connected
from jevify.pipeline.cluster.nodes import check_nodes, key_variables
from jevify.pipeline.cluster.pool import each_in_a_task
from jevify.pipeline.settings import SessionSettings
from jevify.recipe.schema import Recipe
from jevify.tables.grid import Knows
from jevify.tables.locations import Location
from jevify.tables.parts import TableFile
from jevify.tables.remote_files import find_files
from jevify.tables.table import Table
from jevify.tables.writing import Output, parts_folder
from jevify.tables.writing.parquet import shared_schema
from jevify.tables.writing.parts_folder import PartsFolder


@dataclass(frozen=True)
class CorpusPaths:
    """Where a run reads and writes. Make one with `checked`."""

    given: list[Location]
    files: list[Location]
    out: Location
    stores: Location
    review: int | None

    @classmethod
    def checked(
        cls,
        table: Any,
        out: str | os.PathLike[str] | None,
        store: str | os.PathLike[str] | None,
        review: int | None,
        also_read: Sequence[Path],
        gold: Path | None,
        progress: Progress,
    ) -> "CorpusPaths":
        names = table if isinstance(table, list | tuple) else [table]
        if not (names and all(isinstance(one, str | os.PathLike) for one in names)):
            raise InputError("`ray` reads files. Drop it, or map jevify.Labeller over a Dataset.")
        if out is None:
            raise InputError("Name the file to write as `out`.")
        given, target = list(map(Location.of, names)), Location.of(out)
        stores = Location.of(store) if store else target.beside(".answers")
        paths = cls(given, find_files(given, progress.warn, progress.warn), target, stores, review)
        paths._check(also_read, gold)
        return paths

    @property
    def writes_parts(self) -> bool:
        return self.out.name.lower().endswith(".parquet")

    def _check(self, also_read: Sequence[Path], gold: Path | None) -> None:
        out, read = self.out, [*self.given, *map(Location.of, also_read)]
        if out.uri and (self.review or not self.writes_parts):
            raise InputError(f"To write to {out}, end `out` in .parquet, and leave out `review`.")
        if self.stores.is_file:
            raise InputError(f"With `ray`, `store` is a folder, and {self.stores} is a file.")
        for written, others in ((out, [*read, self.stores]), (self.stores, read)):
            for other in [*others, Location.of(gold)] if gold else others:
                if written.is_within(other) or other.is_within(written):
                    raise InputError(
                        f"Writing {written} would change {other}. Choose another `out` or `store`."
                    )
        if self.review:
            check_not_read(review_paths(Path(out.path)), [Path(one.path) for one in read])
        if self.writes_parts:
            parts_folder.check_replaceable(out)
        else:
            Output(Path(out.path), Table([]))


def label_on_ray(
    address: str,
    actors: int | None,
    paths: CorpusPaths,
    knows: Knows,
    chosen: LabelOptions,
    recipes: Sequence[Recipe],
    open_recipes: Callable[[Plan], tuple[Recipes, Sequence[SessionSettings]]],
    progress: Progress,
) -> Labelling:
    variables = [name for recipe in recipes for name in key_variables(recipe)]
    with connected(address), _holding(paths.stores, paths.out.beside(".answers")):
        with _marked(paths) as marks:
            check_nodes(variables, [*paths.given, *marks])
        files = each_in_a_task(partial(TableFile.open, knows=knows), paths.files)
        table = Table([file.source() for file in files])
        output = None if paths.writes_parts else Output(Path(paths.out.path), table)
        # These need each row's numbers together, and the others only their sums.
        by_row = bool(output or recipes[1:] or chosen.gold or paths.review)
        plan = CorpusPlan(table, files, output, chosen, progress, by_row=by_row)
        folder = _parts_folder(paths.out, plan, progress) if paths.writes_parts else None
        opened, settings = open_recipes(plan)
        job = CorpusJob(plan, opened, paths.stores, folder, actors, progress)
        try:
            return job.run(settings, paths.review)
        except (KeyboardInterrupt, JevifyError):
            progress.say(
                f"The run stopped early, and no table was written. {paths.stores} keeps every "
                "answer up to the last good check. Run it again to ask the rest."
            )
            raise


def _parts_folder(out: Location, plan: CorpusPlan, progress: Progress) -> PartsFolder:
    schema = shared = shared_schema([file.saved for file in plan.files])
    if shared is None:
        types = each_in_a_task(parts_folder.column_types, plan.files)
        schema = parts_folder.joined_schema(types, progress.warn)
    return PartsFolder(out, schema, shared is not None, f"{next(iter(plan.questions))}_row")


@contextmanager
def _holding(*folders: Location) -> Iterator[None]:
    """The stores, and the usual place of the output's, which stands for the output itself."""
    with ExitStack() as stack:
        for stores in {str(one): one for one in folders if not one.uri}.values():
            with stores.reporting("written"):
                try:
                    stack.enter_context(FileLock((stores / ".lock").path, blocking=False))
                except Timeout:
                    raise InputError(
                        f"Another run is writing to {stores}. Wait for it, or choose another "
                        "`out` and `store`."
                    ) from None
        yield


@contextmanager
def _marked(paths: CorpusPaths) -> Iterator[list[Location]]:
    """A node may have a folder of the same name that is another. It lacks a file made just now."""
    folders = [paths.stores]
    if paths.writes_parts:
        folders.append(parts_folder.unfinished(paths.out))
        folders[-1].delete()
    marks = [folder / f".jevify-{uuid4().hex}" for folder in folders]
    try:
        for mark in marks:
            mark.write(b"")
        yield marks
    finally:
        for mark in marks:
            mark.delete()
