"""The trial of a server's own decision route. With no row to see, its answers are the evidence.

They must follow the state and the question, and must not be those of another listed model.
"""

from contextlib import suppress
from dataclasses import replace

from jevify.core.errors import RefusedError, VerificationError
from jevify.core.prompt import Prompt
from jevify.core.questions import Question
from jevify.core.rows import Row
from jevify.probing.routing import MOST_OTHER_MODELS
from jevify.probing.trial import Trial, require_different
from jevify.recipe.record import SERVED_RECIPE, Proof
from jevify.rungs.native import Native
from jevify.wire.ledger import counting

_STATES = ("The tap has been dripping since May.", "The roof came off in the night.")
_QUESTIONS = (
    Question.noul("Is it urgent?"),
    Question.choice("Who should be sent?", ["plumber", "roofer", "nobody"]),
    Question.score("How soon?", ["this month", "this week", "today"]),
)


async def try_native(trial: Trial, proof: Proof) -> Proof:
    settings = trial.source.recipe.prompt
    if settings.system or settings.prefill or settings.think_tokens or trial.custom_question:
        raise VerificationError(
            "The server would write the prompt itself, so it cannot take a system message, a "
            "prefill, think_tokens or a prompt file."
        )
    rung = trial.rung(Native, proof)
    with counting() as ledger:
        rows = [await _ask(rung, _STATES[0], question) for question in _QUESTIONS]
    require_different(rows[1], rows[2])
    if (await _ask(rung, _STATES[1], _QUESTIONS[1])).tokens == rows[1].tokens:
        raise VerificationError("Two different states got exactly the same probabilities.")
    if (served := dict(ledger.origins).get("model")) in trial.other_models:
        raise VerificationError(f"It answers as {served!r}, which is another listed model.")
    for other in trial.other_models[:MOST_OTHER_MODELS]:
        rival = Native(replace(rung.channel, model=other), proof)
        with suppress(RefusedError), counting() as theirs:
            is_alike = (await _ask(rival, _STATES[0], _QUESTIONS[1])).tokens == rows[1].tokens
            # A reply that names our model under another name shows an alias.
            if is_alike and not (served and dict(theirs.origins).get("model") == served):
                raise VerificationError(
                    f"It gives the same answer for the model {other!r}, so it may ignore the "
                    "model's name."
                )
    if proof.form == "systemone":
        proof = proof.but(served_recipe=dict(ledger.origins).get(SERVED_RECIPE, ""))
    try:
        await _ask(rung, "", _QUESTIONS[0])
    except RefusedError:
        return proof.but(blank_state="-")
    return proof


async def _ask(rung: Native, state: str, question: Question) -> Row:
    places = list(map(str, range(len(question.options))))
    return await rung.read(Prompt(state, question=question), places)
