"""Tune on some rows of each suite, and judge on others that tuning never saw.

jevify probe local:HuggingFaceTB/SmolLM2-135M-Instruct -r local.yaml
python benchmarks/tuning.py local.yaml arc_easy/validation.jsonl boolq/validation.jsonl \\
    --judge-rows 150 --out runs
python benchmarks/tuning.py first.yaml banking77/test.csv --classes 20 \\
    --question "What is the customer asking about?" --judge-rows 150 --out runs

`first.yaml` is `local.yaml` with `prompt.layout` set to `question_first`. The data are BoolQ's
first 400 validation rows (Clark et al. 2019), ARC-Easy's validation split (Clark et al. 2018) and
banking77's test split (Casanueva et al. 2020). They are not in this repository.

The recipe is copied, not changed. Name the same --out again to resume.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from jevify.core.intervals import Z_95
from jevify.prompting.rotations import can_rotate
from jevify.runs import load_runs
from jevify.runs.metrics import calibration_error, credit, log_loss, top_options
from jevify.suites import Item, load_suite, select


class Answer(NamedTuple):
    probabilities: list[float]
    gold: int

    @property
    def loss(self) -> float:
        return log_loss(self.probabilities[self.gold])


Answers = dict[str, Answer]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", type=Path)
    parser.add_argument("suites", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--question", help="for a table of texts and classes")
    parser.add_argument("--classes", type=int, help="keep a random sample of the classes")
    parser.add_argument("--tune-rows", type=int, default=200)
    parser.add_argument("--judge-rows", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    for suite in given.suites:
        items = list(load_suite([suite], question=given.question).items)
        if given.classes:
            items = of_some_classes(items, given.classes, given.seed)
        tuned_on, judged_on = part(items, given.tune_rows, given.judge_rows, given.seed)
        folder = given.out / f"{suite.resolve().parent.name}-{suite.stem}"
        result = measure(given.recipe, tuned_on, judged_on, folder)
        print(json.dumps({"suite": folder.name, **result}), flush=True)


def of_some_classes(items: Sequence[Item], count: int, seed: int) -> list[Item]:
    whole = items[0].question
    kept = sorted(random.Random(seed).sample(range(len(whole.options)), count))
    question = replace(whole, options=tuple(whole.options[at] for at in kept))
    return [replace(i, question=question, gold=kept.index(i.gold)) for i in items if i.gold in kept]


def part(items: Sequence[Item], tune: int, judge: int, seed: int) -> tuple[list[Item], list[Item]]:
    """Two random samples that share no row, and no state either."""
    tuned_on = select(items, limit=tune, seed=seed)
    seen = {item.state or item.question for item in tuned_on}
    unseen = [item for item in items if (item.state or item.question) not in seen]
    return tuned_on, select(unseen, limit=judge, seed=seed)


def measure(
    original: Path, tuned_on: Sequence[Item], judged_on: Sequence[Item], folder: Path
) -> dict[str, Any]:
    folder.mkdir(parents=True, exist_ok=True)
    recipe = Path(shutil.copyfile(original, folder / "recipe.yaml"))
    started = time.monotonic()
    suite = write(folder / "tune.jsonl", tuned_on)
    tuning = jevify("tune", suite, "-r", recipe, "--out", folder / "tuning")
    result = {name: tuning[name] for name in ("kept", "prompt", "temperature", "requests")}
    result["tuning_seconds"] = round(time.monotonic() - started)

    def ask(name: str, items: Sequence[Item]) -> tuple[Answers, Answers]:
        """Before and after. Under an unchanged prompt, one run holds both."""
        suite, out = write(folder / f"{name}.jsonl", items), folder / f"{name}-after"
        jevify("eval", suite, "-r", recipe, "--out", out)
        before, after = answers(out, raw=True), answers(out)
        if tuning["prompt"]:
            out = folder / f"{name}-before"
            jevify("eval", suite, "-r", recipe, "--out", out, "--no-tuning")
            before = answers(out)
        return before, after

    before, after = ask("judge", judged_on)
    result |= {"before": figures(before), "after": figures(after)}
    if {"rotations", "position_prior"} & set(tuning["kept"]):
        # Reversal is no rotation, so the mean over rotations is not steady by construction.
        backwards = ask("reversed", [reverse(i) for i in judged_on if can_rotate(i.question)])
        result["before"]["flips"] = flip_rate(before, backwards[0])
        result["after"]["flips"] = flip_rate(after, backwards[1])
    return result | {"log_loss_change": loss_change(before, after)}


def answers(folder: Path, *, raw: bool = False) -> Answers:
    return {
        row.result.id: Answer(list(row.before_tuning if raw else row.probabilities), row.gold)
        for row in load_runs([folder]).scored()
    }


def figures(found: Answers) -> dict[str, float]:
    credits = [credit(*answer) for answer in found.values()]
    return {
        "scored": len(found),
        "accuracy": fmean(credits),
        "log_loss": fmean(answer.loss for answer in found.values()),
        "ece": calibration_error((max(one.probabilities) for one in found.values()), credits),
    }


def reverse(item: Item) -> Item:
    question = replace(item.question, options=item.question.options[::-1])
    gold = None if item.gold is None else len(question.options) - 1 - item.gold
    return replace(item, question=question, gold=gold)


def flip_rate(forwards: Answers, backwards: Answers) -> float:
    return fmean(
        top_options(forwards[item].probabilities) != top_options(answer.probabilities[::-1])
        for item, answer in backwards.items()
        if item in forwards
    )


def loss_change(before: Answers, after: Answers) -> dict[str, float]:
    changes = [after[item].loss - before[item].loss for item in before if item in after]
    mean, spread = fmean(changes), Z_95 * stdev(changes) / len(changes) ** 0.5
    return {"mean": mean, "low": mean - spread, "high": mean + spread}


def write(path: Path, items: Sequence[Item]) -> Path:
    path.write_text("".join(f"{item.to_json()}\n" for item in items), encoding="utf-8")
    return path


def jevify(*arguments: str | Path) -> Any:
    command = [sys.executable, "-m", "jevify", *map(str, arguments), "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if not done.stdout:
        sys.exit(done.returncode)
    return json.loads(done.stdout)


if __name__ == "__main__":
    main()
