"""The toy model's distributions: a few intended tokens over a hashed background."""

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from jevify.fake.toy.tokenizer import FIRST_WORD, PIECES, token_of

_SIZE = len(PIECES)
_WORD_COUNT = _SIZE - FIRST_WORD
_ZIPF_TOTAL = math.fsum(place**-2 for place in range(1, _SIZE + 1))
_ZIPF = [place**-2 / _ZIPF_TOTAL for place in range(1, _SIZE + 1)]
_STRIDES = [stride for stride in range(7, 400) if math.gcd(stride, _WORD_COUNT) == 1]
_INVERSES = {stride: pow(stride, -1, _WORD_COUNT) for stride in _STRIDES}
_FILLERS = (
    "The It This Based Sure Well That There Sorry Let However We You In As If When What Here They"
    " Please My Our Both Okay For"
)
# Small enough to leave the truth alone, and it keeps every logprob finite.
_BACKGROUND = 1e-10
_CLEAR_LEAD = 1000
_FILLER_DECAY = 0.6


@dataclass(frozen=True)
class ToyRow:
    """`head`, and the remaining mass on a Zipf law whose order of words follows from `key`."""

    key: int
    head: dict[int, float] = field(default_factory=dict)
    rest: float = 1.0

    def logprob(self, token: int) -> float:
        return math.log(self.head.get(token, 0.0) + self.rest * _ZIPF[self._place(token)])

    def rank(self, token: int) -> int:
        own = self.logprob(token)
        ahead = {listed for listed in self.head if self.logprob(listed) > own}
        if token in self.head:
            return len(ahead) + 1
        place = self._place(token)
        return len(ahead) + place - sum(self._place(listed) < place for listed in ahead) + 1

    def top(self, count: int) -> list[tuple[int, float]]:
        if not self.head:
            places = range(min(count, _SIZE))
            return [(self._token_at(at), math.log(self.rest * _ZIPF[at])) for at in places]
        leaders = heapq.nlargest(count, self.head, key=self.head.__getitem__)
        # Mostly the head fills the list with tokens that the background cannot overtake.
        if len(leaders) < count or (leaders and self.head[leaders[-1]] < _CLEAR_LEAD * self.rest):
            leaders = [*{*self.head, *map(self._token_at, range(min(count, _SIZE)))}]
        ranked = sorted([(-self.logprob(token), token) for token in leaders])
        return [(token, -value) for value, token in ranked[:count]]

    def candidates(self) -> list[tuple[int, float]]:
        return self.top(len(self.head) + (0 if self.rest <= _BACKGROUND else 200))

    def _place(self, token: int) -> int:
        if token < FIRST_WORD:
            return _SIZE - 1 - token
        return ((token - FIRST_WORD) * _STRIDES[self.key % len(_STRIDES)] + self.key) % _WORD_COUNT

    def _token_at(self, place: int) -> int:
        if place >= _WORD_COUNT:
            return _SIZE - 1 - place
        inverse = _INVERSES[_STRIDES[self.key % len(_STRIDES)]]
        return FIRST_WORD + (place - self.key) * inverse % _WORD_COUNT


def intended_row(key: int, intended: dict[int, float], labels: Iterable[str] = ()) -> ToyRow:
    """The intended tokens, with what is left on fillers that begin none of the labels."""
    spare = max(0.0, 1 - math.fsum(intended.values()))
    head = {token: spare * share for token, share in _fillers(tuple(labels))}
    for token, probability in intended.items():
        head[token] = head.get(token, 0.0) + probability
    scale = (1 - _BACKGROUND) / math.fsum(head.values())
    return ToyRow(key, {token: p * scale for token, p in head.items() if p > 0}, _BACKGROUND)


@lru_cache(maxsize=256)
def _fillers(labels: tuple[str, ...]) -> list[tuple[int, float]]:
    folded = tuple(label.casefold() for label in labels)
    words = [
        word
        for word in _FILLERS.split()
        if not any(label.startswith(word.casefold()) for label in folded)
    ]
    total = sum(_FILLER_DECAY**place for place in range(len(words)))
    return [(token_of(word), _FILLER_DECAY**place / total) for place, word in enumerate(words)]
