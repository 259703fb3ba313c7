"""What `label` found, for a terminal or a pipe."""

from collections.abc import Iterator, Mapping

from jevify.cli import screen
from jevify.cli.run_view import show_stats
from jevify.core.display import counted, shorten
from jevify.jobs.labelling.result import Findings, Labelling
from jevify.jobs.labelling.shares import Share
from jevify.runs.phrases import Stat, fraction, span, vote_stats

_MAX_OPTIONS = 12
_MAX_NAME = 40


def show_labelling(result: Labelling) -> None:
    empty = f", of which {result.empty:,} had nothing to ask" * bool(result.empty)
    screen.sentence(f"{result.model} labelled {counted(result.rows, 'row')}{empty}.", "bold")
    screen.sentence(
        f"{counted(result.asked, 'question')} asked, {result.reused:,} reused, "
        f"{result.failed:,} failed."
        + (f" {counted(result.skipped, 'bad row')} skipped." if result.skipped else "")
    )
    if result.requests_saved is not None:
        saved = counted(result.requests_saved, "request")
        screen.sentence(
            f"{counted(result.escalated, 'row')} went to the second recipe. That saved {saved}."
            if result.requests_saved
            else "Escalating saved nothing: the second recipe answered every row.",
        )
    for id, findings in result.questions.items():
        _show_shares(id, result.shares[id], findings)
        show_stats(_stats(findings))


def _show_shares(id: str, shares: Mapping[str, Share], findings: Findings) -> None:
    headers = (
        ("True share", "95% interval") if findings.shares_of == "truth" else ("Model's share",)
    )
    names = list(shares)
    if len(names) > _MAX_OPTIONS:
        names = sorted(names, key=lambda name: -(shares[name].share or 0))[:_MAX_OPTIONS]
    rows = [
        [
            shorten(name, _MAX_NAME),
            fraction(one.share),
            *([span(one.interval)] if one.interval else []),
        ]
        for name, one in zip(names, map(shares.__getitem__, names), strict=True)
    ]
    screen.table([shorten(id, _MAX_NAME), *screen.numeric(*headers)], rows)
    if len(names) < len(shares):
        screen.sentence(f"The largest {len(names)} of {len(shares)}; --json has them all.", "dim")


def _stats(findings: Findings) -> Iterator[Stat]:
    if findings.accuracy is not None:
        on = f"on {counted(findings.gold_rows, 'gold row')}"
        yield Stat("Accuracy", fraction(findings.accuracy), on)
    if findings.mean_score is not None:
        yield Stat(
            "Mean score", f"{findings.mean_score:.2f}", "the model's, weighted by probability"
        )
    if nearest := findings.nearest:
        yield Stat("Model and vote", fraction(nearest.together), f"on {nearest.rows:,} solved rows")
        yield from vote_stats(nearest)
    if findings.abstained is not None:
        yield Stat("Abstained", f"{findings.abstained:,}", "under the tuned threshold")
    if findings.flip_rate is not None:
        yield Stat("Flip rate", fraction(findings.flip_rate), "changed with the options' order")
    if step := findings.escalation:
        yield Stat("Sampled", f"{step.sampled:,}", f"the recipes differ on {step.disagreed:,}")
        above = f"above {step.threshold:.3f}" if step.threshold and step.kept else ""
        yield Stat("Kept from the first", f"{step.kept:,}", above)
