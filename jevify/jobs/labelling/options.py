"""What is particular to `label` among its keywords, and the files that they name."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.pipeline.cluster.connecting import check_address
from jevify.pipeline.inputs import Inputs, RunnerSettings
from jevify.pipeline.trial import check_trial
from jevify.recipe.storage import RecipeName, locate
from jevify.tables.standard_input import STANDARD_STREAM


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """Making one refuses the keywords that do not go together."""

    out: Path | None = None
    in_place: bool = False
    escalate: RecipeName = None
    agree: float | None = None
    review: int | None = None
    gold: Sequence[Path] = ()
    gold_is_random: bool = False
    group: str | None = None
    report: Path | None = None
    store: Path | None = None
    ray: str | None = None
    actors: int | None = None
    rotations: int | None = None
    tuned: bool = True
    dry_run: bool = False
    trial: int | None = None

    def __post_init__(self) -> None:
        check_trial(self.trial, self, "dry_run", "ray", "escalate", "review")
        if self.trial and self.out == STANDARD_STREAM:
            raise InputError(
                f"{flag('trial')} keeps its answers beside a file. Name one as {flag('out')}."
            )
        check_address(self.ray, self.actors)
        if self.agree is not None and self.escalate is None:
            raise InputError(
                f"{flag('agree')} is how far to agree with a second recipe. "
                f"Name it in {flag('escalate')}."
            )
        if self.agree is not None and not 0 < self.agree <= 1:
            raise InputError(f"{flag('agree')} is a fraction above 0 and up to 1, such as 0.95.")
        is_count = type(self.review) is int and self.review >= 1
        if self.review is not None and not (is_count and (self.out or self.in_place)):
            raise InputError(
                f"{flag('review')} is a number of rows, which are written beside {flag('out')}."
            )

        if self.report and self.report.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{flag('report')} is a web page. End its name in .html.")

    def runner_settings(self, inputs: Inputs) -> list[RunnerSettings]:
        """The first answers every row. A second is for the rows that are escalated."""
        first = inputs.runner_settings(tuned=self.tuned, rotations=self.rotations)
        if self.escalate is None:
            return [first]
        return [first, replace(first, recipe=inputs.load(self.escalate), urls=[])]

    def also_read(self, inputs: Inputs) -> list[Path]:
        return [*inputs.paths, *([] if self.escalate is None else [locate(self.escalate)])]


def check_not_read(written: Sequence[Path], read: Sequence[Path]) -> None:
    for at, path in enumerate(written):
        for other in (*read, *written[:at]):
            is_there = os.path.exists(path) and os.path.exists(other)  # noqa: PTH110 (never raises)
            if path.samefile(other) if is_there else path.absolute() == other.absolute():
                raise InputError(
                    f"Writing {path} would overwrite {other}. Choose another {flag('out')}. To "
                    f"label rows that were added to an earlier output, give {flag('in_place')} "
                    f"and no {flag('out')}."
                )
