"""What `compare --out` writes: Markdown for a pull request, CSV, or a page."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import NamedTuple

from jevify.core.display import printable
from jevify.core.errors import InputError
from jevify.core.files import Warn
from jevify.core.flags import flag
from jevify.core.writing import write_file
from jevify.runs import overview
from jevify.runs.comparison import Comparison, Gated
from jevify.runs.grid import Entry, History
from jevify.runs.overview import Table
from jevify.runs.report.charts import history_card
from jevify.runs.report.markup import card, table, tag
from jevify.runs.report.page import plain_page
from jevify.runs.spreadsheet import csv_line

_MOST_ROWS_IN_MARKDOWN, _MOST_ROWS_ON_A_PAGE = 10, 300
_CSV_COLUMNS = (
    *("suite", "model", "tag", "date", "folder", "scored", "failed", "skipped", "unfinished"),
    *("accuracy", "accuracy_low", "accuracy_high"),
    *("paired", "difference", "difference_low", "difference_high", "verdict", "agreement"),
)
_MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
# GitHub makes links, mentions and emoji of these even behind a backslash.
_LINK_STARTS = re.compile(r"@(?=\w)|#(?=\d)|:(?=//|[\w+-]+:)|\bwww(?=\.)", re.IGNORECASE)


class _Document(NamedTuple):
    entries: Sequence[Entry]
    is_history: bool
    verdict: str  # empty without a gate
    reasons: list[str]
    main: Table
    details: list[Table]
    cautions: list[str]


def check_format(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise InputError(
            f"{path} is not in a format that compare can write. Give {flag('out')} a name that "
            "ends in .md, .csv or .html."
        )


def export(result: Comparison | Gated, entries: Sequence[Entry], path: Path, warn: Warn) -> None:
    comparisons = result.comparisons if isinstance(result, Gated) else (result,)
    is_history = isinstance(result, History)
    details = list(map(overview.files_table, comparisons[-1:] if is_history else comparisons))
    if isinstance(result, Gated):
        details.append(overview.doubtful_keys_table(result.doubtful_keys))
    elif result.verdict:
        details.append(overview.flips_table("Became wrong", result.lost))
    conclusion = "" if result.verdict == "fail" else result.conclusion  # The heading says it.
    document = _Document(
        entries,
        is_history,
        verdict=f"Verdict: {result.verdict}" if result.verdict else "",
        reasons=[*result.missed, *conclusion.splitlines()],
        main=(overview.history_table if is_history else overview.grid_table)(entries),
        details=[one for one in details if one.rows],
        cautions=list(overview.comparison_cautions(comparisons)),
    )
    write_file(path, _WRITERS[path.suffix.lower()](document), warn)


def _csv(document: _Document) -> Iterator[bytes]:
    yield codecs.BOM_UTF8 + csv_line(_CSV_COLUMNS)
    for one in document.entries:
        run = (one.suite, one.model, one.tag, one.date, one.folder)
        counts = (one.scored, one.failed, one.skipped, one.unfinished)
        accuracy = (one.accuracy, *(one.interval or (None, None)))
        difference = (one.paired, one.difference, *(one.difference_interval or (None, None)))
        yield csv_line([*run, *counts, *accuracy, *difference, one.verdict, one.agreement])


def _markdown(document: _Document) -> Iterator[bytes]:
    reasons = "\n".join(f"- {_as_text(reason)}" for reason in document.reasons)
    blocks = [f"**{document.verdict}**", reasons] if document.verdict else []
    for one in (document.main, *(one.cut_to(_MOST_ROWS_IN_MARKDOWN) for one in document.details)):
        aligned = ["---" if at < one.texts else "---:" for at in range(len(one.headers))]
        lines = (one.headers, aligned, *(map(_as_text, row) for row in one.rows))
        rows = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        blocks += [f"### {_as_text(one.title)}", rows, _as_text(one.caption)]
    blocks += [f"Note: {_as_text(caution)}" for caution in document.cautions]
    yield "\n\n".join(blocks).encode(errors="replace") + b"\n"


def _as_text(text: str) -> str:
    """On one line, and with nothing that Markdown would take for markup."""
    line = _LINK_STARTS.sub("\\g<0>\u200b", " ".join(printable(text).split()))
    return escape(_MARKDOWN_SIGNS.sub(r"\\\g<0>", line), quote=False)


def _page(document: _Document) -> Iterator[bytes]:
    main, reasons = document.main, [tag("p", line) for line in document.reasons]
    cards = [history_card(document.entries)] if document.is_history else []
    for one in (main, *(one.cut_to(_MOST_ROWS_ON_A_PAGE) for one in document.details)):
        drawn = table(one.headers, one.rows, f"figures texts-{one.texts}")
        cards.append(card("Runs" if one is main else one.title, one.caption, drawn, wide=True))
    page = plain_page(
        main.title,
        tag("header", tag("p", "jevify compare", class_="brand"), tag("h1", main.title)),
        tag(
            "main",
            card(document.verdict, "", *reasons) if document.verdict else "",
            tag("ul", *(tag("li", line) for line in document.cautions), class_="cautions"),
            tag("div", *cards, class_="cards"),
        ),
    )
    yield page.encode(errors="replace")


_WRITERS: dict[str, Callable[[_Document], Iterator[bytes]]] = {
    ".md": _markdown,
    ".csv": _csv,
    ".html": _page,
}
