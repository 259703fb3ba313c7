"""A route that takes no model's name must be seen to read the model that was named."""

from contextlib import suppress
from dataclasses import replace

from jevify.core.errors import RefusedError, VerificationError
from jevify.probing.behaviour import step_of_logits
from jevify.probing.trial import Trial, gap
from jevify.reading.canaries import QUESTIONS
from jevify.rungs.channel import HttpRung
from jevify.rungs.reply_logprobs import ReplyLogprobs

_LISTED = 20
_LEAST_TOLERANCE = 0.02
MOST_OTHER_MODELS = 4
_NAMELESS = "This route cannot be told which model to use"


async def require_the_named_model(trial: Trial, rung: HttpRung) -> None:
    """An adapter can be so near its base that only the server's noise will do as a tolerance."""
    proof, name = rung.proof, rung.channel.model
    own = ReplyLogprobs(rung.channel, proof.but(form=proof.mode))
    asked = [(trial.prompt(proof.mode, text), labels) for text, labels in QUESTIONS.values()]
    try:
        rows, again = [[await own.top(prompt, _LISTED) for prompt, _ in asked] for _ in range(2)]
    except (RefusedError, VerificationError):
        if not trial.other_models:
            return
        raise VerificationError(
            f"{_NAMELESS}, and {name!r} gives no logprobs on another route to compare with."
        ) from None
    noise = max(gap(*pair) or 0.0 for pair in zip(rows, again, strict=True))
    tolerance = max(_LEAST_TOLERANCE, 3 * noise, 1.01 * step_of_logits(rows))
    theirs = [await rung.read(prompt, labels.spellings) for prompt, labels in asked]
    gaps = [gap(*pair) for pair in zip(rows, theirs, strict=True)]
    if (most := max(apart or 0.0 for apart in gaps)) > tolerance:
        raise VerificationError(
            f"{_NAMELESS}, and its logprobs differ from those of {name!r} by {most:.2f} nats, so "
            "it may read the base model and not the adapter."
        )
    for other in trial.other_models[:MOST_OTHER_MODELS]:
        witness = ReplyLogprobs(replace(rung.channel, model=other), own.proof)
        with suppress(RefusedError):
            rivals = [await witness.top(prompt, _LISTED) for prompt, _ in asked]
            if all((gap(*pair) or 0) <= tolerance for pair in zip(rivals, theirs, strict=True)):
                raise VerificationError(
                    f"{_NAMELESS}, and no test prompt tells {name!r} from {other!r}."
                )
