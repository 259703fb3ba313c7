"""Each cause is named, and no other with it."""

import gzip
import json
import math
import random
from dataclasses import dataclass
from pathlib import Path

import pytest
from scipy import stats

import jevify
from jevify.core.intervals import t_of
from jevify.fake import FakeServer, ToyModel
from jevify.fake.job import Generation
from jevify.fake.sampling import sampling_row, scaled
from jevify.jobs.auditing.divergence import gap, mean_and_interval
from jevify.jobs.auditing.observations import Listed
from jevify.jobs.auditing.result import MAX_KL, DifferingRow

FAULTS = {
    "other-weights": "weights",
    "changed-template": "template",
    "drops-system": "template",
    "doubled-first-token": "tokenizer",
    "silent-truncation": "context",
    "drops-images": "images",
}
AUDIT = ("audit", "--against", "reference.yaml")


@dataclass
class Warped(ToyModel):
    """Its rows are a little flatter, from some position on."""

    by: float = 1.0
    after: int = 0

    def rows(self, prompt, start):
        own = enumerate(super().rows(prompt, start), start)
        return [scaled(row, self.by) if at > self.after else row for at, row in own]


@pytest.fixture
def two(cli, start):
    def probe(dialect, other=None, **options):
        cli("probe", start(other or dialect).url, "-r", "reference.yaml").failed(0)
        server = start(dialect, **options)
        cli("probe", server.url).failed(0)
        return server

    return probe


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    with FakeServer("llama-server") as server:
        jevify.probe(server.url, recipe=folder / "recipe.yaml")
        jevify.audit(folder / "recipe.yaml", save=folder / "reference.json.gz")
    return folder / "reference.json.gz"


def verdict(ran, code):
    assert ran.code == code, ran.err
    return json.loads(ran.out)


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["openai", "llama-server"])
def test_a_noisy_server_does_not_differ_from_itself(cli, probed, dialect):
    probed(dialect, faults=["cache-noise"])
    for seed in range(2):
        found = json.loads(cli("audit", "--against", "jevify.yaml", "--seed", seed, "--json").out)
        assert found["causes"] == []
        assert found["verdict"] == "same" or "noisy" in found["findings"]["weights"]["evidence"]


@pytest.mark.slow
def test_noise_is_a_difference_from_a_quiet_reference(cli, two):
    two("openai", faults=["cache-noise"])
    assert verdict(cli(*AUDIT, "--json"), 1)["causes"] == ["weights"]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.slow
@pytest.mark.parametrize(
    "dialect", [pytest.param("llama-server", marks=pytest.mark.nightly), "tensorfold", "openrouter"]
)
def test_each_cause_is_named_alone(cli, two, dialect, fault):
    two(dialect, faults=[fault])
    found = verdict(cli(*AUDIT, "--json"), 1)
    assert (found["verdict"], found["causes"]) == ("differs", [FAULTS[fault]])
    assert found["requests"] <= 100


@pytest.mark.slow
@pytest.mark.parametrize(
    "dialect",
    [
        "colibri",
        "tgi",
        "together",
        *(pytest.param(name, marks=pytest.mark.nightly) for name in ("vllm", "sglang", "dynamo")),
    ],
)
def test_the_same_model_is_the_same_between_rungs(cli, probed, saved, dialect):
    probed(dialect)
    found = verdict(cli("audit", "--against", saved, "--json"), 0)
    assert (found["verdict"], found["causes"]) == ("same", [])
    assert found["kl"] < 1e-6


@pytest.mark.slow
def test_a_saved_file_gives_what_the_live_reference_gives(cli, two, saved):
    two("llama-server", model=Warped(by=1.3))
    live, kept = (
        verdict(cli("audit", "--against", r, "--json"), 1) for r in ("reference.yaml", saved)
    )
    assert saved.stat().st_size < 1e6
    assert json.loads(gzip.decompress(saved.read_bytes()))["version"] == 2
    for key in ("verdict", "causes", "kl", "kl_interval", "top_agreement", "rows"):
        assert live[key] == kept[key]
    assert live["rows"] > 20 * live["texts"]
    assert jevify.audit(against=saved).to_json() == kept


@pytest.mark.slow
def test_the_terminal_and_the_page(cli, probed, saved):
    probed("llama-server", model=ToyModel(seed=2, name="<b>x</b>\x1b[31m"))
    ran = cli("audit", "--against", saved, "--out", "pages")
    assert ran.out.startswith(r"<b>x</b>\x1b[31m differs from the reference toy of ")
    for words in ("lower bound", "4-bit weights", "> this server", "nats after"):
        assert words in ran.out
    page = Path("pages/audit.html").read_text()
    assert ("&lt;b&gt;x" in page, "<b>" in page, "worse" in page + ran.out) == (True, False, False)


@pytest.mark.slow
def test_rows_that_part_only_late_are_the_contexts(cli, probed, saved):
    probed("llama-server", model=Warped(by=2, after=2000))
    assert verdict(cli("audit", "--against", saved, "--json"), 1)["causes"] == ["context"]


@pytest.mark.slow
def test_a_figure_at_the_limit_is_not_called_the_same(cli, probed, saved):
    probed("openai", model=Warped(by=1.05))
    kl = verdict(cli("audit", "--against", saved, "--max-kl", 1e-5, "--json"), 1)["kl"]
    ran = cli("audit", "--against", saved, "--max-kl", kl)
    assert (ran.code, "could not be shown to be the same" in ran.out) == (1, True)
    assert cli("audit", "--against", saved, "--max-kl", 2 * kl).code == 0


@pytest.mark.slow
def test_what_cannot_be_tested_is_listed_so(cli, two):
    two("colibri", "llama-server")
    findings = verdict(cli(*AUDIT, "--json"), 0)["findings"]
    assert [findings[cause]["outcome"] for cause in ("template", "images")] == ["not tested"] * 2


def test_pictures_that_a_probe_left_out_are_no_difference(cli, two):
    two("openai")
    cli("probe", "--no-images").failed(0)
    assert verdict(cli(*AUDIT, "--json"), 0)["findings"]["images"]["outcome"] == "not tested"


@pytest.mark.slow
def test_rivals_without_texts_are_not_taken_for_agreement(cli, two):
    two("colibri", model=ToyModel(seed=5))
    found = jevify.audit(against="reference.yaml")
    assert (found.causes, found.top_agreement, found.on_the_scale) == (["weights"], 0, [])


def test_a_server_that_drifts_gets_no_verdict(cli, two):
    server = two("openai")
    server.after(10, lambda: setattr(server, "model", ToyModel(seed=9)))
    ran = cli(*AUDIT, "--json")
    assert (ran.failed(4, "re-run the probe"), "verdict" in ran.out) == (True, False)


def test_own_texts(cli, two):
    server = two("openai")
    Path("t.csv").write_text("text\n" + "".join(f"My ticket {n} says\n" for n in range(8)))
    assert verdict(cli(*AUDIT, "--texts", "t.csv", "--json"), 0)["texts"] == 8
    assert "My ticket 7 says" in [r.body.get("prompt") for r in server.requests if r.body]


@pytest.mark.slow
def test_bad_input(cli, probed, saved):
    probed()
    Path("empty.txt").write_text("\n")
    whole = saved.read_bytes()
    data = json.loads(gzip.decompress(whole))
    del data["observations"]["text"][0]
    for content, words in (
        (whole[:5000], "damaged"),
        (whole[5000:], "damaged"),
        (gzip.compress(b"[]"), "damaged"),
        (gzip.compress(json.dumps(data).encode()), "rows are missing"),
        (gzip.compress(b'{"version": 3}'), "Upgrade"),
    ):
        Path("r.gz").write_bytes(content)
        assert cli("audit", "--against", "r.gz").failed(2, "r.gz", words)
    own = ("audit", "--against", "jevify.yaml")
    assert cli(*own, "--texts", "empty.txt").failed(2, "empty.txt holds no")
    assert cli(*own, "--max-kl", 0).failed(2, "--max-kl")
    assert cli("audit").failed(2, "--against", "--save")
    assert cli("audit", "--save", "jevify.yaml").failed(2, "exists")
    Path("jevify.yaml").unlink()
    probed("openai", "--rung", "sampled", "--allow-estimate")
    assert cli("audit", "--against", saved).failed(2, "sampled rung, which gives no logprobs")


def test_the_commands_default_is_the_librarys(cli):
    assert f"Default: {MAX_KL}." in " ".join(cli("audit", "--help").out.split())


def listed(probabilities, k, scale=1.0):
    top = sorted(enumerate(probabilities), key=lambda pair: -pair[1])[:k]
    ids, values = zip(*top, strict=True)
    logprobs = [math.log(value * scale) for value in values]
    return Listed(
        index=1, texts=list(map(str, ids)), ids=ids, logprobs=logprobs, ceiling=values[-1] * scale
    )


@pytest.mark.parametrize("seed", range(40))
def test_the_figure_is_a_lower_bound_that_whole_rows_reach(seed):
    draw = random.Random(seed)
    logits = [draw.gauss(0, 3) for _ in range(200)]
    p, q = ([math.exp(x + draw.gauss(0, 0.4)) for x in logits] for _ in range(2))
    p, q = ([value / sum(own) for value in own] for own in (p, q))
    whole = stats.entropy(p, q)
    assert (
        gap(listed(p, 5), listed(q, 20), 0).kl
        <= gap(listed(p, 50), listed(q, 50), 0).kl + 1e-4
        <= whole + 2e-4
    )
    assert gap(listed(p, 200), listed(q, 200), 0).kl == pytest.approx(whole, rel=0.001)
    assert gap(listed(p, 11), listed(p, 11, scale=0.9), 0.125).kl < 1e-9


def test_a_token_that_only_one_side_lists_is_shown():
    one = gap(listed([0.6, 0.3, 0.1], 2), listed([0.1, 0.3, 0.6], 2), 0)
    cells = DifferingRow("", one.kl, tuple(one.unshared)).cells()
    assert [both for _, *both in cells] == [["0.6000", "not listed"], ["not listed", "0.6000"]]


def test_the_interval_holds_the_mean_of_skewed_texts():
    draw, held = random.Random(0), 0
    for seed in range(100):
        # All the rows of a text share its level, so resampling rows would be far too sure.
        levels = (draw.lognormvariate(0, 0.7) for _ in range(12))
        texts = [[level * draw.expovariate(1) for _ in range(20)] for level in levels]
        low, high = mean_and_interval(texts, 0.05 / 3, seed)[1]
        held += low <= math.exp(0.7**2 / 2) <= high
    assert held >= 96
    assert t_of(0.98, 5) == pytest.approx(stats.t.ppf(0.99, 5), rel=0.01)


class Splitting(ToyModel):
    """After Chinese, its likeliest token is the first byte of a character."""

    def rows(self, prompt, start):
        rows = super().rows(prompt, start)
        if "雨".encode() in b"".join(map(self.piece, prompt.ids)):
            first_byte = self.encode("雨").ids[-3]
            bias = Generation(False, logit_bias={first_byte: 30})
            rows[-1] = sampling_row(rows[-1], bias, frozenset())
        return rows


@pytest.mark.slow
@pytest.mark.parametrize("can_force", [True, False])
def test_a_row_that_the_server_withholds_is_forced_or_left_out(cli, probed, can_force):
    probed("llama-server", model=Splitting(), faults=[] if can_force else ["forcing-ignored"])
    Path("texts.txt").write_text("\n".join([*(f"Day {at} was" for at in range(7)), "今天下雨"]))
    cli("audit", "--save", "saved.gz", "--texts", "texts.txt").failed(0)
    ran = cli("audit", "--against", "saved.gz", "--json")
    assert (ran.json()["texts"], "left out 1 text" in ran.err) == (7 + can_force, not can_force)
