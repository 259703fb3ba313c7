"""`ask` with a `jevify serve` as its server gives the answer that the served recipe gives."""

import json
import shutil
from pathlib import Path

import pytest

from jevify.fake import ToyModel
from tests.cli.test_in_scripts import WET, by_the_number, tune
from tests.serve.served import serving

WARM = ("-r", "warm.yaml")


def same(ours, theirs):
    assert ours.pop("probabilities", {}) == pytest.approx(theirs.pop("probabilities", {}))
    assert ours.pop("x_warnings", None) == theirs.pop("x_warnings", None)
    theirs.pop("x_raw_probabilities", None)
    assert ours == pytest.approx(theirs)


@pytest.mark.slow
def test_the_verification_is_carried_through(cli, upstream, served_recipe, open_server, solid):
    ran = cli("probe", open_server.url, *WARM)
    assert "as jevify serve verifies them" in ran.out
    assert "Note" not in ran.out
    many = [word for number in range(24) for word in ("-o", f"team {number}")]
    bounds = []
    for asked in (
        ("ask", "What is the dominant colour?", "-o", "red", "-o", "blue", "-i", solid("blue")),
        ("ask", "Which is like <image 1>?", "-i", "blue.png", "-o", solid("red"), "-o", "blue.png"),
        ("ask", "How soon?", "--level", "later", "--level", "now", "--state", "It drips."),
        ("ask", "Which team?", *many, "--state", "It drips."),
    ):
        Path("trace").unlink(missing_ok=True)
        answer = cli(*asked, *WARM, "--json", "--trace", "trace").answer
        assert len(Path("trace").read_text().splitlines()) == 1
        expected = cli(*asked, "-r", served_recipe, "--json").answer
        assert answer.pop("legend", None) == expected.pop("legend", None)
        assert answer.pop("x_unseen", None) == expected.pop("x_unseen", None)
        same(answer, expected)
        bounds.append(answer["x_error_bound"])
    assert max(bounds) > 0.01


@pytest.mark.slow
def test_its_tuning_and_its_drift_are_carried_through(cli, upstream, served_recipe, open_server):
    shutil.copy(served_recipe, "jevify.yaml")
    tune()
    upstream.model = ToyModel(beliefs=by_the_number)
    sure, unsure = ((*WET, "--state", f"Chance {chance}", *WARM) for chance in (95, 80))
    with serving("jevify.yaml", Path(), "--check-every", "0.1") as served:
        cli("probe", served.url, *WARM).failed(0)
        assert cli(*sure, "--test", "--max-error", 0.05).code == 0
        assert cli(*unsure, "--test").code == 5
        assert cli(*sure, "--no-tuning").failed(2, "applies its own tuning")
        assert cli(*sure, "--url", open_server.url).failed(4, "another recipe, probe or tuning")

        upstream.model = ToyModel(seed=7)
        while served.ask().status_code == 200:
            pass
        error = json.loads(cli(*sure, "--json").out)["error"]
        assert (error["code"], error["exit_code"]) == ("drift", 4)
