"""A person's file at any output path survives."""

import os
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest

from jevify.core.errors import InputError
from jevify.core.writing import RECORDS_FILE, write_file
from jevify.fake import ToyModel
from tests.evaluation.suites import RUN, write_suite
from tests.labelling.tables import URGENT, command, read_rows, tickets, write_rows

MINE = b"name,note\nAda,call back\n"


def copies():
    return {str(path): path.read_bytes() for path in Path().rglob("*.edited-*")}


class TestTheWriter:
    def write(self, data):
        warnings = []
        write_file(Path("a.txt"), [data], warnings.append)
        return warnings

    def test_only_its_own_last_version_is_replaced(self):
        assert self.write(b"one") == self.write(b"two") == []
        Path("a.txt").write_bytes(b"one")
        Path("a.txt").chmod(0o600)
        assert "a.edited-1.txt" in self.write(b"three")[0]
        assert (copies(), Path("a.txt").read_bytes()) == ({"a.edited-1.txt": b"one"}, b"three")
        assert Path("a.edited-1.txt").stat().st_mode & 0o777 == 0o600

    def test_a_copy_replaces_nothing_and_is_made_once(self):
        Path("a.edited-1.txt").write_bytes(b"earlier")
        for _ in range(2):
            Path("a.txt").write_bytes(MINE)
            self.write(b"new")
        assert copies() == {"a.edited-1.txt": b"earlier", "a.edited-2.txt": MINE}

    @pytest.mark.parametrize("records", [b"", b"[]", b'{"version": 2}', b"\xff"])
    def test_records_that_cannot_be_read_speak_for_no_file(self, records):
        self.write(b"one")
        Path(RECORDS_FILE).write_bytes(records)
        assert (len(self.write(b"two")), copies()) == (1, {"a.edited-1.txt": b"one"})

    def test_what_is_no_file_is_left_alone(self):
        os.mkfifo("a.txt")
        with pytest.raises(InputError, match="not an ordinary file"):
            self.write(b"one")

    @pytest.mark.parametrize("step", [1, 2, 3])
    def test_a_kill_at_any_step_loses_nothing(self, step):
        Path("a.txt").write_bytes(MINE)
        script = f"""
import os, pathlib
from jevify.core.writing import write_file
steps, replace = iter(range(1, 9)), pathlib.Path.replace
pathlib.Path.replace = lambda *paths: os._exit(9) if next(steps) == {step} else replace(*paths)
write_file(pathlib.Path("a.txt"), [b"new"], print)
"""
        assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9
        assert MINE in (Path("a.txt").read_bytes(), *copies().values())


@pytest.fixture
def server(probed):
    tickets(range(12))
    return probed()


@pytest.mark.usefixtures("server")
@pytest.mark.slow
class TestEveryCommand:
    @pytest.mark.parametrize(
        ("path", "copy"),
        [
            ("out.csv", "out.edited-1.csv"),
            ("out.unsure.csv", "out.unsure.edited-1.csv"),
        ],
    )
    def test_label(self, cli, path, copy):
        Path(path).write_bytes(MINE)
        assert cli(*command(), "--review", 3).failed(0, copy)
        assert "kept as" not in cli(*command(), "--review", 4).err
        assert copies() == {copy: MINE}

    def test_a_reviewers_own_column(self, cli):
        cli(*command(), "--review", 3).failed(0)
        write_rows([{"mine": "odd"} | row for row in read_rows("out.review.csv")], "out.review.csv")
        cli(*command(), "--review", 3).failed(0)
        assert read_rows("out.review.csv")[0]["mine"] == "odd"
        assert cli(*command(), "--review", 4).failed(0, "out.review.edited-1.csv")
        assert read_rows("out.review.edited-1.csv")[0]["mine"] == "odd"

    def test_an_output_that_was_renamed_and_edited(self, cli):
        cli(*command()).failed(0)
        Path("new.csv").write_bytes(edited := Path("out.csv").read_bytes() + b"99,Mine\n")
        cli(*command(out="new.csv")).failed(0)
        assert copies() == {"new.edited-1.csv": edited}

    @pytest.mark.parametrize("again", [RUN, ("report", "run")])
    def test_notes_in_a_runs_files(self, cli, again):
        write_suite(3)
        cli(*RUN).failed(0)
        noted = Path("run/results.csv").read_bytes() + b"checked by me\n"
        Path("run/results.csv").write_bytes(noted)
        assert cli(*again).failed(0, "results.edited-1.csv")
        assert copies() == {"run/results.edited-1.csv": noted}

    def test_a_recipe(self, cli, server):
        recipe = Path("jevify.yaml")
        recipe.write_text(f"# Mine.\n{recipe.read_text()}")
        assert (cli("probe").code, copies(), recipe.read_text()[:7]) == (0, {}, "# Mine.")
        recipe.write_text(
            noted := recipe.read_text().replace(
                "  mode: chat\n  rungs", "  # Mine.\n  mode: chat\n  rungs"
            )
        )
        assert cli("probe").failed(0, "jevify.edited-1.yaml")
        recipe.write_text(whole := recipe.read_text())
        cli("probe", server.url, "--from", "openai", "--force", "--model", "toy")
        assert copies()["jevify.edited-1.yaml"] == noted.encode()
        assert whole in (recipe.read_text(), copies().get("jevify.edited-2.yaml", b"").decode())

    @pytest.mark.slow
    def test_an_audits_page(self, cli):
        Path("audit.html").write_bytes(MINE)
        assert cli("audit", "--against", "jevify.yaml", "--out", ".").failed(0, "audit.edited-1")
        assert copies() == {"audit.edited-1.html": MINE}

    def test_in_place_keeps_the_bytes_of_another_code_page(self, cli):
        cli(*command()).failed(0)
        text = Path("out.csv").read_text().replace("\n0,", "\nDvořák,") + "99,Ticket 99 came\n"
        Path("out.csv").write_bytes(saved := text.encode("cp1250"))
        cli("label", "out.csv", "--in-place", *URGENT).failed(0)
        assert "Dvořák" in Path("out.csv").read_text("cp1250")
        assert copies() == {"out.edited-1.csv": saved}

    def test_changed_answers_are_counted(self, cli, server):
        cli(*command()).failed(0)
        before = read_rows()
        server.restart(ToyModel(seed=7))
        cli("probe").failed(0)
        ran = cli(*command())
        changed = sum(a["answer"] != b["answer"] for a, b in zip(before, read_rows(), strict=True))
        assert changed and ran.failed(0, f"changed {changed} of the 12 answers")
        assert "changed" not in cli(*command()).err


@pytest.mark.usefixtures("server")
class TestTwoSheets:
    @pytest.fixture(autouse=True)
    def book(self):
        book = openpyxl.Workbook()
        book.active.title = "A"
        for sheet, numbers in ((book["A"], (1, 2)), (book.create_sheet("B"), (3, 4))):
            for row in (["id", "text"], *([n, f"Ticket {n} came"] for n in numbers)):
                sheet.append(row)
        book.save("in.xlsx")
        return book

    def test_both_keep_their_answers(self, cli, book):
        cli(*command("in.xlsx", "out.xlsx"), "--sheet", "A").failed(0)
        first = list(openpyxl.load_workbook("out.xlsx")["A"].values)
        book["A"].insert_rows(2)
        book["A"]["A2"], book["A"]["B2"] = 0, "Ticket 0 came"
        book.save("in.xlsx")
        for _ in range(2):
            cli(*command("in.xlsx", "out.xlsx"), "--sheet", "B").failed(0)
            out = openpyxl.load_workbook("out.xlsx")
            header, added, *kept = out["A"].values
            assert ([header, *kept], added[2], copies()) == (first, None, {})
            assert {row[2] for row in out["B"].values} - {"yes", "no"} == {"answer"}

    def test_a_file_of_one_table_is_kept(self, cli):
        cli(*command("in.xlsx"), "--sheet", "A").failed(0)
        first = Path("out.csv").read_bytes()
        assert cli(*command("in.xlsx"), "--sheet", "B").failed(0, "the sheet 'A'")
        assert copies() == {"out.edited-1.csv": first}
