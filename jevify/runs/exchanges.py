"""`requests.ndjson`: what was sent for each item, and the top tokens that came back.

A request is kept as pieces of its JSON. What the item's result holds already is named by a number,
and a paragraph that requests share, such as an example, is written once and named by its key.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from jevify.core import keys
from jevify.core.display import printable_json
from jevify.runs.journal import Journal
from jevify.runs.results import Result

# Not .jsonl, by which programs find a folder's one file of answers.
REQUESTS_FILE = "requests.ndjson"

_SHORTEST_PIECE = 24
_SHORTEST_OPTION = 100  # Shorter ones stay in their list, which other items may share.
_MOST_KEYS_REMEMBERED = 100_000
_PARAGRAPH_STARTS = re.compile(r'(?<=\\n\\n)|(?<="content":")|(?=\{"role")')

_Piece = str | int | tuple[str]  # a text, one of the result's own texts, or a shared text's key


@dataclass(frozen=True, slots=True)
class Exchange:
    """The first request for an item, with no key and with its pictures named."""

    request: dict[str, Any]
    top_tokens: tuple[tuple[str, float], ...] = ()

    @property
    def prompt(self) -> str:
        """As a person reads it. Where the request is not a prompt, it is all of its JSON."""
        body = self.request.get("body") or {}
        if isinstance(text := self.request.get("prompt") or body.get("prompt"), str):
            return text
        if "messages" in body:
            return "\n".join(f"[{one['role']}]\n{_text_of(one)}" for one in body["messages"])
        return json.dumps(body, ensure_ascii=False, indent=2)


@dataclass(frozen=True)
class _Line:
    version: Literal[1]
    id: str
    digest: str  # of the whole request, which shows that the pieces still make it
    pieces: list[_Piece]
    texts: dict[str, str]  # the shared ones that no earlier line is known to hold
    top_tokens: tuple[tuple[str, float], ...]


_READER = TypeAdapter(_Line)


class ExchangeLog:
    """The writer of one run's file."""

    def __init__(self, folder: Path) -> None:
        self._journal = _journal_in(folder)
        self._written: set[str] = set()
        for line in filter(None, self._journal.recover()):
            self._remember(line.texts)

    def append(self, exchanges: Iterable[tuple[Result, Exchange]]) -> None:
        self._journal.append(self._line(result, exchange) for result, exchange in exchanges)

    def _line(self, result: Result, exchange: Exchange) -> _Line:
        whole, texts = _as_json(exchange.request), {}
        pieces: list[_Piece] = []
        for piece in _split(whole, _own_texts(result)):
            if isinstance(piece, int) or len(piece) < _SHORTEST_PIECE:
                pieces.append(piece)
                continue
            pieces.append((key := keys.of_sent_text(piece),))
            if key not in self._written:
                texts[key] = piece
        self._remember(texts)
        return _Line(1, result.id, keys.of_sent_text(whole), pieces, texts, exchange.top_tokens)

    def _remember(self, written: Iterable[str]) -> None:
        if len(self._written) > _MOST_KEYS_REMEMBERED:
            self._written.clear()
        self._written.update(written)


def read_exchanges(folders: Sequence[Path], results: Iterable[Result]) -> dict[str, Exchange]:
    """By id, for those of `results` whose request is kept and can be put together exactly."""
    wanted, found = {result.id: result for result in results}, {}
    for journal in map(_journal_in, folders if wanted else ()):
        lines = {line.id: line for line, _ in journal.read() if line and line.id in wanted}
        texts = _shared_texts(journal, lines.values())
        for id, line in lines.items():
            known: dict[object, str] = dict(enumerate(_own_texts(wanted[id])))
            whole = "".join(
                piece if isinstance(piece, str) else known.get(piece) or texts.get(piece, "")
                for piece in line.pieces
            )
            if keys.of_sent_text(whole) == line.digest:
                found[id] = Exchange(json.loads(whole), line.top_tokens)
    return found


def _shared_texts(journal: Journal[_Line | None], lines: Collection[_Line]) -> dict[object, str]:
    found: dict[object, str] = {(key,): text for one in lines for key, text in one.texts.items()}
    missing = {piece for one in lines for piece in one.pieces if isinstance(piece, tuple)}
    missing -= found.keys()
    for line, _ in journal.read():
        if not missing:
            break
        for key, text in line.texts.items() if line else ():
            if (key,) in missing:
                found[(key,)] = text
                missing.remove((key,))
    return found


def _own_texts(result: Result) -> list[str]:
    """As they stand in JSON. Their order is a part of the format."""
    options = (option for option in result.options if len(option) >= _SHORTEST_OPTION)
    texts = (result.state, result.question, *result.state_values.values(), *options)
    return [_as_json(text.strip())[1:-1] for text in texts]


def _split(whole: str, own: Sequence[str]) -> Iterator[str | int]:
    pieces: list[str | int] = [whole]
    for at in sorted(range(len(own)), key=lambda at: -len(own[at])):
        if len(own[at]) >= _SHORTEST_PIECE:
            pieces = [part for piece in pieces for part in _around(piece, own[at], at)]
    for piece in pieces:
        if isinstance(piece, int):
            yield piece
        else:
            yield from filter(None, _PARAGRAPH_STARTS.split(piece))


def _around(piece: str | int, text: str, number: int) -> Iterator[str | int]:
    if isinstance(piece, int):
        yield piece
        return
    first, *others = piece.split(text)
    yield first
    for other in others:
        yield from (number, other)


def _text_of(message: dict[str, Any]) -> str:
    if not isinstance(parts := message.get("content"), list):
        return "".join([*(f"{name}\n" for name in message.get("images", ())), parts or ""])
    return "".join(
        part["text"] if "text" in part else f"{part.get('image_url', {}).get('url', part)}\n"
        for part in parts
    )


def _as_json(value: Any) -> str:
    return printable_json(json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str))


def _journal_in(folder: Path) -> Journal[_Line | None]:
    def encode(line: _Line | None) -> bytes:
        return _as_json(vars(line)).encode() + b"\n"

    def decode(line: bytes) -> _Line | None:
        """A damaged line costs one item its explanation, and must not stop a run."""
        try:
            return _READER.validate_json(line)
        except ValueError:
            return None

    return Journal(folder / REQUESTS_FILE, encode, decode)
