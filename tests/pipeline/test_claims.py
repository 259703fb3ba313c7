"""A sample, a gate, a share, a metric and a threshold each cover what they claim."""

import json
import math
import random
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
import yaml

import jevify
from jevify.core.keys import short_digest
from jevify.fake import ToyModel
from jevify.prompting.labels import choose_labels
from jevify.recipe.storage import load_recipe
from tests.labelling.tables import URGENT, command, prompts, read_rows, tickets, write_rows
from tests.serve.served import serving

pytestmark = pytest.mark.slow

EVAL = ("eval", "in.csv", *URGENT, "--out", "run")


def believing(weights):
    """A model whose weights follow from a ticket's number."""
    return ToyModel(
        lambda text, _: weights(int(text.split()[1])) if text.startswith("Ticket") else None
    )


def saying_yes(chance):
    return believing(lambda n: [chance(n), 1 - chance(n)])


def results(folder="run"):
    return list(map(json.loads, Path(folder, "results.jsonl").read_text().splitlines()))


def as_an_earlier_release_left_it(folder):
    path = Path(folder, "run.json")
    new = ("selection", "left_out_share", "labels_version")
    kept = {name: value for name, value in json.loads(path.read_text()).items() if name not in new}
    path.write_text(json.dumps(kept))
    [journal] = Path(folder).glob("*.jsonl")
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(lines[: len(lines) // 2]))


def add_fit(question, **fields):
    """As `tune` saves one, with a threshold under which every answer abstains."""
    recipe = load_recipe("jevify.yaml")
    threshold = {"probability": 1, "max_error": 0.05, "coverage": 1, "rows": 99}
    fit = {
        "applies_to": [question],
        "identity": short_digest(recipe.identity()),
        "canaries": recipe.probe.canaries,
        "threshold": threshold | {"types": [question["type"]]},
    }
    with Path("jevify.yaml").open("a") as file:
        yaml.safe_dump({"tuning": {"version": 2, "fits": [fit | fields]}}, file)


class TestLimit:
    @pytest.fixture(autouse=True)
    def server(self, probed):
        return probed(model=saying_yes(lambda n: 0.9 - n % 4 / 10))

    def test_a_sorted_file_does_not_pass_a_gate_by_its_head(self, cli):
        tickets(range(200), label=lambda n: "yes" if n < 80 else "no")
        ran = cli(*EVAL, "--limit", 20, "--fail-under", 0.8)
        assert ran.failed(1, "under the gate")
        assert "from a random 20 of 200 rows" in ran.out
        head = cli(*EVAL[:-1], "head", "--head", 20, "--json").json()
        assert (head["accuracy"], head["selection"]["seed"]) == (1, None)
        assert cli(*EVAL, "--head", 2, "--limit", 2).failed(2, "not both")

    def test_eval_and_label_take_the_same_whole_groups(self, cli):
        tickets(range(200), label=lambda n: "yes" if n % 4 == 1 else "no", group=lambda n: n // 4)
        figures = cli(*EVAL, "--limit", 22, "--json").json()
        assert list(Counter(one["group"] for one in results()).values()) == [4] * 5
        assert (figures["ndcg"], figures["mrr"]) == pytest.approx((1 / math.log2(3), 0.5))
        cli(*command(), "--limit", 22).failed(0)
        labelled = [row["id"] for row in read_rows() if row["answer"]]
        assert labelled == [one["id"] for one in results()]

    def test_a_few_large_groups_are_all_sampled(self, cli):
        tickets(range(200), label=lambda n: ("yes", "no")[n % 2], group=lambda n: n // 50)
        figures = cli(*EVAL, "--limit", 20, "--json").json()
        assert (figures["scored"], len(figures["by_group"]), figures["ndcg"]) == (20, 4, None)

    @pytest.mark.parametrize("flags", [("--head", 6), ("--shard", "2/2")])
    def test_a_split_group_has_no_ranking_figure(self, cli, flags):
        tickets(range(12), label=lambda n: "yes" if n % 4 == 1 else "no", group=lambda n: n // 4)
        figures = cli(*EVAL, *flags, "--json").json()
        assert (figures["ndcg"], figures["mrr"], figures["has_split_groups"]) == (None, None, True)

    def test_a_rows_requests_are_taken_together(self, cli):
        asked = {name: {"type": "noul", "instructions": f"Is it {name}?"} for name in "ab"}
        rows = [{"state": f"Ticket {n} came", "questions": asked} for n in range(20)]
        states = Counter(one.state for one in jevify.evaluate(rows, limit=3).results)
        assert list(states.values()) == [2] * 3

    def test_a_run_of_an_earlier_release_ends_on_its_first_rows(self, cli):
        tickets(range(50), label=lambda n: "yes")
        cli(*EVAL, "--head", 6).failed(0)
        as_an_earlier_release_left_it("run")
        for _ in range(2):
            assert cli(*EVAL, "--limit", 6).failed(0, "took the first rows")
            assert [one["id"] for one in results()] == list("012345")

    @pytest.mark.slow
    def test_so_does_its_tuning(self, cli):
        tickets(range(300), label=lambda n: ("yes", "no")[n % 2])
        tune = ("tune", "in.csv", *URGENT, "--out", "run", "--json")
        then = cli(*tune, "--head", 100).json()
        as_an_earlier_release_left_it("run")
        assert cli(*tune, "--limit", 100).json()["before"] == then["before"]

    def test_one_class_gives_no_fit(self, cli, server):
        tickets(range(200), label=lambda n: "yes" if n < 100 else "no")
        assert cli("tune", "in.csv", *URGENT, "--head", 100).failed(2, "have the answer 'yes'")
        assert not prompts(server)


class TestGates:
    def test_rows_that_were_left_out_count_against_both(self, cli, probed):
        probed(model=saying_yes(lambda n: 0.9))
        write_rows([{"text": f"Ticket {n} came" * (n < 5), "label": "yes"} for n in range(100)])
        assert cli(*EVAL, "--fail-under", 0.8).failed(1, "0.0500", "95.0%")
        assert cli(*EVAL, "--fail-under", 0.05).failed(0)
        assert cli("compare", "run", "run", "--max-drop", 0.1).failed(1, "95.0%")
        assert cli("compare", "run", "run", "--min-agreement", 0.9).failed(1, "95.0%")

    def test_so_do_rows_that_failed(self, cli, probed):
        probed(model=saying_yes(lambda n: 0.9))
        question = jevify.Question.noul("Is it urgent?")
        good = [jevify.suites.Item(str(n), question, 0, f"Ticket {n} came") for n in range(2)]
        bad = jevify.suites.Item("1", question, 0, "Ticket 1 came" + " late" * 40_000)
        result = jevify.evaluate([good[0], bad], out="old", fail_under=0.8)
        assert (result.accuracy, result.failed, result.passed) == (1, 1, False)
        jevify.evaluate(good, out="new")
        assert cli("compare", "old", "new", "--max-drop", 0.1).failed(1, "cannot pass")


class TestTrueShares:
    @pytest.fixture(autouse=True)
    def server(self, probed):
        probed(model=saying_yes(lambda n: 0.9))

    def gold(self, n):
        return "no" if n % 5 else "yes"

    def share(self, cli, *flags, asked=()):
        """The true share of yes, if one is given."""
        found = cli(*command("in.csv", "out.csv", *asked), *flags).json()
        yes, is_true = found["shares"]["answer"]["yes"], found["questions"]["answer"]["shares_of"]
        assert (yes["interval"] is not None) == (is_true == "truth")
        return yes["interval"] and round(yes["share"], 2)

    def test_a_column_must_be_full_or_declared(self, cli):
        tickets(range(60), gold=lambda n: "" if n % 5 else "yes")
        assert self.share(cli) is None
        tickets(range(60), gold=lambda n: "" if n % 2 else self.gold(n))
        assert (self.share(cli), self.share(cli, "--gold-is-random")) == (None, 0.2)
        tickets(range(60), gold=self.gold)
        assert (self.share(cli), self.share(cli, "--head", 20)) == (0.2, None)
        tickets(range(60), gold=lambda n: self.gold(n) * (n < 15))
        assert self.share(cli, "--gold-is-random") is None

    def test_a_review_counts_only_as_it_was_drawn(self, cli):
        tickets(range(60), gold=lambda n: "" if n % 5 else "yes")
        cli(*command(), "--review", 40).failed(0)
        blank, sheet = read_rows("out.review.csv"), ("--gold", "out.review.csv")
        golds = [self.gold(int(row["text"].split()[1])) for row in blank]

        def fill(places):
            rows = [
                row | {"answer_gold": golds[at]} if at in places else row
                for at, row in enumerate(blank)
            ]
            write_rows(rows, "out.review.csv")

        fill([*range(3), *range(25, 30)])
        assert self.share(cli, *sheet) is None
        # The column's golds, which are all yes, count only where they were drawn.
        fill(range(40))
        assert self.share(cli, *sheet) == pytest.approx(1 - len(blank) / 40, abs=0.006)
        assert self.share(cli, *sheet, asked=("--question", "Is it spam?")) is None
        tickets(range(70), gold=lambda n: "")
        assert self.share(cli, *sheet) is None


class TestOpenMetrics:
    classes = tuple(f"class {n}" for n in range(26))
    asking = ("in.csv", "--question", "Which?", *(w for name in classes for w in ("-o", name)))

    def weights(self, n):
        lots = random.Random(n)
        return [math.exp(lots.gauss(0, 1)) for _ in self.classes]

    def write(self, rows):
        lots = random.Random(0)
        tickets(range(rows), label=lambda n: lots.choices(self.classes, self.weights(n))[0])

    def test_the_range_of_a_short_list_holds_the_true_value(self, cli, probed):
        self.write(12)
        figures = {}
        for dialect in ("llama-server", "azure"):
            Path("jevify.yaml").unlink(missing_ok=True)
            probed(dialect, model=believing(self.weights))
            figures[dialect] = cli("eval", *self.asking, "--out", dialect, "--json").json()
        whole, short = figures.values()
        assert (whole["ranges"], short["reliability"]) == ({}, [])
        for name in ("log_loss", "ece", "brier"):
            low, high = short["ranges"][name]
            assert (short[name], low <= whole[name] <= high) == (None, True)
            shown = f"{low:.3f} to {high:.3f}"
            assert shown in cli("report", "azure").out
            assert shown in Path("azure/report.html").read_text()
        compared = cli("compare", *figures, "--json").json()
        assert (compared["largest_shift"], compared["ranges"]["largest_shift"][0]) == (None, 0)

    @pytest.mark.slow
    def test_tune_gives_ranges_too(self, cli, probed):
        probed("azure", model=believing(self.weights))
        self.write(100)
        tune = ("tune", *self.asking, "--out", "run")
        found = cli(*tune, "--json").json()
        assert (found["before"]["ece"], found["log_loss_change"]) == (None, None)
        assert "{:.3f} to {:.3f}".format(*found["before"]["ranges"]["ece"]) in cli(*tune).out


class TestWordsThatBeginAlike:
    moods = ("unhappy", "unsure", "happy")
    options = tuple(word for name in moods for word in ("-o", name))
    asking = ("in.csv", "--question", "Mood?", *options)

    def ask(self, cli):
        return cli("ask", "Mood?", *self.options, "--state", "Ticket 1", "--json").answer

    def test_they_get_letters_only_where_they_cannot_be_read(self, cli, probed):
        for dialect, labels in (("openai", "letters"), ("vllm", "words")):
            Path("jevify.yaml").unlink(missing_ok=True)
            probed(dialect, model=believing(lambda n: [0.1, 0.02, 0.88]))
            answer = self.ask(cli)
            assert answer["x_labels"] == labels
            assert answer["probabilities"]["unsure"] == pytest.approx(0.02, abs=0.005)

    @pytest.mark.parametrize(
        ("fields", "labels"), [({}, "words"), ({"labels_version": 2}, "letters")]
    )
    def test_a_fit_keeps_its_labels(self, cli, probed, fields, labels):
        probed()
        add_fit({"type": "choice"}, **fields)
        assert self.ask(cli)["x_labels"] == labels

    @pytest.mark.slow
    def test_a_new_fit_is_asked_as_it_was_tuned(self, cli, probed):
        probed(model=believing(lambda n: [0.1, 0.02, 0.88]))
        tickets(range(100), label=lambda n: self.moods[n % 3])
        assert cli("tune", *self.asking, "--json").json()["saved"]
        assert self.ask(cli)["x_labels"] == "letters"

    def test_an_earlier_run_and_store_keep_their_words(self, cli, probed, monkeypatch):
        server = probed(model=believing(lambda n: [0.01, 0.01, 0.98]))
        tickets(range(2), label=lambda n: "happy")
        jobs = [("eval", *self.asking, "--out", "run"), ("label", *self.asking, "--out", "o.csv")]
        with monkeypatch.context() as earlier:
            earlier.setattr("jevify.prompting.labels.begin_alike", lambda _: False)
            choose_labels.cache_clear()
            assert [cli(*job).code for job in jobs] == [0, 0]
        choose_labels.cache_clear()
        as_an_earlier_release_left_it("run")
        with closing(sqlite3.connect("o.csv.answers.sqlite")) as store:
            store.execute("PRAGMA user_version = 1")
        server.requests.clear()
        assert [cli(*job).code for job in jobs] == [0, 0]
        assert set(prompts(server)) == {
            "Ticket 1 came\n\nMood?\nOptions: unhappy, unsure, happy\nAnswer with one option."
        }


class TestThreshold:
    urgent = {"type": "noul", "question": "Is it urgent?"}

    @pytest.mark.slow
    def test_a_repeated_mistake_counts_as_often_as_it_comes(self, cli, probed):
        probed(model=saying_yes(lambda n: 0.99 if n % 2 == 0 else 0.01))
        rows = [{"text": f"Ticket {n} came", "label": ("yes", "no")[n % 2]} for n in range(1, 300)]
        tune = ("tune", "in.csv", *URGENT, "--max-error", 0.05, "--json")
        write_rows(rows + [{"text": "Ticket 0 came", "label": "no"}] * 53)
        assert cli(*tune).json()["threshold"] is None
        write_rows(rows + [{"text": "Ticket 0 came", "label": "yes"}] * 53)
        assert cli(*tune).json()["threshold"]

    def test_another_way_to_type_the_question_is_refused(self, cli, probed):
        server = probed()
        add_fit(self.urgent)
        tickets(range(2))
        typed = "is it  urgent"
        for words in (
            ("ask", typed, "--state", "Ticket 1"),
            ("eval", "in.csv", "--question", typed, "--out", "run"),
            ("label", "in.csv", "--question", typed, "--out", "out.csv"),
        ):
            assert cli(*words).failed(2, "'Is it urgent?'", "--no-tuning")
        with jevify.Client() as client, pytest.raises(jevify.InputError, match="tuned=False"):
            client.ask(jevify.Question.noul(typed), "Ticket 1")
        assert not prompts(server)
        assert cli("ask", typed, "--state", "Ticket 1", "--no-tuning").failed(0)
        assert cli("ask", "Is it urgent?", "--state", "Ticket 1", "--json").answer["x_abstained"]

    @pytest.mark.slow
    def test_serve_refuses_it_too(self, probed, tmp_path):
        probed()
        add_fit(self.urgent)
        with serving(tmp_path / "jevify.yaml", tmp_path) as served:
            reply = served.ask(questions={"q": {"type": "noul", "instructions": "is it urgent"}})
        assert (reply.status_code, "Is it urgent?" in reply.text) == (422, True)

    def test_so_is_another_way_to_type_its_options(self, cli, probed):
        probed()
        add_fit({"type": "choice", "question": "Which?", "options": ["cat", "dog"]})
        assert cli("ask", "Which?", "-o", "Cat", "-o", "Dog", "--state", "A").failed(2, "'cat'")

    def test_the_answer_says_that_a_fit_of_other_weights_is_not_applied(self, cli, probed):
        server = probed()
        add_fit(self.urgent)
        server.model = ToyModel(temperature=1.15)
        cli("probe").failed(0)
        ran = cli("ask", "Is it urgent?", "--state", "Ticket 1", "--json")
        assert "x_abstained" not in ran.answer
        assert "not applied" in ran.answer["x_warnings"][0]
        assert ran.err.count("not applied") == 1
        assert "x_warnings" not in cli("ask", "Is it spam?", "--state", "Ticket 1", "--json").answer
