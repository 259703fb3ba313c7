"""How close the projection of `--trial 30` comes to what the whole job then sends."""

import csv
import json
import random
import time
from argparse import Namespace
from pathlib import Path

from harness import JEVIFY, Cost, run
from server_cases import _llama_server

WORDS = ("card", "transfer", "refund", "exchange", "identity", "cash", "fee", "account")
# The smallest model gives no label on some rows, which costs the same.
FINE = (0, 4)


def trial(options: Namespace) -> None:
    with _llama_server(options) as url:
        run(*JEVIFY, "probe", url)
        trials_against_whole_jobs(options)


def trials_against_whole_jobs(options: Namespace) -> None:
    # In files of their own, since --seed would draw other rows for --limit too.
    with (options.data / "banking77/test.csv").open(newline="") as file:
        texts = [json.dumps({"text": row["text"]}) for row in csv.DictReader(file)]
    questions = (options.data / "arc_easy/validation.jsonl").read_text().splitlines()
    for name, lines in (("messages", texts), ("arc", questions)):
        Path(f"{name}.jsonl").write_text("\n".join(random.Random(0).sample(lines, options.items)))
    messages = ("label", "messages.jsonl")
    words = [part for word in WORDS for part in ("-o", word)]
    jobs = {
        "yes or no": (*messages, "--question", "Is this about a card?"),
        "eight words": (*messages, "--question", "What is this about?", *words),
        "ARC-Easy": ("eval", "arc.jsonl"),
    }
    print(f"\nProjected from 30 of {options.items} rows, against the whole job")
    for name, job in jobs.items():
        command = (*JEVIFY, *job, "--json")
        whole = _whole((*command, "--out", f"{name} whole.csv"), Path(f"{name}.trace"))
        print(f"  {name:14}" + "  ".join(f"{unit} {value:.0f}" for unit, value in whole.items()))
        for number in range(options.rounds):
            run(
                *command,
                "--out",
                f"{name} {number}.csv",
                "--trial",
                30,
                "--seed",
                number,
                fine=FINE,
            )
            printed = Path("output.log").read_text()
            found, _ = json.JSONDecoder().raw_decode(printed, printed.index('{\n  "trial"'))
            ratios = (f"{unit} {found['trial'][unit] / whole[unit]:.2f}x" for unit in whole)
            print(f"  {'':14}" + "  ".join(ratios), flush=True)


def _whole(command: tuple[object, ...], trace: Path) -> Cost:
    """As the server's replies count it, the checks included."""
    start = time.perf_counter()
    run(*command, "--trace", trace, fine=FINE)
    seconds = time.perf_counter() - start
    replies = [json.loads(line)["reply"] for line in trace.read_text().splitlines()]
    tokens = sum(
        one.get("usage", {}).get("prompt_tokens") or one.get("tokens_evaluated", 0)
        for one in replies
    )
    return {"requests": len(replies), "input_tokens": tokens, "seconds": seconds}
