"""Foreign JSON becomes typed values here. Rows are recognised by shape, never by route."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import nan
from typing import Any

from jevify.core.display import shorten
from jevify.core.errors import VerificationError
from jevify.core.rows import FRAGMENT, NAMELESS, Position, Token

_ORIGIN = ("model", "provider", "system_fingerprint")
_PIECES = str.maketrans({"Ġ": " ", "▁": " ", "Ċ": "\n", "ĉ": "\t"})
_ID_ONLY = re.compile(r"<?token_id:(\d+)>?")
_BYTES = re.compile(r"(bytes:)?( ?)(\\x[0-9a-f]{2})+|<0x[89A-F][0-9A-F]>")


@dataclass(frozen=True, kw_only=True)
class Reply:
    """A server's reply, whatever its shape, as typed values."""

    text: str = ""
    reasoning: str = ""
    has_reasoned: bool = False  # some servers hide the reasoning, and only count its tokens
    finish_reason: str | None = None
    positions: tuple[Position, ...] = ()  # of the reply, after those of the prompt if it is echoed
    prompt_rows: Sequence[Any] = ()  # read them with `prompt_position`
    decided: Any = None  # a decision route's answers; read them with its form
    origin: dict[str, str]  # its model, provider and system_fingerprint, where it names them
    prompt_tokens: int | None
    completion_tokens: int | None
    cached_tokens: int | None
    id: str = ""
    is_of_a_summary: bool = False  # the server says that it put one in place of earlier turns
    others: tuple["Reply", ...] = ()  # where several choices were asked for

    @property
    def choices(self) -> tuple["Reply", ...]:
        return self, *self.others


def parse_reply(body: Any) -> Reply:
    with known_shape(body):
        first, *others = (_choice(body, choice) for choice in body["choices"])
        return replace(first, others=tuple(others)) if others else first


def parse_response(body: Any) -> Reply:
    """The Responses API, whose reasoning and messages are items of one list."""
    with known_shape(body):
        parts = [
            (item["type"], part) for item in body["output"] for part in item.get("content") or ()
        ]
        said = [part for kind, part in parts if kind == "message"]
        rows = [row for part in said for row in part.get("logprobs") or ()]
        reasoning = _text([part for kind, part in parts if kind == "reasoning"])
        return Reply(
            text=_text(said),
            reasoning=reasoning,
            has_reasoned=bool(reasoning.strip() or _detail(body, "reasoning_tokens")),
            finish_reason="stop" if body.get("status") == "completed" else body.get("status"),
            positions=_positions({"content": rows}),
            **costs_of(body),
        )


def costs_of(body: Any) -> dict[str, Any]:
    """What every reply says of itself, under the older names or the newer."""
    usage = body.get("usage") or {}
    return {
        "origin": {name: _text(body[name]) for name in _ORIGIN if body.get(name)},
        "prompt_tokens": _count(usage.get("prompt_tokens", usage.get("input_tokens"))) or None,
        "completion_tokens": _count(usage.get("completion_tokens", usage.get("output_tokens"))),
        "cached_tokens": _detail(body, "cached_tokens"),
        "id": str(body.get("id") or ""),
        "is_of_a_summary": any(
            isinstance(part, dict) and part.get("compaction")
            for part in (body, body.get("tensorfold"))
        ),
    }


def _detail(body: Any, name: str) -> int | None:
    parts = (part for key, part in (body.get("usage") or {}).items() if key.endswith("_details"))
    return next((_count(part[name]) for part in parts if part and name in part), None)


def _choice(body: Any, choice: Any) -> Reply:
    message = choice.get("message") or {}
    holders = (choice, body, body.get("nvext") or {})
    reasoning = _text(message.get("reasoning_content") or message.get("reasoning"))
    # Together keeps an echoed prompt's rows apart from the reply's.
    echoed = body["prompt"] if isinstance(body.get("prompt"), list) else []
    return Reply(
        text=_text(message.get("content") or choice.get("text") or message.get("refusal")),
        reasoning=reasoning,
        has_reasoned=bool(reasoning.strip() or _detail(body, "reasoning_tokens")),
        finish_reason=_text(choice.get("finish_reason")) or None,
        positions=tuple(
            position
            for part in (*echoed, choice)
            for position in _positions(part.get("logprobs"), part.get("top_logprobs"))
        ),
        prompt_rows=list(
            next((p["prompt_logprobs"] for p in holders if p.get("prompt_logprobs")), ())
        ),
        **costs_of(body),
    )


def prompt_position(row: Any, *, with_rivals: bool) -> Position:
    """One prompt row. Its first key is the token that stands in the prompt."""
    if row is None:
        return Position(Token("", nan))
    with known_shape(row):
        tokens = (_token(e.get("decoded_token"), e["logprob"], int(id_)) for id_, e in row.items())
        own = next(tokens, None) or Token("", nan)
        return Position(own, tuple(tokens) if with_rivals else ())


def parse_token_lists(body: Any) -> list[tuple[int, str]]:
    """A tokenizer route's ids, each with its text if that was given."""
    with known_shape(body):
        ids = body["tokens"]
        texts = body.get("token_strs") or [None] * len(ids)
        return [(int(id_), _token(text, 0).text) for id_, text in zip(ids, texts, strict=True)]


def parse_model_names(body: Any) -> list[str]:
    with known_shape(body):
        return [_text(model["id"]) for model in (body if isinstance(body, list) else body["data"])]


def parse_template_texts(body: Any) -> list[str]:
    """What llama-server's /props shows of the model's own tokens."""
    with known_shape(body):
        # Only the template's strings: outside them, brackets are Jinja's.
        strings = re.findall(r"'[^'\n]*'|\"[^\"\n]*\"", _text(body.get("chat_template")))
        return [_text(body.get("bos_token")), _text(body.get("eos_token")), *strings]


@contextmanager
def known_shape(data: Any) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        seen = f"keys {', '.join(data)}" if isinstance(data, dict) else f"a {type(data).__name__}"
        raise VerificationError(
            f"The reply has a shape that jevify does not know ({shorten(seen, 160)})",
            "Check that the URL is that of an OpenAI-style server.",
        ) from None


def _positions(logprobs: Any, tops_beside: Any = None) -> tuple[Position, ...]:
    if not logprobs:
        return ()
    with known_shape(logprobs):
        if "tokens" not in logprobs:
            return tuple(
                Position(_entry(entry), tuple(map(_entry, entry.get("top_logprobs") or ())))
                for entry in logprobs["content"] or ()
            )
        texts = logprobs["tokens"] or ()
        tops = logprobs.get("top_logprobs") or tops_beside or [None] * len(texts)
        tops = [tops] if isinstance(tops, dict) else tops
        return tuple(
            Position(
                _token(text, value), tuple(_token(*pair) for pair in (top or {}).items()), True
            )
            for text, value, top in zip(texts, logprobs["token_logprobs"] or (), tops, strict=True)
        )


def parse_generated(body: Any, side: str = "output") -> Reply:
    """SGLang's /generate: the rows of the reply or of the prompt, as [logprob, id, text]."""

    def triple(entry: Any) -> Token:
        return _token(entry[2], entry[0], int(entry[1]))

    with known_shape(body):
        meta = body["meta_info"]
        lists = meta.get(f"{side}_token_ids_logprobs") or meta.get(f"{side}_top_logprobs") or ()
        pairs = zip(meta.get(f"{side}_token_logprobs") or (), lists, strict=False)
        return Reply(
            text=_text(body.get("text")),
            positions=tuple(
                Position(triple(own), tuple(map(triple, top or ()))) for own, top in pairs
            ),
            origin={},
            prompt_tokens=_count(meta.get("prompt_tokens")),
            completion_tokens=_count(meta.get("completion_tokens")),
            cached_tokens=_count(meta.get("cached_tokens")),
        )


def _entry(entry: Any) -> Token:
    text, raw = entry.get("token"), entry.get("bytes")
    if raw and raw[-1] > 127 and text is not None and len(text.encode()) < len(raw):
        # llama-server shows a token only up to its last whole character.
        text += FRAGMENT
    return _token(text, entry["logprob"], _count(entry.get("id")))


def _token(text: str | None, logprob: Any, id_: int | None = None) -> Token:
    if text is None:
        text = NAMELESS
    elif not text.isascii():
        text = text.translate(_PIECES)
    elif len(text) > 3:
        if match := _ID_ONLY.fullmatch(text):
            text, id_ = NAMELESS, int(match[1])
        elif match := _BYTES.fullmatch(text):
            text = (match[2] or "") + FRAGMENT
    return Token(text, nan if logprob is None else float(logprob), id_)


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "".join(part.get("text") or "" for part in value)
    return "" if value is None else str(value)


def _count(value: Any) -> int | None:
    return value if type(value) is int and value >= 0 else None
