"""Pictures as options on SmolVLM, against the same messages run directly in transformers."""

import pytest
from PIL import Image

from tests.live.models import VISION, gguf, require_by_hub_name, weights

pytestmark = [pytest.mark.live, pytest.mark.xdist_group("weights")]

QUESTION = "Which of these two pictures is blue?"
COLOURS = ("red", "blue")
TILE = "<image>" * 64
AROUND = "<fake_token_around_image>"


def plain_pass(prefill, *, as_llama_cpp=False):
    """The options' probabilities. llama.cpp shows each picture as a tile and then as a whole."""
    folder = weights(VISION)
    import torch
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(folder)
    processor.image_processor.do_image_splitting = False
    processor.image_processor.size = {"longest_edge": 512}
    model = transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype="float32")
    texts = [f"{QUESTION}\nA. ", "\nB. ", "\nAnswer with the letter."]
    first, second, last = ({"type": "text", "text": text} for text in texts)
    content = [first, {"type": "image"}, second, {"type": "image"}, last]
    text = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True
    )
    # llama-server writes a prefill straight after `Assistant:`, without the template's space.
    text += prefill if as_llama_cpp else f" {prefill}"
    inputs = processor(
        text=text,
        images=[Image.new("RGB", (256, 256), colour) for colour in COLOURS],
        return_tensors="pt",
    )
    if as_llama_cpp:
        twice = f"{AROUND}<row_1_col_1>{TILE}\n\n{AROUND}<global-img>{TILE}{AROUND}"
        pixels = inputs["pixel_values"].repeat_interleave(2, dim=1)
        inputs = processor.tokenizer(text.replace("<image>", twice), return_tensors="pt")
        inputs["pixel_values"] = pixels
    with torch.no_grad():
        row = model(**inputs).logits[0, -1].softmax(-1)
    masses = [
        row[processor.tokenizer.convert_tokens_to_ids([x, f"Ġ{x}"])].sum().item() for x in "AB"
    ]
    return [mass / sum(masses) for mass in masses]


def asked(cli, solid, *flags):
    options = [word for colour in COLOURS for word in ("--option-image", solid(colour))]
    return list(cli("ask", QUESTION, *options, *flags, "--json").answer["probabilities"].values())


def test_the_embedded_engine(cli, solid):
    require_by_hub_name(VISION)
    found = asked(cli, solid, "-r", "local", "--no-check")
    assert found == pytest.approx(plain_pass("Answer:"), abs=1e-4)


@pytest.mark.nightly
def test_llama_server(cli, llama_server, solid):
    model = gguf(VISION)
    files = ("-m", model, "--mmproj", model.with_name(f"mmproj-{model.name}"))
    record = cli("probe", llama_server("-np", 1, *files), "--json").json()
    assert (record["images"], record["images_in_place"]) == (True, True)
    expected = plain_pass(record["prefill"], as_llama_cpp=True)
    assert asked(cli, solid, "--no-check") == pytest.approx(expected, abs=0.01)
    options = ("-o", "red", "-o", "blue", "-o", "green", "-i", solid("green"), "--json")
    assert cli("ask", "What is the dominant colour?", *options).answer["choice"] == "green"
