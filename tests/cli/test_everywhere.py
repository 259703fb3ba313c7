"""What holds for every command: addresses, headers, JSON errors and flags that cancel out."""

import json
import os
import subprocess
import sys
from pathlib import Path
from threading import Timer

import pytest
import respx

from jevify.fake import ToyModel
from tests.evaluation.suites import RUN, write_suite

ASK = ("ask", "Is it?", "--json")


def add_to_endpoint(setting):
    recipe = Path("jevify.yaml")
    recipe.write_text(recipe.read_text().replace("endpoint:\n", f"endpoint:\n  {setting}\n"))


class TestUrl:
    @pytest.mark.parametrize("command", [ASK, RUN, ("probe",)], ids=lambda words: words[0])
    def test_the_same_model_is_asked_elsewhere_and_another_refused(
        self, cli, probed, start, command
    ):
        first, twin, other = probed(), start(), start(model=ToyModel(seed=5))
        write_suite(2)
        recipe = Path("jevify.yaml").read_bytes()
        assert cli(*command, "--url", other.url).failed(4, "re-run the probe")
        assert len(other.requests) == 3
        assert cli(*command, "--url", twin.url.removeprefix("http://")).code == 0
        assert (first.requests, len(twin.requests) > 3) == ([], True)
        assert Path("jevify.yaml").read_bytes() == recipe

    def test_the_flag_goes_before_the_variable(self, cli, probed, start, monkeypatch):
        server = probed()
        monkeypatch.setenv("JEVIFY_URL", start(model=ToyModel(seed=5)).url)
        write_suite(100)
        for command in (ASK, ("probe", "--check"), ("tune", "suite.jsonl"), ("serve", "--port", 0)):
            assert cli(*command).failed(4)
        assert cli(*ASK, "--url", server.url).code == 0
        assert cli(*ASK, "-r", "local").failed(2, "$JEVIFY_URL", "embedded engine")
        assert cli("probe").failed(0, "$JEVIFY_URL is not used")

    def test_a_query_is_kept_unless_it_holds_a_key(self, cli, start):
        url = start().url
        with respx.mock:
            sent = respx.route().pass_through()
            assert cli("probe", f"{url}/chat/completions?api-version=2026-01").code == 0
            assert cli(*ASK).code == 0
            urls = [call.request.url for call in sent.calls]
        assert {one.query for one in urls} == {b"api-version=2026-01"}
        assert {"/v1/models", "/tokenize"} <= {one.path for one in urls}
        ran = cli("probe", f"{url}?api-key=SECRET", "--force")
        assert ran.failed(2, "--api-key-env")
        assert "SECRET" not in ran.err


class TestHeaders:
    def test_a_variable_is_sent_and_never_written(self, cli, start, monkeypatch):
        server = start(api_key="SECRET-one")
        Path("jevify.yaml").write_text(f"endpoint:\n  url: {server.url}\n")
        add_to_endpoint("headers: {Authorization: 'Bearer ${GATE}', X-Team: '${TEAM}-x'}")
        monkeypatch.setenv("GATE", "SECRET-one")
        assert cli("probe", server.url).failed(2, "export TEAM")
        monkeypatch.setenv("TEAM", "SECRET two")
        write_suite(1)
        shown = [cli("probe", server.url), cli(*RUN), cli("ask", "Is it?", "--explain")]
        assert [ran.code for ran in shown] == [0, 0, 0]
        assert server.requests[-1].headers["x-team"] == "SECRET two-x"
        assert '"Authorization: Bearer ${GATE}"' in shown[2].out
        assert "SECRET" not in str([shown, *(path.read_text() for path in Path().rglob("*.*"))])

    def test_a_tokenizers_token_is_no_secret(self, cli, probed):
        probed("vllm")
        add_to_endpoint("extra_body: {chat_template_kwargs: {bos_token: <s>}}")
        assert cli(*ASK).failed(2, "endpoint.extra_body changed")
        cli("probe")
        assert '"bos_token": "<s>"' in cli("ask", "Is it?", "--explain").out
        recipe = Path("jevify.yaml")
        recipe.write_text(recipe.read_text().replace("bos_token: <s>", "bos_token: <b>"))
        assert cli(*ASK).failed(2, "endpoint.extra_body changed")


@pytest.mark.parametrize(
    ("arguments", "fault", "kind", "code"),
    [
        ((*ASK, "-r", "missing.yaml"), None, "InputError", 2),
        ((*ASK, "--rotations", "many"), None, "InputError", 2),
        (("compare", "a", "--json"), None, "InputError", 2),
        (ASK, "no-quota", "ServerError", 3),
        (ASK, "nan-values", "VerificationError", 4),
        (("probe", "--check", "--json"), "nan-values", "DriftError", 4),
    ],
)
def test_a_failure_is_one_json_value(cli, probed, arguments, fault, kind, code):
    probed().faults = {fault} - {None}
    ran = cli(*arguments)
    ((name, error),) = json.loads(ran.out).items()
    assert (name, error["type"], error["exit_code"], ran.code) == ("error", kind, code, code)
    assert error["message"] in ran.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("ask", "Is it?", "--state", "a", "--state", "b"), "--state takes one value"),
        (("suite", "t.csv", "--question", "A?", "--question=B?"), "--question takes one value"),
        (
            (
                "suite",
                "t.csv",
                "--question",
                "A?",
                *("--column", "state=x", "--column", "state=text"),
            ),
            "two values",
        ),
        (("ask", "Which team?"), "Give each option with -o"),
        (("ask", "Is it?", "--state", ""), "--state is empty"),
        (("probe", "--check", "-r", "drifted.yaml", "-rjevify.yaml"), "--recipe takes one value"),
    ],
)
def test_what_would_be_dropped_is_refused(cli, probed, arguments, words):
    server = probed()
    Path("t.csv").write_text("text\nIt broke\n")
    assert cli(*arguments).failed(2, words)
    assert not server.requests


def test_a_flag_may_be_repeated_with_its_value(cli, probed):
    probed()
    ran = cli("ask", "Is it?", "--state", "a", "--state=a", "--json", "--json")
    assert (ran.code, ran.err) == (0, "")


def test_a_slow_pipe_is_the_state_and_an_empty_one_is_refused(cli, probed, monkeypatch):
    def piped(text):
        def write():
            os.write(writing, text)
            os.close(writing)

        reading, writing = os.pipe()
        Timer(0.2, write).start()
        with open(reading) as pipe:  # noqa: PTH123
            monkeypatch.setattr(sys, "stdin", pipe)
            return cli("ask", "Wet?", "--json")

    probed()
    expected = cli("ask", "Wet?", "--state", "It rains", "--json").answer
    assert expected != cli("ask", "Wet?", "--json").answer
    assert piped(b"It rains").answer == expected
    assert piped(b"").failed(2, "Standard input is empty", os.devnull)


@pytest.mark.slow
def test_piped_text_beside_a_state_gets_a_warning_and_stays_in_the_pipe(probed):
    probed()
    script = f"echo It rains | ({sys.executable} -m jevify ask 'Wet?' --state Dry > /dev/null; cat)"
    done = subprocess.run(script, shell=True, capture_output=True, text=True)
    assert ("--state-file -" in done.stderr, done.stdout) == (True, "It rains\n")
