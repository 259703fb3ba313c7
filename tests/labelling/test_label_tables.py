"""Every row and column comes back as it was."""

import asyncio
import csv
import datetime
import decimal
import io
import json
import zipfile
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import xlwt
from openpyxl.chart import BarChart, Reference
from openpyxl.styles import Font

import jevify
from tests.labelling.tables import URGENT, command, read_rows, truth, write_rows

NEW = ["answer", "answer_probability", "answer_error", "answer_p_yes"]


@pytest.fixture(autouse=True)
def server(probed):
    return probed()


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\n")])
def test_a_csv_keeps_its_form_and_its_odd_rows(cli, encoding, end):
    lines = [
        "Export of May",
        "id; text;;note;note",
        '007;  Tür klemmt ;x;"a;b";-1,5',
        ";;;;",
        "id; text;;note;note",
        '8;"two\r\nlines";;;',
        "9;;;kept;",
    ]
    Path("in.csv").write_bytes((end.join(lines) + end * 2).encode(encoding))
    result = cli(*command()).json()
    assert (result["rows"], result["asked"], result["empty"]) == (4, 2, 2)
    data = Path("out.csv").read_bytes()
    assert data.startswith(f"Export of May{end}".encode(encoding))
    rows = list(csv.reader(io.StringIO(data.decode(encoding), newline=""), delimiter=";"))
    assert [row[:5] for row in rows] == list(csv.reader(lines, delimiter=";"))
    answers = [truth("Tür klemmt")[0], "", "", truth("two\nlines")[0], ""]
    assert [row[5] for row in rows[1:]] == ["answer", *answers]
    assert ["no text" in rows[3][7], "header" in rows[4][7], "no text" in rows[6][7]] == [True] * 3


def test_an_empty_line_is_a_row_of_a_single_column(cli):
    Path("in.csv").write_text("text\nfirst\n\nthird\n\n")
    cli(*command()).json()
    assert [row["text"] for row in read_rows()] == ["first", "", "third"]


def test_several_files_are_joined_by_their_columns(cli):
    write_rows([{"text": "one", "a": 1}], "in.csv")
    Path("more.jsonl").write_text('{"b": 2.50, "text": "two"}\n{"text": "three"}\n')
    cli(*command(), "more.jsonl").json()
    assert [list(row.values())[:3] for row in read_rows()] == [
        ["one", "1", ""],
        ["two", "", "2.50"],
        ["three", "", ""],
    ]


def test_no_cell_becomes_a_formula(cli):
    texts = ["=1+1", "@SUM(A1)", " +cmd", "-5", "#N/A", "bell\x07"]
    write_rows([{"text": text} for text in texts])
    flags = ("--question", "Which?", "-o", "=A1", "-o", "=B1")
    assert cli(*command("in.csv", "out.csv", *flags)).failed(0, "9 cells began like a formula")
    assert [row["text"] for row in read_rows()] == ["'=1+1", "'@SUM(A1)", "' +cmd", *texts[3:]]
    cli(*command("in.csv", "out.xlsx", *flags)).json()
    cli(*command("out.xlsx", "again.xlsx", *flags, "--name", "b")).json()
    sheet = openpyxl.load_workbook("again.xlsx").active
    assert {cell.data_type for column in "ABE" for cell in sheet[column]} == {"s"}
    assert [cell.value for cell in sheet["A"]][1:6] == texts[:5]


def test_a_workbook_keeps_every_other_part(cli):
    book = openpyxl.Workbook()
    book.active.append(["Totals", "=1+2"])
    chart = BarChart()
    chart.add_data(Reference(book.active, 2, 1))
    book.active.add_chart(chart)
    sheet, day = book.create_sheet("May"), datetime.datetime(2026, 5, 3)
    for row in (["Export"], ["text", "day", "cost"], ["a <b>", day, 2.5], [], ["c", None, "=1"]):
        sheet.append(row)
    sheet["C3"].number_format, sheet["E3"].font = "0.00", Font(bold=True)
    book.save("in.xlsx")
    assert cli(*command("in.xlsx", "out.xlsx"), "--sheet", "May").json()["rows"] == 3
    with zipfile.ZipFile("in.xlsx") as old, zipfile.ZipFile("out.xlsx") as new:
        changed = [name for name in old.namelist() if old.read(name) != new.read(name)]
    assert changed == ["xl/worksheets/sheet2.xml"]
    sheet = openpyxl.load_workbook("out.xlsx")["May"]
    answer, probability = truth("a <b>")
    assert [row[:6] for row in sheet.values][1:3] == [
        ("text", "day", "cost", *NEW[:3]),
        ("a <b>", day, 2.5, answer, pytest.approx(probability, abs=2e-3), None),
    ]
    assert ("no text" in sheet["F4"].value, sheet["C5"].value) == (True, "=1")
    assert (sheet["C3"].number_format, sheet["D5"].value) == ("0.00", truth("c")[0])


def test_an_older_workbook_keeps_the_values_of_its_other_sheets(cli):
    book = xlwt.Workbook()
    first = book.add_sheet("Rows")
    for at, (text, number) in enumerate([("text", "id"), ("one", 7)]):
        first.write(at, 0, text)
        first.write(at, 1, number)
    book.add_sheet("Notes").write(2, 1, "kept")
    book.save("in.xls")
    assert cli(*command("in.xls", "out.xlsx")).failed(0, "no styles")
    written = openpyxl.load_workbook("out.xlsx")
    assert list(written["Rows"].values)[1][:3] == ("one", 7, truth("one")[0])
    assert written["Notes"]["B3"].value == "kept"


def test_parquet_keeps_its_types_and_gives_them_to_other_formats(cli):
    columns = {
        "text": pyarrow.array(["one", None]).dictionary_encode(),
        "small": pyarrow.array([1, None], pyarrow.int8()),
        "large": [2**60 + 1, 0],
        "at": pyarrow.array([datetime.datetime(2026, 5, 3), None], pyarrow.timestamp("ms", "UTC")),
        "cost": [decimal.Decimal("2.50"), None],
        "tags": [["a"], []],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns, metadata={"of": "ours"}), "in.parquet")
    for end in ("parquet", "jsonl", "xlsx"):
        cli(*command("in.parquet", f"out.{end}")).json()
    table = pyarrow.parquet.read_table("out.parquet")
    assert table.drop(NEW).equals(pyarrow.parquet.read_table("in.parquet"))
    assert table.schema.metadata[b"of"] == b"ours"
    assert table["answer"].to_pylist() == [truth("one")[0], None]
    first = json.loads(Path("out.jsonl").read_text().splitlines()[0])
    assert (first["large"], first["tags"], first["answer_error"]) == (2**60 + 1, ["a"], None)
    cells = list(openpyxl.load_workbook("out.xlsx").active.values)[1]
    assert cells[:6] == ("one", 1, str(2**60 + 1), "2026-05-03 00:00:00+00:00", 2.5, '["a"]')


def test_json_lines_stay_as_written_and_get_types_in_parquet(cli):
    lines = ['{"text": "one", "n": 2.50, "mixed": 1', '{"text": "two", "n": 3, "mixed": "x"']
    Path("in.jsonl").write_text("".join(line + "}\n" for line in lines))
    cli(*command("in.jsonl", "out.jsonl")).json()
    assert all(map(str.startswith, Path("out.jsonl").read_text().splitlines(), lines))
    assert cli(*command("in.jsonl", "out.parquet")).failed(0, "as text: 'mixed'")
    table = pyarrow.parquet.read_table("out.parquet").to_pydict()
    assert (table["n"], table["mixed"]) == ([2.5, 3.0], ["1", "x"])


def test_a_cell_too_long_for_a_workbook_is_refused_first(cli, server):
    write_rows([{"text": "short", "log": "x" * 40_000}])
    assert cli(*command("in.csv", "out.xlsx")).failed(2, "line 2: 'log' is longer")
    assert server.requests == []


def test_text_that_the_model_is_not_shown_stops_the_run(cli):
    write_rows([{"subject": "Door is stuck", "body": "It will not open", "day": "2026-05-03"}])
    assert cli(*command()).failed(2, "--column state=subject,body", "--ignore subject")
    ran = cli(*command(), "--column", "state=subject,body")
    assert "Warning" not in ran.err
    assert read_rows()[0]["answer"] == truth("Door is stuck\n\nIt will not open")[0]


class TestFrames:
    data = {"text": ["one", None, "two"], "n": [1, 2, 3]}
    answers = [truth("one")[0], None, truth("two")[0]]

    def test_arrow_and_mappings_come_back_inside_a_running_loop(self):
        async def cell(table):
            return jevify.label(table, question=URGENT[1])

        table = pyarrow.table(self.data)
        result = asyncio.run(cell(table))
        assert result.table["answer"].to_pylist() == self.answers
        assert asyncio.run(cell(table.to_pylist())).table == result.table.to_pylist()
        assert json.loads(json.dumps(result.to_json()))["rows"] == 3
        assert [path.name for path in Path().iterdir()] == ["jevify.yaml"]

    def test_pandas_keeps_its_index_and_its_types(self):
        import pandas

        frame = pandas.DataFrame(self.data, index=pandas.Index([9, 3, 3], name="key"))
        frame = frame.astype({"text": "string", "n": "Int8"})
        result = jevify.label(frame, question=URGENT[1], out="out.csv")
        pandas.testing.assert_frame_equal(result.table[["text", "n"]], frame)
        assert result.table["answer"].fillna("").tolist() == [one or "" for one in self.answers]
        assert [row["key"] for row in read_rows()] == ["9", "3", "3"]

    def test_polars_comes_back_and_keeps_answers_in_a_store(self):
        import polars

        frame = polars.DataFrame(self.data)
        for asked in (2, 0):
            result = jevify.label(frame, question=URGENT[1], store="kept.sqlite")
            assert (result.asked, result.table["answer"].to_list()) == (asked, self.answers)
        assert result.table.drop(NEW).equals(frame)
        with pytest.raises(jevify.InputError, match="Collect a lazy frame"):
            jevify.label(frame.lazy(), question=URGENT[1])
