"""An item as its own row gives it, before what only the whole file can tell."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from jevify.core.content import Content, Picture, Values, pictures_in, text_in
from jevify.core.places import PLACE
from jevify.core.questions import Option, Question, QuestionType
from jevify.suites.items import Item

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
    option_columns: tuple[int, ...] = ()  # where they were shuffled: the column of each option
    answer: str | None = None
    gold: int | None = None
    state: str = ""
    images: tuple[Picture, ...] = ()
    folders: tuple[Path, ...] = ()  # from which the paths of its pictures start
    group: str | None = None
    cluster: str | None = None
    part: str = ""  # the question's id, where one row asks several
    starts_row: bool = True
    question: Question | None = None  # the user's own, where the row changes nothing in it
    values: Values | None = None  # for the names of a prompt
    blanks: tuple[str, ...] = ()  # those of the names whose cells are empty
    pair: tuple[str, ...] = ()
    fault: str = ""  # what the row has that keeps it from being asked, such as "no state"

    @property
    def contents(self) -> list[Content]:
        """All that it shows, apart from its images."""
        options = (part for one in self.options for part in (one.content, one.description))
        return [self.state, self.instructions, *options, *(self.values or {}).values()]

    @property
    def pictures(self) -> tuple[Picture, ...]:
        contents = [*(self.values or {}).values(), *(one.content for one in self.options)]
        return sum(map(pictures_in, contents), self.images)

    @property
    def has_places(self) -> bool:
        return bool(self.images) and any(PLACE.search(text_in(one)) for one in self.contents)

    def as_item(self, id: str, file: str = "") -> Item:
        question = self.question or _shared_question(self.type, self.instructions, self.options)
        about = (self.state, self.images, file, self.group, self.values)
        origin = (self.part, self.pair, self.cluster, self.option_columns)
        return Item(id, question, self.gold, *about, *origin)


_shared_question = lru_cache(maxsize=1024)(Question)
# Bounded: in a suite whose options never repeat, a full table would only add to the memory.
shared_option = lru_cache(maxsize=4096)(Option)
