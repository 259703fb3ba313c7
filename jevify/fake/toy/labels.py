"""How an option's probability is spread over spellings, and a spelling's over its tokens."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from jevify.fake.toy.knowledge import unit_hash
from jevify.fake.toy.tokenizer import encode


def next_tokens(
    labels: tuple[str, ...],
    probabilities: Sequence[float],
    said: tuple[int, ...],
    space: str,
    end: int,
) -> dict[int, float]:
    """The next token of an answer that began with `said`; empty where no label begins so."""
    masses: dict[int, float] = defaultdict(float)
    for option, tokens, share in _spellings(labels, space):
        if tokens[: len(said)] == said:
            following = tokens[len(said)] if len(tokens) > len(said) else end
            masses[following] += probabilities[option] * share
    total = sum(masses.values())
    return {token: mass / total for token, mass in masses.items()} if total else {}


@lru_cache(maxsize=256)
def _spellings(labels: tuple[str, ...], space: str) -> list[tuple[int, tuple[int, ...], float]]:
    spellings: list[tuple[int, tuple[int, ...], float]] = []
    for option, label in enumerate(labels):
        other_case = label.capitalize() if label.islower() else label.lower()
        other_tokens = encode(space + other_case)
        share = 0.0
        is_word = len(label) > 1 and not label.isupper()
        if is_word and other_case not in labels and len(other_tokens) == 1:
            # The share differs by label, so a reader that misses a spelling gets a wrong number.
            share = 0.05 + 0.15 * unit_hash(label)
            spellings.append((option, other_tokens, share))
        spellings.append((option, encode(space + label), 1 - share))
    return spellings
