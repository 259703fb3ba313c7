"""`run.json`: what a run asked of which model, and whether two runs are the same one."""

import json
from dataclasses import asdict, dataclass
from math import log
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter, with_config

from jevify.core.documents import parse_json
from jevify.core.errors import InputError
from jevify.core.files import read_text
from jevify.core.writing import replace_store
from jevify.recipe.weights import Weights, too_noisy_to_tell
from jevify.runs.journal import describe

MANIFEST_FILE = "run.json"
VERSION = 1


@dataclass(frozen=True)
class Selection:
    """Which of a suite's rows a run is of, where that is not all of them."""

    version: int  # of the rule that chose them
    rows: int
    of: int
    seed: int | None  # None for the first rows
    by_group: bool
    splits_groups: bool
    per_file: bool = False


@dataclass(frozen=True)
class EarlyGate:
    """A gate that asks only until its verdict is known. One that was cut off has none."""

    baseline: str
    max_drop: float
    seed: int
    items: int
    items_asked: int = 0
    partial: bool = True  # whether some items have not been asked
    verdict: Literal["pass", "fail"] | None = None
    conclusion: str = ""


@with_config(ConfigDict(strict=True))
@dataclass(frozen=True)
class Manifest:
    """A run's `run.json`: what was asked of which model.

    To resume a run, `shard` and `items` must be equal, as well as the parts that `differences`
    compares. A run that an earlier release began goes on with the rows and examples that it had.
    """

    model: str
    method: str
    prompt_version: int
    recipe: dict[str, Any]  # for the record, and for the noise that its probe measured
    identity: dict[str, Any]  # named parts that must be equal to resume or merge
    canaries: tuple[float, ...]  # probabilities that stand for the weights
    suite_files: tuple[str, ...]
    suite_digest: str  # of the whole suite, not of this shard
    items: int  # in this shard
    shard: tuple[int, int] | None = None  # I of N, counted from 1
    reader_version: int = 1  # of the rules by which files became items
    omissions: tuple[str, ...] = ()  # what the files hold, and the items do not
    left_out_share: float = 0.0  # of the files' items, those that cannot be asked
    skipped: int = 0  # how many those are
    selection: Selection | None = None
    labels_version: int = 1  # of the rules by which labels and examples were chosen
    cluster_column: str | None = None
    date: str | None = None  # when it was begun, in UTC; earlier releases kept none
    tag: str | None = None
    gate: EarlyGate | None = None  # the latest, until the run is finished without one

    def __post_init__(self) -> None:
        index, count = self.place
        if not 1 <= index <= count:
            raise ValueError(f"there is no shard {index}/{count}")

    @property
    def place(self) -> tuple[int, int]:
        """The shard. A whole run is the first of one."""
        return self.shard or (1, 1)

    @property
    def day(self) -> str:
        return (self.date or "")[:10]

    def differences(self, other: "Manifest", same_model: bool = False) -> list[str]:
        """The names of the parts that keep two runs' results from being mixed."""
        ours, theirs = self._parts(), other._parts()
        names = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
        if not other._weights.match(self._weights.logprobs, same_model):
            names.append("model weights")
        return names

    def is_too_noisy_beside(self, other: "Manifest") -> bool:
        """Whether the server's noise hides if the two runs had the same weights."""
        return other._weights.compare(self._weights.logprobs) == "unknown"

    def doubt_about(self, other: "Manifest") -> str:
        """A sentence to add to an error that says that the weights differ."""
        return f" {too_noisy_to_tell()}" if self.is_too_noisy_beside(other) else ""

    @property
    def _weights(self) -> Weights:
        logprobs = [log(max(value, 1e-300)) for value in self.canaries]
        return Weights.of(logprobs, self.recipe.get("probe", {}))

    def _parts(self) -> dict[str, Any]:
        own = {
            "method": self.method,
            "suite": self.suite_digest,
            "prompt_version": self.prompt_version,
        }
        # Through JSON, so that a tuple equals the list that it is saved as.
        given: dict[str, Any] = json.loads(json.dumps(self.identity, default=str))
        return given | {name: (value, given.get(name)) for name, value in own.items()}


_READER = TypeAdapter(Manifest)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    data = {"version": VERSION, **asdict(manifest)}
    text = json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False, default=str)
    replace_store(folder / MANIFEST_FILE, [text.encode(errors="replace"), b"\n"])


def begun_in(folder: Path | None) -> Manifest | None:
    """Of the run that a job would resume there. One that kept nothing begins again."""
    if folder is None or not (folder / MANIFEST_FILE).exists():
        return None
    return read_manifest(folder) if has_answers(folder) else None


def has_answers(folder: Path) -> bool:
    return any(one.stat().st_size for one in folder.glob("*.jsonl"))


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST_FILE
    text = read_text(path)
    data = parse_json(text, str(path))
    version = data.get("version") if isinstance(data, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"{folder} is in format version {version}, and this jevify reads version {VERSION}. "
            "Upgrade jevify."
        )
    try:
        if version != VERSION:
            raise ValueError(f'it lacks "version": {VERSION}')
        return _READER.validate_json(text)
    except ValueError as error:
        raise InputError(
            f"{path} does not describe a run: {describe(error)}. Restore it, or use another folder."
        ) from None
