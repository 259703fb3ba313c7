"""Foreign JSON becomes typed values here. Rows are recognised by shape, never by route."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import nan
from typing import Any

from jevify.core.display import shorten
from jevify.core.errors import VerificationError
from jevify.core.rows import FRAGMENT, NAMELESS, Position, Token

_ORIGIN = ("model", "provider", "system_fingerprint")
_PIECES = str.maketrans({"Ġ": " ", "▁": " ", "Ċ": "\n", "ĉ": "\t"})
_ID_ONLY = re.compile(r"<?token_id:(\d+)>?")
_BYTES = re.compile(r"(bytes:)?( ?)(\\x[0-9a-f]{2})+|<0x[89A-F][0-9A-F]>")


@dataclass(frozen=True)
class Reply:
    text: str
    reasoning: str
    has_reasoned: bool  # some servers hide the reasoning, and only count its tokens
    finish_reason: str | None
    positions: tuple[Position, ...]  # of the reply, after those of the prompt if it is echoed
    prompt_rows: list[Any]  # read them with `prompt_position`
    origin: dict[str, str]  # its model, provider and system_fingerprint, where it names them
    prompt_tokens: int | None
    completion_tokens: int | None
    cached_tokens: int | None


def parse_reply(body: Any) -> Reply:
    with known_shape(body):
        if len(body["choices"]) != 1:
            raise VerificationError(
                f"One choice was asked for and {len(body['choices'])} came back. "
                "Remove `n` from endpoint.extra_body, or check the server."
            )
        choice, usage = body["choices"][0], body.get("usage") or {}
        message = choice.get("message") or {}
        holders = (choice, body, body.get("nvext") or {})
        rows: Any = next(
            (part["prompt_logprobs"] for part in holders if part.get("prompt_logprobs")), []
        )
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        reasoning = _text(message.get("reasoning_content") or message.get("reasoning"))
        hidden = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
        return Reply(
            text=_text(message.get("content") or choice.get("text") or message.get("refusal")),
            reasoning=reasoning,
            has_reasoned=bool(hidden or reasoning.strip()),
            finish_reason=_text(choice.get("finish_reason")) or None,
            positions=_positions(choice.get("logprobs")),
            prompt_rows=list(rows),
            origin={name: _text(body[name]) for name in _ORIGIN if body.get(name)},
            prompt_tokens=_count(usage.get("prompt_tokens")) or None,
            completion_tokens=_count(usage.get("completion_tokens")),
            cached_tokens=_count(cached),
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
            f"The reply has a shape that jevify does not know ({shorten(seen, 160)}). "
            "Check that the URL is that of an OpenAI-style server."
        ) from None


def _positions(logprobs: Any) -> tuple[Position, ...]:
    if not logprobs:
        return ()
    with known_shape(logprobs):
        if "tokens" not in logprobs:
            return tuple(
                Position(_entry(entry), tuple(map(_entry, entry.get("top_logprobs") or ())))
                for entry in logprobs["content"] or ()
            )
        texts = logprobs["tokens"] or ()
        tops = logprobs.get("top_logprobs") or [None] * len(texts)
        return tuple(
            Position(
                _token(text, value), tuple(_token(*pair) for pair in (top or {}).items()), True
            )
            for text, value, top in zip(texts, logprobs["token_logprobs"] or (), tops, strict=True)
        )


def parse_generated(body: Any) -> Reply:
    """SGLang's /generate, whose entries are [logprob, id, text]."""
    with known_shape(body):
        return _generated(body)


def _generated(body: Any) -> Reply:
    meta = body["meta_info"]
    own, named = meta.get("output_token_logprobs"), meta.get("output_token_ids_logprobs")

    def triple(entry: Any) -> Token:
        return _token(entry[2], entry[0], int(entry[1]))

    first = (Position(triple(own[0]), tuple(map(triple, named[0]))),) if own and named else ()
    return Reply(
        text=_text(body.get("text")),
        reasoning="",
        has_reasoned=False,
        finish_reason=None,
        positions=first,
        prompt_rows=[],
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
