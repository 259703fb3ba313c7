"""The logprob of plain text, with no template. A long one goes in windows."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from sys import maxsize

from jevify.core.errors import InputError, VerificationError
from jevify.core.flags import flag
from jevify.core.rows import FLOOR, Token
from jevify.core.tasks import each
from jevify.rungs.protocol import ExactRung, Pieces, Scored

_WINDOWS_AT_ONCE = 4
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3000-\u9fff\uff00-\uffef\U00020000-\U0003ffff]"
)


async def read_texts(
    rung: ExactRung,
    context: str,
    texts: Sequence[str],
    window: int | None,
    start: str | None = None,
) -> list[Scored]:
    """Each text after the context. `start` stands before a text that nothing else precedes.

    Without a `window`, a text that does not fit the model fails.
    """
    # A final space belongs to what follows: left here, it becomes a token of its own.
    trimmed = context.rstrip()
    splits = [await _split(rung, trimmed, context[len(trimmed) :] + text, start) for text in texts]
    size = min(window, await rung.window()) if window else maxsize - 1
    before = splits[0][0]
    if all(
        sum(map(_length, (*before, *own))) <= size + 1 and _ids(other) == _ids(before)
        for other, own, _ in splits
    ):
        found = await rung.score_pieces(before, [own for _, own, _ in splits])
    else:
        found = [await _in_windows(rung, other, own, size) for other, own, _ in splits]
    if any(token.logprob <= FLOOR for one in found for token in one.tokens):
        raise VerificationError(
            f"The server gave a placeholder ({FLOOR:g} or less) in place of a token's logprob",
            "Check the server's log.",
        )
    return [
        one._replace(text=text, skipped=(one.skipped or skipped) if skipped or not before else "")
        for one, text, (before, _, skipped) in zip(found, texts, splits, strict=True)
    ]


def windows(first: int, lengths: Sequence[int], size: int) -> Iterator[tuple[int, int, int]]:
    """Where each window's context begins, and where what it scores begins and ends.

    Each piece from `first` on is scored once. The model reads pieces of `size` tokens at a time,
    so a full window has one piece of context, and the last has as much as fits.
    """
    offsets, start = [0, *accumulate(lengths)], 0
    while first < len(lengths):
        end = max(first + 1, bisect_right(offsets, offsets[start] + size + 1) - 1)
        yield min(start and first - 1, bisect_left(offsets, offsets[end] - size - 1)), first, end
        start, first = end - 1, end


def _length(piece: Token) -> int:
    """In tokens. Without a tokenizer, a word counts as one, as does each character of Chinese."""
    return 1 if piece.id is not None else max(1, len(_UNSPACED.findall(piece.text)))


def _fitted(pieces: Pieces, size: int) -> list[Token]:
    """Two pieces must fit in a window, so a longer run with no pause is cut between characters."""
    return [
        piece._replace(text=part)
        for piece in pieces
        for part in (piece.text if 2 * _length(piece) > size + 1 else [piece.text])
    ]


async def _split(
    rung: ExactRung, context: str, text: str, start: str | None
) -> tuple[Pieces, Pieces, str]:
    """The pieces before the text, those to score, and any text that is neither."""
    before, own = await rung.split(context, text)
    if start and not before:
        before = (await rung.split(start, ""))[0]
    skipped = ""
    if not before and own and own[0].id is not None:
        before, own, skipped = own[:1], own[1:], own[0].text
    if not own:
        raise InputError(
            "The text is too short to score, because its first token has no logprob. Give a longer "
            f"text, or a {flag('context')}."
        )
    return before, own, skipped


async def _in_windows(rung: ExactRung, before: Pieces, own: Pieces, size: int) -> Scored:
    before, own = _fitted(before, size), _fitted(own, size)
    if sum(map(_length, before)) > size:
        raise InputError(
            f"The context alone fills the window of {size}. Shorten it, or raise {flag('window')}."
        )
    pieces = [*before, *own]

    async def read(span: tuple[int, int, int]) -> Scored:
        return (await rung.score_pieces(pieces[span[0] : span[1]], [pieces[span[1] : span[2]]]))[0]

    spans = list(windows(len(before), list(map(_length, pieces)), size))
    parts = await each(read, spans, _WINDOWS_AT_ONCE)
    verdicts = {part.is_greedy for part in parts}
    is_greedy = False if False in verdicts else None if None in verdicts else True
    return Scored("", [t for part in parts for t in part.tokens], is_greedy, parts[0].skipped)


def _ids(pieces: Pieces) -> list[tuple[str, int | None]]:
    return [(piece.text, piece.id) for piece in pieces]
