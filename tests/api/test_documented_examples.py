"""Runs the examples of a page, and compares each with the `text` block that follows it."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, redirect_stdout
from io import StringIO
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
DEFAULT_ADDRESSES = {"fake": "127.0.0.1:8900", "serve": "127.0.0.1:8700"}


class Reader:
    """Follows a page, with a free port wherever the page has a default one."""

    def __init__(self, servers):
        self._servers = servers
        self._addresses = {}
        self._variables = {}

    def python(self, code):
        with redirect_stdout(StringIO()) as printed:
            exec(self._moved(code), self._variables)
        return printed.getvalue()

    def sh(self, script):
        printed = ""
        for command in re.split(r"\n(?=\S)", script.strip()):
            if command.endswith("&"):
                self._start(shlex.split(command)[:-1])
            elif not command.startswith("pip install"):
                printed += subprocess.check_output(self._moved(command), shell=True, text=True)
        return printed

    def _start(self, words):
        process = subprocess.Popen([*words, "--port", "0"], stdout=subprocess.PIPE, text=True)
        self._servers.enter_context(process)
        self._servers.callback(process.terminate)
        self._addresses[DEFAULT_ADDRESSES[words[1]]] = (
            process.stdout.readline().split("/")[2].strip()
        )

    def _moved(self, text):
        for default in DEFAULT_ADDRESSES.values():
            if default in text:
                text = text.replace(default, self._addresses[default])
        return text


@pytest.mark.live
@pytest.mark.parametrize("page", ["api.md", "serve.md", "prompts.md", "likelihood.md", "label.md"])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("JEVIFY_RECIPE", raising=False)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S)
    assert len(blocks) > 4
    with ExitStack() as servers:
        reader, printed = Reader(servers), ""
        for language, content in blocks:
            if language == "text":
                assert rounded(printed) == rounded(content)
            elif language == "yaml":
                Path(content.split()[1]).write_text(content)  # Its first line names it.
            elif language not in ("log", "console"):
                printed = getattr(reader, language)(content)


def rounded(text):
    """The last digits of a logarithm differ between platforms."""
    return re.sub(r"\d\.\d{7,}(e-\d+)?", lambda number: f"{float(number[0]):.6f}", text.strip())
