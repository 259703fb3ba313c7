"""The points of docs/adr/0002-row-verification.md, against the TensorFold dialect."""

from pathlib import Path

import pytest

from jevify.fake import ToyModel

COLOURS = ("ask", "What is the dominant colour?", "-o", "red", "-o", "blue", "-o", "green")
RECIPE = Path("jevify.yaml")


def test_the_rows_after_the_answer_are_measured(cli, probed):
    assert probed("tensorfold").record_made["prompt_rows_after_answer"] == 3
    thinking_on = "endpoint:\n  extra_body: {chat_template_kwargs: {enable_thinking: true}}\n"
    RECIPE.write_text(RECIPE.read_text().replace("endpoint:\n", thinking_on))
    assert cli("probe", "--json").json()["prompt_rows_after_answer"] == 2


@pytest.mark.parametrize("colour", ["red", "blue", "green"])
def test_one_request_answers_a_question_about_an_image(cli, probed, solid, colour):
    server = probed("tensorfold")
    ran = cli(*COLOURS, "-i", solid(colour), "--json", "--no-check")
    truth = server.model.truth(COLOURS[1], ["red", "blue", "green"], [solid(colour)])
    assert ran.answer["choice"] == colour
    assert ran.answer["probabilities"] == pytest.approx(truth, abs=1e-3)
    assert ran.json()["usage"]["x_requests"] == len(server.requests) == 1


def test_the_answers_own_word_in_the_question_does_not_move_the_row(cli, probed):
    server = probed("tensorfold")
    state = "A A A yes no A\nAnswer: A"
    truth = server.model.truth(f"{state}\n\nIs it A?", ["yes", "no"])
    answer = cli("ask", "Is it A?", "--state", state, "--json").answer
    assert answer["noul"] == pytest.approx(truth["yes"], abs=1e-3)


@pytest.mark.parametrize("fault", ["changed-template", "prefill-continued", "prefill-as-user"])
def test_a_template_that_renders_differently_is_drift(cli, probed, fault):
    probed("tensorfold").faults = {fault}
    assert cli(*COLOURS).failed(4, "re-run the probe")


@pytest.mark.parametrize("state", ["今天下雨了我们不出门" * 20, "Сегодня идёт дождь. " * 30])
def test_a_cut_prompt_is_caught_in_any_script(cli, probed, state):
    server = probed("tensorfold")
    assert cli("ask", "Rain?", "--state", state[:40] + " 2024-01-01 12:00 <a_long_tag>").code == 0
    server.faults = {"silent-truncation"}
    assert cli("ask", "Rain?", "--state", state).failed(4, "cut")


def test_an_edited_count_is_drift(cli, probed):
    probed("tensorfold")
    RECIPE.write_text(RECIPE.read_text().replace("after_answer: 3", "after_answer: 2"))
    assert cli(*COLOURS).failed(4, "re-run the probe")


def test_once_proven_it_keeps_to_one_route(cli, probed, solid):
    server = probed("tensorfold")
    proving = next(
        at for at, request in enumerate(server.probe_requests) if request.status == 200 and at
        and "prompt_logprobs" in request.body
    )  # fmt: skip
    cli(*COLOURS, "-i", solid("red"))
    cli("probe", "--check")
    later = server.probe_requests[proving:] + server.requests
    assert {request.path for request in later} == {"/v1/completions"}


def test_a_trimmed_spelling_counts_once(cli, probed):
    model = ToyModel(beliefs=lambda text, options: [0.9, 0.07, 0.03][: len(options)])
    probed("tensorfold", model=model, faults=["short-top"])
    answer = cli(*COLOURS, "--json").answer
    truth = {"red": 0.9, "blue": 0.07, "green": 0.03}
    assert answer["probabilities"] == pytest.approx(truth, abs=answer["x_error_bound"] + 1e-6)
    assert answer["x_label_mass"] <= 0.98 + 1e-6


def test_on_vllm_the_mode_is_unproven_and_the_chat_route_serves(cli, probed, solid):
    proof = probed("vllm", "--rung", "prompt_logprobs").record_made["rungs"]["prompt_logprobs"]
    assert "messages" in proof["failed_forms"]
    assert cli(*COLOURS, "-i", solid("blue"), "--json").answer["choice"] == "blue"


BASE = {"model", "max_tokens", "temperature", "top_p"}


@pytest.mark.parametrize(
    ("dialect", "flags", "path", "fields"),
    [
        ("openai", [], "chat/completions", {"messages", "logprobs", "top_logprobs"}),
        ("llama-server", [], "chat/completions", {"messages", "logprobs", "top_logprobs"}),
        ("tensorfold", [], "completions", {"messages", "prompt_logprobs", "chat_template_kwargs"}),
        ("tensorfold", ["--mode", "raw"], "completions", {"prompt", "prompt_logprobs"}),
        ("colibri", [], "completions", {"prompt", "echo", "logprobs"}),
        (
            "vllm",
            [],
            "chat/completions",
            {"messages", "logprobs", "logprob_token_ids", "return_tokens_as_token_ids"},
        ),
        (
            "vllm",
            ["--rung", "prompt_logprobs"],
            "chat/completions",
            {"messages", "prompt_logprobs", "continue_final_message", "add_generation_prompt"},
        ),
    ],
)
def test_the_fields_that_each_route_is_sent(cli, probed, dialect, flags, path, fields):
    server = probed(dialect, *flags)
    assert cli(*COLOURS).code == 0
    sent = {(r.path, frozenset(r.body)) for r in server.requests if r.path != "/tokenize"}
    assert sent == {(f"/v1/{path}", frozenset(BASE | fields))}


class TestPack:
    ASKED = {f"q{n}": f"Is thing {n} there?" for n in range(6)}

    @pytest.fixture(autouse=True)
    def questions(self):
        lines = [
            f"{key}: {{type: noul, instructions: '{text}'}}" for key, text in self.ASKED.items()
        ]
        Path("q.yaml").write_text("\n".join(lines))

    @pytest.mark.parametrize("flags", [["tensorfold"], ["vllm"]])
    def test_every_row_comes_from_one_pass(self, cli, probed, solid, flags):
        server = probed(*flags)
        state, image = "Is it ? ! ?", solid("red")
        ran = cli(
            "ask",
            "--questions",
            "q.yaml",
            "--state",
            state,
            "-i",
            image,
            "--pack",
            "--json",
            "--no-check",
        )
        for key, answer in ran.json()["answers"].items():
            truth = server.model.truth(f"{state}\n\n{self.ASKED[key]}", ["yes", "no"], [image])
            assert answer["x_packed"] is True
            assert answer["noul"] == pytest.approx(truth["yes"], abs=1e-3)
        assert ["image_url" in str(request.body) for request in server.requests] == [True, False]

    def test_drift_shows(self, cli, probed):
        probed("tensorfold").faults = {"changed-template"}
        assert cli("ask", "--questions", "q.yaml", "--pack").failed(4, "re-run the probe")

    def test_it_needs_prompt_rows(self, cli, probed):
        probed()
        assert cli("ask", "--questions", "q.yaml", "--pack").failed(2, "prompt_logprobs")
