"""One item's result, and the line of `results.jsonl` that holds it."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, GetPydanticSchema, TypeAdapter, with_config

from jevify.runs.journal import Journal
from jevify.runs.metrics import credit, top_options

RESULTS_FILE = "results.jsonl"

# JSON has no -Infinity. Any logprob this low is a probability of 0.
_LOGPROB_FLOOR = -1e30
_SUM_TOLERANCE = 0.02
# JSON allows these inside a string, but many readers take them for the end of the line.
_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")

# One number for each option. Read as a tuple, but a loaded run may hold it more compactly.
_PerOption = Annotated[Sequence[float], GetPydanticSchema(lambda _, read: read(tuple[float, ...]))]


@with_config(ConfigDict(strict=True, allow_inf_nan=False))
@dataclass(frozen=True, slots=True)
class Result:
    """An item as it was asked, with either its probabilities or an error.

    A stored line also has `correct`, which is computed again on reading. The earliest runs lack
    `labels`. Resuming one asks again, with a warning, the items whose phrases now get letters.
    """

    id: str
    gold: int | None
    type: str = "choice"
    question: str = ""
    question_id: str = ""  # where a row is asked several
    state: str = ""
    options: tuple[str, ...] = ()
    file: str = ""
    group: str | None = None
    cluster: str | None = None  # as the user named it; `Run.clusters` has all
    thumbnails: tuple[str, ...] = ()
    probabilities: _PerOption | None = None  # tuned, where tuning applies
    raw_probabilities: _PerOption | None = None
    logprobs: _PerOption | None = None  # cloze: each option's sum
    model_probabilities: _PerOption | None = None  # nearest: before the vote is counted in
    vote: _PerOption | None = None  # nearest: the examples' own; 0 where it was not offered
    lengths: tuple[int, ...] | None = None  # cloze: each option's characters
    labels: str | None = None  # words, letters, or with cloze `own`; not in the earliest runs
    label_mass: float | None = None
    error_bound: float = 0.0
    noise: float = 0.0
    unseen: tuple[int, ...] = ()  # options whose label the server did not return
    gold_upper: float | None = None  # the most that an unseen gold can hold
    gold_range: tuple[float, float] | None = None  # the least and most of any gold; not in old runs
    raw_error_bound: float | None = None  # these two are of `raw_probabilities`
    raw_gold_range: tuple[float, float] | None = None
    abstained: bool | None = None  # None without a threshold
    flipped: bool | None = None  # None without rotations
    shift: int | None = None  # where the first order was drawn: the option that was shown first
    rotations: int = 1  # how many orders were read; always 1 in old runs
    by_position: _PerOption | None = None  # over those, each place's mean raw probability
    packed: bool = False
    rung: str = ""
    input_tokens: int = 0
    requests: int = 0
    error: str | None = None
    code: str | None = None  # of the error
    exit_code: int = 0

    @property
    def correct(self) -> float | None:
        """The credit earned. None for an item that failed or has no gold."""
        if self.error is not None or self.probabilities is None or self.gold is None:
            return None
        return credit(self.probabilities, self.gold)

    @property
    def answer(self) -> str:
        """The name of the top option, or of each one in a tie. Empty for an item that failed."""
        top = top_options(self.probabilities) if self.probabilities else []
        return " | ".join(map(self.option_name, top))

    @property
    def state_values(self) -> dict[str, str]:
        """The texts in a state that is a JSON object, as the values of a prompt file are."""
        try:
            values = json.loads(self.state) if self.state.startswith("{") else {}
        except (ValueError, RecursionError):
            return {}
        return {name: text for name, text in values.items() if isinstance(text, str)}

    def option_name(self, position: int) -> str:
        return self.options[position] if self.options else f"option {position}"


_READER = TypeAdapter(Result)
_DEFAULTS = {field.name: field.default for field in fields(Result)}


def results_in(folder: Path) -> Journal[Result]:
    return Journal(folder / RESULTS_FILE, _encode_line, _decode_line)


def _encode_line(result: Result) -> bytes:
    """The line for a result. One that could not be read back is a ValueError."""
    if result.error is not None:
        result = replace(result, probabilities=None, raw_probabilities=None, logprobs=None)
    _check(result)
    data: dict[str, Any] = {"id": result.id, "gold": result.gold}
    if result.error is None:
        data["correct"] = result.correct
    for name, default in _DEFAULTS.items():
        if (value := getattr(result, name)) != default:
            data[name] = value
    if result.logprobs:
        data["logprobs"] = [max(logprob, _LOGPROB_FLOOR) for logprob in result.logprobs]
    text = json.dumps(data, ensure_ascii=False, allow_nan=False, default=list)
    text = _LINE_BREAKS.sub(lambda match: f"\\u{ord(match.group()):04x}", text)
    return text.encode(errors="replace") + b"\n"


def _decode_line(line: bytes) -> Result:
    result = _READER.validate_json(line)
    _check(result)
    return result


def _check(result: Result) -> None:
    count = len(result.probabilities or result.options)
    if count and result.gold is not None and not 0 <= result.gold < count:
        raise ValueError(f"gold is {result.gold}, but the options are 0 to {count - 1}")
    if result.error is not None:
        return
    if result.rotations < 1:
        raise ValueError(f"it has {result.rotations} rotations")
    if not result.probabilities:
        raise ValueError("it has neither probabilities nor an error")
    for name in (
        "options",
        "raw_probabilities",
        "logprobs",
        "lengths",
        "model_probabilities",
        "vote",
    ):
        if (values := getattr(result, name)) and len(values) != count:
            raise ValueError(f"it has {count} probabilities but {len(values)} {name}")
    for shares in (result.probabilities, result.raw_probabilities):
        if shares and not (min(shares) >= 0 and abs(sum(shares) - 1) <= _SUM_TOLERANCE):
            raise ValueError("its probabilities are negative or do not add up to 1")
