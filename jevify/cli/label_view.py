"""What `label` found, for a terminal or a pipe."""

from collections.abc import Iterator, Sequence

from rich.table import Column

from jevify.cli import screen
from jevify.cli.run_view import show_stats
from jevify.core.display import counted, shorten
from jevify.jobs.labelling.result import Findings, Labelling, Shares, Topic
from jevify.jobs.labelling.shares import FEWEST_GOLDS
from jevify.runs.phrases import Stat, fraction, span, vote_stats

_MAX_OPTIONS = 12
_MAX_OPTIONS_OF_A_GROUP, _MAX_GROUPS = 5, 30
_MAX_NAME = 40
_UNCORRECTED = (
    "An uncorrected share just counts the model's answers. To correct it, a person must answer at "
    f"least {FEWEST_GOLDS} random rows of that group."
)
_NO_INTERVAL = "the model's share"


def show_labelling(result: Labelling) -> None:
    screen.sentence(f"{result.model} labelled {_rows_labelled(result)}.", "bold")
    screen.sentence(
        f"{counted(result.asked, 'question')} asked, {result.reused:,} reused, "
        f"{result.failed:,} failed."
        + (f" {counted(result.skipped, 'bad row')} skipped." if result.skipped else "")
    )
    if result.requests_saved is not None:
        saved = counted(result.requests_saved, "request")
        screen.sentence(
            f"{counted(result.escalated, 'row')} went to the second model. That saved {saved}."
            if result.requests_saved
            else "Escalating saved nothing: the second model answered every row.",
        )
    for topic in result.topics():
        _show_shares(topic, result.shares[topic.id])
        if covered := result.covered(topic):
            screen.paragraph(f"For the {covered.rows:,} older rows, which have been sampled:")
            _show_shares(topic, covered.shares)
        if topic.is_tagged:
            tags = result.tags[topic.id].items()
            stats = ((tag, stat) for tag, id in tags for stat in _stats(result.questions[id]))
            show_stats(Stat(f"{s.label}, {tag}", s.value, s.remark) for tag, s in stats)
        else:
            show_stats(_stats(result.questions[topic.id]))
        if result.by_group:
            _show_groups(topic, result)


def _rows_labelled(result: Labelling) -> str:
    rows = counted(result.rows, "row")
    if result.limited_to is not None:
        return f"{result.limited_to:,} of the {rows}"
    return f"{rows}, of which {result.empty:,} had nothing to ask" if result.empty else rows


def _show_shares(topic: Topic, shares: Shares) -> None:
    names = topic.largest(shares, _MAX_OPTIONS)
    are_true = [bool(shares[name].interval) for name in names]
    headers = ["Model's share"]
    if any(are_true):
        headers = ["True share" if all(are_true) else "Share", "95% interval"]
    rows = []
    for name in names:
        share, interval = shares[name].share, shares[name].interval
        cells = [
            shorten(name, _MAX_NAME),
            fraction(share),
            span(interval) if interval else _NO_INTERVAL,
        ]
        rows.append(cells[: 1 + len(headers)])
    screen.table([shorten(topic.id, _MAX_NAME), *screen.numeric(*headers)], rows)
    if len(names) < len(shares):
        screen.sentence(f"The largest {len(names)} of {len(shares)}; --json has them all.", "dim")


def _show_groups(topic: Topic, result: Labelling) -> None:
    """A column for each option while all are plain counts, and else a line for each."""
    groups = dict(list(result.by_group.items())[-_MAX_GROUPS:])
    options = topic.worth_showing(result.shares[topic.id], _MAX_OPTIONS_OF_A_GROUP)
    names = [shorten(option, _MAX_NAME) for option in options]
    rows = []
    columns: Sequence[Column | str]
    if any(result.questions[id].checked for id in topic.questions):
        counts, shares = screen.numeric("Rows", "Checked"), screen.numeric("Share", "95% interval")
        columns = [*counts, "Answer", *shares]
        for group, own in groups.items():
            start = [shorten(group, _MAX_NAME), f"{own.rows:,}", f"{own.checked(topic):,}"]
            for option, name in zip(options, names, strict=True):
                one = own.shares[topic.id][option]
                interval = span(one.interval) if one.interval else "uncorrected"
                rows.append([*start, name, fraction(one.share), interval])
                start = ["", "", ""]
    else:
        columns = [*screen.numeric("Rows", *names)]
        for group, own in groups.items():
            cells = (fraction(own.shares[topic.id][option].share) for option in options)
            rows.append([shorten(group, _MAX_NAME), f"{own.rows:,}", *cells])
    screen.table([f"{shorten(topic.id, _MAX_NAME)} by group", *columns], rows)
    if set(result.groups_with_too_few_checks(topic)) & groups.keys():
        screen.sentence(_UNCORRECTED, "dim")
    if len(groups) < len(result.by_group):
        screen.sentence(
            f"The last {len(groups)} of {len(result.by_group):,} groups; --json has them all.",
            "dim",
        )


def _on_golds(rows: int) -> str:
    return f"on {counted(rows, 'row')} with a known answer"


def _stats(findings: Findings) -> Iterator[Stat]:
    if findings.accuracy is not None:
        yield Stat(
            "Model's accuracy", fraction(findings.accuracy), _on_golds(findings.accuracy_rows)
        )
    if findings.mean_score is not None:
        yield Stat("Mean score", f"{findings.mean_score:.2f}", "from the model's probabilities")
    if nearest := findings.nearest:
        yield Stat("Model and vote", fraction(nearest.together), _on_golds(nearest.rows))
        yield from vote_stats(nearest)
    if findings.abstained is not None:
        yield Stat("Abstained", f"{findings.abstained:,}", "rows below the tuned threshold")
    if findings.flip_rate is not None:
        yield Stat(
            "Flip rate", fraction(findings.flip_rate), "changed when the options were reordered"
        )
    if step := findings.escalation:
        yield Stat(
            "Asked of both models", f"{step.sampled:,}", f"they differ on {step.disagreed:,}"
        )
        above = f"probability above {step.threshold:.3f}" if step.threshold and step.kept else ""
        yield Stat("First model only", f"{step.kept:,}", above)
