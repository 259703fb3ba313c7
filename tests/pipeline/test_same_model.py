"""No store and no gate speaks for a model that is not the one which gave the answers."""

import asyncio
import os
import signal
from pathlib import Path

import pytest

from jevify.fake import ToyModel
from jevify.recipe.weights import Weights
from jevify.session.watch import DriftWatch
from tests.evaluation.suites import RUN, results, write_suite
from tests.labelling.tables import command, prompts, tickets

pytestmark = pytest.mark.slow

JOBS = {"eval": (*RUN, "--json"), "label": command()}


@pytest.fixture(autouse=True)
def files(own_folder):
    write_suite(6)
    tickets(range(6))


@pytest.mark.parametrize("job", JOBS)
class TestWithNothingLeftToAsk:
    def test_another_address_is_checked(self, cli, probed, start, job):
        probed()
        cli(*JOBS[job]).failed(0)
        other, same = start("openai", faults=["other-weights"]), start("openai")
        assert cli(*JOBS[job], "--url", other.url).failed(4, "re-run the probe")
        assert cli(*JOBS[job], "--url", other.url, "--url", f"{other.url}?again").failed(4)
        assert cli(*JOBS[job], "--url", same.url).failed(0)
        assert len(same.requests) == 3

    def test_other_weights_at_the_same_address_are_noticed(self, cli, probed, job):
        server = probed()
        cli(*JOBS[job]).failed(0)
        server.faults = ["other-weights"]
        assert cli(*JOBS[job]).failed(4, "re-run the probe")

    def test_a_server_that_is_off_is_not_spoken_for(self, cli, probed, job):
        server = probed()
        cli(*JOBS[job]).failed(0)
        server.stop()
        assert cli(*JOBS[job]).failed(0, "only the stored answers")
        assert cli(*JOBS[job], "--url", server.url).failed(3)
        if job == "eval":
            assert cli(*RUN, "--fail-under", 0).failed(3)


def test_close_weights_do_not_resume_a_run(cli, probed):
    server = probed()
    cli(*RUN).failed(0)
    Path("run/results.jsonl").write_text(Path("run/results.jsonl").read_text().splitlines()[0])
    server.restart(ToyModel(temperature=1.15))
    cli("probe").failed(0)
    assert cli(*RUN).failed(2, "model weights")
    assert cli(*RUN, "--same-model").failed(2, "model weights")
    assert len(results()) == 1


def test_where_noise_hides_the_weights_only_the_user_can_say(cli, probed):
    server = probed("llama-server", faults=["cache-noise"])
    cli(*command()).failed(0)
    cli(*command(), "--store", "other.sqlite").failed(0)
    cli(*RUN).failed(0)
    assert cli(*command()).json()["asked"] == 0
    server.restart(ToyModel(temperature=1.1))
    cli("probe").failed(0)
    ran = cli(*command(), "--store", "other.sqlite")
    assert (ran.json()["reused"], "--same-model" in ran.err) == (0, True)
    assert cli(*RUN).failed(2, "model weights", "--same-model")
    server.requests.clear()
    for said in (("--same-model",), ()):
        assert cli(*command(), *said).json()["asked"] == 0
        cli(*RUN, *said).failed(0)
    assert prompts(server) == prompts(server, "Which is") == []


@pytest.mark.parametrize(
    ("probe", "moved", "likeness"),
    [
        ({}, 0.005, "same"),
        ({}, 0.02, "other"),
        ({"noise": 0.02}, 0.04, "same"),
        ({"noise": 0.3}, 0, "same"),
        ({"noise": 0.3}, 0.001, "unknown"),
        ({"noise": 0.3}, 0.7, "other"),
        ({"rung": "sampled"}, 0.2, "unknown"),
        ({"rung": "sampled"}, 3, "other"),
    ],
)
def test_the_rule(probe, moved, likeness):
    assert Weights.of([-0.1, -2.0], probe).compare([-0.1 - moved, -2.0]) == likeness


@pytest.mark.parametrize("job", JOBS)
def test_a_signal_in_the_last_check_loses_no_answer(cli, probed, monkeypatch, job):
    server, check, calls = probed(), DriftWatch.check, []

    async def interrupted(self, **keywords):
        calls.append(None)
        if len(calls) == 2:
            os.kill(os.getpid(), signal.SIGTERM)
            await asyncio.sleep(30)
        await check(self, **keywords)

    monkeypatch.setattr(DriftWatch, "check", interrupted)
    assert cli(*JOBS[job]).code == 130
    assert len(prompts(server) + prompts(server, "Which is")) == 6
    server.requests.clear()
    cli(*JOBS[job]).failed(0)
    assert prompts(server) == prompts(server, "Which is") == []
