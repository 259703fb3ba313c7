"""A picture stands where it was put, in every job, and its file's name is never sent."""

import csv
import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import jevify
from jevify.core.content import pictures_in, text_in
from jevify.core.places import PLACE, illustrated
from tests.pictures.showing import png, prompts, save, suite

LETTER = "\nAnswer with the letter."
JUDGE = """
messages: [{role: user, content: "Left: {left} Right: {right}\\nWhich one? Answer yes or no."}]
answers: {"yes": ["yes"], "no": ["no"]}
"""


def sent_names(server):
    return any("secret" in json.dumps(request.body) for request in server.requests)


@pytest.mark.parametrize("dialect", ["openai", "tensorfold", "vllm"])
@pytest.mark.parametrize("flag", ["--option-image", "-o"])
def test_each_picture_stands_behind_its_letter(cli, probed, dialect, flag):
    server, (red, blue) = probed(dialect), save("red", "blue")
    reply = cli("ask", "Which is blue?", flag, red, flag, blue, "--no-check", "--json").json()
    assert reply["answers"]["answer"]["probabilities"] == pytest.approx(
        {red: 0.05, blue: 0.95}, abs=0.01
    )
    assert prompts(server, "Which is") == [f"Which is blue?\nA. [red]\nB. [blue]{LETTER}"]
    assert not sent_names(server)
    if dialect == "tensorfold":
        assert len(server.requests) == reply["usage"]["x_requests"] == 1


def test_a_picture_with_no_place_goes_first(cli, probed):
    server, images = probed(), save("red", "green", "blue")
    flags = [word for path in images for word in ("-i", path)]
    cli("ask", "Is <image 3> like <image 1>?", "--state", "See <image\xa03>.", *flags).failed(0)
    assert prompts(server, " like ") == [
        "[green]See [blue].\n\nIs [blue] like [red]?\nAnswer yes or no."
    ]


def test_with_no_pictures_a_place_stays_text(cli, probed):
    server = probed()
    cli("ask", "Is <image 1> a tag?", "--state", "HTML").failed(0)
    assert prompts(server, "a tag") == ["HTML\n\nIs <image 1> a tag?\nAnswer yes or no."]


@pytest.mark.parametrize("job", ["eval", "label"])
def test_the_jobs_place_pictures_and_rotate_them_with_their_options(cli, probed, job):
    server, (shown, red, blue) = probed(), save("blue", "red", "blue")
    row = {"question": "Which is like <image 1>?", "images": [shown], "gold": 1}
    file = suite(row | {"options": [{"image": red}, {"image": blue}]})
    asked = [f"Which is like [blue]?\nA. [red]\nB. [blue]{LETTER}"]
    if job == "eval":
        assert cli("eval", file, "--out", "run", "--rotations", 2, "--json").json()["accuracy"] == 1
        asked.append(f"Which is like [blue]?\nA. [blue]\nB. [red]{LETTER}")
        assert len(json.loads(Path("run/results.jsonl").read_text())["thumbnails"]) == 3
    else:
        cli("label", file, "--column", "options=options", "--out", "out.jsonl").failed(0)
        assert json.loads(Path("out.jsonl").read_text())["answer"] == blue
    assert sorted(prompts(server, "Which is")) == sorted(asked)
    assert not sent_names(server)


@pytest.mark.slow
def test_tune_reads_pictures_as_options(cli, probed):
    server, paths = probed(), save(*["red", "blue", "green", "blue"] * 60)
    pairs = [paths[at : at + 2] for at in range(0, len(paths), 2)]
    rows = [
        {"question": "Which is blue?", "options": pair[:: at % 2 or -1], "gold": at % 2}
        for at, pair in enumerate(pairs)
    ]
    cli("tune", suite(*rows)).failed(0)
    assert f"Which is blue?\nA. [blue]\nB. [red]{LETTER}" in prompts(server, "Which is")
    assert not sent_names(server)


def test_an_example_shows_its_own_picture_and_is_not_the_item(cli, probed):
    server, (red, blue, green) = probed(), save("red", "blue", "green")
    rows = [{"image": red, "label": "red"}, {"image": blue, "label": "blue"}]
    examples = suite(*rows, name="examples.jsonl")
    items = suite({"image": green, "label": "green"}, rows[1])
    flags = ["--question", "Colour?", "--examples", examples, "--out", "run", "--json"]
    assert cli("eval", items, *flags).json()["accuracy"] == 1
    asking = "Colour?\nOptions: blue, green, red\nAnswer with one option."
    shown = {colour: f"[{colour}]{asking}\nAnswer: {colour}\n\n" for colour in ("red", "blue")}
    whole, short = sorted(prompts(server, "Colour?"), key=len, reverse=True)
    assert whole in (f"{a}{b}[green]{asking}" for a in shown.values() for b in shown.values())
    assert short == f"{shown['red']}[blue]{asking}"


def test_a_folder_of_classes_gives_examples(cli, probed):
    server = probed()
    for folder, colour in [("known/red", "red"), ("known/blue", "blue"), ("new", "green")]:
        Path(folder).mkdir(parents=True)
        Path(folder, "secret.png").write_bytes(png(colour))
    flags = ["--question", "Colour?", "-o", "red", "-o", "blue", "--examples", "known"]
    cli("label", "new", *flags, "--out", "out.csv").failed(0)
    (prompt,) = prompts(server, "Colour?")
    assert [prompt.count(f"[{colour}]Colour?") for colour in ("red", "blue", "green")] == [1, 1, 1]
    assert not sent_names(server)


def test_a_prompt_files_value_is_its_picture(cli, probed):
    server, (red, blue, green) = probed(), save("red", "blue", "green")
    Path("judge.yaml").write_text(JUDGE)
    cli("ask", "--prompt", "judge.yaml", "--set", f"left={red}", "--set", f"right={blue}").failed(0)
    Path("pairs.csv").write_text(f"left,right\n{blue},{green}\n")
    cli("label", "pairs.csv", "--prompt", "judge.yaml", "--out", "out.csv").failed(0)
    with jevify.Client() as client:
        state = {"left": Path(green), "right": Image.new("RGB", (8, 8), "red")}
        client.ask(jevify.load_prompt("judge.yaml"), state)
        with pytest.raises(jevify.InputError, match="Only a prompt file takes a picture"):
            client.ask(jevify.Question.noul("Same?"), state)
    assert [text.partition("\n")[0] for text in prompts(server, "Left: [")] == [
        "Left: [red] Right: [blue]",
        "Left: [blue] Right: [green]",
        "Left: [green] Right: [red]",
    ]
    assert not sent_names(server)


def test_python_takes_any_kind_of_picture_as_an_option(probed):
    server, (red,) = probed(), save("red")
    options = [Path(red), png("green"), Image.new("RGB", (8, 8), "blue"), "none of them"]
    with jevify.Client() as client:
        answer = client.ask(jevify.Question.choice("Which is blue?", options))["answer"]
    assert list(answer.probabilities) == [red, "picture 2", "picture 3", "none of them"]
    assert answer.choice == "picture 3"
    assert prompts(server, "Which is") == [
        f"Which is blue?\nA. [red]\nB. [green]\nC. [blue]\nD. none of them{LETTER}"
    ]


def test_stored_answers_follow_the_pictures_and_not_their_names(cli, probed):
    probed()
    red, blue = save("red", "blue")
    Path("q.yaml").write_text(yaml.safe_dump({"q": {"question": "Blue?", "options": [red, blue]}}))
    Path("t.csv").write_text("text\nA wall.\n")

    def label():
        asked = cli("label", "t.csv", "--questions", "q.yaml", "--out", "o.csv", "--json").json()
        return asked["asked"], next(csv.DictReader(Path("o.csv").read_text().splitlines()))["q"]

    assert [label(), label()] == [(1, blue), (0, blue)]
    Path(red).write_bytes(png("blue"))
    Path(blue).write_bytes(png("red"))
    assert label() == (1, red)


def test_packed_questions_keep_their_pictures(cli, probed):
    server, (red, blue) = probed("tensorfold"), save("red", "blue")
    asked = {key: {"question": f"Is it {key}?"} for key in ("red", "dark")}
    asked["pick"] = {"question": "Which is blue?", "options": [red, blue]}
    Path("q.yaml").write_text(yaml.safe_dump(asked))
    answers = cli("ask", "--questions", "q.yaml", "-i", red, "--pack", "--json").json()["answers"]
    assert answers["pick"]["choice"] == blue
    assert prompts(server, "Which is") == [f"[red]Which is blue?\nA. [red]\nB. [blue]{LETTER}"]


def test_a_dry_run_shows_where_each_picture_goes(cli, probed):
    probed()
    file = suite({"question": "Which?", "options": save("red", "blue")})
    assert "Which?\nA. <picture>\nB. <picture>\n" in cli("eval", file, "--dry-run").out


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"question": "Like <image 3>?"},
            ["line 2", "<image 3> has no picture: the item has 2"],
        ),
        ({"options": ["pics/secret0.png", "neither"]}, ["line 2", "'neither' is not"]),
        ({"options": ["gone/a.png", "gone/b.png"]}, ["line 2", "'gone/a.png' is not a file"]),
        ({"options": [{"image": "cut.png"}, "no"]}, ["Item 'bad'", "cut.png is damaged"]),
        ({"images": ["cut.jpg"]}, ["Item 'bad'", "cut.jpg is damaged"]),
        ({"images": ["suite.jsonl"]}, ["Item 'bad'", "is not an image"]),
    ],
)
def test_a_bad_item_is_named_before_anything_is_asked(cli, probed, changes, words):
    server = probed()
    Image.effect_noise((64, 64), 50).convert("RGB").save("whole.jpg")
    Path("cut.jpg").write_bytes(Path("whole.jpg").read_bytes()[:-500])
    Path("cut.png").write_bytes(png("red")[:-20])
    good = {"id": "good", "question": "Red?", "options": ["a", "b"], "images": save("red", "blue")}
    assert cli("eval", suite(good, good | {"id": "bad"} | changes), "--out", "run").failed(
        2, *words
    )
    assert not server.requests


def test_cloze_refuses_options_that_are_pictures(cli, probed):
    probed("vllm")
    file = suite({"question": "Which?", "options": save("red", "blue")})
    assert cli("eval", file, "--method", "cloze", "--out", "r").failed(2, "a picture has none")


@given(st.lists(st.sampled_from(["<image 1>", "<image 2>", "<image\xa002>", "<image", " 1>", "x"])))
def test_no_picture_and_no_text_is_lost(pieces):
    text, images = "".join(pieces), (b"one", b"two")
    content = illustrated(text, images)
    placed = [images[int(number) - 1] for number in PLACE.findall(text)]
    assert list(pictures_in(content)) == [one for one in images if one not in placed] + placed
    assert text_in(content) == PLACE.sub("", text)


def test_an_examples_gold_among_pictures_is_a_part_of_the_stored_key(cli, probed):
    probed()
    options = save("red", "blue")
    Path("t.csv").write_text("text\nA wall.\n")
    flags = ["--question", "Like it?", "-o", options[0], "-o", options[1], "--examples", "e.csv"]
    for gold in options:
        Path("e.csv").write_text(f"text,answer\nA door.,{gold}\n")
        assert cli("label", "t.csv", *flags, "--out", "o.csv", "--json").json()["asked"] == 1


def test_the_names_of_pictures_do_not_keep_them_from_being_rotated(cli, probed):
    server = probed()
    Path("a.png").write_bytes(png("red"))
    Path("b.png").write_bytes(png("blue"))
    cli("ask", "Which is blue?", "-o", "a.png", "-o", "b.png", "--rotations", 2).failed(0)
    assert len(prompts(server, "Which is")) == 2


def test_a_place_in_an_example_with_no_picture_stays_text(cli, probed):
    probed()
    shown = {"messages": [{"role": "user", "content": "{examples}{text}"}], "example": "{text}\n"}
    Path("p.yaml").write_text(yaml.safe_dump(shown | {"answers": {"a": "A", "b": "B"}}))
    examples = suite({"text": "See <image 1>.", "gold": "a"}, name="e.jsonl")
    file = suite({"text": "And <image 1>?", "image": save("red")[0]})
    shown = cli("eval", file, "--prompt", "p.yaml", "--examples", examples, "--dry-run").out
    assert "See <\u200bimage 1>.\nAnd <picture>?" in shown
