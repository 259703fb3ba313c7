"""What every rung's trial works with."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from jevify.core.errors import VerificationError
from jevify.core.prompt import Prompt
from jevify.core.questions import Question
from jevify.core.rows import FRAGMENT, Row
from jevify.prompting.wording import RAW_PREFILL
from jevify.reading.canaries import QUESTIONS
from jevify.recipe.record import Mode, Proof, RungName
from jevify.rungs.protocol import Rung
from jevify.rungs.source import RungSource
from jevify.wire.showing import Evidence

Kind = TypeVar("Kind", bound=Rung)

CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}
TEXT, LABELS = QUESTIONS["words"]
OTHER_TEXT, OTHER_LABELS = QUESTIONS["noul"]

# Two honest readings of one row differ by less, even in half precision.
AGREEMENT = 0.25
LIKELY = -3  # Only logprobs above this are compared.


@dataclass
class Trial:
    """What the trials of one probe share: the endpoint, and all that was found so far."""

    source: RungSource
    notes: list[str] = field(default_factory=list)
    # Shown if no rung is proven. It may name flags, so it is never stored in the record.
    advice: list[str] = field(default_factory=list)
    custom_question: Question | None = None  # all that the model is expected to answer
    other_models: Sequence[str] = ()  # that the server lists
    proofs: dict[RungName, Proof] = field(default_factory=dict)  # so far
    symptoms: list[Exception] = field(default_factory=list)  # why each form of a rung failed
    evidence: dict[RungName, Evidence] = field(default_factory=dict)  # a request that shows it

    def keep_evidence(self, name: RungName, new: Evidence | None) -> None:
        """The first stays, unless it is a refusal and the new one an answer, which tells more."""
        kept = self.evidence.get(name)
        if new and (kept is None or (new.response.status == 200 and kept.response.status != 200)):
            self.evidence[name] = new

    def has_seen(self, kind: type[Exception]) -> bool:
        return any(isinstance(symptom, kind) for symptom in self.symptoms)

    def rung(self, kind: type[Kind], proof: Proof) -> Kind:
        rung = self.source.rung(kind.name, proof)
        assert isinstance(rung, kind)
        return rung

    def prompt(self, mode: Mode, text: str = TEXT) -> Prompt:
        prefill = RAW_PREFILL if mode == "raw" else ""
        return Prompt(text, system=self.source.recipe.prompt.system, prefill=prefill)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def long_state() -> str:
    """A few hundred tokens that no cache holds yet."""
    lines = (f"On day {day} the shop opened at nine and sold some bread." for day in range(1, 17))
    return f"Log {random.randrange(10**8, 10**9)}. " + " ".join(lines)


def gap(one: Row, other: Row) -> float | None:
    """The largest difference in nats between the likely tokens of two rows, if they share any."""
    ours, theirs = _named(one), _named(other)
    shared = [(ours[text], theirs[text]) for text in ours.keys() & theirs.keys()]
    return max((abs(a - b) for a, b in shared if max(a, b) > LIKELY), default=None)


def require_different(one: Row, other: Row) -> None:
    if one.tokens == other.tokens:
        raise VerificationError("Two different questions got exactly the same probabilities.")


def _named(row: Row) -> dict[str, float]:
    return {t.text: t.logprob for t in reversed(row.tokens) if t.text and FRAGMENT not in t.text}
