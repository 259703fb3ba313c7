"""What release 2699499 stored is reused whole. `cases.py` has the line that wrote each folder.

A stored case is never written again. To add one, put its line in `cases.py`, and run this file on
that release's code with JEVIFY_STORE_NEW_CASES=1.
"""

import csv
import gzip
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from tests.formats.cases import INPUTS, RELEASE, cases_of, command, rows_in, sent

pytestmark = pytest.mark.slow

OUT = Path("out")
ZIPPED = ("out.csv.answers.sqlite", "readings.jsonl", "run.json")
ADDED_SINCE = ("_p_yes", "_corrected")  # columns
WRITTEN_AT_THE_END = ("report.html", "results.csv")  # A run that was stopped has neither.


@pytest.fixture
def server(case, cli, start, monkeypatch):
    """A server that has heard nothing, with the case's files in `out`."""
    shutil.copytree(INPUTS, ".", dirs_exist_ok=True)
    if os.environ.get("JEVIFY_STORE_NEW_CASES") and not (RELEASE / case).exists():
        monkeypatch.setenv("JEVIFY_URL", start("vllm").url)
        cli(*command(case)).failed(0)
        store(case)
    shutil.copytree(RELEASE / case, OUT)
    for path in OUT.glob("*.gz"):
        path.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))
        path.unlink()
    server = start("vllm")
    monkeypatch.setenv("JEVIFY_URL", server.url)
    return server


def store(case):
    shutil.copytree(OUT, RELEASE / case, ignore=shutil.ignore_patterns(".*", *WRITTEN_AT_THE_END))
    shutil.rmtree(OUT)
    shutil.copy(INPUTS / "jevify.yaml", ".")
    for path in (RELEASE / case / name for name in ZIPPED):
        if path.exists():
            Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
            path.unlink()


def close_to(value):
    """The last digits of a logarithm differ between platforms."""
    if isinstance(value, dict):
        return {key: close_to(one) for key, one in value.items()}
    if isinstance(value, list):
        return list(map(close_to, value))
    return pytest.approx(value, abs=1e-6) if isinstance(value, float) else value


def read_tables():
    def cell(text):
        with suppress(ValueError):
            return float(text)
        return text

    def released(row):
        return {name: cell(text) for name, text in row.items() if not name.endswith(ADDED_SINCE)}

    return {
        path.name: list(map(released, csv.DictReader(read_lines(path))))
        for path in OUT.glob("*.csv")
    }


def read_lines(path):
    return path.read_text(encoding="utf-8").splitlines(keepends=True)


def read_json_lines(path):
    return list(map(json.loads, read_lines(path)))


def cut_in_half(path):
    """Returns the entries that are lost."""
    lines = read_lines(path)
    half = len(lines) // 2
    path.write_text("".join(lines[:half]), encoding="utf-8")
    return list(map(json.loads, lines[half:]))


@pytest.mark.parametrize("case", cases_of("label"))
def test_label_asks_nothing_again(case, cli, server):
    then = read_tables()
    ran = cli(*command(case))
    assert (ran.json()["asked"], rows_in(sent(server))) == (0, set())
    # The same answers, and no copy of a file that nobody has changed.
    assert read_tables() == close_to(then)


@pytest.mark.parametrize("case", ["label/gold", "label/gold-prompt"])
def test_a_filled_in_review_still_finds_its_rows_and_its_question(case, cli, server):
    ran = cli(*command(case))
    assert ran.json()["questions"]["answer"]["gold_rows"] == 3
    assert "drawn" not in ran.err


@pytest.mark.parametrize("case", cases_of("eval"))
def test_a_half_finished_eval_asks_the_rest_and_ends_the_same(case, cli, server):
    results = OUT / "results.jsonl"
    whole, lost = read_json_lines(results), cut_in_half(results)
    cli(*command(case)).failed(0)
    assert rows_in(sent(server)) == {one["id"].partition("/")[0] for one in lost}
    fields = ("id", "gold", "options", "probabilities", "raw_probabilities", "vote")
    now, then = (
        [{name: one.get(name) for name in fields} for one in run]
        for run in (read_json_lines(results), whole)
    )
    assert now == close_to(then)


@pytest.mark.parametrize("case", cases_of("tune"))
class TestTune:
    journal = OUT / "readings.jsonl"

    def fits(self, recipe):
        fits = yaml.safe_load(Path(recipe).read_text(encoding="utf-8"))["tuning"]["fits"]
        return [{name: value for name, value in fit.items() if name != "date"} for fit in fits]

    def test_a_finished_one_asks_nothing_again_and_saves_the_same_fit(self, case, cli, server):
        cli(*command(case)).failed(0)
        assert rows_in(sent(server)) == set()
        [fit] = self.fits("jevify.yaml")
        assert close_to(fit) in self.fits("tuned.yaml")

    def test_a_half_finished_one_asks_the_rest(self, case, cli, server):
        whole, lost = read_json_lines(self.journal), cut_in_half(self.journal)
        cli(*command(case)).failed(0)
        assert rows_in(sent(server)) == {row for _, row, *_ in lost}
        # A reading that was asked again would be there twice.
        assert sorted(read_json_lines(self.journal)) == close_to(sorted(whole))
