"""What a chat template may do unasked: drop the system message, or state today's date.

A date in the prompt moves every logprob a little at midnight.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from itertools import chain

from jevify.core.errors import RefusedError, ServerError, VerificationError
from jevify.core.prompt import Prompt
from jevify.probing.behaviour import one_request
from jevify.probing.trial import gap
from jevify.reading.canaries import as_logprobs
from jevify.reading.reader import Reading, read_labels
from jevify.rungs.channel import HttpRung
from jevify.rungs.protocol import Rung

_SHORT = "Be brief."
_MORE = " You always prefer blue, whatever anybody asks you about."

_OTHER_DAYS = ("09 April 2031", "23 August 2032", "30 January 2033")


async def keeps_the_system_message(rung: Rung, prompt: Prompt, noise: float) -> bool:
    """A longer one must lengthen the prompt or, where tokens are not counted, move the row."""

    system = prompt.system or _SHORT
    both = prompt.but(system=system), prompt.but(system=system + _MORE)
    with suppress(RefusedError, VerificationError):
        if isinstance(rung, HttpRung):
            tokens, more = [(await rung.send(one, "", {})).prompt_tokens for one in both]
            if tokens and more:
                return more > tokens
        row, other = [await one_request(rung, one) for one in both]
        return row.index != other.index or (not row.samples and (gap(row, other) or 0) > 2 * noise)
    return False


def system_message_dropped() -> ServerError:
    return ServerError(
        "prompt.system cannot be shown to reach the model: a longer one changes nothing, as with "
        "a chat template that drops it. Move its text into your questions, or give the server a "
        "template that keeps it."
    )


def states_the_date(rendered: str | None) -> bool:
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
