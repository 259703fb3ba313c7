"""The server around the dialects: its life, switches, limits and counters."""

import asyncio
import json
import socket
import subprocess
import sys
from collections import Counter
from pathlib import Path

import httpx
import pytest

from jevify.core.errors import InputError
from jevify.fake import DIALECTS, FAULTS, FakeServer, ToyModel

BODY = {
    "model": "toy",
    "max_tokens": 1,
    "messages": [{"role": "user", "content": "word " * 50 + "Well?\nAnswer yes or no."}],
}


@pytest.fixture(scope="module")
def client():
    with httpx.Client(trust_env=False) as client:
        yield client


def ask_at_once(server, count):
    """The statuses of `count` requests, each on a connection of its own."""
    body = json.dumps(BODY).encode()
    head = b"POST /v1/chat/completions HTTP/1.1\r\nconnection: close\r\ncontent-length: %d\r\n\r\n"

    async def ask(reader, writer):
        writer.write(head % len(body) + body)
        reply = await reader.read()
        writer.close()
        await writer.wait_closed()
        return int(reply.split()[1])

    async def ask_all():
        links = [await asyncio.open_connection(server.host, server.port) for _ in range(count)]
        return await asyncio.gather(*(ask(*link) for link in links))

    return Counter(asyncio.run(ask_all()))


def test_unknown_names_list_the_known_ones():
    with pytest.raises(InputError, match="llama-server"):
        FakeServer("llama")
    with pytest.raises(InputError, match="drops-images"):
        FakeServer(faults=["drop"])


def test_a_taken_port_is_named():
    with FakeServer() as server, pytest.raises(InputError, match=str(server.port)):
        FakeServer(port=server.port).start()


def test_stop_closes_connections_and_start_reuses_the_port(client):
    server = FakeServer().start()
    with socket.create_connection((server.host, server.port)) as idle:
        client.get(f"{server.url}/models")
        server.stop()
        assert idle.recv(1) == b""
    with server:
        assert client.get(f"{server.url}/models").json()["data"][0]["id"] == server.model_name


def test_key_failures_and_the_record(client):
    with FakeServer(api_key="secret") as server:
        url, key = f"{server.url}/chat/completions", {"Authorization": "Bearer secret"}
        client.post(url, json=BODY)
        server.fail_next(429, times=2, retry_after=0.5)
        replies = [client.post(url, json=BODY, headers=key) for _ in range(3)]
        client.post(url, content=iter([b"{", b"oops"]), headers=key)
    assert replies[0].headers["retry-after"] == "0.5"
    assert [request.status for request in server.requests] == [401, 429, 429, 200, 400]
    assert [request.body for request in server.requests[-2:]] == [BODY, "{oops"]
    assert server.requests[-1].headers["authorization"] == "Bearer secret"


def test_broken_beliefs_are_a_500_with_the_cause(client):
    with FakeServer(model=ToyModel(lambda text, options: 1 / 0)) as server:
        reply = client.post(f"{server.url}/chat/completions", json=BODY)
    assert (reply.status_code, "ZeroDivisionError" in reply.text) == (500, True)


def test_many_connections():
    with FakeServer(delay=0.3, record=False) as server:
        assert ask_at_once(server, 256) == {200: 256}
    assert server.most_in_flight > 128
    assert server.requests == []


def test_colibri_queues_eight():
    with FakeServer("colibri", delay=0.05) as server:
        statuses = ask_at_once(server, 20)
    assert statuses.keys() == {200, 429}
    assert statuses[200] >= 9


def test_llama_server_warms_one_slot(client):
    with FakeServer("llama-server") as server:
        reply = client.post(f"{server.url}/chat/completions", json=BODY).json()
        server.delay = 0.2
        ask_at_once(server, 4)
    assert server.tokens_computed == 4 * reply["usage"]["prompt_tokens"] + 1


def test_import_is_light():
    code = "import sys, jevify.fake; assert not {'PIL', 'torch', 'httpx'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])


def test_the_manual_names_every_dialect_and_fault():
    manual = (Path(__file__).parents[2] / "docs" / "fake.md").read_text(encoding="utf-8")
    assert [name for name in (*DIALECTS, *FAULTS) if f"`{name}`" not in manual] == []
