"""What `label` costs: on a large table against the fake, and in llama-server's tokens."""

import csv
import json
import random
import subprocess
import time
from argparse import Namespace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from client_cases import _fake
from file_cases import _apart
from harness import JEVIFY, Cost, race, run
from server_cases import GOODS, _llama_server, _measured, http

import jevify

QUESTIONS = {
    "urgent": {"type": "noul", "instructions": "Is it urgent?"},
    "angry": {"type": "noul", "instructions": "Is the customer angry?"},
    "team": {"type": "choice", "instructions": "Which team?", "criteria": ["billing", "sales"]},
}
APPENDED = 100
_DIFFERENT = 1000  # lines, in a stream


def label_scale(options: Namespace) -> None:
    Path("questions.json").write_text(json.dumps(QUESTIONS))

    def label(rows: int, format: str, fresh: bool = True) -> Cost:
        table, out = _apart(_tickets, rows, format), f"out.{format}"
        if fresh:
            Path(f"{out}.answers.sqlite").unlink(missing_ok=True)
        flags = ("--questions", "questions.json", "--concurrency", 32, "--json")
        cost, said = (
            run(*JEVIFY, "label", table, "--out", out, *flags),
            Path("output.log").read_text(),
        )
        result, _ = json.JSONDecoder().raw_decode(said, said.index("{\n"))
        return cost | {"asked": result["asked"]}

    with _fake():
        for format in ("csv", "parquet"):
            sizes = {
                f"{n:,} rows": partial(label, n, format) for n in (options.rows // 10, options.rows)
            }
            more = {f"{APPENDED} appended": partial(label, options.rows + APPENDED, format, False)}
            race(f"label, three questions, {format}", {**sizes, **more}, options.rounds)


def label_weekly(options: Namespace) -> None:
    """A later week's run, in which nearly every answer is in the store."""
    command = (*JEVIFY, "label", "in.csv", "--out", "out.csv", "--question", "Is it urgent?")
    rows = options.rows

    def label(appended: int, *flags: object) -> Cost:
        nonlocal rows
        rows += appended
        Path(_apart(_tickets, rows, "csv")).replace("in.csv")
        cost = run(*command, "--concurrency", 32, "--review", 300, "--json", *flags)
        said = Path("output.log").read_text()
        return cost | {"asked": json.JSONDecoder().raw_decode(said, said.index("{\n"))[0]["asked"]}

    with _fake():
        label(0)
        sheet = Path("out.review.csv")
        sheet.write_text(sheet.read_text().replace(",,v2:", ",yes,v2:"))
        more = ("--group", "day:week", "--report", "page.html")
        runs = {
            "plain": partial(label, APPENDED),
            "groups and page": partial(label, APPENDED, *more),
        }
        race(f"{APPENDED} rows appended to {options.rows:,}", dict(runs), options.rounds)


def label_filter(options: Namespace) -> None:
    command = (*JEVIFY, "label", "-", "--out", "-", "--question", "Is it urgent?")

    def fast(lines: int) -> Cost:
        with Path("lines.txt").open("w") as file:
            file.writelines(f"{_ticket(number % _DIFFERENT)}\n" for number in range(lines))
        return run("sh", "-c", 'exec "$@" < lines.txt > /dev/null', "sh", *command)

    with _fake():
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, bufsize=0, **pipes) as process:
            waits = []
            for number in range(21):
                began = time.perf_counter()
                process.stdin.write(f"{_ticket(number)}\n".encode())
                process.stdout.readline()
                waits.append(time.perf_counter() - began)
                time.sleep(0.5)
        print(f"\nOn a trickle, the longest wait for a row was {max(waits[1:]):.3f} s.")
        print(f"The first, with the start of the process, took {waits[0]:.3f} s.")
        sizes = {f"{n:,} lines": partial(fast, n) for n in (options.rows // 100, options.rows)}
        race("label as a filter", dict(sizes), options.rounds)


def label_tokens(options: Namespace) -> None:
    # Without the flag, the server keeps one contender's prompts in memory for the next.
    with _llama_server(options, "--cache-ram 0") as url:
        jevify.probe(url, force=True)
        for sentences in (2, 8):
            rows = [{"text": _ticket(number, sentences)} for number in range(options.items)]

            def ours(rows: list[dict[str, str]] = rows) -> None:
                jevify.label(rows, questions=QUESTIONS)

            works = {"bare sequential loop": partial(_bare_loop, url, rows), "jevify.label": ours}
            contenders = {name: partial(_measured, url, work) for name, work in works.items()}
            title = f"Three questions on {len(rows)} rows of {sentences} sentences"
            race(title, dict(contenders), options.rounds)


def _bare_loop(url: str, rows: list[dict[str, str]]) -> None:
    for row in rows:
        for question in QUESTIONS.values():
            closing = "Answer yes or no."
            if names := question.get("criteria"):
                closing = f"Options: {', '.join(names)}\nAnswer with one option."
            text = f"{row['text']}\n\n{question['instructions']}\n{closing}"
            body = {"messages": [{"role": "user", "content": text}], "max_tokens": 1}
            body |= {"logprobs": True, "top_logprobs": 20}
            http.post(f"{url}/v1/chat/completions", json=body).raise_for_status()


def _ticket(number: int, sentences: int = 1) -> str:
    draw = random.Random(number)
    goods = draw.choices(GOODS.split(), k=sentences)
    return " ".join(
        f"{draw.randrange(10**4)} tins of {good} came {number} days late." for good in goods
    )


def _tickets(count: int, format: str) -> str:
    path, start = Path(f"{count}.{format}"), datetime(2026, 1, 1)
    times = (str(start + timedelta(minutes=5 * n)) for n in range(count))
    rows = [{"id": n, "day": day, "text": _ticket(n)} for n, day in enumerate(times)]
    if format == "parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    else:
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return str(path)
