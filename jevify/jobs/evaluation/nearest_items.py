"""A suite's items as they are asked with their nearest examples, and as they are then scored."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

from jevify.core.errors import InputError
from jevify.core.progress import Progress
from jevify.pipeline.nearest import Neighbours
from jevify.pipeline.stores.manifests import overlap_warning
from jevify.prompting.examples import Examples
from jevify.reading.estimate import Estimate
from jevify.runs import Result
from jevify.session import Done, Outcome
from jevify.suites import Item


class NearestItems:
    """A suite's items, each with its nearest examples and their classes."""

    def __init__(
        self, items: Sequence[Item], pool: Sequence[Item], shots: int, progress: Progress
    ) -> None:
        if any(item.images and not item.state.strip() for item in items):
            raise InputError("`nearest` compares texts, and some items have only an image.")
        neighbours = Neighbours(pool, shots)
        if overlap := neighbours.count_known(items):
            progress.warn(overlap_warning(overlap, len(items)))
        pairs = list(zip(items, neighbours.shortlists(items), strict=True))
        self._by_id = {item.id: (item, short) for item, short in pairs}
        self.items = [
            replace(item, state=short.state, question=short.question, gold=None)
            for item, short in pairs
        ]
        chosen = {(short.state, short.question): short.examples for _, short in pairs}
        self.examples = Examples(neighbours.pool, shots, chosen)

    def completed(self, result: Result, done: Done) -> Result:
        """With all the item's options again, and with the vote counted in."""
        item, short = self._by_id[result.id]
        result = replace(result, gold=item.gold, state=item.state, options=item.question.names)
        if result.probabilities is None:
            return result
        model = tuple(result.probabilities)
        read = done.outcome.estimate if isinstance(done.outcome, Outcome) else None
        estimate = short.with_vote(read or Estimate(model, model, model))
        unseen = tuple(short.offered[at] for at in result.unseen)
        return replace(
            result,
            probabilities=short.widened(estimate.probabilities),
            raw_probabilities=None,
            model_probabilities=short.widened(model) if short.vote else None,
            vote=short.widened(short.vote) if short.vote else None,
            logprobs=result.logprobs and short.widened(result.logprobs, -inf),
            lengths=result.lengths and tuple(map(len, item.question.names)),
            error_bound=estimate.bound,
            unseen=unseen,
            gold_upper=short.widened(estimate.high)[item.gold] if item.gold in unseen else None,
        )
