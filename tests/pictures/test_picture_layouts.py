"""No picture of a table is dropped. Each fixture is our own, in a benchmark's layout."""

import base64
import csv
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jevify.core.content import parts_of
from jevify.core.errors import InputError
from jevify.fake.pictures import read_picture
from jevify.prompting.labels import choose_labels
from jevify.prompting.wording import Style, ask_for_label
from jevify.suites import load_suite
from tests.pictures.showing import png, save, suite


def cell(colour):
    return {"bytes": png(colour), "path": "secret.png"}


def parquet(*rows):
    pq.write_table(pa.Table.from_pylist(list(rows)), "suite.parquet")
    return "suite.parquet"


def read(file, **settings):
    """Each item as its id, its prompt and its gold."""

    def shown(part):
        if isinstance(part, str):
            return part.removesuffix("\nAnswer with the letter.")
        return f"[{read_picture(part if isinstance(part, bytes) else part.read_bytes()).colour}]"

    found = []
    for item in load_suite(file, **settings).items:
        labels = choose_labels(item.question, "letters")
        prompt = ask_for_label(item.about, item.question, labels, Style())
        found.append((item.id, "".join(map(shown, parts_of(prompt.content))), item.gold))
    return found


def test_mmmu():
    def row(id, question, options, answer, *colours, kind="multiple-choice"):
        images = {f"image_{n + 1}": cell(colours[n]) if colours[n:] else None for n in range(7)}
        rest = {"explanation": "", "img_type": "['Plots']", "topic_difficulty": "Easy"}
        own = {"id": id, "question": question, "options": str(options), "answer": answer}
        return own | images | rest | {"question_type": kind, "subfield": "Optics"}

    file = parquet(
        row("v1", "Like <image 1>?", ["<image 2>", "<image 3>"], "B", "red", "blue", "red"),
        row("v2", "<image 1> How wide?", [], "3.5", "red", kind="open"),
        row("v3", "<image 1> Which hue?", ["B", "A"], "A", "green"),
    )
    assert read(file) == [
        ("v1", "Like [red]?\nA. [blue]\nB. [red]", 1),
        ("v3", "[green] Which hue?\nA. B\nB. A", 0),
    ]
    assert "an open question are not asked: 1 of the 3" in load_suite(file).omissions[0]


def test_muirbench():
    row = {
        "idx": "7",
        "task": "Matching",
        "image_relation": "Independent",
        "image_type": "Photography",
        "question": "Which matches <image> best?",
        "options": ["<image>", "None of the choices provided", "<image>"],
        "answer": "C",
        "image_list": [cell("red"), cell("blue"), cell("green")],
        "counterpart_idx": "8",
    }
    prompt = "Which matches [red] best?\nA. [blue]\nB. None of the choices provided\nC. [green]"
    assert read(parquet(row)) == [("7", prompt, 2)]
    with pytest.raises(InputError, match="3 times, but the row has 2 pictures"):
        load_suite(parquet(row | {"image_list": row["image_list"][:2]}))


def test_blink():
    row = {
        "idx": "val_Depth_1",
        "question": "Which is nearer?",
        "sub_task": "Depth",
        **{"image_1": cell("red"), "image_2": cell("blue"), "image_3": None, "image_4": None},
        "choices": ["Point A", "Point B"],
        "answer": "(B)",
        "prompt": "Two points are circled. Which is nearer?\nSelect from the following choices.\n"
        "(A) Point A\n(B) Point B",
        "explanation": "",
    }
    prompt = "[red][blue]Two points are circled. Which is nearer?\nA. Point A\nB. Point B"
    hidden = row | {"idx": "test_Depth_1", "answer": "hidden"}
    assert read(parquet(row, hidden)) == [
        ("val_Depth_1", prompt, 1),
        ("test_Depth_1", prompt, None),
    ]


def test_mmstar():
    rest = {"image": png("red"), "category": "perception", "l2_category": "scene"}
    rest["meta_info"] = {"source": "Own", "split": "val", "image_path": "images/0.jpg"}
    hint = "Hint: Please answer the question and provide the correct option letter, e.g., A, B."
    file = parquet(
        {"index": 4, "question": "Hue?\nOptions: A: red, warm, B: blue, C: nan", "answer": "A"}
        | rest,
        {"index": 9, "question": f"{hint}\nQuestion: Sides?\nChoices:\n(A) 3\n(B) 4", "answer": "B"}
        | rest,
    )
    assert read(file) == [
        ("4", "[red]Hue?\nA. red, warm\nB. blue", 0),
        ("9", "[red]Sides?\nA. 3\nB. 4", 1),
    ]


def test_mathvista():
    rest = {"image": "images/1.jpg", "decoded_image": cell("blue"), "unit": None, "precision": None}
    rest |= {"answer_type": "text", "metadata": {"skills": ["geometry"]}, "query": "Hint: Say it."}
    file = parquet(
        {"pid": "3", "question": "Sides?", "choices": ["2", "1", "0"], "answer": "2"}
        | {"question_type": "multi_choice"}
        | rest,
        {"pid": "4", "question": "Area?", "choices": None, "answer": "12"}
        | {"question_type": "free_form"}
        | rest,
    )
    assert read(file) == [("3", "[blue]Sides?\nA. 2\nB. 1\nC. 0", 0)]


def test_vlmevalkit_shares_a_picture_with_earlier_and_later_rows():
    red, blue = (base64.b64encode(png(colour)).decode() for colour in ("red", "blue"))
    with Path("suite.tsv").open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerows(
            [
                ["index", "question", "A", "B", "C", "answer", "image", "image_path"],
                [10, "Hue?", "red", "blue", "nan", "A", 11, "a.jpg"],
                [11, "Hue?", "blue", "red", "", "B", red, "a.jpg"],
                [12, "Last?", "blue", "red", "", "A", [red, blue], ["a.jpg", "b.jpg"]],
                [13, "First?", "blue", "red", "", "B", 12, ["a.jpg", "b.jpg"]],
            ]
        )
    assert read("suite.tsv") == [
        ("10", "[red]Hue?\nA. red\nB. blue", 0),
        ("11", "[red]Hue?\nA. blue\nB. red", 1),
        ("12", "[red][blue]Last?\nA. blue\nB. red", 0),
        ("13", "[red][blue]First?\nA. blue\nB. red", 1),
    ]


def test_every_named_column_of_pictures_is_sent_in_the_order_of_its_number():
    images = {"image_10": cell("green"), "image": cell("red"), "image_2": cell("blue")}
    row = {"question": "Q?", "options": ["x", "y"], **images}
    assert read(parquet(row)) == [("1", "[red][blue][green]Q?\nA. x\nB. y", None)]


def test_columns_of_pictures_are_options():
    row = {"question": "Blue?", "A": cell("red"), "B": cell("blue"), "answer": "B"}
    assert read(parquet(row)) == [("1", "Blue?\nA. [red]\nB. [blue]", 1)]
    Path("a.png").write_bytes(png("red"))
    Path("b.png").write_bytes(png("blue"))
    Path("s.csv").write_text("question,A,B,answer\nBlue?,a.png,b.png,b.png\n")
    assert read("s.csv") == [("1", "Blue?\nA. [red]\nB. [blue]", 1)]


def test_an_unused_column_of_pictures_stops_the_run():
    red, blue = save("red", "blue")
    file = suite({"question": "Q?", "options": ["x", "y"], "image": red, "figure": blue})
    with pytest.raises(InputError, match=r"'figure' looks like a picture.*image,figure"):
        load_suite(file)
    assert read(file, ignore=["figure"])[0][1].startswith("[red]Q?")
    assert read(file, columns={"images": "image,figure"})[0][1].startswith("[red][blue]Q?")


@pytest.mark.parametrize("settings", [{}, {"columns": {"state": "file"}}])
def test_a_column_of_paths_is_never_the_text(settings):
    file = suite({"file": save("red")[0], "width": 8})
    assert read(file, question="Is it red?", **settings)[0][1].startswith("[red]Is it red?")
    with pytest.raises(InputError, match="is not a file"):
        load_suite(suite({"file": "gone/secret.png"}), question="Is it red?", **settings)


def test_a_template_puts_a_column_of_pictures_in_its_place():
    red, blue = save("red", "blue")
    file = suite({"before": red, "after": blue, "options": ["x", "y"]})
    assert read(file, template="From {before} to {after}?")[0][1].startswith(
        "From [red] to [blue]?"
    )


def test_a_gap_among_numbered_pictures_is_refused_where_a_number_is_used():
    red, blue = save("red", "blue")
    row = {"question": "<image 2>?", "options": ["x", "y"], "image_1": "", "image_2": red}
    with pytest.raises(InputError, match="'image_1' is empty"):
        load_suite(suite(row | {"image_3": blue}))


def test_the_printed_suite_loads_as_the_same(cli):
    shown, red = save("blue", "red")
    options = [{"image": red, "text": "left"}, {"image": shown}]
    file = suite({"question": "Like <image 1>?", "images": [shown], "options": options, "gold": 1})
    Path("again.jsonl").write_text(printed := cli("suite", file).out)
    assert json.loads(printed)["options"][0] == {"image": str(Path(red).absolute())}
    assert (
        read("again.jsonl") == read(file) == [("1", "Like [blue]?\nA. [red]: left\nB. [blue]", 1)]
    )
    assert load_suite("again.jsonl").digest == load_suite(file).digest
