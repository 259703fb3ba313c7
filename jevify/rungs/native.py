"""A server's own decision route. The server words the prompt, and no row is seen."""

from collections.abc import Collection
from math import fsum, log

from jevify.core.errors import (
    CutPromptError,
    DriftError,
    InputError,
    TooLongError,
    VerificationError,
)
from jevify.core.prompt import Prompt
from jevify.core.questions import Question, State
from jevify.core.rows import Row, Token
from jevify.recipe.record import SERVED_RECIPE, Proof
from jevify.rungs.channel import PADDING, Channel, HttpRung
from jevify.wire.decisions import DECISION_FORMS, Decided, verification_in
from jevify.wire.forms import Request
from jevify.wire.ledger import counting
from jevify.wire.replies import Reply

_ROUNDED = 0.05  # how far from 1 System One lets the probabilities add up
_BYTES_THAT_ALWAYS_FIT = 128
_TOO_SURE_TO_MOVE = 0.9999
_MOST_REMEMBERED = 1000


class Native(HttpRung):
    """A server's own probabilities for the options, shaped as a row."""

    name = "native"
    tolerance = 1.0

    def __init__(self, channel: Channel, proof: Proof) -> None:
        super().__init__(channel, proof)
        # By question and count of images: the most characters and tokens that arrived whole.
        self._longest_whole: dict[tuple[Question, int], tuple[int, int]] = {}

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
        state = state if state.strip() else self.proof.blank_state
        with counting() as ledger:
            decided, reply = await self._decide(State(state, prompt.images), question)
        (values, mass), count, served = decided, reply.prompt_tokens, None
        if self.proof.served_recipe:
            if dict(ledger.origins).get(SERVED_RECIPE) != self.proof.served_recipe:
                raise DriftError(
                    "The `jevify serve` at this address now has another recipe, probe or tuning"
                )
            served = verification_in(reply.decided)
        total = fsum(values)
        if not (
            abs(total - 1) <= _ROUNDED and min(values) >= 0 and 0 <= (mass or 0) <= 1 + _ROUNDED
        ):
            raise VerificationError(
                f"The server's answer is no distribution: its values add up to {total:.3g}",
                "Check the server's log.",
            )
        if not self.proof.served_recipe:  # which has verified its own prompt
            await self._refuse_cut_state(State(state, prompt.images), question, decided, count)
        scale = (1.0 if mass is None else min(mass, 1.0)) / total
        pairs = sorted(zip(values, texts, strict=True), reverse=True)
        tokens = tuple(Token(text, log(p * scale)) for p, text in pairs if p * scale)
        return Row(tokens, 0.0, count, is_normalised=mass is None, served=served)

    async def _decide(self, state: State, question: Question) -> tuple[Decided, Reply]:
        form, endpoint = DECISION_FORMS[self.proof.form], self.channel.http.endpoint
        body = endpoint.extra_body | {"model": self.channel.model} | form.body(state, question)
        reply = await self.ask_for_rows(Request(form.route, body, form.parse))
        return form.answer(reply.decided, question), reply

    async def _refuse_cut_state(
        self, state: State, question: Question, decided: Decided, count: int | None
    ) -> None:
        """The count includes the server's own words, so no count looks like a cut.

        A state that is longer than any before is therefore sent again, a few words longer.
        """
        text, asked = state.text, (question, len(state.images))
        characters, tokens = self._longest_whole.get(asked, (0, 0))
        is_short = len(text.encode()) <= _BYTES_THAT_ALWAYS_FIT
        if is_short or (count and count <= tokens and len(text) <= characters):
            return
        # In front, in case the count leaves out what a cache held.
        padded = f"{PADDING}\n\n{text}" if count else f"{text}\n\n{PADDING}"
        try:
            other, reply = await self._decide(State(padded, state.images), question)
        except TooLongError:
            return  # A server that refuses does not cut.
        if count is None:
            if other == decided and max(decided.values) < _TOO_SURE_TO_MOVE:
                raise CutPromptError(
                    "Adding words to the end of the state changes no digit of the answer, so the "
                    "server must have cut the state"
                )
        elif (reply.prompt_tokens or 0) <= count:
            raise CutPromptError(
                f"The server cut the prompt to {count} tokens, so the model did not see all of it"
            )
        elif asked in self._longest_whole or len(self._longest_whole) < _MOST_REMEMBERED:
            characters, tokens = self._longest_whole.get(asked, (0, 0))
            self._longest_whole[asked] = max(characters, len(text)), max(tokens, count)


def refusal(what: str) -> InputError:
    return InputError(
        f"On the native rung the server words the prompt, so it cannot take {what}. "
        "Leave that out, or probe another rung."
    )
