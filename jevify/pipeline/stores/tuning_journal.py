"""`tune`'s store: a line for each readout, by its prompt, its item and its order of the options."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

from jevify.core import keys
from jevify.pipeline.planning import PlannedItem, Reply
from jevify.prompting.labels import choose_labels
from jevify.reading.adjusting import Readout
from jevify.reading.estimate import Estimate
from jevify.runs.journal import Journal
from jevify.session import ReadRequest

_Values = tuple[float, ...]
_LINE = TypeAdapter(tuple[str, str, int, bool, float, tuple[_Values, _Values, _Values]])


class Place(NamedTuple):
    """Which readout."""

    prompt: str
    item: str
    shift: int


Line = tuple[Place, Readout]


class TuningStore:
    """With no folder, it lasts as long as this process."""

    def __init__(self, folder: Path | None) -> None:
        self.journal = Journal(folder / "readings.jsonl", _encode, _decode) if folder else None
        self.readouts: dict[Place, Readout] = {}

    def recall(self, line: Line) -> None:
        self.readouts[line[0]] = line[1]

    def find(self, batch: Sequence[PlannedItem]) -> dict[bytes, Reply]:
        found = {}
        for _, place, request in _places(batch):
            readout = self.readouts.get(place)
            by_letters = choose_labels(request.question, request.style.labels).are_letters
            # An older journal may hold one that was asked with other labels.
            if readout and (readout.labels == "letters") == by_letters:
                found[request.key] = Reply(readout)
        return found

    def keep(self, verified: Sequence[PlannedItem]) -> None:
        lines = [
            (place, readout)
            for planned, place, request in _places(verified)
            if isinstance(readout := planned.replies[request.key].outcome, Readout)
            if self.readouts.get(place) != readout
        ]
        if self.journal:
            self.journal.append(lines)
        self.readouts.update(lines)


def _places(batch: Sequence[PlannedItem]) -> Iterator[tuple[PlannedItem, Place, ReadRequest]]:
    for planned in batch:
        for shift, request in planned.requests.items():
            place = Place(keys.of_rival_prompt(request.style), planned.item.id, shift)
            yield planned, place, request


def _encode(line: Line) -> bytes:
    place, (estimate, labels, mass, *_) = line
    fields = [*place, labels == "letters", 1.0 if mass is None else mass, astuple(estimate)]
    return json.dumps(fields, allow_nan=False).encode() + b"\n"


def _decode(line: bytes) -> Line:
    prompt, item, shift, by_letters, mass, values = _LINE.validate_python(json.loads(line))
    readout = Readout(Estimate(*values), "letters" if by_letters else "words", mass)
    return Place(prompt, item, shift), readout
