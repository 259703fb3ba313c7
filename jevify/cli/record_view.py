"""What a probe found: first what works, and on request the evidence."""

import json
from collections.abc import Iterator

from rich.table import Column
from rich.text import Text

from jevify.cli import screen
from jevify.core.rows import LOW_LABEL_MASS
from jevify.recipe.record import Proof, Record
from jevify.wire.decisions import form_named

_HOW = {
    "local_logits": "from all of its logits",
    "token_ids": "from the logprobs of the options' own tokens",
    "reply_logprobs": "from the top logprobs of its reply",
    "prompt_logprobs": "from the logprobs of the prompt",
    "echo": "from the logprobs of an echoed prompt",
    "forced": "by making it write each option",
    "sampled": "only as estimates, from repeated replies",
    "native": "only as the server reports them, unverified",
}


def show_record(record: Record, *, is_check: bool, explain: bool) -> None:
    model = record.model or "this model"
    if is_check:
        screen.sentence(f"{model} still answers as its recipe records.", "bold")
    else:
        screen.sentence(f"jevify can read {model}'s probabilities, {_HOW[record.rung]}.", "bold")
    if is_check and not explain:
        return
    rows = (
        (job, Text("yes", "green") if works else Text("no", "yellow"), remark)
        for job, works, remark in _abilities(record)
    )
    screen.table([Column(no_wrap=True), Column(no_wrap=True), Column(style="dim")], rows)
    if explain:
        screen.table(
            [Column("Rung", no_wrap=True), Column("Result", no_wrap=True), "Detail"],
            _ladder(record),
        )
        findings = ((title, screen.verbatim(found)) for title, found in _findings(record))
        screen.table([Column(style="dim", no_wrap=True), ""], findings)
    screen.paragraph(*(f"Note: {note}" for note in record.notes), style="yellow")


def _abilities(record: Record) -> Iterator[tuple[str, bool, str]]:
    has_rows = record.rung not in ("sampled", "native")
    if record.canary_tokens:
        yield "Choices, yes/no and scores", False, "it was probed for one prompt file"
    else:
        strays = "it often wants to say something else" * (record.label_mass < LOW_LABEL_MASS)
        yield "Choices, yes/no and scores", True, strays
    if record.rung == "native":
        yield "Your own prompts", False, "the server words the prompt"
    else:
        yield "Your own prompts", True, "with no prefill" * (not record.proof.continues)
    limit = "one a question; " * record.images + "--explain says why"
    yield "Images", record.images, limit if record.images_reason else ""
    lack = "it gives no logprobs of a text that it is sent" * (not record.scores_text)
    yield "Likelihoods and perplexity", record.scores_text, lack
    yield "Audits", has_rows, "they need logprobs" * (not has_rows)
    yield "Prefix cache", record.cache, "each question reads its text anew" * (not record.cache)


def _ladder(record: Record) -> Iterator[tuple[str, Text, str]]:
    for name, proof in record.rungs.items():
        result = Text("proven", "green") if proof.proven else Text("no", "dim")
        chosen = Text("chosen", "bold green")
        yield name, chosen if name == record.rung else result, _detail(name, proof)


def _detail(name: str, proof: Proof) -> str:
    if not proof.proven:
        return proof.reason or ""
    parts = [f"{proof.mode} mode" if name == "local_logits" else form_named(proof.form).description]
    parts += [f"top {proof.top_k}"] * bool(proof.top_k)
    parts += [f"{proof.choices} replies a request"] * (proof.choices > 1)
    parts += ["completes rows"] * proof.backup
    return ", ".join(parts)


def _findings(record: Record) -> list[tuple[str, str]]:
    proof = record.proof
    thinking = "none seen"
    if proof.thinks:
        thinking = "on; the row is read after it"
    elif record.thinking_switch:
        thinking = f"off, by {json.dumps(record.thinking_switch)}"
    cache = "none on this route"
    if record.cache:
        cache = "yes; questions on one state " + ("fan out" if record.fan_out else "go in turn")
    images = "yes" if record.images else "no"
    if record.images_reason:
        images = f"{'one a question' if record.images else 'no'}: {record.images_reason}"
    mass = f"{record.label_mass:.3f} or more on the test questions"
    if record.canary_tokens or record.rung == "native":
        mass = "not measured" + ": the probe was for one prompt" * bool(record.canary_tokens)
    rows = [("Rows after answer", str(record.prompt_rows_after_answer))] * bool(proof.frame)
    return [
        ("Model", record.model or ""),
        ("Thinking", thinking),
        ("Prefill", repr(record.prefill) if record.prefill else "none"),
        *rows,
        ("Label mass", mass),
        ("Noise", f"{record.noise:g} nats between repeats"),
        *[("Precision", f"logits in steps of {record.rounding:g}")] * bool(record.rounding),
        *[("Runs on", f"{record.device}, in {record.dtype}")] * bool(record.device),
        ("Prefix cache", cache),
        ("Images", images),
        ("Requests", str(record.requests)),
    ]
