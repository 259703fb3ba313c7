"""What tuning found."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jevify.core.intervals import Interval
from jevify.jobs.tuning.candidates import as_tuned
from jevify.jobs.tuning.judging import Scores
from jevify.jobs.tuning.prompt_race import RivalResult
from jevify.jobs.tuning.threshold import CONFIDENCE
from jevify.prompting.wording import Style
from jevify.recipe.tunings import Tuning
from jevify.runs.summary import as_json

ASSUMPTION = "new rows are like these rows and are asked in the same way"


@dataclass(frozen=True, kw_only=True)
class TuningResult:
    """The fit, the evidence for it, and whether it was saved in the recipe."""

    tuning: Tuning
    style: Style
    standings: dict[Style, RivalResult]
    flip_rate: float | None
    fitted_on: int
    judged_on: int
    failed: int
    before: Scores | None  # None if the recipe's own prompt fails on too many rows
    after: Scores
    log_loss_change: tuple[float, Interval] | None
    is_worse: bool  # clearly so, on the held-out rows
    max_error: float | None
    has_custom_prompt: bool
    notes: list[str]
    recipe: Path = Path()
    skipped: int = 0
    requests: int = 0
    warnings: tuple[str, ...] = ()

    @property
    def saved(self) -> bool:
        """Whether the recipe was changed."""
        return bool(self.kept)

    @property
    def kept(self) -> list[str]:
        """The steps that were saved."""
        tuning = self.tuning
        steps = {
            "prompt": tuning.prompt,
            "rotations": tuning.rotations > 1,
            "position_prior": tuning.position_prior or tuning.word_position_prior,
            "temperature": tuning.temperature,
            "bias": tuning.bias,
            "threshold": tuning.threshold,
        }
        return [name for name, value in steps.items() if value and not self.is_worse]

    def to_json(self) -> dict[str, Any]:
        """As `jevify tune` prints it for programs."""
        fitted = self.tuning.model_dump(
            mode="json",
            exclude={"labels_version", "identity", "canaries", "examples", "rows", "date"},
        )
        if fitted["threshold"]:
            fitted["threshold"] |= {"confidence": CONFIDENCE, "assumes": ASSUMPTION}
        change, interval = self.log_loss_change or (None, None)
        is_open = any(one.log_loss is None for one in (self.before, self.after) if one)
        return {
            "recipe": str(self.recipe),
            "saved": self.saved,
            "kept": self.kept,
            **fitted,
            "max_error": self.max_error,
            "rows": {
                "fitted": self.fitted_on,
                "judged": self.judged_on,
                "failed": self.failed,
            },
            "skipped": self.skipped,
            "before": as_json(self.before) if self.before else None,
            "after": as_json(self.after),
            "log_loss_change": change,
            "log_loss_change_interval": interval and list(interval),
            "flip_rate": self.flip_rate,
            "rivals": [
                {
                    "prompt": as_tuned(style).model_dump(),
                    "rows": standing.rows,
                    "log_loss_gain": standing.gain.mean if standing.gain and not is_open else None,
                    "fault": standing.fault,
                }
                for style, standing in self.standings.items()
            ],
            "requests": self.requests,
            "notes": self.notes,
        }
