"""The job: each text's logprob, token by token."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import exp, fsum, log
from typing import Any

from jevify.core import blocking
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.progress import Progress
from jevify.core.rows import FRAGMENT
from jevify.session import Scored, Session

# A longer window takes the embedded engine gigabytes, and seldom changes the perplexity much.
WINDOW = 2048


@dataclass(frozen=True, kw_only=True)
class Likelihood:
    """Of one text or, with `texts`, of several together."""

    name: str
    rung: str
    bytes: int  # of what was scored, in UTF-8
    by_token: tuple[tuple[str, float], ...] = field(repr=False)  # each text, with its logprob
    skipped: str = ""  # the first token, where nothing precedes it
    texts: tuple["Likelihood", ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def logprob(self) -> float:
        """The sum, in nats."""
        return fsum(logprob for _, logprob in self.by_token)

    @property
    def tokens(self) -> int:
        """How many tokens were scored."""
        return len(self.by_token)

    @property
    def perplexity(self) -> float:
        """It compares only models with one tokenizer."""
        return exp(min(-self.logprob / self.tokens, 700))

    @property
    def bits_per_byte(self) -> float:
        """Over the UTF-8 bytes that were scored, so it compares any two models."""
        return -self.logprob / log(2) / max(self.bytes, 1)

    def to_json(self) -> dict[str, Any]:
        """As `jevify likelihood` prints it for programs."""
        names = ("logprob", "tokens", "perplexity", "bits_per_byte", "bytes", "rung")
        data = {name: getattr(self, name) for name in names}
        if self.texts:
            return data | {"texts": [{"name": one.name} | one.to_json() for one in self.texts]}
        return data | {"skipped": self.skipped, "by_token": list(map(list, self.by_token))}


def score_texts(
    session: Session, texts: Mapping[str, str], context: str, window: int, progress: Progress
) -> Likelihood:
    if window < 2:
        raise InputError(f"{flag('window')} must be 2 or more.")
    for name, text in texts.items():
        if not text.strip():
            raise InputError(f"{name} is empty, so there is nothing to score.")
    rung = session.text_rung

    async def work() -> list[list[Scored]]:
        async with session:
            jobs = [(context, [text]) for text in texts.values()]
            return await session.likelihoods(jobs, advance, window=window)

    with progress.counting(len(texts)) as advance:
        found = blocking.wait(work())
    # The end of the context's whitespace is scored with the text. A fragment counts as a byte.
    moved = len(context.encode()) - len(context.rstrip().encode())
    parts = tuple(
        Likelihood(
            name=name,
            rung=rung,
            bytes=moved
            + len(scored.text.encode())
            - len(scored.skipped.replace(FRAGMENT, "?").encode()),
            by_token=tuple((token.text, token.logprob) for token in scored.tokens),
            skipped=scored.skipped,
            warnings=tuple(progress.warnings),
        )
        for name, (scored,) in zip(texts, found, strict=True)
    )
    if len(parts) == 1:
        return parts[0]
    return Likelihood(
        name=f"{len(parts)} texts",
        rung=rung,
        bytes=sum(part.bytes for part in parts),
        by_token=tuple(pair for part in parts for pair in part.by_token),
        texts=parts,
        warnings=tuple(progress.warnings),
    )
