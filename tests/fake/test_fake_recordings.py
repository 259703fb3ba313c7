"""The dialects answer recorded requests with the real servers' statuses and shapes."""

import json
from pathlib import Path

import httpx
import pytest

from jevify.fake import DIALECTS, FakeServer, ToyModel

RECORDINGS = [
    path
    for path in sorted((Path(__file__).parents[1] / "recordings").glob("*/*.json"))
    if path.parent.name in DIALECTS
]
# What a client reads. The fake may leave out other keys, but it invents none.
NEEDED = {
    *("choices", "index", "message", "content", "text", "finish_reason", "usage", "prompt_tokens"),
    *("logprobs", "top_logprobs", "token", "logprob", "bytes", "tokens", "token_logprobs"),
    *("text_offset", "prompt_logprobs", "rank", "decoded_token", "error", "type", "code", "param"),
    *("data", "id", "owned_by", "prompt", "completion_probabilities", "prob", "top_probs"),
}


def differences(real, fake, path=""):
    if isinstance(real, dict) and isinstance(fake, dict):
        yield from _key_differences(real, fake, path)
    elif isinstance(real, list) and isinstance(fake, list):
        if bool(real) != bool(fake):
            yield f"{path}: {len(fake)} items for {len(real)}"
        for at in (0, -1) if real and fake else ():
            yield from differences(real[at], fake[at], f"{path}[{at}]")
    # The text model was recorded without vLLM's switch for cache counts.
    elif type(real) is not type(fake) and not path.endswith("prompt_tokens_details"):
        yield f"{path}: {fake!r} for {real!r}"


def _key_differences(real, fake, path):
    if path.endswith(("prompt_logprobs[-1]", "top_logprobs[0]", "top_logprobs[-1]")) and (
        "logprob" not in real and "prob" not in real
    ):
        # These keys are token ids or texts, which differ between models.
        yield from differences(list(real.values()), list(fake.values()), f"{path}.*")
        return
    yield from (f"{path}.{key} is invented" for key in fake.keys() - real.keys())
    yield from (f"{path}.{key} is missing" for key in (real.keys() - fake.keys()) & NEEDED)
    for key in real.keys() & fake.keys():
        yield from differences(real[key], fake[key], f"{path}.{key}")


def events(stream):
    lines = [line.removeprefix("data: ") for line in stream.splitlines() if line]
    assert lines.pop() == "[DONE]"
    return [json.loads(line) for line in lines]


def stream_rows(stream):
    choices = [choice for event in events(stream) for choice in event.get("choices", [])]
    return [choice["logprobs"] for choice in choices if choice.get("logprobs")]


def replayable(request, name):
    """The recorded request, with what was cut from the file, and ids in the toy's range."""
    if name == "chat_context_overflow":
        # Ollama's model ended its turn at once, so its recording has no rows to compare.
        long = {"messages": [{"role": "user", "content": "word " * 33_000}]}
        return request | long | {"logprobs": False, "top_logprobs": None}
    if name == "chat_logprob_token_ids_200":
        return request | {"logprob_token_ids": list(range(200))}
    if name == "chat_post_sampling":
        # With the recorded seed, the toy ends its turn at once.
        return request | {"seed": 2}
    if name == "chat_logprob_token_ids":
        return request | {"logprob_token_ids": [81, 82, 83]}
    if name == "completions_token_ids":
        return request | {"prompt": [token % 1000 for token in request["prompt"]]}
    return request


@pytest.fixture(scope="module")
def client():
    with httpx.Client(trust_env=False) as client:
        yield client


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_reply_matches_recording(client, path):
    recording = json.loads(path.read_text(encoding="utf-8"))
    method, route = recording["route"].split()
    sees = path.stem.startswith("vision")
    name = "smolvlm" if sees else "smollm2"
    model = ToyModel(
        name=recording["model"] if "colibri" in str(path.parent.name) else name, vision=sees
    )
    with FakeServer(path.parent.name, model=model) as server:
        request = replayable(recording["request"], path.stem)
        reply = client.request(method, server.url.removesuffix("/v1") + route, json=request)

    real = recording["response"]
    assert reply.status_code == recording["status"]
    if not isinstance(real, str):
        assert list(differences(real, reply.json())) == []
    elif real.startswith("data: "):
        assert list(differences(stream_rows(real), stream_rows(reply.text))) == []
        assert ("error" in events(real)[0]) == ("error" in events(reply.text)[0])
    else:
        assert reply.text == real
