"""What `label` found."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from jevify.jobs.labelling.escalating import Escalation
from jevify.jobs.labelling.shares import Share
from jevify.runs.publishing import DryRun, Trial
from jevify.runs.summary import as_json
from jevify.runs.votes import VoteMetrics

Shares = dict[str, Share]  # by option


@dataclass(frozen=True)
class Topic:
    """A question as the user wrote it. One with tags was asked as a question for each."""

    id: str
    questions: tuple[str, ...]

    @property
    def is_tagged(self) -> bool:
        return self.questions != (self.id,)

    def largest(self, shares: Shares, most: int) -> list[str]:
        """The options in their own order, unless there are too many."""
        if len(shares) <= most:
            return list(shares)
        return sorted(shares, key=lambda name: -(shares[name].share or 0))[:most]

    def worth_showing(self, shares: Shares, most: int) -> list[str]:
        """The same, without a share of no, which is what yes leaves."""
        is_yes_or_no = shares.keys() == {"yes", "no"} and not self.is_tagged
        return ["yes"] if is_yes_or_no else self.largest(shares, most)


@dataclass(frozen=True)
class SomeRows:
    """The true shares of a part of the table."""

    rows: int
    shares: Shares


@dataclass(frozen=True)
class GroupFindings:
    """About one question in one group."""

    shares_of: Literal["model", "truth"]
    checked: int  # rows of the random sample


@dataclass(frozen=True)
class Group:
    """The rows that have one value in a column, or a date in one period."""

    rows: int  # that had something to ask
    shares: dict[str, Shares]
    questions: dict[str, GroupFindings]

    def checked(self, topic: Topic) -> int:
        return min(self.questions[id].checked for id in topic.questions)


@dataclass(frozen=True, kw_only=True)
class Findings:
    """About one question. A metric that does not apply is None."""

    shares_of: Literal["model", "truth"]
    answered: int
    gold_rows: int
    checked: int  # rows of the random sample that have a gold
    skipped: int  # and those that a person left empty
    covered: SomeRows | None  # the older rows, while the sample does not cover the new ones
    accuracy: float | None  # on the random sample, or else on the gold rows
    accuracy_rows: int  # how many of those have an answer
    majority: float | None  # the accuracy of always giving the commonest of those rows' golds
    mean_score: float | None  # the mean of ID_score, which is the model's
    abstained: int | None
    flip_rate: float | None  # how often the order of the options changed the answer
    nearest: VoteMetrics | None  # on the gold rows, or else on some of the examples
    escalation: Escalation | None

    @property
    def is_no_better_than_one_answer(self) -> bool:
        if self.accuracy is None or self.majority is None:
            return False
        return self.accuracy <= self.majority


@dataclass(frozen=True, kw_only=True)
class Labelling:
    """`asked`, `reused` and `failed` count questions. The other counts are of rows."""

    model: str
    rows: int
    asked: int = 0
    reused: int = 0
    failed: int = 0
    skipped: int = 0
    empty: int = 0
    limited_to: int | None = None  # the rows that `limit` or `head` chose, if it left any out
    escalated: int = 0
    requests: int = 0
    requests_saved: int | None = None  # of the second recipe's
    shown: tuple[str, ...] = ()  # the columns that the model saw
    shares: dict[str, Shares] = field(default_factory=dict)
    by_group: dict[str, Group] = field(default_factory=dict)
    tags: dict[str, dict[str, str]] = field(default_factory=dict)  # each with its own question's id
    to_review: int | None = None  # rows in the review sheet
    questions: dict[str, Findings] = field(default_factory=dict)
    files: tuple[str, ...] = ()
    exit_code: int = 0  # the highest of the failures'
    table: Any = field(default=None, repr=False, compare=False)  # None for a table from files
    warnings: tuple[str, ...] = ()
    dry_run: DryRun | None = None  # in place of answers, if nothing was to be asked
    trial: Trial | None = None  # in place of answers, if only a few rows were to be asked

    def topics(self) -> list[Topic]:
        """The questions in their order, with each one's tags together."""
        tagged = {
            own: Topic(id, tuple(tags.values()))
            for id, tags in self.tags.items()
            for own in tags.values()
        }
        return list(dict.fromkeys(tagged.get(id, Topic(id, (id,))) for id in self.questions))

    def covered(self, topic: Topic) -> SomeRows | None:
        """The true shares of the older rows, where all of its questions have them for the same."""
        found = [one for id in topic.questions if (one := self.questions[id].covered)]
        if len(found) < len(topic.questions) or len({one.rows for one in found}) > 1:
            return None
        if not topic.is_tagged:
            return found[0]
        pairs = zip(self.tags[topic.id], found, strict=True)
        return SomeRows(found[0].rows, {tag: one.shares["yes"] for tag, one in pairs})

    def groups_with_too_few_checks(self, topic: Topic) -> list[str]:
        """Empty where nothing at all was checked."""
        if not any(self.questions[id].checked for id in topic.questions):
            return []
        return [
            name
            for name, group in self.by_group.items()
            if any(group.questions[id].shares_of == "model" for id in topic.questions)
        ]

    def to_json(self) -> dict[str, Any]:
        """As `jevify label` prints it for programs."""
        if self.dry_run:
            return as_json(self.dry_run) | {"rows": self.rows, "reused": self.reused}
        if self.trial:
            return {"trial": as_json(self.trial)}
        data = as_json(replace(self, table=None))
        return {k: v for k, v in data.items() if k not in ("table", "warnings", "dry_run", "trial")}
