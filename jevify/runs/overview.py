"""A comparison of runs as tables of text, so that the terminal, Markdown and the page agree."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from jevify.core.display import shorten
from jevify.core.flags import flag
from jevify.core.intervals import Interval
from jevify.runs.comparison import Comparison, Flip
from jevify.runs.doubtful_keys import DoubtfulKey
from jevify.runs.grid import Entry
from jevify.runs.phrases import fraction, span

_MAX_TEXT = 120


class Table(NamedTuple):
    """Its first `texts` columns hold names and other text, and the rest hold numbers."""

    title: str
    caption: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    texts: int

    def cut_to(self, most: int) -> "Table":
        if len(self.rows) <= most:
            return self
        more = f" These are the first {most} of {len(self.rows):,}; the JSON output has them all."
        return self._replace(rows=self.rows[:most], caption=self.caption + more)


def grid_table(entries: Sequence[Entry]) -> Table:
    return _of_entries(
        "Accuracy by suite and model",
        f"Difference is a run's accuracy minus that of {entries[0].model}, on the items that both "
        "runs scored.",
        {"Suite": [one.suite for one in entries], "Model": [one.model for one in entries]},
        entries,
    )


def history_table(entries: Sequence[Entry]) -> Table:
    return _of_entries(
        f"Accuracy on {entries[0].suite} over time",
        "Difference is a run's accuracy minus that of the earliest run, on the items that both "
        "runs scored. Times are in UTC.",
        {
            "Date": [(one.date or "unknown")[:16].replace("T", " ") for one in entries],
            "Run": [one.tag or one.folder for one in entries],
            "Model": [one.model for one in entries],
        },
        entries,
    )


def files_table(comparison: Comparison) -> Table:
    """It has no rows where there is only one file."""
    files = sorted(comparison.by_file, key=lambda one: one.difference)
    rows = [
        (
            one.name,
            f"{one.paired:,}",
            fraction(one.accuracy_a),
            fraction(one.accuracy_b),
            signed(one.difference),
            signed_span(one.interval),
        )
        for one in files
    ]
    return Table(
        f"Accuracy of {comparison.b.folder} by file",
        f"A is {comparison.a.folder}, and B is {comparison.b.folder}. The largest drop is first.",
        ("File", "Items", "A", "B", "B minus A", "95% interval"),
        rows if rows[1:] else [],
        texts=1,
    )


def flips_table(title: str, flips: Sequence[Flip], longest: int = _MAX_TEXT) -> Table:
    def cells(flip: Flip) -> list[str]:
        texts = (flip.id, flip.state or flip.question, flip.gold, flip.answer_a, flip.answer_b)
        return [shorten(text, longest) for text in texts]

    headers = ("Item", "Text", "Right answer", "Before", "After")
    caption = "Before is the first run's answer, and After is the second run's."
    return Table(f"Items that {title.lower()}", caption, headers, list(map(cells, flips)), texts=5)


def doubtful_keys_table(keys: Sequence[DoubtfulKey], longest: int = _MAX_TEXT) -> Table:
    def cells(key: DoubtfulKey) -> list[str]:
        texts = (key.id, f"{key.state} {key.question}", key.gold, key.answer)
        return [*(shorten(text, longest) for text in texts), fraction(key.probability)]

    return Table(
        "Golds that may be wrong",
        "On these items every run gives the same answer, and it is not the gold. Check the golds.",
        ("Doubtful item", "Text", "Gold", "Answer", "Probability"),
        list(map(cells, keys)),
        texts=4,
    )


def comparison_cautions(comparisons: Iterable[Comparison]) -> Iterator[str]:
    cautions: list[str] = []
    for one in comparisons:
        if parts := "; ".join(one.asked_differently):
            yield f"{one.a.folder} and {one.b.folder} were asked differently: {parts}." + (
                how_to_ask_alike(one.asked_differently)
            )
        cautions += one.cautions
    yield from dict.fromkeys(cautions)


def how_to_ask_alike(differences: Iterable[str]) -> str:
    if any(part.startswith("probe.") for part in differences):
        return f" To ask both alike, probe B's server, giving A's recipe as {flag('start_from')}."
    return ""


def signed(value: float | None) -> str:
    return "" if value is None else f"{value:+.3f}"


def signed_span(interval: Interval | None) -> str:
    return " to ".join(map(signed, interval or ()))


def _of_entries(
    title: str, caption: str, names: dict[str, list[str]], entries: Sequence[Entry]
) -> Table:
    headers = [*names, "Scored", "Accuracy", "95% interval", "Difference", "95% interval"]
    has_gate = any(one.verdict for one in entries)
    rows = []
    for one, *own in zip(entries, *names.values(), strict=True):
        row = [
            *own,
            _scored(one),
            "partial" if one.unfinished else fraction(one.accuracy),
            span(one.interval) if one.interval else "",
            signed(one.difference) if one.difference_interval else "",
            signed_span(one.difference_interval),
        ]
        same = "" if one.agreement is None else fraction(one.agreement)
        rows.append([*row, same, one.verdict or ""] if has_gate else row)
    if has_gate:
        headers += ["Same answer", "Verdict"]
    return Table(title, caption, headers, rows, len(names))


def _scored(entry: Entry) -> str:
    counts = {"failed": entry.failed, "skipped": entry.skipped}
    others = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    return f"{entry.scored:,} ({others})" if others else f"{entry.scored:,}"
