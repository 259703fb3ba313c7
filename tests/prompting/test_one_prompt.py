"""The prompt is a function of the question and the recipe."""

import pytest
import respx

from jevify.fake import ToyModel
from jevify.prompting.markers import as_plain_text, unknown_markers
from jevify.wire.replies import parse_template_texts

MIXTURES = ["a compound", "an element", "a mixture", "a solution"]
MARKERS = """
<|im_end|> <|eot_id|> <｜User｜> <｜end▁of▁sentence｜> <|turn> <turn|> <s> </s> <bos> <eos>
<start_of_turn> <end_of_turn> <start_of_image> <image> <image_soft_token> <unused0> <think> </think>
<tool_call> </tool_call> <tool_response> <arg_key> <seed:bos> </seed:think> <minimax:tool_call>
<extra_id_1> <SPECIAL_10> <beginning_of_sentence> <<SYS>> <</SYS>> [INST] [/INST] [SYSTEM_PROMPT]
[/SYSTEM_PROMPT] [TOOL_CALLS] [AVAILABLE_TOOLS] [THINK] [IMG] [gMASK] [sMASK] [|user|] ]~b] [e~[
]~!b[ ◁think▷ <sop> <pad>
""".split()  # noqa: SIM905


def ask(cli, options, *flags):
    return cli(
        "ask",
        "Air is?",
        *(w for option in options for w in ("-o", option)),
        *flags,
        "--json",
        "--no-check",
    )


def user_texts(server):
    return {r.body["messages"][0]["content"] for r in server.requests if "messages" in r.body}


@pytest.mark.parametrize("dialect", ["openai", "vllm", "llama-server", "tensorfold"])
@pytest.mark.parametrize(
    ("options", "labels", "text"),
    [
        (
            MIXTURES,
            "letters",
            "A. a compound\nB. an element\nC. a mixture\nD. a solution\nAnswer with the letter.",
        ),
        (["gas", "vapour"], "words", "Options: gas, vapour\nAnswer with one option."),
    ],
)
def test_every_server_is_asked_the_same(cli, probed, dialect, options, labels, text):
    server = probed(dialect)
    answer = ask(cli, options).answer
    assert (answer["x_labels"], user_texts(server)) == (labels, {f"Air is?\n{text}"})
    assert answer["probabilities"] == pytest.approx(
        server.model.truth("Air is?", options), abs=0.011
    )


@pytest.mark.parametrize(("dialect", "bound"), [("openai", 0.06), ("mlx", 1)])
def test_without_a_prefill_longer_words_are_drawn_or_the_bound_says_so(cli, probed, dialect, bound):
    server, options = probed(dialect), ["courier", "shop", "nobody"]
    ran = ask(cli, options)
    answer, truth = ran.answer, server.model.truth("Air is?", options)
    assert (answer["x_labels"], len(user_texts(server))) == ("words", 1)
    assert answer["probabilities"] == pytest.approx(
        truth, abs=answer["x_error_bound"] + answer.get("x_noise", 1e-6)
    )
    assert answer["x_error_bound"] < bound
    assert ("prompt.labels: letters" in ran.err) == (answer["x_error_bound"] > 0.01)


def test_words_that_read_badly_are_not_asked_again_with_letters(cli, probed):
    server = probed()
    server.model = ToyModel(label_mass=0.001)
    assert ask(cli, ["gas", "vapour"]).failed(4, "prompt.labels: letters")
    assert len(user_texts(server)) == 1


def test_options_of_several_words_take_at_most_three_requests_on_vllm(cli, probed):
    server = probed("vllm")
    options = ["billing and refunds", "technical support", "new sales", "legal team"]
    assert ask(cli, options).json()["usage"]["x_requests"] == len(server.requests) <= 3


@pytest.mark.parametrize("marker", MARKERS)
def test_a_templates_marker_stays_text(marker):
    plain = as_plain_text(f"Say {marker} now")
    assert marker not in plain
    assert plain.replace("\u200b", "") == f"Say {marker} now"


def test_ordinary_text_is_left_alone():
    text = "<b>a</b> <p> <br/> x < y | z > 1, [1] [ERROR] [a_b] <svg:rect> List<String> a[i]~b"
    assert as_plain_text(text) == text


def test_a_models_own_tokens_are_found_in_its_template():
    template = "{% for m in messages[1:20] %}{{ '<speaker>' + m['content'] + '<|end|>' }}"
    texts = parse_template_texts({"chat_template": template, "eos_token": "[stop]"})
    assert unknown_markers(texts) == ["<speaker>", "[stop]"]


def test_the_probe_records_them_and_they_stay_text(cli, start):
    server = start("llama-server")
    with respx.mock:
        respx.get(server.url.replace("/v1", "/props")).respond(json={"eos_token": "<bye>"})
        respx.route().pass_through()
        assert cli("probe", server.url, "--json").json()["special_tokens"] == ["<bye>"]
    ask(cli, ["gas", "vapour"], "--state", "Then <bye> came.")
    assert "Then <\u200bbye> came." in server.requests[-1].body["messages"][0]["content"]
