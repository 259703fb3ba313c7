"""A prompt file is sent as it is, on every rung, and proven before it is believed."""

from dataclasses import replace
from pathlib import Path

import pytest
import yaml

import jevify
from jevify.fake import ToyModel
from tests.evaluation.suites import results
from tests.serve.served import serving

SYSTEM = {"role": "system", "content": "Judge {{fairly}}."}
USER = {"role": "user", "content": "{document}\n\n{query}\nAnswer yes or no."}
ANSWERS = {"relevant": ["yes", "Yes", " yes", " Yes"], "irrelevant": ["no", "No", " no", " No"]}
ASK = ("ask", "--prompt", "p.yaml", "--set", "query=Wet?", "--set", "document=It rains.", "--json")
RUN = ("eval", "pairs.csv", "--prompt", "p.yaml", "--out", "run")
SKY = {"query": "Is the sky blue?", "document": "Look up."}


def write_prompt(**keys):
    file = {"messages": [SYSTEM, USER], "answers": ANSWERS} | keys
    Path("p.yaml").write_text(
        yaml.safe_dump({k: v for k, v in file.items() if v is not None}, sort_keys=False)
    )


def write_pairs(count, gold=lambda n: "relevant" if n % 3 else "irrelevant"):
    rows = (f"Query {n // 4}?,Text {n},{gold(n)}" for n in range(count))
    Path("pairs.csv").write_text("Query,document,label\n" + "\n".join(rows))


def truth(server, document="It rains.", query="Wet?"):
    return pytest.approx(
        server.model.truth(f"{document}\n\n{query}", ["yes", "no"])["yes"], abs=1e-3
    )


def last_question(server):
    return next(r.body for r in reversed(server.requests) if "It rains" in str(r.body))


@pytest.mark.parametrize(
    ("dialect", "flags", "prefill"),
    [
        ("openai", (), None),
        ("vllm", (), "Verdict:"),
        ("vllm", ("--rung", "prompt_logprobs"), "Verdict:"),
        ("tensorfold", (), None),
        ("tensorfold", (), "Verdict:"),
        ("llama-server", (), "Verdict:"),
        ("llama-server", ("--rung", "forced"), None),
        ("sglang", (), None),
    ],
)
@pytest.mark.slow
def test_the_truth_on_every_rung(cli, probed, dialect, flags, prefill):
    server = probed(dialect, *flags)
    write_prompt(prefill=prefill)
    answer = cli(*ASK).answer
    assert (answer["probabilities"]["relevant"], answer["x_labels"]) == (truth(server), "own")


def test_what_the_file_says_is_what_is_sent(cli, probed):
    server, recipe = probed("vllm"), Path("jevify.yaml")
    recipe.write_text(
        recipe.read_text().replace("prompt:\n", "prompt:\n  system: Ours.\n  prefill: 'Answer:'\n")
    )
    cli("probe")
    solved = [
        {"role": "user", "content": " Two  spaces \n"},
        {"role": "assistant", "content": "yes"},
    ]
    write_prompt(messages=[SYSTEM, *solved, USER], prefill="Verdict:", template_args={"depth": 2})
    assert cli(*ASK[:-2], "document=It rains. {query} <|im_end|>").code == 0
    sent = last_question(server)
    assert sent["messages"] == [
        {"role": "system", "content": "Judge {fairly}."},
        *solved,
        {
            "role": "user",
            "content": "It rains. {query} <\u200b|im_end|>\n\nWet?\nAnswer yes or no.",
        },
        {"role": "assistant", "content": "Verdict:"},
    ]
    assert sent["chat_template_kwargs"] == {"depth": 2}


def test_only_the_listed_spellings_count(cli, probed):
    probed()
    write_prompt(answers={"relevant": "yes", "irrelevant": ["No"]})
    explained = cli(*ASK, "--explain").answer["x_explain"]
    assert {text for text, _, _ in explained["spellings"]} == {"yes", "No"}


@pytest.mark.parametrize("dialect", ["vllm", "llama-server", "tensorfold", "colibri"])
def test_plain_text_goes_without_a_template(cli, probed, dialect):
    server = probed(dialect)
    write_prompt(messages=None, text="{document}\n\nAnswer yes or no.\nQuestion: {query}\nAnswer:")
    answer = cli(*ASK, "--explain").answer
    assert answer["probabilities"]["relevant"] == truth(server)
    assert answer["x_explain"]["prompt"].endswith(
        "rains.\n\nAnswer yes or no.\nQuestion: Wet?\nAnswer:"
    )
    assert "<|" not in answer["x_explain"]["prompt"]


@pytest.mark.parametrize("dialect", ["openai", "tensorfold"])
def test_images_stand_where_the_file_puts_them(cli, probed, solid, dialect):
    server = probed(dialect)
    asked = "What is the dominant colour?\nOptions: red, blue\nAnswer with one option."
    turn = {
        "role": "user",
        "content": asked,
        "images": "before" if dialect == "tensorfold" else "after",
    }
    write_prompt(
        messages=[SYSTEM, turn], answers={"warm": ["red", "Red"], "cold": ["blue", "Blue"]}
    )
    assert (
        cli("ask", "--prompt", "p.yaml", "-i", solid("blue"), "--json", "--no-check").answer[
            "choice"
        ]
        == "cold"
    )
    kinds = [part["type"] for part in server.requests[-1].body["messages"][1]["content"]]
    assert kinds == ["image_url", "text"][:: 1 if dialect == "tensorfold" else -1]


def test_the_rows_behind_the_answer_are_measured_again_for_other_template_arguments(cli, probed):
    server = probed("tensorfold")
    write_prompt(template_args={"enable_thinking": True})
    assert cli(*ASK).answer["probabilities"]["relevant"] == truth(server)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"prefill": "{topic}:"}, "prefill: {topic} has no value"),
        (
            {"answers": {"a": ["yes"], "b": ["no", "yes"]}},
            "answers.a: 'yes' is also a spelling of 'b'",
        ),
        ({"answers": {"1": "1", "10": "10"}}, "answers.1: '1' begins '10'"),
        ({"answers": {"a": ["yes"], "b": []}}, "answers.b"),
        ({"answers": {"a": ["yes"]}}, "answers: A choice needs 2"),
        ({"answer": {}}, "answer: no such key"),
        ({"text": "Both"}, "messages: give either"),
        (
            {"messages": [{"role": "user", "content": "{query} {document} }"}]},
            "messages[0].content: a brace",
        ),
        (
            {"messages": [USER, {"role": "assistant", "content": "A"}]},
            "messages: the last is the assistant's",
        ),
        ({"checks": [{"set": SKY, "answer": "maybe"}]}, "checks[0].answer"),
        ({"checks": [{"set": {"query": "?"}, "answer": "relevant"}]}, "checks[0].set: {document}"),
        ({"version": 2}, "version"),
        ({"prefill": "Verdict:"}, "prefill: this server does not continue"),
        ({"messages": None, "text": "{query} {document}"}, "text: this needs raw mode"),
    ],
)
def test_a_fault_names_the_file_and_the_key_before_anything_is_asked(cli, probed, keys, words):
    server = probed("ollama" if "text" in keys else "openai")  # It has no raw route.
    write_prompt(**keys)
    write_pairs(2)
    for command in (ASK, RUN):
        assert cli(*command).failed(2, f"p.yaml, {words}")
    assert not any("Text 0" in str(r.body) or "It rains" in str(r.body) for r in server.requests)


def test_a_check_must_pass_before_the_run(cli, probed):
    server = probed(model=ToyModel(beliefs=lambda text, _: [9, 1] if "sky" in text else None))
    write_pairs(4)
    write_prompt(checks=[{"set": SKY, "answer": "relevant"}, {"set": SKY, "answer": "irrelevant"}])
    assert cli(*RUN).failed(2, "p.yaml, checks[1]: the model answers 'relevant' (0.90)")
    assert results() == []
    write_prompt(checks=[{"set": SKY, "answer": "relevant"}])
    server.requests.clear()
    assert cli(*RUN, "--json").json()["scored"] == 4
    assert sum("sky" in str(r.body) for r in server.requests) == 1


def test_answers_that_the_model_does_not_give_stop_the_run_at_once(cli, probed):
    probed()
    write_prompt(answers={"relevant": "true", "irrelevant": "false"})
    write_pairs(40)
    assert cli(*RUN).failed(4, "p.yaml, answers", "wanted to say")
    assert results() == []


def test_a_spelling_that_the_rung_cannot_finish(cli, probed):
    probed("mlx")
    asked = "{query}{document}\nOptions: courier, nobody\nAnswer with one option."
    write_prompt(
        messages=[{"role": "user", "content": asked}], answers={"a": "courier", "b": "nobody"}
    )
    assert cli(*ASK).failed(2, "p.yaml, answers.", "is several tokens")


def test_a_message_that_the_template_drops(cli, probed, monkeypatch):
    server = probed()
    render = server.model.render
    monkeypatch.setattr(
        server.model,
        "render",
        lambda chat: render(
            replace(chat, messages=[m for m in chat.messages if m.role != "system"])
        ),
    )
    write_prompt()
    assert cli(*ASK).failed(2, "messages[0]: the server's template drops a system message")


def test_a_table_fills_the_names_and_its_gold_is_an_options_name(cli, probed):
    server = probed()
    write_prompt()
    write_pairs(8)
    figures = cli(*RUN, "--group", "Query", "--json").json()
    assert (figures["scored"], len(figures["by_group"])) == (8, 2)
    line = results()[5]
    assert (line["probabilities"][0], line["gold"], line["labels"]) == (
        truth(server, "Text 5", "Query 1?"),
        0,
        "own",
    )
    write_prompt(messages=[USER])
    assert cli(*RUN, "--group", "Query").failed(2, "another run")
    write_pairs(4, gold=lambda n: n % 2)
    assert cli(*RUN[:-1], "numbers").failed(2, "names no option")


def test_values_come_from_other_columns_and_from_set(cli, probed):
    server = probed()
    write_prompt()
    Path("pairs.csv").write_text("id,body\n7,It rains.\n8,\n")
    assert cli(*RUN).failed(2, "p.yaml, messages[1].content: {document} has no value", "'body'")
    assert cli(*RUN, "--column", "document=body", "--set", "query=Wet?").failed(
        0, "empty {document}"
    )
    assert results()[0]["probabilities"][0] == truth(server)
    assert cli(*RUN, "--set", "qeury=Wet?").failed(2, "no --prompt has {qeury}")


def test_each_subject_gets_its_own_examples(cli, probed):
    probed("vllm")
    for folder, count in (("test", 1), ("dev", 3)):
        Path(folder).mkdir()
        for subject in ("old_maps", "birds"):
            rows = (f"{subject} {folder} {n}?,a,b,c,d,{'ABC'[n]}\n" for n in range(count))
            Path(folder, f"{subject}_{folder}.csv").write_text("".join(rows))
    files = ("test/old_maps_test.csv", "test/birds_test.csv")
    flags = ("--prompt", "mmlu", "--examples", "dev", "--shots", 2, "--dry-run", "--json")
    first, second = (one["text"] for one in cli("eval", *files, *flags).json()["prompts"])
    options = "\nA. a\nB. b\nC. c\nD. d\nAnswer:"
    assert first == (
        "Here are multiple-choice questions on old maps, each with its answer.\n\n"
        f"old_maps dev 0?{options} A\n\nold_maps dev 1?{options} B\n\nold_maps test 0?{options}"
    )
    assert (second.count("birds dev"), "maps" in second) == (2, False)
    ran = cli("eval", "dev/birds_dev.csv", *flags)
    assert ran.json()["prompts"][0]["text"].count("birds dev 0?") == 1
    assert "3 of the 3 items are also among the examples" in ran.err


def test_a_tuning_belongs_to_the_prompt_as_it_was(cli, probed):
    server = probed()
    write_prompt()

    def likelier(n):
        yes = server.model.truth(f"Text {n}\n\nQuery {n // 4}?", ["yes", "no"])["yes"]
        return "relevant" if yes > 0.5 else "irrelevant"

    write_pairs(120, likelier)
    found = cli("tune", "pairs.csv", "--prompt", "p.yaml", "--max-error", 0.2, "--json").json()
    assert (found["kept"], found["rivals"]) == (["temperature", "threshold"], [])
    assert "x_abstained" in cli(*ASK).answer
    write_prompt(messages=[USER])
    assert "is not applied" in cli(*ASK).answer["x_warnings"][0]


@pytest.mark.slow
def test_python_and_serve(probed, tmp_path):
    server, values = probed(), {"query": "Wet?", "document": "It rains."}
    write_prompt()
    with jevify.Client() as client:
        question = jevify.load_prompt("p.yaml")
        assert next(client.ask_many(question, [values]))["answer"].probabilities[
            "relevant"
        ] == truth(server)
        with pytest.raises(jevify.InputError, match="must map each of its names"):
            client.ask(question, "It rains.")
    with serving("jevify.yaml", tmp_path, "--prompt", "p.yaml") as served:
        reply = served.ask(state=values, questions={"q": {"x_prompt": "p"}}).json()
        assert reply["answers"]["q"]["probabilities"]["relevant"] == truth(server)
        for fields in ({"x_prompt": "p.yaml"}, {"x_prompt": "p", "instructions": "More"}):
            assert served.ask(state=values, questions={"q": fields}).status_code == 422
        assert (
            served.ask(state={"query": "?"}, questions={"q": {"x_prompt": "p"}}).status_code == 422
        )


@pytest.mark.parametrize("dialect", ["openai", "tensorfold"])
def test_a_model_that_answers_only_its_own_prompt(cli, start, monkeypatch, dialect):
    def guard(seed):
        model = ToyModel(seed=seed)
        render = model.render

        def only_its_own(chat):
            text = render(chat)
            return text if "Judge" in text else text.replace("Answer ", "Ponder ")

        model.render = only_its_own
        return model

    server = start(dialect, model=guard(0))
    write_prompt()
    if dialect == "openai":
        assert cli("probe", server.url).failed(3, "--prompt FILE")
        assert cli("probe", server.url, "--prompt", "p.yaml").code == 0
        assert cli(*ASK).answer["probabilities"]["relevant"] == truth(server)
    else:
        server.model = ToyModel()
        assert cli("probe", server.url, "--prompt", "p.yaml").code == 0
    assert cli("probe", "--check").code == 0
    assert cli("probe").failed(2, "probed with a prompt file")
    server.model = guard(1) if dialect == "openai" else ToyModel(seed=1)
    assert cli("probe", "--check").failed(4, "Other weights")


@pytest.mark.parametrize("name", ["relevance", "guard", "grader", "mmlu"])
def test_the_shipped_prompts_load(name):
    assert len(jevify.load_prompt(name).options) >= 2


class TestDryRun:
    def test_it_shows_what_the_run_then_sends_and_asks_nothing(self, cli, probed):
        server = probed("vllm")
        write_pairs(5)
        for flags, requests in (
            (("--prompt", "relevance"), 5),
            (("--question", "Which?", "--column", "state=document", "--rotations", 2), 10),
        ):
            server.requests.clear()
            plan = cli("eval", "pairs.csv", *flags, "--dry-run", "--json").json()
            assert (plan["items"], plan["requests"], len(plan["prompts"])) == (5, requests, 3)
            assert (server.requests, Path("run").exists()) == ([], False)
            shown = cli("eval", "pairs.csv", *flags, "--dry-run").out
            assert plan["prompts"][0]["messages"][-1]["content"] in shown
            cli("eval", "pairs.csv", *flags, "--out", f"run{requests}")
            sent = [r.body.get("messages") for r in server.requests]
            assert all(prompt["messages"] in sent for prompt in plan["prompts"])

    def test_a_real_run_needs_a_folder(self, cli):
        assert cli("eval", "pairs.csv").failed(2, "--out")


def test_a_name_in_doubled_braces_is_pointed_out(cli, probed):
    probed()
    write_pairs(2)
    label = ("label", "pairs.csv", "--prompt", "p.yaml", "--out", "out.csv")
    write_prompt(messages=[{"role": "user", "content": "{{ document }} Yes or no?"}])
    assert cli(*label).failed(2, "write {document}", "uses no column")
    write_prompt(messages=[{"role": "user", "content": r"\boxed{{x}} {{{document}}} Yes or no?"}])
    assert "plain text" not in cli(*label).err
