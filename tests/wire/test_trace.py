"""--trace holds every request that the server got, and no key or picture."""

import json
import stat
from pathlib import Path

import pytest

import jevify

ASK = ("ask", "Take a coat?", "--state", "It is cloudy.")
KEY = "sk-0123456789abcdef/+="


def lines(file="trace.jsonl"):
    text = Path(file).read_text(encoding="utf-8")
    return [json.loads(line, parse_constant=pytest.fail) for line in text.splitlines()]


def test_each_request_has_a_line_that_says_why(cli, start):
    server = start("llama-server")
    cli("probe", server.url, "--trace", "trace.jsonl").failed(0)
    assert all(one["why"].startswith("probe: ") for one in lines())
    assert len(lines()) == (probed := len(server.requests))

    cli(*ASK, "--trace", "trace.jsonl").failed(0)
    assert len(lines()) == len(server.requests)
    assert {one["why"] for one in lines()[probed:]} == {"check", "question"}
    (asked,) = (one for one in lines() if one["why"] == "question")
    assert asked["request"]["body"] in [request.body for request in server.requests]
    assert asked["status"] == 200
    assert asked["reply"]["choices"][0]["logprobs"]["content"]
    assert stat.S_IMODE(Path("trace.jsonl").stat().st_mode) == 0o600


def test_a_picture_is_named(cli, probed, solid):
    probed()
    cli("ask", "Is it red?", "-i", solid("red"), "--no-check", "--trace", "trace.jsonl").failed(0)
    text = Path("trace.jsonl").read_text()
    assert "<picture: red.png, image/png, " in text
    assert "base64" not in text


def test_no_key_is_written(cli, probed, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    server = probed("openai", "--api-key-env", "KEY", api_key=KEY)
    with jevify.Client() as client, jevify.trace("trace.jsonl"):
        server.fail_next(500)
        client.ask(jevify.Question.noul("Take a coat?"), f"My key is {KEY}")
    assert {one["status"] for one in lines()} == {200, 500}
    assert "My key is ***" in Path("trace.jsonl").read_text()
    assert "0123456789" not in Path("trace.jsonl").read_text()


def test_a_request_with_no_reply_and_a_reply_that_is_not_strict_json(cli, probed):
    server = probed()
    server.faults = ["nan-values"]
    cli(*ASK, "--no-check", "--trace", "nan.jsonl").failed(4)
    assert "'logprob': 'NaN'" in str(lines("nan.jsonl"))
    server.stop()
    cli(*ASK, "--no-check", "--trace", "trace.jsonl").failed(3)
    assert [sorted(one) for one in lines()] == [["error", "request", "seconds", "trace", "why"]] * 4


def test_another_file_is_left_alone(cli, probed):
    server = probed()
    Path("notes.txt").write_text("mine")
    assert cli(*ASK, "--trace", "notes.txt").failed(2, "is not a trace")
    assert Path("notes.txt").read_text() == "mine"
    assert cli(*ASK, "--trace", "nowhere/trace.jsonl").failed(2, "cannot be written")
    Path("rows.csv").write_text("text\nIt is cloudy.\n")
    on_ray = ("label", "rows.csv", "--question", "Coat?", "--out", "out.csv", "--ray", "local")
    assert cli(*on_ray, "--trace", "trace.jsonl").failed(2, "Ray's actors")
    assert not server.requests
