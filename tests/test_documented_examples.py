"""Runs each page's commands and code on the fake server.

A `text` block after them is their output, and is rewritten if $JEVIFY_REWRITE_DOCS is set. A
`console` block shows a real model, so its commands are run and its output is not compared.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, redirect_stdout
from io import StringIO
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```(\w+)\n(.*?)^\1```", re.M | re.S)
PAGES = [
    page
    for page in sorted((*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")))
    if re.search(r"^ *(\$ )?jevify [a-z]", page.read_text(), re.M)
    and page.name not in ("commands.md", "fake.md", "scale.md")
]
# These need a package index, real weights or a benchmark's data.
NOT_RUN = re.compile(
    r"pip |source |scripts/|python |\.cache/|jevify (lm-eval|--install|ask -r local )"
)
REAL_MODEL = re.compile(r"127\.0\.0\.1:80\d\d|local:\S+")
GATES = ("audit", "--fail-under", "--max-drop")


class Reader:
    """Follows a page, with a free port wherever the page has a default one."""

    def __init__(self, cli, start, processes):
        self._cli, self._start, self._processes = cli, start, processes
        self._addresses, self._variables = {}, {}
        self._stand_in = start("vllm").url.split("/")[2]

    def python(self, code):
        with redirect_stdout(StringIO()) as printed:
            exec(self._moved(code), self._variables)
        return printed.getvalue()

    def sh(self, script):
        commands = re.split(r"(?<!\\)\n(?=\S)(?!case |else$|fi$|esac$)", script.strip(), flags=re.M)
        return "".join(self._run(one) for one in commands if not NOT_RUN.match(one))

    def console(self, session):
        for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:[^$].*\n)*)", session, re.M):
            if command.startswith("cat "):
                Path(command.split()[1]).write_text(shown)
            elif not NOT_RUN.match(command):
                self._run(command, code=2 * shown.startswith("Error:"))

    def _run(self, command, code=0):
        command = self._moved(command.replace("\\\n", " "))
        if "| jq " in command and not shutil.which("jq"):
            command = command.partition("| jq ")[0]
        if not command.startswith("jevify "):
            return subprocess.check_output(command, shell=True, text=True)
        own, *rest = re.split(r"(?= [|>] )", command, maxsplit=1)
        words = shlex.split(own, comments=True)[1:]
        if words[-1] == "&":
            return self._serve(words[:-1])
        ran = self._cli(*words)
        may_miss = any(gate in words for gate in GATES)
        assert ran.code == code or (may_miss and ran.code == 1), (command, ran.err)
        piped = {"input": ran.out, "capture_output": True, "text": True, "shell": True}
        return subprocess.run("cat" + "".join(rest), check=False, **piped).stdout

    def _serve(self, words):
        if words[0] == "fake":
            self._addresses["127.0.0.1:8900"] = self._start(*words[2:]).url.split("/")[2]
            return ""
        command = [sys.executable, "-m", "jevify", *words, "--port", "0"]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self._processes.enter_context(process)
        self._processes.callback(process.terminate)
        self._addresses["127.0.0.1:8700"] = process.stdout.readline().split("/")[2].strip()
        return ""

    def _moved(self, text):
        for default, address in self._addresses.items():
            text = text.replace(default, address)
        return REAL_MODEL.sub(self._stand_in, text)


@pytest.fixture
def users_files(solid):
    """What the pages take a reader to have."""
    shutil.copytree(ROOT / "examples", "examples")
    teams = ("billing", "sales", "support")
    rows = (f"Ticket {number},{teams[number % 3]}\n" for number in range(140))
    piqa = '{"goal": "Open it", "sol1": "Pull", "sol2": "Cry", "label": 0}\n'
    files = {
        "tickets.csv": "text,label\n" + "".join(rows),
        "ticket.txt": "I was charged twice.",
        "quiz.csv": "question,A,B,answer\nWhich gas do plants take in?,oxygen,carbon dioxide,B\n",
        "fragen.csv": "Frage,eins,zwei,drei,Lösung\nWas?,dies,das,jenes,das\n",
        "piqa.jsonl": piqa,
        "pairs.csv": "query,passage,label\nTime?,At nine.,yes\nTime?,In Rome.,no\n",
        "piqa/validation.jsonl": piqa,
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    Path("photos").mkdir()
    shutil.copy(solid("red"), "screenshot.png")
    shutil.copy(solid("red"), "photos")
    solid("blue").rename("photo.jpg")


@pytest.mark.slow
@pytest.mark.usefixtures("users_files")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, cli, start, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    if page.name == "playbook.md":
        Path("recipes").mkdir()
        Path("recipes/logs.yaml").symlink_to("../jevify.yaml")
    printed = []

    def follow(block):
        indent, language, content = block.groups()
        content = re.sub(rf"^{indent}", "", content, flags=re.M)
        if language == "text" and printed:
            return "\n".join(["```text", printed.pop().strip("\n"), "```"])
        if language == "yaml" and content.startswith("# "):
            Path(content.split()[1]).write_text(content)
        elif language in ("sh", "python", "console"):
            printed[:] = [getattr(reader, language)(content)] * (language != "console")
        return block[0]

    with ExitStack() as processes:
        reader = Reader(cli, start, processes)
        followed = BLOCK.sub(follow, page.read_text())
    if os.environ.get("JEVIFY_REWRITE_DOCS"):
        page.write_text(followed)
    assert rounded(followed) == rounded(page.read_text())


def rounded(text):
    """The last digits of a logarithm differ between platforms."""
    return re.sub(r"\d\.\d{7,}(e-\d+)?", lambda number: f"{float(number[0]):.6f}", text)
