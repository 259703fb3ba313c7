"""What a person meets first: the help, completion, and output on a narrow or plain terminal."""

import inspect
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import jevify
import jevify.fake
from jevify.cli.help import COMMANDS

NAMES = " ".join(COMMANDS.values()).split()
TICKETS = (Path(__file__).parents[2] / "examples/tickets.csv", "--question", "Which team?")


def test_every_command_and_flag_has_a_group_and_fits_in_80_columns(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    root, *pages = (cli(*name.split(), "--help").out for name in ("", *NAMES))
    assert all(line.startswith(("  -", "   ")) for line in root.split("Options:\n")[1].splitlines())
    assert not any("Options:" in page for page in pages)
    assert [line for line in "".join([root, *pages]).splitlines() if len(line) > 80] == []


@pytest.mark.parametrize(
    ("typed", "offered"), [("jevify la", ["label"]), ("jevify label x.csv --esc", ["--escalate"])]
)
def test_the_shell_completes(cli, monkeypatch, typed, offered):
    monkeypatch.setenv("_JEVIFY_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", typed)
    monkeypatch.setenv("COMP_CWORD", str(typed.count(" ")))
    assert cli().out.split() == offered


def test_every_public_name_has_a_docstring():
    named = [getattr(home, name) for home in (jevify, jevify.fake) for name in home.__all__]
    named += [
        getattr(member, "fget", None) or getattr(member, "__func__", member)
        for kind in named
        if inspect.isclass(kind)
        for name, member in vars(kind).items()
        if not name.startswith("_")
    ]
    # A dataclass without one is given its signature.
    bare = [
        one.__qualname__
        for one in named
        if (inspect.isclass(one) or inspect.isfunction(one))
        and (one.__doc__ or f"{one.__name__}(").startswith(f"{one.__name__}(")
    ]
    assert bare == []


def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    settings = {"COLUMNS": "80", "NO_COLOR": "1", "TERM": "dumb"}
    command = [sys.executable, "-m", "jevify", *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=theirs, stderr=subprocess.DEVNULL, env=os.environ | settings
    ):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how Linux ends a terminal's output
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    return shown.decode()


@pytest.mark.slow
def test_each_job_starts_with_a_sentence_and_fits_a_plain_terminal(cli, probed):
    probed("openrouter")
    cli("eval", *TICKETS, "--rotations", 2, "--out", "other")
    for arguments in (
        ("probe", "--explain"),
        ("ask", "Which team?", "-o", "billing", "-o", "sales"),
        ("eval", *TICKETS, "--out", "run"),
        ("compare", "run", "other"),
        ("label", *TICKETS, "-o", "billing", "-o", "sales", "--out", "out.csv"),
        ("audit", "--against", "jevify.yaml"),
    ):
        lines = on_a_terminal(*arguments).splitlines()
        assert lines[0].endswith("."), lines[0]
        assert [line for line in lines if len(line) > 80 or "\x1b" in line] == []
