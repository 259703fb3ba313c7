"""Limits, in the words and with the statuses that real servers give them."""

import asyncio

import httpx
import pytest
import respx

from jevify.core.errors import TooLongError, UnavailableError
from jevify.core.tasks import each
from jevify.fake.dialects.sglang import Sglang
from jevify.recipe.schema import Endpoint
from jevify.recipe.trust import Trust
from jevify.wire.http import Http
from tests.wire.test_wire import OK, URL, call

CACHE_IS_FULL = {"code": 500, "message": "Context size has been exceeded.", "type": "server_error"}


def failing(status, error):
    return httpx.Response(status, json={"error": error})


def test_a_request_that_alone_is_over_the_rate_fails_at_once():
    words = (
        "Request too large for gpt-4o in organization org-x on tokens per min (TPM): Limit 30000, "
        "Requested 45000. The input or output tokens must be reduced in order to run successfully."
    )
    with pytest.raises(TooLongError, match="Waiting will not help"):
        call(failing(429, {"message": words, "type": "tokens", "code": "rate_limit_exceeded"}))


def test_slots_that_share_a_cache_get_fewer_requests_at_once():
    in_flight, statuses = [], []

    async def room_for_two(request):
        in_flight.append(request)
        await asyncio.sleep(0.001)
        reply = failing(500, CACHE_IS_FULL) if in_flight[2:] else httpx.Response(200, json=OK)
        await asyncio.sleep(0.001)
        in_flight.remove(request)
        statuses.append(reply.status_code)
        return reply

    async def run():
        http = Http(Endpoint(url=URL, concurrency=8).trusting(Trust().naming(URL)))
        replies = await each(lambda _: http.call("completions", {}), range(60), 8)
        await http.aclose()
        return replies, http.restart_signals.count

    with respx.mock:
        respx.post(f"{URL}/completions").mock(side_effect=room_for_two)
        assert asyncio.run(run()) == ([OK] * 60, 0)
    assert 0 < statuses.count(500) <= 20


def test_a_shared_cache_that_stays_full_is_named():
    with pytest.raises(UnavailableError, match="share one cache"):
        call(*[failing(500, CACHE_IS_FULL)] * 2, retries=1)


def test_the_settings_of_llama_server_are_asked_for_by_the_models_name(probed):
    requests = probed("llama-server").probe_requests
    assert {request.query for request in requests if request.path == "/props"} == {"model=toy"}


@pytest.mark.parametrize("tells_its_limit", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_full_window_fits_sglang(cli, probed, monkeypatch, tells_its_limit):
    server = probed("sglang")
    monkeypatch.setattr(Sglang, "context", 100)
    if not tells_its_limit:
        monkeypatch.setattr(Sglang, "server_info", lambda *_: {})
    text = ("--text", "The shop sold bread. " * 60)
    assert cli("ask", "Is it?", "--state", text[1]).failed(3, "allowed length", "longer context")
    server.requests.clear()
    assert cli("likelihood", *text, "--window", 4096, "--json").json()["tokens"] > 200
    assert max(len(r.body["input_ids"]) for r in server.requests if r.path == "/generate") == 93
