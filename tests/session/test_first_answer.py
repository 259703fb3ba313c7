"""No answer from an unchecked server: not the first, and none from behind a balancer."""

import json
import re
from dataclasses import replace
from datetime import date, timedelta
from itertools import count
from pathlib import Path
from random import Random
from zlib import crc32

import pytest
import yaml

import jevify
from jevify.fake import DIALECTS, TEMPLATES, FakeServer, ToyModel
from tests.evaluation.suites import RUN, results, write_suite
from tests.formats.test_requests import is_a_check
from tests.labelling.tables import command, tickets

COAT = jevify.Question.noul("Take a coat?")
RECIPE = Path("jevify.yaml")
# Three give no logprobs, and colibri is read as raw text: with no template, and no picture.
LEFT_OUT = ("dynamo-lost-batch", "colibri-inkling", "colibri-1.6", "colibri")


def on(*quick):
    """Each dialect. Only these are in the default run."""
    names = (name for name in DIALECTS if name not in LEFT_OUT)
    marked = [pytest.param(n, marks=[] if n in quick else [pytest.mark.slow]) for n in names]
    return pytest.mark.parametrize("dialect", marked)


def checks(server):
    return [request for request in server.requests if is_a_check(str(request.body))]


def as_version(version):
    """The recipe as an earlier release wrote it."""
    recipe = yaml.safe_load(RECIPE.read_text())
    for name in ("token_counts", "token_slack", "canary_ids"):
        recipe["probe"].pop(name, None)
    recipe["probe"]["version"] = version
    RECIPE.write_text(yaml.safe_dump(recipe))


@on("openai")
@pytest.mark.parametrize("fault", ["other-weights", "drops-images", "changed-template"])
def test_one_ask_notices(cli, probed, solid, dialect, fault):
    server = probed(dialect)
    ask = ("ask", "Is it blue?", *(("-i", solid("blue")) if fault == "drops-images" else ()))
    cli(*ask).failed(0)
    server.faults = {fault}
    ran = cli(*ask)
    assert ran.failed(4, "re-run the probe")
    assert not ran.out
    assert cli("probe", "--check").failed(4, "re-run the probe")


@pytest.mark.slow
def test_raw_text_is_read_with_no_template_but_with_the_weights(cli, probed):
    server, ask = probed("colibri"), ("ask", "Is it blue?", "--json")
    before = cli(*ask).json()["answers"]
    server.faults = {"changed-template"}
    assert cli(*ask).json()["answers"] == before
    server.faults = {"other-weights"}
    assert cli(*ask).failed(4, "re-run the probe")


@on("vllm")
def test_what_a_check_costs(cli, probed, solid, dialect):
    def sent(*flags):
        server.requests.clear()
        cli("ask", "Is it blue?", *flags).failed(0)
        # SGLang's /generate takes only the ids that its tokenizer route gives.
        return sum(dialect != "sglang" or "tokenize" not in r.path for r in server.requests)

    server = probed(dialect)
    for picture, most in (((), 3), (("-i", solid("blue")), 4)):
        assert sent(*picture) - sent(*picture, "--no-check") == most


def test_the_check_goes_beside_the_question_and_on_its_route(cli, probed):
    server = probed("tensorfold")
    server.delay, server.most_in_flight = 0.15, 0
    assert cli("ask", "Is it?", "--json").json()["usage"]["x_requests"] == 1
    assert server.most_in_flight == 4
    assert {request.path for request in server.requests} == {"/v1/completions"}


def test_a_client_pays_once_and_may_skip_it(probed):
    server = probed()
    with jevify.Client() as client:
        list(client.ask_many(COAT, map(str, range(12))))
        client.ask(COAT)
    assert len(checks(server)) == 3
    server.faults = {"other-weights"}
    with jevify.Client(check=False) as client:
        client.ask(COAT)
    assert len(checks(server)) == 3
    with jevify.Client() as client, pytest.raises(jevify.DriftError):
        client.ask(COAT)


def test_a_template_that_can_be_seen_may_not_gain_one_token(cli, probed):
    probed("llama-server").faults = {"doubled-first-token"}
    assert cli("ask", "Is it?").failed(4, "tokens and now has")


def test_a_record_without_counts_is_still_checked(cli, probed, solid):
    server, ask = probed("vllm"), ("ask", "Is it blue?", "-i", solid("blue"))
    as_version(2)
    cli(*ask).failed(0)
    for fault in ("other-weights", "drops-images"):
        server.faults = {fault}
        assert cli(*ask).failed(4, "re-run the probe")


def test_a_count_that_leaves_out_the_cache_is_not_recorded(cli, probed):
    server = probed("vllm", "--rung", "reply_logprobs", faults=["uncached-count"])
    assert "token_counts" not in server.record_made
    server.restart()
    cli("ask", "Is it?").failed(0)


def dated(day):
    chatml = TEMPLATES["chatml"]
    start = f"{chatml.system}Today is {day:%A}, {day.day} {day:%B %Y}.{chatml.end}"
    return ToyModel(template=replace(chatml, start=start))


@pytest.mark.parametrize(
    "asks", [8, pytest.param(500, marks=[pytest.mark.slow, pytest.mark.nightly])]
)
@pytest.mark.parametrize(
    ("dialect", "kind"),
    [
        ("openai", "dated"),
        *(
            pytest.param(dialect, kind, marks=pytest.mark.slow)
            for dialect, kind in (
                ("openai", "unchanged"),
                ("vllm", "noise"),
                ("llama-server", "cache-noise"),
                ("tensorfold", "dated"),
            )
        ),
    ],
)
def test_no_false_alarm(probed, dialect, kind, asks):
    options = {"unchanged": {}, "dated": {"model": dated(date.today())}}
    server, alarms = probed(dialect, **options.get(kind, {"faults": [kind]})), 0
    for at in range(asks):
        if kind == "dated":
            server.model = dated(date.today() + timedelta(43 * at))
        with jevify.Client() as client:
            try:
                client.ask(COAT, f"Note {at}")
            except jevify.DriftError:
                alarms += 1
    assert alarms <= asks // 500


@pytest.mark.slow
class TestSampled:
    @pytest.fixture
    def server(self, probed):
        return probed("openai", "--rung", "sampled", "--allow-estimate")

    def test_what_is_cheap_is_checked_and_the_rest_is_named(self, cli, server, solid):
        ask = ("ask", "Is it blue?", "-i", solid("blue"), "--json")
        assert "weights were not checked" in cli(*ask).answer["x_warnings"][-1]
        assert [request.body.get("n", 1) for request in checks(server)] == [1] * 4
        for fault in ("changed-template", "drops-images"):
            server.faults = {fault}
            assert cli(*ask).failed(4, "re-run the probe")

    def test_a_record_that_did_not_test_the_samplers_is_refused(self, cli, server):
        as_version(1)
        write_suite(2)
        for job in (("ask", "Is it?"), ("ask", "Is it?", "--no-check"), RUN, ("probe", "--check")):
            assert cli(*job).failed(2, "samplers are off", "re-run the probe")
        with pytest.raises(jevify.InputError, match="samplers are off"):
            jevify.Client()
        assert not server.requests


class Balancer(FakeServer):
    """`route` gives the fingerprint and the weights that answer a request's text."""

    route = staticmethod(lambda _: ("first", 0))

    async def _serve(self, request):
        self.system_fingerprint, seed = self.route(str(request.body))
        self.model = ToyModel(seed=seed)
        return await super()._serve(request)


@pytest.mark.slow
class TestBehindABalancer:
    @pytest.fixture
    def balancer(self, cli):
        with Balancer() as server:
            cli("probe", server.url).failed(0)
            yield server

    @staticmethod
    def by_prompt(text):
        content = re.search(r"'content': (.*?)}", text)[1]
        is_astray = not is_a_check(text) and crc32(content.encode()) % 3 == 0
        return ("second", 5) if is_astray else ("first", 0)

    def test_a_run_keeps_no_answer_that_no_check_could_reach(self, cli, balancer):
        write_suite(24)
        cli("eval", "suite.jsonl", "--out", "calm").failed(0)
        truth = {line["id"]: line["probabilities"] for line in results("calm")}
        balancer.route = self.by_prompt
        ran = cli(*RUN, "--fail-under", 0.01, "--json")
        assert (ran.code, json.loads(ran.out)["failed"] > 0) == (4, True)
        for line in results():
            assert (
                "'second'" in str(line.get("error")) or line["probabilities"] == truth[line["id"]]
            )

    def test_label_stores_none_either(self, cli, balancer):
        tickets(range(24))
        balancer.route = self.by_prompt
        ran = cli(*command())
        failed = json.loads(ran.out)["failed"]
        assert (ran.code, failed > 0) == (4, True)
        balancer.route = Balancer.route
        assert cli(*command()).json()["asked"] == failed

    def test_nor_does_a_client_give_one(self, balancer):
        balancer.route = lambda text: ("second", 5) if "astray" in text else ("first", 0)
        with jevify.Client() as client:
            with pytest.raises(jevify.DriftError, match="'second', which no check can reach"):
                client.ask(COAT, "astray")
            client.ask(COAT, "at home")

    @pytest.mark.parametrize(
        "fingerprint",
        [lambda n: n, lambda n: n // 7, lambda n: n % 4, lambda n: Random(n).randrange(3)],
        ids=["each reply", "now and then", "in turn", "at random"],
    )
    def test_fingerprints_may_rotate(self, cli, balancer, fingerprint):
        calls = count()
        balancer.route = lambda _: (f"fp_{fingerprint(next(calls))}", 0)
        write_suite(24)
        assert cli(*RUN, "--json").json()["scored"] == 24
        for _ in range(3):
            cli("ask", "Is it?").failed(0)
