"""The embedded engine against plain forward passes, and messages mode on real weights."""

import json
from pathlib import Path

import pytest
from PIL import Image

import jevify
from jevify.fake import TransformersModel
from tests.live.models import TEXT, VISION, require_by_hub_name, weights

pytestmark = [pytest.mark.live, pytest.mark.xdist_group("weights")]

COLOURS = ("red", "blue", "green")
QUESTION = "What is the dominant colour?"
ASK = ("ask", QUESTION, *(f"--option={colour}" for colour in COLOURS), "--json")


@pytest.fixture(scope="module")
def forward_pass():
    """For each solid image, the colours' probabilities, computed with transformers alone."""
    folder = weights(VISION)
    import torch
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(folder)
    processor.image_processor.do_image_splitting = False
    processor.image_processor.size = {"longest_edge": 512}
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype="float32")
    text = (
        f"<|im_start|>User:<image>{QUESTION}\nOptions: red, blue, green\n"
        "Answer with one option.<end_of_utterance>\nAssistant: Answer:"
    )
    found = {}
    for shown in COLOURS:
        inputs = processor(
            text=text, images=[Image.new("RGB", (256, 256), shown)], return_tensors="pt"
        )
        with torch.no_grad():
            row = model(**inputs).logits[0, -1].softmax(-1)
        masses = {}
        for colour in COLOURS:
            forms = [
                space + case(colour) for space in ("", " ") for case in (str, str.title, str.upper)
            ]
            tokens = processor.tokenizer(forms, add_special_tokens=False).input_ids
            masses[colour] = sum(row[ids[0]].item() for ids in tokens if len(ids) == 1)
        found[shown] = {colour: mass / sum(masses.values()) for colour, mass in masses.items()}
    return found


@pytest.mark.nightly
def test_the_shipped_record_still_holds(cli):
    require_by_hub_name(VISION)
    assert cli("probe", "-r", "local", "--check", "--json").json()["images"] is True


def test_the_embedded_engine_matches_a_plain_pass(cli, solid, forward_pass):
    require_by_hub_name(VISION)
    answer = cli(*ASK, "-r", "local", "-i", solid("red")).answer
    assert answer["probabilities"] == pytest.approx(forward_pass["red"], abs=1e-4)
    with jevify.Client("local") as client:
        # The second question reads on from the image that the first one left in the cache.
        asked = {
            "first": jevify.Question.noul("Dark?"),
            "it": jevify.Question.choice(QUESTION, COLOURS),
        }
        for colour in ("blue", "green"):
            answer = client.ask(asked, images=[solid(colour)])["it"]
            assert answer.choice == colour
            assert answer.probabilities == pytest.approx(forward_pass[colour], abs=1e-4)


def test_messages_mode_on_real_weights(cli, probed, solid, forward_pass):
    server = probed("tensorfold", model=TransformersModel(weights(VISION)))
    assert server.record_made["prompt_rows_after_answer"] == 5
    for colour in COLOURS:
        ran = cli(*ASK, "-i", solid(colour))
        assert (ran.answer["choice"], ran.json()["usage"]["x_requests"]) == (colour, 1)
        assert ran.answer["probabilities"] == pytest.approx(forward_pass[colour], abs=0.01)
    server.model.template = server.model.template.replace(
        "<end_of_utterance>\n", "<end_of_utterance>"
    )
    assert cli(*ASK).failed(4, "re-run the probe")


def test_cloze_on_shared_prefixes_matches_plain_passes(cli, plain_pass):
    folder = weights(TEXT)
    options = ["boil it in a pot", "hold it at 5° for a “while”", "no"]
    items = [
        {"question": f"How do I {deed} an egg?", "options": options} for deed in ("cook", "keep")
    ]
    Path("s.json").write_text(json.dumps(items))
    record = cli("probe", f"local:{folder}", "--mode", "raw", "--json").json()
    assert record["rungs"]["local_logits"]["shares_prefix"] is True
    template = ("--template", r"Question: {question}\nAnswer:")
    assert cli("eval", "s.json", "--out", "run", "--method", "cloze", *template).code == 0
    for item, line in zip(items, Path("run/results.jsonl").read_text().splitlines(), strict=True):
        expected = [plain_pass(f"Question: {item['question']}\nAnswer:", f" {o}") for o in options]
        assert json.loads(line)["logprobs"] == pytest.approx(expected, abs=1e-3)


def test_the_recipe_sets_the_device_and_the_precision(cli):
    def probe(**settings):
        endpoint = {"url": "local:", "model": str(weights(TEXT))} | settings
        recipe = {"endpoint": endpoint, "prompt": {"mode": "raw"}}
        Path("jevify.yaml").write_text(json.dumps(recipe))
        return cli("probe", "--json")

    assert probe(device="cuda:99").failed(2, "endpoint.device is 'cuda:99'")
    ran = probe(device="cpu", dtype="bfloat16")
    assert "The model runs on cpu, in bfloat16." in ran.err
    assert (ran.json()["device"], ran.json()["dtype"]) == ("cpu", "bfloat16")
    assert cli("ask", "Is water wet?", "--json").answer["x_noise"] > 0


def test_an_encoder_decoder_model_is_named_as_such(cli):
    transformers = pytest.importorskip("transformers")
    transformers.T5Config().save_pretrained("t5")
    assert cli("probe", "local:t5").failed(2, "encoder-decoder", "decoder-only")
