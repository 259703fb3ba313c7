"""Answers, and System One's JSON for them."""

from dataclasses import dataclass
from typing import Any, Literal

from jevify.core.questions import Question, QuestionType


@dataclass(frozen=True, kw_only=True)
class Answer:
    """One question's answer. `values` and `raw_values` follow the order of its options."""

    question: Question
    values: tuple[float, ...]
    raw_values: tuple[float, ...] | None = None  # before tuning and rotations, if any applied
    rung: str
    labels: Literal["words", "letters", "own"] | None = None  # what the model was asked to say
    label_mass: float | None  # None on `native`, unless the server tells it
    error_bound: float
    noise: float = 0.0  # how far the server's own arithmetic may have moved a probability
    unseen: tuple[int, ...] = ()  # the options whose label the server did not return
    abstained: bool | None = None  # None without a tuned threshold
    max_error: float | None = None  # the share of wrong answers that the threshold was tuned for
    flipped: bool | None = None  # whether the top option changed between rotations
    rotations: int = 1  # how many orders of the options were read
    by_position: tuple[float, ...] | None = None  # over those, each position's mean raw probability
    packed: bool = False
    warnings: tuple[str, ...] = ()

    @property
    def type(self) -> QuestionType:
        """`choice`, `noul` or `score`."""
        return self.question.type

    @property
    def probabilities(self) -> dict[str, float]:
        """By option name; for a noul by "yes" and "no"; for a score by level, from "0"."""
        return dict(zip(self._keys, self.values, strict=True))

    @property
    def choice(self) -> str:
        """The name of the likeliest option or level."""
        return self.question.names[self.values.index(max(self.values))]

    @property
    def noul(self) -> float:
        """The probability of yes."""
        return self._values_of("noul")[0]

    @property
    def score(self) -> float:
        """The expected level, counted from 0."""
        return sum(level * value for level, value in enumerate(self._values_of("score")))

    @property
    def confidence(self) -> float:
        """How peaked the probabilities are, from 0 to 1. It is not the chance of being right."""
        values, count = self.values, len(self.values)
        if self.type == "score":
            top = values.index(max(values))
            spread = sum(value * abs(level - top) for level, value in enumerate(values))
            uniform = sum(abs(level - (count - 1) / 2) for level in range(count)) / count
            return max(0.0, 1 - spread / uniform)
        return min(1.0, max(0.0, (max(values) * count - 1) / (count - 1)))

    def to_json(self) -> dict[str, Any]:
        """System One's shape, with jevify's own fields beginning `x_`."""
        data: dict[str, Any] = {"type": self.type}
        if self.type == "noul":
            data["noul"] = self.noul
        else:
            data[self.type] = self.choice if self.type == "choice" else self.score
            data |= {"confidence": self.confidence, "probabilities": self.probabilities}
        if self.type == "score":
            data["legend"] = dict(zip(self._keys, self.question.names, strict=True))
        return data | self.extras()

    def extras(self) -> dict[str, Any]:
        """Our additions to the JSON."""
        raw = self.raw_values
        data = {
            "x_rung": self.rung,
            "x_labels": self.labels,
            "x_label_mass": self.label_mass,
            "x_error_bound": self.error_bound,
            "x_noise": self.noise or None,
            "x_raw_probabilities": raw and dict(zip(self._keys, raw, strict=True)),
            "x_unseen": [self._keys[option] for option in self.unseen] or None,
            "x_abstained": self.abstained,
            "x_max_error": self.max_error,
            "x_flipped": self.flipped,
            "x_rotations": self.by_position and self.rotations,
            "x_by_position": self.by_position and list(self.by_position),
            "x_packed": self.packed or None,
            "x_warnings": list(self.warnings) or None,
        }
        return {name: value for name, value in data.items() if value is not None}

    @property
    def _keys(self) -> tuple[str, ...]:
        if self.type == "score":
            return tuple(map(str, range(len(self.values))))
        return self.question.names

    def _values_of(self, kind: QuestionType) -> tuple[float, ...]:
        if self.type != kind:
            raise AttributeError(f"This is the answer to a {self.type}, so it has no `{kind}`.")
        return self.values


@dataclass(frozen=True, kw_only=True)
class Response:
    """The answers to some questions about one state."""

    model: str
    answers: dict[str, Answer]
    input_tokens: int
    output_tokens: int
    requests: int

    def __getitem__(self, question_id: str) -> Answer:
        return self.answers[question_id]

    def to_json(self) -> dict[str, Any]:
        """As `jevify ask` prints it for programs."""
        return {
            "model": self.model,
            "answers": {key: answer.to_json() for key, answer in self.answers.items()},
            "usage": {
                "input_tokens": self.input_tokens,
                "output_tokens": self.output_tokens,
                "x_requests": self.requests,
            },
        }
