"""The texts that an audit reads: its own, or a sample of the user's."""

import os
import random
from collections.abc import Sequence
from pathlib import Path

from jevify.core.display import counted
from jevify.core.documents import as_text
from jevify.core.errors import InputError
from jevify.core.files import read_text
from jevify.core.flags import flag
from jevify.core.progress import Progress
from jevify.jobs.auditing.prompts import TEXTS
from jevify.suites.loading import ParsedSuite
from jevify.suites.settings import SuiteSettings

_LEAST_TEXTS, _MOST_TEXTS = 6, 96
_MOST_CHARACTERS = 400

TextSource = str | os.PathLike[str] | Sequence[str] | None


def files_of(source: TextSource) -> list[Path]:
    return [Path(source)] if isinstance(source, str | os.PathLike) else []


def read_texts(source: TextSource, seed: int, progress: Progress) -> Sequence[str]:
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
            f"{name} holds {counted(len(found), 'different text') if found else 'no text'}, and an "
            f"audit needs at least {_LEAST_TEXTS}. Add more, each on its own line or row."
        )
    return random.Random(seed).sample(found, min(len(found), _MOST_TEXTS))
