"""True shares, and a small model before a large one."""

import random
import re
from math import inf
from pathlib import Path
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom

from benchmarks.label_weeks import Setting, weeks
from jevify.fake import ToyModel
from jevify.jobs.labelling import cascade
from jevify.jobs.labelling.answers import Answers
from jevify.jobs.labelling.shares import Estimator, Sample
from tests.labelling.tables import command, prompts, read_rows, tickets, write_rows


def believing(chance_of_yes):
    def beliefs(text, _):
        if found := re.match(r"Ticket (\d+)", text):
            return [chance_of_yes(int(found[1])), 1 - chance_of_yes(int(found[1]))]
        return None

    return beliefs


@given(st.integers(20, 3000), st.sampled_from([0.8, 0.9, 0.95, 0.98]), st.integers(0, 60))
def test_the_threshold_is_the_loosest_that_the_exact_chance_allows(rows, agree, differing):
    sampled, allowed = cascade.sample_size(rows, agree), cascade.allowance(rows, agree)
    marks = [1 - at / 100 for at in range(min(differing, sampled))]
    bar = cascade.threshold(marks, rows, sampled, agree)
    passed = sum(mark > bar for mark in marks)

    def chance(seen):
        return hypergeom.cdf(seen, rows, allowed + seen + 1, sampled)

    assert bar < inf
    assert chance(passed) <= cascade.RISK + 1e-9
    assert bar == -inf or not chance(passed + 1) <= cascade.RISK - 1e-9


@pytest.mark.parametrize("agree", [0.9, 0.98])
def test_the_cascade_rarely_misses_and_saves_much(agree):
    draw, rows = random.Random(0), 2000
    sure = sorted(draw.random() for _ in range(rows))
    differing = {at for at in range(rows) if draw.random() < 0.7 * (1 - sure[at]) ** 2}
    misses, kept = [], []
    for _ in range(200):
        sample = set(draw.sample(range(rows), cascade.sample_size(rows, agree)))
        bar = cascade.threshold((sure[at] for at in sample & differing), rows, len(sample), agree)
        misses.append(sum(sure[at] > bar for at in differing - sample) > (1 - agree) * rows)
        kept.append(1 - bar)
    assert fmean(misses) <= 0.05
    assert fmean(kept) > 0.3


@pytest.mark.parametrize(("rate", "missed", "invented"), [(0.3, 0.02, 0.15), (0.02, 0.3, 0)])
def test_intervals_hold_the_true_share_of_a_biased_model(rate, missed, invented):
    draw, rows, held, widths = random.Random(1), 500, [], []
    golds = [int(draw.random() >= rate) for _ in range(rows)]
    answers = Answers(("yes", "no"), rows)
    for place, gold in enumerate(golds):
        says_yes = draw.random() < (invented if gold else 1 - missed)
        answers.put(place, (0.9, 0.1) if says_yes else (0.1, 0.9))
    truth, estimator = 1 - fmean(golds), Estimator(answers)
    for _ in range(100):
        sample = Sample.simple({p: golds[p] for p in draw.sample(range(rows), 80)}, range(rows))
        yes, no = estimator.true_shares(range(rows), sample)
        assert yes.share + no.share == pytest.approx(1)
        held.append(yes.interval[0] <= truth <= yes.interval[1])
        widths.append(yes.interval[1] - yes.interval[0])
    assert fmean(held) >= 0.93
    assert fmean(widths) < 0.17  # The golds alone give 0.2 for the common class.


@pytest.mark.slow
def test_intervals_hold_over_weeks_of_drift_and_skipped_rows():
    printed = [one for seed in range(15) for one in weeks(Setting(hard=(0.4, 0)), seed)]
    assert len(printed) > 15 * 20
    assert fmean(holds for _, holds, _ in printed) >= 0.93
    assert fmean(width for _, _, width in printed) < 0.35


@pytest.mark.slow
def test_a_review_goes_back_in_and_corrects_the_model(cli, probed):
    probed(model=ToyModel(believing(lambda n: 0.9 - n / 1000 if n % 2 == 0 else 0.05)))
    rows = tickets(range(80))
    review = (*command(), "--review", 40)
    assert cli(*review).json()["shares"]["answer"]["yes"]["share"] == 0.5
    sample = read_rows("out.review.csv")
    assert (len(sample), list(sample[0])) == (40, ["text", "answer_gold", "review_key"])
    assert read_rows("out.unsure.csv")[0]["text"] == "Ticket 78 came"
    for row in sample:
        row["answer_gold"] = "TRUE" if int(row["text"].split()[1]) % 8 == 0 else " No"
    sample = [{name.upper(): cell for name, cell in row.items()} for row in sample]
    write_rows(sample, "out.review.csv")
    write_rows(rows[::-1])
    ran = cli(*review, "--gold", "out.review.csv")
    low, high = ran.json()["shares"]["answer"]["yes"]["interval"]
    assert low < 0.125 < high < 0.4
    assert (ran.json()["asked"], ran.json()["questions"]["answer"]["gold_rows"]) == (0, 40)
    assert ("left as it is" in ran.err, ran.err.count("Warning")) == (True, 1)
    assert "Always answering 'no' would score" in ran.err
    assert read_rows("out.review.csv") == sample
    assert cli(*command(), "--gold", "out.unsure.csv").failed(2, "a sheet that --review wrote")
    tickets(range(90))
    assert cli(*command(), "--gold", "out.review.csv").failed(0, "10 rows were added")
    Path("out.csv.answers.sqlite").unlink()
    tickets(range(80), answer_gold=lambda n: "yes" * (n < 25))
    assert cli(*command(), "--gold-is-random").failed(0, "not look like a random sample")
    tickets(range(80), answer_gold=lambda n: "yes" * (n % 2 and n < 68))  # and 12 added since
    assert cli(*command(), "--gold-is-random").failed(0, "not look like a random sample")


@pytest.mark.slow
class TestEscalation:
    flags = ("--escalate", "big.yaml", "--agree", 0.8)

    @pytest.fixture
    def big(self, probed):
        server = probed(model=ToyModel(believing(lambda n: 0.9 if n % 2 else 0.1), seed=1))
        Path("jevify.yaml").rename("big.yaml")
        return server

    def test_the_second_recipe_answers_the_unsure_rows_and_a_sample(self, cli, big, probed):
        def small(n):
            says_yes = n % 2 if n < 40 else not n % 2
            return 0.5 + (0.45 - n / 200) * (1 if says_yes else -1)

        probed(model=ToyModel(believing(small)))
        rows = tickets(range(80))
        result = cli(*command(), *self.flags).json()
        written = read_rows()
        by_big = {row["text"] for row in written if row["answer_by"] == "big.yaml"}
        assert by_big == {text.split("\n")[0] for text in prompts(big)}
        assert len(by_big) == len(prompts(big)) == result["escalated"] < 60
        assert result["requests_saved"] == 80 - len(by_big)
        assert fmean(row["answer"] == ("no", "yes")[int(row["id"]) % 2] for row in written) >= 0.8
        write_rows(rows[::-1])
        assert cli(*command(), *self.flags).json()["asked"] == 0
        assert read_rows() == written[::-1]

    def test_it_says_when_it_saved_nothing(self, cli, big, probed):
        probed(model=ToyModel(believing(lambda _: 0.99)))
        tickets(range(30))
        ran = cli(*(word for word in command() if word != "--json"), *self.flags)
        assert ran.failed(0, "equally sure of every row")
        assert "saved nothing" in ran.out
        assert {row["answer_by"] for row in read_rows()} == {"big.yaml"}
