"""Finding the answer among a prompt's tokens: by counting from the end, never by searching."""

import re
from collections.abc import Sequence

from jevify.errors import BoundaryError, DriftError, VerificationError
from jevify.prompting.prompt import Prompt
from jevify.recipe.record import Frame
from jevify.rows import Token

_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_NOT_VISIBLE = re.compile(r"[^!-~]+")
_NOT_LETTERS = re.compile(r"<[^<>\s]{1,40}>|[^A-Za-z0-9]")
# Some templates state today's date.
_DATES = re.compile(
    r"\d+|\b(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*"
)


def measure_frame(
    prompt: Prompt, answers: tuple[str, str], first: Sequence[Token], second: Sequence[Token]
) -> Frame:
    """Compare the tokens of two prompts that differ only in their one-token answers."""
    places = differing(first, second) if len(first) == len(second) else []
    held = [(first[at].text.strip(), second[at].text.strip()) for at in places]
    if held != [answers]:
        raise VerificationError(
            f"Two prompts that differ in a one-token answer have {len(first)} and {len(second)} "
            f"rows and differ at {len(places)}, so the answer's row cannot be told."
        )
    at = places[0]
    before = _joined(first[:at])
    opening, found, bridge = before.rpartition(prompt.text[-40:])
    if not found:
        raise VerificationError("The prompt rows do not spell the question that was sent.")
    opening = (opening + found).removesuffix(prompt.text)
    return Frame(
        opening=opening if len(opening) <= len(before) - len(prompt.text) else "",
        bridge=bridge.rstrip().removesuffix(prompt.prefill) if prompt.prefill else bridge,
        gap="" if prompt.prefill else first[at].text.removesuffix(answers[0]),
        tail=[token.text for token in first[at + 1 :]],
        tail_ids=[token.id for token in first[at + 1 :]],
    )


def differing(first: Sequence[Token], second: Sequence[Token]) -> list[int]:
    """Where two runs of tokens differ. Values are not compared: every later one changes."""
    pairs = enumerate(zip(first, second, strict=True))
    return [at for at, (one, other) in pairs if (one.text, one.id) != (other.text, other.id)]


def find_answer(tokens: Sequence[Token], prompt: Prompt, answer: str, frame: Frame) -> range:
    """The rows that hold `answer`, once all that surrounds them is as the probe saw it."""
    end = len(tokens) - len(frame.tail)
    behind = tokens[max(end, 0) :]
    if [t.text for t in behind] != frame.tail or [t.id for t in behind] != frame.tail_ids:
        raise DriftError(f"The prompt ends in {[t.text for t in behind]}, not in {frame.tail}")
    start = _start_of(tokens, end, answer)
    before = _joined(tokens[:start])
    check_bridge(before, prompt, frame)
    _check_whole(before, prompt, frame)
    return range(start, end)


def check_bridge(before: str, prompt: Prompt, frame: Frame) -> None:
    expected = frame.bridge + prompt.prefill
    if not _NOT_VISIBLE.sub("", before[-2000:]).endswith(_NOT_VISIBLE.sub("", expected)[-500:]):
        raise DriftError(f"The answer follows {before[-len(expected) :]!r}, not {expected!r}")


def _start_of(tokens: Sequence[Token], end: int, answer: str) -> int:
    at, seen = end, ""
    # A character outside ASCII may come in fragments that no longer spell it.
    wanted = _NOT_ASCII.sub("", answer)
    while at > 1 and len(seen) < len(wanted):
        at -= 1
        seen = _NOT_ASCII.sub("", tokens[at].text) + seen
    if not answer.lstrip()[:1].isascii():
        spaced = answer[0].isascii()
        while at > 1 and not (tokens[at - 1].text if spaced else _ascii(tokens[at - 1])):
            at -= 1
    if seen == wanted and at < end:
        return at
    if seen.endswith(wanted) and at < end:
        raise BoundaryError(
            f"The token {tokens[at].text!r} spans the prompt and the answer {answer[:40]!r}, so "
            "the answer has no row of its own. End the prompt or the prefill differently."
        )
    raise DriftError(f"The answer's rows hold {seen[-40:]!r}, not the appended {answer[-40:]!r}")


def _check_whole(before: str, prompt: Prompt, frame: Frame) -> None:
    # The first row has no token, so the first word may be missing.
    sent = _letters(re.sub(r"^\s*\S{1,32}", "", prompt.text))
    seen = _letters(before)
    remaining = iter(seen)
    if sent not in seen and not all(letter in remaining for letter in sent):
        raise VerificationError(
            "The prompt rows lack part of the text, so the server cut or changed the prompt. "
            "Shorten the state, or start the server with a longer context."
        )
    if frame.opening and not prompt.images:
        size = len(frame.opening) + 64
        expected = _letters(_DATES.sub("", frame.opening + prompt.text[:64].partition("\n")[0]))
        shared = len(_letters(_DATES.sub("", frame.opening))) + 8
        if not _letters(_DATES.sub("", before[: size + 2000])).startswith(expected[:shared]):
            raise DriftError(f"The prompt opens with {before[:size]!r}, not {frame.opening!r}")


def _ascii(token: Token) -> str:
    return _NOT_ASCII.sub("", token.text)


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text).lower()


def _joined(tokens: Sequence[Token]) -> str:
    return "".join(token.text for token in tokens)
