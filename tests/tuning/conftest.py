"""A fake server whose model is miscalibrated in a known way, and the command line around it."""

import csv
import json
import math
import random
from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from jevify.cli import main
from jevify.fake import FakeServer, ToyModel


class Done(NamedTuple):
    code: int
    out: str
    err: str


def true_weights(text: str, options: Sequence[str]) -> list[float] | None:
    """The odds by which golds are drawn, so a model that believes them is calibrated."""
    if not text.startswith("Case "):
        return None
    case = text.split()[1]
    return [math.exp(random.Random(f"{case} {option}").gauss(0, 2)) for option in options]


def draw_gold(text: str, options: Sequence[str]) -> int:
    """Lots spread evenly by the golden ratio, so that a few rows stand for many."""
    weights = true_weights(text, options)
    lot = int(text.split()[1]) * 0.6180339887 % 1 * sum(weights)
    ranked = sorted(range(len(options)), key=weights.__getitem__)
    return ranked[bisect(list(accumulate(weights[at] for at in ranked)), lot)]


@dataclass
class Bench:
    server: FakeServer
    folder: Path
    capsys: pytest.CaptureFixture[str]

    question = "Which team?"
    teams = ("billing", "sales", "support")
    draw_gold = staticmethod(draw_gold)

    @property
    def recipe(self) -> Path:
        return self.folder / "jevify.yaml"

    def serve(self, *faults: str, **settings: Any) -> None:
        self.server.faults = faults
        self.server.model = ToyModel(**{"beliefs": true_weights, "vision": False, **settings})
        self.json("probe", self.server.url)

    def run(self, *arguments: object) -> Done:
        code = 0
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = int(stop.code or 0)
        return Done(code, *self.capsys.readouterr())

    def json(self, *arguments: object) -> Any:
        done = self.run(*arguments, "--json")
        assert done.code == 0, done.err
        return json.loads(done.out)

    def ask(self, *flags: str, question: str = question, options: Sequence[str] = teams) -> Any:
        listed = [word for option in options for word in ("-o", option)]
        return self.json("ask", question, *listed, "--state", "Case new", *flags)["answers"][
            "answer"
        ]

    def quiz(self, rows: int) -> Path:
        """Questions whose options differ from row to row, and are too long to be labels."""
        path = self.folder / "quiz.jsonl"
        with path.open("w") as file:
            for row in range(rows):
                text, options = f"Case {row} is?", [f"{row}+{n}" for n in range(3)]
                item = {"question": text, "options": options, "gold": draw_gold(text, options)}
                print(json.dumps(item), file=file)
        return path

    def tickets(self, rows: int) -> list[object]:
        """The arguments that name a table of texts and teams."""
        path = self.folder / "tickets.csv"
        with path.open("w", newline="") as file:
            texts = [f"Case {row}" for row in range(rows)]
            table = [(text, self.teams[draw_gold(text, self.teams)]) for text in texts]
            csv.writer(file).writerows([("text", "label"), *table])
        return [path, "--question", self.question]


@pytest.fixture
def bench(
    tmp_path: Path, capsys: pytest.CaptureFixture[str], monkeypatch: pytest.MonkeyPatch
) -> Iterator[Bench]:
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("JEVIFY_RECIPE", raising=False)
    with FakeServer() as server:
        yield Bench(server, tmp_path, capsys)
