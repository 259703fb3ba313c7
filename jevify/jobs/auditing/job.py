"""The job: the same rows from a server and its reference, and what explains any difference."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from jevify.core import blocking
from jevify.core.display import counted
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.privacy import as_private_as
from jevify.core.progress import Progress
from jevify.jobs.auditing.causes import Experiments
from jevify.jobs.auditing.page import PAGE_FILE, write_page
from jevify.jobs.auditing.result import Audit, SavedReference
from jevify.jobs.auditing.saved_file import is_saved, read_saved, write_saved
from jevify.jobs.auditing.sides import Kind, LiveSide, SavedSide, Side, read_all
from jevify.jobs.auditing.texts import TextSource, files_of, read_texts
from jevify.jobs.auditing.weights import measure
from jevify.recipe.storage import load_recipe
from jevify.session import Session


def audit(
    session: Session,
    against: Path,
    source: TextSource,
    max_kl: float,
    seed: int,
    out: Path | None,
    progress: Progress,
) -> Audit:
    if not 0 < max_kl < float("inf"):
        raise InputError(f"{flag('max_kl')} is a number of nats above 0, such as 0.01.")
    if out and out.is_file():
        raise InputError(f"{out} is a file. Give {flag('out')} a folder.")
    reference = _reference(against)
    if not isinstance(reference, SavedSide):
        texts, files = read_texts(source, seed, progress), files_of(source)
    elif source is None:
        texts, files = reference.texts, [against]
    else:
        raise InputError(
            f"A saved reference has its own texts. Drop {flag('texts')}, or save it again."
        )
    result = blocking.wait(_compare(session, reference, texts, max_kl, seed, progress))
    if out:
        with as_private_as(files):
            write_page(result, out / PAGE_FILE, progress.warn)
    return result


def save_reference(
    session: Session, path: Path, source: TextSource, seed: int, progress: Progress
) -> SavedReference:
    if path.exists() and not is_saved(path):
        raise InputError(
            f"{path} exists, and is not a saved reference. Give {flag('save')} another name."
        )
    with as_private_as(files_of(source)):
        return blocking.wait(_save(session, read_texts(source, seed, progress), path, progress))


def _reference(path: Path) -> Session | SavedSide:
    if is_saved(path):
        return read_saved(path)
    try:
        return Session(load_recipe(path), tuned=False)
    except InputError as error:
        if path.suffix in (".yaml", ".yml") or not path.is_file():
            raise
        raise InputError(f"{error} If it is a saved reference, it is damaged.") from None


async def _compare(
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


async def _save(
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
