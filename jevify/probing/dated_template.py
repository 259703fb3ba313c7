"""A chat template may state today's date, which moves every logprob a little at midnight."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import chain

from jevify.reading.canaries import as_logprobs
from jevify.reading.reader import Reading, read_labels
from jevify.rungs.protocol import ExactRung, Rung

_OTHER_DAYS = ("09 April 2031", "23 August 2032", "30 January 2033")


async def states_the_date(rung: ExactRung, canary: Reading) -> bool:
    rendered = await rung.rendered(canary.prompt)
    # The server's day may be another than ours.
    years = {str((date.today() + timedelta(days)).year) for days in (-1, 1)}
    return not years.isdisjoint(re.findall(r"\d+", rendered or ""))


async def measure_date_noise(rungs: Sequence[Rung], canaries: Sequence[Reading]) -> float:
    """The most that a canary moves between dates. Only one in the question can be changed."""
    days = []
    for day in _OTHER_DAYS:
        readings = [
            await read_labels(
                rungs, one.prompt.but(content=f"{day}\n\n{one.prompt.text}"), one.tally.labels
            )
            for one in canaries
        ]
        days.append(list(chain(*as_logprobs(readings).values())))
    spreads: list[float] = [max(values) - min(values) for values in zip(*days, strict=True)]
    return round(max(spreads), 4)
