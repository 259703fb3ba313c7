"""A recipe's `probe` block: what was proven, and how.

It holds the chosen rung, each rung's proof or reason, three canaries, and a digest of each setting
that the proof depends on. Version 2 has no counts of tokens. In version 1, the digests also leave
out more names, such as `bos_token`. `Record.outdated` says which records need a new probe.
"""

from collections.abc import Mapping
from math import exp
from statistics import fmean
from typing import Any, Final, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.recipe.weights import Weights, flattened

RungName = Literal[
    "local_logits",
    "token_ids",
    "reply_logprobs",
    "prompt_logprobs",
    "echo",
    "forced",
    "sampled",
    "native",
]
LADDER: tuple[RungName, ...] = get_args(RungName)

# An `images_reason` that an audit must recognise in stored recipes and references. Never reword it.
IMAGES_LEFT_OUT = "the probe was told to leave them out"

Mode = Literal["chat", "raw"]
LabelKind = Literal["auto", "letters", "words"]
Layout = Literal["state_first", "question_first"]
# See wire/forms.py.
FormName = Literal[
    "chat",
    "chat_legacy",
    "responses",
    "messages",
    "raw",
    "chat_ids",
    "raw_ids",
    "chat_grammar",
    "raw_grammar",
    "systemone",
    "decisions",
    "decisions_by_id",
]
Precision = Literal["float32", "bfloat16", "float16"]
Penalty = Literal["none", "found", "unknown"]
Canaries = dict[str, list[float]]

RECORD_VERSION: Final = 3
# The header in which `jevify serve` gives the id of its recipe.
SERVED_RECIPE = "x-jevify-model-id"
CANARY_FLOOR = -7.0
# The prompts with which a check may show a picture, and the colour of each.
PICTURES = {"red picture": "red", "blue picture": "blue"}
# A logit of 16 bits has been rounded in every layer, not only in the last.
_STEPS_OF_ERROR = 2
# These make the tokens of a prompt in a step of their own, so one proof holds for both modes.
_WITHOUT_A_TEMPLATE: dict[RungName, FormName] = {
    "local_logits": "raw",
    "prompt_logprobs": "raw_ids",
    "forced": "raw_grammar",
}
_SCORING_RUNGS = ("local_logits", "prompt_logprobs", "echo", "forced")


class Block(BaseModel):
    """A part of a recipe: immutable, and with no unknown keys."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, protected_namespaces=()
    )

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Frame(Block):
    """What the chat template puts around a question and its answer, as seen in prompt rows."""

    opening: str = ""
    bridge: str = ""  # between the question and the answer
    gap: str = ""  # whitespace that joins the reply's first token
    tail: list[str] = []
    tail_ids: list[int | None] = []


class Proof(Block):
    """Whether one rung works and, if it does, how its requests must be made."""

    proven: bool
    reason: str | None = None
    form: FormName = "chat"
    failed_forms: dict[str, str] = {}
    fields: dict[str, Any] = {}  # sent with every request
    prefill_fields: dict[str, Any] = {}  # sent when the last message is the assistant's
    temperature: float | None = 0.0
    top_p: float | None = 1.0
    budget_field: Literal["max_tokens", "max_completion_tokens", "max_output_tokens"] = "max_tokens"
    budget: int = Field(default=1, ge=1)
    top_k: int = Field(default=0, ge=0)
    lean_k: int | None = Field(default=None, ge=1)  # enough for a question with few options
    rounding: float = Field(default=0, ge=0)  # the step of its logprobs, where that is coarse
    samplers: dict[str, int | float] = {}  # sampled: the values that switch each off
    choices: int = Field(default=1, ge=1)  # sampled: how many replies one request gives
    padding: int = Field(default=0, ge=0)  # sampled: dots that keep a penalty from the labels
    penalty: Penalty | None = None  # sampled: what the tests for a repetition penalty showed
    cut: float = Field(default=0, ge=0)  # sampled: the mass that a sampler may still cut off
    blank_state: str = ""  # native: what stands for no state, where an empty one is refused
    served_recipe: str = ""  # native: if the server is a `jevify serve`, the id of what it serves
    continues: bool = False  # a prefill is continued, not closed
    thinks: bool = False  # the model reasons by itself, and the row is read after that
    shares_prefix: bool = False  # embedded: a shared prefix gives the same values as a plain pass
    frame: Frame | None = None
    images: bool = False
    several_images: bool = False
    # From version 3 on. Whatever is None here is proven on first need.
    images_in_place: bool | None = None
    images_read: int | None = Field(default=None, ge=1)  # the most that one prompt was seen to hold
    images_beyond: str | None = None  # what the server does with more, where it has a cap
    backup: bool = False  # reads the same row as the chosen rung, so it may stand in for it

    @property
    def mode(self) -> Mode:
        return "raw" if self.form.startswith("raw") else "chat"

    @property
    def images_proven(self) -> int:
        return self.images_read or int(self.images) + int(self.several_images)

    @property
    def scores_by_id(self) -> bool:
        """Whether it scores tokens that it makes itself, in either mode."""
        return self.form.endswith(("_ids", "_grammar"))


class Record(Block):
    """What a probe found."""

    version: Literal[1, 2, 3] = 1
    rung: RungName
    insisted: bool = False  # the rung was named by the user
    mode: Mode
    rungs: dict[RungName, Proof]
    raw_rungs: dict[RungName, Proof] = {}  # what reads plain text, beside a chat recipe
    prompt_rows_after_answer: int | None = None
    images: bool = False
    images_in_place: bool | None = None
    max_images: int | None = None  # the server's cap, where the probe met one
    images_reason: str | None = None  # why there are none, or no more
    prefill: str = ""
    thinking_switch: dict[str, Any] = {}
    top_k: int | None = None
    label_mass: float = 1.0
    noise: float = 0.0
    date_noise: float = 0.0  # how far the canaries move with the date that the template states
    rounding: float = 0.0  # the step of the model's logits, where they have 16 bits
    device: str | None = None  # what the embedded engine ran on
    dtype: Precision | None = None
    cache: bool = False
    fan_out: bool = True
    model: str | None = None  # as it was asked for
    served_model: str | None = None
    special_tokens: list[str] = []  # of this model, beyond those that jevify knows by their shape
    canaries: Canaries
    # For a model that answers only its own prompt: the tokens of each canary, in place of labels.
    canary_tokens: dict[str, list[str]] = {}
    # From version 3 on. The length of each prompt of a check, where the server counts it alike
    # every time, and by how many tokens a date in the template could change that.
    token_counts: dict[str, int] = {}
    token_slack: int = Field(default=0, ge=0)
    canary_ids: dict[str, int] = {}  # token_ids: each token that begins a canary's label
    notes: list[str] = []
    settings: dict[str, str]  # a digest of each setting that the proof depends on
    date: str
    requests: int = 0

    @model_validator(mode="after")
    def _chosen_rung_is_proven(self) -> Self:
        if self.rung not in self.rungs or not self.proof.proven:
            raise ValueError(
                f"{self.rung} is not proven here. Probe with {flag('rung', self.rung)}"
            )
        return self

    @property
    def proof(self) -> Proof:
        return self.rungs[self.rung]

    @property
    def is_unverified(self) -> bool:
        """Whether the server gives probabilities whose row nobody has verified."""
        return self.rung == "native" and not self.proof.served_recipe

    @property
    def in_use(self) -> dict[RungName, Proof]:
        """The chosen rung, then those that may stand in for it."""
        backups = {name: one for name, one in self.rungs.items() if one.proven and one.backup}
        return {self.rung: self.proof} | backups

    @property
    def on_plain_text(self) -> dict[RungName, Proof]:
        """The rungs that read a text with no chat template, strongest first."""
        proofs = dict(self.in_use) if self.mode == "raw" else {}
        for name, proof in (self.rungs | self.raw_rungs).items():
            if proof.proven and name in _WITHOUT_A_TEMPLATE and not proof.frame:
                proofs.setdefault(name, proof.but(form=_WITHOUT_A_TEMPLATE[name], thinks=False))
            elif proof.mode == "raw" and (proof.frame or name in self.raw_rungs):
                proofs.setdefault(name, proof)
        return proofs

    @property
    def scores_text(self) -> bool:
        proofs = self.on_plain_text.items()
        return any(name in _SCORING_RUNGS and not proof.thinks for name, proof in proofs)

    @property
    def imprecision(self) -> float:
        """How far the server's arithmetic may move a logprob, in nats."""
        return max(self.noise, _STEPS_OF_ERROR * self.rounding)

    @property
    def outdated(self) -> str | None:
        """What an earlier probe did not test, where that can give a wrong number."""
        if self.version == 1 and self.rung == "sampled":
            return "that the server's samplers are off"
        if self.rung == "sampled" and not (self.proof.penalty or self.proof.padding):
            return "for a repetition penalty in a way that a confident model cannot hide"
        if self.version == 1 and self.proof.scores_by_id and ":" in (self.model or ""):
            return "that /generate reads this adapter and not its base model"
        return None

    def refuse_if_outdated(self, probe_command: str) -> None:
        """Before anything is asked. Stored runs that hold such a record still open."""
        if self.outdated:
            raise InputError(
                f"The probe that made this recipe did not test {self.outdated}, so its numbers "
                f"may be wrong. To go on, re-run the probe ({probe_command}).",
                code="not_probed",
            )

    def moved_count(self, counts: Mapping[str, int]) -> str | None:
        """A prompt of a check that has another length now, in words."""
        recorded = self.token_counts
        moves = {name: now - recorded.get(name, now) for name, now in counts.items() if now}
        # A date shortens every prompt alike, and a dropped picture only its own.
        by_the_date = min([0, *(move for name, move in moves.items() if name not in PICTURES)])
        for name, move in moves.items():
            if abs(move) > self.token_slack or move < by_the_date:
                return f"the prompt {name!r} had {recorded[name]} tokens and now has {counts[name]}"
        return None

    def moved_canary(self, others: Canaries) -> str | None:
        """The canary that moved most, in words, if one moved far or all moved somewhat."""
        moves = []
        for name, values in self.canaries.items():
            if len(others.get(name, ())) != len(values):
                return f"the test question {name!r} is missing"
            pairs = zip(values, others[name], strict=True)
            moves += [(self._move(was, now), name, was, now) for was, now in pairs]
        if not moves:
            return "the record has no canaries"
        most, name, was, now = max(moves)
        if most <= 1 and fmean(move[0] for move in moves) <= 0.4:
            return None
        return f"the answer to a test question had logprob {was:.2f}, and now has {now:.2f}"

    @property
    def weights(self) -> Weights:
        return Weights.of(flattened(self.canaries), dict(self))

    def _move(self, was: float, now: float) -> float:
        """As a share of what noise can explain."""
        if self.rung == "sampled":
            return abs(exp(was) - exp(now)) / 0.4
        # In half precision a logit moves in steps of 0.125, whenever the batch changes.
        tolerance = 0.2 + 2 * self.noise + self.date_noise + 0.04 * abs(min(was, now))
        return abs(was - now) / tolerance
