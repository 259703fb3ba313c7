import csv
import random

import pytest

from jevify.runs import write_csv
from tests.runs.run_builders import answered, failed, run_of


def exported(tmp_path, results, delimiter=","):
    write_csv(run_of(results), tmp_path / "out.csv", pytest.fail)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def test_a_row_for_every_item_and_a_column_for_every_class(tmp_path):
    first = answered(1, question='Café, "au"\nlait', options=("-5", "no"))
    header, *rows = exported(tmp_path, [first, failed(2)])
    good, bad = (dict(zip(header, row, strict=True)) for row in rows)
    assert (good["question"], good["answer"], good["p_no"]) == (first.question, "-5", "0.2")
    assert (bad["error"], bad["correct"], bad["p_no"]) == ("503: overloaded", "", "")


def test_the_gold_and_the_answer_have_columns_that_can_be_compared(tmp_path):
    levels = {"type": "score", "options": ("1", "2", "3")}
    results = [answered(gold, gold, (0.1, 0.8, 0.1), **levels) for gold in range(3)]
    header, *rows = exported(tmp_path, results)
    for row in (dict(zip(header, row, strict=True)) for row in rows):
        assert (row["gold_index"] == row["answer_index"]) == (row["correct"] == "1.0")


def test_items_with_fewer_options_are_padded(tmp_path):
    rows = exported(tmp_path, [answered(1), answered(2, 0, (0.5, 0.25, 0.25))])
    assert [row[-2:] for row in rows] == [["p_1", "p_2"], ["0.2", ""], ["0.25", "0.25"]]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_cell_is_a_formula_whichever_delimiter_is_assumed(tmp_path, delimiter):
    generator = random.Random(0)

    def text():
        return "".join(generator.choices("=+-@＝ \t\r\n;,\"'a", k=generator.randint(1, 6)))

    results = [failed(text(), error=text()) for _ in range(100)]
    results += [
        answered(text(), question=text(), state=text(), group=text(), options=(text(), text()))
        for _ in range(500)
    ]
    cells = [cell for row in exported(tmp_path, results, delimiter) for cell in row]
    assert [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@＝"))] == []
