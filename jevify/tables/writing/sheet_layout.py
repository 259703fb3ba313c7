"""What a sheet needs, besides cells, for new columns to be seen and to sort with their rows."""

import re
from collections.abc import Iterable, Mapping
from html import escape, unescape
from typing import Any, NamedTuple

from jevify.tables.writing.cells import escaped

_NARROWEST, _WIDEST = 10, 50  # characters
_ROOM_FOR_A_FILTER_BUTTON = 4

_X = rb"(?:\w+:)?"
_COLUMNS = re.compile(rb"<(%b)cols\b[^>]*?(?:/>|>(.*?)</\1cols>)" % _X, re.DOTALL)
_COLUMN = re.compile(rb"<%bcol\b([^>]*?)/?>" % _X)
_CELLS_BEGIN = re.compile(rb"<(%b)sheetData\b" % _X)
_ATTRIBUTE = re.compile(rb"""([\w:]+)=(["'])(.*?)\2""", re.DOTALL)
_MERGES = re.compile(rb"<(%b)mergeCells\b[^>]*>(.*?)</\1mergeCells>" % _X, re.DOTALL)
_REFERENCE = re.compile(rb"""\bref=["']([A-Z0-9:]+)""")
_SORTED = re.compile(rb"""(<%b(?:table|autoFilter|sortState)\s[^>]*?\bref=["'])([A-Z0-9:]+)""" % _X)
_TABLE_COLUMN = re.compile(rb"<%btableColumn\b([^>]*)>" % _X)
_TABLE_COLUMNS = re.compile(rb"<(%b)tableColumns\b[^>]*>(.*?)</\1tableColumns>" % _X, re.DOTALL)


class Range(NamedTuple):
    """Counted from 1. Whole columns have a top and a bottom of 0."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def of(cls, reference: bytes) -> "Range":
        from openpyxl.utils import range_boundaries

        return cls(*(bound or 0 for bound in range_boundaries(reference.decode())))

    def __str__(self) -> str:
        return f"{letters(self.left)}{self.top or ''}:{letters(self.right)}{self.bottom or ''}"


def letters(column: int) -> str:
    from openpyxl.utils import get_column_letter

    return str(get_column_letter(column))


def width_for(title: object, values: Iterable[Any]) -> int:
    """A spreadsheet rounds a number to fit its column, so only text counts."""
    texts = (str(value) for value in values if not isinstance(value, float | None))
    longest = max((len(text) + 2 for text in texts), default=0)
    return min(max(len(str(title)) + _ROOM_FOR_A_FILTER_BUTTON, longest, _NARROWEST), _WIDEST)


def with_visible_columns(head: bytes, widths: Mapping[int, int]) -> bytes:
    """`head` is the sheet up to its first row. `widths` are of columns that follow one another."""
    first, last, found = min(widths), max(widths), _COLUMNS.search(head)
    spans = [(at, at, b' width="%d" customWidth="1"' % width) for at, width in widths.items()]
    for column in _COLUMN.findall(found[2] or b"") if found else ():
        attributes = {name: (mark, value) for name, mark, value in _ATTRIBUTE.findall(column)}
        low, high = (int(attributes.pop(name)[1]) for name in (b"min", b"max"))
        rest = b"".join(b" %b=%b%b%b" % (n, mark, v, mark) for n, (mark, v) in attributes.items())
        spans += [(low, min(high, first - 1), rest), (max(low, last + 1), high, rest)]
    place = found or _CELLS_BEGIN.search(head)
    assert place
    x, end = place[1], place.end() if found else place.start()
    columns = (
        b'<%bcol min="%d" max="%d"%b/>' % (x, low, high, rest)
        for low, high, rest in sorted(spans)
        if low <= high
    )
    return b"%b<%bcols>%b</%bcols>%b" % (head[: place.start()], x, b"".join(columns), x, head[end:])


def without_merges_over(tail: bytes, cells: Range) -> bytes:
    """`tail` is the sheet after its last row. A merge that reaches in now ends before `cells`."""

    def trimmed(found: re.Match[bytes]) -> bytes:
        x, kept = found[1].decode(), []
        for merge in map(Range.of, _REFERENCE.findall(found[2])):
            is_level = merge.top <= cells.bottom and merge.bottom >= cells.top
            if is_level and merge.left <= cells.right and merge.right >= cells.left:
                merge = merge._replace(right=cells.left - 1)
            if merge.left < merge.right or (merge.left == merge.right and merge.top < merge.bottom):
                kept.append(f'<{x}mergeCell ref="{merge}"/>')
        merges = f'<{x}mergeCells count="{len(kept)}">{"".join(kept)}</{x}mergeCells>'
        return merges.encode() if kept else b""

    return _MERGES.sub(trimmed, tail)


def sorted_range(xml: bytes) -> Range | None:
    """Of an Excel table, or of the filter in a sheet's tail."""
    found = (one for one in _SORTED.finditer(xml) if b"sortState" not in one[1])
    return next((Range.of(one[2]) for one in found), None)


def widened(xml: bytes, old: Range, right: int) -> bytes:
    """A table or a sheet's tail, in which what sorts the `old` columns goes on to `right`."""

    def widen(found: re.Match[bytes]) -> bytes:
        cells = Range.of(found[2])
        if (cells.left, cells.right) != (old.left, old.right):
            return found[0]
        return found[1] + str(cells._replace(right=right)).encode()

    return _SORTED.sub(widen, xml)


def widened_table(xml: bytes, old: Range, titles: Iterable[object]) -> bytes | None:
    """With a column for each title. None where Excel would then offer to repair the file."""
    own = [{n: v for n, _, v in _ATTRIBUTE.findall(one)} for one in _TABLE_COLUMN.findall(xml)]
    names, new = [unescape(one[b"name"].decode()) for one in own], list(titles)
    are_distinct = len({str(name).casefold() for name in (*names, *new)}) == len(names) + len(new)
    is_plain = not re.search(rb"""tableType=["'](queryTable|xml)|headerRowCount=["']0""", xml)
    if not (is_plain and are_distinct and all(isinstance(name, str) for name in new)):
        return None

    def longer(found: re.Match[bytes]) -> bytes:
        x, first = found[1].decode(), max(int(one[b"id"]) for one in own) + 1
        written = (escape(escaped(str(name))).replace("\n", "_x000a_") for name in new)
        more = (f'<{x}tableColumn id="{at}" name="{n}"/>' for at, n in enumerate(written, first))
        start = f'<{x}tableColumns count="{len(names) + len(new)}">'
        return start.encode() + found[2] + f"{''.join(more)}</{x}tableColumns>".encode()

    return _TABLE_COLUMNS.sub(longer, widened(xml, old, old.right + len(new)))


def with_wider_filter_name(book: bytes, sheet: int, right: int) -> bytes:
    """The workbook's own note of a sheet's filter, which LibreOffice goes by."""

    def widen(found: re.Match[bytes]) -> bytes:
        is_its = re.search(rb"""localSheetId=["']%d["']""" % sheet, found[1])
        return found[1] + letters(right).encode() if is_its else found[0]

    return re.sub(rb"(<[^>]*_FilterDatabase[^>]*>[^<]*:\$?)[A-Z]+(?=[$0-9]*<)", widen, book)
