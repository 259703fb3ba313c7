"""How well scores put the relevant candidates first. Tied ones count in every order alike."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from math import fsum, log2
from operator import itemgetter
from statistics import fmean

Candidate = tuple[float, int]  # its score, and its relevance from 0


def auroc(candidates: Iterable[Candidate]) -> float | None:
    """How often a candidate of relevance 1 outscores one of 0. None without both kinds."""
    wins, positives, negatives = 0.0, 0, 0
    for tie in _ties(candidates):
        hits = sum(tie)
        wins += (len(tie) - hits) * (positives + hits / 2)
        positives, negatives = positives + hits, negatives + len(tie) - hits
    return wins / (positives * negatives) if positives and negatives else None


def ndcg(candidates: Sequence[Candidate], depth: int | None = None) -> float:
    """With the relevance itself as the gain, as in scikit-learn. One must be relevant."""
    gains = (gain for tie in _ties(candidates) for gain in [fmean(tie)] * len(tie))
    ideal = sorted((relevance for _, relevance in candidates), reverse=True)
    return _dcg(islice(gains, depth)) / _dcg(ideal[:depth])


def reciprocal_rank(candidates: Iterable[Candidate]) -> float:
    """The expectation of 1 / the rank of the first relevant candidate."""
    expected, none_yet, rank = 0.0, 1.0, 0
    for tie in _ties(candidates):
        relevant = len(tie) - tie.count(0)
        for left in range(len(tie), 0, -1):
            rank += 1
            expected += none_yet * relevant / left / rank
            none_yet *= 1 - relevant / left
        if relevant:
            break
    return expected


def _ties(candidates: Iterable[Candidate]) -> Iterator[list[int]]:
    """The relevances at each score, from the highest."""
    for _, tie in groupby(sorted(candidates, key=itemgetter(0), reverse=True), itemgetter(0)):
        yield [relevance for _, relevance in tie]


def _dcg(gains: Iterable[float]) -> float:
    return fsum(gain / log2(rank + 1) for rank, gain in enumerate(gains, 1))
