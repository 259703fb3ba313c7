"""Tuning's readings, as lines of a journal."""

import json
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from jevify.reading.adjusting import RotatedReading
from jevify.reading.estimate import Estimate
from jevify.runs.journal import Journal

_Values = tuple[float, ...]
_LINE = TypeAdapter(tuple[str, str, int, bool, float, tuple[_Values, _Values, _Values]])


class Key(NamedTuple):
    """Which reading: of a prompt, an item and an order of the options."""

    prompt: str
    item: str
    shift: int


class KeptReading(NamedTuple):
    """One reading that a tuning keeps."""

    key: Key
    turn: RotatedReading
    label_mass: float


def readings_in(folder: Path) -> Journal[KeptReading]:
    return Journal(folder / "readings.jsonl", _encode, _decode)


def _encode(entry: KeptReading) -> bytes:
    fields = [*entry.key, entry.turn.by_letters, entry.label_mass, astuple(entry.turn.estimate)]
    return json.dumps(fields, allow_nan=False).encode() + b"\n"


def _decode(line: bytes) -> KeptReading:
    prompt, item, shift, by_letters, mass, values = _LINE.validate_python(json.loads(line))
    return KeptReading(
        Key(prompt, item, shift), RotatedReading(shift, Estimate(*values), by_letters), mass
    )
