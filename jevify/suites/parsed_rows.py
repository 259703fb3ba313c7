"""An item as its own row gives it, before what only the whole file can tell."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from jevify.core.questions import Option, QuestionType

YES_NO = (Option("yes"), Option("no"))


@dataclass(slots=True)
class ParsedRow:
    """`answer` is the gold as written, and `labels` are the row's own keys for its options."""

    line: int
    id: str = ""
    type: QuestionType = "choice"
    instructions: str = ""
    options: tuple[Option, ...] = ()
    labels: tuple[str, ...] = ()
    answer: str | None = None
    gold: int | None = None
    state: str = ""
    images: tuple[Path | bytes, ...] = ()
    group: str | None = None
    part: str = ""
    """The question's id, where one row asks several."""
    starts_row: bool = True
    blanks: tuple[str, ...] = ()
    """The names of a prompt whose cells are empty."""
    fault: str = ""
    """What the row has that keeps it from being asked, such as "no state"."""


def is_yes_no(options: tuple[Option, ...]) -> bool:
    return [option.name for option in options] == ["yes", "no"]


# Bounded: in a suite whose options never repeat, a full table would only add to the memory.
shared_option = lru_cache(maxsize=4096)(Option)
