"""The trials of the rungs that read prompt rows. Each returns its proof, or raises the reason."""

import re

from jevify.core.errors import RefusedError, ThinkingError, VerificationError
from jevify.core.reasoning import is_left_open
from jevify.core.rows import NAMELESS, Token, check_value
from jevify.probing.trial import AGREEMENT, LABELS, TEXT, Trial, gap, long_state
from jevify.probing.workarounds import SWITCH_NAMES, THINKING_SWITCHES, with_fields
from jevify.recipe.record import Frame, Proof
from jevify.rungs import framing
from jevify.rungs.prompt_rows import ANSWERS, PromptRowRung

_ONE_BY_ONE = "reading a prompt's logprobs takes a request for each spelling of each option"
_FIRST_TOKEN = re.compile(r"<s>|<bos>|<[|｜]begin.of.(text|sentence)[|｜]>|<\|startoftext\|>")


async def try_prompt_rows(kind: type[PromptRowRung], trial: Trial, proof: Proof) -> Proof:
    frame, tokens = await _measure(trial, kind, proof)
    if is_left_open(frame.bridge):
        raise ThinkingError("the answer would stand inside a reasoning block")
    if is_left_open("".join(frame.tail)) and not SWITCH_NAMES & proof.fields.keys():
        proof, frame, tokens = await _switch_thinking_off(trial, kind, proof, frame, tokens)
    if tokens[0].text == tokens[1].text or _FIRST_TOKEN.fullmatch(tokens[1].text):
        trial.note(
            f"The start token {tokens[1].text!r} is doubled in every prompt, because both the chat "
            "template and the server add it. That can make answers worse."
        )
    proof = await _check_rivals(trial, kind, proof.but(frame=frame, continues=True), tokens)
    rung, prompt = trial.rung(kind, proof), trial.prompt(proof.mode, f"{long_state()}\n\n{TEXT}")
    await rung.score(prompt, [prompt.spaced(ANSWERS[0])])
    try:
        await rung.score(prompt, [prompt.spaced(ANSWERS[0])])
    except VerificationError as error:
        raise VerificationError(
            f"A repeated prompt comes back without the logprobs of its cached part ({error.cause})."
        ) from None
    return proof


async def _measure(
    trial: Trial, kind: type[PromptRowRung], proof: Proof
) -> tuple[Frame, list[Token]]:
    rung, prompt = trial.rung(kind, proof), trial.prompt(proof.mode)
    # With no rivals, a row's only key is the prompt's own token.
    first = (await rung.fetch(prompt, prompt.spaced(ANSWERS[0]), 0)).tokens
    if any(token.text == NAMELESS for token in first[1:]):
        raise VerificationError("The prompt rows come without their tokens' text.")
    second = (await rung.fetch(prompt, prompt.spaced(ANSWERS[1]), 0)).tokens
    return framing.measure_frame(prompt, ANSWERS, first, second), first


async def _switch_thinking_off(
    trial: Trial, kind: type[PromptRowRung], proof: Proof, frame: Frame, tokens: list[Token]
) -> tuple[Proof, Frame, list[Token]]:
    """Reasoning that opens after the answer does it no harm, so any switch is a bonus."""
    for switch in THINKING_SWITCHES:
        switched = with_fields(proof, switch)
        try:
            other, other_tokens = await _measure(trial, kind, switched)
        except (RefusedError, VerificationError):
            continue
        if not is_left_open("".join(other.tail)):
            return switched, other, other_tokens
    return proof, frame, tokens


async def _check_rivals(
    trial: Trial, kind: type[PromptRowRung], proof: Proof, tokens: list[Token]
) -> Proof:
    """The row before an answer cannot depend on that answer."""
    rung, prompt = trial.rung(kind, proof), trial.prompt(proof.mode)
    assert proof.frame
    at = len(tokens) - len(proof.frame.tail) - 1
    check_value(tokens[at])
    rows = await rung.fetch(prompt, prompt.spaced(ANSWERS[0]), proof.top_k)
    if len(rows.tokens) != len(tokens) or framing.differing(tokens, rows.tokens):
        trial.note(
            "The server does not show which of the listed tokens is the prompt's own, so "
            f"{_ONE_BY_ONE}."
        )
        return proof.but(top_k=0)
    position = rows.position(at)
    row = rung.row_at(position, proof.top_k, at)
    row.refuse_thinking()
    other = await rung.top(prompt, proof.top_k, ANSWERS[1])
    values = [[token.logprob for token in one.tokens[:2]] for one in (row, other)]
    shifted = len(row.tokens) > 2 and max(abs(a - b) for a, b in zip(*values, strict=False))
    if max(gap(row, other) or 0, shifted) > AGREEMENT:
        raise VerificationError(
            "The prompt's logprobs are off by one position: a row changes with the token that it "
            "should predict."
        )
    if len(position.rivals) < 2 or any(token.text == NAMELESS for token in position.rivals):
        trial.note(f"The server names no alternatives to a prompt's tokens, so {_ONE_BY_ONE}.")
        return proof.but(top_k=0)
    listed = len(position.rivals) + (not position.keyed_by_text)
    proof = proof if position.keyed_by_text else proof.but(top_k=min(proof.top_k, listed))
    await trial.rung(kind, proof).read(prompt, LABELS.spellings)
    return proof
