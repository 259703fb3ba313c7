"""An xlsx file's parts, and a copy of them that openpyxl reads without loss."""

import io
import re
import zipfile
from html import escape, unescape
from typing import Any

from jevify.tables.sheets import raised, xml_blocks

CONTENT_TYPES = "[Content_Types].xml"
_STYLES = "xl/styles.xml"  # openpyxl looks nowhere else
_TRANSITIONAL = {
    b"http://purl.oclc.org/ooxml/spreadsheetml/main": (
        b"http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    ),
    b"http://purl.oclc.org/ooxml/officeDocument/relationships": (
        b"http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    ),
}
_SCRIPT_RUN = re.compile(
    rb"""(vertAlign val=["'](super|sub)script["'].{0,1000}?rPr>\s*<(?:\w+:)?t\b[^>]*>)([^<]*)""",
    re.DOTALL,
)
_SIGNS = (b'script"', b"script'", *_TRANSITIONAL)


def workbook_part(archive: zipfile.ZipFile) -> str | None:
    """None if it is no xlsx."""
    usual = "xl/workbook.xml" if "xl/workbook.xml" in archive.namelist() else None
    return part_of_type(archive, r"(sheet|template|macroEnabled)\.main") or usual


def part_of_type(archive: zipfile.ZipFile, kind: str) -> str | None:
    """The name of the first spreadsheet part whose content type ends in the pattern `kind`."""
    types = archive.read(CONTENT_TYPES).decode() if CONTENT_TYPES in archive.namelist() else ""
    for entry in types.split(">"):
        name = re.search(r"""PartName=["']/([^"']+)""", entry)
        if name and re.search(rf"(spreadsheetml|ms-excel\.\w+)\.({kind})\+xml", entry):
            return name[1]
    return None


def readable(data: bytes) -> bytes:
    """openpyxl reads no Strict workbook, no styles under another name, and no superscript."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names, styles = archive.namelist(), part_of_type(archive, "styles") or _STYLES
        odd = {name for name in names if name != styles and _has_a_sign(archive, name)}
        if not odd and styles == _STYLES:
            return data
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as mended:
            for name in names:
                part = archive.read(name)
                part = _mended(part) if name in {*odd, styles} else part
                mended.writestr(_STYLES if name == styles else name, part)
        return copy.getvalue()


def totals_rows(archive: zipfile.ZipFile, sheet_part: str) -> set[int]:
    from openpyxl.packaging.relationship import get_dependents, get_rels_path

    rels = get_rels_path(sheet_part)
    links: Any = get_dependents(archive, rels) if rels in archive.namelist() else []
    tables = (archive.read(link.target) for link in links if link.Type.endswith("/table"))
    ends = (
        re.search(rb"""\sref=["'][A-Z]+\d+:[A-Z]+(\d+)""", table)
        for table in tables
        if re.search(rb"""totalsRowCount=["']1""", table)
    )
    return {int(end[1]) for end in ends if end}


def _has_a_sign(archive: zipfile.ZipFile, name: str) -> bool:
    blocks = xml_blocks(archive, name) if name.endswith((".xml", ".rels")) else ()
    return any(sign in block for block in blocks for sign in _SIGNS)


def _mended(part: bytes) -> bytes:
    def as_text(run: re.Match[bytes]) -> bytes:
        text = raised(unescape(run[3].decode()), is_lowered=run[2] == b"sub")
        return run[1] + escape(text).encode()

    for strict, usual in _TRANSITIONAL.items():
        part = part.replace(strict, usual)
    return _SCRIPT_RUN.sub(as_text, part)
