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
    "local_logits": "from its logits",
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
        how = "as jevify serve verifies them" if record.proof.served_recipe else _HOW[record.rung]
        screen.sentence(f"jevify can read {model}'s probabilities, {how}.", "bold")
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
        strays = record.label_mass < LOW_LABEL_MASS
        remark = "it often replies with none of the options" if strays else ""
        yield "Choices, yes/no and scores", True, remark
    if record.rung == "native":
        yield "Your own prompts", False, "the server words the prompt"
    else:
        yield "Your own prompts", True, "" if record.proof.continues else "with no prefill"
    limit = f"{_most_images(record)}; --explain says why" if record.images else "--explain says why"
    yield "Images", record.images, limit if record.images_reason else ""
    if record.images and record.images_in_place is not None:
        moved = "" if record.images_in_place else "the server may move them to the start"
        yield "Images in text or as options", record.images_in_place, moved
    lack = "" if record.scores_text else "it gives no logprobs of a text that it is sent"
    yield "Likelihoods and perplexity", record.scores_text, lack
    yield "Audits", has_rows, "" if has_rows else "they need logprobs"
    if not record.proof.served_recipe:
        yield (
            "Prefix cache",
            record.cache,
            "" if record.cache else "each question reads its text anew",
        )


def _ladder(record: Record) -> Iterator[tuple[str, Text, str]]:
    for name, proof in record.rungs.items():
        result = Text("proven", "green") if proof.proven else Text("no", "dim")
        chosen = Text("chosen", "bold green")
        yield name, chosen if name == record.rung else result, _detail(name, proof)


def _detail(name: str, proof: Proof) -> str:
    if not proof.proven:
        return proof.reason or ""
    parts = [f"{proof.mode} mode" if name == "local_logits" else form_named(proof.form).description]
    if proof.top_k:
        parts.append(f"top {proof.top_k}")
    if proof.choices > 1:
        parts.append(f"{proof.choices} replies per request")
    if proof.backup:
        parts.append("fills in missing tokens")
    return ", ".join(parts)


def _findings(record: Record) -> Iterator[tuple[str, str]]:
    yield "Model", record.model or ""
    thinking = "none seen"
    if record.proof.thinks:
        thinking = "on; the answer is read after it"
    elif record.thinking_switch:
        thinking = f"off, by {json.dumps(record.thinking_switch)}"
    yield "Thinking", thinking
    yield "Prefill", repr(record.prefill) if record.prefill else "none"
    if record.proof.frame:
        yield "Rows after answer", str(record.prompt_rows_after_answer)
    yield "Label mass", _label_mass(record)
    yield "Noise", f"{record.noise:g} nats between repeats"
    if record.rounding:
        yield "Precision", f"logits in steps of {record.rounding:g}"
    if record.device:
        yield "Runs on", f"{record.device}, in {record.dtype}"
    cache = "none on this route"
    if record.cache:
        cache = "yes; a state's questions are sent " + ("at once" if record.fan_out else "in turn")
    yield "Prefix cache", cache
    images = "yes" if record.images else "no"
    if record.images_reason:
        images = f"{_most_images(record) if record.images else 'no'}: {record.images_reason}"
    yield "Images", images
    yield "Requests", str(record.requests)


def _label_mass(record: Record) -> str:
    if record.canary_tokens:
        return "not measured: the probe was for one prompt"
    if record.rung == "native":
        return "not measured"
    return f"{record.label_mass:.3f} or more on the test questions"


def _most_images(record: Record) -> str:
    return (
        f"up to {record.max_images} per question"
        if (record.max_images or 1) > 1
        else "one per question"
    )
