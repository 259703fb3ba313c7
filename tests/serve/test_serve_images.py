import json

import PIL.Image
import pytest

from jevify.core.images import load_image
from jevify.serve import admission
from jevify.serve.bodies import split_parts
from jevify.serve.problems import Problem
from tests.serve.served import (
    WET,
    asset,
    body,
    colour_question,
    data_url,
    encoded,
    png,
    prompts,
)

pytestmark = pytest.mark.slow

QUESTIONS = {"colour": colour_question()}
BLUE = data_url("blue")


def message(part):
    return [{"role": "user", "content": [part]}]


def multipart(server, files, **fields):
    request = ("request", (None, json.dumps(body(**fields)), "application/json"))
    return server.http.post("/v1/systemone", files=[request, *files])


@pytest.mark.parametrize(
    "fields",
    [
        {"state": {"photo": "pic-1"}, "assets": {"pic-1": asset("blue")}},
        {"state": {"type": "image", "image": "pic-1"}, "assets": {"pic-1": asset("blue")}},
        {"images": [BLUE]},
        {"images": [encoded("blue")]},
        {"images": [{"url": BLUE, "detail": "low"}]},
        {"state": message({"type": "image_url", "image_url": {"url": BLUE}})},
        {"state": {"messages": message({"type": "image", "image": BLUE})}},
        {"state": message({"type": "image", "source": {"data": encoded("blue")}})},
        {"state": {"screenshot": BLUE}},
        {"state": {"image": encoded("blue")}},
    ],
)
def test_each_form_reaches_the_model(open_server, upstream, fields):
    reply = open_server.ask(questions=QUESTIONS, **fields).json()
    assert reply["answers"]["colour"]["choice"] == "blue"
    text, images = prompts(upstream)[0]
    assert images == [BLUE]
    assert "pic-1" not in text
    assert "iVBOR" not in text


@pytest.mark.parametrize("assets", [{"boiler": {"type": "image", "part": "asset-0"}}, None])
def test_multipart(open_server, upstream, assets):
    response = multipart(open_server, [("asset-0", png("blue"))], assets=assets)
    assert response.status_code == 200
    assert prompts(upstream)[0][1] == [BLUE]


def test_images_are_numbered_by_first_mention(open_server, upstream):
    assets = {"pic-1": asset("red"), "pic-10": asset("blue")}
    open_server.ask(state="pic-10, pic-1 and pic-10", assets=assets).raise_for_status()
    text, images = prompts(upstream)[0]
    assert text.startswith("[image 1], [image 2] and [image 1]\n")
    assert images == [BLUE, data_url("red")]


def test_a_question_sees_no_other_questions_image(open_server):
    questions = {
        "first": colour_question("What is the dominant colour of pic-a?"),
        "wet": WET,
        "second": colour_question("What is the dominant colour of pic-b?"),
    }
    assets = {"pic-a": asset("red"), "pic-b": asset("green")}
    answers = open_server.ask(questions=questions, assets=assets).json()["answers"]
    assert list(answers) == list(questions)
    assert (answers["first"]["choice"], answers["second"]["choice"]) == ("red", "green")
    assert answers["wet"] == open_server.ask().json()["answers"]["wet"]


def test_a_placeholder_as_an_option_comes_back_unchanged(open_server, upstream):
    questions = {
        "pick": {"type": "choice", "criteria": {"pic-a": None, "nothing": None}},
        "rate": {"type": "score", "criteria": ["like pic-a", "better"]},
    }
    answers = open_server.ask(questions=questions, assets={"pic-a": asset("red")}).json()["answers"]
    assert list(answers["pick"]["probabilities"]) == ["pic-a", "nothing"]
    assert answers["rate"]["legend"]["0"] == "like pic-a"
    assert "pic-a" not in str(prompts(upstream))


def test_a_caption_beside_an_image_is_kept(open_server, upstream):
    open_server.ask(state={"type": "image", "url": BLUE, "caption": "Flat 4B"}).raise_for_status()
    assert prompts(upstream)[0][0].startswith('{"image": "[image 1]", "caption": "Flat 4B"}')


@pytest.mark.parametrize(
    "fields",
    [
        {"images": ["bm90IGFuIGltYWdl"]},
        {"images": [BLUE[:-30]]},
        {"images": [""]},
        {"images": [None]},
        {"images": BLUE},
        {"images": [BLUE] * 17},
        {"image": BLUE},
        {"questions": {"wet": WET | {"images": [BLUE]}}},
        {"assets": {"never-mentioned": asset("red")}},
        {"assets": {"": asset("red")}},
        {"assets": {"boiler": {"type": "image", "part": "asset-0"}}},
        {"assets": {"boiler": asset("red") | {"type": "video"}}},
        {"state": message({"type": "image_url"})},
        {"state": message({"type": "input_audio", "input_audio": {}})},
    ],
)
def test_an_unusable_image_is_refused(open_server, upstream, fields):
    assert open_server.ask(**fields).status_code == 422
    assert not upstream.requests


def test_no_path_is_read_and_no_url_is_fetched(open_server, upstream, tmp_path):
    path = tmp_path / "red.png"
    path.write_bytes(png("red"))
    for source in (str(path), path.as_uri(), f"{upstream.url}/models"):
        for fields in (
            {"images": [source]},
            {"state": message({"type": "image_url", "image_url": {"url": source}})},
        ):
            assert "must be inline" in open_server.ask(**fields).json()["detail"][0]["msg"]
    assert not upstream.requests


def test_broken_multipart(open_server, upstream):
    kind = {"content-type": "multipart/form-data; boundary=x"}
    part = f'--x\r\nContent-Disposition: form-data; name="request"\r\n\r\n{json.dumps(body())}\r\n'
    cut = part + '--x\r\nContent-Disposition: form-data; name="asset-0"\r\n\r\nPNG'
    for response in (
        open_server.send(cut, kind),
        open_server.send("rubbish", kind),
        open_server.send(part, {"content-type": "multipart/form-data"}),
        open_server.http.post("/v1/systemone", files={"asset-0": png("red")}),
        multipart(open_server, [("same", png("red")), ("same", png("blue"))]),
        multipart(open_server, [(f"part-{at}", png("red")) for at in range(17)]),
    ):
        assert response.status_code == 422
    assert not upstream.requests


def converted(colour):
    return load_image(PIL.Image.new("RGBA", (32, 32), colour))


def test_converted_images_count_against_the_queue_while_they_exist():
    queue = admission.Admission(9, most_bytes=len(converted("red").data))
    with queue.place():
        converted("red")
        converted("red")
        load_image(png("blue"))
        with pytest.raises(Problem, match="queue is full"), queue.place():
            converted("red")
    with queue.place():
        converted("red")


def test_images_that_grow_too_large_for_any_queue_are_the_callers_error(monkeypatch):
    monkeypatch.setattr(admission, "MAX_CONVERTED_BYTES", len(converted("red").data))
    with admission.Admission(9).place(), pytest.raises(Problem) as caught:
        list(map(converted, ["red", "red"]))
    assert caught.value.status == 413


def test_a_large_part_needs_no_file_name_and_headers_have_any_case():
    data = bytes(range(256)) * 8192
    content = b'--x\r\ncontent-disposition: form-data; name="a"\r\n\r\n%b\r\n--x--\r\n' % data
    assert split_parts(content, "multipart/mixed; boundary=x") == {"a": data}
