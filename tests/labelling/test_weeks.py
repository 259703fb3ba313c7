"""The same command week after week: checks add up, and the totals hold."""

import datetime
import json
import re
import shutil
import sqlite3
from base64 import b64encode
from contextlib import closing
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import jevify
from jevify.fake import ToyModel
from jevify.tables.dates import read_date
from jevify.tables.opening import open_file
from tests.labelling.tables import URGENT, command, prompts, read_rows, tickets, write_rows

SHEET = "out.review.csv"
WEEKLY = (*command(), "--review", 40)
TAGS = 'topics: {question: "Does it mention {tag}?", tags: {card: a card, money: ""}}\n'


def number(text):
    return int(re.match(r"Ticket (\d+)", text)[1])


def gold(n):
    """A fifth of the first hundred rows, and most of the later ones."""
    return "yes" if n % 5 == 0 or (n >= 100 and n % 5 < 4) else "no"


def beliefs(text, _):
    """It says yes to every even row, and finds a card in those and money in every third."""
    if not text.startswith("Ticket"):
        return None
    says_yes = number(text) % (3 if "money" in text else 2) == 0
    return [0.9, 0.1] if says_yes else [0.1, 0.9]


@pytest.fixture
def server(probed):
    return probed(model=ToyModel(beliefs))


def fill(skips=lambda n: False, path=SHEET, answer=gold):
    """Gives the rows' numbers."""
    rows = read_rows(SHEET)
    for row in rows:
        row["answer_gold"] = "" if skips(n := number(row["text"])) else answer(n)
    write_rows(rows, path)
    return [number(row["text"]) for row in rows]


def holds(share, truth):
    return share["interval"][0] <= truth <= share["interval"][1]


def month(n):
    return f"2026-0{1 + (n >= 100) + (n >= 150)}-{1 + n % 28:02}"


@pytest.mark.parametrize("is_useful", [False, True])
def test_a_model_no_better_than_one_answer_gets_a_warning(cli, server, is_useful):
    tickets(range(100))
    cli(*WEEKLY)
    fill(answer=(lambda n: "no" if n % 2 else "yes") if is_useful else gold)
    ran = cli(*WEEKLY, "--report", "page.html")
    assert ("Always answering 'no' would score" in ran.err) != is_useful
    assert ("do not rely on" in Path("page.html").read_text()) != is_useful


@pytest.mark.parametrize(("last", "is_warned"), [(0.1, True), (0.9, False)])
def test_one_answer_for_every_row_gets_a_warning(cli, probed, last, is_warned):
    def first_option(text, _):
        return [0.5, 0.1, last if "Ticket 29" in text else 0.1] if "Ticket" in text else None

    probed(model=ToyModel(first_option))
    tickets(range(30))
    ran = cli(*command(), "-o", "red", "-o", "blue", "-o", "green")
    assert ("gave every row the answer 'red'" in ran.err) == is_warned


def test_a_small_week_gets_enough_checks_for_shares_of_its_own(cli, server):
    weekly = (*command(), "--review", 15, "--group", "day:month")
    tickets(range(100), day=month)
    cli(*weekly)
    fill()
    tickets(range(125), day=month)
    assert cli(*weekly).json()["to_review"] == 10
    fill()
    groups = cli(*weekly).json()["by_group"].values()
    assert [one["questions"]["answer"]["shares_of"] for one in groups] == ["truth", "truth"]


def test_the_page_explains_its_weeks_and_marks_unchecked_examples(cli, server):
    tickets(range(20), day=lambda n: "2026-12-09")
    weekly = (*WEEKLY, "--group", "day:week", "--report", "page.html")
    cli(*weekly)
    assert Path("page.html").read_text().count("guess)") == 6
    fill()
    cli(*weekly)
    page = Path("page.html").read_text()
    assert "2026-W50 is the week that starts on 7 December 2026." in page
    assert "guess)" not in page


def test_the_sample_grows_with_the_table_and_keeps_every_check(cli, server):
    weekly = (*WEEKLY, "--group", "day:month")
    tickets(range(100), day=month)
    assert cli(*weekly).failed(0, "which has 40 rows to check")
    first = fill()
    tickets(range(155), day=month)
    ran = cli(*weekly)
    assert ran.failed(0, "55 rows were added", "Check 22 more rows", "out.review.edited-1.csv")
    result, second = ran.json(), fill()
    findings = result["questions"]["answer"]
    assert (result["asked"], result["to_review"], min(second) >= 100) == (55, 22, True)
    assert (findings["shares_of"], result["shares"]["answer"]["yes"]["interval"]) == ("model", None)
    assert findings["covered"]["rows"] == 100
    assert holds(findings["covered"]["shares"]["yes"], 0.2)
    assert [g["questions"]["answer"]["shares_of"] for g in result["by_group"].values()] == [
        *("truth", "model", "model")
    ]
    assert cli(*weekly).json()["to_review"] == 0
    # The store alone has them now, however the table is sorted.
    for sheet in Path().glob("out.review*"):
        sheet.unlink()
    tickets(reversed(range(155)), day=month)
    result = cli(*command(), "--group", "day:month").json()
    assert result["questions"]["answer"]["checked"] == len({*first, *second}) == 62
    assert holds(result["shares"]["answer"]["yes"], (20 + 44) / 155)
    groups = result["by_group"]
    assert {name: one["rows"] for name, one in groups.items()} == {
        "2026-01": 100,
        "2026-02": 50,
        "2026-03": 5,
    }
    assert holds(groups["2026-02"]["shares"]["answer"]["yes"], 0.8)
    assert groups["2026-03"]["shares"]["answer"]["yes"] == {"share": 0.6, "interval": None}
    shown = cli("label", "in.csv", "--out", "out.csv", *URGENT, "--group", "day:month").out
    assert re.search(r"2026-03 +5 +\d +yes +0.600 +uncorrected", shown)
    assert b"Ticket" not in Path("out.csv.answers.sqlite").read_bytes()


@pytest.mark.slow
def test_skipped_rows_widen_the_interval_and_are_not_shown_again(cli, server):
    tickets(range(100))
    cli(*WEEKLY)
    first = fill(skips=lambda n: gold(n) == "yes")
    ran = cli(*command(), "--review", 60)
    skipped = sum(gold(n) == "yes" for n in first)
    assert ran.failed(0, f"{skipped} of the 40 sampled rows were skipped")
    yes = ran.json()["shares"]["answer"]["yes"]
    assert (yes["interval"][0], yes["interval"][1] > skipped / 40) == (0, True)
    second = fill()
    assert (len(second), set(first) & set(second)) == (20, set())


@pytest.mark.slow
def test_a_reviewer_who_fills_in_only_yes_gets_no_true_share(cli, server):
    tickets(range(100))
    cli(*command(), "--review", 80)
    fill(skips=lambda n: gold(n) == "no")
    ran = cli(*command(), "--gold", SHEET)
    assert ran.failed(0, "were skipped, so these shares still include")
    assert ran.json()["shares"]["answer"]["yes"] == {"share": 0.5, "interval": None}


def test_a_gold_corrects_its_own_row(cli, server):
    tickets(range(4), answer_gold=lambda n: "no" * (n == 0))
    assert cli(*command()).json()["questions"]["answer"]["shares_of"] == "model"
    assert [(row["answer"], row["answer_corrected"]) for row in read_rows()] == [
        *(("yes", "no"), ("no", "no"), ("yes", "yes"), ("no", "no"))
    ]


def test_a_sheet_that_came_back_under_another_name_is_not_left_to_fill_in_again(cli, server):
    tickets(range(3))
    cli(*WEEKLY)
    fill(path="mailed.csv")
    for _ in range(2):
        assert "filled in" not in cli(*WEEKLY, "--gold", "mailed.csv").err
        assert read_rows(SHEET) == []


def test_a_text_is_shown_once_unless_it_changes(cli, server):
    rows = tickets([n % 6 for n in range(18)])
    cli(*WEEKLY)
    assert sorted(fill()) == list(range(6))
    rows[0]["text"] = "Ticket 77 came"
    write_rows([*rows, rows[1]])
    assert cli(*WEEKLY).json()["questions"]["answer"]["gold_rows"] == 18
    assert fill() == [77]


@pytest.mark.parametrize("out", ["out.csv", "out.xlsx"])
def test_a_sheet_names_a_file_for_a_picture_that_is_held_as_base64(cli, server, solid, out):
    write_rows([{"image": b64encode(Path(solid("red")).read_bytes()).decode()}])
    assert cli(*command("in.csv", out), "--review", 1).failed(0, "out.review.pictures")
    for sheet in ("review", "unsure"):
        (row,) = open_file(Path(out).with_stem(f"out.{sheet}"), None, lambda _: False).rows()
        with Image.open(row.shown["image"]) as picture:
            red, green, _ = picture.getpixel((0, 0))
        assert red > 2 * green


def test_the_first_rows_are_not_passed_off_as_the_table(cli, server):
    tickets(range(50))
    ran = cli("label", "in.csv", "--out", "out.csv", *URGENT, "--head", 20, "--review", 10)
    assert "labelled 20 of the 50 rows." in ran.out
    assert ran.failed(0, "cannot give true shares")


def test_a_common_text_counts_in_the_accuracy_as_often_as_it_was_sampled(cli, server):
    """The model is right on the half of the table that is one text, and wrong on the rest."""
    tickets([*[0] * 200, *range(2, 402, 2)])
    cli(*WEEKLY)
    others = len(fill(answer=lambda n: "no" if n else "yes")) - 1
    found = cli(*WEEKLY).json()["questions"]["answer"]
    assert (found["gold_rows"], found["accuracy_rows"]) == (200 + others, 40)
    assert found["accuracy"] == 1 - others / 40 == pytest.approx(0.5, abs=0.2)


@pytest.mark.slow
def test_a_sheet_reads_the_same_sorted_filtered_split_or_converted(cli, server):
    tickets(range(100))
    cli(*WEEKLY)
    shutil.copy("out.csv.answers.sqlite", "drawn")
    fill(skips=lambda n: n % 7 == 0)
    rows = sorted(read_rows(SHEET), key=lambda row: row["text"])
    write_rows([row for row in rows if row["answer_gold"]], "filtered.csv")
    write_rows(rows[:15], "a.csv")
    Path("b.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows[15:]))
    book = openpyxl.Workbook()
    book.active.append(list(rows[0]))
    for text, said, key in map(dict.values, rows):
        book.active.append([text, {"yes": True, "no": " No", "": None}[said], key])
    book.active.append(["Checked on Monday"])
    book.save("saved.xlsx")
    found = []
    for sheets in ([SHEET], ["filtered.csv"], ["a.csv", "b.jsonl"], ["saved.xlsx"]):
        shutil.copy("drawn", "out.csv.answers.sqlite")
        found.append(jevify.label("in.csv", out="out.csv", question=URGENT[1], gold=sheets))
    # Without the store, the draw is found again from the sheet.
    tickets(range(101))
    assert cli(*command("in.csv", "new.csv"), "--gold", SHEET).json()["questions"]["answer"][
        "skipped"
    ]
    assert found[0].questions["answer"].skipped > 0
    assert all(
        (one.shares, one.questions) == (found[0].shares, found[0].questions) for one in found
    )


@pytest.mark.slow
def test_bad_checks_are_named_with_their_rows(cli, server):
    tickets(range(5))
    cli(*WEEKLY)
    third = fill(path="ann.csv")[2]
    fill(path="bob.csv", answer=lambda n: "perhaps" if n == third else gold(n))
    both, other = (
        ("--gold", "ann.csv", "--gold", "bob.csv"),
        {"yes": "no", "no": "yes"}[gold(third)],
    )
    assert cli(*command(), *both).failed(2, "bob.csv, line 4: 'perhaps'", "not one of the options")
    fill(path="bob.csv", answer=lambda n: other if n == third else gold(n))
    assert cli(*command(), *both).failed(2, "disagree", "ann.csv, line 4", "bob.csv, line 4")
    cli(*command(), *both[:2]).failed(0)
    assert cli(*command(), *both[2:]).failed(2, "disagree", "ann.csv, line 4", "bob.csv, line 4")
    shutil.copy("bob.csv", "ann.csv")
    assert cli(*command(), *both[:2]).failed(0, f"line 4: '{other}' replaces")
    assert read_rows()[third]["answer_corrected"] == other
    tickets(range(5), answer_gold=lambda n: gold(n) * (n == third))
    assert cli(*command()).failed(2, "disagree", f"in.csv, line {third + 2}", "ann.csv, line 4")
    with closing(sqlite3.connect("out.csv.answers.sqlite")) as store, store:
        store.execute("UPDATE checks_format SET version = 2")
    assert cli(*command()).failed(2, "format version 2", "Upgrade")


class TestGroups:
    def groups(self, cli, cells, period=""):
        tickets(range(len(cells)), when=cells.__getitem__)
        return cli(*command(), "--group", f"when{period}")

    @pytest.mark.parametrize(
        ("cells", "period", "expected"),
        [
            (["Team 10", "Team 9", "", "Team 9"], "", {"Team 9": 2, "Team 10": 1, "(empty)": 1}),
            (["03/04/2026", "13/04/2026 09:30"], ":month", {"2026-04": 2}),
            (["3/4/26", "3/13/26 9:30 PM"], ":month", {"2026-03": 2}),
            (["03/04/2026", "2025-11"], ":year", {"2025": 1, "2026": 1}),
            (["2027-01-03T23:59:00-05:00", "4 Jan 2027"], ":week", {"2026-W53": 1, "2027-W01": 1}),
        ],
    )
    def test_rows_fall_into_their_groups(self, cli, server, cells, period, expected):
        found = self.groups(cli, cells, period).json()["by_group"]
        assert [(name, one["rows"]) for name, one in found.items()] == list(expected.items())

    @pytest.mark.parametrize(
        ("cells", "period", "words"),
        [
            (["01/01/2026", "03/04/2026"], ":month", "line 3: '03/04/2026' could be day-first or"),
            (["13/01/2026", "01/14/2026"], ":day", "line 3: '01/14/2026' has the month first"),
            (["2026-01-01", "soon"], ":year", "line 3: 'soon' is not a complete date"),
            (["2026-01", "2026-02"], ":week", "line 2: '2026-01' is not a complete date"),
            (["a", "b"], ":quarter", "'quarter' is not a period"),
            (["a", "b"], "ever", "names no column"),
        ],
    )
    def test_what_is_no_clear_date_is_refused_first(self, cli, server, cells, period, words):
        assert self.groups(cli, cells, period).failed(2, words)
        assert server.requests == []

    def test_a_workbook_has_its_dates_whatever_it_shows(self, cli, server):
        book = openpyxl.Workbook()
        book.active.append(["text", "when"])
        book.active.append(["Ticket 1 came", datetime.date(2026, 4, 3)])
        book.active["B2"].number_format = "dd/mm/yy"
        book.save("in.xlsx")
        assert list(cli(*command("in.xlsx"), "--group", "when:day").json()["by_group"]) == [
            "2026-04-03"
        ]

    @given(st.dates(datetime.date(1970, 1, 1), datetime.date(2068, 1, 1)))
    def test_usual_ways_to_write_a_date_are_read(self, day):
        clear = ("%Y-%m-%d", "%Y/%m/%d 10:00", "%Y%m%d", "%d-%b-%y", "%B %d, %Y at 9:05 AM")
        for form in (*clear, "%a, %d %b %Y 10:00:00 +0100"):
            assert read_date(day.strftime(form))[:2] == (day, day), form
        assert read_date(day.strftime("%d.%m.%Y"))[:2] == (day, None)
        assert read_date(day.strftime("%d/%m/%y")).day_first == day
        assert read_date(day.strftime("%m-%d-%Y")).month_first == day


class TestTags:
    asking = ("--questions", "q.yaml")

    def test_each_tag_has_a_column_and_one_lists_them(self, cli, server):
        Path("q.yaml").write_text(TAGS)
        tickets(range(4))
        result = cli(*command("in.csv", "out.csv", *self.asking)).json()
        rows = read_rows()
        assert list(rows[0])[2:5] == ["topics", "topics_card", "topics_money"]
        assert [row["topics"] for row in rows] == ["card, money", "", "card", "money"]
        assert [one["share"] for one in result["shares"]["topics"].values()] == [0.5, 0.5]
        assert "Does it mention a card?" in prompts(server)[0]
        assert cli("label", "out.csv", "--in-place", *self.asking).failed(0)
        assert read_rows() == rows
        assert cli("eval", "in.csv", *self.asking, "--out", "run").failed(2, "only `label`")

    @pytest.mark.parametrize(
        ("entry", "words"),
        [
            ("{question: 'Is it?', tags: [a]}", "has no {tag}"),
            ("{question: '{tag}?', tags: a}", "no list of tags"),
            ("{question: '{tag}?', tags: [a, a]}", "repeated"),
            ("{question: '{tag}?', tags: [a], options: [b, c]}", "cannot have 'options'"),
            ("{question: '{tag}?', tags: [a]}\nt_a: {question: 'Is it?'}", "needs the id 't_a'"),
        ],
    )
    def test_bad_tags_are_refused(self, cli, server, entry, words):
        Path("q.yaml").write_text(f"t: {entry}")
        tickets([1])
        assert cli(*command("in.csv", "out.csv", *self.asking)).failed(2, "q.yaml", words)


@pytest.mark.slow
def test_the_report_says_what_is_checked_and_keeps_text_as_text(cli, server):
    tickets(range(100), team=lambda n: "<b>north</b>" if n < 95 else "south")
    reporting = (*WEEKLY, "--group", "team", "--report", "page.html")
    cli(*reporting).failed(0)
    assert "Nobody has checked" in Path("page.html").read_text()
    checked = fill()
    yes = cli(*reporting).json()["shares"]["answer"]["yes"]
    page = Path("page.html").read_text()
    agreed = sum((gold(n) == "yes") == (n % 2 == 0) for n in checked) / 40
    for words in (f"<b>{yes['share']:.0%}</b>", f"person on {agreed:.0%}", "few checks: south"):
        assert words in page
    assert ("<b>north" in page, page.count("<li>Ticket")) == (False, 6)
    assert cli(*command(), "--report", "page.pdf").failed(2, ".html")


def test_an_answer_that_could_be_far_off_shows_its_bound(cli, probed):
    probed(
        "azure",
        model=ToyModel(lambda text, options: [1] * len(options) if "Ticket" in text else None),
    )
    tickets(range(2))
    classes = (word for n in range(20) for word in ("-o", f"class {n}"))
    assert cli(*command(), *classes).failed(0, "answer_error_bound")
    assert all(float(row["answer_error_bound"]) > 0.01 for row in read_rows())
