"""What a dialect asks of the engine, and what it gets back."""

from dataclasses import dataclass, field
from typing import Literal

Channel = Literal["content", "reasoning", "marker"]


@dataclass
class Generation:
    """A request's settings, in no server's spelling."""

    is_chat: bool
    max_tokens: int = 16
    min_tokens: int = 0
    ignore_eos: bool = False
    stop: tuple[str, ...] = ()
    samples: int = 1
    temperature: float = 1.0
    top_k: int = 0
    top_p: float | None = None
    min_p: float = 0.0
    # Whether top_k, top_p and min_p come before the temperature, as in llama.cpp.
    filters_first: bool = False
    # Divides the logit of each token that stands among so many before.
    penalty: float = 1.0
    penalty_window: int = 2**31
    penalises_each: bool = False  # once for each time that a token stands there
    seed: int | None = None
    logit_bias: dict[int, float] = field(default_factory=dict)
    allowed_ids: tuple[int, ...] = ()
    forced_ids: tuple[int, ...] = ()  # the reply, as a grammar of token ids dictates it
    # How many alternatives each reply row and each prompt row lists. None asks for no rows.
    top: int | None = None
    prompt_top: int | None = None
    prompt_start: int = 0
    named_ids: tuple[int, ...] = ()
    echo: bool = False
    stream: bool = False
    # The stage of sampling at which the reported values are taken.
    values: Literal["raw", "scaled", "sampled"] = "raw"
    # Text that the reply repeats before its own.
    repeated_text: str = ""


@dataclass(slots=True)
class ListedToken:
    """One token in a row. A fault may take away its bytes or its value."""

    id: int
    text: str
    piece: bytes | None
    logprob: float | None
    rank: int


@dataclass(slots=True)
class ScoredToken:
    """The token at one position, with its row."""

    token: ListedToken
    top: tuple[ListedToken, ...] = ()
    named: tuple[ListedToken, ...] = ()
    # What this token adds to the reply: nothing for an end marker or half a character.
    released: str = ""
    channel: Channel = "content"


@dataclass
class Completion:
    """What the model read and wrote for one sample."""

    prompt_ids: tuple[int, ...]
    # The first prompt row has no value. None where no prompt rows were asked for.
    prompt_rows: list[ScoredToken] | None
    reply: list[ScoredToken]
    finish_reason: str | None
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    index: int = 0
