"""What an audit found."""

from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple

from jevify.core.intervals import Interval
from jevify.jobs.auditing.divergence import ShownToken

Cause = Literal["weights", "template", "tokenizer", "context", "images"]

MAX_KL = 0.004
# With less mass on the tokens that both sides list, a small divergence means nothing.
LEAST_COVERED = 0.1
SCALE_MODEL = "SmolLM2-135M-Instruct"
# By `benchmarks/run.py audit`: the same texts, against float32.
SCALE = (
    ("16-bit weights (f16)", 2.7e-6),
    ("16-bit arithmetic (bfloat16)", 0.0019),
    ("8-bit weights (Q8_0)", 0.0062),
    ("4-bit cache (q4_0)", 0.034),
    ("5-bit weights (Q5_0)", 0.086),
    ("4-bit weights (Q4_0)", 0.3),
)


class Finding(NamedTuple):
    """What the experiment for one cause showed."""

    outcome: Literal["same", "differs", "not shown", "not tested"]
    evidence: str


@dataclass(frozen=True)
class DifferingRow:
    """A row on which the sides are far apart, token by token."""

    context: str
    kl: float
    tokens: tuple[ShownToken, ...]

    def cells(self) -> list[tuple[str, ...]]:
        """Each token and its two probabilities, as they are shown."""
        return [
            (repr(text), *("not listed" if p is None else f"{p:.4f}" for p in both))
            for text, *both in self.tokens
        ]


@dataclass(frozen=True, kw_only=True)
class Audit:
    """A server against its reference. `kl` is a lower bound on the mean KL divergence of a row."""

    model: str
    reference: str
    findings: dict[Cause, Finding]
    kl: float
    kl_interval: Interval
    max_kl: float
    covered_mass: float
    top_agreement: float | None  # None if a side does not list a row's likeliest tokens
    texts: int
    rows: int
    worst_rows: tuple[DifferingRow, ...]
    requests: int = 0  # to the audited side
    reference_requests: int = 0
    warnings: tuple[str, ...] = ()

    @property
    def causes(self) -> list[Cause]:
        """Those whose experiment found a difference."""
        return [cause for cause, found in self.findings.items() if found.outcome == "differs"]

    @property
    def verdict(self) -> Literal["same", "differs"]:
        """`same` only where that was shown."""
        is_shown = self.findings["weights"].outcome == "same" and not self.causes
        return "same" if is_shown else "differs"

    @property
    def is_decided(self) -> bool:
        """False if the texts ran out before either verdict was shown."""
        return self.verdict == "same" or bool(self.causes)

    @property
    def headline(self) -> str:
        """The verdict and its causes, in a sentence."""
        if self.causes:
            return f"{self.model} differs from {self.reference}: {', '.join(self.causes)}."
        shown = "is" if self.is_decided else "could not be shown to be"
        return f"{self.model} {shown} the same as {self.reference}."

    @property
    def kl_summary(self) -> str:
        """The KL divergence and what it covers, in sentences."""
        low, high = self.kl_interval
        summary = (
            f"The KL divergence is at least {self.kl:.2g} nats per row (95% interval {low:.2g} to "
            f"{high:.2g}), over {self.rows:,} rows of {self.texts} texts. The limit is "
            f"{self.max_kl:g}. The divergence is a lower bound, because it uses only the tokens "
            f"that both servers list. Those hold {self.covered_mass:.0%} of the probability."
        )
        if self.top_agreement is None:
            return summary
        return f"{summary} The top token is the same in {self.top_agreement:.0%} of the rows."

    @property
    def on_the_scale(self) -> list[tuple[str, float, bool]]:
        """The known changes and this audit, smallest first, each with whether it is this audit.

        It is empty where the lower bound is too weak to be ranked among them.
        """
        if self.covered_mass < LEAST_COVERED:
            return []
        steps = [*((name, kl, False) for name, kl in SCALE), ("this server", self.kl, True)]
        return sorted(steps, key=lambda step: step[1])

    def to_json(self) -> dict[str, Any]:
        """As `jevify audit` prints it for programs."""
        data = asdict(self) | {
            "findings": {cause: found._asdict() for cause, found in self.findings.items()},
            "kl_interval": list(self.kl_interval),
            "worst_rows": [
                vars(r) | {"tokens": list(map(list, r.tokens))} for r in self.worst_rows
            ],
        }
        del data["warnings"]
        return {
            "verdict": self.verdict,
            "is_decided": self.is_decided,
            "causes": self.causes,
        } | data


@dataclass(frozen=True)
class SavedReference:
    """A file that later audits can take as their reference."""

    saved: str
    model: str
    texts: int
    bytes: int
    requests: int

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
