"""A second recipe answers a random sample, and then the rows on which the first is not sure."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import isfinite

from jevify.core.progress import Progress
from jevify.jobs.labelling import cascade
from jevify.jobs.labelling.answers import Answers, Mark
from jevify.jobs.labelling.asking import Wants
from jevify.jobs.labelling.scan import TableScan


@dataclass(frozen=True)
class Escalation:
    """How one question's rows were split between the two recipes."""

    sampled: int
    disagreed: int  # in the sample
    threshold: float | None  # the first recipe's answers above it stand; None if all or none do
    kept: int  # rows
    requests_saved: int


def escalate(
    first: Mapping[str, Answers],
    second: Mapping[str, Answers],
    ask_second: Callable[[Wants], None],
    requests_each: Callable[[str], int],
    scan: TableScan,
    agree: float,
    seed: int,
    progress: Progress,
) -> dict[str, Escalation]:
    """Changes `first`. The promise holds for all the questions together."""
    rows, subjects, risk = len(scan.askable), scan.subjects, cascade.RISK / len(first)
    sample = scan.draw(cascade.sample_size(rows, agree, risk), "escalate", seed)
    # A row that repeats a sampled one has its answer for nothing.
    sampled = {subjects[place] for place in sample}
    progress.say(f"Asking the second model about a random {len(sample):,} of {rows:,} rows.")
    ask_second(lambda _, place: subjects[place] in sampled)
    found, needed = {}, {}
    for id, own in first.items():
        differing = [p for p in sample if not own.top(p) or own.top(p) != second[id].top(p)]
        sureness = {place: _sureness(own, place) for place in scan.askable}
        bar = cascade.threshold(
            map(sureness.__getitem__, differing), rows, len(sample), agree, risk
        )
        kept = {
            p for p, sure in sureness.items() if sure > max(bar, 0) and subjects[p] not in sampled
        }
        needed[id] = sureness.keys() - kept
        saved = len({subjects[place] for place in kept}) * requests_each(id)
        shown = bar if isfinite(bar) else None
        found[id] = Escalation(len(sample), len(differing), shown, len(kept), saved)
        if len({round(sure, 6) for sure in sureness.values() if sure}) == 1 < rows:
            progress.warn(
                f"{id}: the first model is equally sure of every row, so its probabilities "
                "cannot tell which rows need the second model."
            )
    ask_second(lambda id, place: place in needed[id])
    for id, places in needed.items():
        for place in places:
            first[id].escalate(place, second[id])
    return found


def _sureness(answers: Answers, place: int) -> float:
    """0 for a row that failed or abstained."""
    return 0.0 if answers.has(place, Mark.ABSTAINED) else answers.confidence(place)
