"""A file's bytes, unpacked if it is gzip, to be read as often as needed and never held."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from jevify.core.errors import InputError
from jevify.core.files import MAX_FILE_BYTES, MIB, read_bytes, reading


class Content:
    """A file's bytes, unpacked if it is gzipped, within the limit of its size."""

    def __init__(self, path: Path, limit: int | None = None) -> None:
        self.path = path
        self.suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        self._piped = self._read_a_pipe()
        self.is_gzip = False
        self.is_gzip = self._start().startswith(b"\x1f\x8b")
        self.start = self._start()
        if limit is not None:
            self.check_size(limit)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        file = self._open_bytes()
        try:
            with file:
                yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if self.is_gzip else file
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(
                f"{self.path} is a damaged gzip file ({error}). Fetch or save it again."
            ) from None

    def check_size(self, limit: int = MAX_FILE_BYTES, advice: str = "Make it smaller") -> None:
        with self.open() as file:
            file.seek(limit)
            if file.read(1):
                verb = "unpacks to more" if self.is_gzip else "is larger"
                raise InputError(
                    f"{self.path} {verb} than the limit of {limit // MIB} MiB. {advice}."
                )

    def whole(self) -> bytes:
        self.check_size()
        with self.open() as file:
            return file.read()

    def _read_a_pipe(self) -> bytes | None:
        """A pipe can be read only once."""
        return None if self.path.is_file() else read_bytes(self.path, MAX_FILE_BYTES)

    def _open_bytes(self) -> BinaryIO:
        with reading(self.path):
            return self.path.open("rb") if self._piped is None else io.BytesIO(self._piped)

    def _start(self) -> bytes:
        with self.open() as file:
            return file.read(64)
