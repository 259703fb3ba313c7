"""Real weights in Python: packed questions on an image, and cloze against lm-eval.

In `pack`, SmolVLM starts to repeat the placeholder reply after about a dozen turns. Those questions
are packed again, so the image is encoded twice. In `cloze`, lm-eval runs at batch 16, which was
faster than batch 8.
"""

import json
import shutil
import time
from argparse import Namespace
from functools import partial
from pathlib import Path

from harness import JEVIFY, Cost, race, run

import jevify
from jevify.fake import FakeServer, TransformersModel

PICTURE = Path(__file__).resolve().parents[1] / "docs/images/balloon.png"
THINGS = "balloon string dog car tree person house cloud circle flower book cat boat star ball fish"
TEMPLATE = "Question: {question}\nAnswer:"


def pack(options: Namespace) -> None:
    questions = {
        thing: jevify.Question.noul(f"Is there a {thing} in the image?") for thing in THINGS.split()
    }
    answers = {}
    model = TransformersModel(options.models / "SmolVLM-256M-Instruct", remembers=False)
    with FakeServer("tensorfold", model=model, record=False) as server:
        jevify.probe(server.url, force=True)
        with jevify.Client() as client:

            def ask(packed: bool) -> Cost:
                start = time.perf_counter()
                response = client.ask(questions, images=[PICTURE], pack=packed)
                answers[packed] = [answer.noul for answer in response.answers.values()]
                cost = {"requests": response.requests, "tokens": response.input_tokens}
                return {"seconds": time.perf_counter() - start, **cost}

            contenders = {"--pack": partial(ask, True), "one by one": partial(ask, False)}
            race("16 questions on one image, prompt rows", dict(contenders), options.rounds)
    pairs = list(zip(answers[True], answers[False], strict=True))
    agreeing = sum((packed > 0.5) == (alone > 0.5) for packed, alone in pairs)
    print(f"  {agreeing} of 16 agree; largest shift {max(abs(a - b) for a, b in pairs):.3f}")


def cloze(options: Namespace) -> None:
    model, suite = (
        options.models / "SmolLM2-135M-Instruct",
        options.data / "arc_easy/validation.jsonl",
    )
    run(*JEVIFY, "probe", f"local:{model}", "--mode", "raw", "-r", "raw.yaml")
    task = {
        "task": "arc",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(suite)}},
        "test_split": "test",
        "output_type": "multiple_choice",
        "doc_to_text": TEMPLATE.replace("{question}", "{{question}}"),
        "doc_to_choice": "{{choices.text}}",
        "doc_to_target": "{{choices.label.index(answerKey)}}",
        "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
    }
    Path("tasks").mkdir(exist_ok=True)
    Path("tasks/arc.yaml").write_text(json.dumps(task))

    def ours() -> Cost:
        shutil.rmtree("run", ignore_errors=True)
        flags = ("--method", "cloze", "--template", TEMPLATE, "--head", options.items)
        return run(*JEVIFY, "eval", suite, "-r", "raw.yaml", *flags, "--out", "run")

    def theirs(batch: int) -> Cost:
        shutil.rmtree("lm", ignore_errors=True)
        flags = f"--model hf --device cpu --tasks arc --include_path tasks --batch_size {batch}"
        output = f"--limit {options.items} --log_samples --output_path lm"
        weights = ("--model_args", f"pretrained={model},dtype=float32")
        return run(options.peers / "lm_eval", *flags.split(), *output.split(), *weights)

    batches = options.batches if options.peers else ()
    contenders = {f"lm-eval, batch {batch}": partial(theirs, batch) for batch in batches}
    race(
        f"ARC-Easy by cloze, {options.items} items", {"jevify": ours, **contenders}, options.rounds
    )
    if batches:
        samples = sorted(_lines(next(Path("lm").rglob("samples*"))), key=lambda s: s["doc_id"])
        gaps = [
            abs(float(other[0]) - own)
            for sample, result in zip(samples, _lines(Path("run/results.jsonl")), strict=True)
            for other, own in zip(sample["filtered_resps"], result["logprobs"], strict=True)
        ]
        print(f"  largest gap between logprobs: {max(gaps):.5f}")


def _lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]
