"""A failed probe shows commands that repeat the failure, and advice that fits its cause."""

import json
import re
import shutil
import subprocess

import pytest

from jevify.wire.showing import excerpt

KEY = "sk-0123456789abcdef"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
@pytest.mark.parametrize(("dialect", "fault"), [("vllm", "nan-values"), ("ollama", "logits")])
def test_each_command_gives_the_reply_that_is_shown(cli, start, monkeypatch, dialect, fault):
    monkeypatch.setenv("KEY", KEY)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = start(dialect, faults=[fault], api_key=KEY)
    ran = cli("probe", server.url, "--api-key-env", "KEY")
    assert ran.failed(3, "No rung could be proven")
    assert KEY not in ran.err
    shown = re.findall(r"^    (curl .*)\n    reply (\d+): (.*)$", ran.err, re.MULTILINE)
    assert len(shown) == 5
    for command, status, reply in shown:
        done = subprocess.run(
            ["sh", "-c", command + " -w '%{http_code}'"], capture_output=True, text=True, check=True
        )
        body = done.stdout[:-3]
        assert done.stdout[-3:] == status
        assert excerpt(json.loads(body) if body.startswith("{") else body) == reply


@pytest.mark.parametrize(
    ("dialect", "fault", "advice"),
    [
        ("llama-server", "null-logprobs", "Turn logprobs on"),
        ("llama-server", "nan-values", "its replies cannot be right"),
        ("openai", "drafted-tokens", "speculative decoding"),
    ],
)
def test_the_advice_fits_the_fault(cli, start, dialect, fault, advice):
    ran = cli("probe", start(dialect, faults=[fault]).url)
    assert advice in ran.err.splitlines()[-1]


@pytest.mark.parametrize(("status", "advice"), [(400, "a plain request"), (404, "No route")])
def test_logprobs_are_not_blamed_where_nothing_is_served(cli, start, status, advice):
    server = start()
    server.after(1, lambda: server.fail_next(status, 1000))
    assert advice in cli("probe", server.url, "--model", "toy").err.splitlines()[-1]


def test_a_rung_that_works_is_named(cli, start):
    assert cli("probe", start().url, "--rung", "echo").failed(3, "give --rung reply_logprobs.")
