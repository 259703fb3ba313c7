import gzip
import io
import json
import sys
import zipfile

import pyarrow
import pyarrow.parquet
import pytest

from jevify.core.errors import InputError
from jevify.suites import formats, load_suite
from jevify.tables import parquet, workbook, yaml_text
from tests.suites.books import BOOKS, xlsx

ITEMS = [("Café?", ["None", "NA"], 1), ("Two\nlines?", ["null", "1.10"], 0)]
HEADER = "question,A,B,answer\n"
BODY = 'Café?,None,NA,B\n"Two\nlines?",null,1.10,A\n'
CSV = HEADER + BODY
RECORDS = [{"question": q, "options": options, "gold": gold} for q, options, gold in ITEMS]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
YAML = """\
- {question: Café?, options: [None, NA], gold: 1}
- question: "Two\\nlines?"
  options: [null, 1.10]
  answer:
  gold: 0
""".replace("Café?", '"Café?"')


def parquet_file(records, features=None):
    table = pyarrow.Table.from_pylist(records)
    if features:
        info = json.dumps({"info": {"features": features}})
        table = table.replace_schema_metadata({"huggingface": info})
    pyarrow.parquet.write_table(table, data := io.BytesIO())
    return data.getvalue()


SHEET = [["Title"], [], [None, "question", "a", "b", "answer"]]
SHEET += [[None, question, *options, "AB"[gold]] for question, options, gold in ITEMS]
SAVED = {
    "plain.csv": CSV,
    "marked.csv": CSV.encode("utf-8-sig"),
    "windows.csv": CSV.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
    "mac.csv": CSV.replace("\n", "\r"),
    "unicode.txt": CSV.replace(",", "\t").encode("utf-16"),
    "hint.csv": "sep=;\n" + CSV.replace(",", ";"),
    "title.csv": "My quiz,,,\nTopic,Biology\n,,,\n" + CSV + ",,,\n\n",
    "words.csv": "Question, Option A, Option B, Correct Answer\n" + BODY.replace(",", ", "),
    "joined.csv": CSV.replace("B\n", "B\n\ufeff" + HEADER, 1),
    "headless.csv": BODY,
    "numbered.csv": '1,Café?,None,NA,B\n2,"Two\nlines?",null,1.10,A\n',
    "fenced.csv": f"```csv\n{CSV}```\n",
    "lines.json": "\ufeff" + LINES.replace("\n", "\r\n\n"),
    "lines.txt": LINES,
    "list.jsonl": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"name": "quiz", "data": RECORDS}),
    "keyed.json": json.dumps({"1": RECORDS[0], "2": RECORDS[1]}),
    "jq.json": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "list.yaml": YAML,
    "wrapped.yml": "items:\n" + YAML,
    **{f"book.{kind}": book(Notes=[["Read me"]], Quiz=SHEET) for kind, book in BOOKS.items()},
    "packed.csv.gz": gzip.compress(CSV.encode("utf-16")),
    "packed.yml.gz": gzip.compress(YAML.encode()),
    "packed.parquet.gz": gzip.compress(parquet_file(RECORDS)),
    "table.parquet": parquet_file(RECORDS),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_suite(name, read, load):
    assert read(SAVED[name], name) == ITEMS
    assert load(SAVED[name], name).digest == load(CSV).digest


def test_a_line_separator_inside_json_does_not_end_the_line(read):
    text = LINES.replace("Caf", "C\u2028a\x85f")
    assert read(text, "s.jsonl")[0][0] == "C\u2028a\x85fé?"


def test_quotes_in_a_tsv_from_a_script_are_text(read):
    text = 'question\tA\tB\tanswer\n"Hi" means?\tx\ty\tA\n'
    assert read(text, "s.tsv")[0][0] == '"Hi" means?'
    text = 'question\tA\tB\tanswer\n"One\tx\ty\tA\nTwo"\tx\ty\tB\n'
    assert len(read(text, "s.tsv")) == 2


def test_headless_options_may_look_like_column_names(read):
    assert read("Which?,state,class,A,B,C\n") == [("Which?", ["state", "class", "A", "B"], 2)]


def test_a_text_file_is_one_item_a_line(load):
    items = load("Hello, you\n\nBye, then\n", "s.txt", question="Rude?").items
    assert [item.state for item in items] == ["Hello, you", "Bye, then"]


def test_excel_values_read_as_shown_and_other_sheets_are_named(load):
    rows = [["question", "A", "B", "C", "answer"], ["Q", 4.0, 0.1 + 0.2, True, "C"]]
    suite = load(xlsx(One=rows, Two=rows), "s.xlsx")
    assert suite.items[0].question.names == ("4", "0.3", "True")
    assert "not 'Two'" in suite.warnings[0]


def test_parquet_from_hugging_face_has_class_names_and_images(load):
    rows = [{"image": {"bytes": b"pixels", "path": "gone.png"}, "label": n} for n in (0, 1, -1)]
    data = parquet_file(rows, {"label": {"names": ["dog", "cat"]}})
    items = load(data, "s.parquet", question="Which?").items
    assert items[0].question.names == ("cat", "dog")
    assert [item.gold for item in items] == [1, 0, None]
    assert items[0].images == (b"pixels",)


BROKEN = [
    ("s.csv", "", "is empty"),
    ("s.csv", HEADER, "has no items"),
    ("s.csv", CSV + "Why, then?,x,y,A\n", "line 5: this row has 5 cells"),
    ("s.csv", CSV + '"Open,x,y,A\nQ,x,y,A\n', "line 5: a quote"),
    ("s.csv", CSV + "Q\0,x,y,A\n", "line 5: there is a NUL"),
    ("s.csv", "question,A,B,answer,answer\nQ,x,y,A,B\n", "line 1: two columns"),
    ("s.csv", BODY + "Q,x,A\n", "line 4: this row has 3 cells"),
    ("s.jsonl", LINES + '{"question": ', "line 3: not valid JSON"),
    ("s.jsonl", LINES + '{"gold": 1, "gold": 0}', "line 3: not valid JSON: the key"),
    ("s.jsonl", LINES + "7", "line 3: this is not an item"),
    ("s.json", '{"data": [\n\n{"question": "Q", "options": ["x"]}]}', "line 3: A choice needs"),
    ("s.json", "[" * 100_000, "nested too deeply"),
    ("s.json", json.dumps({"train": RECORDS, "test": RECORDS}), "several lists"),
    ("s.yaml", YAML + "- {question: Q, options: [x, y], gold: 2}", "line 6: the answer '2'"),
    ("s.xls", "<html><table><tr><td>question", "web page"),
    ("s.xls", b"\xd0\xcf\x11\xe0", "Save it as plain .xlsx"),
    ("s.xlsx", SAVED["book.xlsx"][:500], "damaged"),
    ("s.parquet", SAVED["table.parquet"][:-20], "damaged"),
    ("s.parquet", "version https://git-lfs.github.com/spec/v1", "git lfs pull"),
]


@pytest.mark.parametrize(("name", "content", "cause"), BROKEN, ids=[case[2] for case in BROKEN])
def test_a_broken_file_is_refused_with_its_line(name, content, cause, refusal):
    message = refusal(content, name)
    assert name in message
    assert cause in message


@pytest.mark.parametrize(
    ("module", "limit", "name"),
    [
        (formats, "MAX_FILE_BYTES", "plain.csv"),
        (yaml_text, "MAX_YAML_BYTES", "list.yaml"),
        (workbook, "MAX_UNZIPPED_BYTES", "book.xlsx"),
        (parquet, "MAX_UNPACKED_BYTES", "table.parquet"),
    ],
)
def test_size_limits(module, limit, name, refusal, monkeypatch):
    monkeypatch.setattr(module, limit, 10)
    assert "the limit of" in refusal(SAVED[name], name)


def test_a_zip_of_something_else_is_refused(refusal):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr("s.csv", CSV)
    assert "Unpack it" in refusal(data.getvalue(), "s.zip")


@pytest.mark.parametrize(
    ("module", "name"),
    [("openpyxl", "book.xlsx"), ("xlfmt", "book.xlsx"), ("pyarrow.parquet", "table.parquet")],
)
def test_a_missing_extra_is_named(module, name, refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert "'tables' extra" in refusal(SAVED[name], name)


def test_subfolders_are_classes_and_a_flat_folder_is_unlabelled(save, tmp_path):
    for name in ("dog/b.JPG", "cat/a.png", "cat/.hidden.png", "cat/notes.txt"):
        save(b"never opened", name)
    suite = load_suite([tmp_path], question="Which?")
    assert [(item.id, item.gold) for item in suite.items] == [("cat/a.png", 0), ("dog/b.JPG", 1)]
    assert "notes.txt" in suite.warnings[0]
    (item,) = load_suite([tmp_path / "dog"], question="Blurred?").items
    assert (item.question.type, item.gold) == ("noul", None)
    with pytest.raises(InputError, match="`question`"):
        load_suite([tmp_path])


def states(ran):
    assert ran.code == 0, ran.err
    return [json.loads(line)["state"] for line in ran.out.splitlines()]


@pytest.mark.parametrize("name", ["app.log", "app.log.1", "APP.LOG"])
@pytest.mark.parametrize("gap", [",", "\t"])
def test_a_log_has_one_text_a_line(name, gap, cli, save):
    lines = [f"12:00:0{n}{gap}120 disk {n} is full" for n in range(3)]
    assert states(cli("suite", save("\n".join(lines), name), "--question", "Bad?")) == lines


def test_a_first_line_that_may_be_the_header_is_settled_by_a_flag(cli, save):
    run = ("suite", save("Nachricht\nEs brennt.\n"), "--question", "Bad?")
    assert cli(*run).failed(2, "--column state=Nachricht", "--column state=text")
    assert states(cli(*run, "--column", "state=Nachricht")) == ["Es brennt."]
    assert states(cli(*run, "--column", "state=text")) == ["Nachricht", "Es brennt."]
    save("Es tropft.\nEs brennt.\n")
    assert states(cli(*run)) == ["Es tropft.", "Es brennt."]


@pytest.mark.parametrize("first", ["1,Where is it?", "ham,The boiler drips."])
def test_a_first_row_is_not_lost_as_a_header(first, cli, save):
    path = save(f"{first}\n2,It is on fire.\n")
    assert cli("suite", path, "--question", "Bad?").failed(2, "Add a header row")


SPLIT = [
    {"text": f"Case {n} came", "label": "ab"[n % 2], "split": "train" if n < 4 else "test"}
    for n in range(6)
]


@pytest.mark.parametrize("name", ["s.csv", "s.jsonl", "list.json", "keyed.json", "wrapped.json"])
def test_train_and_test_are_scored_together_only_on_request(name, cli, save):
    content = {
        "s.csv": "\n".join(map(",".join, [SPLIT[0], *(row.values() for row in SPLIT)])),
        "s.jsonl": SPLIT,
        "list.json": json.dumps(SPLIT),
        "keyed.json": json.dumps(dict(enumerate(SPLIT))),
        "wrapped.json": json.dumps({"data": SPLIT}),
    }
    run = ("suite", save(content[name], name), "--question", "Which?")
    assert cli(*run).failed(2, "--sheet test", "--ignore split")
    assert states(cli(*run, "--sheet", "test")) == ["Case 4 came", "Case 5 came"]
    assert cli(*run, "--sheet", "dev").failed(2, "Choose from 'test', 'train'")
    for flags in (("--ignore", "split"), ("--group", "split")):
        assert len(states(cli(*run, *flags))) == 6


def test_one_file_gives_a_split_and_its_examples_and_is_labelled_whole(cli, save, probed):
    server = probed()
    asked = (path := save(SPLIT), "--question", "Which?")
    assert cli("tune", *asked).failed(2, "--sheet test")
    cli("eval", *asked, "--sheet", "test", "--examples", path, "--out", "run").failed(0)
    sent = [text for one in server.requests if "Case 4" in (text := str(one.body))]
    assert sent and all("Case 0" in text and "Case 5" not in text for text in sent)
    assert cli("label", *asked, "--out", "out.csv", "--json").json()["asked"] == 6
