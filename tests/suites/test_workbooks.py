import datetime
import sys

import openpyxl
import pytest

from jevify.suites.formats import open_source
from tests.suites.books import BOOKS, Merged, Styled, edited, ods, xlsx

HEADER = ["passage", "question", "A", "B", "answer"]
MAY = datetime.datetime(2026, 5, 3)

every_kind = pytest.mark.parametrize("book", BOOKS.values(), ids=BOOKS)


@every_kind
def test_a_merged_passage_stands_in_each_of_its_rows(book, load):
    rows = [[Merged("It rained.", 4), "Wet?", "x", "y", "A"], [None, "Dry?", "x", "y", "B"], []]
    rows += [[None, "Cold?", "x", "y", "B"], ["It shone.", "Hot?", "x", "y", "A"]]
    items = load(book(S=[HEADER, *rows]), "s.xlsx").items
    assert [item.state for item in items] == ["It rained."] * 3 + ["It shone."]


@every_kind
def test_cells_are_read_as_shown_and_keep_their_values(book, save, read):
    cells = [
        Styled(2.5, "0.00", "2.50"),
        Styled(1200, '"$"#,##0.00', "$1,200.00"),
        Styled(MAY, "mmm yyyy", "May 2026"),
        Styled(0.25, "0%", "25%"),
        Styled(7, "000", "007"),
    ]
    data = book(S=[["question", *"ABCDE", "answer"], ["Q", *cells, 1200]])
    assert read(data, "s.book") == [("Q", [cell.shown for cell in cells], 1)]
    (row,) = open_source(save(data, "s.book")).rows()
    assert list(row.values.values()) == ["Q", 2.5, 1200, MAY.date(), 0.25, "007", 1200]


@every_kind
def test_a_sheet_is_chosen_by_name_and_the_others_are_named(book, save, cli):
    sheets = {name: [HEADER, ["P", f"{name}?", "x", "y", "A"]] for name in ("Dev", "Test")}
    path = save(book(**sheets), "s.book")
    first = cli("suite", path)
    assert first.json()["question"] == "Dev?"
    assert "not 'Test'. Choose with --sheet" in first.err
    assert cli("suite", path, "--sheet", "test").json()["question"] == "Test?"
    assert cli("suite", path, "--sheet", "Val").failed(2, "Choose from 'Dev', 'Test'")
    assert open_source(path, sheet="test").saved.sheet == "Test"


@pytest.mark.parametrize("book", [xlsx, ods])
def test_a_formula_with_no_saved_value_is_never_taken_for_an_empty_cell(book, load, refusal):
    whole = ["P", "Q", "x", "y", "A"]
    suite = load(book(S=[HEADER, ["=A3", *whole[1:]], whole]), "s.book")
    assert [item.id for item in suite.items] == ["2"]
    assert "a formula with no saved value are not asked: 1 of the 2" in suite.omissions[0]
    assert "every row has a formula" in refusal(book(S=[HEADER, ["=A3", *whole[1:]]]), "s.book")
    table = [["question", "answer", *"ABC"], ["Q", "A", "x", "y", "=1+1"]]
    assert "row 2: 'C' holds a formula" in refusal(book(S=table), "s.book")
    assert load(book(S=[[*HEADER, "total"], [*whole, "=1+1"]]), "s.book").warnings == ()


def test_a_formulas_saved_value_counts_unless_it_is_a_scripts_zero(read, refusal):
    data = xlsx(S=[["question", "A", "B"], ["Q", "x", "=1+1"]])
    empty = b"<v></v>" if openpyxl.LXML else b"<v />"
    assert read(edited(data, empty, b"<v>2</v>"), "s.xlsx")[0][1] == ["x", "2"]
    zero = edited(data, empty, b"<v>0</v>")
    assert "no saved value" in refusal(zero, "s.xlsx")
    assert read(edited(zero, b' fullCalcOnLoad="1"', b""), "s.xlsx")[0][1] == ["x", "0"]


def test_a_small_workbook_of_very_many_cells_is_refused_unparsed(refusal, monkeypatch):
    data = edited(xlsx(S=[HEADER]), b"</row>", b"<c><v>1</v></c>" * 600_000 + b"</row>")
    monkeypatch.delattr("openpyxl.load_workbook")
    assert "over the limit for a file of its size" in refusal(data, "s.xlsx")


def test_repeats_in_an_ods_count_toward_the_limit(read, refusal):
    data = ods(S=[HEADER, ["P", "Q", "x", "y", "A"]])
    row = b'<table:table-row><table:table-cell office:value-type="string" '
    repeated = row.replace(b"-row>", b'-row table:number-rows-repeated="%d">')
    assert len(read(edited(data, row, repeated % 3), "s.ods")) == 3
    assert "over the limit" in refusal(edited(data, row, repeated % 10**9), "s.ods")


def test_spaces_comments_and_hidden_sheets_in_an_ods(read):
    data = ods(Old=[HEADER, ["P", "Old", "x", "y", "A"]], New=[HEADER, ["P", "Q", "x", "y", "A"]])
    note = b"<office:annotation><text:p>Check</text:p></office:annotation>"
    spaced = b'<text:p>a<text:s text:c="2"/><text:span>b</text:span>c</text:p>'
    data = edited(data, b"<text:p>Q</text:p>", note + spaced)
    data = edited(data, b'table:name="Old"', b'table:name="Old" table:style-name="h"')
    style = (
        b'<s:style xmlns:s="urn:oasis:names:tc:opendocument:xmlns:style:1.0" s:name="h">'
        b'<s:table-properties table:display="false"/></s:style><office:body>'
    )
    assert read(edited(data, b"<office:body>", style), "s.ods")[0][0] == "a  bc"


def test_xls_names_its_extra(refusal, monkeypatch):
    data = BOOKS["xls"](S=[HEADER])
    monkeypatch.setitem(sys.modules, "xlrd", None)
    assert "'tables' extra" in refusal(data, "s.xls")
