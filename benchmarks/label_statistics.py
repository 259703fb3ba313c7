"""`label`'s promises over seeded draws, beside `bargain` and `ppi-python` on the same scores.

usage: python label_statistics.py DATA [escalate] [shares] [--draws N]
DATA holds banking77/. A TF-IDF classifier stands for the small model, and the gold for the large.
"""

import argparse
import csv
import random
from pathlib import Path

import numpy as np

from jevify.jobs.labelling import cascade
from jevify.jobs.labelling.answers import Answers
from jevify.jobs.labelling.shares import Estimator, Sample

SHARED_ROWS = 2000
# The true share; and how often the model misses a yes, and invents one.
MODELS = {
    "fair": (0.3, 0.1, 0.043),
    "biased": (0.3, 0.02, 0.25),
    "useless": (0.3, 0.5, 0.5),
    "nearly perfect": (0.3, 0.01, 0.005),
    "rare class, biased": (0.03, 0.2, 0.05),
}


def escalate(data: Path, draws: int) -> None:
    sure, said, golds = _small_model(data / "banking77")
    rows, differs = len(sure), said != golds
    print(f"{rows} rows, on which the two agree {1 - differs.mean():.3f}; {draws} draws")
    for agree in (0.9, 0.95, 0.98):

        def ours(seed: int, agree: float = agree) -> np.ndarray:
            sample = random.Random(seed).sample(range(rows), cascade.sample_size(rows, agree))
            bar = cascade.threshold(sure[sample][differs[sample]], rows, len(sample), agree)
            kept = sure > bar
            kept[sample] = False
            return kept

        peer = [_bargain(sure, said, golds, agree, seed) for seed in range(draws)]
        for name, kept in (
            ("jevify", np.array(list(map(ours, range(draws))))),
            ("bargain", np.array(peer)),
        ):
            missed = ((kept & differs).mean(axis=1) > 1 - agree + 1e-9).mean()
            print(f"  {agree}  {name:8} avoided {kept.mean():.1%}  missed {missed:.1%}", flush=True)


def _small_model(folder: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    def read(name: str) -> list[tuple[str, ...]]:
        with (folder / name).open(newline="") as file:
            return list(zip(*list(csv.reader(file))[1:], strict=True))

    model = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=10))
    model.fit(*read("train.csv"))
    texts, golds = read("test.csv")
    scores = model.predict_proba(texts)
    return scores.max(axis=1), scores.argmax(axis=1), np.searchsorted(model.classes_, golds)


def _bargain(
    sure: np.ndarray, said: np.ndarray, golds: np.ndarray, agree: float, seed: int
) -> np.ndarray:
    """The rows that it leaves to the small model. Its models are looked up, with no threads."""
    from BARGAIN import BARGAIN_A, Oracle, Proxy

    class Small(Proxy):
        def get_preds_and_scores(self, _, rows):
            return said[rows], sure[rows]

    class Large(Oracle):
        def get_pred(self, rows, _=None):
            return golds[rows]

        def is_answer_correct(self, _, rows, answers):
            return golds[rows] == answers

    method = BARGAIN_A(Small(), Large(), target=agree, delta=0.05, verbose=False, seed=seed)
    return ~np.array(method.process(np.arange(len(sure)), return_oracle_usage=True)[1])


def shares(_: Path, draws: int) -> None:
    from ppi_py import ppi_mean_ci

    for name, (rate, missed, invented) in MODELS.items():
        draw = np.random.default_rng(0)
        truths = (draw.random(SHARED_ROWS) < rate).astype(float)
        says_yes = draw.random(SHARED_ROWS) < np.where(truths, 1 - missed, invented)
        scores = abs(1 - says_yes - draw.uniform(0.8, 1, SHARED_ROWS))
        answers = Answers(("yes", "no"), SHARED_ROWS)
        for place, score in enumerate(scores):
            answers.put(place, (score, 1 - score))
        estimator, rows = Estimator(answers), range(SHARED_ROWS)
        for golds in (100, 300):
            found: dict[str, list] = {"jevify": [], "ppi-python": []}
            for _ in range(draws):
                known, rest = np.split(draw.permutation(SHARED_ROWS), [golds])
                given = {int(place): int(1 - truths[place]) for place in known}
                ours = estimator.true_shares(rows, Sample.simple(given, rows))
                found["jevify"].append(ours[0].interval)
                theirs = ppi_mean_ci(truths[known], scores[known], scores[rest], alpha=0.05)
                found["ppi-python"].append(np.ravel(theirs))
            cells, widths = [], []
            for method, intervals in found.items():
                low, high = np.array(intervals).T
                held = ((low <= truths.mean()) & (truths.mean() <= high)).mean()
                widths.append((high - low).mean())
                cells.append(f"{method} held {held:.1%}")
            print(
                f"  {name:20}{golds} golds  {'  '.join(cells)}  width {widths[0] / widths[1]:.2f}x",
                flush=True,
            )


if __name__ == "__main__":
    cases = {"escalate": escalate, "shares": shares}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--draws", type=int, default=500)
    options = parser.parse_args()
    for case in options.cases:
        cases[case](options.data, options.draws)
