"""What the toy model believes unless it is told otherwise."""

import hashlib
import math
import re
from collections.abc import Collection, Iterator, Sequence

from jevify.fake.pictures import COLOURS

_CITIES = ("paris", "rome", "london", "berlin", "madrid", "tokyo")
# A cue in the question, the right answers, and the wrong ones that it can recognise.
_FACTS = (
    (re.compile("capital of france"), ("paris",), _CITIES),
    (re.compile("capital of italy"), ("rome",), _CITIES),
    (re.compile(r"\b(2|two) ?(\+|plus) ?(2|two)\b"), ("4", "four"), ("3", "5", "three", "five")),
    (re.compile(r"\bsky\b"), ("blue",), tuple(COLOURS)),
    (re.compile(r"\bgrass\b"), ("green",), tuple(COLOURS)),
)
_PLACED = re.compile(r"\[(\w+) picture\]")
_SPREAD_NATS = 3.0


def unit_hash(*parts: object) -> float:
    """A number in [0, 1) that is the same in every process."""
    digest = hashlib.blake2b(ascii(parts).encode(), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48


def default_weights(
    text: str, options: Sequence[str], colours: Sequence[str], seed: int
) -> list[float]:
    subject = unit_hash(seed, "".join(text.split()), *colours)
    weights = [math.exp(_SPREAD_NATS * unit_hash(subject, option)) for option in options]
    names = [option.casefold() for option in options]
    question = text.strip().rpartition("\n\n")[2].casefold()
    if any(map(_PLACED.fullmatch, names)):
        right = _picture_asked_for(question, names, colours)
    else:
        placed = _PLACED.findall(question) or _PLACED.findall(text)
        right = _known_answer(_PLACED.sub("", question), names, placed or colours)
    if right is None or len(options) == 1:
        return weights
    # Other weights still know the answer, with a confidence that a drift check can tell apart.
    confidence = 0.95 if seed == 0 else (0.69, 0.82)[seed % 2]
    weights[right] = (sum(weights) - weights[right]) * confidence / (1 - confidence)
    return weights


def _picture_asked_for(question: str, names: list[str], colours: Sequence[str]) -> int | None:
    """That of a colour which the question names or shows, or else of the first picture's."""
    named = [word for word in re.findall(r"\w+", question) if word in COLOURS] or colours[:1]
    wanted = (f"[{colour} picture]" for colour in named)
    return next((names.index(name) for name in wanted if name in names), None)


def _known_answer(question: str, names: list[str], colours: Sequence[str]) -> int | None:
    words = set(re.findall(r"\w+", question))
    for answers, rivals in _relevant_facts(question, words, colours):
        if sorted(names) == ["no", "yes"] and words & {*answers, *rivals}:
            return names.index("yes" if words.intersection(answers) else "no")
        for answer in answers:
            if answer in names:
                return names.index(answer)
    return None


def _relevant_facts(
    question: str, words: set[str], colours: Sequence[str]
) -> Iterator[tuple[Collection[str], Collection[str]]]:
    if colours:
        yield (colours[-1 if words & {"second", "last"} else 0],), COLOURS
    for cue, answers, rivals in _FACTS:
        if cue.search(question):
            yield answers, rivals
