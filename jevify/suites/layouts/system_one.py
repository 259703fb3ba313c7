"""System One requests: a state, several questions about it, and their gold answers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from jevify.core.display import listed, quoted
from jevify.core.documents import as_text
from jevify.core.errors import InputError
from jevify.core.questions import parse_question
from jevify.suites.answers import whole_number
from jevify.suites.parsed_rows import ParsedRow, shared_option
from jevify.tables.source import located

_GOLD_KEYS = ("gold", "x_gold", "answer", "expected", "label")


def split_request(
    request: ParsedRow, questions: Any, golds: Any, column: str
) -> Iterator[ParsedRow]:
    """A row for each question. Its gold is in `golds`, by id, or beside its criteria."""
    if not isinstance(questions, dict) or not questions:
        raise InputError("'questions' is missing or empty. Write a map of id to question.")
    if "data:image/" in request.state:
        raise InputError("the state holds an image. Move it to 'images', beside the state.")
    golds = _by_id(golds, list(questions), column)
    for place, (name, entry) in enumerate(questions.items()):
        with located(f"question {quoted(name)}"):
            row = replace(request, part=name, starts_row=place == 0)
            read_question(row, entry)
            key = next((key for key in _GOLD_KEYS if key in entry), column)
            gold = golds.get(name, entry.get(key))
            if isinstance(gold, dict):  # Shaped like an answer from the service.
                gold = gold.get(row.type, gold)
            row.answer = as_text(gold) or None
            if row.type == "noul" and "gold" in (column if name in golds else key):
                _refuse_number(row.answer or "")
        yield row


def read_question(row: ParsedRow, entry: Any) -> None:
    question = parse_question(entry, row.folders[-1])
    row.type, row.instructions = question.type, question.text
    row.options = tuple(shared_option(o.content, o.description, o.title) for o in question.options)


def _by_id(golds: Any, ids: list[str], column: str) -> dict[str, Any]:
    if golds is None:
        return {}
    if not isinstance(golds, dict):
        if len(ids) > 1:
            raise InputError(
                f"{quoted(column)} holds one answer, but there are {len(ids)} questions. Write a "
                "map of question id to answer."
            )
        return {ids[0]: golds}
    if strays := [name for name in golds if name not in ids]:
        raise InputError(
            f"{quoted(column)} has answers for {listed(strays)}, but the questions are "
            f"{listed(ids)}. Correct the id."
        )
    return golds


def _refuse_number(answer: str) -> None:
    if whole_number(answer) is not None:
        raise InputError(
            f"the gold {answer} is ambiguous: yes is option 0, but 1 means true. "
            "Write true or false."
        )
