"""A picture in a workbook belongs to its row, or the run stops. An error value is never asked."""

import csv
import io
import json
import zipfile
from base64 import b64decode
from pathlib import Path

import openpyxl
import pytest
import xlwt
from odf import draw, opendocument, table, text
from openpyxl.drawing.image import Image as Drawing
from openpyxl.drawing.spreadsheet_drawing import AnchorMarker, TwoCellAnchor
from PIL import Image

from jevify.core.errors import InputError
from jevify.suites import load_suite
from jevify.suites.formats import open_source

COLOURS = ["red", "blue", "green"]
ROWS = [["text", "photo"], ["one"], ["two"], ["three"]]
POINT = 12_700
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def picture(colour, size=64, format="PNG"):
    Image.new("RGB", (size, size), colour).save(data := io.BytesIO(), format)
    return data.getvalue()


def dragged(top, bottom, column=1):
    """As Excel anchors one that was placed by hand. Each end is a row, with its fraction."""
    start, end = (
        AnchorMarker(column, side, int(row) - 1, int(row % 1 * 60 * POINT))
        for row, side in ((top, 20_000), (bottom, 500_000))
    )
    return TwoCellAnchor(_from=start, to=end)


def write(anchors, rows=ROWS, height=60, merged=None):
    book = openpyxl.Workbook()
    for number, row in enumerate(rows, 1):
        book.active.append(row)
        book.active.row_dimensions[number].height = height
    for anchor, colour in zip(anchors, COLOURS, strict=False):
        book.active.add_image(Drawing(io.BytesIO(picture(colour))), anchor)
    if merged:
        book.active.merge_cells(merged)
    book.save("t.xlsx")


def change(parts, **replacements):
    with zipfile.ZipFile("t.xlsx") as old:
        parts = {name: old.read(name) for name in old.namelist()} | parts
    with zipfile.ZipFile("t.xlsx", "w") as new:
        for name, data in parts.items():
            for before, after in replacements.values() if name.endswith(".xml") else ():
                data = data.replace(before, after)
            new.writestr(name, data)


def read(name):
    return open_source(Path(name)).rows()


def colours(column="photo"):
    names = {picture(colour): colour for colour in COLOURS}
    cells = (row.shown.get(column) for row in read("t.xlsx"))
    return [names[cell["bytes"]] if cell else None for cell in cells]


def write_in_cells():
    """As Excel's Place in Cell saves them. Each table on the way has another order."""
    write([], [ROWS[0], *([*row, "#VALUE!"] for row in ROWS[1:])])
    tables = {
        "xl/metadata.xml": '<m><futureMetadata name="XLRICHVALUE">'
        + "".join(f'<bk><rvb i="{n}"/></bk>' for n in (1, 2, 0))
        + "</futureMetadata><valueMetadata>"
        + "".join(f'<bk><rc t="1" v="{n}"/></bk>' for n in (2, 1, 0))
        + "</valueMetadata></m>",
        "xl/richData/rdrichvalue.xml": "<d>"
        + "".join(f'<rv s="0"><v>5</v><v>{n}</v></rv>' for n in (0, 2, 1))
        + "</d>",
        "xl/richData/rdrichvaluestructure.xml": '<d><s><k n="CalcOrigin"/>'
        '<k n="_rvRel:LocalImageIdentifier"/></s></d>',
        "xl/richData/richValueRel.xml": f'<d xmlns:r="{RELATIONS}">'
        + "".join(f'<rel r:id="{colour}"/>' for colour in COLOURS)
        + "</d>",
        "xl/richData/_rels/richValueRel.xml.rels": "<d>"
        + "".join(
            f'<Relationship Id="{one}" Type="{RELATIONS}/image" Target="../media/{one}.png"/>'
            for one in COLOURS
        )
        + "</d>",
    }
    media = {f"xl/media/{colour}.png": picture(colour) for colour in COLOURS}
    marks = {f"{n}": (b'r="B%d"' % (n + 1), b'r="B%d" vm="%d"' % (n + 1, n)) for n in (1, 2, 3)}
    change({name: xml.encode() for name, xml in tables.items()} | media, **marks)


@pytest.mark.parametrize(
    ("anchors", "more", "expected"),
    [
        (["B2", "B3", "B4"], {}, COLOURS),
        (["B4", "B2"], {}, ["blue", None, "red"]),
        (["B2", "B3", "B4"], {"height": 15}, COLOURS),
        ([dragged(1.9, 2.9), dragged(3.2, 4.1)], {}, ["red", "blue", None]),
        ([dragged(2.1, 3.9), "B4"], {"merged": "B2:B3"}, ["red", "red", "blue"]),
        (["A2", "A3"], {"rows": [["photo"]], "height": None}, ["red", "blue"]),
    ],
    ids=["fitted", "one missing", "too tall", "untidy", "merged", "nothing else"],
)
def test_a_picture_over_a_cell_is_its_value(anchors, more, expected):
    write(anchors, **more)
    assert colours() == expected


def test_a_picture_in_a_cell_is_its_value():
    write_in_cells()
    assert colours() == COLOURS


def test_a_column_of_pictures_needs_no_name():
    write(["B2", "B3", "B4"], [["text"], *ROWS[1:]])
    items = load_suite("t.xlsx", question="Is it red?").items
    assert [item.images for item in items] == [(picture(colour),) for colour in COLOURS]


def test_a_picture_is_read_as_it_is_shown():
    write(["B2"])
    whole = Image.new("RGB", (40, 20), "red")
    whole.paste("blue", (10, 0, 20, 20))
    whole.save(data := io.BytesIO(), "PNG")
    change(
        {"xl/media/image1.png": data.getvalue()},
        crop=(b"</blipFill>", b'<srcRect r="50000"/></blipFill>'),
        turn=(b"</spPr>", b'<xfrm rot="5400000"/></spPr>'),
    )
    (row, *_) = read("t.xlsx")
    shown = Image.open(io.BytesIO(row.shown["photo"]["bytes"])).convert("RGB")
    assert (shown.size, shown.getpixel((9, 2)), shown.getpixel((9, 17))) == (
        (20, 20),
        (255, 0, 0),
        (0, 0, 255),
    )


@pytest.mark.parametrize(
    ("anchors", "rows", "words"),
    [
        ([dragged(2.5, 3.5)], ROWS, "row 2: a picture lies over rows 2 to 3"),
        ([dragged(2, 4.9)], ROWS, "rows 2 to 4"),
        ([dragged(1.5, 2.5), "B3", "B4"], ROWS, "rows 1 to 2"),
        (["A3"], ROWS, "row 3: a picture covers a cell that has a value"),
        (["B2", "B2"], ROWS, "two pictures"),
        (["B3", "B5"], [ROWS[0], ["one"], [], ["two"], []], "row 3: a picture lies over an empty"),
        ([], [*ROWS, ["four", '=_xlfn.IMAGE("https://example.com/a.png")']], r"IMAGE\(\)"),
        ([], [*ROWS, ["four", '=_xlfn.DISPIMG("ID_1",1)']], r"row 5: .*DISPIMG\(\)"),
    ],
)
def test_a_picture_that_has_no_one_row_stops_the_run(anchors, rows, words):
    write(anchors, rows)
    with pytest.raises(InputError, match=f"{words}.*save the sheet as CSV"):
        load_suite("t.xlsx", question="Is it red?")


@pytest.mark.parametrize("height", [60, 15])
def test_a_logo_stops_nothing(height):
    write(["A1"], [[], *ROWS], height)
    suite = load_suite("t.xlsx", question="Is it red?")
    assert [(item.state, item.images) for item in suite.items] == [(r[0], ()) for r in ROWS[1:]]
    assert "left out 1 picture above the table" in suite.omissions[0]


def ods_with(row=None, from_top=None, last="two"):
    book = opendocument.OpenDocumentSpreadsheet()
    book.spreadsheet.addElement(sheet := table.Table(name="s"))
    frame = draw.Frame(width="1cm", height="1cm", y=from_top or "0cm")
    frame.addElement(draw.Image(href=book.addPictureFromString(picture("red"), "image/png")))
    if from_top:
        sheet.addElement(shapes := table.Shapes())
        shapes.addElement(frame)
    for number, value in enumerate(["text", "one", last], 1):
        sheet.addElement(line := table.TableRow())
        line.addElement(cell := table.TableCell(**{"formula": "of:=1/0"} if "#" in value else {}))
        cell.addElement(text.P(text=value))
        if number == row:
            cell.addElement(frame)
    book.save("t.ods")
    return "t.ods"


def xls_with(row=None, error=False):
    book = xlwt.Workbook()
    book.add_sheet("empty")
    sheet = book.add_sheet("s")
    for at, value in enumerate(["text", "one"]):
        sheet.write(at, 0, value)
    if error:
        sheet.row(2).set_cell_error(0, "#N/A!")
    else:
        sheet.write(2, 0, "two")
    if row:
        sheet.insert_bitmap_data(picture("red", 8, "BMP"), row - 1, 1)
    book.save("t.xls")
    return "t.xls"


def test_pictures_of_other_formats_stop_the_run_unless_they_are_above_the_table(cli):
    asking = ("--question", "Is it red?")
    assert cli("suite", ods_with(3), *asking).failed(2, "row 3", "Save it as .xlsx")
    assert cli("suite", ods_with(from_top="0.6cm"), *asking).failed(2, "row 2", "cannot be read")
    assert cli("suite", xls_with(3), *asking).failed(2, "row 3", "Save it as .xlsx")
    assert cli("suite", ods_with(1), *asking).failed(0, "Read 2 items")
    assert cli("suite", ods_with(from_top="0.1cm"), *asking).failed(0, "Read 2 items")
    assert cli("suite", xls_with(1), *asking).failed(0, "Read 2 items")


def test_an_error_value_is_never_asked(cli, probed):
    write([], [["text", "score"], ["one", "#DIV/0!"], ["#VALUE!", 2]])
    for path in ("t.xlsx", ods_with(last="#DIV/0!"), xls_with(error=True)):
        suite = load_suite(path, question="Is it red?")
        assert ([item.state for item in suite.items], suite.left_out) == (["one"], 1)
        assert "an error value" in suite.omissions[0]
    server = probed()
    cli("label", "t.xlsx", "--question", "Is it red?", "--out", "o.csv").failed(0)
    _, row = csv.DictReader(Path("o.csv").read_text("utf-8-sig").splitlines())
    assert (row["text"], "an error value" in row["answer_error"]) == ("#VALUE!", True)
    assert not any("#VALUE" in str(request.body) for request in server.requests)
    write([], [["question", "A", "B", "answer"], ["Which?", "one", "#N/A", "A"]])
    assert cli("suite", "t.xlsx").failed(2, "row 2", "'B' holds an error value")


@pytest.mark.parametrize("make", [lambda: write(["B2", "B3", "B4"]), write_in_cells])
def test_label_asks_about_the_pictures_and_keeps_them(cli, probed, make):
    probed()
    make()
    asking = ("--question", "What colour is this image?", *(w for c in COLOURS for w in ("-o", c)))
    cli("label", "t.xlsx", *asking, "--out", "o.jsonl").failed(0)
    lines = list(map(json.loads, Path("o.jsonl").read_text().splitlines()))
    assert [line["answer"] for line in lines] == COLOURS
    assert [b64decode(line["photo"]["bytes"]) for line in lines] == list(map(picture, COLOURS))
    Path("u.xlsx").write_bytes(Path("t.xlsx").read_bytes())
    assert cli("label", "t.xlsx", "u.xlsx", *asking, "--out", "o.xlsx").failed(2, "would lose")
    cli("label", "u.xlsx", *asking, "--out", "t.xlsx", "--review", 3).failed(0)
    checked = {row.shown["text"]: row.shown["photo"] for row in read("t.review.xlsx")}
    assert checked == {row.shown["text"]: row.shown["photo"] for row in read("t.xlsx")}
    cli("label", "t.xlsx", *asking, "--in-place").failed(0)
    assert colours() == [row.shown["answer"] for row in read("t.xlsx")]
    assert colours() == COLOURS


def test_columns_of_pictures_may_be_the_options():
    write(["B2", "C2"], [["question", "A", "B", "answer"], ["Which is blue?", None, None, "B"]])
    (item,) = load_suite("t.xlsx").items
    assert (item.question.pictures, item.gold) == ((picture("red"), picture("blue")), 1)
