"""What the answers add up to, once every row has been asked: metrics, shares and warnings."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, mode

from jevify.core.display import counted, quoted
from jevify.core.flags import flag
from jevify.core.questions import grades_of, mean_grade
from jevify.core.rows import BOUND_THAT_MATTERS, UNVERIFIED
from jevify.jobs.labelling.answers import Answers, Mark
from jevify.jobs.labelling.escalating import Escalation
from jevify.jobs.labelling.plan import Plan
from jevify.jobs.labelling.result import Findings, Group, Shares
from jevify.jobs.labelling.shares import FEWEST_GOLDS
from jevify.jobs.labelling.totals import QuestionShares
from jevify.runs.metrics import credit
from jevify.runs.phrases import vote_caution
from jevify.runs.votes import VoteMetrics

_MANY_ROWS = 30

Tags = Mapping[str, Mapping[str, str]]  # for each question with tags, each tag's own id


@dataclass(frozen=True, kw_only=True)
class AnsweredQuestion:
    """One question, with all that the run has learnt about it."""

    id: str
    plan: Plan
    answers: Answers
    shares: QuestionShares
    marks: Sequence[Mark]  # those that have a column
    vote: VoteMetrics | None
    escalation: Escalation | None
    has_golds_in_one_place: bool
    is_unverified: bool

    @cached_property
    def findings(self) -> Findings:
        own, shares = self.answers, self.shares
        golds, answered = self.plan.scan.golds.get(self.id, {}), own.count(Mark.ANSWERED)
        judged = self._judged
        credits = [credit(own.probabilities(at), gold) for at, gold in judged.items()]
        classes = Counter(judged.values())
        is_varied = len(judged) >= FEWEST_GOLDS and len(classes) > 1
        counts = {mark: own.count(mark) for mark in self.marks}
        grades = grades_of(self.plan.questions[self.id])
        score = mean_grade(grades, own.mean_probabilities()) if grades else None
        return Findings(
            shares_of="truth" if shares.are_true else "model",
            answered=answered,
            gold_rows=len(golds),
            checked=shares.sample.checked,
            skipped=shares.sample.skipped,
            covered=shares.of_covered_rows(),
            accuracy=fmean(credits) if credits and not self.has_golds_in_one_place else None,
            accuracy_rows=len(credits),
            majority=max(classes.values()) / len(judged) if is_varied else None,
            mean_score=score if answered else None,
            abstained=counts.get(Mark.ABSTAINED),
            flip_rate=counts[Mark.FLIPPED] / (answered or 1) if Mark.FLIPPED in counts else None,
            nearest=self.vote,
            escalation=self.escalation,
        )

    def warnings(self) -> Iterator[str]:
        own = self.answers
        if caution := self.shares.caution():
            yield caution
        if (first := own.first(Mark.LOW_MASS)) is not None:
            yield (
                f"On {counted(own.count(Mark.LOW_MASS), 'row')}, the model was more likely to say "
                "something else than to name one of your options. Those answers are less reliable. "
                f"The first is data row {first + 1:,}. Try other options, or a larger model."
            )
        if count := own.count(Mark.LOOSE_BOUND):
            yield (
                f"The probabilities of {counted(count, 'answer')} could be off by more than "
                f"{BOUND_THAT_MATTERS}. The column {quoted(f'{self.id}_error_bound')} "
                "says by how much."
            )
        if self.is_unverified:
            yield UNVERIFIED
        if self.has_golds_in_one_place:
            yield (
                "No accuracy is given, because the right answer always has the same position among "
                "the options. A model that favours that position would seem accurate. To ask in "
                f"every order, add {flag('rotations', len(own.names))}."
            )
        found = self.findings
        # With two options, the second may simply be rare.
        if len(own.names) > 2 and found.answered >= _MANY_ROWS:
            rows_with = own.rows_with_each()
            if found.answered in rows_with:
                only = quoted(own.names[rows_with.index(found.answered)])
                yield f"The model gave every row the answer {only}. Look at a few of the rows."
        if found.is_no_better_than_one_answer:
            commonest = own.names[mode(self._judged.values())]
            yield (
                f"The model is right on {found.accuracy:.0%} of the rows with a known answer. "
                f"Always answering {quoted(commonest)} would score {found.majority:.0%}. So do "
                "not rely on its answer for any one row. Try a larger model."
            )
        yield from own.positions.warnings()
        yield from vote_caution(self.vote)

    @cached_property
    def _judged(self) -> dict[int, int]:
        """The golds that the accuracy rests on, by their rows' places."""
        golds = self.shares.golds_for_accuracy()
        return {at: gold for at, gold in golds.items() if self.answers.top(at)}


def warnings_of(questions: Mapping[str, AnsweredQuestion]) -> list[str]:
    """What holds for several questions is said once."""
    ids_of: dict[str, list[str]] = {}
    for id, question in questions.items():
        for warning in question.warnings():
            ids_of.setdefault(warning, []).append(id)
    return [f"{', '.join(ids)}: {warning}" for warning, ids in ids_of.items()]


def shares_of(questions: Mapping[str, AnsweredQuestion], tags: Tags) -> dict[str, Shares]:
    return _with_tags({id: own.shares.of_the_table() for id, own in questions.items()}, tags)


def group_of(rows: Sequence[int], questions: Mapping[str, AnsweredQuestion], tags: Tags) -> Group:
    found = {id: own.shares.of_group(rows) for id, own in questions.items()}
    shares = _with_tags({id: shares for id, (shares, _) in found.items()}, tags)
    return Group(len(rows), shares, {id: findings for id, (_, findings) in found.items()})


def _with_tags(shares: dict[str, Shares], tags: Tags) -> dict[str, Shares]:
    """A question with tags has each tag's share of yes."""
    return shares | {
        id: {tag: shares[own]["yes"] for tag, own in ids.items()} for id, ids in tags.items()
    }
