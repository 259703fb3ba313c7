"""What is asked, what is kept, and what happens when something goes wrong."""

import json
import resource
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from jevify.core.keys import short_digest
from jevify.fake import ToyModel
from jevify.recipe.storage import load_recipe
from tests.labelling.tables import (
    QUESTIONS,
    TEAMS,
    URGENT,
    command,
    prompts,
    read_rows,
    tickets,
    truth,
    write_rows,
)

THREE = command("in.csv", "out.csv", "--questions", "q.yaml")


def counts(ran):
    result = json.loads(ran.out)
    return tuple(result[name] for name in ("rows", "asked", "reused", "failed"))


def assert_true_answers(rows):
    for row in rows:
        answer, probability = truth(row["text"])
        assert row["answer"] == answer
        assert float(row["answer_probability"]) == pytest.approx(probability, abs=2e-3)


def test_three_questions_are_answered_in_each_row(cli, probed):
    probed()
    tickets(range(4))
    Path("q.yaml").write_text(QUESTIONS)
    result = cli(*THREE).json()
    rows = read_rows()
    ends = ("", "_probability", "_error")
    assert list(rows[0]) == [
        "id",
        "text",
        *(i + e for i in ("urgent", "team", "mood") for e in ends),
        "urgent_p_yes",
    ]
    for row in rows:
        answer, probability = truth(row["text"], "Which team?", TEAMS)
        assert (row["team"], row["urgent"]) == (answer, truth(row["text"])[0])
        assert float(row["team_probability"]) == pytest.approx(probability, abs=2e-3)
    share = sum(row["team"] == "sales" for row in rows) / 4
    assert result["shares"]["team"]["sales"] == {"share": share, "interval": None}
    assert result["questions"]["team"]["shares_of"] == "model"
    assert "Model's share" in cli(*(word for word in THREE if word != "--json")).out


def test_only_what_is_new_is_asked(cli, probed):
    server = probed()
    rows = tickets(range(5))
    assert counts(cli(*command())) == (5, 5, 0, 0)
    server.requests.clear()
    assert (counts(cli(*command())), prompts(server)) == ((5, 0, 5, 0), [])
    rows[0]["text"] = "Ticket edited"
    write_rows([*reversed(rows), rows[2], *[{"id": 9, "text": "Ticket added"}] * 2])
    assert counts(cli(*command())) == (8, 2, 6, 0)
    assert len(prompts(server)) == 2
    assert_true_answers(read_rows())
    Path("q.yaml").write_text(QUESTIONS)
    assert counts(cli(*THREE)) == (8, 12, 12, 0)
    elsewhere = command("in.csv", "b.jsonl", *URGENT, "--store", "out.csv.answers.sqlite")
    assert counts(cli(*elsewhere)) == (8, 0, 8, 0)
    assert b"Ticket" not in Path("out.csv.answers.sqlite").read_bytes()


def test_a_repeat_in_a_later_batch_is_not_asked_again(cli, probed, monkeypatch):
    monkeypatch.setattr("jevify.pipeline.runner._ROWS_AT_ONCE", 2)
    server = probed()
    tickets([1, 2, 3, 1, 2, 4, 3])
    assert (counts(cli(*command())), len(prompts(server))) == ((7, 4, 3, 0), 4)
    assert_true_answers(read_rows())


def test_other_weights_under_the_same_name_get_no_kept_answer(cli, probed):
    server = probed()
    tickets(range(3))
    cli(*command())
    server.model = ToyModel(seed=1)
    cli("probe")
    assert counts(cli(*command())) == (3, 3, 0, 0)
    assert float(read_rows()[0]["answer_probability"]) == pytest.approx(
        truth("Ticket 0 came", model=server.model)[1], abs=2e-3
    )


def test_a_new_calibration_and_threshold_ask_nothing(cli, probed):
    server = probed()
    tickets(range(8))
    cli(*command())
    before, recipe = read_rows(), load_recipe(None)
    fit = {
        "identity": short_digest(recipe.identity()),
        "canaries": recipe.probe.canaries,
        "temperature": {"noul": 2},
        "applies_to": [{"type": "noul"}],
        "threshold": {
            "probability": 0.6,
            "max_error": 0.1,
            "coverage": 1,
            "rows": 1,
            "types": ["noul"],
        },
    }
    with Path("jevify.yaml").open("a") as file:
        yaml.safe_dump({"tuning": {"version": 2, "fits": [fit]}}, file)
    server.requests.clear()
    assert (counts(cli(*command())), prompts(server)) == ((8, 0, 8, 0), [])
    for old, new in zip(before, read_rows(), strict=True):
        p = float(old["answer_probability"])
        softened = p**0.5 / (p**0.5 + (1 - p) ** 0.5)
        assert float(new["answer_probability"]) == pytest.approx(softened)
        assert new["answer_abstained"] == str(softened < 0.6).lower()


@pytest.mark.slow
def test_failed_rows_keep_their_place_and_never_stop_a_later_run(cli, probed, monkeypatch):
    monkeypatch.setattr("jevify.pipeline.runner.MUCH_PATIENCE", 2)
    server = probed(model=ToyModel())
    rows = [{"text": f"Ticket {n}" + " long" * 40_000 * (n % 2)} for n in range(5)]
    write_rows(rows)
    for expected in ((5, 5, 0, 2), (5, 2, 3, 2)):
        server.requests.clear()
        ran = cli(*command(), "--concurrency", 1)
        assert (ran.code, counts(ran)) == (3, expected)
    assert [bool(row["answer_error"]) for row in read_rows()] == [False, True, False, True, False]
    assert read_rows()[1]["answer"] == read_rows()[1]["answer_probability"] == ""


def test_a_row_that_failed_is_answered_next_time(cli, probed):
    server = probed()
    tickets(range(3))
    server.after(4, lambda: server.fail_next(400))
    assert counts(cli(*command(), "--concurrency", 1)) == (3, 3, 0, 1)
    assert counts(cli(*command())) == (3, 1, 2, 0)
    assert counts(cli(*command())) == (3, 0, 3, 0)


def test_a_swap_keeps_none_of_its_answers_and_the_earlier_output(cli, probed):
    server = probed()
    tickets(range(2))
    cli(*command())
    earlier = Path("out.csv").read_bytes()
    tickets(range(9))
    server.after(6, lambda: setattr(server, "model", ToyModel(seed=1)))
    assert cli(*command()).failed(4, "re-run the probe", "no table was written")
    assert Path("out.csv").read_bytes() == earlier
    server.model = ToyModel()
    assert counts(cli(*command())) == (9, 7, 2, 0)
    assert_true_answers(read_rows())


@pytest.mark.slow
def test_a_short_state_is_computed_once_where_slots_share_no_cache(cli, probed):
    # With no delay the probe's four requests may not overlap, and it then finds that they fan out.
    server = probed("llama-server", delay=0.02)
    tickets(range(3))
    Path("q.yaml").write_text(QUESTIONS)
    server.delay = 0.005
    server.after(3, lambda: setattr(server, "most_in_flight", 0))
    seen = []
    server.after(11, lambda: seen.append(server.most_in_flight))
    cli(*THREE).json()
    assert seen == [1]
    assert [text.split()[1] for text in prompts(server)] == list("000111222")


def test_an_image_counts_by_its_bytes(cli, probed, solid):
    probed()
    solid("red"), solid("blue")
    Path("copy.png").write_bytes(Path("red.png").read_bytes())
    write_rows([{"photo": name} for name in ("red.png", "blue.png", "copy.png", "gone.png")])
    colour = command("in.csv", "out.csv", "--question", "Which colour?", "-o", "red", "-o", "blue")
    ran = cli(*colour)
    assert (ran.code, counts(ran)) == (2, (4, 2, 1, 1))
    assert [row["answer"] for row in read_rows()] == ["red", "blue", "red", ""]
    assert "gone.png" in read_rows()[3]["answer_error"]
    Path("blue.png").replace("red.png")
    cli(*colour)
    assert read_rows()[0]["answer"] == "blue"


def test_a_prompt_file_takes_its_names_from_the_columns(cli, probed):
    server = probed()
    write_rows([{"ask": "What is it?", "text": "Ticket 1"}, {"ask": "", "text": ""}])
    Path("p.yaml").write_text(
        'messages: [{role: user, content: "{text}\\n\\n{query} {end}\\nAnswer yes or no."}]\n'
        "answers: {fine: ['yes', 'Yes'], poor: ['no', 'No']}"
    )
    flags = ("--prompt", "p.yaml", "--column", "query=ask", "--set", "end=Well?")
    plan = cli("label", "in.csv", *flags, "--dry-run", "--json").json()
    text = "Ticket 1\n\nWhat is it? Well?\nAnswer yes or no."
    assert (plan["prompts"][0]["messages"][0]["content"], plan["requests"]) == (text, 1)
    assert (server.requests, list(Path().glob("*.sqlite"))) == ([], [])
    assert cli(*command("in.csv", "out.csv", *flags)).json()["empty"] == 1
    expected = {"yes": "fine", "no": "poor"}[truth("Ticket 1", "What is it? Well?")[0]]
    assert read_rows()[0]["answer"] == expected


def test_a_pair_is_asked_in_both_orders(cli, probed):
    likes = {"good words": 9, "poor words": 1, "some words": 1.2}
    model = ToyModel(letter_bias=[0.5])
    model.beliefs = lambda _, options: likes if set(options) <= likes.keys() else None
    server = probed(model=model)
    pairs = [("poor words", "good words"), ("some words", "poor words"), ("good words", "")]
    write_rows([{"text": "Ticket", "ours": a, "theirs": b} for a, b in pairs])
    flags = ("--question", "Which is better?", "--column", "options=ours,theirs")
    result = cli(*command("in.csv", "out.csv", *flags)).json()
    assert result["questions"]["answer"]["flip_rate"] == 0.5
    rows = read_rows()
    assert [(r["answer"], r["answer_flipped"]) for r in rows] == [
        ("theirs", "false"),
        ("ours", "true"),
        ("", ""),
    ]
    orders = (model.truth("", order)["good words"] for order in (pairs[0], pairs[0][::-1]))
    assert float(rows[0]["answer_probability"]) == pytest.approx(sum(orders) / 2, abs=2e-3)
    assert len(prompts(server)) == 4
    assert prompts(server, "theirs") == []


def test_a_prompt_file_swaps_its_pair(cli, probed):
    probed()
    write_rows([{"a": "one", "b": "two"}])
    Path("p.yaml").write_text(
        "messages: [{role: user, content: '{a} or {b}?'}]\nanswers: {first: A, second: B}"
    )
    flags = ("--prompt", "p.yaml", "--column", "options=a,b", "--dry-run", "--json")
    shown = cli("label", "in.csv", *flags).json()["prompts"]
    assert [one["messages"][0]["content"] for one in shown] == ["one or two?", "two or one?"]


def test_a_tie_stays_a_tie_in_both_orders(cli, probed):
    likes = {"one two": {"x": 6, "y": 1, "z": 3}, "two one": {"x": 2, "y": 7, "z": 1}}
    model = ToyModel()
    model.beliefs = lambda asked, _: next((v for k, v in likes.items() if k in asked), None)
    probed("llama-server", model=model)
    write_rows([{"a": "one", "b": "two"}])
    user = "{a} {b}\\n\\nWhich?\\nOptions: x, y, z\\nAnswer with one option."
    prompt = f'messages: [{{role: user, content: "{user}"}}]\nanswers: {{a: x, b: "y", Tie: z}}'
    Path("p.yaml").write_text(prompt)
    judging = command("in.csv", "out.csv", "--prompt", "p.yaml", "--column", "options=a,b")
    cli(*judging).failed(0)
    (row,) = read_rows()
    assert (row["answer"], row["answer_flipped"]) == ("a", "false")
    assert float(row["answer_probability"]) == pytest.approx((0.6 + 0.7) / 2, abs=0.01)
    assert "prefers" not in cli(*judging).err
    likes["two one"] = likes["one two"] = {"x": 8, "y": 1, "z": 1}
    assert cli(*judging, "--store", "new.sqlite").failed(0, "first place", "0.80", "be 0.50")
    Path("p.yaml").write_text(prompt.replace("Tie", "neither"))
    assert cli(*judging).failed(2, "named 'tie'")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (command("in.csv", "in.csv"), "would overwrite in.csv"),
        (command("in.csv", "link.csv"), "would overwrite in.csv"),
        (command("in.csv", "out.txt"), "ends in .csv"),
        (command("in.csv", "in.csv/out.csv"), "cannot be written"),
        (("label", "in.csv", *URGENT), "--out"),
        ((*command(), "--name", "id"), "'id', and that name is taken"),
        ((*command(), "--store", "jevify.yaml"), "would overwrite"),
        ((*command(), "--store", "other.db"), "another program's"),
        ((*command(), "--store", "note.txt"), "holds no answers"),
        ((*command(), "--column", "state=body"), "names no column"),
        ((*command(), "--column", "state=text.0"), "matches no value"),
        ((*command(), "--column", "stat=text"), "no such field"),
        ((*command(), "--column", "gold=id", "-o", "a", "-o", "b"), "line 4: the answer '2'"),
        ((*command(), "--column", "gold=text", "--column", "state=text"), "holds the gold"),
        ((*command(), "--agree", 0.9), "--escalate"),
        ((*command(), "--escalate", "jevify.yaml", "--agree", 95), "such as 0.95"),
        ((*command(), "--nearest"), "--examples"),
        ((*command(), "--questions", "q.yaml"), "one of --question, --questions and --prompt"),
        (command("in.csv", "out.xlsx"), "A workbook holds 2 rows"),
    ],
)
def test_bad_input_is_refused_before_anything_is_asked(cli, probed, monkeypatch, arguments, words):
    monkeypatch.setattr("jevify.tables.writing.workbook.MAX_ROWS", 3)
    server = probed()
    tickets(range(3))
    Path("link.csv").symlink_to("in.csv")
    Path("note.txt").write_text("A note. " * 100)
    with closing(sqlite3.connect("other.db")) as other:
        other.execute("CREATE TABLE theirs (a)")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert cli(*arguments).failed(2, words)
    assert server.requests == []
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_output_that_is_open_is_written_later_with_nothing_asked(cli, probed):
    probed()
    tickets(range(2))
    Path("~$out.csv").touch()
    assert cli(*command()).failed(2, "open in another program", "run the same job again")
    Path("~$out.csv").unlink()
    assert counts(cli(*command())) == (2, 0, 2, 0)


def test_an_input_that_changes_meanwhile_is_not_joined_to_the_answers(cli, probed):
    server = probed()
    tickets(range(3))
    server.after(4, lambda: tickets([2, 1, 10]))
    assert cli(*command()).failed(2, "changed while")
    assert not Path("out.csv").exists()
    assert counts(cli(*command())) == (3, 1, 2, 0)


def test_a_store_of_a_later_version_is_refused(cli, probed):
    probed()
    tickets([1])
    cli(*command())
    with closing(sqlite3.connect("out.csv.answers.sqlite")) as store:
        store.execute("PRAGMA user_version = 4")
    assert cli(*command()).failed(2, "format version 4", "Upgrade")


def in_a_process(*arguments, **settings):
    jevify = [sys.executable, "-m", "jevify", *arguments]
    return subprocess.Popen(jevify, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_run_loses_no_checked_answer(cli, probed, stop):
    server = probed()
    tickets(range(2))
    cli(*command())
    earlier = Path("out.csv").read_bytes()
    tickets(range(300))
    with in_a_process(*command()) as process:
        server.after(250, lambda: process.send_signal(stop))
        process.communicate()
    assert Path("out.csv").read_bytes() == earlier
    texts = [str(one.body) for one in server.requests]
    checks = [at for at, text in enumerate(texts) if "Ticket" not in text]
    # A request that was under way as the check began is not vouched for by it.
    checked = sum("Ticket" in text for text in texts[: checks[-3]]) - 16
    assert counts(cli(*command()))[2] >= checked > 50
    assert_true_answers(read_rows())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("out", "room"),
    [("out.csv", 55_000), *((f"out.{end}", 105_000) for end in ("csv", "xlsx", "parquet"))],
)
def test_a_full_disk_loses_no_checked_answer(cli, probed, out, room):
    probed()
    tickets(range(2))
    cli(*command("in.csv", out))
    earlier = Path(out).read_bytes()
    tickets(
        range(300 if room > 55_000 else 700),
        note=lambda n: "".join(short_digest([n, part]) for part in range(60)),
    )

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    with in_a_process(*command("in.csv", out), preexec_fn=limit) as process:
        said = process.communicate()[1].decode()
    assert (process.returncode, "cannot be written" in said) == (2, True), said
    assert "Traceback" not in said
    assert ("sqlite cannot be written" in said) == (room == 55_000)
    assert Path(out).read_bytes() == earlier
    assert counts(cli(*command("in.csv", out)))[2] >= (300 if room > 55_000 else 50)


@pytest.mark.slow
def test_a_model_that_a_check_would_pass_shares_no_answers(cli, probed):
    probed("llama-server")
    tickets(range(5))
    assert counts(cli(*command())) == (5, 5, 0, 0)
    Path("jevify.yaml").unlink()
    probed("llama-server", faults=["bfloat16"])
    assert counts(cli(*command())) == (5, 5, 0, 0)
    cli("probe").failed(0)
    assert counts(cli(*command())) == (5, 0, 5, 0)


def test_a_filled_review_is_kept_and_is_for_its_own_question(cli, probed):
    probed()
    tickets(range(12))
    reviewing = (*command(), "--review", 12)
    assert cli(*reviewing).failed(0, "Next: fill in out.review.csv")
    rows = read_rows("out.review.csv")
    retyped = [{"Answer_Gold": "yes", "review_key": row["review_key"]} for row in rows]
    write_rows(retyped, "out.review.csv")
    assert "Next: fill in" not in cli(*reviewing).err
    assert read_rows("out.review.csv") == retyped
    gold = ("--gold", "out.review.csv")
    assert "another question" not in cli(*command(), *gold).err
    other = command("in.csv", "out.csv", "--question", "Is it spam?", *gold)
    assert cli(*other).failed(0, "drawn for another question")


def test_what_cannot_be_written_is_an_error_with_no_traceback(cli, probed):
    probed()
    tickets(range(1))
    assert cli(*command("in.csv", "x" * 300 + ".csv")).code == 2


def test_an_output_that_a_person_edited_is_kept(cli, probed):
    probed()
    tickets(range(2))
    cli(*command())
    assert "was changed" not in cli(*command()).err
    edited = Path("out.csv").read_text() + "9,A row of my own,yes,,\n"
    Path("out.csv").write_text(edited)
    assert cli(*command()).failed(0, "is kept as out.edited-1.csv")
    assert (Path("out.edited-1.csv").read_text(), len(read_rows())) == (edited, 2)


def test_grades_are_weighted_on_their_own_scale(cli, probed):
    probed("llama-server")
    user = "{text}\\n\\nHow good?\\nOptions: 1, 2\\nAnswer with one option."
    Path("p.yaml").write_text(
        f'messages: [{{role: user, content: "{user}"}}]\ntype: score\nanswers: {{1: "1", 2: "2"}}'
    )
    write_rows([{"text": "Ticket 7 came"}, {"text": ""}])
    result = cli(*command("in.csv", "out.csv", "--prompt", "p.yaml")).json()
    asking = ("ask", "--prompt", "p.yaml", "--state", "Ticket 7 came")
    grade = 1 + cli(*asking, "--json").answer["score"]
    assert float(read_rows()[0]["answer_score"]) == pytest.approx(grade)
    assert result["questions"]["answer"]["mean_score"] == pytest.approx(grade)
    assert cli(*asking).out.startswith(f"{grade:.2f} of 1 to 2")
