"""The data behind the table of items, streamed as JSON for `items.js` to draw."""

import base64
import heapq
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from jevify.core.display import printable
from jevify.runs.exchanges import Exchange, read_exchanges
from jevify.runs.metrics import top_options
from jevify.runs.results import Result
from jevify.runs.run import Run

MAX_ITEMS = 20_000
MAX_EXPLAINED = 500
MAX_THUMBNAIL_BYTES = 24 * 2**20

_OUTCOMES = ("wrong", "tied", "failed", "right", "unlabelled")
_MAX_OPTIONS = 5
_MAX_TEXT = 1_000
_MAX_NAME = 200
_MAX_PROMPT = 6_000


def listed_items(run: Run) -> list[Result]:
    """The most confident mistakes first, and the least confident of the rest.

    Where there are too many, the outcomes share the room, so that mistakes cannot crowd out
    the failures.
    """
    groups: dict[str, list[Result]] = {outcome: [] for outcome in _OUTCOMES}
    for result in run.results:
        groups[_outcome(result)].append(result)
    room = MAX_ITEMS
    for done, outcome in enumerate(sorted(groups, key=lambda outcome: len(groups[outcome]))):
        select = heapq.nlargest if outcome in ("wrong", "tied") else heapq.nsmallest
        groups[outcome] = select(room // (len(groups) - done), groups[outcome], key=_confidence)
        room -= len(groups[outcome])
    return [result for group in groups.values() for result in group]


def items_json(run: Run) -> Iterator[str]:
    listed = listed_items(run)
    notes = []
    if len(listed) < len(run.results):
        notes.append(
            f"The table lists {len(listed):,} of {len(run.results):,} items: the most confident "
            "mistakes and the least confident of the rest. The metrics and results.jsonl cover "
            "every item."
        )
    mistakes = [one for one in listed if _outcome(one) in ("wrong", "tied", "failed")]
    exchanges = read_exchanges(run.folders, run.with_texts(mistakes[:MAX_EXPLAINED]))
    if exchanges and len(mistakes) > MAX_EXPLAINED:
        notes.append(
            f"Only the first {MAX_EXPLAINED} mistakes show their prompt here. For any other item, "
            "use `jevify explain`."
        )
    yield '{"items":['
    for index, result in enumerate(run.with_texts(listed)):
        row = _row(result) | _evidence(exchanges.get(result.id))
        yield ("," if index else "") + _dump(row) + "\n"
    yield '],"thumbnails":{'
    room = MAX_THUMBNAIL_BYTES
    for index, (name, data) in enumerate(_thumbnails(run, listed)):
        room -= len(data)
        if room < 0:
            notes.append("To keep this file small, items further down have no thumbnails.")
            break
        yield f'{"," if index else ""}{_dump(name)}:"{base64.b64encode(data).decode()}"\n'
    yield f'}},"notes":{_dump(notes)}}}'


def _outcome(result: Result) -> str:
    if result.error is not None:
        return "failed"
    return {None: "unlabelled", 0.0: "wrong", 1.0: "right"}.get(result.correct, "tied")


def _confidence(result: Result) -> float:
    return max(result.probabilities or (0.0,))


def _row(result: Result) -> dict[str, Any]:
    row = {
        "id": _clip(result.id, _MAX_NAME),
        "outcome": _outcome(result),
        "question": _clip(result.question, _MAX_TEXT),
        "state": _clip(result.state, _MAX_TEXT),
        "file": _clip(result.file, _MAX_NAME),
        "group": _clip(result.group or "", _MAX_NAME),
        "thumbnails": result.thumbnails,
        "gold": result.gold,
        "abstained": result.abstained or None,
        "flipped": result.flipped or None,
    }
    if result.error is not None:
        row["error"] = _clip(result.error, _MAX_TEXT)
    elif result.probabilities:
        row |= _answer(result, result.probabilities)
    return {name: value for name, value in row.items() if value not in (None, "", ())}


def _evidence(exchange: Exchange | None) -> dict[str, Any]:
    if exchange is None:
        return {}
    prompt, half = exchange.prompt, _MAX_PROMPT // 2
    if len(prompt) > _MAX_PROMPT:  # Its end holds the question, and so is kept too.
        prompt = f"{prompt[:half]}\n[…]\n{prompt[-half:]}"
    tokens = [(_clip(repr(text), _MAX_NAME), share) for text, share in exchange.top_tokens]
    return {"prompt": printable(prompt), "tokens": tokens}


def _answer(result: Result, probabilities: Sequence[float]) -> dict[str, Any]:
    count = len(probabilities)
    shown = sorted(range(count), key=probabilities.__getitem__, reverse=True)
    if count > _MAX_OPTIONS:
        shown = shown[: _MAX_OPTIONS - 2]
        if result.gold is not None and result.gold not in shown:
            shown.append(result.gold)
    return {
        "top": top_options(probabilities),
        "options": [
            (at, _clip(result.option_name(at), _MAX_NAME), round(probabilities[at], 4))
            for at in shown
        ],
        "more": count - len(shown) or None,
        "unseen": [at for at in shown if at in result.unseen] or None,
    }


def _thumbnails(run: Run, listed: Iterable[Result]) -> Iterator[tuple[str, bytes]]:
    for name in dict.fromkeys(name for result in listed for name in result.thumbnails):
        try:
            if path := run.thumbnail(name):
                with path.open("rb") as file:
                    yield name, file.read(MAX_THUMBNAIL_BYTES + 1)
        except OSError:
            continue  # The row says that its image is not in the report.


def _clip(text: str, limit: int) -> str:
    return printable(text if len(text) <= limit else text[: limit - 1] + "…")


def _dump(value: Any) -> str:
    # With no "<" in it, no text can end the script element that holds the data.
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
