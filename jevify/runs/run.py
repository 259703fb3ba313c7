"""A run as read back from its folder, or from the folders of its shards."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

from jevify.core.errors import InputError
from jevify.core.questions import Option, Question
from jevify.core.rows import BOUND_THAT_MATTERS
from jevify.prompting.labels import once_had_phrases
from jevify.runs.bounds import Bounded
from jevify.runs.clusters import find_clusters
from jevify.runs.manifest import MANIFEST_FILE, Manifest, read_manifest
from jevify.runs.on_disk import ResultsOnDisk
from jevify.runs.results import Result, results_in
from jevify.runs.thumbnails import find_thumbnail

_OFTEN_EQUAL = (
    "question",
    "question_id",
    "state",
    "options",
    "file",
    "group",
    "cluster",
    "labels",
    "lengths",
    "unseen",
    "error",
    "code",
)
_PER_OPTION = (
    "probabilities",
    "raw_probabilities",
    "logprobs",
    "model_probabilities",
    "vote",
    "by_position",
)
_MANY_OPTIONS = 12


class Answered(NamedTuple):
    """A result that is known to have probabilities."""

    result: Result
    probabilities: Sequence[float]


class ScoredItem(NamedTuple):
    """A result that is known to have probabilities and a gold."""

    result: Result
    probabilities: Sequence[float]
    gold: int
    credit: float
    cluster: int

    @property
    def gold_as_shown(self) -> int:
        return (self.gold - (self.result.shift or 0)) % len(self.probabilities)

    @property
    def before_tuning(self) -> Sequence[float]:
        return self.result.raw_probabilities or self.probabilities

    def bounded(self, *, raw: bool = False) -> Bounded:
        result, values = self.result, self.before_tuning if raw else self.probabilities
        error, held, own = result.error_bound, result.gold_range, values[self.gold]
        if raw and result.raw_error_bound is not None:
            error, held = result.raw_error_bound, result.raw_gold_range
        elif raw and result.raw_probabilities:
            held = None
        if held is None and self.gold in result.unseen:
            held = 0.0, result.gold_upper or 0.0
        elif held is None:
            # An earlier release kept only the bound of all options together.
            by = error if error > BOUND_THAT_MATTERS else 0.0
            held = max(own - by, 0.0), min(own + by, 1.0)
        return Bounded(values, self.gold, error, held)


@dataclass(frozen=True)
class Run:
    """The results of one run, read from its folder or those of its shards."""

    manifest: Manifest  # for several shards: the first one's, with the items of all
    results: tuple[Result, ...]  # the latest for each id
    folders: tuple[Path, ...] = ()
    shards: int = 1
    missing_shards: tuple[int, ...] = ()
    unfinished: int = 0  # items of the shards at hand that have not been asked
    on_disk: ResultsOnDisk | None = None  # the whole results, where `results` lack their texts

    def with_texts(self, results: Sequence[Result]) -> Iterable[Result]:
        return results if self.on_disk is None else self.on_disk.of([one.id for one in results])

    @property
    def name(self) -> str:
        return ", ".join(map(str, self.folders)) or self.manifest.model

    @property
    def lacks_answers(self) -> bool:
        has_failed = any(result.error is not None for result in self.results)
        return has_failed or bool(self.unfinished or self.missing_shards)

    @property
    def was_stopped_by_gate(self) -> bool:
        return bool(self.manifest.gate and self.unfinished)

    @cached_property
    def clusters(self) -> dict[str, int]:
        """By id, a number that related items share."""
        return find_clusters(self.with_texts(self.results))

    def answered(self) -> Iterator[Answered]:
        for result in self.results:
            if result.error is None and result.probabilities:
                yield Answered(result, result.probabilities)

    def scored(self) -> Iterator[ScoredItem]:
        for result, probabilities in self.answered():
            if result.gold is not None and (credit := result.correct) is not None:
                yield ScoredItem(
                    result, probabilities, result.gold, credit, self.clusters[result.id]
                )

    def shared_options(self) -> tuple[str, ...] | None:
        """The classes, where every answered item offers the same ones in the same order."""
        lists = {result.options for result, _ in self.answered()}
        return lists.pop() if len(lists) == 1 and () not in lists else None

    def thumbnail(self, name: str) -> Path | None:
        folders = self.folders
        if "control" in self.manifest.identity:  # Its pictures are its run's.
            folders += tuple(folder.resolve().parent.parent for folder in folders)
        found = (find_thumbnail(folder, name) for folder in folders)
        return next(filter(None, found), None)


class _Shard(NamedTuple):
    folder: Path
    manifest: Manifest


def _whole_results(folder: Path) -> Iterator[Result]:
    return (result for result, _ in results_in(folder).read())


def load_runs(
    paths: Sequence[Path],
    read: Callable[[Path], Iterable[Result]] = _whole_results,
    *,
    same_model: bool = False,
) -> Run:
    """Read one run from its folder, or from those of its shards in any order."""
    if not paths:
        raise InputError("Name the folder of a run.")
    shards = sorted(map(_find_shard, paths), key=lambda shard: shard.manifest.place)
    for one, other in combinations(shards, 2):
        _check_mergeable(one, other, same_model)

    results: dict[str, Result] = {}
    unfinished = 0
    for folder, manifest in shards:
        own = _latest(read(folder))
        if repeated := results.keys() & own.keys():
            raise InputError(
                f"The item {min(repeated)!r} is in {folder} and in another shard. "
                "Shards must split one suite between them."
            )
        results |= own
        unfinished += max(0, manifest.items - len(own))

    first = shards[0].manifest
    if shards[1:] and (first.identity.get("prompt.labels"), first.identity.get("tuning")) == (
        "auto",
        None,
    ):
        _refuse_mixed_labels(results.values())
    if len({shard.manifest.labels_version for shard in shards}) > 1:
        _refuse_words_beside_letters(results.values())
    merged = replace(first, shard=None, items=sum(shard.manifest.items for shard in shards))
    count = first.place[1]
    present = {shard.manifest.place[0] for shard in shards}
    return Run(
        manifest=first if len(shards) == 1 else merged,
        results=tuple(results.values()),
        folders=tuple(shard.folder for shard in shards),
        shards=count,
        missing_shards=tuple(index for index in range(1, count + 1) if index not in present),
        unfinished=unfinished,
    )


def load_without_texts(folder: Path) -> Run:
    """One folder's run, whose questions and states stay on disk."""
    starts: dict[str, int] = {}

    def read(folder: Path) -> Iterator[Result]:
        for result, (start, _) in results_in(folder).read():
            starts[result.id] = start
            yield replace(result, question="", state="")

    return replace(load_runs([folder], read), on_disk=ResultsOnDisk(folder, starts))


def _find_shard(folder: Path) -> _Shard:
    if not folder.is_dir():
        problem = "is a file" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {problem}. Name a folder that `jevify eval` wrote.")
    if not (folder / MANIFEST_FILE).exists():
        raise InputError(
            f"{folder} holds no {MANIFEST_FILE}. Name a folder that `jevify eval` wrote."
        )
    return _Shard(folder, read_manifest(folder))


def _check_mergeable(one: _Shard, other: _Shard, same_model: bool) -> None:
    if one.folder.samefile(other.folder):
        raise InputError(f"{one.folder} is given twice. Name each folder once.")
    both = f"{one.folder} and {other.folder}"
    (index, count), (other_index, other_count) = one.manifest.place, other.manifest.place
    differences = one.manifest.differences(other.manifest, same_model)
    if count != other_count:
        differences.append("number of shards")
    if one.manifest.cluster_column != other.manifest.cluster_column:
        differences.append("cluster column")
    if differences:
        raise InputError(
            f"{both} are not shards of one run; they differ in: {', '.join(differences)}. "
            "Report each alone, or use `jevify compare`." + one.manifest.doubt_about(other.manifest)
        )
    if index == other_index:
        part = f"shard {index}/{count}" if count > 1 else "the whole run"
        raise InputError(f"{both} both hold {part}. Name one of them, or use `jevify compare`.")


def _refuse_mixed_labels(results: Iterable[Result]) -> None:
    asked = {
        (one.labels, one.options) for one in results if one.type == "choice" and one.probabilities
    }
    kinds = {
        labels
        for labels, names in asked
        if names and once_had_phrases(Question("choice", "", tuple(map(Option, names))))
    }
    if {None, "letters"} <= kinds:
        raise InputError(
            "The shards were asked differently. An earlier release asked some of them, and did not "
            "label options of several words with letters, as this one does. Run the eval of those "
            "shards again, which asks just the affected items."
        )


def _refuse_words_beside_letters(results: Iterable[Result]) -> None:
    asked = {(one.question, one.options, one.labels) for one in results}
    if any((*what, "letters") in asked for *what, labels in asked if labels == "words"):
        raise InputError(
            "The shards were asked differently. An earlier release asked some of them, and did not "
            "label options that begin alike with letters, as this one does. Run those shards "
            "again, in new folders."
        )


def _latest(results: Iterable[Result]) -> dict[str, Result]:
    latest = {}
    seen: dict[Any, Any] = {}
    for result in results:
        _shrink(result, seen)
        latest[result.id] = result
    return latest


def _shrink(result: Result, seen: dict[Any, Any]) -> None:
    """Keep one copy of what items repeat, and long rows of numbers in a quarter of the room."""
    # Nothing else holds this result yet, so it stays frozen to everyone who can see it.
    for name in _OFTEN_EQUAL:
        if value := getattr(result, name):
            object.__setattr__(result, name, seen.setdefault(value, value))
    for name in _PER_OPTION:
        if (numbers := getattr(result, name)) and len(numbers) > _MANY_OPTIONS:
            object.__setattr__(result, name, array("d", numbers))
