import pytest

from tests.serve.served import COLOUR, WET, data_url, prompts

PREDICATE = {"type": "predicate", "instructions": WET["instructions"]}


def choice(*values, instructions="Which?"):
    choices = [{"value": value} for value in values]
    return {"type": "choice", "instructions": instructions, "choices": choices}


def test_the_numbers_are_those_of_system_one(open_server):
    levels = [{"label": "later"}, {"label": "today", "description": "It is growing"}]
    score = {"type": "score", "instructions": "How soon?", "levels": levels}
    reply = open_server.decide([PREDICATE | {"name": "wet"}, choice("a", "b"), score]).json()
    wet, which, soon = reply["answers"]
    questions = {
        "wet": WET,
        "which": {"type": "choice", "instructions": "Which?", "criteria": {"a": None, "b": None}},
        "soon": score | {"criteria": ["later", "today: It is growing"]},
    }
    same = open_server.ask(questions=questions).json()["answers"]
    assert (wet["name"], wet["probability"]) == ("wet", same["wet"]["noul"])
    assert (which["name"], which["choice"]) == (None, same["which"]["choice"])
    assert soon["score"] == same["soon"]["score"]
    today = same["soon"]["probabilities"]["1"]
    assert soon["probabilities"][1] == {"value": 1, "label": "today", "probability": today}


def test_a_boolean_differs_from_its_spelling(open_server):
    (answer,) = open_server.decide([choice(True, "true", False)]).json()["answers"]
    assert [one["value"] for one in answer["probabilities"]] == [True, "true", False]
    best = max(answer["probabilities"], key=lambda one: one["probability"])
    assert answer["choice"] == best["value"]


def test_a_conversation_becomes_a_transcript(open_server, upstream):
    given = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "input_json", "data": {"flat": "4B"}}]},
        {"type": "function_call", "call_id": "c_81", "name": "gauge", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c_81", "output": "Low."},
        {"role": "assistant", "content": [{"type": "output_text", "text": "It leaks."}]},
    ]
    open_server.decide([PREDICATE], given).raise_for_status()
    assert prompts(upstream)[0][0].split("\n\n")[:5] == [
        "developer: Be brief.",
        'user: {"flat": "4B"}',
        "tool call 1 (gauge): {}",
        "output of call 1 (gauge): Low.",
        "assistant: It leaks.",
    ]


def test_each_question_may_bring_an_image(open_server):
    def about(colour):
        image = {"type": "input_image", "image_url": data_url(colour)}
        return choice("red", "blue", instructions=[image, {"type": "input_text", "text": COLOUR}])

    answers = open_server.decide([about("red"), about("blue"), about("red")]).json()["answers"]
    assert [answer["choice"] for answer in answers] == ["red", "blue", "red"]


@pytest.mark.parametrize(
    ("questions", "given", "param"),
    [
        ([], "x", "questions"),
        ([PREDICATE], None, "input"),
        ([{"type": "predicate"}], "x", "questions.0.instructions"),
        ([choice("a", "a")], "x", "questions.0.choices"),
        ([choice("a")], "x", "questions.0"),
        ([choice("a", 1)], "x", "questions.0.choices.1.value"),
        ([PREDICATE], [{"type": "function_call_output", "call_id": "c"}], "input.0.call_id"),
        (
            [PREDICATE],
            [{"role": "user", "content": [{"type": "input_image", "image_url": "photo.png"}]}],
            "input.0.content.0.image_url",
        ),
    ],
)
def test_errors_have_openais_shape(open_server, questions, given, param):
    response = open_server.decide(questions, given)
    assert response.status_code == 400
    assert response.json()["error"]["param"] == param
