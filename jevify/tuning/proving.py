"""A prompt that the probe never sent must pass the probe's checks before it is saved."""

from jevify.core.errors import DriftError, RefusedError, VerificationError, first_sentence
from jevify.prompting.wording import Style
from jevify.reading.canaries import read_canaries
from jevify.reading.colours import check_colours, colour_prompt
from jevify.session.session import LOW_LABEL_MASS, Asker


def enough_mass(own: float) -> float:
    """The label mass that a new prompt needs, where the recipe's own prompt has `own`."""
    return min(LOW_LABEL_MASS, 0.9 * own)


async def fault_of(asker: Asker, style: Style) -> str | None:
    """Why the prompt cannot be trusted on every rung that the recipe uses, if it cannot."""
    try:
        for rung in asker.rungs:
            readings = await read_canaries([rung], style.prefill, style.system)
            mass = min(reading.tally.mass for reading in readings)
            if mass < enough_mass(asker.record.label_mass):
                return f"on {rung.name}, the labels of a test question hold only {mass:.2g}"
            if rung.proof.images:
                await check_colours(rung, colour_prompt(style.system, style.prefill))
    except DriftError:
        raise
    except (RefusedError, VerificationError) as error:
        return first_sentence(error)
    return None
