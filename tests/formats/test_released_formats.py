"""Files as each released format version wrote them. A new version adds a folder; none is edited."""

import json
import shutil
from pathlib import Path

import pytest

import jevify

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


def test_the_store_and_the_review_of_label_are_still_read(cli):
    flags = ("--questions", "label/questions.yaml", "--gold", "label/out.review.csv", "--json")
    result = cli(
        "label", "label/in.csv", "--out", "label/out.csv", "-r", "recipe.yaml", *flags
    ).json()
    assert (result["asked"], result["reused"]) == (0, 4)
    assert result["questions"]["team"]["gold_rows"] == 2


def test_an_audits_reference_is_still_read(cli, probed):
    probed("openrouter")
    assert cli("audit", "--against", "reference.json.gz", "--json").json()["verdict"] == "same"


class TestPhrases:
    """Options of several words, which this release asked for by their words."""

    suite = ("tickets.csv", "--question", "Which team?")
    teams = ("billing desk", "sales", "tech support")

    @pytest.fixture(autouse=True)
    def server(self, released, start, monkeypatch):
        server = start("llama-server")
        monkeypatch.chdir("phrases")
        monkeypatch.setenv("JEVIFY_URL", server.url)
        monkeypatch.setenv("JEVIFY_TRUST", server.url)  # One recipe has a key in a header.
        return server

    def resumed(self, cli, run, *flags):
        ran = cli("eval", *self.suite, "--limit", 6, "--out", run, *flags)
        assert ran.code == 0, ran.err
        now, then = (
            list(map(json.loads, Path(name).read_text().splitlines()))
            for name in (f"{run}/results.jsonl", f"{run}.whole.jsonl")
        )
        for line, whole in zip(now, then, strict=True):
            assert line["probabilities"] == pytest.approx(whole["probabilities"], abs=0.011)
            assert line.get("abstained") == whole.get("abstained")
        return [line.get("labels") for line in now], ran.err

    def test_a_tuning_keeps_the_prompt_that_it_was_fitted_on(self):
        then = json.loads(Path("answer.json").read_text())["answers"]["answer"]
        with jevify.Client() as client:
            now = client.ask(jevify.Question.choice("Which team?", self.teams), "Ticket 500")
            other = client.ask(jevify.Question.choice("Which pet?", ["cat", "dog"]))["answer"]
        assert now["answer"].probabilities == pytest.approx(then["probabilities"])
        assert (now["answer"].labels, now["answer"].abstained) == ("words", False)
        assert "made for another question" in other.warnings[0]

    def test_a_tuning_keeps_that_prompt_when_it_is_given_a_scope(self, cli):
        recipe = Path("jevify.yaml")
        scope = "tuning:\n  applies_to: [{type: choice, question: 'Which team?'}]\n"
        recipe.write_text(recipe.read_text().replace("tuning:\n", scope))
        assert self.resumed(cli, "tuned")[0] == [None] * 3 + ["words"] * 3

    def test_a_shard_with_phrases_is_not_merged_with_one_with_letters(self, cli):
        manifest = json.loads(Path("plain/run.json").read_text()) | {"shard": [1, 2], "items": 3}
        Path("plain/run.json").write_text(json.dumps(manifest))
        Path("plain/results.jsonl").write_text(
            Path("plain/results.jsonl").read_text().splitlines()[0]
        )
        cli("eval", *self.suite, "--head", 6, "--shard", "2/2", "--no-tuning", "--out", "new")
        assert cli("report", "plain", "new").failed(2, "asked differently")

    def test_a_tuned_run_resumes(self, cli):
        assert self.resumed(cli, "tuned")[0] == [None] * 3 + ["words"] * 3

    def test_an_untuned_run_ends_with_one_kind_of_label(self, cli):
        labels, said = self.resumed(cli, "plain", "--no-tuning")
        assert (labels, "3 finished items" in said) == (["letters"] * 6, True)

    @pytest.mark.slow
    def test_tuning_resumes_and_keeps_the_older_fit_and_its_run(self, cli):
        cli(
            "tune", *self.suite, "--out", "tuning", "-r", shutil.copy("jevify.yaml", "again.yaml")
        ).failed(0)
        other = ("tickets.csv", "--question", "Who should take it?")
        assert cli("tune", *other, "--json").json()["saved"]
        assert self.resumed(cli, "tuned")[0] == [None] * 3 + ["words"] * 3
