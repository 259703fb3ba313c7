"""`audit` on known changes to one model, beside llama-perplexity's whole-vocabulary KL.

About three quarters of an audit's time goes to the long prompts. Only a prompt of over 2,048 tokens
can reveal a cut at that length.
"""

import asyncio
import json
import re
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import fmean

from harness import cpu_seconds, free_port, run, serving

import jevify
from jevify.core.progress import Progress
from jevify.jobs.auditing.job import judge
from jevify.jobs.auditing.observations import Observation
from jevify.jobs.auditing.prompts import CONVERSATIONS, TEXTS, long_texts
from jevify.jobs.auditing.result import MAX_KL
from jevify.jobs.auditing.sides import Kind, LiveSide
from jevify.jobs.auditing.weights import Pair
from jevify.recipe.storage import load_recipe
from jevify.session import Session
from jevify.session.whole_rows import WholeRows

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
    jevify.probe(f"local:{folder}", recipe="reference.yaml")
    with asyncio.Runner() as runner:
        reference = _Remembered(runner, "reference.yaml")
        print("\nAgainst the embedded engine in float32")
        for name in options.changes or [*changes, "bfloat16"]:
            with ExitStack() as stack:
                endpoint = {"url": "local:", "model": str(folder), "dtype": name}
                if name in changes:
                    endpoint = {"url": stack.enter_context(_llama_server(changes[name]))}
                Path("jevify.yaml").write_text(json.dumps({"endpoint": endpoint}))
                jevify.probe()
                print(f"  {name:24}{_over_seeds(runner, reference)}", flush=True)


class _Remembered:
    """A seed decides only the order of the texts, so what was read once serves for all of them."""

    def __init__(self, runner: asyncio.Runner, recipe: str) -> None:
        self.session = Session(load_recipe(recipe))
        self._live = LiveSide(self.session, runner.run(self._open()), TEXTS)
        self.traits, self._seen = self._live.traits, {}

    async def _open(self) -> WholeRows:
        async with self.session.whole_rows() as rows:
            return rows

    async def read(self, kind: Kind, places: Sequence[int]) -> list[Observation]:
        new = [at for at in places if (kind, at) not in self._seen]
        self._seen |= zip(((kind, at) for at in new), await self._live.read(kind, new), strict=True)
        return [self._seen[kind, at] for at in places]


def _over_seeds(runner: asyncio.Runner, reference: _Remembered) -> str:
    audited, found, start = _Remembered(runner, "jevify.yaml"), [], time.perf_counter()
    for seed in SEEDS:
        found.append(runner.run(judge(reference, audited, TEXTS, MAX_KL, seed, Progress())))
        if not seed:
            first = f"{audited.session.requests} requests and {time.perf_counter() - start:.0f} s"
    sides = (runner.run(side.read("text", range(len(TEXTS)))) for side in (reference, audited))
    kl = fmean(one.kl for pair in map(Pair, TEXTS, *sides) for _, one in pair.gaps(0))
    undecided = sum(not one.is_decided for one in found)
    verdicts = Counter(" ".join(one.causes) or one.verdict for one in found if one.is_decided)
    most = max(one.texts for one in found)
    return f"KL {kl:.2g}; {dict(verdicts)}, {undecided} not shown, by {most} texts; first: {first}"


def audit_time(options: Namespace) -> None:
    """The parts of an audit that ends at its first look, in CPU seconds of server and client."""
    exact = options.models / "smollm2-f32.gguf"
    Path("texts.txt").write_text("\n\n".join(TEXTS))
    perplexity = ("llama-perplexity", "-f", "texts.txt", "-c", 128, "-m", exact, *EXACT.split())
    base = run(*perplexity, "--kl-divergence-base", "base.kld")["cpu"]
    print(f"\nllama-perplexity: {base:.1f} CPU seconds")
    with _llama_server(f"-m {exact} {EXACT}") as url, asyncio.Runner() as runner:
        jevify.probe(url, force=True)
        side = _Remembered(runner, "jevify.yaml")
        parts = {
            "12 texts": partial(side.read, "text", range(0, len(TEXTS), 4)),
            "conversations": partial(side.read, "conversation", range(len(CONVERSATIONS))),
            "long prompts": partial(side.read, "long message", range(len(long_texts()))),
            "a check": side.session.watch.check,
        }
        for name, part in parts.items():
            before, own = cpu_seconds(), time.process_time()
            runner.run(part())
            spent, own = cpu_seconds() - before, time.process_time() - own
            print(f"  {name:16}{spent:.1f} ({spent / base:.2f}x), of which jevify {own:.2f}")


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
    perplexity = ("llama-perplexity", "-f", "texts.txt", "-c", 128)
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
    where = f"--alias m --host 127.0.0.1 --port {port} --offline --no-ui -c 8192 -np 4 -kvu"
    with serving(port, "llama-server", *where.split(), *flags.split(), route="/health") as url:
        yield url
