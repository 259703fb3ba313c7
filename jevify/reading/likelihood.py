"""The logprob of plain text, with no template. A long one goes in windows."""

from collections.abc import Iterator, Sequence
from sys import maxsize

from jevify.core.errors import InputError, VerificationError
from jevify.core.flags import flag
from jevify.core.rows import FLOOR
from jevify.core.tasks import each
from jevify.rungs.protocol import ExactRung, Pieces, Scored

_WINDOWS_AT_ONCE = 4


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
        len(own) + len(before) <= size + 1 and _ids(other) == _ids(before)
        for other, own, _ in splits
    ):
        found = await rung.score_pieces(before, [own for _, own, _ in splits])
    else:
        found = [await _in_windows(rung, other, own, size) for other, own, _ in splits]
    if any(token.logprob <= FLOOR for one in found for token in one.tokens):
        raise VerificationError(
            "The server gave a token its floor, not its logprob", "Check its log."
        )
    return [
        one._replace(text=text, skipped=(one.skipped or skipped) if skipped or not before else "")
        for one, text, (before, _, skipped) in zip(found, texts, splits, strict=True)
    ]


def windows(first: int, total: int, size: int) -> Iterator[tuple[int, int, int]]:
    """Where each window's context begins, and where what it scores begins and ends.

    Each piece from `first` on is scored once. The model reads `size` pieces at a time, so a full
    window has one piece of context, and the last has as much as fits.
    """
    end = size + 1
    while first < total:
        end = min(end, total)
        yield max(0, end - size - 1), first, end
        first, end = end, end + size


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
            f"The text has no token that another precedes. Give more, or a {flag('context')}."
        )
    return before, own, skipped


async def _in_windows(rung: ExactRung, before: Pieces, own: Pieces, size: int) -> Scored:
    if len(before) > size:
        raise InputError(
            f"The context alone fills the window of {size}. Shorten it, or raise {flag('window')}."
        )
    pieces = [*before, *own]

    async def read(span: tuple[int, int, int]) -> Scored:
        return (await rung.score_pieces(pieces[span[0] : span[1]], [pieces[span[1] : span[2]]]))[0]

    parts = await each(read, list(windows(len(before), len(pieces), size)), _WINDOWS_AT_ONCE)
    verdicts = {part.is_greedy for part in parts}
    is_greedy = False if False in verdicts else None if None in verdicts else True
    return Scored("", [t for part in parts for t in part.tokens], is_greedy, parts[0].skipped)


def _ids(pieces: Pieces) -> list[tuple[str, int | None]]:
    return [(piece.text, piece.id) for piece in pieces]
