"""Each data set's own shape, with made-up rows."""

import base64
import io
import json

import pytest
from PIL import Image


@pytest.fixture
def printed(cli, save):
    """The items that `jevify suite` prints, given no flags."""

    def printed(content, name=None, *flags):
        ran = cli(
            "suite",
            save(json.dumps(content) if isinstance(content, dict) else content, name),
            *flags,
        )
        assert ran.code == 0, ran.err
        printed.said = ran.err
        return list(map(json.loads, ran.out.splitlines()))

    return printed


def base64_image(colour):
    Image.new("RGB", (8, 8), colour).save(data := io.BytesIO(), "JPEG")
    return base64.b64encode(data.getvalue()).decode()


def test_scienceqa(printed, save):
    row = {"question": "In the jar?", "choices": ["2", "1"], "answer": 1, "hint": "", "image": None}
    row |= {"subject": "natural science", "category": "Mixtures", "skill": "Read a label"}
    row |= {"lecture": "Salt dissolves. " * 30, "solution": "It says so.", "split": "test"}
    picture = save(b"pixels", "images/test/8/image.png")
    rows = {"7": row, "8": row | {"hint": "The jar holds salt.", "image": "image.png"}}
    plain, hinted = printed(rows, "problems.json")
    asked = {"question": "In the jar?", "options": ["2", "1"], "gold": 1}
    assert plain == {"id": "7", **asked, "group": "natural science"}
    assert hinted == plain | {"id": "8", "state": "The jar holds salt.", "images": [str(picture)]}
    rows["9"] = row | {"split": "train"}
    assert printed(rows, "problems.json", "--sheet", "test") == [plain, hinted]


def test_belebele(printed):
    row = {"link": "https://example.org/1", "question_number": 1, "flores_passage": "Two owls."}
    row |= {"question": "How many?", "correct_answer_num": "1", "dialect": "eng_Latn"}
    (item,) = printed([row | {f"mc_answer{n}": text for n, text in enumerate("2143", 1)}])
    assert (item["state"], item["options"], item["gold"]) == ("Two owls.", list("2143"), 0)


def test_pubmedqa(printed):
    parts, conclusion = ["Aim.", "Result."], "It may. " * 40
    own = {"QUESTION": "Helps?", "CONTEXTS": parts, "LABELS": ["AIM", "RESULTS"], "YEAR": "2011"}
    own |= {"reasoning_free_pred": "no", "final_decision": "maybe", "LONG_ANSWER": conclusion}
    hub = {"pubid": 5, "question": "Helps?", "context": {"contexts": parts, "meshes": ["Owls"]}}
    hub |= {"long_answer": conclusion, "final_decision": "maybe"}
    asked = {"id": "5", "question": "Helps?", "options": ["yes", "no", "maybe"], "gold": 2}
    assert printed({"5": own}, "s.json") == printed([hub]) == [asked | {"state": "Aim.\n\nResult."}]
    assert "'context.meshes'" in printed.said


def test_agieval(printed):
    row = {"passage": None, "question": "2+2?", "options": ["(A)3", "(B)4"], "label": "B"}
    row |= {"answer": None, "other": {"solution": "Count. " * 50}}
    items = printed([row, row | {"passage": "In base ten.", "label": ["A"]}])
    assert [(i["options"], i["gold"]) for i in items] == [(["3", "4"], 1), (["3", "4"], 0)]
    assert items[1]["state"] == "In base ten."


def test_options_keep_initials_that_only_look_like_letters(read):
    names = ["A. thaliana", "B. subtilis"]
    rows = [{"question": "Q", "options": options, "gold": 1} for options in (names, ["x", "y"])]
    assert read(rows)[0][1] == names
    assert read([{"question": "Q", "options": ["a) B", "b) A"], "answer": "b) A"}]) == [
        ("Q", ["B", "A"], 1)
    ]


def test_big_bench_hard(printed):
    def task(*rows):
        examples = [{"input": text, "target": target} for text, target in rows]
        return printed({"canary": "Not for training.", "examples": examples}, "task.json")

    day = "Which day?\nOptions:\n(A) Monday\n(B) Friday"
    items = task((day, "(B)"), (day, "Monday, Friday"), ("Cut?\nOptions:\n(A) Th", "(A)"))
    assert items == [
        {"id": "1", "question": "Which day?", "options": ["Monday", "Friday"], "gold": 1}
    ]
    assert "not asked: 2 of the 3" in printed.said
    (item,) = task(("Sound?\nOptions:\n- valid \n- invalid", "invalid"))
    assert (item["options"], item["gold"]) == (["valid", "invalid"], 1)
    for text in ("Home?\nOptions:\n- Yes\n- No", "not True is"):
        (item,) = task((text, "No"))
        assert (item["question"], item["type"], item["gold"]) == (text, "noul", 1)


def test_mmlu_pro(printed):
    row = {"question_id": 70, "question": "Blood?", "options": ["B", "A"], "answer": "A"}
    row |= {"answer_index": 0, "cot_content": "Think. " * 50, "category": "health", "src": "made"}
    (item,) = printed([row])
    assert (item["id"], item["gold"], item["group"]) == ("70", 0, "health")


def test_mmbench(printed):
    image = base64_image("red")
    lines = [
        "index question hint A B C D answer category image source l2-category comment split",
        f"4 Colour? Look. red blue green nan A colour {image} made coarse  dev",
        "1000004 Colour?  blue red   B colour 4 made coarse  dev",
    ]
    first, turned = printed("\n".join(lines).replace(" ", "\t"), "dev.tsv")
    assert (first["id"], first["state"], first["group"]) == ("4", "Look.", "colour")
    assert (first["options"], turned["options"]) == (["red", "blue", "green"], ["blue", "red"])
    assert first["images"] == turned["images"] == [f"data:application/octet-stream;base64,{image}"]


def test_a_base64_picture_is_one_whatever_its_column_is_called(load):
    (item,) = load([{"snap": base64_image("red")}], question="Red?").items
    assert (item.state, item.images[0][:2]) == ("", b"\xff\xd8")


def test_clinc(printed):
    splits = {
        "oos_test": [["paint my fence", "oos"]],
        "val": [["louder", "volume"], ["wake me", "alarm"]],
        "test": [["turn it up", "volume"]],
    }
    items = printed(splits, "data_full.json")
    assert [(i["state"], i["gold"]) for i in items] == [("turn it up", 1), ("paint my fence", 0)]
    assert "not 'val'" in printed.said
    assert "--question" in printed.said
    items = printed(splits, "data_full.json", "--sheet", "val", "--question", "Which?")
    assert [(i["question"], i["state"]) for i in items] == [
        ("Which?", "louder"),
        ("Which?", "wake me"),
    ]


def test_a_category_is_a_group_only_beside_a_question(load):
    assert load("question,A,B,Subject\nQ,x,y,Art\n").items[0].group == "Art"
    items = load("text,category\nHi,a\nBye,b\n", question="Which?").items
    assert [(item.group, item.gold) for item in items] == [(None, 0), (None, 1)]
