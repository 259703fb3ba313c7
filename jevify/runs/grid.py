"""Several models on several suites, or one suite over time, as one table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from statistics import fmean

from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.intervals import Interval, share_interval
from jevify.runs.classes import distinct_names
from jevify.runs.comparison import Comparison, Gated, compare
from jevify.runs.doubtful_keys import doubtful_keys
from jevify.runs.gates import Gates, Verdict
from jevify.runs.pairing import pair_items
from jevify.runs.run import Run


@dataclass(frozen=True)
class Entry:
    """One run. Its difference is from the first model's run of the suite, on the items of both."""

    model: str  # in a grid, with its tag
    suite: str
    folder: str
    tag: str | None
    date: str | None
    scored: int
    failed: int
    skipped: int
    unfinished: int
    accuracy: float | None  # None for a run that is unfinished, or has no golds
    interval: Interval | None
    paired: int | None
    difference: float | None  # 0 for the first model's own run
    difference_interval: Interval | None
    agreement: float | None
    verdict: str | None


@dataclass(frozen=True)
class Grid(Gated):
    """An entry for each model and suite. The gates hold each model against the first."""

    grid: tuple[Entry, ...]
    lacking: tuple[str, ...] = ()  # with a gate: each run that there should be and is not

    @property
    def missed(self) -> tuple[str, ...]:
        """Each gate that a run does not pass, and each run that is lacking, in words."""
        return (*super().missed, *self.lacking)

    @property
    def verdict(self) -> Verdict | None:
        """None without a gate."""
        return "fail" if self.lacking else super().verdict


@dataclass(frozen=True)
class History(Gated):
    """The runs of one suite, the earliest first. The gates hold each against that one."""

    history: tuple[Entry, ...]


def by_suite(runs: Sequence[Run]) -> list[list[Run]]:
    """Runs are of one suite if at least half of the shorter one's items are in the other."""
    suites: list[list[Run]] = []
    for run in runs:
        own = next((suite for suite in suites if _are_of_one_suite(suite[0], run)), None)
        if own is None:
            suites.append([run])
        else:
            own.append(run)
    return suites


def make_grid(suites: Sequence[Sequence[Run]], gates: Gates) -> Grid:
    """The first run of the first suite is the first model's."""
    models = _by_model(suites)
    if gates and len(models) == 1:
        raise InputError(
            "These runs are all of one model, so the gate has nothing to compare them with. Add "
            "the runs of another model."
        )
    model_names = _model_names([next(iter(own.values())) for own in models])
    suite_names = distinct_names([suite_name(suite[0]) for suite in suites])
    entries, comparisons, lacking = [], [], []
    for at, suite in enumerate(suite_names):
        for model, own in zip(model_names, models, strict=True):
            run, first = own.get(at), models[0].get(at)
            if run is None:
                lacking.append(f"{model} has no run of {suite}, so the gate cannot pass.")
                continue
            held = compare(first, run, gates) if first and first is not run else None
            if held:
                comparisons.append(held)
            entries.append(_entry(model, suite, run, held, is_first=first is run))
    doubtful = tuple(key for suite in suites for key in doubtful_keys(suite))
    return Grid(tuple(comparisons), doubtful, tuple(entries), tuple(lacking) if gates else ())


def make_history(runs: Sequence[Run], gates: Gates) -> History:
    """Runs of earlier releases have no date. They come first, in the order given."""
    if len(suites := by_suite(runs)) > 1:
        raise InputError(
            f"{flag('history')} follows one suite, but {suites[0][0].name} and "
            f"{suites[1][0].name} are runs of different suites. Name the runs of one."
        )
    first, *later = runs = sorted(runs, key=lambda run: run.manifest.date or "")
    comparisons = tuple(compare(first, run, gates) for run in later)
    entries = entries_of(runs, comparisons, [run.manifest.model for run in runs])
    return History(comparisons, doubtful_keys(runs), entries)


def entries_of(
    runs: Sequence[Run], comparisons: Sequence[Comparison], models: Sequence[str] = ()
) -> tuple[Entry, ...]:
    """Of runs of one suite, from the first one's comparison with each of the others."""
    suite, models = suite_name(runs[0]), models or _model_names(runs)
    return tuple(
        _entry(model, suite, run, held, is_first=held is None)
        for model, run, held in zip(models, runs, [None, *comparisons], strict=True)
    )


def suite_name(run: Run) -> str:
    first, *others = run.manifest.suite_files or ("",)
    if not others:
        return first or "items"
    folders = {str(PurePath(file).parent) for file in (first, *others)}
    is_in_one = len(folders) == 1 and folders != {"."}
    return (
        f"{folders.pop()} ({len(others) + 1} files)"
        if is_in_one
        else f"{first} and {len(others)} more"
    )


def _are_of_one_suite(one: Run, other: Run) -> bool:
    if one.manifest.suite_digest == other.manifest.suite_digest:
        return True
    # Within one file, a template may have changed the words.
    same = sum(
        a.gold == b.gold and (a.file == b.file or (a.question, a.state) == (b.question, b.state))
        for a, b in pair_items(one, other)
    )
    return 2 * same >= max(1, min(len(one.results), len(other.results)))


def _by_model(suites: Sequence[Sequence[Run]]) -> list[dict[int, Run]]:
    """Each model's runs, by the suite's place. A second run of one suite is another model's."""
    models: list[dict[int, Run]] = []
    for at, suite in enumerate(suites):
        for run in suite:
            free = (own for own in models if at not in own)
            own = next(
                (own for own in free if _are_of_one_model(run, next(iter(own.values())))), None
            )
            if own is None:
                models.append({at: run})
            else:
                own[at] = run
    return models


def _are_of_one_model(a: Run, b: Run) -> bool:
    one, other = a.manifest, b.manifest
    is_named_alike = (one.model, one.tag) == (other.model, other.tag)
    return is_named_alike and "model weights" not in one.differences(other, same_model=True)


def _model_names(runs: Sequence[Run]) -> list[str]:
    """With the tag. Where that does not tell them apart, with a run's folder."""
    named, names = [(run.manifest.model, run.manifest.tag) for run in runs], []
    for run, (model, tag) in zip(runs, named, strict=True):
        mark = run.name if named.count((model, tag)) > 1 else tag
        names.append(f"{model} ({mark})" if mark else model)
    return names


def _entry(model: str, suite: str, run: Run, held: Comparison | None, *, is_first: bool) -> Entry:
    scored = list(run.scored())
    credits = [] if run.unfinished else [item.credit for item in scored]
    paired = held if credits else None
    difference = paired.difference if paired else None
    if is_first and credits:
        difference = 0.0
    return Entry(
        model=model,
        suite=suite,
        folder=run.name,
        tag=run.manifest.tag,
        date=run.manifest.date,
        scored=len(scored),
        failed=sum(result.error is not None for result in run.results),
        skipped=run.manifest.skipped,
        unfinished=run.unfinished,
        accuracy=fmean(credits) if credits else None,
        interval=share_interval(credits, [item.cluster for item in scored]) if credits else None,
        paired=paired.paired if paired else None,
        difference=difference,
        difference_interval=paired.interval if paired else None,
        agreement=held.agreement if held else None,
        verdict=held.verdict if held else None,
    )
