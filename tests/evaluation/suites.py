"""A small suite, and its results."""

import json
from pathlib import Path

RUN = ("eval", "suite.jsonl", "--out", "run")
NAMES = ["red", "blue", "green"]


def write_suite(count, name="suite.jsonl", **fields):
    items = [
        {"id": f"i{n}", "question": f"Which is {n}?", "options": NAMES, "gold": n % 3} | fields
        for n in range(count)
    ]
    Path(name).write_text("".join(json.dumps(item) + "\n" for item in items))
    return items


def results(folder="run"):
    return [json.loads(line) for line in Path(folder, "results.jsonl").read_text().splitlines()]
