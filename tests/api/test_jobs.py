import ast
import asyncio
import re
from pathlib import Path

import pytest

import jevify
from jevify.fake import ToyModel
from jevify.suites import load_suite
from tests.evaluation.suites import RUN, write_suite

pytestmark = pytest.mark.slow


def test_evaluate_gives_what_the_command_prints_and_prints_nothing(cli, probed, capsys):
    probed()
    rows = write_suite(6)
    capsys.readouterr()
    result = jevify.evaluate("suite.jsonl", out="own", fail_under=1)
    assert capsys.readouterr() == ("", "")
    assert result.to_json() == cli(*RUN, "--json").json()
    assert (result.scored, result.passed, result.results[2].id) == (6, False, "i2")
    assert Path("own/report.html").exists()
    assert (
        jevify.compare("own", Path("run")).to_json()
        == cli("compare", "own", "run", "--json").json()
    )

    before = set(Path().iterdir())
    for suite in (rows, load_suite(rows), iter(load_suite("suite.jsonl").items)):
        assert jevify.evaluate(suite).log_loss == result.log_loss
    assert set(Path().iterdir()) == before


def test_a_job_works_inside_a_running_loop(probed):
    async def cell():
        return jevify.evaluate([{"text": "It broke"}], question="Angry?")

    probed()
    result = asyncio.run(cell())
    assert (result.unlabelled, "asked as yes or no" in result.warnings[0]) == (1, True)


def test_drift_is_raised_with_the_figures_so_far_and_the_same_call_resumes(probed):
    server, rows = probed(), write_suite(30)
    whole = jevify.evaluate(rows)
    server.after(10, lambda: server.restart())
    server.after(28, lambda: server.restart(ToyModel(seed=5), down=2))
    with pytest.raises(jevify.DriftError) as raised:
        jevify.evaluate(rows, out="run", concurrency=1)
    assert raised.value.result.scored == 8
    server.restart(ToyModel())
    assert jevify.evaluate(rows, out="run").log_loss == whole.log_loss


def test_tune_gives_what_the_command_prints(cli, probed, capsys):
    probed()
    rows = write_suite(100)
    result = jevify.tune(rows, out="tuning")
    assert capsys.readouterr() == ("", "")
    printed = cli("tune", "suite.jsonl", "--out", "tuning", "--json").json()
    unlike = {"requests": 0, "notes": []}
    assert result.to_json() | unlike == printed | unlike


@pytest.mark.parametrize(
    ("keywords", "named"),
    [
        ({"fail_under": 80}, "`fail_under`"),
        ({"method": "guess"}, "`method`"),
        ({"method": "cloze", "pack": True}, "`pack`"),
        ({"concurrency": 0}, "`concurrency`"),
        ({"shard": "1/2"}, "`shard`"),
        ({"shard": (0, 2)}, "`shard"),
        ({"out": "suite.jsonl"}, "`out`"),
        ({"url": "ftp://x"}, "`url`"),
        ({"examples": "suite.jsonl", "shots": 0}, "`shots`"),
    ],
)
def test_an_error_names_the_keyword(probed, keywords, named):
    probed()
    write_suite(2)
    with pytest.raises(jevify.InputError, match=named):
        jevify.evaluate("suite.jsonl", **keywords)


def without_docstrings(tree):
    alone = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    return (node for node in ast.walk(tree) if id(node) not in alone)


def test_only_the_command_line_and_the_server_name_a_flag():
    package = Path(jevify.__file__).parent
    named = [
        (path.name, node.value)
        for path in package.rglob("*.py")
        if path.relative_to(package).parts[0] not in ("cli", "serve", "fake")
        if path.name != "flags.py"
        for node in without_docstrings(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and re.search(r"(^|[\s`])--[a-z]", str(node.value))
    ]
    assert named == []
