"""Small runs for tests, in memory or on disk."""

import random
from dataclasses import replace

from jevify.runs import Manifest, Result, Run, RunFolder

MANIFEST = Manifest(
    model="tiny",
    method="labels",
    prompt_version=1,
    recipe={"endpoint": {"url": "http://127.0.0.1:1/v1"}},
    identity={"model": "tiny", "stops": ("a", "b")},
    canaries=(0.9, 0.2),
    suite_files=("suite.jsonl",),
    suite_digest="digest",
    items=3,
)


def answered(item_id, gold=0, probabilities=(0.8, 0.2), **fields):
    return Result(str(item_id), gold, probabilities=tuple(probabilities), **fields)


def failed(item_id, error="503: overloaded", **fields):
    return Result(str(item_id), 0, error=error, exit_code=3, **fields)


def run_of(results, **manifest):
    results = tuple(results)
    return Run(replace(MANIFEST, **{"items": len(results), **manifest}), results)


def saved(path, results, **manifest):
    run = run_of(results, **manifest)
    with RunFolder.open(path, run.manifest) as folder:
        for result in run.results:
            folder.append([result])
    return path


def random_results(seed, count=200, classes=4):
    """Answers that are right more often than chance, with every class among the golds."""
    generator = random.Random(seed)
    results = []
    for index in range(count):
        gold = index % classes
        weights = [generator.random() ** 3 + 1e-6 for _ in range(classes)]
        weights[gold] *= 3
        results.append(answered(index, gold, [weight / sum(weights) for weight in weights]))
    return results
