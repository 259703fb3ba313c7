"""Sentences and tables on standard output, for a terminal or a pipe."""

import sys
from collections.abc import Iterable, Sequence

from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from jevify.cli.output import console
from jevify.core.display import printable

Cell = str | Text

_WIDE = 240


def sentence(text: str, style: str = "") -> None:
    """Wrapped at words on a terminal. In a pipe it stays one line, for grep."""
    if sys.stdout.isatty():
        draw(_literal(text, style))
    else:
        print(_literal(text).plain)


def paragraph(*texts: str, style: str = "") -> None:
    if texts:
        print()
    for text in texts:
        sentence(text, style)


def table(
    columns: Sequence[Column | str], rows: Iterable[Sequence[Cell]], *, is_wide: bool = False
) -> None:
    """After an empty line. Nothing, if there are no rows. A wide one is not wrapped in a pipe."""
    own = [Column(_literal(one)) if isinstance(one, str) else one for one in columns]
    for column in own:
        # In a narrow terminal, wrap a cell rather than cut digits off it.
        column.overflow = "fold"
    has_header = any(column.header for column in own)
    drawn = Table(*own, box=None, pad_edge=False, show_header=has_header, header_style="dim")
    for row in rows:
        drawn.add_row(*(_literal(cell) if isinstance(cell, str) else cell for cell in row))
    if drawn.row_count:
        print()
        draw(drawn, _WIDE if is_wide and not sys.stdout.isatty() else None)


def numeric(*headers: str) -> list[Column]:
    return [Column(header, justify="right") for header in headers]


def verbatim(text: str, style: str = "") -> Text:
    """A cell that keeps its spaces."""
    return Text(printable(text), style)


def draw(renderable: RenderableType, width: int | None = None) -> None:
    """Without the spaces that rich pads lines with."""
    screen = console()
    screen.width = width or screen.width
    with screen.capture() as drawn:
        screen.print(renderable)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))


def _literal(text: str, style: str = "") -> Text:
    """Text on one line, in which neither rich nor the terminal finds anything to interpret."""
    return Text(" ".join(printable(text).split()), style=style)
