"""However a request is spoilt, reading it gives an inquiry or a 4xx."""

import copy
import json
from random import Random

import pytest

from jevify.serve import bodies, decisions, system_one
from jevify.serve.problems import Problem
from tests.serve.served import WET, asset, body, colour_question, data_url

ODD_VALUES = [None, True, 0, "", " ", "pic", "data:image/", [], [[]], {}, {"type": []}, {"url": 1}]
IMAGE = {"type": "input_image", "image_url": data_url("red")}
SYSTEM_ONE = body(
    state=["pic", IMAGE],
    assets={"pic": asset("red")},
    images=[{"url": data_url("red")}],
    questions={
        "a": WET | {"criteria": {"true": "x"}},
        "b": colour_question(),
        "c": {"type": "score", "criteria": ["x", "y"]},
    },
)
DECISIONS = {
    "input": [
        {"type": "message", "role": "user", "content": [IMAGE, {"type": "input_json", "data": 1}]},
        {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "x"},
    ],
    "questions": [
        {"type": "choice", "instructions": "x", "choices": [{"value": True}, {"value": "b"}]},
        {"type": "score", "instructions": "x", "levels": [{"label": "a"}, {"label": "b"}]},
    ],
}


def mutations(value):
    yield from ODD_VALUES
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            for changed in mutations(value[key]):
                whole = copy.copy(value)
                whole[key] = changed
                yield whole
            whole = copy.copy(value)
            del whole[key]
            yield whole


def status(read, content, content_type=""):
    try:
        read(bodies.parse(content, content_type))
    except Problem as problem:
        return problem.status
    return 200


@pytest.mark.parametrize(
    ("read", "request_"), [(system_one.read, SYSTEM_ONE), (decisions.read, DECISIONS)]
)
def test_json(read, request_):
    assert {status(read, json.dumps(one).encode()) for one in mutations(request_)} == {200, 422}


def test_multipart():
    head = (
        'multipart/form-data; boundary="x"\n--x\r\nContent-Disposition: a; name="request"\r\n\r\n'
    )
    whole, random = f"{head}{json.dumps(body())}\r\n--x--\r\n", Random(0)
    statuses = set()
    for _ in range(500):
        at = random.randrange(len(head))
        spoilt = (
            whole[:at] + random.choice(["", ";", '"', "*", "*0*", "=", "\xff"]) + whole[at + 1 :]
        )
        content_type, _, content = spoilt.partition("\n")
        statuses.add(status(system_one.read, content.encode("latin-1"), content_type))
    assert statuses == {200, 422}
