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
                f"{flag('trial')} saves its answers beside the output file, so it cannot use "
                f"standard output. Name a file as {flag('out')}."
            )
        check_address(self.ray, self.actors)
        if self.agree is not None and self.escalate is None:
            raise InputError(
                f"{flag('agree')} needs a larger model to agree with. "
                f"Name its recipe in {flag('escalate')}."
            )
        if self.agree is not None and not 0 < self.agree <= 1:
            raise InputError(f"{flag('agree')} must be above 0 and at most 1, such as 0.95.")
        if self.review is not None and (type(self.review) is not int or self.review < 1):
            raise InputError(f"{flag('review')} must be a number of rows, such as 200.")
        if self.review and not (self.out or self.in_place):
            raise InputError(
                f"{flag('review')} writes its sheet beside the output file. "
                f"Name that file as {flag('out')}."
            )
        if self.report and self.report.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"{flag('report')} writes a web page. End its name in .html.")

    def runner_settings(self, inputs: Inputs) -> list[RunnerSettings]:
        """The first answers every row. A second is for the rows that are escalated."""
        first = inputs.runner_settings(tuned=self.tuned, rotations=self.rotations)
        if self.escalate is None:
            return [first]
        return [first, replace(first, recipe=inputs.load(self.escalate), urls=[])]

    def also_read(self, inputs: Inputs) -> list[Path]:
        return [*inputs.paths, *([] if self.escalate is None else [locate(self.escalate)])]


def check_not_read(written: Sequence[tuple[str, Path]], read: Sequence[Path]) -> None:
    """Each file to be `written` comes with the keyword that decides its name."""
    taken = list(read)
    for keyword, path in written:
        if other := next((one for one in taken if _is_same_file(path, one)), None):
            advice = f"Choose another {flag(keyword)}."
            if keyword == "out":
                advice += f" {how_to_label_in_place()}"
            raise InputError(f"Writing {path} would overwrite {other}. {advice}")
        taken.append(path)


def how_to_label_in_place() -> str:
    return (
        "To label rows that you added to an earlier output, give "
        f"{flag('in_place')} and no {flag('out')}."
    )


def _is_same_file(one: Path, other: Path) -> bool:
    if os.path.exists(one) and os.path.exists(other):  # noqa: PTH110 (never raises)
        return one.samefile(other)
    return one.absolute() == other.absolute()
