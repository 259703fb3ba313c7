"""Rows that are added to a labelled table, and not to its input."""

import json
from pathlib import Path

import openpyxl
import pyarrow.parquet
import pytest
from openpyxl.styles import Font

from jevify.core.questions import Question
from jevify.jobs.labelling.answers import Answers, Mark
from jevify.jobs.labelling.columns import ALWAYS_ADDED, SOMETIMES_ADDED, AnswerColumns
from tests.labelling.tables import URGENT, command, read_rows, tickets, truth, write_rows

AGAIN = ("--in-place", "--json", *URGENT)
ADDED = "Ticket 9 came"


@pytest.fixture(autouse=True)
def server(probed):
    write_rows([{"id": 1, "words": "Ticket 1 came"}, {"id": 2, "words": ""}])
    return probed()


def test_a_workbook_gets_its_new_rows_answered_where_the_columns_stand(cli):
    cli(*command("in.csv", "out.xlsx"), "--name", "urgent").failed(0)
    book = openpyxl.load_workbook("out.xlsx")
    sheet = book.active
    sheet["B3"], sheet["G1"], sheet["G2"] = "Ticket 2 came", "urgent", "Ops"
    sheet["C2"].font = Font(bold=True)
    sheet.append([9, ADDED])
    sheet.insert_cols(1)
    book.save("out.xlsx")
    result = cli("label", "out.xlsx", *AGAIN, "--name", "urgent", "--review", 2).json()
    assert (result["asked"], result["reused"], result["shown"]) == (2, 1, ["words"])
    sheet = openpyxl.load_workbook("out.xlsx").active
    header, *rows = (row[1:] for row in sheet.values)
    assert header == (
        "id",
        "words",
        "urgent",
        "urgent_probability",
        "urgent_error",
        "urgent_p_yes",
        "urgent",
    )
    for (_, words, *answer, _, _), number in zip(rows, (1, 2, 9), strict=True):
        said, probability = truth(f"Ticket {number} came")
        assert answer == [said, pytest.approx(probability, abs=2e-3), None], words
    assert (sheet["D2"].font.bold, sheet["H2"].value) == (True, "Ops")
    assert openpyxl.load_workbook("out.edited-1.xlsx").active["D3"].value is None


@pytest.mark.parametrize("out", ["out.csv", "out.jsonl", "out.parquet"])
def test_the_result_is_that_of_adding_the_row_to_the_input(cli, out):
    cli(*command("in.csv", out)).failed(0)
    row = {"id": "9", "words": ADDED}
    if out == "out.parquet":
        table = pyarrow.parquet.read_table(out)
        longer = pyarrow.Table.from_pylist([*table.to_pylist(), row], table.schema)
        pyarrow.parquet.write_table(longer, out)
    else:
        with Path(out).open("a") as file:
            print(f"9,{ADDED}" if out == "out.csv" else json.dumps(row), file=file, end="\r\n")
    assert cli("label", out, *AGAIN).json()["asked"] == 1
    write_rows([*read_rows("in.csv"), row])
    cli(*command("in.csv", f"fresh/{out}")).failed(0)
    assert Path(out).read_bytes() == Path("fresh", out).read_bytes()


@pytest.mark.parametrize("column", ["answer", "answer_probability", "answer_error"])
def test_a_corrected_cell_is_kept_in_a_copy(cli, column):
    cli(*command()).failed(0)
    written = read_rows()
    write_rows([row | {column: "maybe"} for row in written], "out.csv")
    corrected = Path("out.csv").read_text()
    ran = cli("label", "out.csv", *AGAIN)
    assert ran.failed(0, "out.edited-1.csv")
    assert ("changed 2 of the 2 answers" in ran.err) == (column == "answer")
    assert (Path("out.edited-1.csv").read_text(), read_rows()) == (corrected, written)


def test_a_csv_keeps_its_prompts_its_formulas_and_later_its_added_rows(cli):
    write_rows([{"id": 1, "text": "- printer is broken"}])
    cli(*command()).failed(0)
    Path("out.csv").write_text(Path("out.csv").read_text() + f"=A2+1,{ADDED}\n")
    assert cli("label", "out.csv", *AGAIN).json()["reused"] == 1
    rows = read_rows()
    assert (rows[0]["text"], rows[1]["id"]) == ("'- printer is broken", "=A2+1")
    assert cli(*command()).failed(0, "kept as out.edited-2.csv")
    assert read_rows("out.edited-2.csv") == rows


def test_every_column_that_is_added_is_known_again(monkeypatch):
    monkeypatch.setattr("jevify.jobs.labelling.columns.grades_of", lambda _: (1, 2))
    columns = AnswerColumns(
        questions={"": Question.noul("Is it?")},
        marks={"": [Mark.ABSTAINED, Mark.FLIPPED]},
        recipes=["small", "big"],
        golds={"": {}},
        with_bounds=[""],
        with_every_option=True,
    )
    added = columns.of({"": Answers(["yes", "no"], 0)})
    assert sorted(one.name for one in added) == sorted([*ALWAYS_ADDED, *SOMETIMES_ADDED])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("in.csv", *AGAIN), "holds no answers"),
        (("old.csv", "in.csv", *AGAIN), "Give one file"),
        (("old.csv", *AGAIN, "--out", "new.csv"), "neither --out nor --ray"),
        (("old.csv", *AGAIN), "An earlier run wrote 'answer_by'"),
        (("old.csv", *AGAIN, "--column", "state=answer"), "is shown to the model"),
        (("old.csv", *AGAIN, "--name", "id"), "that name is taken"),
        (("old.csv", *URGENT, "--out", "new.csv"), "give --in-place"),
        (("old.csv", *URGENT, "--out", "old.csv"), "give --in-place"),
    ],
)
def test_what_would_lose_or_mix_cells_is_refused(cli, arguments, words):
    ends = ("", "_probability", "_error", "_by")
    tickets([1], "old.csv", **{f"answer{end}": str for end in ends})
    before = Path("old.csv").read_bytes()
    assert cli("label", *arguments).failed(2, words)
    assert Path("old.csv").read_bytes() == before


def test_it_says_why_every_row_is_asked_again(cli):
    cli(*command(), "--name", "urgent").failed(0)
    assert cli("label", "out.csv", *URGENT).failed(2, "--out", "--in-place")
    Path("out.csv").rename("new.csv")
    again = ("label", "new.csv", *AGAIN, "--dry-run")
    assert cli(*again).failed(0, "no answers named", "--name")
    assert cli(*again, "--name", "urgent").failed(0, "renamed", "--store")
    assert "again" not in cli(*again, "--name", "urgent", "--store", "out.csv.answers.sqlite").err
