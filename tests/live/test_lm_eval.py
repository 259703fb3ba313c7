"""lm-evaluation-harness through jevify, against its own `hf` model on the same weights."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.live.models import TEXT, gguf, weights

pytestmark = [pytest.mark.live, pytest.mark.nightly]

CHOICES = [
    {"q": "The capital of France is", "options": ["Paris", "a kind of cheese"], "gold": 0},
    {"q": "To boil an egg, put it in ", "options": ["the post", "hot water"], "gold": 1},
    {"q": "Łódź lies in", "options": ["Poland", "東京", "Poland's middle"], "gold": 0},
]
TEXTS = [
    {"q": "The ferry leaves at nine. " * 3 + "Nobody on the island owns a clock, so it waits."},
    {"q": "def add(a, b):\n    return a + b\n"},
]
TASKS = {
    "choose": (CHOICES, "multiple_choice", "acc"),
    "roll": (TEXTS, "loglikelihood_rolling", "bits_per_byte"),
    "write": (CHOICES[:1], "generate_until", "exact_match"),
}
FIELDS = {
    "choose": {"doc_to_text": "{{q}}", "doc_to_choice": "{{options}}", "doc_to_target": "gold"},
    "roll": {"doc_to_text": "", "doc_to_target": "{{q}}"},
    "write": {
        "doc_to_text": "{{q}}",
        "doc_to_target": " Paris",
        "generation_kwargs": {"until": ["."], "max_gen_toks": 8, "do_sample": False},
    },
}


def write_tasks():
    Path("tasks").mkdir()
    for name, (rows, kind, metric) in TASKS.items():
        Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        task = {
            "task": name,
            "dataset_path": "json",
            "dataset_kwargs": {"data_files": {"test": f"{name}.jsonl"}},
            "test_split": "test",
            "output_type": kind,
            "metric_list": [{"metric": metric}],
        }
        Path(f"tasks/{name}.yaml").write_text(json.dumps(task | FIELDS[name]))


def responses(out, *command):
    flags = ("--tasks", ",".join(TASKS), "--include_path", "tasks", "--log_samples")
    ran = subprocess.run(
        [sys.executable, "-m", *command, *flags, "--output_path", out],
        env=os.environ | {"HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": "datasets"},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr[-3000:]
    return {
        name: [
            response
            for line in next(Path(out).rglob(f"samples_{name}*")).read_text().splitlines()
            for response in json.loads(line)["filtered_resps"]
        ]
        for name in TASKS
    }


def test_llama_server_gives_what_the_hf_model_gives(cli, llama_server):
    cli("probe", llama_server("-np", 2, "-m", gguf(TEXT))).failed(0)
    write_tasks()
    # So short a window makes the first text roll.
    ours = responses("ours", "jevify", "lm-eval", "--", "--model_args", "max_length=24")
    model = f"pretrained={weights(TEXT)},dtype=float32,max_length=24"
    theirs = responses("hf", "lm_eval", "run", "--device", "cpu", "--model_args", model)

    (sums, greedy), (expected, flags) = (zip(*r["choose"], strict=True) for r in (ours, theirs))
    assert list(map(float, sums)) == pytest.approx(list(map(float, expected)), abs=0.01)
    assert greedy == flags
    assert len(set(flags)) == 2
    rolled = [list(map(float, found["roll"])) for found in (ours, theirs)]
    assert rolled[0] == pytest.approx(rolled[1], rel=2e-4)
    assert ours["write"] == theirs["write"] == [" Paris"]
