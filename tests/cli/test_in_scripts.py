"""What a shell script relies on: exit codes, piped pictures, and the code of each failure."""

import json
import sys
from pathlib import Path

import pytest

from jevify.cli.verdict import exit_code
from jevify.core.answers import Answer
from jevify.core.keys import short_digest
from jevify.core.questions import Question
from jevify.fake import ToyModel
from jevify.recipe.storage import load_recipe, save_fit
from jevify.recipe.tunings import Scope, Threshold, Tuning

WET = ("ask", "Is it wet?")


def by_the_number(text, options):
    """A state such as "Chance 90" makes yes that likely."""
    if text.startswith("Chance "):
        return [chance := int(text.split()[1]), 100 - chance]
    return None


@pytest.fixture
def server(probed):
    server = probed()
    server.model = ToyModel(beliefs=by_the_number)
    return server


@pytest.fixture
def piped(cli, monkeypatch):
    def run(data, *arguments):
        Path("stdin").write_bytes(data)
        with Path("stdin").open() as file:
            monkeypatch.setattr(sys, "stdin", file)
            return cli(*arguments)

    return run


def tune(probability=0.9, max_error=0.05):
    recipe = load_recipe(None)
    threshold = Threshold(
        probability=probability, max_error=max_error, coverage=0.5, rows=200, types=["noul"]
    )
    fit = Tuning(
        applies_to=[Scope.of(Question.noul(WET[1]))],
        identity=short_digest(recipe.identity()),
        canaries=recipe.probe.canaries,
        threshold=threshold,
    )
    save_fit(Path("jevify.yaml"), fit, pytest.fail)


class TestTest:
    @pytest.mark.parametrize(
        ("chance", "flags", "code"),
        [
            (70, (), 0),
            (30, (), 1),
            (70, ("--min", 0.8), 5),
            (30, ("--min", 0.8), 5),
            (10, ("--min", 0.8), 1),
        ],
    )
    def test_it_prints_nothing(self, cli, server, chance, flags, code):
        assert cli(*WET, "--state", f"Chance {chance}", "--test", *flags) == (code, "", "")

    @pytest.mark.parametrize(
        ("yes", "bound", "least", "code"),
        [
            (0.6, 0.09, None, 0),
            (0.4, 0.11, None, 5),
            (0.5, 0, None, 5),
            (0.82, 0.09, 0.8, 5),
            (0.1, 0.09, 0.8, 1),
        ],
    )
    def test_a_bound_that_leaves_the_result_open(self, yes, bound, least, code):
        question, values = Question.noul("Wet?"), (yes, 1 - yes)
        answer = Answer(question=question, values=values, rung="", label_mass=1, error_bound=bound)
        assert exit_code(answer, least) == code

    def test_a_tuned_threshold(self, cli, server):
        def code(chance, max_error):
            return cli(*WET, "--state", f"Chance {chance}", "--test", "--max-error", max_error).code

        assert code(95, 0.05) == 2
        tune()
        assert [code(95, 0.05), code(5, 0.1), code(80, 0.05), code(95, 0.01)] == [0, 1, 5, 2]

    @pytest.mark.parametrize("error", [RuntimeError, EOFError, BrokenPipeError, MemoryError])
    def test_a_crash_is_not_a_no(self, cli, server, monkeypatch, error):
        def crash(*_):
            raise error

        monkeypatch.setattr("jevify.cli.verdict.exit_code", crash)
        assert cli(*WET, "--state", "Chance 5", "--test").failed(70, "Traceback", "report it")

    @pytest.mark.parametrize(
        ("flags", "words"),
        [
            (("--test", "-o", "a", "-o", "b"), "no --option or --level"),
            (("--test", "--level", "a", "--level", "b"), "no --option or --level"),
            (("--min", 0.8), "Add --test"),
            (("--test", "--min", 80), "from 0.5 to 1"),
            (("--test", "--min", "nan"), "from 0.5 to 1"),
            (("--test", "--max-error", 5), "a fraction"),
        ],
    )
    def test_bad_flags(self, cli, flags, words):
        assert cli(*WET, "--state", "Rain", *flags).failed(2, words)


class TestPipedPictures:
    def test_it_is_answered_as_its_file_is(self, cli, probed, piped, solid):
        probed()
        colour = ("ask", "What is the dominant colour?", "-o", "red", "-o", "blue", "--json")
        expected = cli(*colour, "-i", solid("blue")).answer
        ran = piped(solid("blue").read_bytes(), *colour, "-i", "-")
        assert (ran.answer, ran.err) == (expected, "")
        assert expected["choice"] == "blue"

    def test_the_wrong_flag_names_the_right_one(self, cli, piped, solid):
        picture = solid("red").read_bytes()
        assert piped(b"It rains", *WET, "-i", "-").failed(2, "--state-file -")
        assert piped(b"", *WET, "-i", "-").failed(2, "is empty")
        assert piped(picture, *WET).failed(2, "Give it as -i -")
        assert piped(picture, *WET, "-i", "-", "-i", "-").failed(2, "one picture")
        assert cli(*WET, "--state-file", "red.png").failed(2, "-i red.png")
        assert cli(*WET, "--state", "red.png").failed(2, "-i red.png")


@pytest.mark.parametrize(
    ("trouble", "code"),
    [
        (lambda server: server.fail_next(401, 99), "bad_key"),
        (lambda server: server.fail_next(413, 99), "too_long"),
        (lambda server: server.fail_next(429, 999), "rate_limited"),
        (lambda server: server.fail_next(503, 99), "unavailable"),
        (lambda server: server.stop(), "unreachable"),
        (lambda server: setattr(server, "faults", ["no-quota"]), "no_quota"),
        (lambda server: setattr(server, "faults", ["nan-values"]), "unverified"),
        (lambda _: Path("jevify.yaml").write_text("endpoint: {url: localhost}"), "not_probed"),
        (lambda _: Path("jevify.yaml").unlink(), "not_probed"),
    ],
)
def test_a_failure_has_a_code(cli, server, trouble, code):
    trouble(server)
    ran = cli(*WET, "--state", "Rain", "--json", "--no-check")
    assert json.loads(ran.out)["error"]["code"] == code


def test_drift_names_the_recipe_and_the_address(cli, probed):
    server = probed()
    Path("jevify.yaml").rename("my model.yaml")
    server.model = ToyModel(seed=7)
    for command in ((*WET, "--state", "Rain"), ("probe", "--check")):
        error = json.loads(cli(*command, "-r", "my model.yaml", "--json").out)["error"]
        assert error["code"] == "drift"
        assert error["message"].endswith(
            f"The server at {load_recipe('my model.yaml').endpoint.url} no longer matches "
            "my model.yaml. Restore it or, if the change is intended, re-run the probe "
            "(jevify probe -r 'my model.yaml')."
        )


def test_a_new_probe_says_what_changed(cli, probed):
    server = probed()
    tune()
    assert cli("probe").failed(0, "No change was seen")
    server.faults, server.model = ["drops-images", "cap-5-cut"], ToyModel(seed=7)
    changes = ("pictures: yes, now no", "top k: 20, now 5", "weights or settings", "1 of 1 fit")
    assert cli("probe").failed(0, *changes)


class TestStatus:
    def test_it_needs_no_server(self, cli, probed):
        server = probed()
        tune()
        Path("new.yml").write_text("endpoint: {url: 127.0.0.1:1}")
        Path("compose.yaml").write_text("endpoint: {url: somewhere}\nservices: {}")
        Path("jevify.edited-1.yaml").write_text(Path("jevify.yaml").read_text())
        probed_one, new = cli("status", "--json").json()["recipes"]
        assert not server.requests
        assert probed_one == {
            "path": "jevify.yaml",
            "url": load_recipe(None).endpoint.url,
            "model": "toy",
            "rung": "reply_logprobs",
            "images": True,
            "probed_at": server.record_made["date"],
            "tunings": [{"questions": ["Is it wet?"], "max_error": 0.05, "applies": True}],
        }
        assert (new["rung"], new["error"]["code"]) == (None, "not_probed")
        assert cli("status", "--check").code == 2

        server.model = ToyModel(seed=7)
        cli("probe").failed(0)
        assert "'Is it wet?' was made for other weights" in cli("status").out

    def test_a_check_exits_with_the_highest_code(self, cli, probed):
        servers = {}
        for name in ("drifted", "same", "unreachable"):
            servers[name] = probed()
            Path(name).mkdir()
            Path("jevify.yaml").rename(f"{name}/jevify.yaml")
        servers["drifted"].model = ToyModel(seed=7)
        servers["unreachable"].stop()
        ran = cli("status", "--check", "--json")
        assert ran.code == 4
        assert [one["verdict"] for one in json.loads(ran.out)["recipes"]] == list(servers)
        assert cli("status", "--check", "same", "unreachable").code == 3
        assert cli("status", "--check", "same/jevify.yaml").code == 0

    @pytest.mark.parametrize("address", ["local:./my-model", "http://127.0.0.1:1"])
    def test_an_address_is_not_a_recipe(self, cli, address):
        assert cli("ask", "Wet?", "-r", address).failed(2, "A recipe file is needed")

    def test_nothing_passes_for_lack_of_a_recipe(self, cli):
        assert cli("status", "--check").failed(2, "There is no recipe")
        assert cli("status", "missing.yaml").code == 2
        Path("broken.yaml").write_text("endpoint:\n  url: [")
        assert cli("status").code == 2
