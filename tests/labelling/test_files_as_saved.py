"""Files as other programs save them: what is asked, and what comes out in another format."""

import datetime
import decimal
import gzip
import io
import json
import uuid
import zipfile
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
import xlwt
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.worksheet.table import Table

from jevify import InputError, label
from jevify.suites import load_suite
from jevify.suites.formats import open_source
from jevify.tables.locations import Location
from jevify.tables.remote_files import find_files
from tests.labelling.tables import URGENT, command, prompts, read_rows
from tests.suites.books import BOOKS, Styled, edited, ods, xlsx

MAY = datetime.datetime(2026, 5, 3)


def json_rows():
    return list(map(json.loads, Path("out.jsonl").read_text().splitlines()))


def shown(data):
    Path("in.book").write_bytes(data)
    return [list(row.shown.values()) for row in open_source("in.book").rows()]


def write_parquet(names, *columns, **options):
    table = pyarrow.table([["Ticket 1 came"], *columns], ["text", *names])
    pyarrow.parquet.write_table(table, "in.parquet", **options)
    return table


def test_parquet_columns_that_are_not_asked_about_keep_their_values(cli, probed):
    probed()
    fine = pyarrow.array([1_500_000_001], "timestamp[ns]")
    columns = {
        "fine": (fine, "1970-01-01 00:00:01.500000001"),
        "whole": (pyarrow.array([10**9], "timestamp[ns]"), "1970-01-01 00:00:01"),
        "inside": (
            pyarrow.StructArray.from_arrays([pyarrow.ListArray.from_arrays([0, 1], fine)], ["at"]),
            {"at": ["1970-01-01 00:00:01.500000001"]},
        ),
        "far": (pyarrow.array([2_932_897], "date32"), "10000-01-01"),
        "lap": (pyarrow.array([7], "duration[ns]"), "7 ns"),
        "price": (pyarrow.array([decimal.Decimal("1.123456789012345678")]), "1.123456789012345678"),
        "n": ([1], 1),
        "n (2)": ([2], 2),
    }
    names = [name.removesuffix(" (2)") for name in columns]
    table = write_parquet(names, *(column for column, _ in columns.values()))
    for out in ("out.jsonl", "out.parquet", "out.xlsx"):
        assert cli(*command("in.parquet", out)).json()["failed"] == 0
    assert [json_rows()[0][name] for name in columns] == [text for _, text in columns.values()]
    written = pyarrow.parquet.ParquetFile("out.parquet").read()
    assert written.columns[: len(table.columns)] == table.columns
    cells = dict(zip(*openpyxl.load_workbook("out.xlsx").active.values, strict=True))
    assert [cells["fine"], cells["price"]] == [columns["fine"][1], columns["price"][1]]


def test_sparks_times_keep_their_year_and_their_nanoseconds(cli, probed):
    probed()
    end = pyarrow.array([datetime.datetime(9999, 12, 31)])
    fine = pyarrow.array([1_500_000_001], "timestamp[ns]")
    spark = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    for column in (end, fine):
        write_parquet(["until"], column, **spark)
        cli(*command("in.parquet", "out.parquet")).json()
        assert pyarrow.parquet.read_table("out.parquet")["until"].chunk(0) == column
    write_parquet(["until", "since"], end, fine, **spark)
    assert cli(*command("in.parquet", "out.parquet")).failed(2, "cannot be read exactly")


def test_a_duration_or_a_uuid_can_be_asked_about():
    for value, text in ((datetime.timedelta(hours=2), "2:00:00"), (id := uuid.uuid4(), str(id))):
        assert load_suite([{"text": value}], question="Is it?").items[0].state == text


@pytest.mark.parametrize("book", BOOKS.values(), ids=BOOKS)
def test_a_workbooks_cells_reach_other_formats_as_a_person_saw_them(cli, probed, book):
    probed()
    cells = [1000, Styled(123, "00000", "00123"), Styled(MAY, "dd.mm.yyyy", "03.05.2026")]
    cells += [Styled(0.256, "0%", "26%"), Styled(MAY, "yyyy-mm-dd hh:mm", "2026-05-03 00:00")]
    names = ["id", "zip", "day", "part", "at"]
    Path("in.book").write_bytes(book(S=[[*names, "text"], [*cells, "Ticket 1 came"]]))
    wanted = [1000, "00123", "2026-05-03", 0.256, "2026-05-03 00:00:00"]
    for out in ("out.csv", "out.jsonl"):
        cli(*command("in.book", out)).json()
    assert [read_rows()[0][name] for name in names] == list(map(str, wanted))
    assert [json_rows()[0][name] for name in names] == wanted


def test_what_the_output_cannot_hold_is_refused_before_anything_is_asked(cli, probed):
    server = probed()
    Path("in.xlsx").write_bytes(xlsx(S=[["text", "sum"], ["Ticket 1 came", "=1+1"]]))
    assert cli(*command("in.xlsx")).failed(2, "row 2: 'sum' holds a formula with no saved value")
    Path("in.jsonl").write_text(json.dumps({"text": "Ticket 1 came", "n": "😀" * 20_000}))
    assert cli(*command("in.jsonl", "out.xlsx")).failed(2, "32,767")
    with pytest.raises(InputError, match="half of a character"):
        label([{"text": "Ticket 1 came", "n": "\ud83d"}], question="Is it?", out="out.parquet")
    assert server.requests == []
    assert cli(*command("in.xlsx", "out.xlsx")).json()["asked"] == 1


def test_a_long_cell_with_crlf_and_mixed_columns_are_written_whole(cli, probed):
    probed()
    long = "1234567\r\n" * 3600
    rows = [{"text": "Ticket 1 came", "log": long, "n": 2**60 + 1}] + [{"n": 1}] * 1024
    Path("in.jsonl").write_text("\n".join(map(json.dumps, [*rows, {"n": 0.5}])))
    for out in ("out.xlsx", "out.parquet"):
        cli(*command("in.jsonl", out)).json()
    assert next(iter(open_source("out.xlsx").rows())).values["log"] == long
    assert pyarrow.parquet.read_table("out.parquet")["n"][0].as_py() == str(2**60 + 1)
    days = [Styled(MAY, "yyyy-mm-dd", ""), Styled(MAY.replace(hour=9), "yyyy-mm-dd", "")]
    Path("in.xlsx").write_bytes(xlsx(S=[["text", "at"], *(["Ticket 1", day] for day in days)]))
    cli(*command("in.xlsx", "days.parquet")).json()
    assert pyarrow.parquet.read_table("days.parquet")["at"][1].as_py() == "2026-05-03 09:00:00"


QUALTRICS = [
    ["StartDate", "ResponseId", "Q1"],
    ["Start Date", "Response ID", "What went wrong, and when?"],
    [json.dumps({"ImportId": name}) for name in ("startDate", "_recordId", "QID1_TEXT")],
]
SURVEY_MONKEY = [
    ["Respondent ID", "Collector ID", "What went wrong, and when?", "Seen in"],
    ["", "", "Open-Ended Response", "Shop", "Web"],
]


@pytest.mark.parametrize(
    ("header", "column"),
    [
        (QUALTRICS, "Q1"),
        (QUALTRICS, "What went wrong, and when?"),
        (QUALTRICS[:2], "what went wrong and when"),
        (SURVEY_MONKEY, "Open-Ended Response"),
    ],
)
def test_a_surveys_header_rows_are_no_rows_and_either_names_a_column(cli, probed, header, column):
    probed()
    rows = [[str(n), "7", f"Ticket {n} came", "Shop", "Web"][: len(header[1])] for n in (1, 2)]
    Path("in.xlsx").write_bytes(xlsx(S=[*header, *rows]))
    flags = (*URGENT, "--column", f"state={column}")
    items = cli("suite", "in.xlsx", *flags).out.splitlines()
    assert [json.loads(item)["state"] for item in items] == ["Ticket 1 came", "Ticket 2 came"]
    for out in ("out.csv", "out.xlsx", "out.jsonl"):
        assert cli(*command("in.xlsx", out, *flags)).json()["rows"] == 2
    in_sheet = [row[len(rows[0])] for row in openpyxl.load_workbook("out.xlsx").active.values]
    answers = [row["answer"] for row in json_rows()]
    assert in_sheet == ["answer", *[None] * len(header[1:]), *answers]
    assert [row["answer"] for row in read_rows()] == [*[""] * len(header[1:]), *answers]
    assert cli("label", "out.csv", "--in-place", "--json", *flags).json()["rows"] == 2


def test_totals_are_no_row_unless_they_do_not_add_up(cli, probed):
    server = probed()
    lines = 'text;paid\nTicket 1 came;"1.200,50"\nTicket 2 came;3\nTotal;'
    Path("in.csv").write_text(lines + "1.203,50\n")
    ran = cli(*command())
    assert (ran.json()["rows"], "line 4 holds totals" in ran.err) == (2, True)
    assert "Total;1.203,50;;" in Path("out.csv").read_text()
    assert cli("label", "out.csv", "--in-place", "--json", *URGENT).json()["rows"] == 2
    book = openpyxl.Workbook()
    for row in (["text", "paid"], ["Ticket 1 came", 1], ["All of it", "=SUBTOTAL(109,B2:B2)"]):
        book.active.append(row)
    book.active.add_table(Table(displayName="T", ref="A1:B3", totalsRowCount=1))
    book.save("in.xlsx")
    assert cli(*command("in.xlsx", "out.xlsx")).json()["rows"] == 1
    assert not prompts(server, "Total") + prompts(server, "All of it")
    Path("in.csv").write_text(lines + "17\n")
    assert cli(*command()).json()["rows"] == 3


def test_a_repeated_header_is_no_row_in_place_either(cli, probed):
    probed()
    Path("in.csv").write_text("id,text\n1,Ticket 1 came\nid,text\n2,Ticket 2 came\n")
    first = cli(*command()).json()
    again = cli("label", "out.csv", "--in-place", "--json", *URGENT).json()
    assert (again["rows"], again["asked"], again["shares"]) == (2, 0, first["shares"])


RUNS = [("10", 0), ("3", 1), (" H", 0), ("2", 2), ("O, 2", 0), ("n<1", 1), (", 1", 0), ("st", 1)]


def rich_xlsx():
    fonts = [InlineFont(vertAlign=one) for one in (None, "superscript", "subscript")]
    book = openpyxl.Workbook()
    book.active.append(["text"])
    book.active.append([CellRichText([TextBlock(fonts[kind], text) for text, kind in RUNS])])
    book.save(data := io.BytesIO())
    return data.getvalue()


def rich_xls():
    fonts = [xlwt.easyfont(f"escapement {one}") for one in ("none", "superscript", "subscript")]
    sheet = (book := xlwt.Workbook()).add_sheet("S")
    sheet.write(0, 0, "text")
    sheet.write_rich_text(1, 0, [(text, fonts[kind]) for text, kind in RUNS])
    book.save(data := io.BytesIO())
    return data.getvalue()


def rich_ods():
    style = (
        '<s:style xmlns:s="urn:oasis:names:tc:opendocument:xmlns:style:1.0" s:name="T{}">'
        '<s:text-properties s:text-position="{}"/></s:style>'
    )
    styles = map(style.format, range(3), ("0% 100%", "super 58%", "-33% 58%"))
    spans = (
        f'<text:span text:style-name="T{kind}">{text.replace("<", "&lt;")}</text:span>'
        for text, kind in RUNS
    )
    data = edited(ods(S=[["text"], ["RICH"]]), b"RICH", "".join(spans).encode())
    return edited(data, b"<office:body>", f"{''.join(styles)}<office:body>".encode())


@pytest.mark.parametrize("book", [rich_xlsx, rich_xls, rich_ods])
def test_superscripts_and_subscripts_stay_apart(book):
    assert shown(book()) == [["10³ H₂O, 2^(n<1), 1st"]]


def strict(data):
    usual, purl = b"http://schemas.openxmlformats.org/", b"http://purl.oclc.org/ooxml/"
    for part in (b"spreadsheetml/%bmain", b"officeDocument/%brelationships"):
        data = edited(data, usual + part % b"2006/", purl + part % b"")
    return data


def elsewhere(data):
    old = zipfile.ZipFile(io.BytesIO(edited(data, b"xl/", b"book/")))
    with zipfile.ZipFile(made := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name.replace("xl/", "book/"), old.read(name))
    return made.getvalue()


@pytest.mark.parametrize("saved", [strict, elsewhere])
def test_an_xlsx_of_a_rarer_make_is_read_and_extended(cli, probed, saved):
    probed()
    data = saved(xlsx(S=[["text", "zip"], ["Ticket 1 came", Styled(123, "00000", "")]]))
    assert shown(data) == [["Ticket 1 came", "00123"]]
    cli(*command("in.book", "out.xlsx")).json()
    assert shown(Path("out.xlsx").read_bytes())[0][2] in ("yes", "no")


@pytest.mark.parametrize(
    ("log", "named", "kind"),
    [
        ("_delta_log/0.json", "t", "Delta"),
        ("_delta_log/0.json", "t/day=1", "Delta"),
        ("metadata/v1.metadata.json", "t", "Iceberg"),
        ("metadata/v1.metadata.json", "t/data", "Iceberg"),
        (".hoodie/hoodie.properties", ".", "Hudi"),
    ],
)
def test_a_folder_whose_files_include_deleted_rows_is_refused(log, named, kind):
    for name in (log, "day=1/a.csv", "data/a.csv"):
        Path("t", name).parent.mkdir(parents=True)
        Path("t", name).write_text("text\nHello\n")
    with pytest.raises(InputError, match=kind):
        find_files([Location.of(named)], print)


@pytest.mark.parametrize(("size", "words"), [(2, "line 3, is longer than"), (6, "a line of over")])
def test_a_huge_line_is_refused_before_it_is_held(cli, probed, monkeypatch, size, words):
    probed()
    monkeypatch.setattr("jevify.tables.text.MAX_LINE", 2**20)
    monkeypatch.setattr("jevify.core.files.MAX_FILE_BYTES", 4 * 2**20)
    Path("in.jsonl.gz").write_bytes(gzip.compress(b'{"text": "a"}\n' * 2 + b"a" * size * 2**20, 1))
    assert cli(*command("in.jsonl.gz")).failed(2, words)
