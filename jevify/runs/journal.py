"""A file of JSON lines that only grows, so that whatever stops a job, finished work stays."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import SEEK_END, FileIO
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from jevify.core.errors import InputError
from jevify.core.files import os_reason, reading
from jevify.core.privacy import restrict
from jevify.core.writing import replace_store

Entry = TypeVar("Entry")
Span = tuple[int, int]  # the bytes of the file that hold a line

_BYTE_ORDER_MARK = "\ufeff".encode()


@dataclass(frozen=True)
class Journal(Generic[Entry]):
    """A file of one entry a line, which survives a crash in mid-line."""

    path: Path
    encode: Callable[[Entry], bytes]
    decode: Callable[[bytes], Entry]  # raises ValueError

    def read(self) -> Iterator[tuple[Entry, Span]]:
        """Every entry in order, apart from a last line that a crash cut short."""
        try:
            with self.path.open("rb") as file:
                end = 0
                for number, raw in enumerate(file, 1):
                    end += len(raw)
                    line = raw.removeprefix(_BYTE_ORDER_MARK)
                    if line.strip() and not _cut_short(line):
                        yield self._decoded(line, number), (end - len(line), end)
        except FileNotFoundError:
            return
        except OSError as error:
            raise InputError(f"{self.path} cannot be read: {os_reason(error)}.") from None

    def lines_at(self, starts: Iterable[int]) -> Iterator[bytes]:
        with reading(self.path), self.path.open("rb") as file:
            for start in starts:
                file.seek(start)
                yield file.readline()

    def recover(self) -> Iterator[Entry]:
        """Read every entry, then end the file with a whole line."""
        end = 0
        for entry, span in self.read():
            end = span[1]
            yield entry
        restrict(self.path)
        with self.path.open("a+b") as file:
            file.truncate(end)
            file.seek(max(end - 1, 0))
            if file.read(1) not in (b"", b"\n"):
                file.write(b"\n")

    def append(self, entries: Iterable[Entry]) -> None:
        """Hand lines to the operating system, so that they outlive this process."""
        try:
            with FileIO(self.path, "a") as file:
                for entry in entries:
                    _append_whole(file, self.encode(entry))
        except OSError as error:
            raise InputError(
                f"{self.path} cannot be written: {os_reason(error)}. What it holds is kept: "
                "make room, then run the same job again."
            ) from None

    def rewrite(self, spans: Iterable[Span]) -> None:
        """Keep only these lines, in this order."""

        def lines() -> Iterator[bytes]:
            with self.path.open("rb") as file:
                for start, end in spans:
                    file.seek(start)
                    yield file.read(end - start).strip() + b"\n"

        replace_store(self.path, lines())

    def _decoded(self, line: bytes, number: int) -> Entry:
        try:
            return self.decode(line)
        except ValueError as error:
            advice = _advice_on_saving(line) or (
                f"{describe(error)}. Mend or delete the line; what is missing is asked again."
            )
            raise InputError(f"{self.path}, line {number}: {advice}") from None


def describe(error: ValueError) -> str:
    """The first thing that is wrong with some data, in a few words."""
    if not isinstance(error, ValidationError):
        return str(error)
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        return "it is not valid JSON"
    message = first["msg"].removeprefix("Value error, ")
    return f"{first['loc'][0]}: {message}" if first["loc"] else message


def _cut_short(line: bytes) -> bool:
    # With carriage returns for line ends, a whole file would pass for half a line.
    if line.endswith(b"\n") or b"\r" in line:
        return False
    try:
        json.loads(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return True
    return False


def _advice_on_saving(line: bytes) -> str | None:
    text = line.decode(errors="replace").strip()
    if "\0" in text or "\ufffd" in text:
        return "it is not UTF-8 text. Save the file as UTF-8, or delete the line if it is damaged."
    if "\r" in text:
        return "its lines end in carriage returns. Save the file with LF or CRLF line ends."
    return None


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
