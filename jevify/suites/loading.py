"""Files in, one suite out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from jevify.core.errors import InputError
from jevify.core.questions import Question, as_text
from jevify.suites.classes import class_options, lookalike_warnings
from jevify.suites.drafted_file import DraftedFile
from jevify.suites.drafts import Draft
from jevify.suites.items import Item, Suite
from jevify.suites.records import Source, located, quoted
from jevify.suites.settings import Settings
from jevify.suites.template import Template

WARNINGS_OF_A_KIND = 20


def load_suite(
    paths: Sequence[Path],
    *,
    question: str | None = None,
    template: str | None = None,
    columns: Mapping[str, str] | None = None,
    group: str | None = None,
    options: Sequence[str] = (),
) -> Suite:
    """Read files, or folders of images, as one suite. Any fault in them is an InputError."""
    settings = Settings(
        question=None if question is None else as_text(question),
        template=None if template is None else Template(as_text(template)),
        columns={**(columns or {}), **({} if group is None else {"group": group})},
        options=options,
    )
    _check_paths(paths)
    files = [DraftedFile.read(path, settings) for path in paths]
    # From all files together, so that one which lacks a class still offers it.
    with located(", ".join(map(str, paths))):
        classes = class_options((a for file in files for a in file.class_answers()), options)
    layouts = tuple(file.settle(classes) for file in files)
    builder = _ItemBuilder()
    file_names = Counter(path.name for path in paths)
    for path, file in zip(paths, files, strict=True):
        is_clear = path.name and file_names[path.name] == 1
        builder.add(file.drafts, file.source, path.name if is_clear else str(path))
    warnings = [warning for file in files for warning in file.source.warnings]
    warnings += lookalike_warnings(classes) + builder.warnings()
    return Suite(tuple(builder.items), tuple(warnings), layouts)


def _check_paths(paths: Sequence[Path]) -> None:
    if not paths:
        raise InputError("No suite was named. Give at least one file.")
    for path, count in Counter(path.absolute() for path in paths).items():
        if count > 1:
            raise InputError(f"{path} is named {count} times. Name it once.")


class _ItemBuilder:
    """Turns drafts into items with unique ids, noting what is odd in them."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self._rows = 0
        self._uses_of_id: dict[str, int] = {}
        self._oddities: Counter[str] = Counter()
        self._warnings: list[str] = []
        self._shared_question = lru_cache(maxsize=1024)(Question)

    def add(self, drafts: list[Draft], source: Source, file: str) -> None:
        """Empties `drafts`, so that they and the items are never both held."""
        drafts.reverse()
        while drafts:
            draft = drafts.pop()
            self._rows += draft.starts_row
            self.items.append(self._item(draft, source.where(draft.line), file))

    def warnings(self) -> list[str]:
        return self._warnings + [
            f"{count - WARNINGS_OF_A_KIND} more items have {kind}."
            for kind, count in self._oddities.items()
            if count > WARNINGS_OF_A_KIND
        ]

    def _item(self, draft: Draft, where: str, file: str) -> Item:
        with located(where):
            question = self._shared_question(draft.type, draft.instructions, draft.options)
        # Counting through the suite keeps ids, and so the digest, free of file names.
        wanted = (draft.id or str(self._rows)) + (f"/{draft.part}" if draft.part else "")
        id = self._unique(wanted)
        if id != wanted:
            self._note(where, id, "a repeated id", "It was renamed.")
        if len(set(question.options)) < len(question.options):
            self._note(where, id, "two options with the same text", "Both are kept.")
        if any(not (o.name.strip() or o.description) for o in question.options):
            self._note(where, id, "an empty option", "It is kept.")
        if not (draft.instructions.strip() or draft.state.strip() or draft.images):
            self._note(where, id, "an empty question", "It is kept.")
        return Item(id, question, draft.gold, draft.state, draft.images, file, draft.group)

    def _unique(self, wanted: str) -> str:
        id = wanted
        while id in self._uses_of_id:
            self._uses_of_id[wanted] += 1
            id = f"{wanted}#{self._uses_of_id[wanted]}"
        self._uses_of_id[id] = 1
        return id

    def _note(self, where: str, id: str, kind: str, outcome: str) -> None:
        self._oddities[kind] += 1
        if self._oddities[kind] <= WARNINGS_OF_A_KIND:
            self._warnings.append(f"{where}: item {quoted(id)} has {kind}. {outcome}")
