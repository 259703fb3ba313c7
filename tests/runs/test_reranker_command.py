"""A reranker's run, from the command line to the report."""

from pathlib import Path

import numpy as np
from pytest import approx
from sklearn import metrics as reference

from jevify.fake import ToyModel
from jevify.runs import load_runs


def test_a_reranker_with_low_label_mass(cli, probed):
    probed(model=ToyModel(label_mass=0.3))
    rows = [f"q{at // 4},Passage {at},{'no' if at % 4 else 'yes'}" for at in range(20)]
    Path("pairs.csv").write_text("\n".join(["query,text,label", *rows]))
    flags = ("--question", "Relevant?", "--group", "query", "--out", "run", "--json")
    ran = cli("eval", "pairs.csv", *flags)
    figures = ran.json()

    results = sorted(load_runs([Path("run")]).results, key=lambda each: int(each.id))
    truth = np.array([each.gold == 0 for each in results])
    scores = np.array([each.probabilities[0] for each in results])
    by_query = truth.reshape(5, 4), scores.reshape(5, 4)
    assert figures["macro_f1"] == approx(reference.f1_score(truth, scores > 0.5, average="macro"))
    assert figures["by_class"]["yes"]["golds"] == figures["ranked_groups"] == 5
    assert figures["auroc"] == approx(reference.roc_auc_score(truth, scores))
    assert figures["ndcg"] == approx(reference.ndcg_score(*by_query))
    # With one relevant candidate, average precision is the reciprocal rank.
    assert figures["mrr"] == approx(reference.label_ranking_average_precision_score(*by_query))

    again = cli("report", "run", "--json")
    assert again.json() == figures
    assert ran.err.count("low label mass") == again.err.count("low label mass") == 1
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert page.index("low label mass") < page.index("<dt>Accuracy") < page.index("<dt>nDCG@10")
    assert "<h2>Metrics by class" in page
