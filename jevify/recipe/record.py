"""The two blocks of a recipe that jevify writes: `probe` and `tuning`."""

from math import exp
from statistics import fmean
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, model_validator

from jevify.core.questions import QuestionType

RungName = Literal[
    "local_logits", "token_ids", "reply_logprobs", "prompt_logprobs", "echo", "sampled"
]
LADDER: tuple[RungName, ...] = get_args(RungName)

Mode = Literal["chat", "raw"]
LabelKind = Literal["auto", "letters", "words"]
Layout = Literal["state_first", "question_first"]
# chat: messages to the chat route. messages: the same to the completions route. raw: plain text
# to the completions route. A form that ends in _ids sends token ids to SGLang's /generate.
Form = Literal["chat", "messages", "raw", "chat_ids", "raw_ids"]
Canaries = dict[str, list[float]]

CANARY_FLOOR = -7.0


class Block(BaseModel):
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
    form: Form = "chat"
    failed_forms: dict[str, str] = {}
    fields: dict[str, Any] = {}  # sent with every request
    prefill_fields: dict[str, Any] = {}  # sent when the last message is the assistant's
    temperature: float | None = 0.0
    budget_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    budget: int = Field(default=1, ge=1)
    top_k: int = Field(default=0, ge=0)
    lean_k: int | None = Field(default=None, ge=1)  # enough for a question with few options
    continues: bool = False  # a prefill is continued, not closed
    thinks: bool = False  # the model reasons by itself, and the row is read behind that
    shares_prefix: bool = False  # embedded: a shared prefix gives the same values as a plain pass
    frame: Frame | None = None
    images: bool = False
    several_images: bool = False
    backup: bool = False  # reads the same row as the chosen rung, so it may stand in for it

    @property
    def mode(self) -> Mode:
        return "raw" if self.form.startswith("raw") else "chat"


class Record(Block):
    """What a probe found."""

    rung: RungName
    insisted: bool = False  # the rung was named by the user
    mode: Mode
    rungs: dict[RungName, Proof]
    prompt_rows_after_answer: int | None = None
    images: bool = False
    images_reason: str | None = None
    prefill: str = ""
    thinking_switch: dict[str, Any] = {}
    top_k: int | None = None
    label_mass: float = 1.0
    noise: float = 0.0
    cache: bool = False
    fan_out: bool = True
    model: str | None = None  # as it was asked for
    served_model: str | None = None
    canaries: Canaries
    notes: list[str] = []
    settings: dict[str, str]  # a digest of each setting that the proof depends on
    date: str
    requests: int = 0

    @model_validator(mode="after")
    def _chosen_rung_is_proven(self) -> Self:
        if self.rung not in self.rungs or not self.proof.proven:
            raise ValueError(f"{self.rung} is not proven here; run jevify probe --rung {self.rung}")
        return self

    @property
    def proof(self) -> Proof:
        return self.rungs[self.rung]

    def moved_canary(self, others: Canaries) -> str | None:
        """The canary that moved most, in words, if one moved far or all moved somewhat."""
        moves = []
        for name, values in self.canaries.items():
            if len(others.get(name, ())) != len(values):
                return f"the canary {name!r} is missing"
            pairs = zip(values, others[name], strict=True)
            moves += [(self._move(was, now), name, was, now) for was, now in pairs]
        if not moves:
            return "the record has no canaries"
        most, name, was, now = max(moves)
        if most <= 1 and fmean(move[0] for move in moves) <= 0.4:
            return None
        return f"the canary {name!r} had logprob {was:.2f} and now has {now:.2f}"

    def _move(self, was: float, now: float) -> float:
        """As a share of what noise can explain."""
        if self.rung == "sampled":
            return abs(exp(was) - exp(now)) / 0.4
        # In half precision a logit moves in steps of 0.125, whenever the batch changes.
        return abs(was - now) / (0.2 + 2 * self.noise + 0.04 * abs(min(was, now)))


class TunedPrompt(Block):
    labels: LabelKind
    prefill: str
    layout: Layout
    think_tokens: int = Field(default=0, ge=0)


class Bias(Block):
    """Added to the log-probabilities of exactly these options."""

    type: QuestionType
    options: dict[str, Annotated[float, Field(ge=-100, le=100)]]
    question: str | None = None  # if set, of this question alone


class Threshold(Block):
    """Answers whose top probability is below `probability` are marked as abstained."""

    probability: float = Field(ge=0, le=1)
    max_error: float
    coverage: float
    rows: int
    answered: int = 0
    wrong: int = 0
    types: list[QuestionType]
    # Where the rows repeated a few questions or option lists, the guarantee is for these alone.
    questions: list[str] = []
    option_lists: list[list[str]] = []


class Tuning(Block):
    """What `jevify tune` chose, and the proof that it was chosen under."""

    identity: str
    canaries: Canaries
    prompt: TunedPrompt | None = None
    rotations: int = Field(default=1, ge=1)
    # By the number of options: how much the model favours each position, with letters and words.
    position_prior: dict[int, list[Annotated[float, Field(gt=0)]]] = {}
    word_position_prior: dict[int, list[Annotated[float, Field(gt=0)]]] = {}
    temperature: dict[QuestionType, Annotated[float, Field(ge=0.01)]] = {}
    bias: list[Bias] = []
    threshold: Threshold | None = None
    rows: int = 0
    date: str = ""

    @model_validator(mode="after")
    def _priors_fit(self) -> Self:
        priors = [*self.position_prior.items(), *self.word_position_prior.items()]
        if any(len(prior) != count for count, prior in priors):
            raise ValueError("a position prior needs one value for each option")
        return self
