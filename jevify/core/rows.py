"""A row: the model's distribution over tokens at one position, as far as it was shown."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from math import exp, isnan
from typing import Literal, NamedTuple

from jevify.core import reasoning
from jevify.core.errors import ThinkingError, VerificationError

FRAGMENT = "\ufffd"  # stands for a token that is only part of a character
NAMELESS = "\ufffd?"  # stands for a token whose text the server does not tell
MAX_MASS = 1.02
BOUND_THAT_MATTERS = 0.01
LOW_LABEL_MASS = 0.5
UNVERIFIED = (
    "The server's own decision API writes its own prompts, and jevify cannot verify its answers."
)

# At or below this, a value is a server's mark for "none" and no measurement.
FLOOR = -9000.0

# Byte-level BPE writes these bytes as the characters from U+0100 on.
_BPE_BYTES = dict(enumerate([*range(33), *range(127, 161), 173], 256))


class Token(NamedTuple):
    """One token of a row, with its logprob."""

    text: str
    logprob: float  # NaN where the server gave none
    id: int | None = None

    @property
    def probability(self) -> float:
        return exp(min(self.logprob, 0.0))


class Position(NamedTuple):
    """The token at one place in a prompt or reply, and the rivals that the server listed."""

    token: Token
    rivals: tuple[Token, ...] = ()
    keyed_by_text: bool = False


class Served(NamedTuple):
    """What a `jevify serve` says of the row that it verified, in the words of `Answer`."""

    rung: str
    labels: Literal["words", "letters", "own"]
    error_bound: float
    noise: float
    is_tuned: bool
    abstained: bool | None
    max_error: float | None
    flipped: bool | None
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Row:
    """The listed part of a model's distribution over tokens at one position."""

    tokens: tuple[Token, ...]  # likeliest first, each once
    ceiling: float  # the most that a spelling which is not listed can hold
    index: int | None = None  # how many tokens precede the row
    lossy: bool = False  # tokens that decode alike may have overwritten one another
    listed: int = 0  # how many entries the server gave, floors and repeats included
    samples: int = 0  # if the row was estimated by sampling
    cut: float = 0.0  # of such a row, the mass that the server's sampler may have cut off
    rounding: float = 0.0  # the step of its logprobs, where that is coarse
    is_normalised: bool = False  # over the labels, so that their mass is not known
    served: Served | None = None

    @property
    def leftover(self) -> float:
        # Values that overshoot 1 are off by that much, and may hide as much.
        mass = sum(token.probability for token in self.tokens)
        return max(mass - 1.0, 1.0 - mass * exp(-self.rounding))

    def describe(self, count: int = 5, without: Container[str] = ()) -> str:
        tokens = [token for token in self.tokens if token.text not in without][:count]
        return ", ".join(f"{t.text!r} {t.probability:.3g}" for t in tokens) or "nothing"

    def refuse_nameless(self) -> None:
        if self.ceiling and any(token.text == NAMELESS for token in self.tokens[:3]):
            raise VerificationError("The server lists the likeliest tokens without their text.")

    def refuse_thinking(self) -> None:
        if self.tokens and reasoning.OPENS.search(self.tokens[0].text):
            raise ThinkingError(f"the row holds {self.describe(3)}")


def top_row(position: Position, top_k: int, index: int | None, rounding: float = 0.0) -> Row:
    """The row at a position where the `top_k` likeliest tokens were asked for."""
    own = position.token
    rivals = [token for token in position.rivals if token.logprob > FLOOR]
    # The position's own token may be listed however unlikely it is, so it bounds nothing.
    others = [token.probability for token in rivals if not _same(token, own)]
    listed = list(position.rivals)
    if not any(_same(token, own) for token in listed):
        listed.append(own)
    lossy = position.keyed_by_text and len(position.rivals) < top_k
    tokens, ceiling = checked(listed, rounding), min(others, default=1.0)
    return Row(tokens, ceiling, index, lossy, len(position.rivals), rounding=rounding)


def most_mass(rounding: float) -> float:
    """What a row may add up to. Each value is rounded, and so is their common normaliser."""
    return MAX_MASS * exp(2 * rounding)


def as_bytes(text: str) -> bytes | None:
    """A token's bytes, if its text could be those in Latin-1 or in byte-level BPE's alphabet."""
    try:
        return text.translate(_BPE_BYTES).encode("latin-1")
    except UnicodeEncodeError:
        return None


def leads_each_row(positions: Iterable[Position]) -> bool | None:
    """Whether greedy decoding would write these tokens. None where the rows do not tell."""
    verdicts = set()
    for own, rivals, _ in positions:
        if any(rival.logprob > own.logprob + 1e-6 for rival in rivals):
            return False
        verdicts.add(bool(rivals) or own.probability > 0.5)
    return None if False in verdicts else True


def checked(tokens: Iterable[Token], rounding: float = 0.0) -> tuple[Token, ...]:
    """Each token once, likeliest first, if together they can be a distribution."""
    unique: dict[object, Token] = {}
    for token in tokens:
        check_value(token)
        if token.logprob > FLOOR:
            # Without ids, equal text with an equal value is one token listed twice.
            unique.setdefault(token[:2] if token.id is None else token.id, token)
    mass = sum(token.probability for token in unique.values())
    if mass > most_mass(rounding):
        raise VerificationError(
            f"The answer row adds up to {mass:.3g} and not to 1, so its values are not logprobs",
            "Check the server's logprob settings.",
        )
    return tuple(sorted(unique.values(), key=lambda token: -token.logprob))


def check_value(token: Token) -> None:
    if isnan(token.logprob):
        raise VerificationError(
            f"The server gave NaN or null as the logprob of {token.text!r}",
            "Check the server's log.",
        )
    if token.logprob > MAX_MASS - 1:
        raise VerificationError(
            f"The server gave {token.logprob:.3g} as the logprob of {token.text!r}, which is above "
            "0 and so may be a logit",
            "Check the server's logprob settings.",
        )


def _same(one: Token, other: Token) -> bool:
    if one.id is not None and other.id is not None:
        return one.id == other.id
    # A server's two copies of one token can differ by rounding or noise.
    return one.text == other.text and not abs(one.logprob - other.logprob) > 0.1
