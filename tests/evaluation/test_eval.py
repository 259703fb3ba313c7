import json
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

from jevify.fake import ToyModel

RUN = ("eval", "suite.jsonl", "--out", "run")
NAMES = ["red", "blue", "green"]
CANARIES = 3


def write_suite(count, name="suite.jsonl", **fields):
    items = [
        {"id": f"i{n}", "question": f"Which is {n}?", "options": NAMES, "gold": n % 3} | fields
        for n in range(count)
    ]
    Path(name).write_text("".join(json.dumps(item) + "\n" for item in items))
    return items


def results(folder="run"):
    return [json.loads(line) for line in Path(folder, "results.jsonl").read_text().splitlines()]


def wait_for_lines(path, count, process):
    while process.poll() is None and (not path.exists() or path.read_bytes().count(b"\n") < count):
        time.sleep(0.002)


def test_results_and_figures_are_the_truth(cli, probed):
    server, items = probed(), write_suite(30)
    figures = cli(*RUN, "--json").json()
    truths = [list(server.model.truth(item["question"], NAMES).values()) for item in items]
    right = [t.index(max(t)) == item["gold"] for t, item in zip(truths, items, strict=True)]
    assert [line["probabilities"] for line in results()] == [
        pytest.approx(t, abs=1e-3) for t in truths
    ]
    assert (figures["items"], figures["scored"], figures["failed"]) == (30, 30, 0)
    assert figures["accuracy"] == pytest.approx(sum(right) / 30)
    server.stop()
    assert cli("report", "run", "--json").json() == figures
    assert "Which is 7?" in Path("run/report.html").read_text()
    assert "Which is 7?" in Path("run/results.csv").read_text()


def test_a_uniform_model_earns_chance(cli, probed):
    probed(model=ToyModel(beliefs=lambda text, names: [1] * len(names) if "is" in text else None))
    write_suite(6, gold=0, options=["a b", "a", "c"])
    assert cli(*RUN, "--json").json()["accuracy"] == pytest.approx(1 / 3)


def test_the_gate(cli, probed):
    probed()
    write_suite(9)
    accuracy = cli(*RUN, "--json").json()["accuracy"]
    assert cli(*RUN, "--fail-under", accuracy).code == 0
    assert cli(*RUN, "--fail-under", accuracy + 0.01).failed(1, "under the gate")
    assert cli(*RUN, "--fail-under", 80).failed(2, "fraction")


@pytest.mark.parametrize(("output", "code"), [("| true", 0), ("> /dev/full", 2)])
def test_a_lost_standard_output_is_no_missed_gate(probed, output, code):
    probed()
    write_suite(2)
    command = f"{sys.executable} -m jevify {' '.join(RUN)} --fail-under 0 {output}"
    done = subprocess.run(["bash", "-o", "pipefail", "-c", command], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (code, False)


def test_only_what_is_missing_is_asked(cli, probed):
    server = probed()
    write_suite(10)
    cli(*RUN)
    whole = Path("run/results.jsonl").read_text()
    server.requests.clear()
    assert (cli(*RUN).code, server.requests) == (0, [])
    Path("run/results.jsonl").write_text(whole[: whole.index('"i7"') + 9])
    assert cli(*RUN).code == 0
    assert len(server.requests) == CANARIES + 3
    assert Path("run/results.jsonl").read_text() == whole


@pytest.mark.parametrize(
    ("flags", "part"), [(["--limit", 2], "suite"), (["--rotations", 2], "rotations")]
)
def test_another_run_is_refused(cli, probed, flags, part):
    probed()
    write_suite(3)
    cli(*RUN)
    assert cli(*RUN, *flags).failed(2, "another run", part)


def test_other_weights_do_not_join_a_run(cli, probed):
    server = probed()
    write_suite(4)
    cli(*RUN)
    Path("run/results.jsonl").write_text("")
    server.model = ToyModel(seed=9)
    assert cli(*RUN).failed(4, "re-run the probe")
    assert cli("probe").code == 0
    assert cli(*RUN).failed(2, "model weights")
    assert results() == []


def test_images_that_are_now_dropped_stop_the_run(cli, probed, solid):
    probed().faults = {"drops-images"}
    write_suite(2, images=[str(solid("red"))])
    assert cli(*RUN).failed(4, "does not follow the picture")
    assert results() == []


def test_no_key_reaches_a_file_or_a_message(cli, start, monkeypatch):
    monkeypatch.setenv("KEY", "sk-SECRET-one")
    url = start("vllm", api_key="sk-SECRET-one").url
    Path("jevify.yaml").write_text(
        f"endpoint:\n  url: {url}\n  api_key_env: KEY\n  headers: {{X-Api-Key: SECRET-two}}\n"
        "  extra_body: {user_config: [{api_key: SECRET-three}]}\n"
    )
    write_suite(2)
    shown = [cli("probe"), cli(*RUN), cli("ask", "Is it?", "--explain"), cli("probe", "--json")]
    assert [ran.code for ran in shown] == [0] * 4
    written = [path.read_text() for path in Path("run").glob("*.*")]
    assert "SECRET" not in str(
        [shown, written, Path("jevify.yaml").read_text().partition("probe:")[2]]
    )


def test_a_failed_item_is_counted_and_asked_again(cli, probed, solid):
    probed()
    items = write_suite(4, images=[str(solid("red"))])
    items[1] |= {"images": ["bad.png"]}
    items[2] |= {"state": "word " * 40_000}
    Path("bad.png").write_text("no image")
    Path("suite.jsonl").write_text("\n".join(map(json.dumps, items)))
    ran = cli(*RUN, "--json", "--fail-under", 1)
    assert (ran.code, json.loads(ran.out)["failed"], json.loads(ran.out)["scored"]) == (3, 2, 2)
    assert ["probabilities" in line for line in results()] == [True, False, False, True]
    assert "Shorten the state" in results()[2]["error"]
    assert "not an image" in cli(*RUN).err


@pytest.mark.slow
@pytest.mark.parametrize(("event", "code"), [("dies", 3), ("drifts", 4)])
def test_a_lost_cause_stops_early_and_resumes(cli, probed, event, code):
    def beliefs(text, _):
        if text == "Which is 5?" and not happened:
            happened.append(True)
            if event == "dies":
                server.fail_next(503, times=10**6)
            else:
                server.faults = {"changed-template"}

    happened = []
    server = probed("tensorfold", model=ToyModel(beliefs=beliefs))
    write_suite(40)
    assert cli(*RUN, "--concurrency", 2).failed(code, "stopped early")
    assert 3 < len(results()) < 15
    server.faults = set()
    server.fail_next(503, times=0)
    assert cli(*RUN, "--json").json()["scored"] == len(results()) == 40


@pytest.mark.slow
def test_a_run_killed_at_random_points_ends_as_an_undisturbed_one(cli, probed):
    server = probed()
    write_suite(120)
    cli("eval", "suite.jsonl", "--out", "calm")
    server.delay = 0.02
    points = sorted(random.Random(7).sample(range(1, 90), 3))
    for lines, how in zip(points, (signal.SIGKILL, signal.SIGINT, signal.SIGKILL), strict=True):
        with subprocess.Popen(
            [sys.executable, "-m", "jevify", *RUN],
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            wait_for_lines(Path("run/results.jsonl"), lines, process)
            process.send_signal(how)
        assert process.returncode == (130 if how == signal.SIGINT else -how)
    assert cli(*RUN).code == 0
    assert results() == results("calm")


def test_shards_merge_into_the_whole(cli, probed):
    probed()
    write_suite(11)
    whole = cli(*RUN, "--json").json()
    for part in (1, 2, 3):
        cli("eval", "suite.jsonl", "--out", f"p{part}", "--shard", f"{part}/3")
    merged = cli("report", "p3", "p1", "p2", "--json").json()
    assert (merged["scored"], merged["log_loss"]) == (11, pytest.approx(whole["log_loss"]))
    assert "2/3" in cli("report", "p1", "p3", "--json").err
    assert cli(*RUN, "--shard", "0/3").failed(2, "I from 1 to N")


def test_compare_shows_how_packing_agrees(cli, probed):
    server = probed("tensorfold")
    write_suite(5, state="One state for all.")
    cli(*RUN)
    server.requests.clear()
    cli("eval", "suite.jsonl", "--out", "packed", "--pack")
    assert len(server.requests) == CANARIES + 2
    assert all(line["packed"] for line in results("packed"))
    assert cli("compare", "run", "packed", "--json").json()["agreement"] == 1


def test_compare_takes_two_wordings_of_one_file(cli, probed):
    probed()
    write_suite(5)
    cli(*RUN)
    cli("eval", "suite.jsonl", "--out", "polite", "--template", "Please: {question}")
    assert cli("compare", "run", "polite", "--json").json()["paired"] == 5


def test_a_file_without_gold_is_answered(cli, probed):
    probed()
    Path("t.csv").write_text("text\nIt broke\nIt is late\n")
    batch = ("eval", "t.csv", "--question", "Angry?", "--out", "run")
    assert cli(*batch).failed(0, "asked as yes or no")
    figures = cli(*batch, "--json").json()
    assert (figures["unlabelled"], figures["accuracy"]) == (2, None)
    assert cli(*batch, "--fail-under", 0.5).failed(2, "gold")


def test_examples_come_first(cli, probed):
    server = probed()
    write_suite(2)
    write_suite(4, "shots.jsonl", question="Shown?")
    assert cli(*RUN, "--examples", "shots.jsonl", "--shots", 2).code == 0
    sent = server.requests[-1].body["messages"][0]["content"]
    assert (sent.count("Shown?"), "Answer: blue\n\nWhich is" in sent) == (2, True)


@pytest.mark.slow
def test_a_busy_server_gets_fewer_requests_at_once(cli, probed, monkeypatch):
    server = probed("colibri")
    monkeypatch.setattr("jevify.wire.failures._retry_after", lambda _: 0.02)
    write_suite(24, options=["a b", "a"], gold=0)
    assert cli(*RUN, "--concurrency", 24, "--json").json()["scored"] == 24
    assert 0 < sum(request.status == 429 for request in server.requests) < len(server.requests) / 2


class TestCloze:
    @pytest.mark.slow
    def test_every_exact_rung_gives_the_same_sums(self, cli, start):
        names = ["a cup of tea", "it is 5° “cold”", "是 🙂"]
        write_suite(3, options=names, question="Emoji 🙂 here? ")
        url, sums = start("vllm").url, []
        for rung in ("prompt_logprobs", "echo"):
            cli("probe", url, "-r", f"{rung}.yaml", "--mode", "raw", "--rung", rung)
            flags = ("--method", "cloze", "--template", r"Q: {question}\nA: ", "--json")
            figures = cli("eval", "suite.jsonl", "--out", rung, "-r", f"{rung}.yaml", *flags).json()
            assert figures["accuracy_norm"] is not None
            sums.append(results(rung)[0]["logprobs"])
        assert sums[0] == pytest.approx(sums[1], abs=1e-4)

    def test_the_sum_is_of_the_options_own_rows(self, cli, probed):
        server = probed("vllm", "--mode", "raw")
        write_suite(1, options=["it is 5° “cold”", "b"], question="Say")
        cli(*RUN, "--method", "cloze")

        def total(prompt):
            body = {"model": "toy", "prompt": prompt, "echo": True, "logprobs": 1, "max_tokens": 0}
            rows = httpx.post(f"{server.url}/completions", json=body).json()["choices"][0]
            return sum(rows["logprobs"]["token_logprobs"][1:])

        expected = total("Say it is 5° “cold”") - total("Say")
        assert results()[0]["logprobs"][0] == pytest.approx(expected, abs=1e-4)

    def test_it_is_refused_up_front_without_such_a_rung(self, cli, probed):
        server = probed()
        write_suite(2)
        assert cli(*RUN, "--method", "cloze").failed(2, "--method labels")
        assert (server.requests, Path("run").exists()) == ([], False)


def test_suite_prints_a_suite(cli):
    Path("quiz.csv").write_text("Question;A;B;Answer\nCafé?;None;NA;b\n", "cp1252")
    first = cli("suite", "quiz.csv").out
    assert json.loads(first) == {
        "id": "1",
        "question": "Café?",
        "options": ["None", "NA"],
        "gold": 1,
    }
    Path("again.jsonl").write_text(first)
    assert cli("suite", "again.jsonl").out == first
