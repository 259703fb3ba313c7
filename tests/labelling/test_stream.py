"""`label - --out -` as a filter, and tables of pictures and pages."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from jevify.fake import ToyModel
from tests.labelling.tables import URGENT, command, prompts, read_rows, tickets, truth

FILTER = ("label", "-", "--out", "-")
COLOUR = ("--question", "Which colour?", "-o", "red", "-o", "blue")


@pytest.fixture
def piped(cli, monkeypatch):
    """Runs a command on this input. Gives how it ran, and the rows that it wrote."""

    def run(given, *arguments):
        Path("stdin").write_bytes(given if isinstance(given, bytes) else given.encode())
        with (
            Path("stdin").open() as stdin,
            Path("stdout").open("w") as stdout,
            monkeypatch.context() as patch,
        ):
            patch.setattr(sys, "stdin", stdin)
            patch.setattr(sys, "stdout", stdout)
            ran = cli(*(arguments or (*FILTER, *URGENT)))
        return ran, list(map(json.loads, Path("stdout").read_bytes().splitlines()))

    return run


def lines_of(*rows):
    return "".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in rows)


def filtering():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(
        [sys.executable, "-m", "jevify", *FILTER, *URGENT],
        bufsize=0,
        # A shell's background job, such as these tests may be, ignores it.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    )


def test_each_line_comes_out_in_order_with_its_answer(piped, probed):
    server = probed()
    texts = ["", *(f"Ticket {n % 15} came" for n in range(30)), "", "{Ticket} 3\rthree"]
    ran, rows = piped("\ufeff" + "\r\n".join(texts))
    assert (ran.code, [row["text"] for row in rows]) == (0, texts)
    for row in rows[1:31]:
        answer, probability = truth(row["text"])
        assert row["answer"] == answer
        assert row["answer_probabilities"][answer] == pytest.approx(probability, abs=2e-3)
        assert row["answer_p_yes"] == row["answer_probabilities"]["yes"]
    assert (rows[0]["answer"], "no text" in rows[0]["answer_error"]) == (None, True)
    assert len(prompts(server)) == 16
    assert sorted(path.name for path in Path().iterdir()) == ["jevify.yaml", "stdin", "stdout"]
    assert piped("")[0].code == 0


def test_a_line_that_cannot_be_read_has_its_error_and_the_stream_goes_on(piped, probed):
    probed()
    first, last = '{"text": "Ticket 1", "price": 1.10}', {"text": "Ticket 2", "host": "a1"}
    taken = {"text": "Ticket 3", "answer": "mine"}
    ran, rows = piped(
        lines_of(first, "{oops", "", "[1]", taken, last).encode() + b'{"text": "\xff"}'
    )
    assert ran.failed(2, "4 questions failed", "line 2: not valid JSON")
    assert [row["answer"] for row in rows] == [
        *(truth("Ticket 1")[0], None, None, "mine"),
        *(truth("Ticket 2")[0], None),
    ]
    assert (rows[1]["text"], "line 2" in rows[1]["answer_error"]) == ("{oops", True)
    assert "--encoding" in rows[-1]["answer_error"]
    assert '"price": 1.10,' in Path("stdout").read_text()


def test_lines_that_end_in_a_carriage_return_alone_are_not_asked_as_one(piped, probed):
    probed()
    ran, rows = piped("Ticket 1\rTicket 2\r")
    assert ran.failed(2, "carriage return")
    assert rows == []


def test_a_later_line_loses_no_picture_and_no_passage(piped, probed, solid):
    probed()
    solid("blue")
    later = [{"text": "Look", "image": "blue.png"}, {"text": "Look", "body": "It is a long story."}]
    _, rows = piped(lines_of({"text": "Look"}, *later), *FILTER, *COLOUR)
    assert rows[1]["answer_probabilities"]["blue"] > 0.8 > rows[0]["answer_probabilities"]["blue"]
    assert (rows[2]["answer"], "'body'" in rows[2]["answer_error"]) == (None, True)


def test_a_named_key_makes_it_json_lines_whatever_comes_first(piped, probed):
    probed()
    given = lines_of("==> app.log <==", {"msg": "Ticket 1"})
    _, rows = piped(given, *FILTER, *URGENT, "--column", "state=msg")
    assert [row["answer"] for row in rows] == [None, truth("Ticket 1")[0]]


def test_no_row_of_another_model_is_written(piped, probed):
    server = probed()
    server.after(25, lambda: setattr(server, "model", ToyModel(seed=1)))
    ran, rows = piped(lines_of(*(f"Ticket {n}" for n in range(100))))
    assert ran.failed(4, "re-run the probe")
    assert 0 < len(rows) < 25
    for row in rows:
        assert row["answer_probability"] == pytest.approx(truth(row["text"])[1], abs=2e-3)


def test_either_end_may_be_a_file(cli, piped, probed, monkeypatch):
    probed()
    tickets(range(3))
    _, rows = piped("", "label", "in.csv", "--out", "-", *URGENT, "--head", 2)
    assert [(row["id"], bool(row["answer"])) for row in rows] == [
        *(("0", True), ("1", True), ("2", False))
    ]
    with Path("in.txt").open("w+") as stdin:
        print("Ticket 0 came", file=stdin, flush=True)
        stdin.seek(0)
        monkeypatch.setattr(sys, "stdin", stdin)
        cli(*command("-")).json()
    assert float(read_rows()[0]["answer_p_yes"]) == rows[0]["answer_p_yes"]


@pytest.mark.parametrize("flags", [("--review", 5), ("--limit", 5), ("--escalate", "jevify.yaml")])
def test_what_needs_the_whole_table_is_refused(piped, probed, flags):
    probed()
    assert piped("Ticket\n", *FILTER, *URGENT, *flags)[0].failed(2, flags[0], "whole table")


@pytest.mark.slow
def test_a_trickle_is_answered_as_it_comes_and_ends_when_the_reader_leaves(probed):
    probed()
    with filtering() as process:
        for text in ("Ticket 1", "Ticket 2"):
            process.stdin.write(f"{text}\n".encode())
            assert json.loads(process.stdout.readline())["answer"] == truth(text)[0]
        process.stdout.close()
        process.stdin.write(b"Ticket 3\n")
        assert process.wait(30) == 0
        assert process.stderr.read() == b"The model is shown 'text'.\n"


@pytest.mark.slow
def test_an_interrupt_ends_the_wait_for_a_line(probed):
    probed()
    with filtering() as process:
        process.stdin.write(b"Ticket 1\n")
        process.stdout.readline()
        os.kill(process.pid, signal.SIGINT)
        assert process.wait(30) == 130
        assert b"Traceback" not in process.stderr.read()


def test_a_glob_of_pictures_is_read_as_their_folder(cli, probed, solid):
    probed()
    Path("shots").mkdir()
    shots = [solid(colour).rename(f"shots/{colour}.png") for colour in ("red", "blue")]
    cli(*command("shots", "folder.csv", *COLOUR)).json()
    cli("label", *shots, "--out", "out.csv", *COLOUR).failed(0)
    assert read_rows() == read_rows("folder.csv")
    cli(*command(shots[0], "one.csv", *COLOUR)).json()
    assert [(row["id"], row["answer"]) for row in read_rows("one.csv")] == [("red.png", "red")]
    assert cli(*command("shots/gone.png", "out.csv", *COLOUR)).failed(2, "gone.png")


@pytest.mark.parametrize("name", ["scan.tiff", "scan.pdf"])
def test_a_page_names_its_file_and_number(cli, probed, name):
    probed()
    red, blue = (Image.new("RGB", (64, 64), colour) for colour in ("red", "blue"))
    red.save(name, save_all=True, append_images=[blue])
    cli(*command(name, "out.csv", *COLOUR, "--review", 2)).json()
    assert [list(row.values())[:3] for row in read_rows()] == [
        [name, "1", "red"],
        [name, "2", "blue"],
    ]
    assert list(read_rows("out.review.csv")[0])[:3] == ["file", "page", "answer_gold"]
