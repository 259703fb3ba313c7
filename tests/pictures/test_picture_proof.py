"""The probe finds what a server does with pictures, and nothing more than that is asked of it."""

import json
import re
from pathlib import Path

import pytest

from jevify.fake import ToyModel
from tests.pictures.showing import prompts, save, suite


def asking(count, placed):
    flags = [word for path in save(*["blue"] * count) for word in ("-i", path)]
    return "ask", "Is <image 1> dark?" if placed else "Is it dark?", "--state", "Look.", *flags


def as_released():
    """The recipe as a probe wrote it that knew nothing of places and caps."""
    text = Path("jevify.yaml").read_text()
    names = "images_in_place|images_read|max_images"
    Path("jevify.yaml").write_text(re.sub(rf"(\n +|, )({names}): \w+", "", text))


@pytest.mark.parametrize(
    ("dialect", "faults", "in_place", "cap"),
    [
        ("openai", [], True, None),
        ("tensorfold", [], True, 4),
        ("vllm", ["images-first"], False, None),
        ("vllm", ["images-first", "noise"], False, None),
        ("tensorfold", ["images-first"], False, 4),
        ("llama-server", ["last-image-only"], True, 1),
        ("openai", ["cap-3-images-refused"], True, 3),
    ],
)
def test_the_record_says_what_the_server_does(probed, dialect, faults, in_place, cap):
    record = probed(dialect, **{"faults": faults} if faults else {}).record_made
    assert (record["images_in_place"], record.get("max_images")) == (in_place, cap)


def test_a_noisy_cache_does_not_pass_for_a_picture_that_keeps_its_place(cli, start):
    server = start("llama-server", faults=["images-first", "cache-noise"])
    # At this length of prompt, the toy's cache moves a logprob by over two nats.
    Path("jevify.yaml").write_text(
        f"version: 1\nendpoint:\n  url: {server.url}\nprompt:\n  system: Be very brief.\n"
    )
    assert cli("probe", "--json").json()["images_in_place"] is False


@pytest.mark.parametrize(
    ("faults", "label_mass", "in_place"), [(["images-first"], 0.12, False), ([], 0.98, True)]
)
def test_sampling_proves_a_place_only_beyond_chance(cli, start, faults, label_mass, in_place):
    server = start("vllm", faults=["null-logprobs", *faults], model=ToyModel(label_mass=label_mass))
    record = cli("probe", server.url, "--rung", "sampled", "--allow-estimate", "--json").json()
    assert record["images_in_place"] is in_place


@pytest.mark.parametrize("fault", ["cache-noise", "null-logprobs"])
@pytest.mark.parametrize(("drops", "sees"), [([], True), (["drops-images"], False)])
def test_noise_does_not_pass_for_a_picture_that_a_guard_read(cli, start, fault, drops, sees):
    turn = {"role": "user", "content": "{text}\nAnswer yes or no."}
    prompt = {"messages": [turn], "answers": {"unsafe": ["yes"], "safe": ["no"]}}
    Path("guard.yaml").write_text(json.dumps(prompt))
    url = start(faults=[fault, *drops]).url
    record = cli("probe", url, "--prompt", "guard.yaml", "--allow-estimate", "--json").json()
    assert record["images"] is sees


@pytest.mark.parametrize(
    ("fault", "count", "placed", "words"),
    [
        ("images-first", 1, True, "moves each picture to the start"),
        ("last-image-only", 2, False, "it silently drops 1"),
        ("cap-3-images-refused", 4, False, "it refuses 4 pictures (At most 3"),
    ],
)
def test_more_than_the_server_can_do_is_refused(cli, probed, fault, count, placed, words):
    server = probed(faults=[fault])
    assert cli(*asking(count, placed)).failed(2, words)
    assert not server.requests
    cli(*asking(max(count - 1, 1), placed=False)).failed(0)


def test_a_job_names_the_item_that_needs_too_much(cli, probed):
    server, few, many = probed("tensorfold"), save("red"), save(*["red"] * 5)
    file = suite({"id": "few", "images": few}, {"id": "many", "images": many})
    for job, out in [("eval", "run"), ("label", "out.jsonl")]:
        assert cli(job, file, "--question", "Is it red?", "--out", out).failed(
            2, "'many'", "only 4"
        )
    assert not server.requests


@pytest.mark.parametrize(
    ("fault", "words"),
    [(None, None), ("images-first", "moves each picture"), ("last-image-only", "silently drops")],
)
def test_an_older_recipe_is_proven_on_first_need(cli, probed, fault, words):
    server = probed()
    as_released()
    server.faults = [fault] if fault else []
    ran = cli(*asking(3, placed=True))
    assert ran.failed(2, words) if fault else ran.failed(0)
    assert prompts(server, "Which option is the blue picture?")
    assert bool(prompts(server, "dark")) == (fault is None)


def test_a_check_and_another_address_prove_the_places_again(cli, probed, start):
    server, other = probed(), start("openai", faults=["images-first"])
    assert cli(*asking(1, placed=True), "--url", other.url).failed(2, "moves each picture")
    cli("probe", "--check").failed(0)
    server.faults = ["images-first"]
    assert cli("probe", "--check").failed(4, "no longer keeps its place", "re-run the probe")


def test_the_native_rung_takes_no_picture_in_its_text(cli, probed):
    server = probed("openai", "--rung", "native", model=ToyModel(name="luna"))
    assert cli(*asking(1, placed=True)).failed(2, "the server words the prompt")
    assert not server.requests


def test_a_first_proof_is_traced_and_is_no_part_of_the_answers_cost(cli, probed):
    probed("tensorfold")
    as_released()
    reply = cli(*asking(1, placed=True), "--json", "--trace", "trace").json()
    assert reply["usage"]["x_requests"] == 1
    assert Path("trace").read_text().count("proof of the pictures") == 3
