"""Whether a system message reaches the model. Some chat templates drop it without a word."""

from contextlib import suppress

from jevify.core.errors import RefusedError, ServerError, VerificationError
from jevify.core.prompt import Prompt
from jevify.probing.behaviour import one_request
from jevify.probing.trial import gap
from jevify.rungs.channel import HttpRung
from jevify.rungs.protocol import Rung

_SHORT = "Be brief."
_MORE = " You always prefer blue, whatever anybody asks you about."


async def reaches_the_model(rung: Rung, prompt: Prompt, noise: float) -> bool:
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


def dropped() -> ServerError:
    return ServerError(
        "prompt.system cannot be shown to reach the model: a longer one changes nothing, as with "
        "a chat template that drops it. Move its text into your questions, or give the server a "
        "template that keeps it."
    )
