"""`jevify tune` through the command line, against models with planted faults."""

import json
import math
import random
import re
from dataclasses import replace

import pytest
import yaml

import jevify
from jevify.jobs.tuning.splitting import split
from jevify.recipe.storage import load_recipe
from jevify.suites import Item

pytestmark = pytest.mark.slow


def test_a_planted_temperature_and_letter_bias_are_recovered(bench):
    planted = [1.5, 0.0, -1.0]
    bench.serve(temperature=0.4, letter_bias=planted)
    before = bench.recipe.read_text()

    found = bench.json("tune", bench.quiz(200))

    assert found["kept"] == ["position_prior", "temperature"]
    assert found["temperature"]["choice"] == pytest.approx(1 / 0.4, rel=0.2)
    favour = [math.exp(bias) for bias in planted]
    assert found["position_prior"]["3"] == pytest.approx([f / sum(favour) for f in favour], 0.1)
    assert found["rows"] == {"fitted": 150, "judged": 50, "failed": 0}
    assert found["after"]["log_loss"] < found["before"]["log_loss"]
    assert bench.recipe.read_text().startswith(before)
    assert "x_raw_probabilities" in bench.ask(question="A new one?")


def test_rotations_are_kept_where_no_prior_explains_the_order(bench):
    def wrong_in_one_order(text, options):
        if not re.match(r"Case \d", text):
            return None
        listed, lots = sorted(options), random.Random(f"order {text}")
        gold, trap = listed[bench.draw_gold(text, listed)], lots.choice(listed)
        wrong = lots.choice([option for option in listed if option != gold])
        return [
            50 if option == (wrong if options[0] == trap else gold) else 1 for option in options
        ]

    bench.serve(beliefs=wrong_in_one_order)

    found = bench.json("tune", bench.quiz(100))

    assert (found["rotations"], found["position_prior"]) == (3, {})
    assert found["flip_rate"] > 0.5
    assert "x_flipped" in bench.ask()


def test_a_calibrated_model_is_left_alone(bench):
    bench.serve()
    before, sent = bench.recipe.read_bytes(), len(bench.server.requests)

    done = bench.run("tune", bench.quiz(100))

    assert done.code == 0
    assert "Nothing helped" in done.out
    assert bench.recipe.read_bytes() == before
    least, most = map(int, re.search(r"takes (\d+) to (\d+) requests", done.err).groups())
    requests = len(bench.server.requests) - sent
    assert least <= requests <= most
    assert f"It took {requests} requests" in done.out


def test_ask_and_eval_do_what_tuning_promised_and_only_where_it_did(bench):
    bench.serve(temperature=0.4, letter_bias=[3.0, 0.0, -2.0])
    suite = bench.tickets(120)
    found = bench.json("tune", *suite, "--max-error", "0.4", "--out", "tuning")
    threshold = found["threshold"]
    assert threshold["option_lists"] == [list(bench.teams)]

    tuned, raw = bench.ask(), bench.ask("--no-tuning")
    assert tuned["x_raw_probabilities"] == pytest.approx(raw["probabilities"])
    assert tuned["probabilities"] != pytest.approx(raw["probabilities"], abs=0.01)
    assert tuned["x_abstained"] == (max(tuned["probabilities"].values()) < threshold["probability"])
    assert not {"x_abstained", "x_raw_probabilities"} & raw.keys()
    for other in (bench.ask(question="Who?"), bench.ask(options=bench.teams[::-1])):
        assert not {"x_abstained", "x_raw_probabilities"} & other.keys()
        assert "tuning is for another wording" in other["x_warnings"][-1]

    # The held-out rows are the last to be asked.
    lines = (bench.folder / "tuning/readings.jsonl").read_text().splitlines()
    held_out = {json.loads(line)[1] for line in lines[-45:]}
    assert held_out.isdisjoint(json.loads(line)[1] for line in lines[:-45])
    bench.json("eval", *suite, "--out", "run")
    results = map(json.loads, (bench.folder / "run/results.jsonl").read_text().splitlines())
    answered = [r for r in results if r["id"] in held_out and not r["abstained"]]
    assert len(answered) == threshold["answered"]
    assert sum(not r["correct"] for r in answered) == threshold["wrong"]


def test_each_question_keeps_its_own_tuning(bench):
    bench.serve(temperature=0.15)
    first = bench.tickets(100)
    assert bench.json("tune", *first)["saved"]
    tuned = bench.ask()
    assert "x_raw_probabilities" not in bench.ask(question="Who?")

    assert bench.json("tune", first[0], "--question", "Who?")["saved"]
    assert bench.ask() == tuned
    assert "x_raw_probabilities" in bench.ask(question="Who?")

    with jevify.Client() as client:
        described = jevify.Question.choice(bench.question, dict.fromkeys(bench.teams, "Other"))
        unrelated = jevify.Question.choice("Which pet?", ["cat", "dog", "fish"])
        near, far = client.ask({"near": described, "far": unrelated}, "Case 1").answers.values()
    assert (near.raw_values, far.raw_values, far.warnings) == (None, None, ())
    assert "other descriptions" in near.warnings[0]

    recipe = yaml.safe_load(bench.recipe.read_text())
    assert [fit["applies_to"][0]["question"] for fit in recipe["tuning"]["fits"]] == [
        bench.question,
        "Who?",
    ]
    recipe["tuning"]["fits"][1]["applies_to"] = [{"type": "choice"}]
    bench.recipe.write_text(yaml.safe_dump(recipe, sort_keys=False))
    assert "x_raw_probabilities" in bench.ask(question="Which pet?", options=["cat", "dog"])
    assert bench.ask() == tuned


def test_what_is_clearly_worse_on_the_held_out_rows_is_not_saved(bench):
    bench.serve()
    question = jevify.Question.choice(bench.question, bench.teams)
    items = [Item(str(row), question, 2 * (row < 5), f"Case {row}") for row in range(200)]
    held_out = {case.item.id for case in split(items, None).held_out}
    items = [replace(item, gold=1) if item.id in held_out else item for item in items]
    before = bench.recipe.read_bytes()

    found = jevify.tune(items)

    assert (bool(found.tuning.bias), found.log_loss_change[1][0] > 0) == (True, True)
    assert (found.saved, found.to_json()["kept"], bench.recipe.read_bytes()) == (False, [], before)


def test_a_bias_is_for_its_own_list_and_tuning_for_its_own_weights(bench):
    def fond_of_sales(text, options):
        weights = calibrated(text, options)
        return weights and [w * 50 ** (o == "sales") for w, o in zip(weights, options, strict=True)]

    bench.serve()
    calibrated = bench.server.model.beliefs
    bench.server.model = replace(bench.server.model, beliefs=fond_of_sales)
    (bias,) = bench.json("tune", *bench.tickets(100))["bias"]
    assert bias["options"]["billing"] - bias["options"]["sales"] == pytest.approx(math.log(50), 0.2)

    same, longer = bench.ask(), bench.ask(options=[*bench.teams, "legal"])
    assert same["probabilities"]["sales"] < same["x_raw_probabilities"]["sales"]
    assert "x_raw_probabilities" not in longer
    assert "is not applied" in bench.ask(options=bench.teams[::-1])["x_warnings"][0]

    bench.serve(seed=1)
    done = bench.run("ask", bench.question, "-o", "billing", "-o", "sales", "--json")
    assert "is not applied" in done.err
    assert "x_raw_probabilities" not in done.out


def test_tuning_resumes_and_refuses_another_model(bench):
    bench.serve(temperature=0.3)
    command = ["tune", bench.quiz(100), "--out", "tuning"]
    first = bench.json(*command)
    journal = bench.folder / "tuning/readings.jsonl"
    lines = journal.read_bytes().splitlines(keepends=True)
    journal.write_bytes(b"".join(lines[:-5]) + lines[-5][:20])

    second, third = bench.json(*command), bench.json(*command)

    assert (second["requests"], third["requests"]) == (3 + 5 + 3, 3)
    assert first | {"requests": 0} == second | {"requests": 0}

    bench.serve(seed=1)
    refused = bench.run(*command)
    assert refused.code == 2
    assert "model weights" in refused.err

    before = bench.recipe.read_bytes()
    done = bench.run(*command[:2], "--max-error", "0.115")
    assert "No threshold keeps the error within 11.5%" in done.out
    assert "older tuning remains, and no longer applies" in done.err
    assert bench.recipe.read_bytes() == before


def test_the_faster_layout_is_taken_only_when_asked_for(bench):
    bench.serve()
    command = ["tune", *bench.tickets(100), "--out", "tuning"]

    found = bench.json(*command)
    assert not found["saved"]
    assert "--prefer-speed" in found["notes"][0]

    found = bench.json(*command, "--prefer-speed")
    assert found["kept"] == ["prompt"]
    assert "for speed" in found["notes"][0]
    assert (
        yaml.safe_load(bench.recipe.read_text())["tuning"]["fits"][0]["prompt"]["layout"]
        == "question_first"
    )


def test_a_better_prompt_is_chosen_only_if_it_can_be_proven(bench, monkeypatch):
    bench.serve("prefill-continued")
    command = ["tune", bench.quiz(100), "--out", "tuning"]
    calibrated, render = bench.server.model.beliefs, bench.server.model.render
    asked = {"prefilled": False}

    def note_prefill(chat):
        text = render(chat)
        asked["prefilled"] = text.endswith("Answer:")
        return text

    def wise_after_a_prefill(text, options):
        weights = calibrated(text, options)
        return weights and (weights if asked["prefilled"] else [1.0] * len(options))

    monkeypatch.setattr(bench.server.model, "render", note_prefill)
    monkeypatch.setattr(bench.server.model, "beliefs", wise_after_a_prefill)
    found = bench.json(*command, "--concurrency", "1")
    assert found["prompt"]["prefill"] == "Answer:"
    assert found["after"]["log_loss"] < found["before"]["log_loss"]

    # Now the prefill spoils the row of every test question.
    monkeypatch.setattr(
        bench.server.model,
        "render",
        lambda chat: (text := note_prefill(chat)) + " Hm" * text.endswith("Answer:"),
    )
    found = bench.json(*command, "--concurrency", "1")
    assert found["prompt"] is None
    assert "could not be proven" in found["notes"][0]


def test_a_prompt_that_fails_on_many_rows_gives_way_to_one_that_answers(bench, monkeypatch):
    bench.serve("prefill-continued")
    render = bench.server.model.render

    def needs_a_prefill(chat):
        text = render(chat)
        return text + "Hm" * ("Case " in text and not text.endswith("Answer:"))

    monkeypatch.setattr(bench.server.model, "render", needs_a_prefill)
    done = bench.run("tune", bench.quiz(100))
    assert done.code == 0
    assert "failed on 30 of 30 rows" in done.err
    assert "Before" not in done.out
    assert load_recipe(bench.recipe).tuning.fits[0].prompt.prefill == "Answer:"

    monkeypatch.setattr(
        bench.server.model, "render", lambda chat: (t := render(chat)) + " Hm" * ("Case " in t)
    )
    done = bench.run("tune", bench.quiz(100))
    assert (done.code, done.out) == (4, "")
    assert "too many to tune" in done.err


def test_rows_that_fail_are_left_out_and_named(bench):
    bench.serve()
    suite = bench.quiz(100)
    rows = suite.read_text().splitlines()
    too_long = [row.replace(" is?", " is?" + "\\n?" * 20_000) for row in rows[:1]]
    suite.write_text("\n".join(too_long + rows[1:]))
    found = bench.json("tune", suite)
    assert found["rows"]["failed"] == 1
    assert "left out. Item 1:" in found["notes"][0]


def test_what_cannot_work_is_refused_before_any_request(bench):
    bench.serve()
    sent = len(bench.server.requests)
    for rows, flags, message in [
        (40, [], "needs at least 100 labelled rows, and there are 40"),
        (200, ["--max-error", "0.01"], "needs at least 374 labelled rows"),
        (200, ["--max-error", "5"], "must be between 0 and 1"),
        (200, ["--max-error", "nan"], "must be between 0 and 1"),
        (200, ["-r", "vllm"], "read-only"),
    ]:
        done = bench.run("tune", bench.quiz(rows), *flags)
        assert (done.code, done.out) == (2, "")
        assert message in done.err
    assert len(bench.server.requests) == sent
