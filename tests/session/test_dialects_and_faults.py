"""Every dialect with every fault gives the truth or fails, as `fault_table` says it must."""

import json
from contextlib import closing
from functools import partial
from operator import ne
from pathlib import Path

import httpx
import pytest

from jevify.fake import DIALECTS, FAULTS, FakeServer, ToyModel
from jevify.fake.faults import MID_RUN_FAULTS
from tests.session import fault_table as table

RUNGS = {
    "openai": "reply_logprobs",
    "tensorfold": "prompt_logprobs",
    "vllm": "token_ids",
    "llama-server": "reply_logprobs",
    "dynamo": "reply_logprobs",
    "dynamo-lost-batch": None,
    "colibri": "echo",
    "colibri-inkling": "native",
    "colibri-1.6": None,
    "sglang": "token_ids",
    "ollama": "reply_logprobs",
    "mlx": "reply_logprobs",
    "openrouter": "reply_logprobs",
    "openai-reasoning": "reply_logprobs",
    "azure": "reply_logprobs",
    "together": "reply_logprobs",
    "fireworks": "reply_logprobs",
    "tgi": "reply_logprobs",
    "lm-studio": "reply_logprobs",
}
STEADY_FAULTS = [
    name
    for name in FAULTS
    if name
    not in {*MID_RUN_FAULTS, *table.OF_SAMPLERS, "other-weights", "cache-noise", "uncached-count"}
    and name not in table.OF_PREMISES
]

STATE = "A parcel 🙂 arrived late and damaged."
LONG_STATE = " ".join(f"Line {number} of the log." for number in range(130))
ONE_TOKEN_WORDS = ["sales", "customer", "support"]
LONGER_WORDS = ["courier", "shop", "support"]


def questions(words):
    return {
        "noul": ("Is a refund due?", ["yes", "no"]),
        "words": ("Who should act?", words),
        "letters": ("What is at fault?", ["card", "card fee", "是", "1", "10"]),
    }


def pairs(dialects, faults):
    """CI meets every fault on a few dialects, and every dialect with a few faults."""
    for row, dialect in enumerate(dialects):
        for column, fault in enumerate(faults):
            if dialect not in table.VARIANTS or fault in (None, *table.OF_SHAPES):
                is_quick = (dialect == "openai" and fault in table.OF_SHAPES) or not fault
                is_rare = bool(dialect != "openai" and (row + column) % 12)
                marks = [pytest.mark.slow, *[pytest.mark.nightly] * is_rare]
                yield pytest.param(dialect, fault, marks=[] if is_quick else marks)


def check_exit(ran, code, reason="the truth can be had"):
    assert ran.code == code, f"{reason}: {ran.err or ran.out}"
    if code:
        assert "Error:" in ran.err
        assert not ran.out or json.loads(ran.out).keys() == {"error"}


def failure_of(failures, dialect, fault):
    failure = failures.get(fault)
    return failure if failure and dialect in failure.dialects else None


def ceiling_of(dialect, fault):
    ceilings = (*table.WHEN_HEALTHY, *table.HIGHER_CEILINGS.get(fault, ()))
    higher = [one.bound for one in ceilings if dialect in one.dialects]
    return max(higher, default=table.CEILING)


def model_for(fault):
    """Only a model that reasons has reasoning to misplace."""
    return ToyModel(thinking="switchable" if fault == "inline-reasoning" else "none")


def ask(cli, words, state=STATE, images=(), flags=()):
    asked = {
        key: {"type": "noul", "instructions": text}
        if key == "noul"
        else {"type": "choice", "instructions": text, "criteria": options}
        for key, (text, options) in questions(words).items()
    }
    Path("q.json").write_text(json.dumps(asked))
    pictures = [f"--image={image}" for image in images]
    return cli("ask", "--questions", "q.json", "--state", state, *pictures, *flags, "--json")


def check_truth(cli, server, fault, words, images=(), flags=()):
    ran = ask(cli, words, images=images, flags=flags)
    check_exit(ran, 0)
    answers = ran.json()["answers"]
    # Noise of 0.02 nats between two labels moves a probability by a quarter of that, on each token.
    slack = {"noise": 0.01, "bfloat16": 0.06}.get(fault, 1e-3)
    for key, (text, options) in questions(words).items():
        answer, truth = answers[key], server.model.truth(f"{STATE}\n\n{text}", options, images)
        given = answer.get("probabilities") or {"yes": answer["noul"], "no": 1 - answer["noul"]}
        own_slack = max(slack, answer.get("x_noise", 0) / 2)
        assert given == pytest.approx(truth, abs=answer["x_error_bound"] + own_slack), key
    bound = max(answer["x_error_bound"] for answer in answers.values())
    assert bound <= ceiling_of(server.dialect, fault)


def test_the_tables_name_only_what_exists():
    assert RUNGS.keys() == set(DIALECTS) == table.WITH_ROWS | table.NO_ROWS
    rules = [
        *table.FROM_THE_START.items(),
        *table.AFTER_THE_PROBE.items(),
        *((fault, one) for fault, ceilings in table.HIGHER_CEILINGS.items() for one in ceilings),
    ]
    for fault, (dialects, *_) in rules:
        assert fault in STEADY_FAULTS
        assert dialects <= table.WITH_ROWS, fault


@pytest.mark.parametrize(
    ("dialect", "fault"),
    list(pairs(DIALECTS, [None, *STEADY_FAULTS])),
)
@pytest.mark.slow
def test_a_fault_that_is_there_from_the_start(cli, start, solid, dialect, fault):
    server = start(dialect, faults=[fault] if fault else [], model=model_for(fault))
    ran = cli("probe", server.url, "--model", "toy", "--json")
    failure = failure_of(table.FROM_THE_START, dialect, fault)
    if dialect in table.NO_ROWS:
        failure = table.Failure(table.NO_ROWS, 3, "it serves no rows")
    if failure and dialect in table.WITH_NATIVE and fault not in table.STOPS_NATIVE:
        assert ran.json()["rung"] == "native"
        check_truth(cli, server, fault, LONGER_WORDS)
        return
    if failure:
        check_exit(ran, failure.code, failure.reason)
        assert not Path("jevify.yaml").exists()
        return
    check_exit(ran, 0)
    assert fault or ran.json()["rung"] == RUNGS[dialect]
    assert ran.json()["requests"] <= (220 if fault else 200)
    # The rest of a longer word can be read only behind a prefill of its beginning.
    has_prefill = dialect not in table.NO_PREFILL and fault not in table.ENDS_A_PREFILL
    words = LONGER_WORDS if has_prefill else ONE_TOKEN_WORDS
    check_truth(cli, server, fault, words)
    if fault is None and dialect in table.READ_IN_CHAT:
        check_truth(cli, server, fault, words, [solid("green")])
    elif fault in (None, "drops-images"):
        ask(cli, words, images=[solid("green")]).failed(2, "not proven")
    elif fault == "silent-truncation":
        check_exit(ask(cli, words, LONG_STATE), 4, "the prompt is cut")


@pytest.mark.parametrize(
    ("dialect", "fault"),
    list(pairs(sorted(table.WITH_ROWS), STEADY_FAULTS)),
)
def test_a_fault_that_sets_in_after_the_probe(cli, probed, dialect, fault):
    server = probed(dialect)
    server.faults = {fault}
    words = ONE_TOKEN_WORDS if dialect in table.NO_PREFILL else LONGER_WORDS
    # A client that has passed its check has only the replies to go by.
    flags = ["--no-check"]
    needs_a_check = fault in table.SEEN_ONLY_BY_A_CHECK
    if failure := failure_of(table.AFTER_THE_PROBE, dialect, fault):
        ran = cli("probe", "--check") if needs_a_check else ask(cli, words, flags=flags)
        check_exit(ran, failure.code, failure.reason)
        return
    if needs_a_check:
        check_exit(cli("probe", "--check"), 0)
    check_truth(cli, server, fault, words, flags=flags)
    if fault == "silent-truncation":
        check_exit(ask(cli, words, LONG_STATE), 4, "the prompt is cut")


def test_noise_that_depends_on_the_cache_is_measured_and_is_no_drift(cli, probed):
    server = probed("llama-server", faults=["cache-noise"])
    assert server.record_made["noise"] > 0.1
    for state in ("Which colour", "Which pet suits", STATE):
        assert cli("ask", "Is it?", "--state", state, "--json").answer["x_noise"] > 0.01
        check_exit(cli("probe", "--check"), 0)


@pytest.mark.parametrize("fault", [None, "batch-reordered", "batch-short"])
def test_two_choices_are_refused_unless_one_is_lost(cli, start, fault):
    server = start(faults=[fault] if fault else [])
    endpoint = {"url": server.url, "model": server.model_name, "extra_body": {"n": 2}}
    Path("jevify.yaml").write_text(json.dumps({"version": 1, "endpoint": endpoint}))
    ran = cli("probe")
    if fault == "batch-short":
        check_truth(cli, server, fault, ONE_TOKEN_WORDS)
        assert server.requests[-1].body["n"] == 2
    else:
        ran.failed(3, "2 came back")


def replies_to(requests, client, dialect, model, faults):
    """What a new server answers to these requests, one by one."""
    with FakeServer(dialect, model=model, faults=faults, record=False) as server:
        for request in requests:
            url = server.url.removesuffix("/v1") + request.path
            try:
                yield client.request(request.method, url, json=request.body).text
            except httpx.RemoteProtocolError:
                yield "broken off"


@pytest.mark.slow
@pytest.mark.nightly
def test_the_faults_that_the_client_never_reaches(cli, start):
    """A fault that changes no reply passes every test above, and so proves nothing."""
    unreached, model = {None, *STEADY_FAULTS}, model_for("inline-reasoning")
    # vllm serves the most, and so leaves the fewest faults to try on the others.
    for dialect in ("vllm", *sorted(table.WITH_ROWS - table.VARIANTS - {"vllm"})):
        server = start(dialect, model=model)
        Path("jevify.yaml").unlink(missing_ok=True)
        check_exit(cli("probe", server.url), 0)
        ask(cli, LONGER_WORDS, LONG_STATE)
        with httpx.Client(trust_env=False) as client:
            replay = partial(replies_to, server.requests, client, dialect, model)
            healthy = list(replay([]))
            for fault in list(unreached):
                with closing(replay([fault] if fault else [])) as faulty:
                    if any(map(ne, faulty, healthy)):
                        unreached.remove(fault)
    assert unreached == {None, *table.NEVER_REACHED}
