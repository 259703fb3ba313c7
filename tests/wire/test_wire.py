"""Replies as real servers sent them, hand-made rows, and transport failures."""

import asyncio
import json
import ssl
from functools import partial
from math import log
from operator import eq
from pathlib import Path

import httpx
import pytest
import respx

from jevify.core.errors import (
    InputError,
    JevifyError,
    QuotaError,
    RefusedError,
    ServerError,
    TooLongError,
    UnavailableError,
)
from jevify.core.rows import top_row
from jevify.probing.behaviour import COARSEST, step_of_logits
from jevify.recipe.schema import Endpoint
from jevify.recipe.trust import Trust
from jevify.wire.exchange import Exchange, connection_failure
from jevify.wire.http import Http
from jevify.wire.ledger import counting
from jevify.wire.limiter import Limiter
from jevify.wire.replies import parse_reply, prompt_position
from jevify.wire.restart_signals import RestartSignals

RECORDINGS = Path(__file__).parents[1] / "recordings"
URL = "http://127.0.0.1:1/v1"
WHICH = ("ask", "Which?", "-o", "card", "-o", "card fee", "--json", "--no-check")


def call(*replies, **settings):
    async def run():
        http = Http(Endpoint(url=URL, **settings).trusting(Trust().naming(URL)))
        try:
            return await http.call("chat/completions", {})
        finally:
            await http.aclose()

    with respx.mock:
        call.route = respx.post(f"{URL}/chat/completions").mock(side_effect=replies)
        return asyncio.run(run())


def recorded(name):
    data = json.loads((RECORDINGS / f"{name}.json").read_text())
    kind = "text" if isinstance(data["response"], str) else "json"
    return httpx.Response(data["status"], headers=data.get("headers"), **{kind: data["response"]})


def stream(*events):
    lines = (f"data: {json.dumps(e)}" if isinstance(e, dict) else e for e in events)
    return httpx.Response(200, text="".join(f"{line}\r\n\r\n" for line in lines))


def chunk(tokens, finish=None):
    rows = [{"token": token, "logprob": -1.0, "top_logprobs": []} for token in tokens]
    delta = {"content": "".join(tokens) or None, "reasoning_content": None}
    return {"choices": [{"delta": delta, "logprobs": {"content": rows}, "finish_reason": finish}]}


OK = {"choices": [{"text": "A"}]}


@pytest.mark.parametrize("engine", ["vllm", "llama-server", "ollama"])
def test_a_recorded_stream_reads_as_the_plain_reply(engine):
    plain, streamed = (
        {
            t.text: t.logprob
            for t in parse_reply(call(recorded(f"{engine}/{name}"))).positions[0].rivals
        }
        for name in ("chat_logprobs", "chat_logprobs_stream")
    )
    assert {"A", "B"} <= plain.keys()
    assert (streamed["A"], streamed["B"]) == pytest.approx((plain["A"], plain["B"]), abs=0.1)


def test_a_recorded_gateway_says_in_its_headers_who_answered():
    with counting() as ledger:
        reply = parse_reply(call(recorded("litellm/chat_logprobs")))
    assert {"A", "B"} <= {token.text for token in reply.positions[0].rivals}
    assert dict(ledger.origins).keys() == {"x-litellm-model-id", "x-litellm-model-name"}


def test_a_recorded_row_in_bfloat16_shows_its_step():
    position = parse_reply(call(recorded("mlx/chat_logprobs"))).positions[0]
    assert step_of_logits([top_row(position, 10, None, COARSEST)]) == 0.125


def test_rows_are_read_by_shape_whatever_the_route():
    chat_shaped, legacy = (
        parse_reply(call(recorded(f"{engine}/completions_logprobs"))).positions[0].token
        for engine in ("llama-server", "vllm")
    )
    assert chat_shaped.text == legacy.text
    assert chat_shaped.logprob == pytest.approx(legacy.logprob, abs=0.05)


def test_recorded_prompt_rows_end_in_the_appended_answer():
    reply = parse_reply(call(recorded("vllm/chat_prompt_logprobs_continue")))
    assert len(reply.prompt_rows) == reply.prompt_tokens
    last = prompt_position(reply.prompt_rows[-1], with_rivals=True).token
    assert (last.text, last.logprob) == ("A", pytest.approx(-1.6641, abs=1e-4))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("vllm/chat_top_logprobs_21_stream", "greater than max allowed: 20"),
        ("llama-server/chat_image_to_text_model", "image input is not supported"),
        ("llama-server/chat_context_overflow", "context size"),
        ("ollama/tokenize", "page not found"),
    ],
)
def test_a_recorded_refusal_is_not_retried(name, words):
    with pytest.raises(RefusedError, match=words):
        call(recorded(name))


def test_a_stream_of_batches():
    events = (": ping", chunk([]), chunk(["A", "\u2028"]), "data:", chunk(["b", "c"], "length"))
    reply = parse_reply(call(stream(*events)))
    assert reply.text == "".join(position.token.text for position in reply.positions) == "A\u2028bc"


@pytest.mark.parametrize(
    "failure",
    [
        *(httpx.Response(status) for status in (408, 500, 502, 503, 529)),
        httpx.Response(429, headers={"retry-after": "0"}),
        httpx.ReadError("reset"),
        httpx.ConnectError("refused"),
        ssl.SSLError("a client certificate is required"),
        stream(chunk(["A"])),
        stream('data: {"choi'),
        stream(chunk(["A"]), {"error": {"message": "worker died", "code": 500}}),
    ],
)
def test_what_can_pass_is_retried_a_bounded_number_of_times(failure):
    assert call(failure, httpx.Response(200, json=OK)) == OK
    with pytest.raises(UnavailableError, match="failed 3 times"):
        call(*[failure] * 3, retries=2)


def test_a_refused_certificate_comes_with_its_reason():
    reason = ssl.SSLCertVerificationError()
    reason.verify_message = "certificate has expired"
    wrapper = httpx.ConnectError("")
    wrapper.__cause__ = reason
    assert str(connection_failure(wrapper)) == "certificate has expired"
    with pytest.raises(ServerError, match=r"not trusted \(certificate has expired\)"):
        call(reason)


@pytest.mark.parametrize("proxy", ["socks4://me:hush@127.0.0.1:1", "http://me:hush@127.0.0.1:x"])
def test_a_proxy_that_cannot_be_used_is_named_without_its_password(monkeypatch, proxy):
    monkeypatch.setattr("jevify.wire.connections._proxy_for", lambda _: proxy)
    with pytest.raises(InputError, match="HTTPS_PROXY") as raised:
        call()
    assert "hush" not in str(raised.value)


def test_retry_after_is_obeyed(monkeypatch):
    waits = []

    async def note(seconds):
        waits.append(seconds)

    monkeypatch.setattr("jevify.wire.http.asyncio.sleep", note)
    call(httpx.Response(429, headers={"retry-after": "7"}), httpx.Response(200, json=OK))
    assert waits == [pytest.approx(7, abs=0.1)]
    with pytest.raises(UnavailableError, match="in 3600 s"):
        call(httpx.Response(429, headers={"retry-after": "3600"}))


@pytest.mark.parametrize(
    "target", ["http://127.0.0.1:2/v1/chat/completions", "//127.0.0.1:2/", "http://["]
)
def test_a_redirect_to_another_host_is_not_followed(monkeypatch, target):
    monkeypatch.setenv("KEY", "sk-secret")
    elsewhere = httpx.Response(307, headers={"location": target})
    with pytest.raises(ServerError, match="nothing was sent there"):
        call(elsewhere, api_key_env="KEY")


@pytest.mark.parametrize("status", [200, 400, 401, 503])
def test_a_key_that_the_server_repeats_is_hidden(monkeypatch, status):
    monkeypatch.setenv("KEY", "sk-secret")
    reply = httpx.Response(status, json={"error": {"message": "bad sk-secret and tok-header"}})
    with pytest.raises(JevifyError, match=r"bad \*\*\* and \*\*\*"):
        call(reply, api_key_env="KEY", retries=0, headers={"X-Api-Key": "tok-header"})


@pytest.mark.parametrize("echoed", ["a%2Fb%2Bc%3D", "a%2fb%2bc%3d", "a/b%2Bc%3D", "a\\/b+c="])
def test_a_key_is_hidden_in_any_encoding_and_under_any_header(monkeypatch, echoed):
    monkeypatch.setenv("KEY", "a/b+c=")
    reply = httpx.Response(400, text=f"bad ?k={echoed} of team-7")
    with pytest.raises(RefusedError, match=r"bad \?k=\*\*\* of \*\*\*$"):
        call(reply, api_key_env="KEY", headers={"X-Team": "team-7"})


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (429, {"message": "Check your plan.", "code": "insufficient_quota"}, QuotaError),
        (402, {"message": "Pay first."}, QuotaError),
        (400, {"message": "No room.", "code": "context_length_exceeded"}, TooLongError),
        (500, {"message": "The input exceeds the context length."}, TooLongError),
        (413, {"message": ""}, TooLongError),
    ],
)
def test_a_failure_is_told_by_its_code_too_and_not_retried(status, error, kind):
    with pytest.raises(kind):
        call(httpx.Response(status, json={"error": error}))


@pytest.mark.parametrize(
    ("kept", "header", "expected"),
    [("-----", {}, 2), ("--+--", {}, 4), ("+++++", {}, 0), ("-----", {"connection": "close"}, 0)],
)
def test_a_lost_connection_is_a_sign_unless_it_is_a_habit(kept, header, expected):
    restart_signals = RestartSignals()
    restart_signals.sending()
    for mark in kept:
        restart_signals.received(Exchange(200, header, b"", partial(eq, mark, "+")))
        restart_signals.sending()
    assert restart_signals.count == expected


def test_replies_have_a_size_limit(monkeypatch):
    monkeypatch.setattr("jevify.wire.exchange.MAX_REPLY_BYTES", 100)
    with pytest.raises(ServerError, match="larger than the limit"):
        call(httpx.Response(200, text=" " * 101))


def test_a_slow_server_names_the_setting(cli, probed):
    probed().delay = 0.3
    recipe = Path("jevify.yaml")
    recipe.write_text(recipe.read_text().replace("endpoint:\n", "endpoint:\n  timeout: 0.05\n"))
    assert cli(*WHICH).failed(3, "endpoint.timeout")


@pytest.mark.parametrize(
    ("fault", "code"), [("flaky", 0), ("unasked-stream", 0), ("stream-breaks", 3), ("down", 3)]
)
def test_wide_runs_behave_the_same_through_aiohttp(cli, probed, monkeypatch, fault, code):
    server = probed()
    expected = cli(*WHICH).answer
    recipe = Path("jevify.yaml")
    recipe.write_text(recipe.read_text().replace("endpoint:\n", "endpoint:\n  concurrency: 64\n"))
    monkeypatch.delattr("jevify.wire.connections.HttpxConnections")
    if fault == "down":
        server.stop()
    else:
        server.faults = {fault}
        server.fail_next(429, retry_after=0)
    ran = cli(*WHICH)
    assert ran.failed(code) if code else ran.answer == expected


def test_the_limiter_halves_once_for_one_overload_and_creeps_back():
    async def run():
        limiter = Limiter(16)
        for era in [await limiter.enter() for _ in range(16)]:
            limiter.narrow(era)
            limiter.leave()
        assert limiter.width == 8
        for _ in range(200):
            limiter.widen()
        assert limiter.width == 16

    asyncio.run(run())


class TestRows:
    @pytest.fixture
    def ask(self, cli, probed):
        server = probed()

        def answer_with(*entries, logprobs=None):
            top = [{"token": token, "logprob": value} for token, value in entries]
            logprobs = logprobs or {"content": [top[0] | {"top_logprobs": top}]}
            choice = {"message": {"content": "A"}, "logprobs": logprobs}
            with respx.mock:
                respx.post(f"{server.url}/chat/completions").respond(
                    text=json.dumps({"choices": [choice]})
                )
                return cli(*WHICH)

        return answer_with

    @pytest.mark.parametrize(
        ("entries", "expected"),
        [
            ([("A", 0.5), ("B", 0.4), ("A", 0.1)], 0.6),
            ([("A", 0.6), ("A", 0.6), ("B", 0.4)], 0.6),
            ([("ĠA", 0.3), ("▁B", 0.4), ("A", 0.3)], 0.6),
            ([("A", 0.3), ("Ab", 0.4), ("B", 0.2), ("\ufffd", 0.1)], 0.6),
        ],
    )
    def test_each_token_counts_once_and_only_whole(self, ask, entries, expected):
        answer = ask(*((token, log(p)) for token, p in entries)).answer
        assert answer["probabilities"]["card"] == pytest.approx(expected)

    @pytest.mark.parametrize("floor", [-9999.0, -3.4e38, float("-inf")])
    def test_a_floor_is_about_nothing(self, ask, floor):
        assert ask(("A", -0.001), ("B", floor)).answer["probabilities"]["card fee"] == 0
        assert ask(("x", -0.001), ("A", floor), ("B", floor)).failed(4, "wanted to say 'x'")

    @pytest.mark.parametrize("value", [float("nan"), None, 12.5, -0.1])
    def test_what_is_no_distribution_fails(self, ask, value):
        assert ask(("A", -0.1), ("B", value)).failed(4, "Check")

    def test_the_bound_is_what_unlisted_spellings_could_hold(self, ask):
        answer = ask(("A", log(0.7)), ("x", log(0.2)), ("y", log(0.03))).answer
        # B and " B" hold at most 0.03 each, which is within the 0.07 left over.
        assert answer["x_error_bound"] == pytest.approx(0.06 / 0.76)
        assert answer["x_label_mass"] == pytest.approx(0.7)

    def test_thinking_is_not_an_answer(self, ask):
        assert ask(("<think>", -0.001), ("A", -13.0), ("B", -14.0)).failed(4, "think_tokens")

    def test_an_unknown_shape_is_reported_with_its_keys(self, ask):
        assert ask(logprobs={"odds": [], "ends": []}).failed(4, "odds, ends")
