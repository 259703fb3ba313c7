"""Each job sends what `requests/` holds, in any order and however often.

After a change that is meant, run this file with JEVIFY_REWRITE_REQUESTS=1 and `-n 0 -m ''`, and
read the difference. Other words in a prompt also need a new `PROMPT_VERSION`.
"""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from tests.formats.cases import INPUTS, JOBS, cases_of, command, sent

pytestmark = pytest.mark.slow

SNAPSHOTS = Path(__file__).parent / "requests"
# What only a check of the server asks.
CANARIES = ("suits a front door", "suits a small flat", "rain here tomorrow", "color is this image")

IN_WORDS = [
    *("ask/questions", "ask/rotations", "label/descriptions", "label/examples", "label/pair"),
    *("eval/plain", "eval/nearest", "tune/plain"),
]
IN_CHAT = [*IN_WORDS, "ask/pictures", "label/prompt-pictures", "eval/prompt-set", "eval/pictures"]
# The fake's dialect and the probe's flags, and the cases. `vllm` has the recipes among the inputs.
SERVERS = {
    "vllm": cases_of(*JOBS),
    "vllm --mode raw": [*IN_WORDS, "label/prompt-text", "eval/cloze"],
    "llama-server": IN_CHAT,
    "tensorfold": [*IN_CHAT, "eval/pack", "eval/cloze"],
}


@pytest.fixture
def send(name, cli, start, probed, monkeypatch):
    def run(case):
        shutil.copytree(INPUTS, ".", dirs_exist_ok=True)
        if name == "vllm":
            server = start(name)
            monkeypatch.setenv("JEVIFY_URL", server.url)
        else:
            Path("jevify.yaml").unlink()
            server = probed(*name.split())
        cli(*command(case)).failed(0)
        return sent(server)

    return run


def is_a_check(request):
    return any(canary in request for canary in CANARIES)


def is_slow(name, case):
    return case.startswith("tune") or name != "vllm"


def assert_as_stored(name, case, requests):
    """The file has a block of lines for each case, under the case's name."""
    path = SNAPSHOTS / f"{name.replace(' --mode ', '-')}.txt"
    blocks = path.read_text(encoding="utf-8").strip().split("\n\n") if path.exists() else []
    stored = {title: lines for title, *lines in (block.split("\n") for block in blocks)}
    if os.environ.get("JEVIFY_REWRITE_REQUESTS"):
        stored[case] = requests
        blocks = ["\n".join([title, *lines]) for title, lines in sorted(stored.items())]
        path.write_text("\n\n".join(blocks) + "\n", encoding="utf-8")
    assert requests == stored[case]


@pytest.mark.parametrize(
    ("name", "case"),
    [
        pytest.param(name, case, marks=[pytest.mark.slow] if is_slow(name, case) else [])
        for name, cases in SERVERS.items()
        for case in cases
    ],
)
def test_a_job_sends_what_it_did(name, case, send):
    requests = [request for request in send(case) if not is_a_check(request)]
    if case.startswith("tune"):
        digest = hashlib.sha256(json.dumps(requests).encode()).hexdigest()[:16]
        requests = [f"{len(requests)} requests, with the digest {digest}"]
    assert_as_stored(name, case, requests)


@pytest.mark.slow
@pytest.mark.parametrize("name", SERVERS)
def test_a_check_sends_what_it_did(name, send):
    requests = send("eval/plain" if "raw" in name else "eval/pictures")
    assert_as_stored(name, "checks", list(filter(is_a_check, requests)))
