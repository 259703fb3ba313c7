import gzip
import json

import pytest

import jevify
from jevify.serve.bodies import zstd
from jevify.serve.limits import MAX_BODY_BYTES, MAX_TEXT_CHARACTERS, MAX_VALUES
from tests.serve.served import STATE, WET, body, error_type, prompts, wait_until

QUESTIONS = {
    "id-of-noul 🎯": WET,
    "id-of-choice": {
        "type": "choice",
        "instructions": "Who should be sent?",
        "criteria": {" Plumber": "Pipes", "électricien": None},
    },
    "id-of-score": {"type": "score", "instructions": "How soon?", "criteria": ["Later", {"a": 1}]},
}
PLAIN = json.dumps(body()).encode()


def test_the_reply_is_the_clients_and_no_id_reaches_the_prompt(
    open_server, upstream, served_recipe
):
    reply = open_server.ask(model="anything", questions=QUESTIONS, seed=7).json()
    with jevify.Client(served_recipe) as client:
        assert reply == client.ask(QUESTIONS, STATE).to_json()
    truth = upstream.model.truth(f"{STATE}\n\n{WET['instructions']}", ["yes", "no"])
    assert reply["answers"]["id-of-noul 🎯"]["noul"] == pytest.approx(truth["yes"], abs=1e-3)
    assert reply["model"] == "toy"
    assert "id-of" not in str(prompts(upstream))


def test_the_model_list_serves_both_kinds_of_client(open_server):
    listing = open_server.http.get("/v1/models").json()
    assert listing["models"][0]["name"] == listing["data"][0]["id"] == "toy"


@pytest.mark.parametrize(("encoding", "pack"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
def test_compressed_bodies(open_server, encoding, pack):
    def send(content):
        return open_server.send(content, {"content-encoding": encoding})

    assert send(pack(PLAIN[:9]) + pack(PLAIN[9:])).json() == open_server.ask().json()
    assert error_type(send(pack(PLAIN)[:-5])) == (400, "api_usage_error")
    assert error_type(send(PLAIN)) == (400, "api_usage_error")
    assert error_type(send(pack(b" " * 2**20) * 1000)) == (413, "request_too_large")


def test_limits_on_the_body(open_server, upstream):
    assert open_server.send(PLAIN, {"content-encoding": "br"}).status_code == 415
    assert open_server.send(b" " * (MAX_BODY_BYTES + 1)).status_code == 413
    assert open_server.send(b" " * 2**20 for _ in range(33)).status_code == 413
    assert open_server.send(b"[" + b"0," * MAX_VALUES + b"0]").status_code == 413
    endless = open_server.ask(state="x" * (MAX_TEXT_CHARACTERS + 1))
    assert error_type(endless) == (400, "max_tokens_exceeded")
    assert not upstream.requests


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"[]",
        b"\xff\xfe",
        b'{"state": NaN}',
        b'{"state": "\\ud800"}',
        b'{"state": "a", "state": "b"}',
        b'{"state": ' + b"[" * 70 + b"]" * 70 + b"}",
        pytest.param(b"[" * 100_000, id="deep"),
    ],
)
def test_broken_json(open_server, content):
    response = open_server.send(content)
    assert response.status_code == 422
    assert response.json()["detail"][0]["loc"] == ["body"]


def asking(**question):
    return {"questions": {"q": question}}


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"state": None}, "state"),
        ({"state": 3}, "state"),
        ({"model": 3}, "model"),
        ({"questions": {}}, "questions"),
        ({"questions": [WET]}, "questions"),
        ({"questions": {str(at): WET for at in range(513)}}, "questions"),
        ({"questions": {"q": "Is it wet?"}}, "questions.q"),
        (asking(type="box"), "questions.q.type"),
        (asking(type=["noul"]), "questions.q.type"),
        (asking(type="noul", instructions=3), "questions.q.instructions"),
        (asking(type="noul"), "questions.q.criteria"),
        (asking(type="noul", criteria={"maybe": "x"}), "questions.q.criteria"),
        (asking(type="choice", criteria={"only": None}), "questions.q.criteria"),
        (asking(type="score", criteria={"0": "a", "1": "b"}), "questions.q.criteria"),
        (asking(type="score", criteria=["a", None]), "questions.q.criteria.1"),
    ],
)
def test_an_invalid_request_names_the_place(open_server, upstream, fields, place):
    response = open_server.ask(**fields)
    assert response.status_code == 422
    assert ".".join(map(str, response.json()["detail"][0]["loc"])) == f"body.{place}"
    assert not upstream.requests


def test_wrong_routes(open_server):
    assert error_type(open_server.http.get("/v1/systemone")) == (405, "method_not_allowed")
    assert error_type(open_server.http.get("/nothing")) == (404, "not_found_error")


def test_one_log_line_without_the_state(open_server):
    request_id = open_server.ask().headers["x-typesafe-request-id"]
    wait_until(lambda: request_id in open_server.log)
    (line,) = [line for line in open_server.log.splitlines() if request_id in line]
    assert " POST /v1/systemone 200 ok questions=1 " in line
    assert "boiler" not in open_server.log
