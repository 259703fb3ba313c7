"""The results of a run whose texts are too many to hold."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError
from jevify.runs.results import Result, results_in


class ResultsOnDisk(Sequence[Result]):
    """Read again on each use. `starts` says where each id's line begins."""

    def __init__(self, folder: Path, starts: Mapping[str, int]) -> None:
        self._journal, self._starts, self._ids = results_in(folder.absolute()), starts, list(starts)

    def __len__(self) -> int:
        return len(self._ids)

    def __iter__(self) -> Iterator[Result]:
        return self.of(self._ids)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return tuple(self.of(self._ids[at]))
        return next(self.of([self._ids[at]]))

    def of(self, ids: Sequence[str]) -> Iterator[Result]:
        changed = InputError(
            f"{self._journal.path} has changed since these results were loaded. Run the same eval "
            "again to reload them."
        )
        try:
            lines = self._journal.lines_at(self._starts[id] for id in ids)
            for id, result in zip(ids, map(self._journal.decode, lines), strict=True):
                if result.id != id:
                    raise changed
                yield result
        except ValueError:
            raise changed from None
