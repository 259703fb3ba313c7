"""`eval`, `label` and `tune` read a table alike, and send the same prompts for it."""

import json
from pathlib import Path

import pyarrow
import pytest
import yaml

import jevify
from jevify.cli import inputs
from jevify.cli.application import application
from jevify.pipeline.inputs import InputKeywords
from tests.labelling.tables import TEAMS, URGENT, prompts, read_rows, truth, write_rows

WHICH = ("--question", "Which team?")
OF_TEAMS = tuple(word for team in TEAMS for word in ("-o", team))
PLAIN = """\
urgent: {question: "Is it urgent?"}
team: {question: "Which team?", options: {billing: Invoices, sales: , support: Faults}}
anger: {question: "How angry?", levels: [1, 2, 3]}
"""
JUDGE = """\
messages: [{role: user, content: "Ticket {first} or {second}?\\nAnswer yes or no."}]
answers: {first: ["yes", "Yes"], second: ["no", "No"]}
"""
NOTE = """\
messages: [{role: user, content: "{examples}{text}\\n\\nIs it urgent?\\nAnswer yes or no."}]
example: "{text}: {answer}\\n"
answers: {"yes": ["yes", "Yes"], "no": ["no", "No"]}
"""


def rows(count=110, start=0, **columns):
    return [
        {"id": n, "text": f"Ticket {n} came"} | {name: make(n) for name, make in columns.items()}
        for n in range(start, start + count)
    ]


def team(n):
    return TEAMS[n % 3]


def yes_or_no(n):
    return ("yes", "no")[n % 2]


@pytest.fixture(autouse=True)
def server(probed):
    for name, text in {"plain.yaml": PLAIN, "judge.yaml": JUDGE, "note.yaml": NOTE}.items():
        Path(name).write_text(text)
    write_rows(rows(6, 500, label=team), "teams.csv")
    write_rows(rows(6, 500, label=yes_or_no), "solved.csv")
    return probed("vllm")


def sent_by(cli, server, job, *flags):
    server.requests.clear()
    out = {"eval": ("--out", "run"), "label": ("--out", "out.csv"), "tune": ()}[job]
    cli(job, "in.csv", *out, *flags).failed(0)
    return sorted(prompts(server))


CASES = {
    "options": (rows(label=team), (*WHICH, *OF_TEAMS)),
    "classes": (rows(label=team), WHICH),
    "yes or no": (rows(label=yes_or_no), URGENT),
    "levels": (rows(gold=lambda n: 1 + n % 2), (*WHICH, "--level", 1, "--level", 2, "--level", 3)),
    "questions": (
        rows(urgent_gold=yes_or_no, team_gold=team, anger_gold=lambda n: 1 + n % 3),
        ("--questions", "plain.yaml"),
    ),
    "examples": (rows(label=team), (*WHICH, "--examples", "teams.csv", "--shots", 2)),
    "prompt": (rows(label=yes_or_no), ("--prompt", "note.yaml", "--examples", "solved.csv")),
    "a sample": (rows(130, label=team), (*WHICH, *OF_TEAMS, "--limit", 105, "--seed", 3)),
    "text=": (
        rows(label=team, body=str, note=lambda n: f"Ticket {n} again"),
        (*WHICH, *OF_TEAMS, "--column", "text=note", "--ignore", "text,body"),
    ),
    "template": (rows(label=team), (*WHICH, *OF_TEAMS, "--template", "{text}? {question}")),
    "own options": (
        rows(
            question=lambda n: f"Is it {n}?",
            A=str,
            B=lambda n: "no idea",
            answer=lambda n: "AB"[n % 2],
        ),
        ("--column", "state=text", "--name", "said"),
    ),
    "a pair": (
        rows(ours=str, theirs=lambda n: f"Not {n}", gold=lambda n: ("ours", "theirs")[n % 2]),
        ("--question", "Which is better?", "--column", "options=ours,theirs"),
    ),
    "a judge": (
        rows(first=str, second=lambda n: f"Not {n}", gold=lambda n: ("first", "second")[n % 2]),
        ("--prompt", "judge.yaml", "--column", "options=first,second", "--ignore", "text"),
    ),
}


@pytest.mark.parametrize(
    "with_tune", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["", "tune"]
)
@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_the_same_table_and_flags_give_the_same_prompts(cli, server, case, with_tune):
    table, flags = CASES[case]
    write_rows(table if with_tune else table[:6])
    scored = sent_by(cli, server, "eval", *flags)
    assert len(set(scored)) >= min(len(read_rows("in.csv")), 105)
    assert sent_by(cli, server, "label", *flags) == scored
    if with_tune:
        # It also tries other prompts and orders.
        assert set(scored) <= set(sent_by(cli, server, "tune", *flags))


def test_every_shared_keyword_is_a_flag_of_all_three():
    declared = inputs.about_the_table() | inputs.about_the_run()
    assert declared.keys() == InputKeywords.__optional_keys__
    commands = application().commands
    flags = [{one.opts[0] for one in commands[job].params} for job in ("eval", "label", "tune")]
    assert len(set.intersection(*flags) - {"files", "--out", "--json", "--trace"}) == len(declared)


def test_an_unknown_keyword_is_refused():
    with pytest.raises(TypeError, match="'qestion'"):
        jevify.evaluate("teams.csv", qestion="Which team?")


def test_eval_scores_each_of_several_questions(cli):
    def said(n):
        return truth(f"Ticket {n} came")[0]

    write_rows(rows(9, urgent=said, team=team))
    result = cli("eval", "in.csv", "--questions", "plain.yaml", "--out", "run", "--json").json()
    urgent, teams, anger = (result["by_question"][id] for id in ("urgent", "team", "anger"))
    assert (result["items"], result["scored"], anger["unlabelled"]) == (27, 18, 9)
    assert (urgent["accuracy"], list(teams["by_class"])) == (1, list(TEAMS))
    assert result["accuracy"] == pytest.approx((1 + teams["accuracy"]) / 2)
    assert "urgent" in cli("report", "run").out


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("{question: Q, options: [a, b], levels: [a, b]}", "both options and levels"),
        ("{question: Q, option: [a, b]}", "Unknown key 'option'"),
        ("{question: Q, options: a}", "The options must be a list"),
        ("{question: }", "is empty"),
        ("{question: Which team}", "has no options"),
    ],
)
def test_a_fault_in_plain_words_is_named(cli, entry, words):
    Path("bad.yaml").write_text(f"q: {entry}")
    assert cli("label", "teams.csv", "--questions", "bad.yaml", "--out", "o.csv").failed(2, words)


def test_label_says_which_rows_are_outside_the_limit(cli):
    result = cli("label", "teams.csv", *URGENT, "--head", 2, "--out", "out.csv", "--json").json()
    assert (result["rows"], result["asked"], result["empty"]) == (6, 2, 0)
    assert [bool(row["answer"]) for row in read_rows()] == [True] * 2 + [False] * 4
    assert "outside --head" in read_rows()[-1]["answer_error"]


def test_label_names_a_rows_own_options_by_their_letters(cli):
    quiz = [
        {"question": "What is the capital of France?", "options": options}
        for options in (["Rome", "Paris"], ["Oslo", "Rome", "Paris"])
    ]
    assert [row["answer"] for row in jevify.label(quiz).table] == ["B", "C"]


@pytest.mark.slow
def test_a_fit_applies_only_with_the_examples_that_it_was_made_with(cli):
    write_rows(rows(130, label=lambda n: TEAMS[n % 7 == 0]))
    asking, shown = ("in.csv", *WHICH, *OF_TEAMS), ("--examples", "teams.csv")
    assert cli("tune", *asking, *shown, "--json").json()["saved"]
    assert yaml.safe_load(Path("jevify.yaml").read_text())["tuning"]["version"] == 3
    for flags, is_tuned in ((shown, True), ((), False), ((*shown, "--shots", 2), False)):
        ran = cli("eval", *asking, "--limit", 3, "--out", f"run{len(flags)}", "--json", *flags)
        assert (ran.json()["raw"] is not None, "is not applied" not in ran.err) == (is_tuned,) * 2


class TestWhereTheyDisagreed:
    def golds(self, cli, table, *flags):
        """Each job's accuracy, which is 1 where the gold is read as the model's own answer."""
        write_rows(table)
        scored = cli("eval", "in.csv", *flags, "--out", "run", "--json")
        labelled = cli("label", "in.csv", *flags, "--out", "out.csv", "--json")
        assert scored.code == labelled.code
        if scored.code:
            return scored.err, labelled.err
        return scored.json()["accuracy"], labelled.json()["questions"]["answer"]["accuracy"]

    def test_an_arrow_table_and_the_only_column_of_prose(self, server):
        table = pyarrow.table({"id": [1], "complaint": ["Ticket 1 came"], "region": ["north"]})
        result = jevify.evaluate(table, question="Is it urgent?")
        assert result.results[0].state == "Ticket 1 came"
        assert jevify.label(table, question="Is it urgent?").shown == ("complaint",)

    def test_golds_that_are_letters(self, cli):
        def letter(n):
            return "ABC"[TEAMS.index(truth(f"Ticket {n} came", "Which team?", TEAMS)[0])]

        assert self.golds(cli, rows(6, gold=letter), *WHICH, *OF_TEAMS) == (1, 1)

    def test_golds_that_number_a_pair(self, cli):
        pairs = [{"a": "Rome", "b": "Paris", "best": 2}, {"a": "Paris", "b": "Oslo", "best": 1}]
        question = ("--question", "What is the capital of France?")
        columns = ("--column", "options=a,b", "--column", "answer=best")
        assert self.golds(cli, pairs, *question, *columns) == (1, 1)

    def test_one_is_yes_unless_the_column_may_be_an_index(self, cli):
        def bit(n):
            return int(truth(f"Ticket {n} came")[0] == "yes")

        flags = (*URGENT, "-o", "yes", "-o", "no")
        assert all("ambiguous" in said for said in self.golds(cli, rows(6, gold=bit), *flags))
        assert self.golds(cli, rows(6, gold=bit), *flags, "--column", "answer=gold") == (1, 1)

    def test_gold_is_still_an_index_in_eval_and_a_name_in_label(self, cli):
        write_rows(rows(3, right=lambda n: 1 if n < 2 else ""))
        flags = ("in.csv", *WHICH, "-o", 1, "-o", 2, "--column", "gold=right")
        assert json.loads(cli("suite", *flags).out.splitlines()[0])["gold"] == 1
        cli("label", *flags, "--out", "out.csv").failed(0)
        assert read_rows()[0]["answer_corrected"] == "1"

    def test_an_unused_passage_stops_both(self, cli, server):
        table = rows(3, hypothesis=lambda n: "It is late.")
        assert all("looks like a passage" in said for said in self.golds(cli, table, *URGENT))
        assert server.requests == []

    @pytest.mark.parametrize(("job", "out"), [("eval", "run"), ("label", "out.csv")])
    def test_an_empty_value_is_named(self, cli, job, out):
        write_rows([{"first": "one", "second": "two"}, {"first": "three", "second": ""}])
        ran = cli(job, "in.csv", "--prompt", "judge.yaml", "--out", out)
        assert ran.failed(0, "line 3: this row has an empty {second}")

    def test_a_judge_is_asked_in_both_orders(self, cli, server):
        write_rows([{"first": "one", "second": "two"}])
        sent = sent_by(
            cli, server, "eval", "--prompt", "judge.yaml", "--column", "options=first,second"
        )
        assert {"Ticket one or two?", "Ticket two or one?"} <= {one.split("\n")[0] for one in sent}


class TestLabelGuessesLittle:
    def shown(self, cli, *flags):
        plan = cli("label", "in.csv", "--dry-run", "--json", *flags).json()
        return plan["prompts"][0]["messages"][0]["content"]

    @pytest.mark.parametrize(
        ("golds", "flags"),
        [
            ((1, 2, 0), ("--level", 1, "--level", 2, "--level", 3)),
            ((1, 2, 1), ("--level", "low", "--level", "mid", "--level", "high")),
            (("yes", "no", "yse"), ()),
        ],
    )
    def test_a_doubtful_gold_is_refused(self, cli, golds, flags):
        write_rows(rows(3, gold=golds.__getitem__))
        assert cli("label", "in.csv", *URGENT, "--out", "out.csv", *flags).failed(2, "the answer")

    def test_a_question_of_yes_or_no_takes_no_classes(self, cli):
        write_rows(rows(3, category=team))
        assert "yes or no" in self.shown(cli, *URGENT)
        assert cli("label", "in.csv", *WHICH, "--dry-run").failed(0, "the classes in 'category'")

    def test_a_pair_takes_no_column_for_its_golds(self, cli):
        write_rows(rows(2, a=str, b=lambda n: "B. two", label=lambda n: "tie"))
        assert "B. B. two" in self.shown(cli, *WHICH, "--column", "options=a,b")

    def test_examples_show_the_columns_that_the_rows_show(self, cli):
        write_rows([{"complaint": "The lift is stuck", "n": 1}])
        write_rows([{"complaint": "No heat", "comment": "Seen by Ops", "label": "yes"}], "ex.csv")
        prompt = self.shown(cli, *URGENT, "--examples", "ex.csv")
        assert ("No heat" in prompt, "Ops" in prompt) == (True, False)

    @pytest.mark.parametrize("column", ["group", "index"])
    def test_the_only_prose_is_the_text_whatever_its_name(self, cli, column):
        write_rows([{column: "The lift is stuck", "n": 1}])
        assert "The lift" in self.shown(cli, *URGENT)

    def test_a_limit_empties_no_answer_unannounced(self, cli):
        run = ("label", "teams.csv", *URGENT, "--out", "out.csv")
        cli(*run).failed(0)
        assert cli("label", "out.csv", *URGENT, "--in-place", "--limit", 2).failed(2, "--limit")
        assert cli(*run, "--limit", 2).failed(0, "changed 4 of the 6 answers")
