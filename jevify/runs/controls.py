"""What a run's controls show. Each is stored as a run of its own, inside the run's folder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Literal

from jevify.core.display import counted
from jevify.core.intervals import Interval, paired_interval, share_interval
from jevify.runs.manifest import MANIFEST_FILE, Manifest
from jevify.runs.positions import rotation_metrics
from jevify.runs.run import Run, ScoredItem, load_runs

VERSION = 1  # of the rules by which an item becomes a control's
NAMES = ("blind", "shuffled", "order")

# What a control takes from an item.
Evidence = Literal["pictures", "passage", "question"]

# A model "barely uses" its evidence if the interval of the drop includes 0 and ends below this.
_SMALL_DIFFERENCE = 0.15


@dataclass(frozen=True, kw_only=True)
class ControlMetrics:
    """Over the items that were scored both in the run and in the control."""

    items: int
    failed: int
    unfinished: int
    exit_code: int  # the highest of its failures
    sentence: str
    real_accuracy: float | None = None
    accuracy: float | None = None
    # blind and shuffled: the real run's accuracy minus this one's
    difference: float | None = None
    interval: Interval | None = None
    # order
    accuracy_all_orders: float | None = None
    by_position: tuple[float, ...] | None = None


def control_folder(run: Path, name: str) -> Path:
    return run / "controls" / name


def control_manifest(
    of_run: Manifest, name: str, evidence: Sequence[Evidence], items: int
) -> Manifest:
    control = {"name": name, "version": VERSION, "evidence": list(evidence)}
    return replace(of_run, identity=of_run.identity | {"control": control}, items=items)


def control_metrics(run: Run) -> dict[str, ControlMetrics] | None:
    found = {}
    for name in NAMES:
        folders = [control_folder(folder, name) for folder in run.folders]
        if present := [folder for folder in folders if (folder / MANIFEST_FILE).exists()]:
            control = load_runs(present, same_model=True)
            # A run that kept nothing may have been begun anew, beside an earlier one's controls.
            if run.manifest.differences(control.manifest, same_model=True) == ["control"]:
                found[name] = _compared(name, run, control)
    return found or None


def _compared(name: str, run: Run, control: Run) -> ControlMetrics:
    real = {item.result.id: item for item in run.scored()}
    scored = [item for item in control.scored() if item.result.id in real]
    failures = [result for result in control.results if result.error is not None]
    found = ControlMetrics(
        items=len(scored),
        failed=len(failures),
        unfinished=control.unfinished,
        exit_code=max((result.exit_code for result in failures), default=0),
        sentence=f"The {name} control has no answers yet.",
    )
    if scored:
        paired = [real[item.result.id] for item in scored]
        found = replace(
            found, accuracy=_accuracy(scored), real_accuracy=_accuracy(paired), sentence=""
        )
        if name == "order":
            found = _with_orders(found, scored, paired)
        else:
            clusters = [run.clusters[item.result.id] for item in scored]
            differences = [a.credit - b.credit for a, b in zip(paired, scored, strict=True)]
            interval = paired_interval(differences, clusters)
            evidence = " or ".join(control.manifest.identity["control"]["evidence"])
            found = replace(found, difference=fmean(differences), interval=interval)
            sentence = _on_evidence(name, evidence, found)
            if name == "blind":
                sentence += _on_guessing(evidence, scored, clusters)
            found = replace(found, sentence=sentence)
    return replace(found, sentence=found.sentence + _on_coverage(found, len(real)))


def _with_orders(
    found: ControlMetrics, scored: Sequence[ScoredItem], paired: Sequence[ScoredItem]
) -> ControlMetrics:
    always = [item.credit == 1 and not item.result.flipped for item in scored]
    stayed = [own for own, real in zip(always, paired, strict=True) if real.credit == 1]
    rotated = rotation_metrics(item.result for item in scored)
    preference = (rotated and rotated.preference) or "No preference for a position was found."
    sentence = (
        f"The model got {counted(len(stayed), 'item')} right in the main run. Of those, "
        f"{sum(stayed):,} stayed right every time that the options were reordered. {preference}"
    )
    by_position = rotated.by_position if rotated else None
    return replace(
        found, accuracy_all_orders=fmean(always), by_position=by_position, sentence=sentence
    )


def _on_evidence(name: str, evidence: str, found: ControlMetrics) -> str:
    assert found.interval is not None
    if name == "blind":
        real, control = f"with the {evidence}", "without"
    else:
        real, control = f"with each item's own {evidence}", "with another item's"
    low, high = found.interval
    if low > 0:
        verdict = f"So the model uses the {evidence}."
    elif high < 0:
        verdict = f"So the model does worse with the right {evidence}."
    elif high < _SMALL_DIFFERENCE:
        verdict = f"So the model barely uses the {evidence}."
    else:
        verdict = f"These are too few items to tell whether the model uses the {evidence}."
    return (
        f"Accuracy is {found.real_accuracy:.2f} {real}, and {found.accuracy:.2f} {control}. The "
        f"difference is {found.difference:.2f} (95% interval {low:.2f} to {high:.2f}). {verdict}"
    )


def _on_guessing(evidence: str, scored: Sequence[ScoredItem], clusters: Sequence[int]) -> str:
    """Whether what is left is worth more than the best answer that ignores the item."""
    golds = [item.gold_as_shown for item in scored]
    commonest = max(map(golds.count, set(golds))) / len(golds)
    guessing = max(commonest, fmean(1 / len(item.probabilities) for item in scored))
    if share_interval([item.credit for item in scored], clusters)[0] <= guessing:
        return f" Without the {evidence}, it does not clearly beat guessing ({guessing:.2f})."
    left = {"pictures": "the text alone gives", "question": "the options alone give"}.get(
        evidence, "the rest of the item gives"
    )
    return (
        f" Even without the {evidence}, it beats guessing ({guessing:.2f}), so {left} some "
        "answers away."
    )


def _on_coverage(found: ControlMetrics, of: int) -> str:
    if missing := found.failed + found.unfinished:
        items = counted(missing, "item")
        return f" This control has no answer for {items}. Run the same eval again to finish it."
    return f" This control covers {found.items:,} of the {of:,} items." if found.items < of else ""


def _accuracy(scored: Sequence[ScoredItem]) -> float:
    return fmean(item.credit for item in scored)
