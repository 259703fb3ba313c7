"""Every dialect with every fault: the true probability within its bound, or a loud failure."""

import json
from pathlib import Path

import pytest

from jevify.fake import DIALECTS
from jevify.fake import FAULTS as ALL_FAULTS
from jevify.fake.faults import MID_RUN_FAULTS

FAULTS = [name for name in ALL_FAULTS if name not in MID_RUN_FAULTS]
STATE = "A parcel 🙂 arrived late and damaged."
LONG_STATE = " ".join(f"Line {number} of the log." for number in range(130))
QUESTIONS = {
    "noul": ("Is a refund due?", ["yes", "no"]),
    "words": ("Who should act?", ["courier", "shop", "nobody"]),
    "letters": ("What is at fault?", ["card", "card fee", "是", "1", "10"]),
}
RUNGS = {
    "openai": "reply_logprobs",
    "tensorfold": "prompt_logprobs",
    "vllm": "token_ids",
    "llama-server": "reply_logprobs",
    "dynamo": "reply_logprobs",
    "dynamo-lost-batch": "reply_logprobs",
    "colibri": "echo",
    "colibri-inkling": None,
    "sglang": "token_ids",
    "ollama": "reply_logprobs",
    "mlx": "reply_logprobs",
    "openrouter": "reply_logprobs",
}
# For each fault, a dialect that it bites, and whether answers must still come there.
BITES = {
    "tensorfold": {
        False: "no-prompt-rows one-prompt-row cached-rows-missing nan-values",
        True: "changed-template doubled-first-token no-bytes drops-images prefill-continued "
        "textless-alternatives silent-truncation",
    },
    "colibri": {False: "echo-off-by-one merged-token", True: ""},
    "llama-server": {False: "", True: "lead-in prefill-closed prefill-as-user cap-5-cut"},
    "openai": {
        False: "null-logprobs absent-logprobs empty-logprobs finish-error all-floors null-values "
        "logits drafted-tokens always-thinks stream-error stream-breaks no-quota",
        True: "after-temperature after-top-p floor-9999 floor-float32 floor-infinity noise "
        "twin-tokens listed-twice short-top cap-5-refused gpt2-pieces sentencepiece-pieces "
        "inline-reasoning batch-reordered batch-short batch-joined fixed-sampling "
        "unasked-stream flaky",
    },
}
PAIRS = {
    (dialect, fault): works
    for dialect, groups in BITES.items()
    for works, faults in groups.items()
    for fault in faults.split()
} | {(dialect, None): rung is not None for dialect, rung in RUNGS.items()}
# No single reply shows these. Once they set in behind a recipe, it takes `probe --check`.
SEEN_ONLY_BY_A_CHECK = {"echo-off-by-one", "drops-images"}


def cases():
    for dialect in DIALECTS:
        for fault in (None, *FAULTS):
            is_quick = (dialect, fault) in PAIRS and dialect == "openai"
            marks = () if is_quick else pytest.mark.slow
            yield pytest.param(dialect, fault, marks=marks)


def asks_truly(cli, server, state=STATE, images=()):
    """True if it answered, and False if it failed aloud. A wrong number fails the test."""
    Path("q.json").write_text(
        json.dumps(
            {
                key: {"type": "noul", "instructions": text}
                if key == "noul"
                else {"type": "choice", "instructions": text, "criteria": options}
                for key, (text, options) in QUESTIONS.items()
            }
        )
    )
    pictures = [f"--image={image}" for image in images]
    ran = cli("ask", "--questions", "q.json", "--state", state, *pictures, "--json")
    if ran.code:
        assert ran.code in (3, 4) or (images and ran.failed(2, "not proven"))
        assert (ran.out, ran.err[:6]) == ("", "Error:")
        return False
    slack = 0.02 if "noise" in server.faults else 1e-3
    for key, answer in ran.json()["answers"].items():
        text, options = QUESTIONS[key]
        truth = server.model.truth(f"{state}\n\n{text}", options, images)
        given = answer.get("probabilities") or {"yes": answer["noul"], "no": 1 - answer["noul"]}
        assert given == pytest.approx(truth, abs=answer["x_error_bound"] + slack), key
    return True


def test_the_table_covers_every_dialect_and_fault():
    assert RUNGS.keys() == set(DIALECTS)
    assert {fault for _, fault in PAIRS} == {None, *FAULTS}


@pytest.mark.parametrize(("dialect", "fault"), list(cases()))
def test_true_or_loud(cli, start, solid, dialect, fault):
    server = start(dialect, faults=[fault] if fault else [])
    ran = cli("probe", server.url, "--json")
    answered = ran.code == 0 and asks_truly(cli, server)
    if ran.code:
        assert ran.failed(3, "Error:")
        assert not Path("jevify.yaml").exists()
    else:
        assert fault or ran.json()["rung"] == RUNGS[dialect]
        assert ran.json()["requests"] <= 200
        if fault in (None, "drops-images"):
            asks_truly(cli, server, images=[solid("green")])
        if fault == "silent-truncation":
            assert not asks_truly(cli, server, LONG_STATE)
    assert answered == PAIRS.get((dialect, fault), answered), ran.err


@pytest.mark.parametrize(
    "dialect",
    [
        pytest.param(name, marks=() if name == "openai" else pytest.mark.slow)
        for name, rung in RUNGS.items()
        if rung
    ],
)
def test_a_fault_that_sets_in_after_the_probe(cli, probed, dialect):
    server = probed(dialect)
    for fault in FAULTS:
        server.faults = {fault}
        if fault not in SEEN_ONLY_BY_A_CHECK or cli("probe", "--check").code == 0:
            try:
                asks_truly(cli, server)
            except AssertionError as error:
                error.add_note(f"with the fault {fault}")
                raise
