"""Where the pictures of an xlsx sheet are: drawn over its cells, or placed in them."""

import io
import posixpath
import re
import zipfile
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from operator import itemgetter
from xml.etree.ElementTree import Element, fromstring, iterparse

from jevify.tables.sheets import SheetPicture, xml_blocks

_SIGNS = (b"<drawing ", b":drawing ", b" vm=", b"IMAGE(", b"DISPIMG(")
_PICTURE_FORMULA = re.compile(r"\b(IMAGE|DISPIMG)\(")
_INSERT_IT = "Insert the picture itself, over the cell or in it."
_LINKED = f"a picture is only a link to a file or an address. {_INSERT_IT}"
_LOCAL_IMAGE = "_rvRel:LocalImageIdentifier"

# Drawings are measured in EMUs, rows in points, and columns in digits of 7 pixels.
_POINT, _DIGIT = 12_700, 7 * 9525
_LAST_ROW = 1_048_576
_EDGE = 0.25  # of a row or of the picture: an overlap so small is only untidy


@dataclass
class _Axis:
    """The heights of the rows, or the widths of the columns. Both count from 0 here."""

    usual: float
    sizes: dict[int, float] = field(default_factory=dict)

    def size(self, at: int) -> float:
        return max(self.sizes.get(at, self.usual), _POINT)

    def overlaps(self, start: int, offset: float, length: float) -> dict[int, float]:
        found = {}
        for at in range(start, _LAST_ROW):
            if offset < self.size(at):
                found[at] = min(self.size(at) - offset, length)
                if (length := length - found[at]) <= 0:
                    break
            offset = max(offset - self.size(at), 0)
        return found

    def distance(self, start: int, end: int) -> float:
        return sum(map(self.size, range(start, min(end, _LAST_ROW))))


class _SheetLayout:
    """What openpyxl leaves out of a sheet that it streams. Cells are (row from 1, column)."""

    def __init__(self, archive: zipfile.ZipFile, part: str) -> None:
        from openpyxl.utils import range_boundaries

        self.rows, self.columns = _Axis(15 * _POINT), _Axis(9.14 * _DIGIT)
        self.rich_cells: dict[tuple[int, int], int] = {}
        self.formulas: dict[tuple[int, int], str] = {}
        self._merged: list[tuple[int, int, int, int]] = []  # left, top, right, bottom, from 1
        self._merged_in: dict[int, list[tuple[int, int, int]]] = {}  # by column
        number = 0
        with archive.open(part) as xml:
            for _, node in iterparse(xml):
                name = _name(node)
                if name == "row":
                    self._add_row(node, number := int(node.get("r", number + 1)))
                elif name == "col" and (width := node.get("width")):
                    span = range(int(node.attrib["min"]) - 1, min(int(node.attrib["max"]), 16_384))
                    self.columns.sizes |= dict.fromkeys(span, float(width) * _DIGIT)
                elif name == "sheetFormatPr":
                    self.rows.usual = float(node.get("defaultRowHeight", 15)) * _POINT
                    self.columns.usual = float(node.get("defaultColWidth", 9.14)) * _DIGIT
                elif name == "mergeCell":
                    self._merged.append(range_boundaries(node.attrib["ref"]))

    def cell_at(self, row: int, column: int) -> tuple[int, int, int]:
        """The first row and column of the cell there, and its height in rows."""
        if column not in self._merged_in:
            self._merged_in[column] = sorted(
                (top, left - 1, bottom - top + 1)
                for left, top, right, bottom in self._merged
                if left <= column + 1 <= right
            )
        merged = self._merged_in[column]
        at = bisect_right(merged, row, key=itemgetter(0)) - 1
        return merged[at] if at >= 0 and row < merged[at][0] + merged[at][2] else (row, column, 1)

    def _add_row(self, row: Element, number: int) -> None:
        from openpyxl.utils import coordinate_to_tuple

        if height := row.get("ht"):
            self.rows.sizes[number - 1] = float(height) * _POINT
        column = -1
        for cell in row:
            column = coordinate_to_tuple(at)[1] - 1 if (at := cell.get("r")) else column + 1
            if found := _PICTURE_FORMULA.search(cell.findtext("{*}f", "")):
                self.formulas[number, column] = found[1]
            elif index := cell.get("vm"):
                self.rich_cells[number, column] = int(index)
        row.clear()


class XlsxPictures:
    """Those of one workbook. A picture's bytes are unpacked only when its row is read."""

    def __init__(self, data: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(data))

    def of(self, part: str) -> Iterator[SheetPicture]:
        if not any(sign in block for block in xml_blocks(self._archive, part) for sign in _SIGNS):
            return
        layout = _SheetLayout(self._archive, part)
        for (row, column), name in layout.formulas.items():
            why = f"a picture comes from the formula {name}(), which is not read. {_INSERT_IT}"
            yield SheetPicture({row: 1.0}, column, why_unread=why)
        for (row, column), index in layout.rich_cells.items():
            if media := self._rich_pictures.get(index):
                read, height = partial(self._archive.read, media), layout.cell_at(row, column)[2]
                yield SheetPicture({row: 1.0}, column, read, height=height, is_in_cell=True)
        for drawing in self._links(part, "/drawing").values():
            links = self._links(drawing, "/image")
            for anchor in _anchors(self._xml(drawing)):
                for shape in _shapes_with_pictures(anchor):
                    yield self._drawn(anchor, shape, links, layout)

    def _drawn(
        self, anchor: Element, shape: Element, links: dict[str, str], layout: _SheetLayout
    ) -> SheetPicture:
        rows = _covered(anchor, layout.rows, "row", "y")
        columns = _covered(anchor, layout.columns, "col", "x")
        top, column, height = layout.cell_at(min(rows) + 1, _first_column(columns, layout.columns))
        shares: dict[int, float] = {}
        for at, overlap in rows.items():
            row = top if at + 1 < top + height else at + 1
            shares[row] = shares.get(row, 0.0) + overlap / sum(rows.values())
        media = links.get(_link_id(shape.find(".//{*}blip"), "embed"))
        return SheetPicture(
            shares,
            column,
            partial(self._as_shown, media, shape) if media else None,
            why_unread=_LINKED,
            height=height,
            starts_at_top=rows[min(rows)] >= (1 - _EDGE) * layout.rows.size(min(rows)),
        )

    def _as_shown(self, media: str, shape: Element) -> bytes:
        """The file holds a picture whole and upright, however it was cropped or turned."""
        data = self._archive.read(media)
        crop, turn = (
            {} if node is None else node.attrib
            for node in (shape.find(".//{*}srcRect"), shape.find(".//{*}xfrm"))
        )
        left, top, right, bottom = (max(int(crop.get(side, 0)), 0) / 100_000 for side in "ltrb")
        degrees = int(turn.get("rot", 0)) / 60_000
        mirrored, flipped = (turn.get(name) in ("1", "true") for name in ("flipH", "flipV"))
        if not any((left, top, right, bottom, degrees, mirrored, flipped)):
            return data
        from PIL import Image, ImageOps

        image = Image.open(io.BytesIO(data)).convert("RGBA")
        width, height = image.size
        image = image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))
        image = ImageOps.mirror(image) if mirrored else image
        image = ImageOps.flip(image) if flipped else image
        image.rotate(-degrees, expand=True).save(shown := io.BytesIO(), "PNG", compress_level=1)
        return shown.getvalue()

    @cached_property
    def _rich_pictures(self) -> dict[int, str]:
        """By a cell's `vm`, its picture's part. Excel gets there through four tables."""
        names = ("rdrichvalue", "rdrichvaluestructure", "richValueRel")
        parts = ["xl/metadata.xml", *(f"xl/richData/{name}.xml" for name in names)]
        if not set(parts) <= set(self._archive.namelist()):
            return {}
        metadata, values, structures, relations = map(self._xml, parts)
        blocks = metadata.findall("{*}futureMetadata[@name='XLRICHVALUE']//{*}rvb")
        links, found = self._links(parts[-1], "/image"), {}
        for index, record in enumerate(metadata.iterfind("{*}valueMetadata/{*}bk/{*}rc"), 1):
            value = values[int(blocks[int(record.attrib["v"])].attrib["i"])]
            keys = [key.get("n") for key in structures[int(value.attrib["s"])]]
            if _LOCAL_IMAGE in keys:
                relation = relations[int(value.findall("{*}v")[keys.index(_LOCAL_IMAGE)].text or 0)]
                found[index] = links[_link_id(relation, "id")]
        return found

    def _links(self, part: str, kind: str) -> dict[str, str]:
        """By id, the parts of this kind that a part links to."""
        folder, name = posixpath.split(part)
        if (rels := f"{folder}/_rels/{name}.rels") not in self._archive.NameToInfo:
            return {}
        return {
            link.attrib["Id"]: posixpath.normpath(posixpath.join(folder, target)).lstrip("/")
            for link in self._xml(rels)
            if link.attrib["Type"].endswith(kind) and link.get("TargetMode") != "External"
            if (target := link.attrib["Target"])
        }

    def _xml(self, part: str) -> Element:
        return fromstring(self._archive.read(part))


def _name(node: Element) -> str:
    return node.tag.rpartition("}")[2]


def _link_id(node: Element | None, attribute: str) -> str:
    found = () if node is None else node.items()
    return next((value for name, value in found if name.endswith(f"}}{attribute}")), "")


def _anchors(parent: Element) -> Iterator[Element]:
    """Without the fallbacks for older programs, which repeat them."""
    for node in parent:
        if _name(node).endswith("Anchor"):
            yield node
        elif _name(node) != "Fallback":
            yield from _anchors(node)


def _shapes_with_pictures(parent: Element) -> Iterator[Element]:
    for node in parent:
        if _name(node) not in ("pic", "sp", "Fallback"):
            yield from _shapes_with_pictures(node)
        elif _name(node) != "Fallback" and node.find(".//{*}blip") is not None:
            is_hidden = node.find(".//{*}cNvPr[@hidden='1']") is not None
            yield from () if is_hidden else [node]


def _covered(anchor: Element, axis: _Axis, name: str, letter: str) -> dict[int, float]:
    """How much of each row, or each column, an anchor covers."""

    def corner(which: str) -> tuple[int, int]:
        at, offset = (
            anchor.findtext(f"{{*}}{which}/{{*}}{tag}", "0") for tag in (name, f"{name}Off")
        )
        return int(at), int(offset)

    start, offset = corner("from")
    if (position := anchor.find("{*}pos")) is not None:
        offset = int(position.attrib[letter])
    if (extent := anchor.find("{*}ext")) is not None:
        length = float(extent.attrib[f"c{letter}"])
    else:
        end, end_offset = corner("to")
        length = axis.distance(start, end) + end_offset - offset
    overlaps = axis.overlaps(start, max(offset, 0), length := max(length, 1))
    wide = {at: one for at, one in overlaps.items() if one > _EDGE * min(axis.size(at), length)}
    return wide or overlaps


def _first_column(overlaps: dict[int, float], columns: _Axis) -> int:
    """The first that it mostly covers, or else the one that holds most of it."""
    covered = (at for at, overlap in overlaps.items() if 2 * overlap > columns.size(at))
    return next(covered, max(overlaps, key=overlaps.__getitem__))
