"""Every reading that tuning has made. With a folder they outlive the process."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import TypeAdapter

from jevify.core.errors import InputError
from jevify.core.files import os_reason
from jevify.reading.adjusting import Turn
from jevify.reading.estimate import Estimate
from jevify.runs.disk import lock_folder
from jevify.runs.manifest import MANIFEST_FILE, Manifest, read_manifest, write_manifest

READINGS_FILE = "readings.jsonl"

_Values = tuple[float, ...]
_LINE = TypeAdapter(tuple[str, str, int, bool, float, tuple[_Values, _Values, _Values]])


class Key(NamedTuple):
    prompt: str
    item: str
    shift: int


class Entry(NamedTuple):
    turn: Turn
    label_mass: float


class Journal:
    def __init__(self, file: Path | None = None) -> None:
        self.entries: dict[Key, Entry] = {}
        self._file = file

    @classmethod
    @contextmanager
    def open(cls, folder: Path | None, manifest: Manifest) -> Iterator[Self]:
        if folder is None:
            yield cls()
            return
        journal = cls(folder / READINGS_FILE)
        with ExitStack() as stack:
            with _writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(lock_folder(folder))
                _claim(folder, manifest)
                journal._recover(folder / READINGS_FILE)
            yield journal

    def add(self, key: Key, entry: Entry) -> None:
        self.entries[key] = entry
        if self._file:
            fields = [*key, entry.turn.by_letters, entry.label_mass, astuple(entry.turn.estimate)]
            with _writing(self._file), self._file.open("ab") as file:
                file.write(json.dumps(fields, allow_nan=False).encode() + b"\n")

    def _recover(self, path: Path) -> None:
        end = 0
        with path.open("a+b") as file:
            file.seek(0)
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):
                    break  # cut short by a crash
                try:
                    prompt, item, shift, by_letters, mass, values = _LINE.validate_python(
                        json.loads(line)
                    )
                except ValueError:
                    raise InputError(
                        f"{path}, line {number} is damaged. Delete the line; it is asked again."
                    ) from None
                turn = Turn(shift, Estimate(*values), by_letters)
                self.entries[Key(prompt, item, shift)] = Entry(turn, mass)
                end += len(line)
            file.truncate(end)


def _claim(folder: Path, manifest: Manifest) -> None:
    advice = "Choose another --out, or delete the folder to start again."
    if (folder / MANIFEST_FILE).exists():
        if differences := read_manifest(folder).differences(manifest):
            raise InputError(
                f"{folder} holds another run; it differs in: {', '.join(differences)}. {advice}"
            )
    elif (folder / READINGS_FILE).exists():
        raise InputError(f"{folder} holds readings, but no {MANIFEST_FILE} for them. {advice}")
    else:
        write_manifest(folder, manifest)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {os_reason(error)}. Make room, or choose another --out."
        ) from None
