"""Real weights behind the dialects."""

import base64
import io
import math

import httpx
import pytest
from PIL import Image

from jevify.fake import FakeServer, TransformersModel
from tests.live.models import TEXT, VISION, weights

pytestmark = pytest.mark.live


def post(server, route, **body):
    body = {"model": server.model_name, "max_tokens": 1, "temperature": 0, **body}
    reply = httpx.post(server.url + route, json=body, timeout=300, trust_env=False)
    assert reply.status_code == 200, reply.text
    return reply.json()["choices"][0]


def test_text_model_gives_the_values_recorded_from_vllm():
    with FakeServer("vllm", model=TransformersModel(weights(TEXT))) as server:
        text = "The capital of France is"
        generated = post(server, "/completions", prompt=text, logprobs=1, max_tokens=2)
        echoed = post(server, "/completions", prompt=f"{text} Paris", logprobs=1, echo=True)
        again = post(server, "/completions", prompt=text, logprobs=1, max_tokens=2)
    assert generated["text"] == " Paris."
    for reply in (generated, echoed, again):
        values = reply["logprobs"]["token_logprobs"][-2:]
        assert values == pytest.approx([-0.7565, -0.62], abs=0.01)


@pytest.mark.nightly
def test_vision_model_behind_tensorfold():
    def rows(colour):
        data = io.BytesIO()
        Image.new("RGB", (32, 32), colour).save(data, "PNG")
        url = f"data:image/png;base64,{base64.b64encode(data.getvalue()).decode()}"
        content = [
            {"type": "image_url", "image_url": {"url": url}},
            {"type": "text", "text": "What color is this image? Answer with one word."},
        ]
        messages = [{"role": "user", "content": content}, {"role": "assistant", "content": "Red"}]
        return post(server, "/completions", messages=messages, prompt_logprobs=5)["prompt_logprobs"]

    def chances(row):
        return {entry["decoded_token"]: math.exp(entry["logprob"]) for entry in row.values()}

    model = TransformersModel(weights(VISION))
    with FakeServer("tensorfold", model=model) as server:
        assert chances(rows("red")[-6])[" Red"] > 0.9
        assert chances(rows("blue")[-6])[" Blue"] > 0.9
        model.template = model.template.replace("'Assistant:'", "'Assistant: Well,'")
        assert chances(rows("red")[-8])[" Red"] > 0.9
