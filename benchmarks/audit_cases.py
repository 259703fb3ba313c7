"""`audit` on known changes to one model, beside llama-perplexity's whole-vocabulary KL."""

import asyncio
import json
import re
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import free_port, run, serving

import jevify
from jevify.auditing.job import judge
from jevify.auditing.prompts import TEXTS
from jevify.auditing.result import MAX_KL
from jevify.auditing.saved_file import read_saved
from jevify.core.progress import Progress

EXACT = "-fa off -ctk f32 -ctv f32"
QUANTISED = ("Q8_0", "Q5_0", "Q4_0")
SEEDS = range(20)


def audit(options: Namespace) -> None:
    folder, exact = options.models / "SmolLM2-135M-Instruct", options.models / "smollm2-f32.gguf"
    for kind in ("F16", *QUANTISED):
        run("llama-quantize", exact, f"{kind}.gguf", kind)
    template = json.loads((folder / "tokenizer_config.json").read_text())["chat_template"]
    Path("changed.jinja").write_text(template.replace("a helpful AI", "a careful AI"))
    changes = {
        "float32": f"-m {exact} {EXACT}",
        "float32, default flags": f"-m {exact}",
        "f16": "-m F16.gguf",
        **{kind: f"-m {kind}.gguf {EXACT}" for kind in QUANTISED},
        "q4_0 cache": f"-m {exact} -fa on -ctk q4_0 -ctv q4_0",
        "rope base 10000": f"-m {exact} {EXACT} --rope-freq-base 10000",
        "another template": f"-m {exact} {EXACT} --chat-template-file changed.jinja",
    }
    _save("reference", f"local:{folder}")
    print("\nAgainst the embedded engine in float32. KL is over all texts.")
    for name in options.changes or [*changes, "bfloat16"]:
        if name == "bfloat16":
            endpoint = {"url": "local:", "model": str(folder), "dtype": name}
            Path(f"{name}.yaml").write_text(json.dumps({"endpoint": endpoint}))
            _save(name, None)
        else:
            with _llama_server(changes[name]) as url:
                _save(name, url)
                live = _timed_audit(name) if name in QUANTISED else ""
        print(f"  {name:24}{_over_seeds(name)}{live if name in QUANTISED else ''}", flush=True)


def whole_kl(options: Namespace) -> None:
    """The same rows through each quantisation's whole vocabulary, and llama-perplexity's time."""
    import torch
    import transformers

    folder, exact = options.models / "SmolLM2-135M-Instruct", options.models / "smollm2-f32.gguf"
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    texts = [text for text in TEXTS if text.isascii()][:: len(TEXTS) // 6][:6]
    jevify.probe(f"local:{folder}", recipe="reference.yaml")
    Path("texts.txt").write_text("\n\n".join(TEXTS))
    perplexity = ("llama-perplexity", "-f", "texts.txt", "-c", 128, "-t", 2)
    base = run(*perplexity, "-m", exact, "--kl-divergence-base", "base.kld")["seconds"]
    size = Path("base.kld").stat().st_size / 1e6
    print(f"\nllama-perplexity's reference: {base:.0f} s and {size:.0f} MB")
    for kind in QUANTISED:
        run("llama-quantize", exact, f"{kind}.gguf", kind)
        theirs = run(
            *perplexity, "-m", f"{kind}.gguf", "--kl-divergence-base", "base.kld", "--kl-divergence"
        )
        mean = re.findall(r"Mean +KLD: +(\S+)", Path("output.log").read_text())[0]
        with _llama_server(f"-m {kind}.gguf {EXACT}") as url:
            jevify.probe(url, force=True)
            bound = jevify.audit(against="reference.yaml", texts=texts).kl
            whole = []
            for ids in tokenizer(texts).input_ids:
                with torch.no_grad():
                    ours = model(torch.tensor([ids])).logits[0].log_softmax(-1).double()
                served = torch.tensor(_whole_rows(url, ids, ours.shape[1])).double().log_softmax(-1)
                whole += (ours.exp() * (ours - served)).sum(-1).tolist()
        full = sum(whole) / len(whole)
        print(
            f"  {kind}: {bound:.4f} of {full:.4f} ({bound / full:.0%}) on {len(whole)} rows; "
            f"llama-perplexity {mean} in {theirs['seconds']:.0f} s",
            flush=True,
        )


def _whole_rows(url: str, ids: list[int], size: int) -> list[list[float]]:
    """Forced as the audit forces them, so that the arithmetic is the same."""
    from server_cases import http

    forced = [*ids[1:], ids[1]]
    body = {"prompt": ids[:1], "n_predict": len(forced), "n_probs": size, "temperature": 0}
    body["grammar"] = "root ::= " + " ".join(f"<[{id_}]>" for id_ in forced)
    rows = http.post(f"{url}/completion", json=body).json()["completion_probabilities"]
    return [[t["logprob"] for t in sorted(r["top_logprobs"], key=lambda t: t["id"])] for r in rows]


@contextmanager
def _llama_server(flags: str) -> Iterator[str]:
    port = free_port()
    where = f"--alias m --host 127.0.0.1 --port {port} --offline --no-ui -t 2 -c 8192 -np 4 -kvu"
    with serving(port, "llama-server", *where.split(), *flags.split(), route="/health") as url:
        yield url


def _save(name: str, url: str | None) -> None:
    jevify.probe(url, recipe=f"{name}.yaml")
    jevify.audit(f"{name}.yaml", save=f"{name}.json.gz")


def _timed_audit(name: str) -> str:
    start = time.perf_counter()
    found = jevify.audit(f"{name}.yaml", against="reference.json.gz")
    return f"; live: {found.causes}, {found.requests} requests, {time.perf_counter() - start:.0f} s"


def _over_seeds(name: str) -> str:
    """A seed decides only the order of the texts, so saved rows serve for all of them."""
    sides = [read_saved(Path(f"{one}.json.gz")) for one in ("reference", name)]
    found = [asyncio.run(judge(*sides, TEXTS, MAX_KL, seed, Progress())) for seed in SEEDS]
    verdicts = Counter(
        " ".join(one.causes) or ("same" if one.is_decided else "not shown") for one in found
    )
    # With the figure itself as the limit, no look is decisive.
    whole = asyncio.run(
        judge(*sides, TEXTS, sum(f.kl for f in found) / len(found) or 1, 0, Progress())
    )
    most = max(one.texts for one in found)
    return f"KL {whole.kl:.2g} on {whole.texts} texts; {dict(verdicts)} within {most} texts"
