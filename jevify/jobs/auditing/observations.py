"""What an audit reads from one side. A saved file holds the same."""

from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict

from jevify.core.rows import Row, Token
from jevify.recipe.record import IMAGES_LEFT_OUT

LISTED = 256  # tokens of a row, where a server lists so many


class Data(BaseModel):
    """What is saved in a file, and so is validated strictly."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, protected_namespaces=())


class Listed(Data):
    """A row's likeliest tokens."""

    index: int | None  # how many tokens precede it
    texts: list[str]
    ids: list[int | None]
    logprobs: list[float]
    ceiling: float = 1.0  # the most that a token which is not listed can hold

    @classmethod
    def of(cls, row: Row) -> "Listed":
        # A whole row has no ceiling of its own. The last token may be the text's, however unlikely.
        ceiling = 1.0 if row.lossy else row.ceiling or row.tokens[-2].probability
        return cls(
            index=row.index,
            ceiling=float(f"{ceiling * 1.001:.4g}"),
            texts=[token.text for token in row.tokens],
            ids=[token.id for token in row.tokens],
            logprobs=[round(token.logprob, 4) for token in row.tokens],
        )

    @property
    def tokens(self) -> list[Token]:
        return list(map(Token, self.texts, self.logprobs, self.ids))


class Observation(Data):
    """What came of one prompt."""

    rows: list[Listed] = []  # the last follows the whole prompt
    tokens: list[tuple[str, int | None]] = []  # the prompt's, where they are seen
    rendered: str | None = None
    refusal: str | None = None
    is_cut: bool = False

    @classmethod
    def of(cls, rows: Iterable[Row], tokens: Iterable[Token] = ()) -> "Observation":
        return cls(rows=list(map(Listed.of, rows)), tokens=[(t.text, t.id) for t in tokens])

    @property
    def length(self) -> int | None:
        """The prompt's, in tokens."""
        return self.rows[-1].index if self.rows else None


class Traits(Data):
    """What a side can be read on, and how finely."""

    model: str
    rung: str
    date: str
    reads_plain_text: bool
    reads_chat: bool
    reads_images: bool
    images_reason: str | None  # why they are not proven
    rounding: float
    noise: float = 0.0  # between repeats, in nats

    @property
    def failed_on_images(self) -> bool:
        """Whether its probe tried pictures, and could not prove that the model sees them."""
        return not self.reads_images and self.images_reason not in (None, IMAGES_LEFT_OUT)
