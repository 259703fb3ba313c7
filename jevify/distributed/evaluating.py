"""`eval` on Ray: actors ask parts of the suite, and the driver keeps the run's one journal."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from jevify.core import blocking
from jevify.core.errors import JevifyError
from jevify.core.files import write_atomically
from jevify.core.progress import Advance, Progress
from jevify.distributed.connecting import connected
from jevify.distributed.locations import Location
from jevify.distributed.nodes import check_nodes, key_variables
from jevify.distributed.pool import pool_size, spread
from jevify.evaluation.job import ItemAsking
from jevify.runs import Result, RunFolder
from jevify.runs.results import results_in
from jevify.runs.thumbnails import THUMBNAILS_FOLDER
from jevify.session.run import by_state
from jevify.session.settings import SessionSettings
from jevify.suites import Item

_ITEMS_A_PART = 500  # for each replica, since every part costs each some checks
_PARTS_A_TASK = 20


class _Asked(NamedTuple):
    """What a check has vouched for, also where a failure then ended the part."""

    results: list[Result]
    thumbnails: dict[str, bytes]
    stop: JevifyError | None


def ask_on_ray(
    address: str,
    actors: int | None,
    settings: SessionSettings,
    progress: Progress,
    asking: ItemAsking,
    items: Sequence[Item],
    folder: RunFolder,
    advance: Advance,
) -> None:
    variables = key_variables(settings.recipe)
    parts = list(_parts(items, _ITEMS_A_PART * max(len(settings.urls), 1)))
    images = {one.parent: one for item in items for one in item.images if isinstance(one, Path)}
    sources = [parts[at : at + _PARTS_A_TASK] for at in range(0, len(parts), _PARTS_A_TASK)]
    with connected(address):
        check_nodes(variables, list(map(Location.of, images.values())))
        size = pool_size(settings, actors, len(parts))
        worker = partial(_Worker, settings, asking, bool(folder.finished))
        for results, thumbnails, stop in spread(sources, iter, worker, size, progress):
            for name, data in thumbnails.items():
                write_atomically(folder.path / THUMBNAILS_FOLDER / name, [data])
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
            work = self._asking.ask(self._session, items, folder, lambda _: None, self._has_answers)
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


def _parts(items: Sequence[Item], size: int) -> Iterator[list[Item]]:
    """A state's items stay together."""
    part: list[Item] = []
    for group in by_state(items):
        part += group
        if len(part) >= size:
            yield part
            part = []
    yield from [part] * bool(part)
