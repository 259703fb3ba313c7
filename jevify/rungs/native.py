"""A server's own decision route. The server words the prompt, and no row is seen."""

from collections.abc import Collection
from math import fsum, log

from jevify.core.errors import CutPromptError, DriftError, InputError, VerificationError
from jevify.core.prompt import Prompt
from jevify.core.questions import Question, State
from jevify.core.rows import Row, Token
from jevify.recipe.record import SERVED_RECIPE
from jevify.rungs.channel import HttpRung
from jevify.wire.decisions import DECISION_FORMS, verification_in
from jevify.wire.forms import Request
from jevify.wire.ledger import counting

UNSEEN = (
    "Answered on the server's own decision route: it worded the prompt, and no row was verified."
)
_ROUNDED = 0.05  # how far from 1 System One lets the probabilities add up


class Native(HttpRung):
    """A server's own probabilities for the options, shaped as a row."""

    name = "native"
    tolerance = 1.0

    async def read(self, prompt: Prompt, spellings: Collection[str]) -> Row:
        """A token for each option: its place, or its first spelling in one of the probe's texts."""
        if prompt.system or prompt.prefill or prompt.is_verbatim:
            raise refusal("a system message, a prefill or a prompt file")
        if question := prompt.question:
            texts, state = list(spellings), prompt.text
        else:
            firsts = {text.strip().lower(): text for text in reversed(list(spellings))}
            texts, state = [text for text in spellings if text in firsts.values()], ""
            question = Question.choice(prompt.text, texts)
        form, endpoint = DECISION_FORMS[self.proof.form], self.channel.http.endpoint
        seen = State(state if state.strip() else self.proof.blank_state, prompt.images)
        body = endpoint.extra_body | {"model": self.channel.model} | form.body(seen, question)
        with counting() as ledger:
            reply = await self.ask_for_rows(Request(form.route, body, form.parse))
        served = None
        if self.proof.served_recipe:
            if dict(ledger.origins).get(SERVED_RECIPE) != self.proof.served_recipe:
                raise DriftError("The reply comes from another recipe, probe or tuning")
            served = verification_in(reply.decided)
        values, mass = form.answer(reply.decided, question)
        total = fsum(values)
        if not (
            abs(total - 1) <= _ROUNDED and min(values) >= 0 and 0 <= (mass or 0) <= 1 + _ROUNDED
        ):
            raise VerificationError(
                f"The server's answer is no distribution: it adds up to {total:.3g}",
                "Check its log.",
            )
        if 0 < (reply.prompt_tokens or 0) < len(state.split()):
            raise CutPromptError(f"The server read only {reply.prompt_tokens} tokens of the state")
        scale = (1.0 if mass is None else min(mass, 1.0)) / total
        pairs = sorted(zip(values, texts, strict=True), reverse=True)
        tokens = tuple(Token(text, log(p * scale)) for p, text in pairs if p * scale)
        return Row(tokens, 0.0, reply.prompt_tokens, is_normalised=mass is None, served=served)


def refusal(what: str) -> InputError:
    return InputError(
        f"On the native rung the server words the prompt, so it cannot take {what}. "
        "Leave that out, or probe another rung."
    )
