"""The job: the same rows from a server and its reference, and what explains any difference."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from jevify.core.display import counted
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.progress import Progress
from jevify.jobs.auditing.causes import Experiments
from jevify.jobs.auditing.result import Audit, SavedReference
from jevify.jobs.auditing.saved_file import write_saved
from jevify.jobs.auditing.sides import Kind, LiveSide, SavedSide, Side, read_all
from jevify.jobs.auditing.weights import measure
from jevify.session import Session


async def run_audit(
    session: Session,
    against: Session | SavedSide,
    texts: Sequence[str],
    max_kl: float,
    seed: int,
    progress: Progress,
) -> Audit:
    async with _opened(against, texts) as reference, _opened(session, texts) as audited:
        found = await judge(reference, audited, texts, max_kl, seed, progress)
    theirs = against.requests if isinstance(against, Session) else 0
    return replace(
        found,
        requests=session.requests,
        reference_requests=theirs,
        warnings=tuple(progress.warnings),
    )


async def save_reference(
    session: Session, texts: Sequence[str], path: Path, progress: Progress
) -> SavedReference:
    async with _opened(session, texts) as side:
        progress.say(f"Reading {len(texts)} texts, and the prompts of the other tests")
        saved = await read_all(side, texts)
    size = write_saved(saved, path, progress.warn)
    return SavedReference(str(path), session.model, len(texts), size, session.requests)


async def judge(
    reference: Side,
    audited: Side,
    texts: Sequence[str],
    max_kl: float,
    seed: int,
    progress: Progress,
) -> Audit:
    progress.say("Comparing rows")
    found = await measure(reference, audited, _shared_kind(reference, audited), texts, max_kl, seed)
    if found.unread:
        progress.warn(
            f"The audit left out {counted(found.unread, 'text')}, for which a server gave no "
            "logprobs. Some servers give none when the next token is only part of a character."
        )
    progress.say("Testing the template, the tokenizer, a long prompt and images")
    findings = await Experiments(reference, audited, found, max_kl).run()
    date = f" of {reference.traits.date}" if isinstance(reference, SavedSide) else ""
    return Audit(
        model=audited.traits.model,
        reference=f"the reference {reference.traits.model}{date}",
        findings=findings,
        kl=found.kl,
        kl_interval=found.interval,
        max_kl=max_kl,
        covered_mass=found.covered,
        top_agreement=found.top_agreement,
        texts=len(found.gaps),
        rows=len(found.rows),
        worst_rows=found.worst_rows(),
    )


def _shared_kind(*sides: Side) -> Kind:
    """Plain text keeps the weights apart from the template."""
    if all(side.traits.reads_plain_text for side in sides):
        return "text"
    if all(side.traits.reads_chat for side in sides):
        return "message"
    raise InputError(
        "One server gives logprobs only for plain text, and the other only for chat messages, so "
        f"no prompt can be sent to both. Probe both with the same {flag('mode')}."
    )


@asynccontextmanager
async def _opened(source: Session | SavedSide, texts: Sequence[str]) -> AsyncIterator[Side]:
    if isinstance(source, SavedSide):
        yield source
        return
    async with source, source.whole_rows() as rows:
        yield LiveSide(source, rows, texts)
