"""Where the pictures of an ods or xls sheet begin. They are found only so that none is dropped."""

import io
import re
import struct
import zipfile
from collections.abc import Iterator
from xml.etree.ElementTree import Element, iterparse

from jevify.tables.sheets import SheetPicture, xml_blocks

_POINTS = {"pt": 1.0, "pc": 12.0, "in": 72.0, "cm": 72 / 2.54, "mm": 72 / 25.4, "px": 0.75}
_USUAL_ROW = 12.8  # points

_BOF, _EOF, _SHEET, _DRAWING, _CONTINUE, _OBJECT = 0x809, 0x0A, 0x85, 0xEC, 0x3C, 0x5D
_ANCHOR = b"\x10\xf0\x12\x00\x00\x00"
_PICTURE_OBJECT = b"\x15\x00\x12\x00\x08\x00"


def ods_pictures(data: bytes, sheet: str) -> Iterator[SheetPicture]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if any(b":image" in block for block in xml_blocks(archive, "content.xml")):
            with archive.open("content.xml") as part:
                rows = _ods_rows((node for _, node in iterparse(part)), sheet)
            yield from (_unread(row, "ods") for row in rows)


def xls_pictures(data: bytes, sheet: int) -> Iterator[SheetPicture]:
    """`sheet` counts the worksheets from 0."""
    from xlrd.compdoc import SIGNATURE, CompDoc

    if not data.startswith(SIGNATURE):
        return
    document = CompDoc(data, logfile=io.StringIO())
    stream = document.get_named_stream("Workbook") or document.get_named_stream("Book") or b""
    starts = [body[:4] for code, body in _records(stream, 0) if code == _SHEET and not body[5]]
    row = None
    for code, body in _records(stream, int.from_bytes(starts[sheet], "little")) if starts else ():
        if code in (_DRAWING, _CONTINUE) and (at := body.rfind(_ANCHOR)) >= 0:
            (row,) = struct.unpack_from("<H", body, at + len(_ANCHOR) + 6)
        elif code == _OBJECT and body.startswith(_PICTURE_OBJECT) and row is not None:
            yield _unread(row + 1, "xls")
        elif code == _OBJECT and body[4:6] == _PICTURE_OBJECT[4:]:  # as Excel 95 and xlwt write it
            yield _unread(struct.unpack_from("<H", body, 14)[0] + 1, "xls")


def _unread(row: int, format: str) -> SheetPicture:
    why = f"this row has a picture, and pictures in .{format} cannot be read. Save it as .xlsx."
    return SheetPicture({row: 1.0}, 0, why_unread=why)


def _records(stream: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    """From a BOF record to its EOF. A chart has a pair of its own inside a sheet's."""
    depth = 0
    while at + 4 <= len(stream):
        code, size = struct.unpack_from("<HH", stream, at)
        yield code, stream[at + 4 : (at := at + 4 + size)]
        if not (depth := depth + (code == _BOF) - (code == _EOF)):
            return


def _ods_rows(nodes: Iterator[Element], sheet: str) -> list[int]:
    """A picture is anchored to its cell, or to the page at some distance from the top."""
    heights: dict[str, float] = {}
    found, distances, number, top = list[int](), list[float](), 1, 0.0
    for node in nodes:
        name = node.tag.rpartition("}")[2]
        if name == "style" and (row := node.find("{*}table-row-properties")) is not None:
            heights[_attribute(node, "name")] = _points(_attribute(row, "row-height"))
        elif name == "shapes":
            distances = [_points(_attribute(frame, "y")) for frame in _frames(node)]
        elif name == "table-row":
            count = int(_attribute(node, "number-rows-repeated") or 1)
            top += count * (heights.get(_attribute(node, "style-name")) or _USUAL_ROW)
            here = [one for one in distances if one < top - 1]
            found += [number] * (len(here) + len(_frames(node)))
            distances, number = [one for one in distances if one not in here], number + count
            node.clear()
        elif name == "table":
            if _attribute(node, "name") == sheet:
                return found + [number] * len(distances)
            found, distances, number, top = [], [], 1, 0.0
    return []


def _frames(parent: Element) -> list[Element]:
    """A chart's frame holds an image of it too."""
    frames = parent.findall(".//{*}frame")
    return [one for one in frames if one.findall("{*}image") and not one.findall("{*}object")]


def _attribute(node: Element, name: str) -> str:
    return next((value for key, value in node.items() if key.endswith(f"}}{name}")), "")


def _points(length: str) -> float:
    found = re.fullmatch(r"(-?[0-9.]+)([a-z]+)", length)
    return float(found[1]) * _POINTS.get(found[2], 1.0) if found else 0.0
