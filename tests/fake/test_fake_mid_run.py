"""What can befall a server while a client is at work."""

import json
import socket

import httpx
import pytest

from jevify.core.errors import InputError
from jevify.fake import DIALECTS, ToyModel

BODY = {
    "model": "toy",
    "max_tokens": 1,
    "temperature": 0,
    "logprobs": True,
    "top_logprobs": 2,
    "messages": [{"role": "user", "content": "word " * 50 + "Well?\nAnswer yes or no."}],
}


@pytest.fixture(scope="module")
def client():
    with httpx.Client(trust_env=False) as client:
        yield client


@pytest.fixture
def ask(client):
    return lambda server, **more: client.post(f"{server.url}/chat/completions", json=BODY | more)


def rows(reply):
    return reply.json()["choices"][0]["logprobs"]


def cached(reply):
    return reply.json()["usage"]["prompt_tokens_details"]["cached_tokens"]


def test_an_action_runs_once_before_its_request_is_answered(start, ask):
    server, answered = start(), []
    ask(server)
    server.after(2, lambda: answered.append(len(server.requests)))
    server.after(2, lambda: server.fail_next(500))
    server.after(0, lambda: answered.append(len(server.requests)))
    assert [ask(server).status_code for _ in range(4)] == [200, 200, 500, 200]
    assert answered == [1, 3]
    with pytest.raises(InputError, match="0 or more"):
        server.after(-1, print)


def test_a_broken_action_is_a_500_with_the_cause(start, ask):
    server = start()
    server.after(0, lambda: 1 / 0)
    assert "ZeroDivisionError" in ask(server).text


def test_a_restart_while_idle(start, ask):
    server, other = start(), ToyModel(seed=1, name="other")
    with socket.create_connection((server.host, server.port), timeout=10) as idle:
        ask(server)
        before = ask(server)
        server.restart(other, down=2, status=502)
        assert idle.recv(1) == b""
    *failed, after = (ask(server) for _ in range(3))
    assert [reply.status_code for reply in failed] == [502, 502]
    assert (cached(before) > 0, cached(after)) == (True, 0)
    assert rows(before) != rows(after) == rows(ask(start(model=ToyModel(seed=1))))
    assert (after.json()["model"], other.name) == ("toy", "other")


def test_a_restart_loses_the_request_under_way(start, ask):
    server = start()
    server.after(1, lambda: server.restart(down=1))
    before = ask(server)
    with pytest.raises(httpx.TransportError):
        ask(server)
    ask(server)
    assert rows(ask(server)) == rows(before)
    assert [request.status for request in server.requests] == [200, 503, 200]


@pytest.mark.parametrize("dialect", ["openai", "vllm", "openrouter"])
def test_replies_name_their_origin_once_it_is_set(start, ask, dialect):
    server = start(dialect)
    usual = ask(server).json()
    server.provider, server.system_fingerprint = "Elsewhere", "fp_2"
    events = ask(server, stream=True).text.split("data: ")[1:-1]
    for reply in (ask(server).json(), *map(json.loads, events)):
        assert (reply["provider"], reply["system_fingerprint"]) == ("Elsewhere", "fp_2")
    server.provider = server.system_fingerprint = None
    assert ask(server).json() | {"usage": None} == usual | {"usage": None}


@pytest.mark.parametrize("dialect", sorted(DIALECTS.keys() - {"azure"}))
def test_no_quota_is_named_by_the_code_alone(start, ask, client, dialect):
    server = start(dialect, faults=["no-quota"])
    reply = ask(server)
    error = reply.json()["error"]
    assert (reply.status_code, error["code"], error["type"]) == (429, *["insufficient_quota"] * 2)
    assert "insufficient" not in error["message"]
    assert client.get(f"{server.url}/models").status_code == 200


@pytest.mark.parametrize("fault", ["other-weights-after-outage", "other-weights-silently"])
def test_other_weights_come_200_requests_after_the_switch(start, ask, client, fault):
    server = start(faults=[fault])
    before = ask(server)
    server.faults = []
    server.faults = [fault]
    for _ in range(199):
        client.get(f"{server.url}/models")
    assert rows(ask(server)) == rows(before)
    if fault == "other-weights-after-outage":
        with pytest.raises(httpx.TransportError):
            ask(server)
        assert [ask(server).status_code for _ in range(3)] == [503] * 3
    other = rows(ask(start(model=ToyModel(seed=1))))
    assert rows(ask(server)) == rows(ask(server)) == other != rows(before)
