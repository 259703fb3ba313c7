"""Other weights in mid-run: no number of theirs is kept or given."""

import asyncio
import json
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import jevify
from jevify.fake import ToyModel
from tests.evaluation.suites import RUN, results, write_suite

COAT = jevify.Question.noul("Take a coat?")


def checks(server):
    """The requests that read a canary, and the rest."""
    is_check = [
        any(word in str(r.body) for word in ("suits", "rain here")) for r in server.requests
    ]
    return sum(is_check), len(is_check) - sum(is_check)


@pytest.fixture
def undisturbed(cli):
    def run():
        assert cli("eval", "suite.jsonl", "--out", "calm").code == 0
        return [line["probabilities"] for line in results("calm")]

    return run


@pytest.fixture
def often(monkeypatch):
    monkeypatch.setattr("jevify.session.run._WORK_BETWEEN_CHECKS", 1)


def swap_silently(server):
    server.model = ToyModel(seed=5)


SWAPS = {
    "an outage": lambda server: server.restart(ToyModel(seed=5), down=4),
    "a long outage": lambda server: server.restart(ToyModel(seed=5), down=25),
    "a broken connection": lambda server: server.restart(ToyModel(seed=5)),
    "no sign": swap_silently,
}


@pytest.mark.parametrize("swap", SWAPS)
@pytest.mark.slow
def test_a_run_stops_keeps_only_the_first_model_and_resumes(cli, probed, undisturbed, often, swap):
    server = probed()
    write_suite(50)
    truth = undisturbed()
    server.after(38, lambda: SWAPS[swap](server))
    assert cli(*RUN, "--concurrency", 2).failed(4, "re-run the probe", "stopped early")
    kept = {int(line["id"][1:]): line["probabilities"] for line in results()}
    assert 0 < len(kept) < 36
    assert kept == {at: truth[at] for at in kept}
    server.restart(ToyModel())
    server.requests.clear()
    assert cli(*RUN).code == 0
    assert [line["probabilities"] for line in results()] == truth
    assert checks(server)[1] == 50 - len(kept)


def test_the_last_check_catches_a_swap_before_the_last_item(cli, probed):
    server = probed()
    write_suite(5)
    server.after(3 + 4, lambda: swap_silently(server))
    ran = cli(*RUN, "--json")
    assert (ran.code, json.loads(ran.out)["error"]["type"], results()) == (4, "DriftError", [])


def test_an_outage_with_the_same_weights_costs_no_item(cli, probed):
    server = probed()
    write_suite(20)
    server.after(10, lambda: server.restart(down=20))
    assert cli(*RUN, "--concurrency", 2, "--json").json()["scored"] == 20


def test_a_server_that_stays_down_stops_the_run(cli, probed, often):
    server = probed()
    write_suite(60)
    server.after(30, lambda: server.fail_next(503, times=10**6))
    ran = cli(*RUN, "--concurrency", 2, "--json")
    figures = json.loads(ran.out)
    assert (ran.code, figures["error"]["exit_code"], figures["failed"]) == (3, 3, 0)
    assert 0 < figures["scored"] == 60 - figures["unfinished"] < 30


@pytest.mark.parametrize("field", ["provider", "system_fingerprint"])
def test_a_new_origin_brings_a_check_forward(cli, probed, field):
    def replace():
        setattr(server, field, "second")
        swap_silently(server)

    server = probed()
    setattr(server, field, "first")
    write_suite(60)
    server.after(10, replace)
    assert cli(*RUN, "--concurrency", 1).failed(4)
    assert checks(server)[1] == 8


def test_a_reply_from_an_origin_that_no_check_reaches_is_asked_again(cli, probed):
    server = probed()
    server.provider = "first"
    write_suite(6)
    server.after(5, lambda: setattr(server, "provider", "second"))
    server.after(6, lambda: setattr(server, "provider", "first"))
    assert cli(*RUN, "--concurrency", 1, "--json").json()["scored"] == 6
    assert checks(server)[1] == 6 + 1


def test_images_that_are_dropped_in_mid_run_keep_no_result(cli, probed, solid):
    server = probed()
    write_suite(6, images=[str(solid("blue"))])
    server.after(4 + 3, lambda: setattr(server, "faults", {"drops-images"}))
    assert cli(*RUN).failed(4, "does not follow the picture")
    assert results() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "dialect", ["openai", "vllm", pytest.param("tensorfold", marks=pytest.mark.nightly)]
)
def test_checks_cost_at_most_2_percent_of_1000_items(cli, probed, dialect):
    server = probed(dialect)
    write_suite(1000)
    server.requests.clear()
    figures = cli(*RUN, "--json").json()
    asked = [r.body["messages"][0]["content"] for r in server.requests if "messages" in r.body]
    sizes = [len(server.model.encode(text).ids) for text in asked if "Which is" not in text]
    per_item = len(server.model.encode(asked[500]).ids)
    template = figures["input_tokens"] / 1000 - per_item
    assert len(sizes) >= 9
    assert sum(sizes) + template * len(sizes) <= 0.02 * figures["input_tokens"]


def test_tuning_saves_no_fit_of_two_models(cli, probed):
    server = probed(model=ToyModel(temperature=0.3))
    write_suite(100)
    recipe = Path("jevify.yaml").read_text()
    server.after(60, lambda: swap_silently(server))
    assert cli("tune", "suite.jsonl", "--out", "tuning").failed(4, "re-run the probe")
    assert Path("jevify.yaml").read_text() == recipe
    assert Path("tuning/readings.jsonl").read_text() == ""


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_checks_and_keeps_what_was_read(probed, how):
    server = probed()
    server.delay = 0.02
    write_suite(200)
    with subprocess.Popen(
        [sys.executable, "-m", "jevify", *RUN, "--concurrency", "2"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(how, signal.SIG_DFL),
    ) as process:
        server.after(3 + 12, lambda: process.send_signal(how))
        assert b"Traceback" not in process.stderr.read()
    assert (process.returncode, checks(server)[0]) == (130, 6)
    assert 10 <= len(results()) < 200


@pytest.mark.slow
def test_an_interrupt_does_not_wait_for_a_server_that_hangs(probed):
    server = probed()
    write_suite(200)
    impatient = (
        "import jevify.cli, jevify.session.run as run; "
        "run._SECONDS_AFTER_AN_INTERRUPT = 0.2; jevify.cli.main()"
    )
    command = [sys.executable, "-c", impatient, *RUN, "--concurrency", "1"]
    has_ended = threading.Event()
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:

        def hang_at_the_check():
            server.after(0, lambda: has_ended.wait(20))
            process.terminate()

        server.after(3 + 12, hang_at_the_check)
        said = process.stderr.read()
        has_ended.set()
    assert (process.returncode, b"Traceback" in said, results()) == (130, False, [])


class TestLostCauses:
    def test_a_spent_quota_is_not_retried(self, cli, probed):
        server = probed()
        write_suite(50)
        server.after(3, lambda: setattr(server, "faults", {"no-quota"}))
        ran = cli(*RUN)
        assert ran.failed(3, "You exceeded your current quota", "Waiting will not help")
        assert "busy" not in ran.err
        assert len(server.requests) <= 3 + 8

    def test_a_rate_limit_at_the_last_check_is_waited_out(self, cli, probed):
        server = probed()
        write_suite(4)
        server.after(3 + 4, lambda: server.fail_next(429, times=8))
        assert cli(*RUN, "--json").json()["scored"] == 4

    def test_items_that_all_fail_alike_stop_the_run_and_the_rest_go_first(self, cli, probed):
        server = probed()
        items = write_suite(30)
        for item in items[:25]:
            item["state"] = f"{item['id']} " + "7 " * 600
        Path("suite.jsonl").write_text("\n".join(map(json.dumps, items)))
        server.faults = {"silent-truncation"}
        assert cli(*RUN, "--concurrency", 1).failed(4, "20 items in a row failed", "cut the")
        assert len(results()) == 20
        figures = json.loads(cli(*RUN, "--json").out)
        assert (figures["scored"], figures["failed"], figures["unfinished"]) == (5, 25, 0)


class TestClient:
    @pytest.mark.parametrize("concurrency", [8, 64], ids=["httpx", "aiohttp"])
    @pytest.mark.parametrize("down", [0, 2], ids=["between requests", "with an outage"])
    def test_it_checks_after_a_restart_before_it_answers(self, probed, down, concurrency):
        server, recipe = probed(), Path("jevify.yaml")
        wide = f"endpoint:\n  concurrency: {concurrency}\n"
        recipe.write_text(recipe.read_text().replace("endpoint:\n", wide))
        with jevify.Client() as client:
            first = client.ask(COAT)
            assert (client.ask(COAT), checks(server)) == (first, (3, 2))
            server.restart(ToyModel(seed=5), down=down)
            for _ in range(2):
                with pytest.raises(jevify.DriftError):
                    client.ask(COAT)
            server.restart(ToyModel())
            client.check()
            assert client.ask(COAT) == first

    def test_a_restart_shows_although_the_first_request_after_it_is_cancelled(self, probed):
        async def ask():
            async with jevify.AsyncClient() as client:
                await client.ask(COAT)
                server.restart(ToyModel(seed=5))
                server.delay = 0.2
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(client.ask(COAT), 0.02)
                server.delay = 0
                await client.ask(COAT)

        server = probed()
        with pytest.raises(jevify.DriftError):
            asyncio.run(ask())

    def test_it_checks_at_intervals(self, probed):
        server = probed()
        with jevify.Client(check_every=0.01) as client:
            client.ask(COAT)
            swap_silently(server)
            time.sleep(0.02)
            with pytest.raises(jevify.DriftError):
                client.ask(COAT)

    def test_many_callers_share_a_check(self, probed):
        server = probed()
        with jevify.Client(url=server.url) as client:
            assert len(list(client.ask_many(COAT, map(str, range(16))))) == 16
        assert checks(server) == (3, 16)

    def test_another_address_is_checked_with_images_whatever_came_first(self, probed, start, solid):
        probed()
        with jevify.Client(url=start(faults=["drops-images"]).url) as client:
            client.ask(COAT)
            with pytest.raises(jevify.DriftError, match="does not follow the picture"):
                client.ask(COAT, images=[solid("blue")])
