"""A recipe's `tuning` block: what `tune` fitted, and which questions each fit is for."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from jevify.core import keys
from jevify.core.questions import Question, QuestionType
from jevify.recipe.record import Block, Canaries, LabelKind, Layout

# So many questions are a fixed set. More stand for a kind of question, of which new ones will come.
MOST_FIXED = 20


class Scope(Block):
    """Questions of one type. The wording and the options narrow it, where they are given."""

    type: QuestionType
    question: str | None = None
    options: list[str] | None = None
    descriptions: list[str] = []

    @classmethod
    def of(cls, question: Question) -> Self:
        return cls(
            type=question.type,
            question=question.text.strip(),
            options=list(question.names),
            descriptions=question.descriptions,
        )

    def covers(self, question: Question) -> bool:
        has_options = self.options is None or (
            tuple(self.options) == question.names and self.descriptions == question.descriptions
        )
        # A fit for a whole type was made in jevify's wording, and says nothing of another prompt.
        has_wording = self.question == question.text.strip() or not (
            self.question is not None or question.prompt
        )
        return self.type == question.type and has_wording and has_options

    def resembles(self, question: Question) -> bool:
        has_names = question.type != "noul" and set(self.options or ()) == set(question.names)
        return has_names or self.question == question.text.strip()


def scopes_of(questions: Iterable[Question]) -> list[Scope]:
    """For each type: its questions if they are few, else the whole type."""
    by_type: dict[QuestionType, list[Question]] = {}
    for question in dict.fromkeys(questions):
        by_type.setdefault(question.type, []).append(question)
    return [
        scope
        for kind, own in by_type.items()
        for scope in (map(Scope.of, own) if len(own) <= MOST_FIXED else [Scope(type=kind)])
    ]


class TunedPrompt(Block):
    """The prompt settings that a tuning chose over the recipe's."""

    labels: LabelKind
    prefill: str
    layout: Layout
    think_tokens: int = Field(default=0, ge=0)


class Bias(Block):
    """Added to the log-probabilities of exactly these options."""

    type: QuestionType
    options: dict[str, Annotated[float, Field(ge=-100, le=100)]]
    question: str | None = None  # if set, of this question alone
    descriptions: list[str] | None = None  # if set, of the options so described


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
    descriptions: list[list[str]] = []


class Tuning(Block):
    """What one run of `tune` chose, and the proof that it was chosen under."""

    applies_to: list[Scope] | None = None  # version 1 did not record it, and applies everywhere
    phrases: bool = False  # it was fitted when `labels: auto` also took options of several words
    labels_version: int = 1  # of the rule of `labels: auto`, where the server makes that matter
    identity: str
    canaries: Canaries
    examples: str | None = None  # the digest of the few-shot examples that its prompts held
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

    @property
    def digest(self) -> str:
        return keys.of_tuning(self.model_dump())


class Tunings(Block):
    """A recipe's `tuning` block."""

    version: Literal[2, 3]  # 3 where a fit has `examples`
    fits: list[Tuning] = []

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, data: Any) -> Any:
        is_one_fit = isinstance(data, dict) and "identity" in data
        return {"version": 2, "fits": [data | {"phrases": True}]} if is_one_fit else data

    def with_fit(self, new: Tuning) -> Self:
        """The new fit takes over its own questions, and the older ones keep the rest."""
        fits = []
        for fit in self.fits:
            left = [scope for scope in fit.applies_to or () if scope not in (new.applies_to or ())]
            if fit.examples != new.examples:
                fits.append(fit)
            elif left or fit.applies_to is None:
                fits.append(fit.but(applies_to=left or None))
        return self.but(version=3 if new.examples else self.version, fits=[*fits, new])


def meant_by(question: Question, fits: Sequence[Tuning]) -> tuple[str, Sequence[str]] | None:
    """A tuned wording and options from which these differ only in how they were typed."""
    typed = question.text.strip(), question.names
    tuned = {
        (text or typed[0], tuple(names or typed[1]))
        for fit in fits
        for text, names in _fixed_questions(fit, question.type)
        if text or names
    }
    if question.prompt or typed in tuned:
        return None
    bare = list(map(_bare, (typed[0], *typed[1])))
    return min((one for one in tuned if list(map(_bare, (one[0], *one[1]))) == bare), default=None)


def _fixed_questions(
    fit: Tuning, kind: QuestionType
) -> Iterator[tuple[str | None, list[str] | None]]:
    """None stands for any wording, or any options."""
    scopes = [scope for scope in fit.applies_to or () if scope.type == kind]
    yield from ((scope.question, scope.options) for scope in scopes)
    # A fit for a whole type may still have a threshold for a few wordings or lists.
    is_wide = fit.applies_to is None or any(scope.question is None for scope in scopes)
    if is_wide and (threshold := fit.threshold) and kind in threshold.types:
        yield from product(threshold.questions or [""], threshold.option_lists or [[]])


def _bare(text: str) -> str:
    return re.sub(r"[.?!:;,…。\uff1f\uff01؟]+$", "", "".join(text.casefold().split()))


def fit_for(question: Question, fits: Sequence[Tuning]) -> Tuning | None:
    """Of the fits that cover a question: the narrowest, and of those the latest."""
    best, narrowest = None, -1
    for fit in fits:
        covering = [scope for scope in fit.applies_to or () if scope.covers(question)]
        parts = ((scope.question is not None) + (scope.options is not None) for scope in covering)
        narrowness = max(
            parts, default=-1 if fit.applies_to is None and not question.prompt else -2
        )
        if narrowness >= narrowest:
            best, narrowest = fit, narrowness
    return best
