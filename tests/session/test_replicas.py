"""Several addresses share a run, and end in what one alone would give."""

import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import jevify
from jevify.fake import ToyModel
from jevify.fake.dialects.openai import OpenAI
from tests.evaluation.suites import RUN, results, write_suite
from tests.labelling.tables import QUESTIONS, command, prompts, read_rows, tickets, truth


def urls(*servers):
    return [word for server in servers for word in ("--url", server.url)]


def is_true(rows):
    said = [(row["answer"], pytest.approx(float(row["answer_probability"]))) for row in rows]
    return said == [truth(row["text"]) for row in rows]


def kill(server):
    threading.Thread(target=server.stop).start()


def test_rows_are_shared_and_each_stays_on_one_replica(cli, probed, start):
    servers = probed(), start()
    tickets(range(12))
    Path("q.yaml").write_text(QUESTIONS)
    flags = ("--questions", "q.yaml", "--concurrency", 1)
    shared = cli(*command("in.csv", "out.csv", *flags), *urls(*servers)).json()
    first, second = ({text.split()[1] for text in prompts(one)} for one in servers)
    assert first and second and not first & second
    alone = cli(*command("in.csv", "alone.csv", *flags)).json()
    assert read_rows() == read_rows("alone.csv")
    assert shared | {"files": 0} == alone | {"files": 0}


def test_one_with_other_weights_is_named_and_gets_no_row(probed, start):
    good, other = probed(), start(model=ToyModel(seed=5))
    write_suite(6)
    result = jevify.evaluate("suite.jsonl", url=[other.url, good.url])
    assert result.scored == 6
    assert f"{other.url} is left out" in result.warnings[0]
    assert not any("no check" in warning for warning in result.warnings)
    assert not prompts(other, "Which is")


def test_what_was_read_after_a_silent_swap_is_asked_again(cli, probed, start):
    good, swapped = probed(), start()
    swapped.after(5, lambda: setattr(swapped, "model", ToyModel(seed=5)))
    tickets(range(30))
    ran = cli(*command(), *urls(good, swapped), "--concurrency", 2)
    assert ran.json()["asked"] == 30 == len(prompts(good))
    assert f"{swapped.url} is left out" in ran.err
    assert len(prompts(swapped)) > 2
    assert is_true(read_rows())


@pytest.mark.parametrize("count", [6, pytest.param(150, marks=pytest.mark.slow)])
def test_what_one_refuses_is_answered_by_another(cli, probed, start, monkeypatch, count):
    servers = probed(), start(delay=0.005), start(delay=0.005)
    # Its context has room for the canaries, and for no row.
    small = type("Small", (OpenAI,), {"context": 60})
    monkeypatch.setattr(servers[0]._backend, "dialect", small())
    texts = [f"Ticket {number} " + "is about a parcel. " * 15 for number in range(count)]
    Path("in.csv").write_text("\n".join(["text", *texts]))
    ran = cli(*command(), *urls(*servers), "--concurrency", 1)
    assert (ran.json()["asked"], ran.json()["failed"]) == (count, 0)
    assert f"{servers[0].url} failed on an item that another answered" in ran.err
    assert is_true(read_rows())


def test_what_all_refuse_fails_after_one_try_on_each(probed, start):
    servers = probed(), start()
    texts = ("Which?", "word " * 33_000)
    rows = [{"question": text, "options": ["a", "b"], "gold": 0} for text in texts]
    result = jevify.evaluate(rows, url=[one.url for one in servers])
    assert (result.scored, result.failed) == (1, 1)
    assert [len(prompts(one, "word word")) for one in servers] == [1, 1]


def test_an_address_that_is_named_twice_is_refused(cli, probed):
    server = probed()
    write_suite(2)
    assert cli(*RUN, *urls(server), "--url", server.url + "/").failed(2, "twice", "--concurrency")


@pytest.mark.slow
def test_one_that_dies_hands_its_items_back(cli, probed, start):
    good, dying = probed(), start()
    dying.after(20, lambda: kill(dying))
    write_suite(120)
    assert cli(*RUN, *urls(good, dying)).failed(0, f"{dying.url} gets no work")
    assert cli("eval", "suite.jsonl", "--out", "alone").code == 0
    assert results() == results("alone")


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "said"), [(None, "is back"), (5, "is left out")])
def test_one_that_returns_is_checked_again(cli, probed, start, seed, said):
    good, absent = probed(), start(model=ToyModel(seed=seed) if seed else None)
    good.delay = 0.01
    absent.stop()
    good.after(30, absent.start)
    tickets(range(150))
    ran = cli(*command(), *urls(good, absent), "--concurrency", 1)
    assert ran.failed(0, f"{absent.url} gets no work", f"{absent.url} {said}")
    assert bool(prompts(absent)) == (seed is None)
    assert is_true(read_rows())


@pytest.mark.slow
@pytest.mark.parametrize("code", [3, 4])
def test_with_none_left_the_run_stops_and_resumes(cli, probed, start, monkeypatch, code):
    monkeypatch.setattr("jevify.session.run._WORK_BETWEEN_CHECKS", 1)
    first, second = probed(), start()
    first.after(30, lambda: kill(first))
    second.after(30, lambda: kill(second) if code == 3 else second.restart(ToyModel(seed=5)))
    write_suite(120)
    ran = cli(*RUN, *urls(first, second), "--concurrency", 2)
    assert ran.failed(code, "None of the 2 replicas is left", first.url, second.url)
    kept, fresh = len(results()), (start(), start())
    assert cli(*RUN, *urls(*fresh)).code == 0
    assert 0 < kept == 120 - sum(len(prompts(one, "Which is")) for one in fresh)
    assert cli("eval", "suite.jsonl", "--out", "alone", *urls(fresh[0])).code == 0
    assert results() == results("alone")


@pytest.mark.slow
def test_an_interrupt_keeps_what_each_had_read(probed, start):
    servers = probed(delay=0.01), start(delay=0.01)
    write_suite(2000)
    flags = (*urls(*servers), "--concurrency", "1")
    with subprocess.Popen([sys.executable, "-m", "jevify", *RUN, *flags]) as process:
        while min(len(one.requests) for one in servers) < 15 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 130
    assert 20 <= len(results()) < 2000
