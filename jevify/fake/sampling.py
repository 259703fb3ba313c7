"""Temperature, filters and the draw."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from random import Random

from jevify.fake.job import Generation
from jevify.fake.model import Distribution

# Rows hold logprobs. A real model's likeliest token has about this logit.
_TOP_LOGIT = 20.0


class ListedRow:
    """A row over listed tokens; every other token is impossible."""

    def __init__(self, scores: list[tuple[int, float]]) -> None:
        ranked = sorted(scores, key=lambda pair: -pair[1])
        best = ranked[0][1]
        total = best + math.log(math.fsum(math.exp(score - best) for _, score in ranked))
        self._logprobs = {token: score - total for token, score in ranked}

    def logprob(self, token: int) -> float:
        return self._logprobs.get(token, -math.inf)

    def rank(self, token: int) -> int:
        own = self.logprob(token)
        return 1 + sum(value > own for value in self._logprobs.values())

    def top(self, count: int) -> list[tuple[int, float]]:
        return self.candidates()[:count]

    def candidates(self) -> list[tuple[int, float]]:
        return list(self._logprobs.items())


def scaled(row: Distribution, temperature: float) -> Distribution:
    """The row at a temperature. At 0 the best token takes everything."""
    if temperature == 1:
        return row
    if temperature == 0:
        return filtered(row, top_k=1, top_p=1.0)
    return ListedRow([(token, value / temperature) for token, value in row.candidates()])


def filtered(row: Distribution, top_k: int, top_p: float, min_p: float = 0.0) -> Distribution:
    if top_k <= 0 and top_p >= 1 and not min_p:
        return row
    scores, mass, least = [], 0.0, min_p * math.exp(row.top(1)[0][1])
    for place, (token, value) in enumerate(row.candidates()):
        is_likely = mass < top_p and not 0 < top_k <= place and math.exp(value) >= least
        scores.append((token, value if place == 0 or is_likely else -math.inf))
        mass += math.exp(value)
    return ListedRow(scores)


def penalised(row: Distribution, job: Generation, before: Sequence[int]) -> Distribution:
    if job.penalty == 1:
        return row
    recent, scores = Counter(before[-job.penalty_window :]), []
    for token, value in row.candidates():
        logit = value + _TOP_LOGIT
        factor = job.penalty ** (recent[token] if job.penalises_each else min(recent[token], 1))
        scores.append((token, logit / factor if logit > 0 else logit * factor))
    return ListedRow(scores)


def sampling_row(row: Distribution, job: Generation, banned: frozenset[int]) -> Distribution:
    """The distribution that the token is really drawn from."""
    if job.logit_bias or job.allowed_ids or banned:
        count = 1 + len(job.logit_bias) if job.temperature == 0 else len(row.candidates())
        listed = (token for token, _ in row.top(count + len(banned)))
        tokens = job.allowed_ids or {*listed, *job.logit_bias} - banned
        row = ListedRow([(t, row.logprob(t) + job.logit_bias.get(t, 0.0)) for t in tokens])
    if job.temperature == 0:
        return ListedRow(row.top(1))
    cut = partial(filtered, top_k=job.top_k, top_p=job.top_p or 1.0, min_p=job.min_p)
    return (
        scaled(cut(row), job.temperature)
        if job.filters_first
        else cut(scaled(row, job.temperature))
    )


def draw(row: Distribution, random: Random) -> int:
    tokens, logprobs = zip(*row.candidates(), strict=True)
    token: int = random.choices(tokens, [math.exp(value) for value in logprobs])[0]
    return token
