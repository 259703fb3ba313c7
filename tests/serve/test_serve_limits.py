import socket
import sys

import httpx
import pytest

from tests.serve import served
from tests.serve.served import data_url, error_type, serving

pytestmark = pytest.mark.slow

IMPATIENT = (
    "import jevify.cli, jevify.serve.running as s; s._KEEP_ALIVE_SECONDS = 0.3; jevify.cli.main()"
)


def test_a_connection_that_asks_nothing_is_closed(served_recipe, upstream, tmp_path, monkeypatch):
    monkeypatch.setattr(served, "JEVIFY", [sys.executable, "-c", IMPATIENT])
    with serving(served_recipe, tmp_path) as server:
        address = ("127.0.0.1", httpx.URL(server.url).port)
        silent, half, later = (socket.create_connection(address, timeout=5) for _ in range(3))
        with silent, half, later:
            half.sendall(b"POST /v1/systemone HT")
            later.sendall(b"GET /v1/models HTTP/1.1\r\nHost: localhost\r\n\r\n")
            reply = b""
            while not reply.endswith(b"}"):
                reply += later.recv(4096)
            later.sendall(b"GET /v1/mo")
            upstream.delay = 0.6
            assert server.ask().status_code == 200
            assert [one.recv(1) for one in (silent, half, later)] == [b""] * 3


def test_more_images_than_the_upstream_takes_are_the_callers_error(probed, tmp_path):
    upstream = probed()
    upstream.faults = ["cap-3-images-refused"]  # The probe saw no cap.
    pictures = [data_url((shade, 0, 0)) for shade in range(240, 256)]
    with serving("jevify.yaml", tmp_path) as server:
        refused = server.ask(images=pictures)
        assert error_type(refused) == (400, "api_usage_error")
        assert "16 images" in refused.text and "At most" in refused.text
        assert server.ask(images=pictures[:2]).status_code == 200
