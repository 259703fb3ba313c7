"""The confusion matrix, with the commonest confusions beside it."""

import heapq
from collections.abc import Iterator, Sequence

from jevify.core.display import shorten
from jevify.runs.classes import Counts, count_confusions
from jevify.runs.report.markup import Markup, card, table, tag
from jevify.runs.run import Run
from jevify.runs.summary import Metrics

_MAX_CLASSES_WITH_COUNTS = 12
_MAX_NAME = 26
_COMMONEST = 20


def confusion_card(run: Run, metrics: Metrics) -> Markup:
    classes = run.shared_options()
    names = classes or [f"position {each.position + 1}" for each in metrics.by_position]
    counts = count_confusions(run.scored())
    golds = [each.golds for each in metrics.by_position]
    dense = len(names) > _MAX_CLASSES_WITH_COUNTS
    matrix = tag("div", _matrix(names, counts, golds, dense), class_="scroll-across")
    return card(
        "Confusion matrix",
        f"Rows are golds and columns are answers{'' if classes else ', by position'}. "
        "Select a cell to list its items.",
        tag("div", matrix, _commonest(names, counts), class_="beside") if dense else matrix,
        wide=dense,
    )


def _matrix(names: Sequence[str], counts: Counts, golds: Sequence[int], dense: bool) -> Markup:
    labels = [shorten(name, _MAX_NAME) for name in names]
    cell, letter = (11, 5) if dense else (max(38, min(84, 290 // len(names))), 7)
    side = cell * len(names)
    left = max(map(len, labels)) * letter + 16
    upright = left - 8 > cell
    top = left if upright else 26
    parts = [tag("rect", width=side, height=side, class_="ground")]
    for at, label in enumerate(labels):
        middle = (at + 0.5) * cell
        parts.append(tag("text", label, x=-8, y=middle, text_anchor="end"))
        parts.append(
            tag("text", label, transform=f"translate({middle:g} -8) rotate(-90)")
            if upright
            else tag("text", label, x=middle, y=-12, text_anchor="middle")
        )
    parts += _cells(names, counts, golds, cell, dense)
    return tag(
        "svg",
        *parts,
        viewBox=f"{-left} {-top} {left + side} {top + side}",
        width=left + side,
        role="group",
        aria_label="Confusion matrix",
        class_="matrix dense" if dense else "matrix",
    )


def _cells(
    names: Sequence[str], counts: Counts, golds: Sequence[int], cell: int, dense: bool
) -> Iterator[Markup]:
    for (gold, answer), count in sorted(counts.items()):
        share = count / golds[gold]
        x, y = answer * cell, gold * cell
        pair = _pair(names, gold, answer)
        parts = [
            tag("title", f"{pair}: {_amount(count)}"),
            tag("rect", x=x, y=y, width=cell, height=cell, fill_opacity=0.12 + 0.68 * share),
        ]
        if not dense:
            parts.append(tag("text", _amount(count), x=x + cell / 2, y=y + cell / 2))
        yield tag(
            "a",
            *parts,
            href="#items",
            class_="hit" if gold == answer else "miss",
            data_gold=gold,
            data_answer=answer,
        )


def _commonest(names: Sequence[str], counts: Counts) -> Markup:
    mistakes = (pair for pair in counts if pair[0] != pair[1])
    rows = [
        (
            tag(
                "a",
                _pair(names, gold, answer),
                href="#items",
                data_gold=gold,
                data_answer=answer,
            ),
            _amount(counts[gold, answer]),
        )
        for gold, answer in heapq.nlargest(_COMMONEST, mistakes, key=counts.__getitem__)
    ]
    return table(("Commonest confusions", "Items"), rows, "numbers tall") if rows else Markup()


def _pair(names: Sequence[str], gold: int, answer: int) -> str:
    return f"{shorten(names[gold], 60)} → {shorten(names[answer], 60)}"


def _amount(count: float) -> str:
    return f"{count:,.1f}".removesuffix(".0")
