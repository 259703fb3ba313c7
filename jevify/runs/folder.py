"""The folder that a run writes. Whatever stops the run, finished work stays."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import SEEK_END, FileIO
from pathlib import Path
from typing import Self

from PIL import Image

from jevify.core.errors import InputError
from jevify.core.files import os_reason, write_atomically
from jevify.runs.disk import lock_folder
from jevify.runs.manifest import MANIFEST_FILE, Manifest, read_manifest, write_manifest
from jevify.runs.results import RESULTS_FILE, Result, encode_line, read_lines
from jevify.runs.thumbnails import THUMBNAILS_FOLDER, make_thumbnail


class RunFolder:
    """Use `RunFolder.open`. `finished` holds the ids that were answered without an error."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.finished: set[str] = set()
        self._results = path / RESULTS_FILE

    @classmethod
    @contextmanager
    def open(cls, path: Path, manifest: Manifest) -> Iterator[Self]:
        """Create a run or resume it, and keep other runs out meanwhile."""
        folder = cls(path)
        with ExitStack() as stack:
            try:
                folder._refuse_foreign()
                path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(lock_folder(path))
                folder._claim(manifest)
                folder._recover()
            except OSError as error:
                raise InputError(
                    f"{path} cannot be written: {os_reason(error)}. Choose another --out."
                ) from None
            yield folder

    def append(self, result: Result) -> None:
        """Hand one line to the operating system, so that it outlives this process."""
        line = encode_line(result)
        try:
            with FileIO(self._results, "a") as file:
                _append_whole(file, line)
        except OSError as error:
            raise InputError(
                f"{self._results} cannot be written: {os_reason(error)}. Finished items are kept "
                "and nothing is lost: make room, then run the same command again."
            ) from None
        self._note(result)

    def save_thumbnail(self, image: Image.Image) -> str:
        """Keep a small copy of an image, and return its name for `Result.thumbnails`."""
        name, data = make_thumbnail(image)
        path = self.path / THUMBNAILS_FOLDER / name
        if not path.exists():
            write_atomically(path, [data])
        return name

    def tidy(self, order: Iterable[str]) -> None:
        """Leave each id's last line, in the given order. Ids outside it come last."""
        latest = {line.result.id: (line.start, line.end) for line in read_lines(self._results)}
        spans = [latest.pop(item) for item in order if item in latest]
        write_atomically(self._results, self._copy([*spans, *latest.values()]))

    def _refuse_foreign(self) -> None:
        if self.path.is_file():
            raise InputError(f"{self.path} is a file. Name a folder with --out.")
        has_results = self._results.exists() and self._results.stat().st_size > 0
        if has_results and not (self.path / MANIFEST_FILE).exists():
            raise InputError(
                f"{self.path} holds {RESULTS_FILE} but no {MANIFEST_FILE}, so nothing says "
                "where those results came from. Choose another --out."
            )

    def _claim(self, manifest: Manifest) -> None:
        if not (self.path / MANIFEST_FILE).exists():
            write_manifest(self.path, manifest)
            return
        recorded = read_manifest(self.path)
        differences = recorded.differences(manifest)
        if recorded.place != manifest.place:
            differences.append("shard")
        if not differences and recorded.items != manifest.items:
            differences.append("number of items")
        if differences:
            raise InputError(
                f"{self.path} holds another run; it differs in: {', '.join(differences)}. "
                "Choose another --out, or delete the folder to start again."
            )

    def _recover(self) -> None:
        """Learn what is finished, and end the file with a whole line."""
        end = 0
        for line in read_lines(self._results):
            self._note(line.result)
            end = line.end
        with self._results.open("a+b") as file:
            file.truncate(end)
            file.seek(max(end - 1, 0))
            if file.read(1) not in (b"", b"\n"):
                file.write(b"\n")

    def _note(self, result: Result) -> None:
        if result.error is None:
            self.finished.add(result.id)
        else:
            self.finished.discard(result.id)

    def _copy(self, spans: Iterable[tuple[int, int]]) -> Iterator[bytes]:
        with self._results.open("rb") as file:
            for start, end in spans:
                file.seek(start)
                yield file.read(end - start).strip() + b"\n"


def _append_whole(file: FileIO, line: bytes) -> None:
    """Write all of a line or none of it, so that the next one never follows a fragment."""
    start = file.seek(0, SEEK_END)
    try:
        while line:
            line = line[file.write(line) :]
    except BaseException:
        with suppress(OSError):
            file.truncate(start)
        raise
