"""Files as each released format version wrote them. A new version adds a folder; none is edited."""

import json
import shutil
from pathlib import Path

import pytest

VERSIONS = [path for path in Path(__file__).parent.iterdir() if path.name.isdigit()]


@pytest.fixture(params=VERSIONS, ids=lambda path: path.name, autouse=True)
def released(request, own_folder):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)


def test_the_run_opens_whole(cli):
    figures = cli("report", "run", "--json").json()
    assert (figures["scored"], figures["raw"] is not None) == (4, True)


def test_the_recipe_still_answers_with_its_tuning_and_resumes_the_run(cli, start):
    recipe, results = Path("recipe.yaml"), Path("run/results.jsonl")
    recipe.write_text(recipe.read_text().replace("http://127.0.0.1:8900/v1", start("vllm").url))
    *kept, last = results.read_text().splitlines(keepends=True)
    results.write_text("".join(kept))
    assert cli("eval", "quiz.jsonl", "-r", recipe, "--out", "run").code == 0
    again = json.loads(results.read_text().splitlines()[-1])
    assert again["probabilities"] == pytest.approx(json.loads(last)["probabilities"])
