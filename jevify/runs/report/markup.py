"""HTML built so that a plain string is always escaped."""

from collections.abc import Iterable, Sequence
from html import escape

from jevify.core.display import printable


class Markup(str):
    """Text that is already HTML."""


def join(children: Iterable[str]) -> Markup:
    return Markup("".join(map(_escaped, children)))


def tag(name: str, /, *children: str, **attributes: str | float) -> Markup:
    """An element. `class_` and `data_gold` stand for `class` and `data-gold`."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_attribute(value)}"'
        for key, value in attributes.items()
    )
    return Markup(f"<{name}{written}>{join(children)}</{name}>")


def card(title: str, caption: str, *children: str, wide: bool = False) -> Markup:
    return tag(
        "section",
        tag("h2", title),
        tag("p", caption, class_="caption"),
        *children,
        class_="card wide" if wide else "card",
    )


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], style: str = "numbers") -> Markup:
    head = tag("thead", tag("tr", *(tag("th", header) for header in headers)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body, class_=style), class_="scroll", tabindex=0)


def _escaped(text: str) -> str:
    return text if isinstance(text, Markup) else escape(printable(text))


def _attribute(value: str | float) -> str:
    return escape(printable(value)) if isinstance(value, str) else f"{round(value, 2):g}"
