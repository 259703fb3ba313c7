import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import pytest

from jevify.core.errors import UnavailableError
from jevify.fake import ToyModel
from jevify.serve import health
from jevify.serve.admission import Admission
from jevify.serve.problems import Problem
from jevify.session.watch import DriftWatch
from jevify.wire.restart_signals import RestartSignals
from tests.serve.served import WET, body, data_url, error_type, prompts, serving, wait_until
from tests.session.fault_table import VARIANTS, WITH_ROWS


@pytest.fixture
def server(keyed_server, watched):
    """The keyed server, left in good health for the next test."""
    yield keyed_server
    watched.model, watched.faults, watched.delay = ToyModel(), (), 0
    watched.start()
    wait_until(lambda: keyed_server.ask().status_code == 200)


def status(server):
    response = server.http.get("/health")
    return response.status_code, response.json()["status"]


@pytest.mark.slow
def test_an_upstream_that_is_down(server, watched):
    watched.stop()
    response = server.ask()
    assert error_type(response) == (503, "upstream_unavailable")
    assert response.headers["retry-after"] == "1"
    wait_until(lambda: status(server) == (503, "upstream_unavailable"))


def test_other_weights_are_noticed_without_a_health_call(server, watched):
    watched.model = ToyModel(seed=5)
    time.sleep(0.25)
    response = server.ask()
    assert error_type(response) == (502, "upstream_drift")
    assert "re-run the probe" in response.json()["detail"]["message"]
    assert status(server) == (503, "upstream_drift")
    assert server.decide([WET | {"type": "predicate"}]).json()["error"]["type"] == "server_error"


@pytest.mark.parametrize("fault", ["null-logprobs", "nan-values", "lead-in"])
def test_a_row_that_cannot_be_read_gives_no_number(server, watched, fault):
    watched.faults = [fault]
    response = server.ask()
    assert response.status_code == 502
    assert list(response.json()) == ["detail"]


def test_a_model_that_gives_no_label(open_server, upstream):
    upstream.model = ToyModel(label_mass=0.001)
    assert error_type(open_server.ask()) == (502, "answer_not_verified")


def test_a_prompt_that_is_too_long_is_the_callers_fault(open_server, upstream):
    assert error_type(open_server.ask(state="7 " * 33_000)) == (400, "max_tokens_exceeded")
    upstream.faults = ["silent-truncation"]
    assert error_type(open_server.ask(state="7 " * 600)) == (400, "max_tokens_exceeded")


def test_health_calls_do_not_multiply_upstream_load(open_server, upstream):
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(status, [open_server] * 40)) == {(200, "ok")}
    assert len(upstream.requests) <= 3


def test_health_does_not_wait_for_a_hung_upstream(monkeypatch):
    async def report():
        watch = DriftWatch(lambda *_: asyncio.Event().wait(), RestartSignals())
        failure = await health.Health(SimpleNamespace(watch=watch), 0.001).report()
        await watch.close()
        return failure

    monkeypatch.setattr(health, "_PATIENCE", 0.01)
    assert isinstance(asyncio.run(report()), UnavailableError)


@pytest.mark.parametrize("down", [0, 2], ids=["between requests", "with an outage"])
@pytest.mark.slow
def test_no_answer_comes_from_weights_that_a_restart_brought(probed, tmp_path, down):
    fake = probed()
    with serving("jevify.yaml", tmp_path, "--check-every", "3600") as served:
        first = served.ask().json()
        fake.restart(ToyModel(seed=5), down=down)
        assert {error_type(served.ask()) for _ in range(3)} == {(502, "upstream_drift")}
        fake.restart(ToyModel())
        wait_until(lambda: served.ask().json() == first)


@pytest.mark.slow
def test_an_address_that_drops_images_is_refused_after_a_text_question(probed, start, tmp_path):
    probed()
    blind = start(faults=["drops-images"])
    with serving("jevify.yaml", tmp_path, "--url", blind.url) as served:
        assert served.ask().status_code == 200
        assert error_type(served.ask(images=[data_url("blue")])) == (502, "upstream_drift")
        assert status(served) == (503, "upstream_drift")


@pytest.mark.slow
def test_checks_go_on_in_a_pause_and_spare_the_next_question(probed, tmp_path):
    fake = probed()
    with serving("jevify.yaml", tmp_path, "--check-every", "0.2") as served:
        wait_until(lambda: len(fake.requests) >= 9)
        assert prompts(fake) == []
        assert served.ask().json()["usage"]["x_requests"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("dialect", sorted(WITH_ROWS - VARIANTS))
@pytest.mark.nightly
def test_a_prompt_that_is_too_long_is_a_400_on_every_dialect(probed, tmp_path, dialect):
    probed(dialect)
    with serving("jevify.yaml", tmp_path) as served:
        assert error_type(served.ask(state="7 " * 33_000)) == (400, "max_tokens_exceeded")


def test_a_full_queue(server, watched):
    watched.delay = 0.15
    with ThreadPoolExecutor(5) as pool:
        responses = list(pool.map(lambda _: server.ask(), range(5)))
    assert {response.status_code for response in responses} == {200, 429}
    assert all(r.headers["retry-after"] == "1" for r in responses if r.status_code == 429)


def test_the_queue_is_bounded_in_bytes_too():
    admission = Admission(most_requests=9, most_bytes=100)
    with admission.place() as hold:
        hold(60)
        with pytest.raises(Problem), admission.place() as hold_more:
            hold_more(60)
    with admission.place() as hold:
        hold(100)


@pytest.mark.slow
def test_a_caller_that_hangs_up_cancels_its_work(open_server, upstream):
    upstream.delay = 0.1
    many = body(questions={str(at): WET for at in range(400)})
    with pytest.raises(httpx.ReadTimeout):
        open_server.http.post("/v1/systemone", json=many, timeout=httpx.Timeout(10, read=0.2))
    wait_until(lambda: " 499 caller_hung_up questions=400" in open_server.log)
    time.sleep(0.3)
    sent = len(upstream.requests)
    time.sleep(0.2)
    assert len(upstream.requests) == sent < 100
