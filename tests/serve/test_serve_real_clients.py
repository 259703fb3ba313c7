"""The contract's own test suite and the two vendors' SDKs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import jevify
from jevify.fake import FakeServer
from tests.serve.served import COLOUR, KEY, STATE, data_url, png, prompts, serving

pytestmark = pytest.mark.live


@pytest.mark.parametrize(("has_key", "shoulds"), [(False, 12), (True, 14)])
def test_jevcompat(tmp_path, has_key, shoulds):
    recipe, report = tmp_path / "jevify.yaml", tmp_path / "report.json"
    # Beyond 26 options a label takes two of the toy's tokens, and vLLM can read behind the first.
    with FakeServer() as fake:
        jevify.probe(fake.url, recipe=recipe)
        with serving(recipe, tmp_path, *["--api-key-env", "SERVE_KEY"] * has_key) as server:
            command = [Path(sys.executable).with_name("jevcompat"), "test", server.url]
            command += ["--json", report, *["--key-env", "SERVE_KEY"] * has_key]
            subprocess.run(command, env=os.environ | {"SERVE_KEY": KEY}, check=True)
    summary = json.loads(report.read_text())["summary"]
    assert (summary["MUST"]["passed"], summary["MUST"]["failed"]) == (32, 0)
    assert (summary["SHOULD"]["passed"], summary["SHOULD"]["failed"]) == (shoulds, 0)


def test_the_typesafe_sdk(keyed_server, upstream):
    import typesafe_sdk as sdk

    with sdk.TypeSafeClient(base_url=keyed_server.url, api_key=KEY) as client:
        assert [model.name for model in client.models.list().models] == ["toy"]

        reply = client.system_one(
            state=STATE * 40, questions={"wet": sdk.Noul(instructions="Is water escaping?")}
        )
        assert reply.raw_http_response.request.headers["content-encoding"] == "zstd"
        assert 0 < reply.nouls["wet"].noul < 1
        assert reply.request_id.startswith("req_")

        colour = sdk.Choice(instructions=COLOUR, criteria={"red": None, "blue": None})
        state = {"photo": sdk.Image(png("blue")), "note": STATE * 40}
        reply = client.system_one(state=state, questions={"colour": colour})
        assert reply.raw_http_response.request.headers["content-type"].startswith("multipart/")
        assert reply.choices["colour"].choice == "blue"
        assert "<image:" not in str(prompts(upstream))


def test_the_openai_sdk(keyed_server):
    import openai

    image = {"type": "input_image", "image_url": data_url("blue")}
    given = [{"role": "user", "content": [image]}]
    questions = [
        {"type": "predicate", "name": "wet", "instructions": "Water is escaping."},
        {
            "type": "choice",
            "instructions": COLOUR,
            "choices": [{"value": "red"}, {"value": "blue"}],
        },
        {"type": "score", "instructions": "How soon?", "levels": [{"label": "a"}, {"label": "b"}]},
    ]
    with openai.OpenAI(base_url=f"{keyed_server.url}/v1", api_key=KEY) as client:
        decision = client.decisions.create(model="any", input=given, questions=questions)
        # The SDK builds its models without checking them.
        type(decision).model_validate(decision.to_dict())
        assert decision.answers[1].choice == "blue"
        assert decision._request_id.startswith("req_")
        assert [model.id for model in client.models.list()] == ["toy"]
        with pytest.raises(openai.BadRequestError, match="at least one question"):
            client.decisions.create(model="any", input=given, questions=[])
