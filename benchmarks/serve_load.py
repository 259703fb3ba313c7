"""Many callers on `jevify serve`, while its upstream fails one call in ten and restarts once.

    python benchmarks/serve_load.py --requests 1000

Every request has a state of its own, and each answer is held to the toy model's truth for that
state. Exits with 1 if an answer is wrong, an error is unclear, or memory grows. Needs Linux.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from statistics import quantiles
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import jevify
from jevify.fake import ToyModel

QUESTION = "Who should be sent?"
OPTIONS = ["plumber", "roofer", "electrician"]
TOLERANCE = 1e-3
OUTAGE_SECONDS = 3
MOST_GROWTH_MIB = 5


class Server(NamedTuple):
    process: "subprocess.Popen[str]"
    url: str

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or 0

    @property
    def resident_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return round(int(status.partition("VmRSS:")[2].split()[0]) / 1024, 1)


class Result(NamedTuple):
    outcome: str
    seconds: float


@contextmanager
def started(*arguments: str) -> Iterator[Server]:
    command = [sys.executable, "-m", "jevify", *arguments]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            url = process.stdout.readline().strip() if process.stdout else ""
            if not url:
                sys.exit(f"jevify {' '.join(arguments)} did not start.")
            yield Server(process, url)
        finally:
            process.terminate()


class Callers:
    def __init__(self, port: int, requests: int) -> None:
        self.results: list[Result] = []
        self._port = port
        self._numbers = iter(range(requests))
        self._model = ToyModel()
        self._model_turn = threading.Lock()

    def call(self) -> None:
        with closing(HTTPConnection("127.0.0.1", self._port, timeout=120)) as connection:
            for number in self._numbers:
                began = time.monotonic()
                try:
                    outcome, wait = self._ask(connection, number)
                except (OSError, HTTPException, ValueError, KeyError, TypeError):
                    outcome, wait = "unclear", 0.0
                    connection.close()
                self.results.append(Result(outcome, time.monotonic() - began))
                time.sleep(wait)

    def _ask(self, connection: HTTPConnection, number: int) -> tuple[str, float]:
        """The outcome, and how long the server asks this caller to wait."""
        state, key = f"Ticket {number}: something leaks.", f"q{number}"
        question = {"type": "choice", "instructions": QUESTION, "criteria": dict.fromkeys(OPTIONS)}
        request = {"model": "jev-latest", "state": state, "questions": {key: question}}
        connection.request("POST", "/v1/systemone", json.dumps(request).encode())
        response = connection.getresponse()
        reply = json.load(response)
        if response.status != 200:
            is_clear = response.status in (429, 502, 503) and reply["detail"]["message"]
            outcome = f"{response.status} {reply['detail']['error_type']}"
            return outcome if is_clear else "unclear", float(response.getheader("retry-after", 0))
        with self._model_turn:
            truth = self._model.truth(f"{state}\n\n{QUESTION}", OPTIONS)
        answer = reply["answers"][key]
        # The upstream lists only its likeliest tokens, which may leave an option out.
        given, allowed = answer["probabilities"], answer["x_error_bound"] + TOLERANCE
        is_right = all(abs(given[option] - truth[option]) <= allowed for option in OPTIONS)
        return "right" if is_right else "wrong", 0


def measure(callers: int, requests: int, recipe: Path) -> dict[str, Any]:
    flaky = ("fake", "--fault", "flaky", "--port")
    with started(*flaky, "0") as first:
        jevify.probe(first.url, recipe=recipe)
        with (
            started("serve", "-r", str(recipe), "--port", "0") as server,
            ThreadPoolExecutor(callers) as pool,
        ):
            crowd, memory, began = Callers(server.port, requests), [], time.monotonic()
            calls = [pool.submit(crowd.call) for _ in range(callers)]

            def watch(tenths: range) -> None:
                for tenth in tenths:
                    while len(crowd.results) < requests * tenth // 10:
                        if all(call.done() for call in calls):
                            break
                        time.sleep(0.05)
                    memory.append(server.resident_mib)

            watch(range(1, 6))
            first.process.kill()
            time.sleep(OUTAGE_SECONDS)
            with started(*flaky, str(first.port)):
                watch(range(6, 11))
            seconds = time.monotonic() - began
    for call in calls:
        call.result()
    percentiles = quantiles([result.seconds for result in crowd.results], n=100)
    return {
        "outcomes": Counter(result.outcome for result in crowd.results),
        "seconds": round(seconds, 1),
        "median_ms": round(percentiles[49] * 1000),
        "p99_ms": round(percentiles[98] * 1000),
        "resident_mib_at_each_tenth": memory,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--callers", type=int, default=64)
    parser.add_argument("--requests", type=int, default=10_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        figures = measure(arguments.callers, arguments.requests, Path(folder, "jevify.yaml"))
    print(json.dumps(figures))
    outcomes, memory = figures["outcomes"], figures["resident_mib_at_each_tenth"]
    has_grown = memory[-1] - memory[0] > MOST_GROWTH_MIB
    sys.exit(bool(outcomes["wrong"] or outcomes["unclear"] or not outcomes["right"] or has_grown))


if __name__ == "__main__":
    main()
