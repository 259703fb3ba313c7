"""How coarse a server's numbers are. In 16 bits, they lie on a grid of a power of two."""

from collections.abc import Iterable, Sequence

from jevify.core.rows import Row, checked
from jevify.probing.behaviour import one_request
from jevify.probing.trial import Trial
from jevify.reading.canaries import QUESTIONS
from jevify.recipe.record import Proof, RungName

COARSEST = 0.25  # bfloat16's step, for a logit from 32 to 64
_STEPS = [COARSEST / 2**halvings for halvings in range(6)]
_LEAST_VALUES = 4  # fewer may lie on a grid by chance
_EXACT = 2e-5


async def with_measured_rounding(trial: Trial, name: RungName, proof: Proof) -> Proof:
    """The trial allowed for the coarsest rounding. Its rows must stand with the one they show."""
    rung, rows = trial.source.rung(name, proof), []
    for text, _ in QUESTIONS.values():
        rows.append(await one_request(rung, trial.prompt(proof.mode, text)))
        step = max(_step(_likeliest(row)) for row in rows)
        if not step:
            break
    for row in rows:
        checked(row.tokens, step)
    return proof.but(rounding=step)


def step_of_logits(rows: Iterable[Row]) -> float:
    """Logits show in the differences, even where the softmax is taken in 32 bits."""
    values = map(_likeliest, rows)
    return max((_step([own[0] - value for value in own[1:]]) for own in values), default=0.0)


def _likeliest(row: Row) -> list[float]:
    # Further down, logits are smaller and their grid is finer.
    return [] if row.samples else [token.logprob for token in row.tokens[: 2 * _LEAST_VALUES + 1]]


def _step(values: Sequence[float]) -> float:
    if len(values) < _LEAST_VALUES or len(set(values)) < 2:
        return 0.0
    fits = (s for s in _STEPS if all(abs(v - round(v / s) * s) <= _EXACT for v in values))
    return next(fits, 0.0)
