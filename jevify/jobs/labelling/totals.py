"""One question's shares, for the table and for its groups. True ones only where they hold."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from jevify.core.display import counted
from jevify.core.flags import flag
from jevify.jobs.labelling.answers import Answers
from jevify.jobs.labelling.checks import Checks
from jevify.jobs.labelling.result import GroupFindings, Shares, SomeRows
from jevify.jobs.labelling.sampling import priority_by
from jevify.jobs.labelling.shares import (
    FEWEST_GOLDS,
    MOST_SKIPPED,
    MOST_UNCOVERED,
    MOST_UNCOVERED_IN_A_GROUP,
    Estimator,
    Sample,
    Share,
    looks_chosen,
    model_shares,
)

_NO_SAMPLE = Sample((), {}, {})
_UNCORRECTED = "so these shares still include the model's mistakes."


class QuestionShares:
    """`to_review` is how many rows this run's review sheet has, if it writes one."""

    def __init__(
        self, id: str, answers: Answers, checks: Checks, is_declared: bool, to_review: int | None
    ) -> None:
        self._answers, self._plan, self._to_review = answers, checks.plan, to_review
        self._rows, self._golds = self._plan.scan.askable, self._plan.scan.golds.get(id, {})
        self._sampler, self._given = checks.sampler(id), checks.given[id]
        self._looks_chosen = False
        self.sample = self._random_sample(checks.in_the_table[id] if is_declared else {})
        self._true = self._true_shares(self._rows, self.sample)

    @property
    def are_true(self) -> bool:
        return self._true is not None

    def golds_for_accuracy(self) -> Mapping[int, int]:
        """The random sample's, if it is large enough. Else each gold that was given, once.

        A check also covers the rows that repeat its text. To count those would weigh a common
        text twice: it is likelier to be sampled, and then has more rows.
        """
        if self.sample.checked < FEWEST_GOLDS:
            return self._given
        return {place: self._golds[place] for place in self.sample.places if place in self._golds}

    def of_the_table(self) -> Shares:
        return self._named(self._true or model_shares(self._answers))

    def of_covered_rows(self) -> SomeRows | None:
        """Until the sample has grown with the table, the rows that it covers have true shares."""
        rows = list(self.sample.weights)
        found = None if self._true else self._true_shares(rows, self.sample)
        return SomeRows(len(rows), self._named(found)) if found else None

    def of_group(self, rows: Sequence[int]) -> tuple[Shares, GroupFindings]:
        sample = self.sample.within(rows)
        found = self._estimator.true_shares(rows, sample, MOST_UNCOVERED_IN_A_GROUP)
        shares = self._named(found or self._estimator.model_shares(rows))
        return shares, GroupFindings("truth" if found else "model", sample.checked)

    def caution(self) -> str | None:
        """Why there are golds and no true shares, or what has widened their intervals."""
        sample, uncovered = self.sample, len(self._rows) - len(self.sample.weights)
        skipped = f"{sample.skipped:,} of the {len(sample.places):,} sampled rows were skipped"
        fill_them_in = f"answer the blank rows, and give their review sheet as {flag('gold')}."
        if self._true and sample.skipped:
            return (
                f"{skipped}. They could have any answer, so the intervals are wider. To narrow "
                f"the intervals, {fill_them_in}"
            )
        if not self._plan.are_rows_random and (self._golds or self._to_review):
            return (
                "Only the first rows or only some groups were asked, so checking them cannot give "
                "true shares of the table. For those, label all of its rows."
            )
        if self._true or not self._golds:
            return None
        if self._looks_chosen:
            return (
                "The rows with a known answer do not look like a random sample. They are bunched "
                "in the table, or the model is unusually sure or unsure of them, "
                f"{_UNCORRECTED} Draw a random sample with {flag('review', 200)}."
            )
        if sample.weights and uncovered > MOST_UNCOVERED * len(self._rows):
            were = "was" if uncovered == 1 else "were"
            return (
                f"{counted(uncovered, 'row')} {were} added or changed after the sample was drawn, "
                f"so for now only the older rows can have true shares. {self._how_to_cover()}"
            )
        if sample.skipped > MOST_SKIPPED * len(sample.places):
            return f"{skipped}, {_UNCORRECTED} For true shares, {fill_them_in}"
        if not sample.places and len(self._golds) >= FEWEST_GOLDS:
            return (
                f"{len(self._golds):,} rows have a known answer, but they may not be a random "
                f"sample, {_UNCORRECTED} Draw a sample with {flag('review', 200)}. If those rows "
                f"were picked at random, add {flag('gold_is_random', True)}."
            )
        if sample.checked < FEWEST_GOLDS:
            return f"Fewer than {FEWEST_GOLDS} random rows have been checked, {_UNCORRECTED}"
        return (
            f"Too few rows have been checked in one part of the table, {_UNCORRECTED} Answer more "
            f"rows of that part's review sheet, and give the sheet as {flag('gold')}."
        )

    @cached_property
    def _estimator(self) -> Estimator:
        return Estimator(self._answers)

    def _true_shares(self, rows: Sequence[int], sample: Sample) -> list[Share] | None:
        return self._estimator.true_shares(rows, sample) if sample.places else None

    def _named(self, shares: Sequence[Share]) -> Shares:
        return dict(zip(self._answers.names, shares, strict=True))

    def _random_sample(self, declared: dict[int, int]) -> Sample:
        golds, rows = self._golds, self._rows
        if not (golds and self._plan.are_rows_random):
            return _NO_SAMPLE
        if len(golds) == len(rows):
            return Sample.simple(golds, rows)
        drawn = self._sampler.sample
        if not declared:
            return drawn
        if looks_chosen(self._answers, rows, declared):
            self._looks_chosen = True
            return _NO_SAMPLE
        # A sample that was drawn adds to them only if it is as likely to hold any row.
        is_even = len(drawn.weights) == len(rows) and len(set(drawn.weights.values())) == 1
        places = sorted({*declared, *(drawn.places if is_even else ())})
        return Sample(places, golds, dict.fromkeys(rows, len(rows) / len(places)))

    def _how_to_cover(self) -> str:
        if self._to_review is not None:
            return (
                f"Check {counted(self._to_review, 'more row')} in the review sheet. "
                "They were picked at random from the new rows."
            )
        size = self._sampler.first_size
        plan = self._plan
        draws = self._sampler.next_draws(size, priority_by(plan.seed), plan.fewest_new_checks)
        needed = counted(sum(len(draw.listed) for draw in draws), "row")
        return f"Run again with {flag('review', size)}, which writes a sheet of {needed} to check."
