"""What replicas and Ray give, and cost, against fake servers."""

import json
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from file_cases import _apart
from harness import JEVIFY, Cost, free_port, race, run, serving
from label_cases import _tickets

# It notes when each row's request came, so that a rate can leave starting up aside.
REPLICA = """
import sys, threading, time
from jevify.fake import FakeServer
from jevify.fake.dialects.openai import OpenAI
port, delay, OpenAI.slots = int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])
class Log:
    def append(self, request):
        if "tins of" in str(request.body):
            with open("times.log", "a") as file:
                print(time.time(), file=file)
with FakeServer(port=port, delay=delay) as server:
    server.requests = Log()
    threading.Event().wait()
"""
# Ray's processes are the driver's children, which the system would count in with it.
DRIVER = """
import resource, sys, jevify.cli
try:
    jevify.cli.main()
finally:
    open("peak.log", "w").write(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
"""
# Pages of Ray's object store count for each process that has read them, and are left out here.
PRIVATE_DRIVER = """
import re, threading, time, jevify.cli
peak = 0
def watch():
    global peak
    while not time.sleep(0.02):
        peak = max(peak, int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1]))
threading.Thread(target=watch, daemon=True).start()
try:
    jevify.cli.main()
finally:
    open("peak.log", "w").write(str(peak))
"""
DELAY, SLOW_DELAY, SLOTS = 0.05, 0.5, 4
ROWS_A_REPLICA = 1500
ASKING = ("--question", "Is it urgent?", "--out", "out.parquet")
ON_RAY = ("--ray", "local")


def replicas(options: Namespace, *flags: object) -> None:
    with _replicas([DELAY] * 4 + [SLOW_DELAY], SLOTS) as urls:
        sets = {
            "one": urls[:1],
            "three": urls[:3],
            "four": urls[:4],
            "three and a slow one": [*urls[:3], urls[4]],
        }
        contenders = {
            name: partial(_rate, ROWS_A_REPLICA * len(own), *_as_flags(own), *flags)
            for name, own in sets.items()
        }
        race(f"label on replicas {' '.join(map(str, flags))}", dict(contenders), options.rounds)


def ray_replicas(options: Namespace) -> None:
    replicas(options, *ON_RAY)


def ray_actor(options: Namespace) -> None:
    with _replicas([0], 4096):
        plain = partial(_rate, 10_000)
        contenders = {"one process": plain, "one actor": partial(plain, *ON_RAY, "--actors", 1)}
        race("label against a fake with no delay", dict(contenders), options.rounds)


def ray_memory(options: Namespace) -> None:
    """Texts repeat, so that a million rows take minutes. The driver cannot tell."""

    def driver(rows: int) -> Cost:
        _forget()
        table = _apart(_repeated_tickets, rows)
        run(sys.executable, "-c", DRIVER, "label", table, *ASKING, *ON_RAY, "--json")
        said = Path("output.log").read_text()
        assert json.JSONDecoder().raw_decode(said, said.index("{\n"))[0]["rows"] == rows
        return {"MB": int(Path("peak.log").read_text()) / 1e3}

    with _replicas([0], 4096):
        sizes = {f"{n:,} rows": partial(driver, n) for n in (options.rows, 10 * options.rows)}
        race("The driver's peak memory", dict(sizes), options.rounds)


def ray_eval_memory(options: Namespace) -> None:
    """Every text is another, and every row is asked."""

    def driver(rows: int, words: int, *flags: object) -> Cost:
        for name in ("run", "corpus"):
            shutil.rmtree(name, ignore_errors=True)
        files = Path(_apart(_corpus, rows, words)).iterdir()
        asking = ("--question", "Is it urgent?", "--out", "run", *flags)
        run(sys.executable, "-c", PRIVATE_DRIVER, "eval", *files, *asking)
        assert json.loads(Path("run/run.json").read_text())["items"] == rows
        return {"MB": int(Path("peak.log").read_text()) / 1e3}

    few = options.rows // 10
    with _replicas([0], 4096):
        contenders = {
            f"{few:,} short rows": partial(driver, few, 10, *ON_RAY),
            f"{few:,} long rows": partial(driver, few, 1000, *ON_RAY),
            f"{options.rows:,} short rows": partial(driver, options.rows, 10, *ON_RAY),
            f"{few:,} long, no Ray": partial(driver, few, 1000),
        }
        race("The private memory of eval's driver", dict(contenders), options.rounds)


@contextmanager
def _replicas(delays: Sequence[float], slots: int) -> Iterator[list[str]]:
    with ExitStack() as stack:
        urls = []
        for delay in delays:
            port = free_port()
            command = (sys.executable, "-c", REPLICA, port, delay, slots)
            urls.append(stack.enter_context(serving(port, *command)))
        run(*JEVIFY, "probe", urls[0], "--force")
        yield urls


def _rate(rows: int, *flags: object) -> Cost:
    """From the first row's reply to the last one's."""
    _forget()
    run(*JEVIFY, "label", _apart(_tickets, rows, "parquet"), *ASKING, *flags)
    times = list(map(float, Path("times.log").read_text().split()))
    return {"rows/s": rows / (max(times) - min(times))}


def _as_flags(urls: Sequence[str]) -> list[str]:
    return [word for url in urls for word in ("--url", url)]


def _forget() -> None:
    for path in (*Path().glob("out.parquet*"), *Path().glob("times.log")):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _repeated_tickets(count: int) -> str:
    import pyarrow.parquet

    texts = [f"Ticket {number % 20} came late. " * 10 for number in range(count)]
    pyarrow.parquet.write_table(pyarrow.table({"id": range(count), "text": texts}), "in.parquet")
    return "in.parquet"


def _corpus(count: int, words: int) -> str:
    import pyarrow.parquet

    Path("corpus").mkdir()
    for file in range(10):
        texts = [f"Ticket {number} is" + " overdue" * words for number in range(file, count, 10)]
        pyarrow.parquet.write_table(pyarrow.table({"text": texts}), f"corpus/{file}.parquet")
    return "corpus"
