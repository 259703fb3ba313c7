import json

import pytest

from jevify.core.errors import InputError
from jevify.core.questions import Option, Question
from jevify.suites import load_suite

LAYOUTS = {
    "index": {"question": "Q", "options": ["x", "y"], "gold": 1},
    "letter": {"question": "Q", "options": ["x", "y"], "answer": "(b)"},
    "letter and text": {"question": "Q", "options": ["x", "y"], "answer": "B. y"},
    "text": {"question": "Q", "choices": ["x", "y"], "answer": " Y"},
    "nested ARC": {
        "question": {
            "stem": "Q",
            "choices": [{"label": "1", "text": "x"}, {"label": "2", "text": "y"}],
        },
        "answerKey": "2",
    },
    "OpenBookQA": {
        "question_stem": "Q",
        "choices": {"text": ["x", "y"], "label": ["A", "B"]},
        "answerKey": "B",
    },
    "PIQA": {"goal": "Q", "sol1": "x", "sol2": "y", "label": 1},
    "HellaSwag": {"ctx": "Q", "ctx_a": "a", "ctx_b": "b", "endings": ["x", "y"], "label": "1"},
    "TruthfulQA": {"question": "Q", "mc1_targets": {"x": 0, "y": 1}},
    "TruthfulQA lists": {"question": "Q", "mc1_targets": {"choices": ["x", "y"], "labels": [0, 1]}},
    "BIG-bench": {"examples": [{"input": "Q", "target": "y", "target_scores": {"x": 0, "y": 1.0}}]},
    "map": {"question": "Q", "options": {"A": "x", "B": "y"}, "answer": "B"},
    "numbered": {"question": "Q", "option1": "x", "option2": "y", "answer": 2},
    "flags": {"question": "Q", "options": [{"text": "x"}, {"text": "y", "correct": True}]},
    "pandas": {"question": "Q", "options": "['x', 'y']", "gold": "1.0"},
    "NumPy": {"question": "Q", "options": "['x'\n 'y']", "gold": 1},
    "bars": {"question": "Q", "options": "x | y", "gold": 1},
}
REQUEST = {
    "state": {"note": "Dripping"},
    "questions": {
        "wet": {"type": "noul", "instructions": "Wet?", "criteria": {"true": "A leak"}},
        "who": {"type": "choice", "criteria": {"roofer": None, "plumber": "Pipes"}},
        "when": {"type": "score", "criteria": ["Later", "Soon", "Now"], "gold": 2},
    },
    "gold": {"wet": True, "who": "plumber"},
}


def rows(options, *answers):
    return [{"question": "Q", "options": options, "answer": answer} for answer in answers]


def golds(suite):
    return [item.gold for item in suite.items]


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts_load_with_no_settings(name, read):
    assert read([LAYOUTS[name]]) == [("Q", ["x", "y"], 1)]


@pytest.mark.parametrize("answers", [(True, False), ("Yes", "no"), (1, 0)])
def test_boolq_is_a_noul_whose_yes_is_zero(answers, load):
    suite = load([{"question": "Q", "passage": "P", "answer": answer} for answer in answers])
    assert golds(suite) == [0, 1]
    assert (suite.items[0].question, suite.items[0].state) == (Question.noul("Q"), "P")


def test_system_one_requests(load):
    suite = load([REQUEST, REQUEST])
    assert [item.id for item in suite.items[2:4]] == ["1/when", "2/wet"]
    assert golds(suite) == [0, 1, 2] * 2
    assert suite.items[0].question == Question.noul("Wet?", "A leak")
    assert suite.items[1].question.options[1] == Option("plumber", "Pipes")
    assert json.loads(suite.items[0].state) == REQUEST["state"]


def test_system_one_gold_is_not_guessed(refusal):
    assert "Write true or false" in refusal([REQUEST | {"gold": {"wet": 1}}])
    assert "'wte'" in refusal([REQUEST | {"gold": {"wte": True}}])


def test_yaml_keeps_what_was_typed(load, read):
    assert read("- {question: Q, options: [Yes, No, 010], answer: No}", "s.yaml") == [
        ("Q", ["Yes", "No", "010"], 1)
    ]
    text = "- {type: noul, instructions: Q, criteria: {true: a, false: b}, answer: no}"
    (item,) = load(text, "s.yaml").items
    assert (item.question, item.gold) == (Question.noul("Q", "a", "b"), 1)


def test_a_rows_own_labels_win(load):
    keyed = [(["1", "2", "3"], "1"), (["A", "B", "C"], "C")]
    records = [
        {"question": "Q", "choices": {"text": ["3", "1", "A"], "label": labels}, "answerKey": key}
        for labels, key in keyed
    ]
    assert golds(load(records)) == [0, 2]
    assert golds(load("question,A,B,answer\nBlood?,B,A,A\n")) == [0]


def test_one_row_can_decide_the_whole_file(load):
    assert golds(load(rows([3, 1, 2], 3) + rows([7, 8], 8))) == [0, 1]
    assert golds(load(rows(["x", "y"], 1, 0))) == [1, 0]
    assert golds(load(rows(["x", "y"], 1, 2))) == [0, 1]


@pytest.mark.parametrize(("field", "gold"), [("answer_text", 2), ("gold", 1), ("answer_number", 0)])
def test_an_ambiguous_answer_is_refused_until_a_flag_decides(field, gold, load, refusal):
    records = rows([3, 2, 1], 1)
    assert "line 1: the answer '1' is ambiguous" in refusal(records)
    assert f'`columns={{"{field}": "answer"}}`' in refusal(records)
    assert golds(load(records, columns={field: "answer"})) == [gold]


def test_the_odd_row_is_blamed(refusal):
    assert "line 1: the answer '1' is not an option's letter" in refusal(
        rows(["x", "y"], 1, "A", "B")
    )


def test_hidden_and_missing_answers(load):
    assert golds(load(rows(["x", "y"], -1, -1))) == [None, None]
    suite = load(rows(["x", "y"], "A", ""))
    assert golds(suite) == [0, None]
    assert "line 2: this row has no answer" in suite.warnings[0]


def test_repeated_and_empty_options_are_kept_with_a_warning(load):
    suite = load("question,A,B,C,answer\nQ,x,x,z,B\nQ,x,,z,C\nQ,x,y,,C\nQ,x,y,,B\n")
    assert golds(suite) == [1, 2, 2, 1]
    assert [len(item.question.options) for item in suite.items] == [3, 3, 3, 2]
    assert "line 2: item '1' has two options" in suite.warnings[0]
    assert len(suite.warnings) == 3


def test_warnings_are_capped(load):
    assert load(rows(["x", "x"], *"A" * 25)).warnings[-1].startswith("5 more items")


@pytest.mark.parametrize(
    ("labels", "options", "names", "expected"),
    [
        (["spam", "ham", "Spam ", "spam"], (), ("ham", "spam"), [1, 0, 1, 1]),
        (["spam", "ham"], ("spam", "eggs", "ham"), ("spam", "eggs", "ham"), [0, 2]),
        (["FALSE", "TRUE"], (), ("yes", "no"), [1, 0]),
        (["0", "1"], ("bad", "good"), ("bad", "good"), [0, 1]),
        (["0", "1"], ("no", "yes"), ("yes", "no"), [1, 0]),
        (["10", "2", "2.0"], (), ("2", "10"), [1, 0, 0]),
        (["", ""], (), ("yes", "no"), [None, None]),
        (["", ""], ("a", "b"), ("a", "b"), [None, None]),
    ],
)
def test_tables_of_text_and_class(labels, options, names, expected, load):
    table = "text,label\n" + "".join(f"Hello,{label}\n" for label in labels)
    suite = load(table, question="Q", options=options)
    first, second = suite.items[:2]
    assert (first.question.names, first.state, golds(suite)) == (names, "Hello", expected)
    assert (first.question.type == "noul") == (names == ("yes", "no"))
    assert first.question is second.question


def test_classes_and_ids_span_the_files(save):
    paths = [save(f"text,class\nHello,{name}\n", f"{name}.csv") for name in ("b", "a")]
    items = load_suite(paths, question="Q").items
    assert [(i.id, i.gold, i.file) for i in items] == [("1", 1, "b.csv"), ("2", 0, "a.csv")]


def test_a_class_column_can_be_declined(load):
    suite = load("text,topic\nHello,a\n", question="Urgent?", columns={"answer": ""})
    assert (golds(suite), len(suite.warnings)) == ([None], 1)
    assert "does not see the text in 'topic'" in suite.warnings[0]


def test_column_mapping_and_group(load):
    columns = {"question": "frage", "options": "eins,zwei", "answer_number": "Lösung"}
    (item,) = load(
        "Frage;eins;zwei;Lösung;Fach\nQ;x;y;2;Bio\n", columns=columns, group="Fach"
    ).items
    assert (item.question.names, item.gold, item.group) == (("x", "y"), 1, "Bio")
    nested = [{"data": {"q": "Q"}, "options": ["x", "y"]}]
    assert load(nested, columns={"question": "data.q"}).items[0].question.instructions == "Q"


def test_templates(load):
    def prompt(record, template):
        (item,) = load([record], template=template).items
        return item.question.instructions, item.state

    passage = {"question": "{passage}\\n?", "passage": "P", "answer": True}
    assert prompt(LAYOUTS["PIQA"], r"{goal} {question}\n{{A}}:") == ("Q Q\n{A}:", "")
    assert prompt(LAYOUTS["nested ARC"], r"{question}\n{options}") == ("Q\nx\ny", "")
    assert prompt(passage, "{question}") == ("{passage}\\n?", "P")
    assert prompt(passage, "{passage}") == prompt(passage, "{state}") == ("P", "")
    with pytest.raises(InputError, match="'answer' holds the gold"):
        load([passage], template="{answer}")


@pytest.mark.parametrize(
    ("content", "settings", "cause"),
    [
        ("text,label\nHi,a\n", {}, "give `question`"),
        ("text,label\nHi,a\n", {"question": "Q"}, "List the classes with `options`"),
        ("text,label\nHi,a\n", {"question": "Q", "options": ["x", "x"]}, "`options`: The option"),
        ("one,two\nHi,a\n", {"question": "Q"}, '`columns={"state": "NAME", '),
        ("question,eins,zwei,answer\nQ,x,y,1\n", {}, '`columns={"options": '),
        ("question,eins,zwei\nQ,x,y\n", {}, '`columns={"options": '),
        ([{"question": "Q", "passage": "P", "gold": 1}], {}, "ambiguous"),
        ([{"question": "Q", "target_scores": {"x": 1, "y": 1}}], {}, "Mark exactly one"),
        ([LAYOUTS["index"] | {"gold": 2}], {}, "not an index from 0"),
        ([LAYOUTS["index"] | {"image": "gone.png"}], {}, "line 1: the image 'gone.png'"),
        ([LAYOUTS["index"]], {"options": ["a", "b"]}, "Leave out `options`"),
        ([LAYOUTS["index"]], {"group": "topic"}, '`group="topic"` names no column'),
        ([LAYOUTS["index"]], {"columns": {"anwser": "x"}}, "no such field"),
        ([LAYOUTS["index"]], {"template": "{question.upper}"}, "no such column or field"),
        ([LAYOUTS["index"]], {"template": "{question"}, "stray"),
    ],
)
def test_refusals_name_the_fix(content, settings, cause, refusal):
    assert cause in refusal(content, **settings)


def test_a_comma_before_three_zeros_makes_thousands(read):
    assert read('question,options,answer\nGrams?,1|100|1000,"1,000"\n')[0][2] == 2
    assert read('question,option1,option2,answer\nGrams?,500,"1,000","1,000"\n')[0][2] == 1
    assert read("question;options;gold\nWhich?;a|b;1,0\n")[0][2] == 1
    classes = read('text,class\nA gram,1\nA kilo,"1,000"\n', question="Which weight?")
    assert [(options, gold) for _, options, gold in classes] == [
        (["1", "1,000"], 0),
        (["1", "1,000"], 1),
    ]


def test_a_named_column_of_answers_is_never_passed_over(read, refusal):
    marked = [{"question": "Which?", "target_scores": {"a": 1, "b": 0}, "human": "b"}]
    assert read(marked, columns={"answer": "human"}) == [("Which?", ["a", "b"], 1)]
    pairs, columns = "prompt,chosen,rejected,human\nWhich?,one,two,two\n", {"answer": "human"}
    assert "would not be used" in refusal(pairs, columns=columns)
    named = read(pairs, columns=columns | {"options": "chosen,rejected"})
    assert named == [("Which?", ["one", "two"], 1)]
