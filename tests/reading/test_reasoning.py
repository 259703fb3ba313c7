import pytest

from jevify.fake import ToyModel

WHICH = ("ask", "Which?", "-o", "red", "-o", "blue", "--json")


def is_true(answer, server):
    truth = server.model.truth("Which?", ["red", "blue"])
    return answer["probabilities"] == pytest.approx(truth, abs=answer["x_error_bound"] + 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dialect", "switch"),
    [
        ("openai", "reasoning_effort"),
        ("vllm", "chat_template_kwargs"),
        ("llama-server", "chat_template_kwargs"),
        ("dynamo", "chat_template_kwargs"),
        ("sglang", "chat_template_kwargs"),
        ("ollama", "reasoning_effort"),
        ("openrouter", "reasoning_effort"),
        ("lm-studio", "reasoning"),
        ("together", "chat_template_kwargs"),
    ],
)
def test_the_switch_is_found(cli, probed, dialect, switch):
    server = probed(dialect, model=ToyModel(thinking="switchable"))
    assert list(server.record_made["thinking_switch"]) == [switch]
    assert is_true(cli(*WHICH).answer, server)


def test_a_model_that_cannot_stop_is_refused_with_the_setting(cli, start):
    server = start("vllm", model=ToyModel(thinking="always"))
    assert cli("probe", server.url).failed(3, "prompt.think_tokens")


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["openai", "vllm", "llama-server", "dynamo", "ollama"])
def test_the_row_is_read_behind_the_reasoning(cli, probed, dialect):
    server = probed(dialect, "--think-tokens", 64, model=ToyModel(thinking="always"))
    assert server.record_made["mode"] == "chat"
    assert is_true(cli(*WHICH).answer, server)


def test_reasoning_past_the_budget_is_never_the_answer(cli, start):
    server = start("llama-server", model=ToyModel(thinking="always"))
    ran = cli("probe", server.url, "--think-tokens", 1)
    assert ran.failed(3, "still reasoning after 1 tokens")


@pytest.mark.parametrize("dialect", ["openai", "tensorfold"])
def test_a_model_that_does_not_think_is_asked_to(cli, probed, dialect):
    server = probed(dialect, "--think-tokens", 32)
    assert is_true(cli(*WHICH, "--no-check").answer, server)
    reasoning, reading = (request.body for request in server.requests)
    assert (reasoning["max_tokens"], reading["max_tokens"]) == (32, 1)
    assert "Your reasoning so far" in str(reading)


def test_thinking_that_sets_in_later_is_not_read(cli, probed):
    probed("dynamo").faults = {"always-thinks"}
    assert cli(*WHICH).failed(4, "reasons before it answers")


@pytest.mark.parametrize(
    ("thinking", "flags"), [("switchable", []), ("always", ["--think-tokens", 64])]
)
def test_reasoning_that_the_template_opens(cli, probed, thinking, flags):
    model = ToyModel(template="glm", thinking=thinking)
    server = probed("llama-server", *flags, model=model, faults=["inline-reasoning"])
    assert is_true(cli(*WHICH).answer, server)


def test_a_budget_that_the_models_own_reasoning_outruns_is_named(probed):
    server = probed("llama-server", "--think-tokens", 1, model=ToyModel(thinking="switchable"))
    assert "within 1 tokens of the model's own thinking" in " ".join(server.record_made["notes"])
