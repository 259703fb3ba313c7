"""From the way a request failed to the settings that may mend it."""

import re
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from jevify.core.errors import (
    EmptyReplyError,
    MissingRowsError,
    RefusedError,
    ThinkingError,
    VerificationError,
)
from jevify.recipe.record import Proof
from jevify.rungs.channel import merged

Symptom = RefusedError | VerificationError
Attempt = Callable[[Proof], Awaitable[Proof]]

THINKING_SWITCHES: tuple[dict[str, Any], ...] = (
    {"chat_template_kwargs": {"enable_thinking": False}},
    {"chat_template_kwargs": {"thinking": False}},
    {"reasoning_effort": "none"},
    {"enable_thinking": False},
    {"thinking": {"type": "disabled"}},
    {"reasoning": {"enabled": False}},
    {"reasoning": {"effort": "none"}},
)
SWITCH_NAMES = {name for switch in THINKING_SWITCHES for name in switch}

_MAX_ATTEMPTS = 24
_USUAL_CAPS = (100, 32, 20, 11, 10, 5, 3, 2)
_NAMES_A_CAP = re.compile(
    r"greater|less|most|max(?!_)|exceed|between|range|limit|large|many|<=|≤|\d\s*(\.\.|to|-)\s*\d",
    re.IGNORECASE,
)
_NAMES_A_COUNT = re.compile("logprobs|top_n")
_NAMES_A_SMALL_BUDGET = re.compile(r"not finish.*max_\w*tokens|max_\w*tokens.*(minimum|>= ?16)")
_WITHHELD = re.compile(r"logprobs.*(with|from) this model")
_NAMES_A_LACK = re.compile("support|unrecogni|unknown|not requested|not allowed")
_CHANGES: dict[str, dict[str, Any]] = {
    "high k": {"top_k": 20},
    "budget field": {"budget_field": "max_completion_tokens"},
    "temperature": {"temperature": None},
    "top_p": {"top_p": None},
    "least budget": {"budget": 16},
    "prefill fields": {"prefill_fields": {}},
}
# Gateways that pass on or return logprobs only when told to.
_ROW_SWITCHES: dict[str, dict[str, Any]] = {
    "reply_logprobs": {"provider": {"require_parameters": True}},
    "prompt_logprobs": {"nvext": {"extra_fields": ["prompt_logprobs"]}},
}


class Search:
    """Tries workarounds depth first, each kind once on a path, within a bound on attempts."""

    def __init__(self, rung: str, attempt: Attempt, may_think: bool) -> None:
        self._rung = rung
        self._attempt = attempt
        self._may_think = may_think
        self._attempts = 0
        self.met_an_empty_reply = False

    async def run(self, proof: Proof, used: frozenset[str] = frozenset()) -> Proof:
        self._attempts += 1
        try:
            return await self._attempt(proof)
        except (RefusedError, VerificationError) as error:
            symptom: Symptom = error
        kind = _diagnose(symptom, proof)
        self.met_an_empty_reply |= kind == "empty"
        if kind in used:
            raise symptom
        for workaround in self._workarounds(kind, symptom, proof):
            if self._attempts >= _MAX_ATTEMPTS or (
                kind == "cap" and _diagnose(symptom, proof) != kind
            ):
                break
            try:
                return await self.run(workaround, used | {kind})
            except (RefusedError, VerificationError) as later:
                if isinstance(later, ThinkingError) and isinstance(symptom, MissingRowsError):
                    continue  # An earlier path got past the thinking, and this one ran out first.
                # A new complaint, other than one about the workaround, is nearer to the truth.
                is_new = isinstance(later, VerificationError) and _diagnose(later, proof) != kind
                began_to_think = workaround.thinks and not proof.thinks
                if is_new or began_to_think or kind == "cap" or kind in _CHANGES:
                    symptom = later
        raise symptom

    def _workarounds(self, kind: str, symptom: Symptom, proof: Proof) -> Iterator[Proof]:
        if kind == "thinking":
            yield from self._without_thinking(proof)
        elif kind == "rows withheld":
            yield from (with_fields(proof, switch) for switch in THINKING_SWITCHES)
        elif kind == "empty":
            yield proof.but(budget=16)
            for budget in (64, 256):
                yield with_fields(proof, {"min_tokens": budget}).but(budget=budget)
                yield with_fields(proof, {"ignore_eos": True}).but(budget=budget)
        elif kind == "no rows":
            if self._rung in _ROW_SWITCHES:
                yield with_fields(proof, _ROW_SWITCHES[self._rung])
            if self._rung == "reply_logprobs" and proof.temperature == 0:
                yield proof.but(temperature=1.0)
        elif kind == "cap" and isinstance(symptom, RefusedError):
            stated = [int(number) for number in re.findall(r"\d+", symptom.words)]
            caps = [*sorted(stated, reverse=True)[:3], *_USUAL_CAPS]
            yield from (proof.but(top_k=k) for k in dict.fromkeys(caps) if 1 < k < proof.top_k)
        elif kind in _CHANGES:
            yield proof.but(**_CHANGES[kind])

    def _without_thinking(self, proof: Proof) -> Iterator[Proof]:
        if self._may_think and self._rung not in ("prompt_logprobs", "echo"):
            yield proof.but(thinks=True)
        if proof.mode == "chat":
            yield from (with_fields(proof, switch) for switch in THINKING_SWITCHES)


def with_fields(proof: Proof, fields: dict[str, Any]) -> Proof:
    return proof.but(fields=merged(proof.fields, fields))


def _diagnose(symptom: Symptom, proof: Proof) -> str:
    if isinstance(symptom, VerificationError):
        kinds = {ThinkingError: "thinking", EmptyReplyError: "empty", MissingRowsError: "no rows"}
        return next((kind for one, kind in kinds.items() if isinstance(symptom, one)), "")
    words = symptom.words.lower()
    thinking_is_unset = not SWITCH_NAMES & proof.fields.keys()
    matches = {
        "least budget": proof.budget == 1 and _NAMES_A_SMALL_BUDGET.search(words),
        "budget field": proof.budget_field == "max_tokens" and "max_completion_tokens" in words,
        "prefill fields": any(name in words for name in proof.prefill_fields),
        "thinking": thinking_is_unset and re.search("reasoning|thinking", words),
        "top_p": proof.top_p and "top_p" in words,
        "temperature": "temperature" in words,
        "cap": _NAMES_A_COUNT.search(words) and _NAMES_A_CAP.search(words),
        # A reasoning model may give rows only while it does not reason.
        "rows withheld": thinking_is_unset and proof.mode == "chat" and _WITHHELD.search(words),
    }
    if kind := next((kind for kind, is_seen in matches.items() if is_seen), None):
        return kind
    # Dynamo says only that 1000 is no byte, and some gateways say nothing at all.
    is_vague = symptom.status in (400, 422) and not _NAMES_A_LACK.search(words)
    return "high k" if is_vague and proof.top_k > 20 else ""
