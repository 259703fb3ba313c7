import json
import random
import re
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import httpx
import pytest

from jevify.fake import ToyModel
from tests.evaluation.suites import NAMES, RUN, results, write_suite

CHECKS = 6  # three canaries at the start, and three at the end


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


@pytest.mark.parametrize(
    ("output", "code"),
    [("| true", 0), ("2>&1 | true", 0), (">&-", 0), ("--json >&- 2>&- <&-", 0), ("> /dev/full", 2)],
)
@pytest.mark.slow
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
    assert (cli(*RUN).code, len(server.requests)) == (0, CHECKS // 2)
    server.requests.clear()
    Path("run/results.jsonl").write_text(whole[: whole.index('"i7"') + 9])
    assert cli(*RUN).code == 0
    assert len(server.requests) == CHECKS + 3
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
    first = Path("run/results.jsonl").read_text().splitlines(keepends=True)[0]
    Path("run/results.jsonl").write_text(first)
    server.model = ToyModel(seed=9)
    assert cli(*RUN).failed(4, "re-run the probe")
    assert cli("probe").code == 0
    assert cli(*RUN).failed(2, "model weights")
    assert len(results()) == 1


def test_images_that_are_now_dropped_stop_the_run(cli, probed, solid):
    probed().faults = {"drops-images"}
    write_suite(2, images=[str(solid("red"))])
    assert cli(*RUN).failed(4, "does not follow the picture")
    assert results() == []


def test_no_key_reaches_a_file_or_a_message(cli, start, monkeypatch):
    monkeypatch.setenv("KEY", "sk-SECRET-one")
    url = start("vllm", api_key="sk-SECRET-one").url
    Path("jevify.yaml").write_text(
        f"endpoint:\n  url: {url}\n  api_key_env: KEY\n"
        "  headers: {X-Credential: SECRET-two, X-Team: SECRET-four}\n"
        "  extra_body: {user_config: [{api_key: SECRET-three}], api_keys: [SECRET-five]}\n"
    )
    write_suite(2)
    shown = [cli("probe", url), cli(*RUN), cli("ask", "Is it?", "--explain")]
    shown.append(cli("probe", "--json"))
    assert [ran.code for ran in shown] == [0] * 4
    written = [path.read_text() for path in Path("run").glob("*.*")]
    assert "SECRET" not in str(
        [shown, written, Path("jevify.yaml").read_text().partition("probe:")[2]]
    )


def test_a_failed_item_is_counted_and_asked_again(cli, probed, solid):
    probed()
    items = write_suite(4, images=[str(solid("red"))])
    items[1] |= {"state": "text " * 40_000}
    items[2] |= {"state": "word " * 40_000}
    Path("suite.jsonl").write_text("\n".join(map(json.dumps, items)))
    ran = cli(*RUN, "--json", "--fail-under", 1)
    assert (ran.code, json.loads(ran.out)["failed"], json.loads(ran.out)["scored"]) == (3, 2, 2)
    assert ["probabilities" in line for line in results()] == [True, False, False, True]
    assert "Shorten the state" in results()[2]["error"]
    assert "Shorten the state" in cli(*RUN).err


@pytest.mark.slow
def test_a_run_killed_at_random_points_ends_as_an_undisturbed_one(cli, probed):
    server = probed()
    write_suite(800)
    cli("eval", "suite.jsonl", "--out", "calm")
    server.restart()
    points = random.Random(7).sample(range(10, 150), 2)
    # The last is past the first check in mid-run.
    for requests, how in zip(
        [*points, 620], (signal.SIGKILL, signal.SIGINT, signal.SIGKILL), strict=True
    ):
        kept = len(results()) if Path("run").exists() else 0
        with subprocess.Popen(
            [sys.executable, "-m", "jevify", *RUN],
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            server.after(requests, partial(process.send_signal, how))
        assert process.returncode == (130 if how == signal.SIGINT else -how)
    assert len(results()) > kept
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


@pytest.mark.slow
def test_compare_shows_how_packing_agrees(cli, probed):
    server = probed("tensorfold")
    write_suite(5, state="One state for all.")
    cli(*RUN)
    server.requests.clear()
    cli("eval", "suite.jsonl", "--out", "packed", "--pack")
    assert len(server.requests) == CHECKS + 2
    assert all(line["packed"] for line in results("packed"))
    assert cli("compare", "run", "packed", "--json").json()["agreement"] == 1


def test_compare_takes_two_wordings_of_one_file(cli, probed):
    probed()
    write_suite(5)
    cli(*RUN)
    cli("eval", "suite.jsonl", "--out", "polite", "--template", "Please: {question}")
    compared = cli("compare", "run", "polite", "--json").json()
    assert (compared["paired"], compared["asked_differently"]) == (5, ["the wording of 5 items"])


@pytest.mark.slow
def test_compare_says_when_the_labels_differ_and_not_when_only_the_server_does(cli, probed):
    probed()
    write_suite(5)
    cli(*RUN)
    Path("jevify.yaml").unlink()
    probed("vllm")
    cli("eval", "suite.jsonl", "--out", "vllm")
    assert cli("compare", "run", "vllm", "--json").json()["asked_differently"] == []
    recipe = Path("jevify.yaml")
    recipe.write_text(recipe.read_text().replace("labels: auto", "labels: letters"))
    cli("eval", "suite.jsonl", "--out", "letters")
    assert {line["labels"] for line in results("letters")} == {"letters"}
    said = "asked differently: the labels of 5 items (words in A, letters in B)"
    assert said in cli("compare", "run", "letters").out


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
    sent = server.requests[-4].body["messages"][0]["content"]
    assert (sent.count("Shown?"), "Answer: blue\n\nWhich is" in sent) == (2, True)


class TestExamples:
    def shown(self, server):
        """For each item, the questions that stood before it."""
        asked = (re.findall(r"(?i)which is (\d+)", str(r.body)) for r in server.requests)
        return {numbers[-1]: numbers[:-1] for numbers in asked if numbers}

    @pytest.mark.parametrize("options", [NAMES, NAMES[::-1]], ids=["the same", "in another order"])
    def test_an_item_is_never_its_own_example(self, cli, probed, options):
        server = probed()
        write_suite(4)
        write_suite(3, "shots.jsonl", options=options)
        Path("shots.jsonl").write_text(Path("shots.jsonl").read_text().replace("Which", "which"))
        ran = cli(*RUN, "--examples", "shots.jsonl", "--shots", 2)
        assert ran.failed(0, "3 of the 4 items are also among the examples")
        assert self.shown(server) == {
            "0": ["1", "2"], "1": ["0", "2"], "2": ["0", "1"], "3": ["0", "1"]
        }  # fmt: skip

    def test_a_glob_is_refused_and_a_repeated_flag_takes_every_file(self, cli, probed):
        server = probed()
        write_suite(1)
        Path("dev").mkdir()
        for name in "ab":
            write_suite(1, f"dev/{name}.jsonl", question=f"Shown {name}?")
        ran = cli(*RUN, "--examples", "dev/a.jsonl", "dev/b.jsonl")
        assert ran.failed(2, "dev/b.jsonl would be scored as a test file")
        again = ("--examples", "suite.jsonl", "--examples", "dev/a.jsonl", "dev/b.jsonl")
        assert cli(*RUN, *again).failed(2, "dev/b.jsonl would be scored")
        assert cli(*RUN, "--examples", "dev/a.jsonl", "--examples", "dev/b.jsonl").code == 0
        assert str(server.requests[-4].body).count("Shown") == 2


class TestOutputs:
    @pytest.mark.parametrize("name", ["results.csv", "report.html", "results.jsonl"])
    def test_a_file_that_is_not_the_runs_is_not_overwritten(self, cli, probed, name):
        server = probed()
        text = "question,A,B,answer\nWhich?,x,y,A\n"
        for path in (name, "results.csv" if name == "results.csv" else "quiz.csv"):
            Path(path).write_text(text)
        assert cli("eval", path, "--out", ".").failed(2, name, "another --out")
        assert (Path(name).read_text(), server.requests) == (text, [])
        assert not Path("run.json").exists()

    def test_a_report_replaces_only_its_own(self, cli, probed):
        probed()
        write_suite(3)
        cli(*RUN)
        cli("eval", "suite.jsonl", "--out", "other", "--limit", 1)
        before = Path("other/report.html").read_bytes()
        assert cli("report", "run", "--out", "other").failed(2, "holds another run")
        assert Path("other/report.html").read_bytes() == before
        assert [cli("report", "run", "--out", "merged").code for _ in range(2)] == [0, 0]
        Path("results.csv").write_text("mine")
        assert cli("report", "run", "--out", ".").failed(2, "results.csv does not belong to a run")
        assert not Path("report.html").exists()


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
        assert results()[0]["labels"] == "own"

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


def test_a_folder_that_kept_nothing_takes_another_run(cli, probed):
    server = probed()
    write_suite(3)
    server.faults = {"other-weights"}
    assert cli(*RUN).code == 4
    assert cli("compare", "run", "run").failed(2, "holds no answers")
    assert cli("probe").failed(0, "weights or settings: the answer to a test")
    assert cli(*RUN, "--json").json()["scored"] == 3
