"""One test for each check that no fault of the fake reaches alone. Its replies are altered here."""

from pathlib import Path

import pytest

from jevify.fake import ToyModel
from jevify.wire.http import Http

ASK = ("ask", "Is it?", "--json")


@pytest.fixture
def tamper(monkeypatch):
    """Change each request before it is sent, or each reply before it is read."""
    call = Http.call

    def install(request=lambda body: None, reply=lambda body: None):
        async def altered(self, route, body=None):
            if route.endswith("completions"):
                request(body)
            answer = await call(self, route, body)
            if route.endswith("completions"):
                reply(answer)
            return answer

        monkeypatch.setattr(Http, "call", altered)

    return install


def rows(reply):
    return reply["choices"][0]["prompt_logprobs"]


@pytest.mark.parametrize("dialect", ["tensorfold", "colibri"])
def test_rows_must_agree_with_usage(cli, probed, tamper, dialect):
    probed(dialect)
    tamper(reply=lambda r: r["usage"].update(prompt_tokens=r["usage"]["prompt_tokens"] + 5))
    assert cli(*ASK).failed(4, "rows for a prompt of")


@pytest.mark.parametrize(
    "change", [lambda rows: rows.__setitem__(1, None), lambda rows: rows.insert(1, None)]
)
def test_no_row_may_be_empty(cli, probed, tamper, change):
    probed("tensorfold")
    tamper(reply=lambda reply: change(rows(reply)))
    assert cli(*ASK).failed(4, "rows for a prompt of")


def test_the_ids_asked_for_must_come_back(cli, probed, tamper):
    probed("vllm")
    tamper(request=lambda body: body.update(logprob_token_ids=body["logprob_token_ids"][:2]))
    assert cli(*ASK).failed(4, "did not come back")


def test_the_reply_must_name_the_model_that_was_probed(cli, probed):
    probed("llama-server").model = ToyModel(name="other")
    assert cli(*ASK).failed(4, "comes from 'other'", "re-run the probe")


def test_a_cut_prompt_on_a_reply_rung(cli, probed):
    probed("ollama")
    assert cli(*ASK, "--state", "bread " * 3000).failed(4, "cut the prompt to 2048")


def test_images_must_follow_the_picture(cli, probed):
    assert probed(faults=["drops-images"]).record_made["images"] is False


def test_a_second_image_must_be_seen(cli, probed, tamper, solid):
    def keep_one_image(body):
        content = body.get("messages", [{}])[0].get("content")
        if isinstance(content, list):
            pictures = [part for part in content if "text" not in part]
            content[:] = [part for part in content if part not in pictures[1:]]

    tamper(request=keep_one_image)
    probed(model=ToyModel())
    assert cli(*ASK, "-i", solid("red"), "-i", solid("blue")).failed(2, "silently drops 1")


def test_canaries_tell_other_weights(cli, probed):
    probed().model = ToyModel(seed=1)
    assert cli("probe", "--check").failed(4, "Other weights")


def test_packed_rows_must_hold_the_placeholders(cli, probed, tamper):
    def swallow_a_reply(body):
        body["messages"][1]["content"] = "?"

    probed("tensorfold")
    tamper(request=swallow_a_reply)
    Path("q.yaml").write_text("a: {type: noul, instructions: A}\nb: {type: noul, instructions: B}")
    assert cli("ask", "--questions", "q.yaml", "--pack", "--no-check").failed(
        4, "cannot be told apart"
    )
