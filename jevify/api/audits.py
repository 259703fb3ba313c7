"""The audit's face: it opens the recipes and files, and hands them to the job."""

import os
import random
from collections.abc import Sequence
from pathlib import Path
from typing import overload

from jevify.api.jobs import Folder
from jevify.core import blocking
from jevify.core.documents import as_text
from jevify.core.errors import InputError
from jevify.core.files import read_text
from jevify.core.flags import flag
from jevify.core.privacy import as_private_as
from jevify.core.progress import PROGRESS, Progress
from jevify.jobs.auditing.job import run_audit, save_reference
from jevify.jobs.auditing.page import PAGE_FILE, write_page
from jevify.jobs.auditing.prompts import TEXTS
from jevify.jobs.auditing.result import MAX_KL, Audit, SavedReference
from jevify.jobs.auditing.saved_file import is_saved, read_saved
from jevify.jobs.auditing.sides import SavedSide
from jevify.recipe.storage import RecipeName, load_recipe, locate, other_url
from jevify.session import Session
from jevify.suites.loading import ParsedSuite
from jevify.suites.settings import SuiteSettings

_LEAST_TEXTS, _MOST_TEXTS = 6, 96
_MOST_CHARACTERS = 400

Texts = Folder | Sequence[str] | None


@overload
def audit(
    recipe: RecipeName = None,
    *,
    against: Folder,
    texts: Texts = None,
    max_kl: float = MAX_KL,
    seed: int = 0,
    out: Folder | None = None,
    url: str | None = None,
) -> Audit: ...


@overload
def audit(
    recipe: RecipeName = None,
    *,
    save: Folder,
    texts: Texts = None,
    seed: int = 0,
    url: str | None = None,
) -> SavedReference: ...


def audit(
    recipe: RecipeName = None,
    *,
    against: Folder | None = None,
    save: Folder | None = None,
    texts: Texts = None,
    max_kl: float = MAX_KL,
    seed: int = 0,
    out: Folder | None = None,
    url: str | None = None,
) -> Audit | SavedReference:
    """Whether the recipe's server is the same as `against`: another recipe, or a saved file.

    With `save`, the recipe's own rows are written to that file, for later audits.
    """
    if (against is None) == (save is None) or (save and out):
        raise InputError(
            f"Give either {flag('against')}, with any {flag('out')}, or {flag('save')}."
        )
    if not 0 < max_kl < float("inf"):
        raise InputError(f"{flag('max_kl')} is a number of nats above 0, such as 0.01.")
    progress = PROGRESS.get()()
    session = Session(load_recipe(recipe), url=other_url(url), tuned=False)
    inputs = [texts] if isinstance(texts, str | os.PathLike) else []
    if save is not None:
        path = Path(save)
        if path.exists() and not is_saved(path):
            raise InputError(
                f"{path} exists, and no audit saved it. Give {flag('save')} another name."
            )
        with as_private_as(inputs):
            read = _texts(texts, seed, progress)
            return blocking.wait(save_reference(session, read, path, progress))
    reference = _reference(locate(against))
    if isinstance(reference, SavedSide) and texts is not None:
        raise InputError(
            f"A saved reference has its own texts. Drop {flag('texts')}, or save it again."
        )
    read = reference.texts if isinstance(reference, SavedSide) else _texts(texts, seed, progress)
    if out is not None and Path(out).is_file():
        raise InputError(f"{out} is a file. Give {flag('out')} a folder.")
    result = blocking.wait(run_audit(session, reference, read, max_kl, seed, progress))
    if out is not None:
        with as_private_as([locate(against)] if isinstance(reference, SavedSide) else inputs):
            write_page(result, Path(out) / PAGE_FILE, progress.warn)
    return result


def _reference(path: Path) -> Session | SavedSide:
    if is_saved(path):
        return read_saved(path)
    try:
        return Session(load_recipe(path), tuned=False)
    except InputError as error:
        if path.suffix in (".yaml", ".yml") or not path.is_file():
            raise
        raise InputError(f"{path} is no recipe, or is a damaged reference ({error})") from None


def _texts(source: Texts, seed: int, progress: Progress) -> Sequence[str]:
    if source is None:
        return TEXTS
    if not isinstance(source, str | os.PathLike):
        given, name = list(map(as_text, source)), flag("texts")
    elif (name := os.fspath(source)).lower().endswith((".txt", ".md")):
        given = read_text(Path(name), progress.warn).splitlines()
    else:
        parsed = ParsedSuite(name, SuiteSettings(wording="Read on.", takes_any_text=True))
        suite = parsed.build(parsed.answers)
        progress.warn(*suite.warnings)
        given = [item.about.text for item in suite.items]
    # A final space would be a token of its own.
    found = list(
        dict.fromkeys(filter(None, (t.strip()[:_MOST_CHARACTERS].rstrip() for t in given)))
    )
    if len(found) < _LEAST_TEXTS:
        raise InputError(
            f"{name} holds {len(found) or 'no'} different texts, and an interval needs "
            f"{_LEAST_TEXTS}. Give one a line."
        )
    return random.Random(seed).sample(found, min(len(found), _MOST_TEXTS))
