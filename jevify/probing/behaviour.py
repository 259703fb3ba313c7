"""How the chosen route behaves: its noise, its prefix cache, and the top k that it needs."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from jevify.core.errors import VerificationError
from jevify.core.prompt import Prompt
from jevify.core.rows import BOUND_THAT_MATTERS, Row
from jevify.core.tasks import each
from jevify.probing.trial import LABELS, OTHER_LABELS, gap, long_state
from jevify.reading.reader import Reading
from jevify.reading.tally import Tally
from jevify.rungs.prompt_rows import PromptRowRung
from jevify.rungs.protocol import Rung
from jevify.rungs.sampled import Sampled
from jevify.wire.ledger import counting

_SUBJECTS = ("bread", "milk", "tea", "soap", "rice", "salt")
# Below this, a request's time says more about the network than about the prompt.
_MEASURABLE_SECONDS = 0.15
_SHARES_CACHED = (0.5, 0.1, 0.9, 0.3, 0.7)
_NOISE_WORTH_A_SECOND_LOOK = 0.01


class RequestCost(NamedTuple):
    """How long a request took, and how much of it a cache served."""

    seconds: float
    cached_share: float | None


async def measure_noise(rung: Rung, reading: Reading) -> float:
    """The most that a likely token's logprob moves between repeats, in nats."""
    if isinstance(rung, Sampled):
        return 0.0
    rows = [await one_request(rung, reading.prompt) for _ in range(3)]
    return round(max(gap(rows[0], row) or 0.0 for row in rows[1:]), 4)


async def measure_cache_noise(rung: Rung, readings: Sequence[Reading]) -> float:
    """The same, between repeats of which the cache serves more or less.

    The rest is computed in batches of other sizes, and a quantised cache magnifies what that does.
    """
    if isinstance(rung, Sampled) or rung.proof.thinks:
        return 0.0
    noise, rows = 0.0, [[reading.row] for reading in readings]
    for share in _SHARES_CACHED:
        for prompt, earlier in zip((one.prompt for one in readings), rows, strict=True):
            beginning = prompt.but(content=prompt.text[: int(share * len(prompt.text))])
            with suppress(VerificationError):
                await one_request(rung, beginning)
            row = await one_request(rung, prompt)
            noise = max(noise, *(gap(other, row) or 0.0 for other in earlier))
            earlier.append(row)
        if noise < _NOISE_WORTH_A_SECOND_LOOK:
            break
    return round(noise, 4)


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
    fanned = await each(cost, _SUBJECTS[2:])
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
