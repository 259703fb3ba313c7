"""Every route gives the same row, and each dialect and fault shows its own trait."""

import json
import math
from collections import Counter

import httpx
import pytest

from jevify.fake import DIALECTS, FAULTS, FakeServer, ToyModel
from jevify.fake.faults import MID_RUN_FAULTS
from jevify.recipe.address import route_url

QUESTION = "It rains.\n\nTake a coat?\nA. sure\nB. never\nAnswer with the letter."
USER = {"role": "user", "content": QUESTION}
ANSWERED = [USER, {"role": "assistant", "content": "A"}]
RAW = f"{QUESTION}\nAnswer:"
TOP = {"logprobs": True, "top_logprobs": 10}
OPEN_TURN = {"continue_final_message": True, "add_generation_prompt": False}
THINKING_OFF = {"chat_template_kwargs": {"enable_thinking": False}}
TRUE_A = pytest.approx(math.log(0.6 * 0.98), abs=1e-5)
PIXEL = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ"
    "/pLvAAAAAElFTkSuQmCC"
)


class Session:
    def __init__(self, server, client):
        self.server, self.client = server, client

    def use(self, dialect, *faults, **settings):
        self.server.dialect, self.server.faults = dialect, faults
        self.server.model = ToyModel(lambda text, options: [0.6, 0.4], **settings)
        return self

    def post(self, route, **body):
        return self.client.post(route_url(self.server.url, route.removeprefix("/v1/")), json=body)

    def chat(self, **body):
        defaults = {"model": "toy", "messages": [USER], "max_tokens": 1, "temperature": 0}
        return self.post("/v1/chat/completions", **defaults | body)

    def complete(self, **body):
        defaults = {"model": "toy", "max_tokens": 1, "temperature": 0}
        return self.post("/v1/completions", **defaults | body)


@pytest.fixture(scope="module")
def fake():
    with FakeServer() as server, httpx.Client(trust_env=False) as client:
        yield Session(server, client)


def choice(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()["choices"][0]


def top_of(reply, at=0):
    row = choice(reply)["logprobs"]["content"][at]
    return {entry["token"]: entry["logprob"] for entry in row["top_logprobs"]}


def own(row):
    return next(iter(row.values()))


@pytest.mark.parametrize(
    "dialect",
    [
        "openai",
        "vllm",
        "llama-server",
        "dynamo",
        "colibri",
        "sglang",
        "ollama",
        "openrouter",
        "tgi",
        "fireworks",
    ],
)
def test_reply_rows_hold_the_truth(fake, dialect):
    needs = {"provider": {"require_parameters": True}} if dialect == "openrouter" else {}
    assert top_of(fake.use(dialect).chat(logprobs=True, top_logprobs=5, **needs))["A"] == TRUE_A


def test_vllm_routes_agree(fake):
    fake.use("vllm")
    rows = fake.chat(messages=ANSWERED, prompt_logprobs=0, **OPEN_TURN).json()["prompt_logprobs"]
    assert own(rows[-1])["logprob"] == TRUE_A
    rows = choice(fake.complete(prompt=f"{RAW} A", prompt_logprobs=2))["prompt_logprobs"]
    assert own(rows[-1])["logprob"] == TRUE_A
    echo = choice(fake.complete(prompt=f"{RAW} A", echo=True, logprobs=1, max_tokens=0))
    assert echo["logprobs"]["token_logprobs"][-1] == TRUE_A
    ids = fake.post("/tokenize", messages=[USER]).json()["tokens"]
    assert choice(fake.complete(prompt=ids, logprobs=1))["logprobs"]["token_logprobs"] == [TRUE_A]
    named = fake.post("/tokenize", prompt="BZ").json()["tokens"]
    assert list(top_of(fake.chat(logprobs=True, logprob_token_ids=named))) == ["A", "B", "Z"]


@pytest.mark.parametrize(
    ("faults", "switch", "after"),
    [((), THINKING_OFF, 3), ((), {}, 2), (("changed-template",), THINKING_OFF, 4)],
)
def test_tensorfold_rows_after_the_answer(fake, faults, switch, after):
    messages = [USER, {"role": "assistant", "content": " A "}]
    reply = fake.use("tensorfold", *faults).complete(messages=messages, prompt_logprobs=5, **switch)
    rows = choice(reply)["prompt_logprobs"]
    assert own(rows[-1 - after]) == {"logprob": TRUE_A, "rank": 1, "decoded_token": "A"}
    assert len(rows) == reply.json()["usage"]["prompt_tokens"]


def test_sglang_generate(fake):
    ids = fake.use("sglang").post("/tokenize", prompt=f"{RAW} A").json()["tokens"]
    settings = {"return_logprob": True, "sampling_params": {"max_new_tokens": 1, "temperature": 0}}
    named = fake.post("/generate", text=[RAW, RAW], token_ids_logprob=ids[-1:], **settings).json()
    assert named[1]["meta_info"]["output_token_ids_logprobs"] == [[[TRUE_A, ids[-1], None]]]
    late = fake.post("/generate", input_ids=ids, logprob_start_len=len(ids) - 2, **settings).json()
    assert [row[0] for row in late["meta_info"]["input_token_logprobs"]] == [None, TRUE_A]
    assert top_of(fake.chat(**TOP, temperature=0.5))["A"] != TRUE_A


def test_colibri_spells_out_only_the_chosen_token(fake):
    spelt = [text for text in top_of(fake.use("colibri").chat(**TOP)) if "token_id" not in text]
    assert spelt == ["A"]
    echo = choice(fake.complete(prompt=f"{RAW} A", echo=True, logprobs=1))
    assert echo["logprobs"]["token_logprobs"][-2] == TRUE_A


def test_what_vanishes_from_a_200(fake):
    assert choice(fake.use("dynamo-lost-batch").chat(**TOP))["message"]["content"] is None
    assert choice(fake.use("openrouter").chat(**TOP))["logprobs"] is None
    assert "nvext" not in fake.use("dynamo").chat(prompt_logprobs=0).json()
    asked = fake.chat(prompt_logprobs=0, nvext={"extra_fields": ["prompt_logprobs"]})
    assert asked.json()["nvext"]["prompt_logprobs"][0] is None


@pytest.mark.parametrize(
    ("dialect", "body", "words"),
    [
        ("openai", THINKING_OFF, "Unrecognized request argument"),
        ("tensorfold", TOP, "logprobs are not supported"),
        ("tensorfold", {"prompt_logprobs": 0}, "on /v1/completions without streaming only"),
        ("dynamo", {"enable_thinking": False}, "Validation: Unsupported parameter(s)"),
        ("dynamo", {"logprobs": True, "top_logprobs": 1000}, "expected u8"),
        ("colibri", {"seed": 1}, "unsupported_parameter"),
        ("colibri-inkling", TOP, "not requested from this engine"),
        ("mlx", {"logprobs": True, "top_logprobs": 12}, "at most 11"),
        ("vllm", {"max_tokens": "1"}, "max_tokens must be of type int"),
        ("vllm", {"logprobs": True, "logprob_token_ids": [10**6]}, "out of vocabulary"),
        ("sglang", {"messages": []}, "non-empty"),
    ],
)
def test_refusals(fake, dialect, body, words):
    reply = fake.use(dialect).chat(**body)
    assert (reply.status_code, words in reply.text) == (400, True)


def test_reasoning_comes_before_the_answer(fake):
    fake.use("vllm", thinking="switchable")
    assert top_of(fake.chat(**TOP, **THINKING_OFF))["A"] == TRUE_A
    reply = fake.chat(logprobs=True, top_logprobs=20, max_tokens=64)
    assert top_of(reply)["A"] < math.log(1e-5)
    assert top_of(reply, -2)["A"] == TRUE_A
    assert choice(reply)["message"]["content"] == "A"
    assert choice(reply)["message"]["reasoning"].startswith("Maybe")
    marked = choice(fake.use("colibri-inkling").chat(max_tokens=64, enable_thinking=True))
    assert marked["message"]["content"].startswith("<|content_thinking|>Maybe")
    assert marked["message"]["content"].endswith("<|content_text|>A")


def test_sampling_follows_the_row(fake):
    def sample(**body):
        reply = fake.chat(n=128, temperature=1, **body).json()
        return [choice["message"]["content"] for choice in reply["choices"]]

    fake.use("openai")
    counts = Counter(text for seed in range(4) for text in sample(seed=seed))
    assert counts["A"] / 512 == pytest.approx(0.588, abs=0.07)
    assert sample(seed=1) == sample(seed=1)
    assert sample() != sample()
    fake.use("openai", "fixed-sampling")
    assert set(sample()) == {"A"}


def test_prefix_cache(fake):
    def cached(**body):
        return fake.chat(**body).json()["usage"]["prompt_tokens_details"]["cached_tokens"]

    before = fake.use("vllm").server.tokens_computed
    length = fake.post("/tokenize", messages=[USER]).json()["count"]
    assert [cached(), cached(), cached(prompt_logprobs=0)] == [0, 32, 0]
    assert fake.server.tokens_computed - before == 3 * length - 32


def test_unasked_stream_holds_the_same_row(fake):
    reply = fake.use("openai", "unasked-stream").chat(**TOP, max_tokens=5)
    assert reply.text.startswith(": keep-alive")
    events = [json.loads(line[6:]) for line in reply.text.splitlines() if line[:7] == "data: {"]
    last = events[1]["choices"][0]
    assert (last["logprobs"]["content"][0]["logprob"], last["finish_reason"]) == (TRUE_A, "stop")


def everything_observable(fake):
    """The replies to requests that between them meet every fault."""
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": PIXEL}}]}
    placed = picture | {"content": [{"type": "text", "text": "See:"}, *picture["content"] * 4]}
    prefilled = [USER, {"role": "assistant", "content": "Answer:"}]
    requests = [
        lambda: fake.chat(logprobs=True, top_logprobs=20, max_tokens=3),
        lambda: fake.chat(logprobs=True, top_logprobs=20, max_tokens=3, temperature=1, n=8, seed=1),
        lambda: fake.chat(messages=prefilled, **TOP),
        lambda: fake.chat(messages=prefilled, **TOP, **OPEN_TURN),
        lambda: fake.chat(messages=[placed], **TOP),
        lambda: fake.chat(messages=[{"role": "system", "content": "Be brief."}, USER]),
        lambda: fake.complete(prompt=f"{RAW} A", echo=True, logprobs=1),
        lambda: fake.complete(prompt=f"{RAW} A", echo=True, logprobs=1),
        lambda: fake.complete(prompt=["one", "two"]),
        lambda: fake.complete(prompt="word " * 600),
        lambda: fake.chat(messages=[{"role": "user", "content": "word " * 600}, USER]),
        lambda: fake.chat(messages=[{"role": "assistant", "content": "<think>"}], **OPEN_TURN),
    ]
    for request in requests:
        try:
            yield request().text
        except httpx.RemoteProtocolError:
            yield "broken"


@pytest.fixture(scope="module")
def healthy(fake):
    replies = list(everything_observable(fake.use("vllm")))
    assert replies == list(everything_observable(fake.use("vllm")))
    return replies


# Those of forcing need a grammar, and are met in tests/rungs/test_forced.py. Mixed weights need
# many requests, and are met in tests/probing/test_premises.py.
@pytest.mark.parametrize(
    "fault",
    sorted(FAULTS.keys() - MID_RUN_FAULTS - {"forcing-ignored", "forcing-bends", "mixed-weights"}),
)
def test_every_fault_shows(fake, healthy, fault):
    faulty = everything_observable(fake.use("vllm", fault))
    assert any(reply != usual for reply, usual in zip(faulty, healthy, strict=True))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_no_mix_of_faults_crashes_a_dialect(fake, dialect):
    calm = {"flaky", "stream-error", "stream-breaks", "cap-5-refused", "no-prompt-rows"}
    names = sorted(FAULTS.keys() - calm - {"no-quota"})
    for faults in (names[0::3], names[1::3], names[2::3]):
        fake.use(dialect, *faults)
        assert fake.chat(**TOP, max_tokens=3).status_code < 500
        assert fake.complete(prompt=f"{RAW} A", echo=True, logprobs=2).status_code < 500


def test_batch_faults_bite_a_list_of_prompts(fake):
    def echoed(*faults):
        reply = fake.use("vllm", *faults).complete(prompt=["a", "b", "c"], echo=True, max_tokens=0)
        return [(choice["index"], choice["text"]) for choice in reply.json()["choices"]]

    assert echoed() == [(0, "a"), (1, "b"), (2, "c")]
    assert echoed("batch-reordered") == [(2, "c"), (1, "b"), (0, "a")]
    assert echoed("batch-short") == [(0, "a"), (1, "b")]
    assert echoed("batch-joined") == [(0, "a\nb\nc")]


@pytest.mark.parametrize(
    ("fault", "lengths"),
    [("batch-reordered", [3, 2, 1]), ("batch-short", [1, 2]), ("batch-joined", [8])],
)
def test_batch_faults_bite_on_native_routes(fake, fault, lengths):
    texts = ["one", "one two", "one two three"]
    settings = {"sampling_params": {"max_new_tokens": 1}}
    replies = fake.use("sglang", fault).post("/generate", text=texts, **settings).json()
    assert [reply["meta_info"]["prompt_tokens"] for reply in replies] == lengths


def test_top_p_cuts_the_row_unless_it_is_1(fake):
    fake.use("openai", "after-top-p")
    assert top_of(fake.chat(**TOP))["A"] == pytest.approx(math.log(0.6))
    assert top_of(fake.chat(**TOP, top_p=1))["A"] == TRUE_A


def test_twins_and_repeats_keep_the_mass(fake):
    def masses_of_a(fault):
        row = choice(fake.use("llama-server", fault).chat(**TOP))["logprobs"]["content"][0]
        return [(e["id"], math.exp(e["logprob"])) for e in row["top_logprobs"] if e["token"] == "A"]

    for fault in ("twin-tokens", "listed-twice"):
        entries = masses_of_a(fault)
        assert (len(entries), math.log(sum(dict(entries).values()))) == (2, TRUE_A)
