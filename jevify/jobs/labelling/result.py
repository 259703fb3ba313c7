"""What `label` found."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from jevify.jobs.labelling.escalating import Escalation
from jevify.jobs.labelling.shares import Share
from jevify.runs.publishing import DryRun, Trial
from jevify.runs.summary import as_json
from jevify.runs.votes import VoteMetrics


@dataclass(frozen=True, kw_only=True)
class Findings:
    """About one question. A figure that does not apply is None."""

    shares_of: Literal["model", "truth"]
    answered: int
    gold_rows: int
    accuracy: float | None  # on the gold rows
    mean_score: float | None  # the mean of ID_score, which is the model's
    abstained: int | None
    flip_rate: float | None  # how often the order of the options changed the answer
    nearest: VoteMetrics | None  # on the gold rows, or else on some of the examples
    escalation: Escalation | None


@dataclass(frozen=True, kw_only=True)
class Labelling:
    """`asked`, `reused` and `failed` count questions. The other counts are of rows."""

    model: str
    rows: int
    asked: int = 0
    reused: int = 0
    failed: int = 0
    skipped: int = 0
    empty: int = 0
    escalated: int = 0
    requests: int = 0
    requests_saved: int | None = None  # of the second recipe's
    shown: tuple[str, ...] = ()  # the columns that the model saw
    shares: dict[str, dict[str, Share]] = field(default_factory=dict)
    questions: dict[str, Findings] = field(default_factory=dict)
    files: tuple[str, ...] = ()
    exit_code: int = 0  # the highest of the failures'
    table: Any = field(default=None, repr=False, compare=False)  # None for a table from files
    warnings: tuple[str, ...] = ()
    dry_run: DryRun | None = None  # in place of answers, if nothing was to be asked
    trial: Trial | None = None  # in place of answers, if only a few rows were to be asked

    def to_json(self) -> dict[str, Any]:
        """As `jevify label` prints it for programs."""
        if self.dry_run:
            return as_json(self.dry_run) | {"rows": self.rows, "reused": self.reused}
        if self.trial:
            return {"trial": as_json(self.trial)}
        data = as_json(replace(self, table=None))
        return {k: v for k, v in data.items() if k not in ("table", "warnings", "dry_run", "trial")}
