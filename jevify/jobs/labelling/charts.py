"""Shares as bars and over time. Places are percentages, so the text keeps its size on a phone."""

from collections.abc import Iterable, Iterator, Mapping
from math import ceil

from jevify.core.display import shorten
from jevify.jobs.labelling.shares import Share
from jevify.runs.report.markup import Markup, tag

_LONGEST_NAME = 60
_ROOM_FOR_LABELS = 30  # characters under a chart, which a phone must fit


def percent(share: float | None) -> str:
    if share is None:
        return "-"
    # Rounding must not turn a few rows into none, or into all.
    if 0 < share < 0.005 or 0.995 <= share < 1:
        return "<1%" if share < 0.5 else ">99%"
    return f"{share:.0%}"


def likely_range(share: Share) -> str:
    """Rounded outwards, so that it holds all that the interval does."""
    if share.interval is None:
        return ""
    low, high = share.interval
    return f"{int(low * 100 + 1e-9)}% to {ceil(high * 100 - 1e-9)}%"


def in_words(share: Share) -> str:
    return (
        f"{percent(share.share)} ({likely_range(share)})"
        if share.interval
        else percent(share.share)
    )


def bars(shares: Mapping[str, Share]) -> Markup:
    """A line for each: its name, a bar with its interval, and the numbers."""
    lines = []
    for name, one in shares.items():
        marks = [tag("rect", width=_at(one.share or 0), height=18, rx=3, class_=_kind(one))]
        if one.interval:
            low, high = map(_at, one.interval)
            marks += [tag("line", x1=low, x2=high, y1=9, y2=9)]
            marks += [tag("line", x1=end, x2=end, y1=4, y2=14) for end in (low, high)]
        within = tag("small", f" ({likely_range(one)})" if one.interval else "")
        numbers = tag("dd", tag("b", percent(one.share)), within)
        bar = tag("dd", tag("svg", *marks, aria_hidden="true"), class_="track")
        lines.append(tag("div", tag("dt", shorten(name, _LONGEST_NAME)), bar, numbers))
    return tag("dl", *lines, class_="bars")


def scale_for(shares: Iterable[Share]) -> float:
    """The top of a scale from 0 that holds all of these."""
    highest = max(((one.interval or (0, one.share or 0))[1] for one in shares), default=0)
    return next((step for step in (0.1, 0.2, 0.4, 0.6, 0.8) if highest <= step), 1)


def over_time(shares: Mapping[str, Share], top: float) -> Markup:
    """A dot for each period, with its interval."""
    marks = []
    for level in (0, top / 2, top):
        y = _at(1 - level / top)
        marks.append(tag("line", x1=0, x2="100%", y1=y, y2=y, class_="grid"))
        marks.append(tag("text", f"{level:.0%}", x=-6, y=y, dy=4, text_anchor="end"))
    marks += _points(shares, top)
    described = ", ".join(f"{name}: {in_words(one)}" for name, one in shares.items())
    return tag("div", tag("svg", *marks, role="img", aria_label=described), class_="over-time")


def _points(shares: Mapping[str, Share], top: float) -> Iterator[Markup]:
    step, previous = ceil(len(shares) / (_ROOM_FOR_LABELS // (len(min(shares)) + 2))), None
    dots = []
    for at, (name, one) in enumerate(shares.items()):
        x = _at((at + 0.5) / len(shares))
        if (len(shares) - 1 - at) % step == 0:
            yield tag("text", name, x=x, y="100%", dy=20, text_anchor="middle")
        if one.share is None:
            continue
        y = _at(1 - one.share / top)
        if one.interval:
            low, high = (_at(1 - end / top) for end in one.interval)
            yield tag("line", x1=x, x2=x, y1=low, y2=high, class_="range")
        # A true share and the model's are not the same measure, so no line joins them.
        if previous and previous[2] == _kind(one):
            yield tag("line", x1=previous[0], y1=previous[1], x2=x, y2=y, class_=_kind(one))
        previous = x, y, _kind(one)
        title = tag("title", f"{name}: {in_words(one)}")
        dots.append(tag("circle", title, cx=x, cy=y, r=3.5, class_=_kind(one)))
    yield from dots


def _kind(share: Share) -> str:
    return "checked" if share.interval else "unchecked"


def _at(part: float) -> str:
    return f"{part:.2%}"
