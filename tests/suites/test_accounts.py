"""Nothing in a file is dropped without a word."""

import csv
import io
import json
from itertools import count
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jevify.core.errors import InputError
from jevify.suites.column_usage import UNUSED

QUIZ = {"question": "Q", "options": ["x", "y"], "answer": "y"}
LONG = "The owl left at dusk. " * 12
NAMES = (
    "id;question;prompt;passage;context;hint;text;body;A;B;C;b;D;Opton C;label;subject;type;"
    "notes;source;premise;group;topic;;Frage"
)


def table(header, *rows):
    csv.writer(text := io.StringIO()).writerows([header, *rows])
    return text.getvalue()


@settings(max_examples=300, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from(NAMES.split(";")), max_size=4),
    st.sampled_from([["question", "A", "B"], ["text"], ["question", "passage"]]),
    st.randoms(),
    st.sampled_from([{}, {"question": "Which?"}, {"template": "{id}"}, {"ignore": ["hint"]}]),
    st.booleans(),
)
def test_every_cell_is_in_an_item_or_was_reported(load, extra, core, random, given, as_json):
    header, serial = list(dict.fromkeys(core + extra)), count(1000)
    random.shuffle(header)
    rows = [
        {name: f"word w{next(serial)}" if random.random() > 0.1 else "" for name in header}
        for _ in range(3)
    ]
    try:
        suite = load(rows if as_json else table(header, *(row.values() for row in rows)), **given)
    except InputError:
        return
    printed, said = "".join(item.to_json() for item in suite.items), "".join(suite.omissions)
    reported = {one.name for one in suite.columns if one.use == "ignored"}
    reported |= {one.name for one in suite.columns if one.use == UNUSED and repr(one.name) in said}
    filled = [row for row in rows if as_json or any(row.values())]
    lost_rows = [
        row
        for row in filled
        if any(
            cell and cell not in printed and (name or f"(column {at})") not in reported
            for at, (name, cell) in enumerate(row.items(), 1)
            if name not in reported
        )
    ]
    left_out = len(filled) - len(suite.items)
    assert len(lost_rows) <= left_out
    assert not left_out or f"not asked: {left_out} of the {len(filled)} " in said


def test_the_table_goes_to_standard_error_and_the_report_repeats_the_warning(cli, save, probed):
    path = save("question,A,B,answer,year,<b>by</b>\nQ,x,y,B,2020,Ann\x1b[2J\n")
    ran = cli("suite", path)
    assert ran.json()["gold"] == 1
    assert ran.err.splitlines()[-5:-1] == [
        "B          options   y",
        "answer     answer    B",
        "year       not used  2020",
        "<b>by</b>  not used  Ann\\x1b[2J",
    ]
    probed()
    assert cli("eval", path, "--out", "run").failed(0, "Used as", "text in '<b>by</b>'.")
    assert "text in '<b>by</b>'" in cli("report", "run", "--json").json()["omissions"][0]
    assert "&lt;b&gt;by" in Path("run/report.html").read_text()
    ran = cli("eval", path, "--out", "run", "--ignore", "<b>by</b>", "--json")
    assert (ran.json()["omissions"], "Warning" in ran.err) == ([], False)


@pytest.mark.parametrize(
    ("options", "stray"),
    [
        ("A,B,C,Opton D", "Opton D"),
        ("A,B,D", "D"),
        ("A,B,b", "B"),
        ("A,B,C,D (none)", "D (none)"),
        ("A,B,,x", "(column 4)"),
        ("option1,option2,opton3", "opton3"),
        ("Option A,Option B,C", "C"),
        ("optiona,optionb,optoinc", "optoinc"),
    ],
)
def test_a_stray_option_stops_the_run(options, stray, cli, save):
    header = options.split(",")
    path = save(table(["question", *header, "answer"], ["Q", *"1234"[: len(header)], "1"]))
    assert cli("suite", path).failed(2, f"{stray!r} looks like an option", "--ignore")


def test_the_advice_for_a_stray_option_works(cli, save):
    path = save("question,A,B,Opton C,answer\nQ,x,y,z,B\n")
    assert cli("suite", path).failed(2, "--column 'options=A,B,Opton C'", "--ignore 'Opton C'")
    assert len(cli("suite", path, "--column", "options=A,B,Opton C").json()["options"]) == 3
    assert len(cli("suite", path, "--ignore", "opton c").json()["options"]) == 2
    assert cli("suite", path, "--ignore", "Opton C,nope").failed(
        0, "'Opton C,nope', but there is no"
    )


@pytest.mark.parametrize(
    "name",
    [
        "Feedback A",
        "E-mail",
        "Vitamin C",
        "a_code",
        "A explanation",
        "level 1",
        "context_id",
        "1st",
    ],
)
def test_other_columns_beside_options_only_warn(name, load):
    suite = load(table(["question", "A", "B", name], ["Q", "x", "y", "some words"]))
    assert repr(name) in suite.omissions[0]


@pytest.mark.parametrize(
    "extra", [{"reading_passage": "It rained."}, {"Text": "It rained."}, {"Lesestück": LONG}]
)
def test_a_passage_stops_the_run_until_it_is_placed(extra, load, refusal):
    ((name, text),) = extra.items()
    assert f"{name!r} looks like a passage" in refusal([QUIZ | extra])
    assert load([QUIZ | extra], columns={"state": name}).items[0].state == text
    assert load([QUIZ | extra], ignore=name).warnings == ()


def test_long_remarks_only_warn(load):
    assert "'explanation'" in load([QUIZ | {"explanation": LONG}]).omissions[0]


def test_the_rest_of_an_object_is_accounted_for(load, refusal):
    row = {"doc": {"q": "Q", "story": "It rained."}, "options": ["x", "y"]}
    assert "'doc.story' looks like" in refusal([row], columns={"question": "doc.q"})
    assert load([row], columns={"question": "doc.q"}, ignore=["doc.story"]).warnings == ()


def test_what_stands_around_the_items_is_used_or_named(load):
    suite = load(json.dumps({"title": "Owls", "passage": "P", "questions": [QUIZ]}), "s.json")
    assert (suite.items[0].state, "not 'title'" in suite.omissions[0]) == ("P", True)
    assert "'Read this first'" in load("Read this first\n\nquestion,A,B\nQ,x,y\n").omissions[0]


def test_templates_and_prompts_are_accounted_for(load, refusal):
    suite = load([QUIZ | {"title": "Owls"}], template="{title}")
    uses = {one.name: one.use for one in suite.columns}
    assert (uses["title"], uses["question"]) == ("template", UNUSED)
    five = table(["question", *"ABCDE", "answer"], ["Q", *"vwxyz", "B"])
    assert "'E' looks like an option" in refusal(five, prompt="mmlu", set={"examples": ""})


@pytest.mark.parametrize(
    ("field", "path", "offered"),
    [("state", "doc.txt", "'doc.text'"), ("answer", "notes.0.value", "'notes.0.pick'")],
)
def test_a_path_that_reaches_nothing_is_refused(field, path, offered, load, refusal):
    rows = [QUIZ | {"doc": {"text": "P"}, "notes": [{"pick": "x"}]}]
    message = refusal(rows, columns={field: path})
    assert "matches no value" in message
    assert offered in message
    (item,) = load(rows, columns={"state": "doc.text", "answer": "notes.0.pick"}).items
    assert (item.state, item.gold) == ("P", 0)


def test_a_row_with_no_state_is_counted_and_never_asked(cli, save, probed):
    server = probed()
    path = save("text,label\nIt broke,yes\n ,no\nFine,no\n")
    figures = cli("eval", path, "--question", "Angry?", "--out", "run", "--json").json()
    assert figures["omissions"] == [
        "s.csv: items that have no state are not asked: 1 of the 3 (line 3)."
    ]
    lines = Path("run/results.jsonl").read_text().splitlines()
    assert [json.loads(line)["id"] for line in lines] == ["1", "3"]
    assert sum("Angry?" in str(request) for request in server.requests) == 2
    assert cli("suite", save("text,label\n,a\n,b\n"), "--question", "Q").failed(2, "every row has")


@pytest.mark.parametrize(
    ("column", "items", "said"),
    [("passage", 1, "not asked"), ("context", 2, "asked with no state"), ("hint", 2, "")],
)
def test_beside_a_question_only_some_states_are_optional(column, items, said, load):
    suite = load([QUIZ | {column: "P"}, QUIZ | {column: ""}])
    assert (len(suite.items), len(suite.warnings)) == (items, bool(said))
    assert said in "".join(suite.warnings)


def test_numbers_in_json_stay_as_written(load):
    line = '{"question": "Q", "state": {"é": [2.50]}, "options": [2.50, 1e3], "answer": 2.5}'
    (item,) = load(line, "s.json").items
    assert (item.question.names, item.gold, item.state) == (("2.50", "1e3"), 0, '{"é": [2.50]}')


def test_classes_that_may_be_none_are_pointed_out(load):
    labels = ["ham", "spam", "ham", "spam", "NA", "NA", "Total", "spma"]
    rows = [["Hi", label] for label in labels]
    suite = load(table(["text", "label"], *rows, ["Text", "Label"]), question="Q")
    assert len(suite.items) == len(labels)
    assert "a missing value or a total: 'NA', 'Total'." in suite.warnings[0]
    assert "one row each: 'spma'." in suite.warnings[1]


def test_results_hold_the_whole_state_and_are_no_suite(cli, save, probed):
    probed()
    state = "a" * 1999 + "z"
    cli("eval", save([QUIZ | {"state": state}]), "--out", "run").failed(0)
    with Path("run/results.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["state"] == state
    assert cli("suite", "run/results.csv").failed(2, "holds a run's results")


def test_an_earlier_run_says_that_its_file_is_now_read_better(cli, save, probed):
    probed()
    run = ("eval", save([QUIZ | {"hint": "Not x."}]), "--out", "run")
    cli(*run, "--ignore", "hint").failed(0)
    assert "An earlier jevify" not in cli(*run).err
    manifest = json.loads(Path("run/run.json").read_text())
    del manifest["reader_version"], manifest["omissions"]
    Path("run/run.json").write_text(json.dumps(manifest))
    assert cli(*run).failed(2, "An earlier jevify", "--ignore")
    assert cli(*run, "--ignore", "hint").failed(0, "1 of 1 are already done")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("o.yaml", "billing: Invoices, refunds\ntech: Faults\n"),
        ("o.json", '[{"name": "billing", "description": "Invoices, refunds"}, "tech"]'),
        ("o.csv", "Label;Description\nbilling;Invoices, refunds\ntech;\n"),
        ("o.txt", "billing: Invoices, refunds\r\n\r\ntech: Faults"),
    ],
)
def test_options_come_from_a_file_with_their_descriptions(name, content, cli, save):
    flags = ("--question", "Which?", "--options-file", save(content, name))
    item = cli("suite", save("text,label\nHi,tech\n"), *flags).json()
    assert (item["options"], item["gold"]) == (["billing", "tech"], 1)
    assert item["descriptions"][0] == "Invoices, refunds"


def test_described_yes_and_no_make_a_noul_and_bad_option_files_are_refused(load, save, refusal):
    (item,) = load("text\nHi\n", question="Q", options={"no": "Calm", "yes": "Rude"}).items
    assert (item.question.type, item.question.descriptions) == ("noul", ["Rude", "Calm"])
    for name, content, cause in [
        ("o.csv", "billing,Invoices\ntech,Faults\n", "header row"),
        ("o.txt", "a\nb\na\n", "given 2 times"),
        ("o.yaml", "", "needs 2 to"),
    ]:
        assert cause in refusal("text\nHi\n", question="Q", options_file=save(content, name))


def test_eval_and_tune_take_the_flags_of_files(cli, save, probed):
    probed()
    rows = [{"text": f"Case {n}", "label": "ab"[n % 2], "body": "More words"} for n in range(4)]
    path = save(json.dumps({"dev": rows[:2], "test": rows}), "s.json")
    flags = ("--question", "Q", "--options-file", save("a: First\nb: Second", "o.yaml"))
    flags += ("--sheet", "test", "--ignore", "body")
    assert cli("eval", path, *flags, "--dry-run").out.count("Second") > 0
    assert "body    ignored" in cli("tune", path, *flags).err


@pytest.mark.parametrize("job", ["eval", "label", "tune"])
@pytest.mark.parametrize(
    ("first", "second", "cells"),
    [
        ("message", "details", ["サーバー室が火事です"] * 4),
        ("subject", "body", ["Hi", "the server room is on fire", "Help", "ok"]),
        ("message", "詳細", ["了解", "サーバー室が火事です", "はい", "ห้องเซิร์ฟเวอร์ไฟไหม้"]),
        ("text", "Anmerkung", ["Hallo", *["Der Server brennt."] * 3]),
    ],
)
def test_a_second_text_stops_every_job(job, first, second, cells, cli, save, probed):
    server = probed()
    rows = [[f"Ticket {n} came", cell, "ab"[n % 2]] for n, cell in enumerate(cells)]
    path, sent = save(table([first, second, "label"], *rows)), len(server.requests)
    run = (job, path, "--question", "Which?", "--out", "out.csv" if job == "label" else "out")
    assert cli(*run).failed(2, f"--column {'' if second.isascii() else chr(39)}state=", "--ignore")
    assert len(server.requests) == sent
    if job == "label":
        cli(*run, "--column", f"state={first},{second}").failed(0)
        assert any(cells[1] in str(one.body) for one in server.requests[sent:])
        cli(*run, "--ignore", "subject" if first == "subject" else second).failed(0)


def test_a_run_that_was_begun_without_its_second_text_goes_on(cli, save, probed):
    probed()
    rows = [[f"Ticket {n} came", "Der Server brennt.", "ab"[n % 2]] for n in range(4)]
    run = ("eval", save(table(["text", "more", "label"], *rows)), "--question", "Which?")
    cli(*run, "--out", "out", "--ignore", "more").failed(0)
    assert cli(*run, "--out", "out").failed(2, "--ignore")
    manifest = Path("out/run.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"reader_version": 3}))
    cli(*run, "--out", "out").failed(0)


@pytest.mark.parametrize(
    "cells",
    [
        ["TK-2031-A", "TK-2032-B"],
        ["Monday, May 3, 2026 10:00 AM", "3 de mayo de 2026", "2026年5月3日"],
        ["Ann Lee", "New York City"],
        ["tech support", "billing"],
        ["Neither agree nor disagree", "Agree"] * 2,
        ["技術サポート", "請求"] * 2,
        ["ann@example.org", "https://example.org/a/b?c=d"],
        ["12 kg", "1 200,50 €"],
    ],
)
def test_what_is_no_second_text_needs_no_flag(cells, load):
    suite = load(table(["text", "other"], *(["It drips.", cell] for cell in cells)), question="Q")
    assert len(suite.items) == len(cells)


def test_a_text_with_no_spaces_is_found_beside_its_number(load):
    (item,) = load("番号,本文\n1,サーバー室が火事です\n", question="Q").items
    assert item.state == "サーバー室が火事です"


def test_a_second_text_beside_a_question_stops_unless_its_layout_is_published(load, refusal):
    assert "'資料' looks like more text" in refusal([QUIZ | {"資料": "梟は夕方に飛び立った。"}])
    row = {"question": "is it", "title": "Owls of the north", "answer": True, "passage": "P"}
    assert load([row]).items[0].state == "P"


def test_classes_that_differ_by_a_full_stop_are_refused_unless_they_are_named(load, refusal):
    content = "text,label\nHi,help\nHo,help.\nHa,bill\n"
    assert "spell them alike" in refusal(content, question="Q")
    assert len(load(content, question="Q", options=["help", "help.", "bill"]).items) == 3


def test_an_open_question_is_not_asked_as_yes_or_no(load, refusal):
    assert "has no options" in refusal("text\nHi\n", question="Which team?")
    (item,) = load("text\nHi\n", question="When wet, does it slip?", options=["yes", "no"]).items
    assert item.question.type == "noul"
