"""What llama-server has to compute for jevify, for a bare loop and for the peers."""

import json
import random
import re
import shutil
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import httpx
from harness import JEVIFY, Cost, cpu_seconds, free_port, race, run, serving

import jevify

SLOTS = 4
# Longer than a check of `serve` counts for.
PAUSE_SECONDS = 70
PIQA = "Question: {goal}\nAnswer:"
GOODS = "bread milk tea soap rice salt eggs jam oil nuts fish figs wine corn beans pears"
QUESTIONS = {
    name: {"type": "noul", "instructions": f"Did the shop sell any {name}?"}
    for name in GOODS.split()
}
LLM2DECISION = """
import json, sys, time, llm2decision
client = llm2decision.DecisionClient("m", base_url=sys.argv[1])
state, questions = json.loads(sys.argv[2])
start = time.perf_counter()
client.system_one(state, questions)
print(time.perf_counter() - start)
"""

http = httpx.Client(timeout=900, trust_env=False)


def shared_state(options: Namespace) -> None:
    with _llama_server(options) as url, ExitStack() as stack:

        def through(*command: object, **environment: str) -> Callable[[str], None]:
            port = free_port()
            where = ("--host", "127.0.0.1", "--port", port)
            front = stack.enter_context(serving(port, *command, *where, **environment))
            return partial(_system_one, front)

        run(*JEVIFY, "probe", url, "--force")
        askers: dict[str, Callable[[str], float | None]] = {
            "bare sequential loop": partial(_bare_loop, url),
            "jevify.Client": _ask,
        }
        if peers := options.peers:
            askers["callo"] = through(peers / "callo", "serve", "--upstream", url)
        if peers and (peers / "polyjev").exists():
            askers["polyjev"] = through(
                peers / "polyjev", "serve", "--model", "llamacpp/m", LLAMACPP_BASE_URL=f"{url}/v1"
            )
            askers["llm2decision"] = partial(_llm2decision, peers, url)
        contenders = {
            name: partial(_measured, url, lambda ask=ask: ask(_new_state()))
            for name, ask in askers.items()
        }
        contenders["jevify serve, after a pause"] = partial(_after_a_pause, url)
        race("16 questions on a new state", dict(contenders), options.rounds)


def first_check(options: Namespace) -> None:
    def ask(check: bool) -> None:
        # 500 tokens, and a little more for the template and the question.
        state = _new_state().partition(" On day 51")[0]
        with jevify.Client(check=check) as client:
            client.ask({"bread": QUESTIONS["bread"]}, state)

    def again(check: bool) -> float:
        ask(check)
        start = time.perf_counter()
        ask(check)
        return time.perf_counter() - start

    with _llama_server(options) as url:
        run(*JEVIFY, "probe", url, "--force")
        for title, work in (("with empty slots", ask), ("after an earlier ask", again)):
            contenders = {
                name: partial(_measured, url, partial(work, check))
                for name, check in (("check=False", False), ("checked", True))
            }
            race(f"One question on a new state, {title}", dict(contenders), options.rounds)


def layout(options: Namespace) -> None:
    with _llama_server(options) as url:

        def evaluate(order: str) -> None:
            shutil.rmtree("run", ignore_errors=True)
            suite = (options.data / "banking77/test.csv", "--question", "What is this about?")
            sample = ("--limit", options.items, "--seed", 1, "--out", "run")
            # The smallest model gives no label on some items, which costs the same tokens.
            run(*JEVIFY, "eval", *suite, *sample, "-r", f"{order}.yaml", fine=(0, 4))

        contenders = {}
        for order in ("question_first", "state_first"):
            settings = f"endpoint: {{url: {url}}}\nprompt: {{layout: {order}}}\n"
            Path(f"{order}.yaml").write_text(settings)
            run(*JEVIFY, "probe", "-r", f"{order}.yaml")
            contenders[order] = partial(_measured, url, partial(evaluate, order))
        race(f"banking77, {options.items} items", dict(contenders), options.rounds)


def forcing(options: Namespace) -> None:
    suite = options.data / "piqa/validation.jsonl"
    items = list(map(json.loads, suite.read_text().splitlines()[: options.items]))
    sums: dict[str, list[float]] = {}
    with _llama_server(options) as url:
        jevify.probe(url, mode="raw", force=True)

        def ours() -> None:
            run = jevify.evaluate(suite, method="cloze", template=PIQA, head=options.items)
            sums["jevify"] = [value for result in run.results for value in result.logprobs]

        def token_by_token(width: int) -> None:
            with ThreadPoolExecutor(width) as pool:
                found = pool.map(partial(_force_each_token, url), items)
                sums["loop"] = [value for pair in found for value in pair]

        works = {
            "jevify": ours,
            "a token a request": partial(token_by_token, 1),
            f"the same, {SLOTS} items at once": partial(token_by_token, SLOTS),
        }
        contenders = {name: partial(_measured, url, work) for name, work in works.items()}
        race(f"PIQA by cloze, {options.items} items", dict(contenders), options.rounds)
    gap = max(abs(a - b) for a, b in zip(*sums.values(), strict=True))
    print(f"  largest gap between logprobs: {gap:.5f}")


def _force_each_token(url: str, item: dict[str, str]) -> list[float]:
    def ids(text: str) -> list[int]:
        return list(http.post(f"{url}/tokenize", json={"content": text}).json()["tokens"])

    def logprob(before: list[int], token: int) -> float:
        body = {"prompt": before, "logit_bias": [[token, 100]], "n_predict": 1, "n_probs": 1}
        reply = http.post(f"{url}/completion", json=body | {"temperature": 0}).json()
        # A part of a character gets no row, which shows in the gap.
        return sum(row["logprob"] for row in reply.get("completion_probabilities", ()))

    prompt = PIQA.format(**item)
    start, wholes = len(ids(prompt)), [ids(f"{prompt} {item[key]}") for key in ("sol1", "sol2")]
    return [sum(logprob(w[:at], w[at]) for at in range(start, len(w))) for w in wholes]


@contextmanager
def _llama_server(options: Namespace, more_flags: str = "") -> Iterator[str]:
    Path("slots").mkdir(exist_ok=True)
    port = free_port()
    flags = (
        f"--alias m --host 127.0.0.1 --port {port} --offline --no-ui -c 8192 -fa off "
        f"-ctk f32 -ctv f32 -np {SLOTS} -kvu --no-cache-idle-slots -b 512 -ub 512 --jinja "
        f"--slots --slot-save-path slots --metrics {more_flags}"
    )
    model = options.models / "smollm2-f32.gguf"
    with serving(port, "llama-server", "-m", model, *flags.split(), route="/health") as url:
        yield url


def _measured(url: str, work: Callable[[], float | None]) -> Cost:
    """`work` may return its own seconds, to leave out its start."""
    # The system may have paged out the weights of a server that was idle.
    http.post(f"{url}/completion", json={"prompt": "Hello", "n_predict": 2}).raise_for_status()
    for slot in range(SLOTS):
        http.post(f"{url}/slots/{slot}?action=erase").raise_for_status()
    before, cpu, start = _counters(url), cpu_seconds(), time.perf_counter()
    seconds = work() or time.perf_counter() - start
    spent = {"seconds": seconds, "cpu": cpu_seconds() - cpu}
    return spent | {n: value - before[n] for n, value in _counters(url).items()}


def _counters(url: str) -> Cost:
    """Every request here makes one token or more, so that count bounds the requests."""
    found = dict(re.findall(r"^llamacpp:(\w+) (\S+)", http.get(f"{url}/metrics").text, re.M))
    return {
        "tokens computed": float(found["prompt_tokens_total"]),
        "tokens made": float(found["tokens_predicted_total"]),
    }


def _new_state() -> str:
    goods = GOODS.split()[::2]
    days = (f"On day {day} the shop opened and sold {goods[day % 8]}." for day in range(10, 87))
    return f"{random.randrange(10**8, 10**9)} is this log. " + " ".join(days)


def _bare_loop(url: str, state: str) -> None:
    for question in QUESTIONS.values():
        text = f"{state}\n\n{question['instructions']}\nAnswer yes or no."
        body: dict[str, Any] = {"messages": [{"role": "user", "content": text}], "max_tokens": 1}
        body |= {"logprobs": True, "top_logprobs": 20}
        http.post(f"{url}/v1/chat/completions", json=body).raise_for_status()


def _ask(state: str) -> None:
    # A client checks once, and `first_check` measures that.
    with jevify.Client(check=False) as client:
        client.ask(QUESTIONS, state)


def _after_a_pause(url: str) -> Cost:
    """`serve` runs only in its own turn, so that its checks are not charged to the others."""
    port = free_port()
    with serving(port, *JEVIFY, "serve", "--port", port) as front:
        time.sleep(PAUSE_SECONDS)
        return _measured(url, lambda: _system_one(front, _new_state()))


def _system_one(url: str, state: str) -> None:
    body = {"model": "jev-latest", "state": state, "questions": QUESTIONS}
    reply = http.post(f"{url}/v1/systemone", json=body)
    if not reply.is_success:
        sys.exit(f"{url} answered {reply.status_code}: {reply.text}")


def _llm2decision(peers: Path, url: str, state: str) -> float:
    run(peers / "python", "-c", LLM2DECISION, f"{url}/v1", json.dumps([state, QUESTIONS]))
    return float(Path("output.log").read_text().split()[-1])
