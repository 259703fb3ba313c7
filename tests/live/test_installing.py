"""A wheel and the git URL each install outside the checkout, with the base dependencies alone."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.live

ROOT = Path(__file__).parents[2]


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_runs(source):
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        assert (
            run(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT).returncode == 0
        )
        (package,) = Path("dist").glob("*.whl")
    assert run(sys.executable, "-m", "venv", "env").returncode == 0
    installed = run("env/bin/pip", "install", "--no-compile", package)
    assert installed.returncode == 0, installed.stderr
    jevify = "env/bin/jevify"
    with subprocess.Popen(
        [jevify, "fake", "--port", "0"], stdout=subprocess.PIPE, text=True
    ) as fake:
        try:
            assert (
                run(jevify, "probe", fake.stdout.readline().strip(), "--from", "mlx").returncode
                == 0
            )
            asked = run(
                jevify,
                "ask",
                "What is the capital of France?",
                "-o",
                "Rome",
                "-o",
                "Paris",
                "--json",
            )
            assert json.loads(asked.stdout)["answers"]["answer"]["choice"] == "Paris"
            Path("quiz.csv").write_text("question,A,B,answer\nUp?,yes,no,A\n")
            assert run(jevify, "eval", "quiz.csv", "--out", "run").returncode == 0
            Path("said.csv").write_text("message\nHello\n")
            labelled = run(jevify, "label", "said.csv", "--question", "Polite?", "--out", "l.csv")
            assert labelled.returncode == 0, labelled.stderr
            audited = run(jevify, "audit", "--against", "jevify.yaml", "--out", "page")
            assert (audited.returncode, "is the same as" in audited.stdout) == (0, True)
            shown = run(jevify, "eval", "said.csv", "--prompt", "guard", "--dry-run")
            assert "Message: Hello" in shown.stdout, shown.stderr
        finally:
            fake.terminate()
    for command, extra in ((("ask", "Is it?", "-r", "local"), "local"), (("serve",), "serve")):
        refused = run(jevify, *command)
        assert (refused.returncode, f"pip install '.[{extra}]'" in refused.stderr) == (2, True)
