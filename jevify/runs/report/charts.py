"""The charts of confidence and accuracy, as SVG."""

from collections.abc import Iterable, Sequence
from math import ceil, floor

from jevify.core.display import counted, shorten
from jevify.runs.grid import Entry
from jevify.runs.metrics import BINS, Bin, accuracy_by_coverage, credit, reliability
from jevify.runs.phrases import fraction, span
from jevify.runs.report.markup import Markup, card, tag
from jevify.runs.run import Run
from jevify.runs.summary import Metrics

_LEFT, _TOP, _WIDTH, _HEIGHT = 52, 18, 440, 260
_TICKS = (0, 0.2, 0.4, 0.6, 0.8, 1)
_CURVE_POINTS = 200
_HISTORY_WIDTH, _MOST_RUNS_NAMED = 1040, 10


def reliability_card(run: Run, metrics: Metrics) -> Markup:
    marks = [*_bars(metrics.reliability, metrics.scored), _line([(0, 0), (1, 1)], "guide")]
    keys = [("series", "accuracy"), ("guide", "perfect calibration"), ("bar", "share of items")]
    if metrics.raw and metrics.raw.ece is not None:
        marks += _calibration(_bins_before_tuning(run), "before")
        keys.insert(1, ("before", "before tuning"))
    marks += _calibration(metrics.reliability, "series")
    return card(
        "Reliability",
        "Items are grouped by their confidence, which is the probability of their answer. Where a "
        "point lies below the diagonal, the model is right less often than it claims.",
        _plot("Confidence", "Accuracy", marks),
        _legend(keys),
    )


def coverage_card(run: Run, metrics: Metrics) -> Markup:
    curve = accuracy_by_coverage(
        ((max(item.probabilities), item.credit) for item in run.scored()), _CURVE_POINTS
    )
    chance = metrics.chance or 0.0
    points = [(0.0, curve[0].accuracy), *((cut.coverage, cut.accuracy) for cut in curve)]
    marks = [_line([(0, chance), (1, chance)], "guide"), _line(points, "series")]
    marks += [
        _dot(
            (cut.coverage, cut.accuracy),
            "series on-hover",
            f"Confidence of {fraction(cut.confidence)} or more: "
            f"coverage {fraction(cut.coverage)}, accuracy {fraction(cut.accuracy)}",
        )
        for cut in curve
    ]
    keys = [("series", "accuracy"), ("guide", "chance")]
    if metrics.coverage is not None and metrics.error_among_answered is not None:
        threshold = (metrics.coverage, 1 - metrics.error_among_answered)
        marks.append(_dot(threshold, "chosen", "The recipe's threshold"))
        keys.append(("chosen", "the recipe's threshold"))
    return card(
        "Accuracy against coverage",
        "The accuracy that you get if you keep only the most confident answers.",
        _plot("Share of items kept", "Accuracy", marks),
        _legend(keys),
    )


def confidence_card(run: Run) -> Markup:
    """What can be drawn of a run that has no gold."""
    confidences = [max(probabilities) for _, probabilities in run.answered()]
    bins = reliability(confidences, [0.0] * len(confidences))
    return card(
        "Confidence",
        "The probability of each item's top answer.",
        _plot("Confidence", "Share of items", _bars(bins, len(confidences))),
    )


def history_card(entries: Sequence[Entry]) -> Markup:
    """The runs stand at even steps, since deployments come in bursts."""
    ends = [end for one in entries for end in one.interval or ()]
    if not ends:
        return Markup()
    low, high = floor(min(ends) * 20) / 20, ceil(max(ends) * 20) / 20
    stretch, every = _HISTORY_WIDTH / _WIDTH, ceil(len(entries) / _MOST_RUNS_NAMED)

    def height(accuracy: float) -> float:
        return (accuracy - low) / (high - low)

    marks, points, dots = [], [], []
    for tick in _TICKS:
        label = f"{low + tick * (high - low):.2f}"
        marks.append(_line([(0, tick), (stretch, tick)], "grid"))
        marks.append(tag("text", label, x=_x(0) - 8, y=_y(tick) + 4, text_anchor="end"))
    for at, one in enumerate(entries):
        across, name = stretch * (at + 0.5) / len(entries), one.tag or one.folder
        if at % every == 0:
            for down, text in ((18, shorten(name, 16)), (34, (one.date or "")[:10])):
                marks.append(tag("text", text, x=_x(across), y=_y(0) + down, text_anchor="middle"))
        if one.accuracy is not None and one.interval:
            points.append((across, height(one.accuracy)))
            marks.append(_line([(across, height(end)) for end in one.interval], "bar range"))
            title = f"{name}: {fraction(one.accuracy)}, 95% interval {span(one.interval)}"
            dots.append(_dot(points[-1], "series", title))
    plot = tag(
        "svg",
        *marks,
        _line(points, "series"),
        *dots,
        viewBox=f"0 0 {_x(stretch) + 12:g} {_y(0) + 44:g}",
        role="img",
        aria_label="Accuracy of each run",
        class_="plot history",
    )
    caption = (
        "Each bar is a run's 95% interval. To judge a change, use the differences in the table "
        "below, which compare the runs item by item."
    )
    return card("Accuracy", caption, tag("div", plot, class_="scroll-across"), wide=True)


def _bins_before_tuning(run: Run) -> list[Bin]:
    return reliability(
        (max(item.before_tuning) for item in run.scored()),
        (credit(item.before_tuning, item.gold) for item in run.scored()),
    )


def _calibration(bins: Sequence[Bin], style: str) -> list[Markup]:
    dots = [
        _dot(
            (each.confidence, each.accuracy),
            style,
            f"{counted(each.items, 'item')}: confidence {fraction(each.confidence)}, "
            f"accuracy {fraction(each.accuracy)}",
        )
        for each in bins
    ]
    return [_line([(each.confidence, each.accuracy) for each in bins], style), *dots]


def _bars(bins: Iterable[Bin], total: int) -> list[Markup]:
    return [
        tag(
            "rect",
            tag("title", f"{each.low:.1f} to {each.high:.1f}: {counted(each.items, 'item')}"),
            x=_x(each.low) + 2,
            y=_y(each.items / total),
            width=_WIDTH / BINS - 4,
            height=_HEIGHT * each.items / total,
            rx=2,
            class_="bar",
        )
        for each in bins
    ]


def _plot(across: str, up: str, marks: Iterable[Markup]) -> Markup:
    frame = []
    for tick in _TICKS:
        frame += [
            _line([(0, tick), (1, tick)], "grid"),
            tag("text", f"{tick:g}", x=_x(0) - 8, y=_y(tick) + 4, text_anchor="end"),
            tag("text", f"{tick:g}", x=_x(tick), y=_y(0) + 18, text_anchor="middle"),
        ]
    return tag(
        "svg",
        *frame,
        tag("text", across, x=_x(0.5), y=_y(0) + 38, text_anchor="middle"),
        tag("text", up, transform=f"translate(14 {_y(0.5):g}) rotate(-90)", text_anchor="middle"),
        *marks,
        viewBox=f"0 0 {_x(1) + 12:g} {_y(0) + 44:g}",
        role="img",
        aria_label=f"{up} against {across.lower()}",
        class_="plot",
    )


def _legend(keys: Iterable[tuple[str, str]]) -> Markup:
    return tag("p", *(tag("span", name, class_=style) for style, name in keys), class_="legend")


def _line(points: Iterable[tuple[float, float]], style: str) -> Markup:
    path = " ".join(f"{_x(x):.1f},{_y(y):.1f}" for x, y in points)
    return tag("polyline", points=path, class_=style)


def _dot(point: tuple[float, float], style: str, title: str) -> Markup:
    return tag("circle", tag("title", title), cx=_x(point[0]), cy=_y(point[1]), r=4.5, class_=style)


def _x(share: float) -> float:
    return _LEFT + share * _WIDTH


def _y(share: float) -> float:
    return _TOP + (1 - share) * _HEIGHT
