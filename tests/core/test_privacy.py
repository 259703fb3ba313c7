"""What jevify writes about a private input is private too."""

import os
import stat
from importlib.util import find_spec
from pathlib import Path

import pytest

import jevify

TABLE = "data/in.csv"
QUESTION = ("--question", "Is it?")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def table(mode, name=TABLE):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("text,label\n" + "".join(f"Row {n} came,yes\n" for n in range(8)))
    Path(name).chmod(mode)
    return name


def modes(folder="out"):
    files = (one for one in Path(folder).rglob("[!.]*") if one.is_file())
    return {one.name: stat.S_IMODE(one.stat().st_mode) for one in files}


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_every_file_is_as_readable_as_the_input(cli, probed, mode):
    probed("vllm")
    Path("out").mkdir()
    Path("out/a.csv").write_text("Somebody's own")
    cli("label", table(mode), *QUESTION, "--out", "out/a.csv", "--review", 3).failed(0)
    cli("eval", TABLE, *QUESTION, "--out", "out/run").failed(0)
    cli("report", "out/run", "--out", "out/again").failed(0)
    jevify.evaluate(jevify.suites.load_suite(TABLE, question="Is it?"), out="out/loaded")
    assert {"a.csv", "a.edited-1.csv", "a.review.csv", "results.jsonl"} < set(modes())
    for folder in ("out", "out/run", "out/again", "out/loaded"):
        assert set(modes(folder).values()) == {mode}
    assert modes(".")["jevify.yaml"] == 0o644


@pytest.mark.slow
def test_an_audit_of_private_texts(cli, probed):
    probed("vllm")
    cli("audit", "--texts", table(0o600, "in.txt"), "--save", "out/saved").failed(0)
    cli("audit", "--against", "out/saved", "--out", "out")
    assert list(modes().values()) == [0o600] * 2


def test_a_private_picture_or_text_among_public_ones(cli, probed, solid):
    probed()
    solid("red").chmod(0o600)
    Path("in.csv").write_text("image,label\nred.png,yes\n")
    cli("eval", "in.csv", *QUESTION, "--out", "out/run").failed(0)
    table(0o644, "notes/a.txt"), table(0o600, "notes/b.txt")
    cli("label", "notes", *QUESTION, "--out", "out/notes.csv").failed(0)
    cli("eval", "notes", *QUESTION, "--out", "out/notes").failed(0)
    for folder in ("out", "out/run", "out/notes"):
        assert set(modes(folder).values()) == {0o600}


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root may give a file to any group.")
def test_another_group_is_not_let_in(cli, probed):
    probed()
    os.chown(table(0o640), -1, os.getegid() + 1)
    cli("label", TABLE, *QUESTION, "--out", "out/a.csv").failed(0)
    assert set(modes().values()) == {0o600}


def test_a_loop_of_links_is_a_clear_error(cli, probed):
    server = probed()
    Path("loop.csv").symlink_to("loop.csv")
    rows = (table(0o644), *QUESTION)
    for command in (
        ("probe", server.url, "-r", "loop.csv"),
        ("probe", server.url, "-r", "loop.csv/jevify.yaml"),
        ("ask", "Is it?", "-r", "loop.csv"),
        ("ask", "Is it?", "--image", "loop.csv"),
        ("label", "loop.csv", *QUESTION, "--out", "out.csv"),
        ("label", "loop.csv", *QUESTION, "--out", "out.csv", "--ray", "local"),
        ("label", *rows, "--out", "loop.csv"),
        ("label", *rows, "--out", "loop.csv/out.csv"),
        ("label", *rows, "--out", "out.csv", "--store", "loop.csv"),
        ("eval", *rows, "--out", "loop.csv"),
        ("report", "loop.csv"),
    ):
        if "--ray" not in command or find_spec("ray"):
            assert cli(*command).failed(2, "loop.csv"), command
    assert Path("loop.csv").is_symlink()
