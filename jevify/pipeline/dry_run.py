"""What a run would send, found out without asking anything."""

from collections.abc import Sequence
from math import ceil
from typing import Any

from jevify.core.questions import State
from jevify.prompting import rotations, wording
from jevify.prompting.labels import choose_labels
from jevify.runs.publishing import DryRun
from jevify.session import Method, Session
from jevify.suites import Item

PROMPTS_SHOWN = 3


def plan_dry_run(session: Session, items: Sequence[Item], method: Method, pack: bool) -> DryRun:
    record, setups = session.record, session.setups
    if method == "cloze":
        each = (1 if record.rung == "local_logits" else len(i.question.options) for i in items)
    else:
        each = (len(rotations.shifts(i.question, setups.of(i.question).rotations)) for i in items)
    requests = len({(item.state or item.id, item.images) for item in items}) if pack else sum(each)
    if method == "labels":
        requests *= requests_a_reading(session)
    return DryRun(
        len(items), requests, tuple(shown_prompt(session, i, method) for i in items[:PROMPTS_SHOWN])
    )


def requests_a_reading(session: Session) -> int:
    record, samples = session.record, session.recipe.prompt.samples
    return ceil(samples / record.proof.choices) if record.rung == "sampled" else 1


def shown_prompt(
    session: Session, item: Item, method: Method, style: wording.Style | None = None
) -> dict[str, Any]:
    question, state, setups = item.question, State(item.state), session.setups
    style = setups.with_examples(style or setups.of(question).style, item.state, [question])
    shown: dict[str, Any] = {"id": item.id}
    if session.record.rung == "native":
        asked = [question.instructions, *question.names]
        return shown | {"text": item.state, "worded by the server": asked}
    if method == "cloze":
        prompt, continuations = wording.ask_for_cloze(state, question, style)
        more: dict[str, Any] = {"continuations": continuations}
    else:
        labels = choose_labels(question, style.labels)
        prompt = wording.ask_for_label(state, question, labels, style)
        prompt = prompt.padded(session.record.proof.padding)
        more = {"answers": list(labels.spellings if labels.are_custom else labels.names)}
    is_chat = question.prompt.is_chat if question.prompt else style.mode == "chat"
    shown |= {"messages": prompt.messages()} if is_chat else {"text": prompt.raw()}
    extras = {"template_args": prompt.template_args, "images": len(item.images)}
    return shown | {name: value for name, value in extras.items() if value} | more
