"""Solved examples for a prompt file, written as the file says."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from jevify.core.custom_prompt import EXAMPLES, CustomPrompt, fill
from jevify.core.errors import InputError
from jevify.core.progress import Progress
from jevify.core.questions import Question
from jevify.pipeline.stores.manifests import overlap_warning
from jevify.prompting.examples import plain
from jevify.suites import Item, select

ANSWER = "answer"  # in an example, the name of its gold option


def example_settings(
    question: Question, columns: Mapping[str, str] | None, constants: Mapping[str, str] | None
) -> dict[str, Any]:
    """How to read the suite of examples, whose rows fill `example` and not the whole prompt."""
    own = question.prompt
    assert own
    text = own.example.replace(f"{{{ANSWER}}}", "")
    one = replace(own, turns=(("", text),), prefill="", source=f"{own.source} (example)")
    unused = own.names.keys() - one.names.keys()
    return {
        "prompt": replace(question, prompt=one),
        "columns": {name: column for name, column in (columns or {}).items() if name not in unused},
        "set": {name: value for name, value in (constants or {}).items() if name in one.names},
    }


def with_examples(
    items: Sequence[Item], pool: Sequence[Item], shots: int, seed: int | None, progress: Progress
) -> list[Item]:
    """Each item with the first `shots` examples of its own kind, none of them itself."""
    own = items[0].question.prompt
    assert own
    kinds: dict[str, list[Item]] = {}
    for example in pool:
        if example.gold is None or example.images:
            raise InputError(
                f"The example {example.id} in {example.file} has an image or no answer. Drop it."
            )
        kinds.setdefault(json.loads(example.state).get(own.examples_by, ""), []).append(example)
    written = {kind: _written(own, examples, shots, seed) for kind, examples in kinds.items()}
    filled, overlap, short = [], 0, 0
    for item in items:
        values = json.loads(item.state)
        if not (examples := written.get(kind := values.get(own.examples_by, ""))):
            raise own.error("examples_by", f"no example has the {own.examples_by} {kind!r}")
        alike = {name: plain(value) for name, value in values.items()}
        fair = [
            text for known, text in examples if any(alike.get(n, v) != v for n, v in known.items())
        ]
        overlap += len(fair) < len(examples)
        short += len(fair) < shots
        values[EXAMPLES] = "".join(islice(fair, shots))
        filled.append(replace(item, state=json.dumps(values, ensure_ascii=False)))
    if overlap:
        progress.warn(overlap_warning(overlap, len(items)))
    if short:
        progress.warn(f"{short:,} items have fewer than {shots} examples to show.")
    return filled


def written_example(own: CustomPrompt, state: str, answer: str) -> str:
    return fill(own.example, json.loads(state) | {ANSWER: answer})


def _written(
    own: CustomPrompt, examples: Sequence[Item], shots: int, seed: int | None
) -> list[tuple[dict[str, str], str]]:
    """Each example's values and its text, those to show first."""
    found = []
    for example in {
        e.id: e for e in (*select(examples, limit=shots, seed=seed), *examples)
    }.values():
        values = json.loads(example.state)
        text = written_example(own, example.state, example.question.names[example.gold or 0])
        found.append(({name: plain(value) for name, value in values.items()}, text))
    return found
