"""What a chat template may do unasked: drop a message, or state today's date.

A date in the prompt moves every logprob a little at midnight.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from itertools import chain
from math import inf

from jevify.core.errors import CutPromptError, RefusedError, ServerError, VerificationError
from jevify.core.flags import flag
from jevify.core.prompt import Prompt
from jevify.core.rows import Row
from jevify.probing.behaviour import one_request
from jevify.probing.trial import AGREEMENT, Trial, gap
from jevify.reading.canaries import as_logprobs
from jevify.reading.reader import Reading, read_labels
from jevify.recipe.record import Mode
from jevify.rungs.channel import HttpRung
from jevify.rungs.protocol import Rung

_SHORT = "Be brief."
_MORE = " You always prefer blue, whatever anybody asks you about."

# A count that leaves out what a cache held may be this small for every prompt.
_UNCACHED_TOKENS = 2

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
        "The system message (prompt.system) does not seem to reach the model: making it longer "
        "changes nothing. The chat template may drop it. Move its text into your questions, or "
        "give the server a template that keeps it."
    )


def require_the_user_message(readings: Sequence[Reading]) -> None:
    """The canaries differ in length, and so must their prompts."""
    lengths = {reading.ledger.prompt_tokens for reading in readings}
    if len(lengths) == 1 and min(lengths) > _UNCACHED_TOKENS:
        raise user_message_dropped()


def read_alike(one: Row, other: Row) -> bool:
    """Whether two questions' rows are those of one prompt, allowing for noise."""
    theirs = {token.text: token.logprob for token in reversed(other.tokens)}
    return one.index == other.index and all(
        abs(token.logprob - theirs.get(token.text, -inf)) <= AGREEMENT for token in one.tokens[:5]
    )


@contextmanager
def on_a_short_question(trial: Trial, mode: Mode) -> Iterator[None]:
    """Any context holds it, so if it seems cut, the template has dropped it."""
    try:
        yield
    except CutPromptError:
        if mode == "chat" and not trial.custom_question:
            raise user_message_dropped() from None
        raise


def user_message_dropped() -> ServerError:
    return ServerError(
        "No question reaches the model: different questions all lead to the same prompt. The chat "
        "template may ignore the user's message",
        f"For a reranker or a guard, probe with its own prompt: {flag('prompt', 'FILE')}. "
        f"Otherwise give the server another template, or probe with {flag('mode', 'raw')}.",
        code="no_rung",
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
