import pytest

from jevify.serve.access import Access
from jevify.serve.problems import Problem
from tests.serve.served import KEY, error_type


@pytest.mark.parametrize("given", ["", "Bearer", "Bearer wrong", f"Basic {KEY}", b"Bearer \xe9"])
def test_a_wrong_key(keyed_server, given):
    headers = {"authorization": given}
    assert error_type(keyed_server.ask(headers)) == (401, "authentication_error")
    assert keyed_server.http.get("/v1/models", headers=headers).status_code == 401


def test_health_needs_no_key_and_then_tells_only_the_status(keyed_server):
    assert keyed_server.http.get("/health").json() == {"status": "ok", "model": "toy"}
    anonymous = keyed_server.http.get("/health", headers={"authorization": ""})
    assert anonymous.json() == {"status": "ok"}
    assert KEY not in keyed_server.log


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "rebound.example"},
        {"host": "localhost.example:80"},
        {"host": "rebound.example", "origin": "http://rebound.example"},
        {"origin": "https://page.example"},
        {"origin": "http://localhost:3000"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
    ],
)
def test_a_web_page_is_refused_unless_there_is_a_key(open_server, keyed_server, headers):
    assert error_type(open_server.ask(headers)) == (403, "permission_error")
    assert open_server.http.get("/health", headers=headers).status_code == 403
    assert keyed_server.ask(headers).status_code == 200


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8700", "[::1]:8700"])
def test_loopback_names_are_served_and_any_key_is_tolerated(open_server, host):
    assert open_server.ask({"host": host, "authorization": "Bearer any"}).status_code == 200


@pytest.mark.slow
def test_a_public_server_takes_addresses_and_the_names_it_was_given():
    access = Access(None, ["Jevify"], is_public=True)
    access.refuse_web_pages({"host": "192.0.2.7:8700"})
    access.refuse_web_pages({"host": "jevify:8700"})
    with pytest.raises(Problem):
        access.refuse_web_pages({"host": "rebound.example"})
