"""What the benchmarks share: processes, rounds taken in turn, and a table of ratios."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import httpx

JEVIFY = (sys.executable, "-m", "jevify")

Cost = dict[str, float]

_SERVERS: dict[str, int] = {}  # the process behind each URL


def free_port() -> int:
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        return int(held.getsockname()[1])


@contextmanager
def serving(port: int, *command: object, route: str = "/", **environment: str) -> Iterator[str]:
    """Run a server until the block ends. Yields its root URL."""
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | environment,
    ) as process:
        try:
            while not _answers(url + route):
                if process.poll() is not None:
                    sys.exit(f"{command[0]} did not start.")
                time.sleep(0.1)
            _SERVERS[url] = process.pid
            yield url
        finally:
            _SERVERS.pop(url, None)
            process.terminate()


def cpu_seconds() -> float:
    """Of this process and the servers that it runs. Other load moves this less than the clock."""
    stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2] for pid in _SERVERS.values())
    ticks = sum(int(field) for stat in stats for field in stat.split()[11:13])
    return time.process_time() + ticks / os.sysconf("SC_CLK_TCK")


def run(*command: object, fine: tuple[int, ...] = (0,)) -> Cost:
    """A whole process's seconds, CPU seconds and peak memory."""
    start = time.perf_counter()
    with open("output.log", "w+") as log:  # noqa: PTH123
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in fine:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read()[-2000:]}")
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "cpu": usage.ru_utime + usage.ru_stime, "MB": usage.ru_maxrss / 1e3}


def race(title: str, contenders: dict[str, Callable[[], Cost]], rounds: int) -> None:
    """Print each contender's medians, and their ratios to the first one's."""
    costs: dict[str, list[Cost]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, contender in contenders.items():
            costs[name].append(contender())
    medians = {
        name: {unit: median(cost[unit] for cost in own) for unit in own[0]}
        for name, own in costs.items()
    }
    base = next(iter(medians.values()))
    print(f"\n{title} (medians of {rounds})")
    for name, cost in medians.items():
        cells = (f"{unit} {value:.5g} ({value / base[unit]:.2f}x)" for unit, value in cost.items())
        print(f"  {name:28}{'  '.join(cells)}", flush=True)


def _answers(url: str) -> bool:
    with suppress(httpx.HTTPError):
        return httpx.get(url, trust_env=False).status_code != 503
    return False
