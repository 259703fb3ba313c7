"""The folder that a job writes to: held by one job at a time, and never another's."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from jevify.core.errors import InputError
from jevify.core.files import os_reason
from jevify.core.flags import flag
from jevify.core.images import Image
from jevify.core.writing import replace_store
from jevify.runs.exchanges import REQUESTS_FILE, Exchange, ExchangeLog
from jevify.runs.journal import Entry, Journal
from jevify.runs.manifest import (
    MANIFEST_FILE,
    EarlyGate,
    Manifest,
    has_answers,
    read_manifest,
    write_manifest,
)
from jevify.runs.results import Result, results_in
from jevify.runs.thumbnails import THUMBNAIL_EDGE, THUMBNAILS_FOLDER, make_thumbnail

REPORT_FILE = "report.html"
SPREADSHEET_FILE = "results.csv"


@contextmanager
def resume(
    journal: Journal[Entry],
    manifest: Manifest,
    recall: Callable[[Entry], None],
    *others: str,
    same_model: bool,
) -> Iterator[None]:
    """Hold a journal's folder, and `recall` its entries. The job will also write `others`."""
    folder = journal.path.parent
    with ExitStack() as stack:
        try:
            _refuse_foreign(folder, journal.path.name, *others)
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / ".lock", blocking=False))
            _claim(folder, manifest, same_model)
            for entry in journal.recover():
                recall(entry)
        except Timeout:
            raise InputError(
                f"Another run is writing to {folder}. Wait for it, or choose another {flag('out')}."
            ) from None
        except OSError as error:
            raise InputError(
                f"{folder} cannot be written: {os_reason(error)}. Choose another {flag('out')}."
            ) from None
        yield


class RunFolder:
    """Use `RunFolder.open`. `finished` holds the labels that each answered id was asked with."""

    _exchanges: ExchangeLog

    def __init__(self, path: Path) -> None:
        self.path = path
        self.finished: dict[str, str | None] = {}
        self.failed: set[str] = set()
        self.rotated: set[str] = set()  # those of the finished that were read in several orders
        self._journal = results_in(path)

    @classmethod
    @contextmanager
    def open(cls, path: Path, manifest: Manifest, same_model: bool = False) -> Iterator[Self]:
        """Create a run or resume it, and keep other runs out meanwhile."""
        folder = cls(path)
        others = (REPORT_FILE, SPREADSHEET_FILE, REQUESTS_FILE)
        with resume(folder._journal, manifest, folder._note, *others, same_model=same_model):
            folder._exchanges = ExchangeLog(path)
            yield folder

    def append(self, results: Sequence[Result], exchanges: Sequence[Exchange | None] = ()) -> None:
        """`exchanges` are in the order of `results`."""
        pairs = zip(results, exchanges, strict=False)
        self._exchanges.append((result, exchange) for result, exchange in pairs if exchange)
        self._journal.append(results)
        for result in results:
            self._note(result)

    def save_thumbnail(self, image: Image) -> str:
        """Keep a small copy of an image, and return its name for `Result.thumbnails`."""
        return self.keep_thumbnail(*make_thumbnail(image.pixels(THUMBNAIL_EDGE)))

    def keep_thumbnail(self, name: str, data: bytes) -> str:
        if not (path := self.path / THUMBNAILS_FOLDER / name).exists():
            replace_store(path, [data])
        return name

    def forget(self, ids: set[str]) -> None:
        self._journal.rewrite([span for one, span in self._journal.read() if one.id not in ids])
        self.finished = {id_: labels for id_, labels in self.finished.items() if id_ not in ids}

    def record_gate(self, gate: EarlyGate | None) -> None:
        if (recorded := read_manifest(self.path)).gate != gate:
            write_manifest(self.path, replace(recorded, gate=gate))

    def name_clusters(self, clusters: Mapping[str, str | None]) -> None:
        """Of results that are kept already. Clusters change no answer, so nothing is asked."""
        renamed = {
            one.id: replace(one, cluster=clusters.get(one.id))
            if one.cluster != clusters.get(one.id)
            else None
            for one, _ in self._journal.read()
        }
        self._journal.append(filter(None, renamed.values()))

    def tidy(self, order: Iterable[str]) -> None:
        """Leave each id's last line, in the given order. Ids outside it come last."""
        latest = {result.id: span for result, span in self._journal.read()}
        spans = [latest.pop(item) for item in order if item in latest]
        self._journal.rewrite([*spans, *latest.values()])

    def _note(self, result: Result) -> None:
        if result.error is None:
            self.finished[result.id] = result.labels
            self.failed.discard(result.id)
            if result.flipped is not None:
                self.rotated.add(result.id)
        else:
            self.finished.pop(result.id, None)
            self.failed.add(result.id)


def _refuse_foreign(folder: Path, *names: str) -> None:
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name a folder as {flag('out')}.")
    if (folder / MANIFEST_FILE).exists():
        return
    for path in map(folder.joinpath, names):
        if path.exists() and path.stat().st_size:
            raise InputError(
                f"{folder} holds {path.name} but no {MANIFEST_FILE}, so that file is not this "
                f"run's, and would be overwritten. Choose another {flag('out')}."
            )


def _begin(folder: Path, manifest: Manifest) -> None:
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    write_manifest(folder, replace(manifest, date=manifest.date or now))


def _claim(folder: Path, manifest: Manifest, same_model: bool) -> None:
    if not (folder / MANIFEST_FILE).exists():
        _begin(folder, manifest)
        return
    recorded = read_manifest(folder)
    differences = recorded.differences(manifest, same_model)
    if recorded.place != manifest.place:
        differences.append("shard")
    if not differences and recorded.items != manifest.items:
        differences.append("number of items")
    # A run that kept nothing leaves nothing to mix with.
    if differences and not has_answers(folder):
        _begin(folder, manifest)
        return
    if differences == ["suite"] and recorded.reader_version < manifest.reader_version:
        raise InputError(
            f"{folder} holds another run; it differs in: suite. An earlier jevify began it, and "
            "may have read the same files differently. This release keeps passages, groups and "
            "number formats that were once dropped, and leaves out rows with no state. Choose "
            f"another {flag('out')}. Or, if a column is used now that was not before, leave it out "
            f"with {flag('ignore')}."
        )
    if differences:
        raise InputError(
            f"{folder} holds another run; it differs in: {', '.join(differences)}. Choose another "
            f"{flag('out')}, or delete the folder to start again." + recorded.doubt_about(manifest)
        )
    may_change = (
        "omissions",
        "left_out_share",
        "skipped",
        "selection",
        "labels_version",
        "cluster_column",
        "tag",
    )
    updated = replace(recorded, **{name: getattr(manifest, name) for name in may_change})
    # Until the run is whole, the record of a gate is what withholds its accuracy.
    updated = replace(updated, gate=manifest.gate or recorded.gate)
    if recorded.is_too_noisy_beside(manifest):
        # The user's word that two probes saw one model holds for later runs too.
        updated = replace(updated, canaries=manifest.canaries)
    if updated != recorded:
        write_manifest(folder, updated)
