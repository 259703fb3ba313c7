"""A probe's record as a table."""

import json

from rich.table import Table
from rich.text import Text

from jevify.cli.output import console
from jevify.core.display import printable
from jevify.recipe.record import Proof, Record
from jevify.wire.decisions import form_named


def show_record(record: Record) -> None:
    ladder = Table("Rung", "Result", "Detail", box=None, pad_edge=False, header_style="dim")
    for name, proof in record.rungs.items():
        if name == record.rung:
            result = Text("chosen", "bold green")
        else:
            result = Text("proven", "green") if proof.proven else Text("no", "dim")
        ladder.add_row(name, result, Text(printable(_detail(name, proof))))
    findings = Table.grid(padding=(0, 2))
    for title, finding in _findings(record):
        findings.add_row(Text(title, "dim"), Text(printable(finding)))
    screen = console()
    with screen.capture() as drawn:
        screen.print(ladder, "", findings)
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))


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
        thinking = "on; the row is read behind it"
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
        *(("Note", note) for note in record.notes),
    ]
