"""What `tune` found, in words."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from rich.table import Column

from jevify.cli import screen
from jevify.core.display import counted
from jevify.core.intervals import wilson
from jevify.jobs.tuning.candidates import describe
from jevify.jobs.tuning.result import ASSUMPTION, TuningResult
from jevify.jobs.tuning.threshold import CONFIDENCE, fewest_rows
from jevify.recipe.tunings import Scope, Threshold, Tuning
from jevify.runs.phrases import OPEN_RANGES, span

_METRICS = {
    "accuracy": "Accuracy",
    "log_loss": "Log loss",
    "ece": "Calibration error",
    "brier": "Brier score",
}
_MOST_OPTIONS_SHOWN = 8


def show(findings: TuningResult) -> None:
    screen.sentence(_result(findings), "bold")
    screen.table([Column(no_wrap=True), ""], _steps(findings))
    _show_metrics(findings)
    if threshold := findings.tuning.threshold:
        screen.paragraph(*(_guarantee(threshold) if findings.saved else ()))
    elif findings.max_error:
        screen.paragraph(*_no_threshold(findings.max_error))
    if findings.saved:
        screen.paragraph(_scope(findings.tuning.applies_to or [], findings.has_custom_prompt))


def _result(findings: TuningResult) -> str:
    cost, recipe = f"It took {findings.requests:,} requests.", findings.recipe
    if findings.is_worse:
        return f"Tuning was clearly worse, so {recipe} is unchanged. Tune on more rows. {cost}"
    if not findings.saved:
        return f"Nothing helped, so {recipe} is unchanged. {cost}"
    return f"Saved a tuning to {recipe}. {cost}"


def _scope(scopes: Sequence[Scope], is_own: bool) -> str:
    first, options = scopes[0], scopes[0].options or []
    if is_own:
        return (
            "It applies to this prompt file, for as long as its prompt and answers stay the same."
        )
    if first.question and not (scopes[1:] or first.descriptions or options[_MOST_OPTIONS_SHOWN:]):
        flag = {"choice": "-o", "score": "--level", "noul": ""}[first.type]
        listed = [word for name in options for word in (flag, name) if flag]
        return f"It applies to: jevify ask {shlex.join([first.question, *listed])}"
    parts = [f"every {scope.type}" for scope in scopes if scope.question is None]
    if fixed := len(scopes) - len(parts):
        parts.append(f"the {counted(fixed, 'question')} that the recipe lists under applies_to")
    return f"It applies to {' and '.join(parts)}."


def _steps(findings: TuningResult) -> Iterator[tuple[str, str]]:
    tuning, tried = findings.tuning, len(findings.standings)
    outcome = "changed" if tuning.prompt else "unchanged"
    prompt = f"{describe(findings.style)} ({outcome}; {counted(tried, 'other')} tried)"
    yield "Prompt", "your own" if findings.has_custom_prompt else prompt
    if findings.flip_rate is not None:
        flips = f"before tuning, reordering changed {findings.flip_rate:.0%} of a sample"
        yield "Positions", f"{_positions(tuning)} ({flips})"
    temperatures = ", ".join(
        f"{value:.2f} for {kind}" for kind, value in tuning.temperature.items()
    )
    yield "Temperature", temperatures or "none"
    for bias in tuning.bias:
        largest = sorted(bias.options, key=lambda name: -abs(bias.options[name]))
        shown = [f"{name} {bias.options[name]:+.2f}" for name in largest[:_MOST_OPTIONS_SHOWN]]
        rest = len(largest) - len(shown)
        yield "Bias", ", ".join(shown) + (f" and {rest} more" if rest else "")
    if not tuning.bias:
        yield "Bias", "none"


def _positions(tuning: Tuning) -> str:
    if tuning.rotations > 1:
        return f"the mean of {tuning.rotations} rotations, with one request for each"
    priors = [
        f"prior on {labels} " + " ".join(f"{value:.2f}" for value in prior)
        for labels, own in (
            ("letters", tuning.position_prior),
            ("words", tuning.word_position_prior),
        )
        for prior in own.values()
    ]
    return "; ".join(priors) or "left alone"


def _show_metrics(findings: TuningResult) -> None:
    skipped = f", with {findings.skipped:,} skipped" if findings.skipped else ""
    screen.paragraph(
        f"Chosen on {findings.fitted_on:,} rows{skipped}. "
        f"On {findings.judged_on:,} others, with 95% intervals:"
    )
    sides = {"Before": asdict(findings.before)} if findings.before else {}
    sides["After"] = asdict(findings.after)
    rows = [
        (label, *(_cell(side, name) for side in sides.values())) for name, label in _METRICS.items()
    ]
    screen.table(["", *sides], rows)
    if any(side["ranges"] for side in sides.values()):
        screen.sentence(OPEN_RANGES)
    if findings.log_loss_change and findings.log_loss_change[0]:
        change, interval = findings.log_loss_change
        screen.sentence(f"Log loss changed by {change:+.3f} ({span(interval)}).")


def _cell(scores: dict[str, Any], name: str) -> str:
    if name in scores["ranges"]:
        return span(scores["ranges"][name])
    return f"{scores[name]:.3f} ({span(scores[f'{name}_interval'])})"


def _guarantee(threshold: Threshold) -> Iterator[str]:
    low, high = wilson(threshold.answered, threshold.rows)
    yield (
        f"Threshold {threshold.probability:g}: {threshold.coverage:.0%} of answers reach it "
        f"({low:.0%} to {high:.0%}). At most {_percent(threshold.max_error)} of those are wrong."
    )
    yield (
        f"Of {threshold.rows:,} held-out rows it answered {threshold.answered:,}, and got "
        f"{threshold.wrong:,} wrong. Below the threshold an answer is marked as abstained."
    )
    yield f"This holds with {CONFIDENCE:.0%} confidence, if {ASSUMPTION}."


def _no_threshold(max_error: float) -> Iterator[str]:
    limit = _percent(max_error)
    yield f"No threshold keeps the error within {limit} at {CONFIDENCE:.0%} confidence."
    yield (
        f"That takes at least {fewest_rows(max_error):,} confident held-out answers with none "
        "wrong. Try more rows, a stronger model or a larger --max-error."
    )


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
