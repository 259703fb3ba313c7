"""How the chosen route behaves: its noise, its prefix cache, the top k that it needs, and how
coarse its numbers are. In 16 bits, they lie on a grid of a power of two.
"""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

from jevify.core.errors import VerificationError
from jevify.core.prompt import Prompt
from jevify.core.rows import BOUND_THAT_MATTERS, Row, checked
from jevify.core.tasks import each
from jevify.probing.trial import LABELS, OTHER_LABELS, Trial, gap, long_state
from jevify.reading.canaries import QUESTIONS
from jevify.reading.reader import Reading
from jevify.reading.tally import Tally
from jevify.recipe.record import Proof, RungName
from jevify.rungs.prompt_rows import PromptRowRung
from jevify.rungs.protocol import Rung
from jevify.rungs.sampled import Sampled
from jevify.wire.ledger import counting

_SUBJECTS = ("bread", "milk")
# Below this, a request's time says more about the network than about the prompt.
_MEASURABLE_SECONDS = 0.15
_SHARES_CACHED = (0.5, 0.2, 0.8)  # one for each canary

COARSEST = 0.25  # bfloat16's step, for a logit from 32 to 64
_STEPS = [COARSEST / 2**halvings for halvings in range(6)]
_LEAST_VALUES = 4  # fewer may lie on a grid by chance
_EXACT = 2e-5


class RequestCost(NamedTuple):
    """How long a request took, and how much of it a cache served."""

    seconds: float
    cached_share: float | None


class Repeats(NamedTuple):
    """What came of reading one prompt again and again."""

    noise: float  # the most that a likely token's logprob moved, in nats
    keeps_its_length: bool  # whether its tokens were counted alike, although a cache held them


async def repeat(rung: Rung, reading: Reading) -> Repeats:
    rows, lengths = [], {reading.ledger.prompt_tokens}
    for _ in range(3):
        with counting() as ledger:
            rows.append(await one_request(rung, reading.prompt))
        lengths.add(ledger.prompt_tokens)
    return Repeats(0.0 if isinstance(rung, Sampled) else _spread(rows), len(lengths) == 1)


async def measure_cache_noise(rung: Rung, readings: Sequence[Reading]) -> float:
    """The noise between repeats of which the cache serves more or less.

    The rest is computed in batches of other sizes, and a quantised cache magnifies what that does.
    Each canary is read after its own beginning, and then after another canary.
    """
    if isinstance(rung, Sampled) or rung.proof.thinks:
        return 0.0
    prompts, rows = [one.prompt for one in readings], [[one.row] for one in readings]
    for prompt, own, share in zip(prompts, rows, _SHARES_CACHED, strict=True):
        with suppress(VerificationError):
            beginning = prompt.text[: int(share * len(prompt.text))]
            await one_request(rung, prompt.but(content=beginning))
        own.append(await one_request(rung, prompt))
    for prompt, own in zip(prompts, rows, strict=True):
        own.append(await one_request(rung, prompt))
    return max(map(_spread, rows))


def _spread(rows: Sequence[Row]) -> float:
    return round(max((gap(*pair) or 0.0 for pair in combinations(rows, 2)), default=0.0), 4)


async def measure_cache(rung: Rung, template: Prompt) -> tuple[bool, bool]:
    """Whether one question warms a state for the next, and whether that holds for four at once."""
    state = long_state()

    async def cost(subject: str) -> RequestCost:
        text = f"{state}\n\nDid the shop sell {subject}?\nAnswer yes or no."
        start = time.perf_counter()
        with counting() as ledger:
            await one_request(rung, template.but(content=text))
        cached, read = ledger.cached_tokens, ledger.input_tokens
        return RequestCost(
            time.perf_counter() - start, cached / read if read and cached is not None else None
        )

    cold, warm = await cost(_SUBJECTS[0]), await cost(_SUBJECTS[1])
    if warm.cached_share is None:
        has_cache = cold.seconds > _MEASURABLE_SECONDS and warm.seconds < cold.seconds / 2
    else:
        has_cache = warm.cached_share > 0.5
    if not has_cache:
        return False, True
    fanned = await each(cost, 2 * _SUBJECTS)
    if warm.cached_share is None:
        return True, max(one.seconds for one in fanned) < 4 * warm.seconds + cold.seconds / 2
    return True, all((one.cached_share or 0) > 0.5 for one in fanned)


def lean_k(readings: Sequence[Reading]) -> int | None:
    """The fewest rivals that would have left the test questions' bounds well within the limit."""
    for k in (6, 10):
        cut = [(one.tally.labels, one.row.tokens[:k]) for one in readings if one.row.tokens[k:]]
        tallies = [Tally(labels, Row(top, top[-1].probability)) for labels, top in cut]
        if len(cut) == len(readings) and all(
            tally.estimate().bound <= BOUND_THAT_MATTERS / 5 for tally in tallies
        ):
            return k
    return None


async def one_request(rung: Rung, prompt: Prompt) -> Row:
    if isinstance(rung, Sampled):
        return await rung.draw(prompt, OTHER_LABELS.spellings, 1)
    if isinstance(rung, PromptRowRung):
        return await rung.top(prompt, rung.proof.top_k)
    return await rung.read(prompt, [*OTHER_LABELS.spellings, *LABELS.spellings])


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
