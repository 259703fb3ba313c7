"""Run benchmarks, and print ratios measured in one run. See docs/performance.md.

They need Linux, and `llama-server` on the PATH. `--data` holds `arc_easy/validation.jsonl`,
`piqa/validation.jsonl` and `banking77/`. The optional `--peers` is the bin folder of an environment
with callo, `polyjev[server]`, llm2decision and `lm-eval[hf]`. `word_requests` and `bounds` also
need `python scripts/fetch_models.py .cache/models SmolLM2-360M-Instruct`.
"""

import argparse
import tempfile
from contextlib import chdir
from pathlib import Path

from audit_cases import audit, audit_time, whole_kl
from client_cases import client_cpu, help_text, pictures, scale, startup
from file_cases import files, refusals
from label_cases import label_filter, label_scale, label_tokens, label_weekly
from model_cases import cloze, pack
from request_cases import bounds, many_options, word_requests, yes_no_requests
from scale_cases import ray_actor, ray_eval_memory, ray_memory, ray_replicas, replicas
from server_cases import first_check, forcing, layout, shared_state
from trial_cases import trial

CASES = {
    case.__name__: case
    for case in (
        help_text,
        startup,
        client_cpu,
        scale,
        pictures,
        files,
        refusals,
        label_scale,
        label_weekly,
        label_filter,
        label_tokens,
        trial,
        replicas,
        ray_replicas,
        ray_actor,
        ray_memory,
        ray_eval_memory,
        word_requests,
        yes_no_requests,
        many_options,
        bounds,
        shared_state,
        first_check,
        layout,
        forcing,
        pack,
        cloze,
        audit,
        audit_time,
        whole_kl,
    )
}
NEEDS = {
    "models": (
        "word_requests",
        "yes_no_requests",
        "bounds",
        "shared_state",
        "first_check",
        "label_tokens",
        "trial",
        "layout",
        "forcing",
        "pack",
        "cloze",
        "audit",
        "audit_time",
        "whole_kl",
    ),
    "data": ("trial", "word_requests", "yes_no_requests", "bounds", "layout", "forcing", "cloze"),
}


def main() -> None:
    def folder(text: str) -> Path:
        return Path(text).absolute()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(CASES)}")
    parser.add_argument("--models", type=folder, help="what scripts/fetch_models.py filled")
    parser.add_argument("--data", type=folder, help="holds arc_easy/, banking77/ and piqa/")
    parser.add_argument("--peers", type=folder, help="the bin folder that holds the peers")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--items", type=int, default=300)
    parser.add_argument("--rows", type=int, default=100_000, help="of the cases on scale")
    parser.add_argument("--batches", type=int, nargs="+", default=[8, 16, 32], help="lm-eval's")
    parser.add_argument("--changes", nargs="+", help="for audit: only these")
    options = parser.parse_args()
    names = options.cases or list(CASES)
    if unknown := set(names) - CASES.keys():
        parser.error(f"no such case: {', '.join(unknown)}")
    for flag, cases in NEEDS.items():
        if not getattr(options, flag) and set(names) & set(cases):
            parser.error(f"--{flag} is needed for {', '.join(cases)}")
    for name in names:
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            CASES[name](options)


if __name__ == "__main__":
    main()
