"""A run's metrics, and the report and spreadsheet that show them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError
from jevify.core.files import Warn
from jevify.core.flags import flag
from jevify.core.privacy import as_private_as
from jevify.runs.controls import control_metrics
from jevify.runs.folder import REPORT_FILE, SPREADSHEET_FILE
from jevify.runs.manifest import MANIFEST_FILE
from jevify.runs.report import write_report
from jevify.runs.results import RESULTS_FILE, Result
from jevify.runs.run import Run
from jevify.runs.spreadsheet import write_csv
from jevify.runs.summary import Metrics, as_json, summarize

# What every one of these files has near its start, and a user's file of that name will not.
_OUR_MARKS = {REPORT_FILE: " · jevify</title>", SPREADSHEET_FILE: "id,file,group,type,state,"}


@dataclass(frozen=True)
class DryRun:
    """What a job would ask, and the least that it would cost."""

    items: int
    requests: int  # the least: without checks, retries and second looks at a label
    prompts: tuple[dict[str, Any], ...]  # the first few


@dataclass(frozen=True, kw_only=True)
class Trial:
    """What a job will cost, projected from a few random rows. Those rows are part of it."""

    rows: int  # that the job has to ask about: neither repeats, nor those answered earlier
    asked: int
    requests: int
    input_tokens: int | None  # None if the server does not count them
    seconds: float
    exit_code: int = 0  # the highest of the asked rows' failures


@dataclass(frozen=True, kw_only=True)
class Evaluation(Metrics):
    """A run's metrics, each an attribute, and each item's result."""

    results: Sequence[Result] = field(repr=False)
    warnings: tuple[str, ...] = ()
    passed: bool | None = None  # whether it passed `fail_under` or `max_drop`; None without either
    dry_run: DryRun | None = None  # in place of results, if nothing was to be asked
    trial: Trial | None = None  # in place of results, if only a few items were to be asked

    def to_json(self) -> dict[str, Any]:
        """As `jevify eval` prints it for programs."""
        if self.dry_run:
            return as_json(self.dry_run)
        if self.trial:
            return {"trial": as_json(self.trial)}
        return as_json(
            Metrics(**{name: getattr(self, name) for name in Metrics.__dataclass_fields__})
        )


def publish(run: Run, out: Path | None, warn: Warn) -> Evaluation:
    """Given `out`, the report and the spreadsheet are written there."""
    metrics = replace(summarize(run), controls=control_metrics(run))
    if out:
        if not (out.exists() and any(map(out.samefile, run.folders))):
            _refuse_foreign(out)
        with as_private_as(folder / RESULTS_FILE for folder in run.folders):
            write_report(run, metrics, out / REPORT_FILE, warn)
            write_csv(run, out / SPREADSHEET_FILE, warn)
    return Evaluation(**vars(metrics), results=run.on_disk or run.results)


def _refuse_foreign(out: Path) -> None:
    if (out / MANIFEST_FILE).exists():
        raise InputError(f"{out} holds another run, and its report. Choose another {flag('out')}.")
    for name, mark in _OUR_MARKS.items():
        with suppress(OSError), (out / name).open("rb") as file:
            if mark.encode() not in file.read(4096):
                raise InputError(
                    f"{out / name} does not belong to a run, and would be overwritten. Choose "
                    f"another {flag('out')}."
                )
