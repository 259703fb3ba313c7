"""Finding the answer among a prompt's tokens: by counting from the end, never by searching."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import islice

from jevify.core.content import parts_of
from jevify.core.errors import BoundaryError, CutPromptError, DriftError, VerificationError
from jevify.core.prompt import Prompt
from jevify.core.rows import FRAGMENT, Token, as_bytes
from jevify.recipe.record import Frame

_LONGEST_TOKEN = 128
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_UTF_8_CHARACTER = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}"
)
_NOT_VISIBLE = re.compile(r"[^!-~]+")
# Replies spell spaces with four of these, so as letters they never come back.
_NOT_LETTERS = re.compile(r"[\W_ĠĊĉ]")
_NOT_SPELT = re.compile(r"[\sĠĊĉ▁\u200b]")
_TAGS = re.compile(r"<[^<>\s]{1,40}>")
# Some templates state today's date.
DATES = re.compile(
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
            "Two prompts with different one-token answers must differ in exactly that token. These "
            f"({len(first)} and {len(second)} tokens) do not, so the answer's row cannot be found."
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


def with_characters(tokens: Sequence[Token], sent: str) -> list[Token]:
    """Where tokens spell a character that was sent as its bytes, the last of them gets it."""
    joined = _joined(tokens)
    characters = list(joined)
    raw = b"".join(as_bytes(one) or b"?" for one in joined)
    for found in _UTF_8_CHARACTER.finditer(raw):
        start, end = found.span()
        if (meant := found[0].decode(errors="replace")) in sent and joined[start:end] not in sent:
            characters[start:end] = [*[""] * (end - start - 1), meant]
    remaining = iter(characters)
    return [t._replace(text="".join(islice(remaining, len(t.text)))) for t in tokens]


def find_answer(
    tokens: Sequence[Token], prompt: Prompt, answer: str, frame: Frame, start: int | None = None
) -> range:
    """The rows that hold `answer`, once all that surrounds them is as the probe saw it."""
    end = len(tokens) - len(frame.tail)
    after = tokens[max(end, 0) :]
    if [t.text for t in after] != frame.tail or [t.id for t in after] != frame.tail_ids:
        raise DriftError(
            f"The prompt ends in {[t.text for t in after]}, but the probe saw {frame.tail}"
        )
    if start is None:
        start = _start_of(tokens, end, answer, prompt.prefill)
    elif not _is_within(_joined(tokens[start:end]).replace(FRAGMENT, ""), answer):
        raise DriftError(f"The answer's rows do not hold the appended {answer[-40:]!r}")
    before = _joined(tokens[:start])
    check_bridge(before, prompt, frame)
    _check_whole(before, prompt, frame)
    return range(start, end)


def unscored_start(tokens: Sequence[Token], text: str) -> str:
    """What precedes a plain text's rows. The first token has no row."""
    seen = _joined(tokens[1:])
    spelt, whole = (_NOT_ASCII.sub("", part) if FRAGMENT in seen else part for part in (seen, text))
    # A tokenizer may put a space of its own before the text.
    if f" {whole}".endswith(spelt) and len(whole) - len(spelt) <= _LONGEST_TOKEN:
        first = tokens[0].text
        is_own = not first.isascii() and (first == FRAGMENT or text.startswith(first))
        return first if is_own else text[: max(0, len(whole) - len(spelt))]
    raise CutPromptError("The prompt rows do not spell the text, so the server cut or changed it")


def check_bridge(before: str, prompt: Prompt, frame: Frame) -> None:
    expected = frame.bridge + prompt.prefill
    if not _NOT_VISIBLE.sub("", before[-2000:]).endswith(_NOT_VISIBLE.sub("", expected)[-500:]):
        raise DriftError(
            f"The answer follows {before[-len(expected) :]!r}, but the probe saw {expected!r}"
        )


def _start_of(tokens: Sequence[Token], end: int, answer: str, prefill: str) -> int:
    at, seen = end, ""
    while at > 1 and len(seen) < len(answer):
        at -= 1
        seen = tokens[at].text + seen
    starts_in_ascii = answer.lstrip()[:1].isascii()
    if FRAGMENT in seen and not answer.isascii():
        if not (answer[0].isascii() or prefill[-1:].isascii()):
            raise BoundaryError(answer, tokens[at].text)
        at, seen = _start_of_fragments(tokens, end, answer)
    if seen == answer:
        # vLLM gives a character's first fragments no text, and its last one the whole.
        while not starts_in_ascii and at > 1 and not tokens[at - 1].text:
            at -= 1
        return at
    if seen.endswith(answer):
        raise BoundaryError(answer, tokens[at].text)
    raise DriftError(f"The answer's rows hold {seen[-40:]!r}, not the appended {answer[-40:]!r}")


def _start_of_fragments(tokens: Sequence[Token], end: int, answer: str) -> tuple[int, str]:
    """Count back by the ASCII characters, which no tokenizer splits."""
    at, seen, wanted = end, "", _NOT_ASCII.sub("", answer)
    while at > 1 and (
        len(seen) < len(wanted) or not (answer[0].isascii() or _ascii(tokens[at - 1]))
    ):
        at -= 1
        seen = _ascii(tokens[at]) + seen
    held = _joined(tokens[at:end])
    fits = seen == wanted and _is_within(held.replace(FRAGMENT, ""), answer)
    return at, answer if fits and held else held


def is_spelt_out(tokens: Sequence[Token], prompt: Prompt, frame: Frame) -> bool:
    """Whether the tokens show every character that was sent, apart from whitespace.

    If not, the prompt may still be whole: a server need not spell its special tokens.
    """
    seen = _joined(tokens)
    texts = [
        part for turn in prompt.turns() for part in parts_of(turn.content) if isinstance(part, str)
    ]
    if texts and not frame.opening:
        # The first row has no token.
        texts[0] = re.sub(r"^\s*(\w{1,32}|\S)", "", texts[0])
    if FRAGMENT in seen:
        seen, *texts = (_NOT_ASCII.sub("", text) for text in (seen, *texts))
    seen, at = _NOT_SPELT.sub("", seen), 0
    for text in (_NOT_SPELT.sub("", text) for text in texts):
        if (at := seen.find(text, at)) < 0:
            return False
        at += len(text)
    return True


def _check_whole(before: str, prompt: Prompt, frame: Frame) -> None:
    # The first row has no token, so the first word may be missing.
    sent = re.sub(r"^\s*\S{1,32}", "", _TAGS.sub(" ", prompt.whole_text))
    if FRAGMENT in before:
        sent = _NOT_ASCII.sub("", sent)
    if not _is_within(_letters(sent), _letters(before)):
        raise CutPromptError(
            "The prompt rows lack part of the text, so the server cut or changed the prompt"
        )
    if frame.opening and not prompt.images:
        opening, text, seen = (
            _letters(_TAGS.sub("", DATES.sub("", _NOT_ASCII.sub(" ", part))))
            for part in (frame.opening, prompt.text, before)
        )
        # The text's first letters show that nothing has come between.
        first_letters = text[:8] if prompt.text.isascii() else ""
        if not seen.startswith(opening + first_letters):
            head = before[: len(frame.opening) + 40]
            raise DriftError(f"The prompt opens with {head!r}, but the probe saw {frame.opening!r}")


def _is_within(part: str, whole: str) -> bool:
    """Whether `whole` holds every character of `part`, in order."""
    remaining = iter(whole)
    return part in whole or all(character in remaining for character in part)


def _ascii(token: Token) -> str:
    return _NOT_ASCII.sub("", token.text)


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", unicodedata.normalize("NFKD", text)).casefold()


def _joined(tokens: Sequence[Token]) -> str:
    return "".join(token.text for token in tokens)
