"""Answers in a workbook can be seen, and sort with their rows."""

import zipfile

import openpyxl
import pytest
from openpyxl.styles import Font
from openpyxl.worksheet.table import Table

from tests.labelling.tables import URGENT, command, tickets

LABEL = command("in.xlsx", "out.xlsx")
TITLES = ["id", "text", "answer", "answer_probability", "answer_error", "answer_p_yes"]


@pytest.fixture
def sheet(probed):
    probed()
    sheet = openpyxl.Workbook().active
    for row in (["id", "text"], [1, "Ticket 1 came"], [2, "Ticket 2 came"]):
        sheet.append(row)
    return sheet


def labelled(cli, sheet, *words):
    sheet.parent.save("in.xlsx")
    ran = cli(*LABEL)
    assert ran.failed(0, *words)
    assert words or "Warning" not in ran.err
    return openpyxl.load_workbook("out.xlsx").active


def test_an_excel_table_takes_in_the_answers(cli, sheet):
    sheet.add_table(Table(displayName="Tickets", ref="A1:B3"))
    sheet["B1"].font = Font(bold=True)
    out = labelled(cli, sheet)
    table = out.tables["Tickets"]
    assert (table.ref, table.autoFilter.ref, table.column_names) == ("A1:F3", "A1:F3", TITLES)
    assert (len({one.id for one in table.tableColumns}), out["F1"].font.bold) == (6, True)
    cli("label", "out.xlsx", "--in-place", *URGENT).failed(0)
    assert openpyxl.load_workbook("out.xlsx").active.tables["Tickets"].column_names == TITLES


def test_it_takes_in_what_lies_between(cli, sheet):
    sheet.add_table(Table(displayName="Tickets", ref="A1:B3"))
    sheet["D1"], sheet["D2"] = "cost", 5
    out = labelled(cli, sheet)
    assert out.tables["Tickets"].column_names == [cell.value for cell in out[1]]
    assert out.tables["Tickets"].column_names[2:5] == ["Column C", "cost", "answer"]


@pytest.mark.parametrize("title", ["cost", "ANSWER_ERROR"])
def test_a_table_that_cannot_be_widened_is_named(cli, sheet, title):
    sheet["C1"] = title
    sheet.add_table(Table(displayName="Tickets", ref="A1:B3"))
    if title == "cost":
        sheet.add_table(Table(displayName="Costs", ref="C1:C3"))
    assert labelled(cli, sheet, "A1:B3 could not be widened").tables["Tickets"].ref == "A1:B3"


def test_a_filter_takes_in_the_answers(cli, sheet):
    sheet.auto_filter.ref = "A1:B3"
    assert labelled(cli, sheet).auto_filter.ref == "A1:F3"
    with zipfile.ZipFile("out.xlsx") as book:
        assert b"!$A$1:$F$3<" in book.read("xl/workbook.xml")


def test_no_answer_is_hidden_or_under_a_merge(cli, sheet):
    sheet.column_dimensions.group("C", "Z", hidden=True)
    sheet.column_dimensions["B"].width = 33
    for cells in ("B2:D2", "C3:E3", "H2:I2"):
        sheet.merge_cells(cells)
    out = labelled(cli, sheet)
    columns = out.column_dimensions
    assert [columns[name].hidden for name in "BCDEFG"] == [False] * 5 + [True]
    assert (columns["B"].width, columns["D"].width > 18, columns["G"].max) == (33, True, 26)
    assert [str(cells) for cells in out.merged_cells.ranges] == ["H2:I2"]
    assert {out["C2"].value, out["C3"].value} <= {"yes", "no"}


def test_a_new_workbook_has_a_filter_and_its_review_a_drop_down(cli, probed):
    probed()
    tickets(range(4))
    teams = ("--question", "Which team?", "-o", "billing, refunds", "-o", "sales", "--review", 3)
    cli(*command("in.csv", "out.xlsx", *teams)).json()
    out = openpyxl.load_workbook("out.xlsx").active
    assert (out.auto_filter.ref, out.freeze_panes) == ("A1:E5", "A2")
    book = openpyxl.load_workbook("out.review.xlsx")
    (offer,) = book.active.data_validations.dataValidation
    assert (str(offer.sqref), offer.formula1) == ("B2:B4", "Options!$A$1:$B$1")
    assert offer.prompt == "Which team?"
    assert list(book["Options"].values) == [("billing, refunds", "sales")]
    assert next(book.active.values) == ("text", "answer_gold", "review_key")
    book.active["B2"] = "sales"
    book.save("out.review.xlsx")
    result = cli(*command("in.csv", "out.xlsx", *teams)).json()
    assert result["questions"]["answer"]["checked"] == 1
