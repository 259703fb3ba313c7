"""A random sample for a person to fill in, the way back for it, and the least sure rows."""

import heapq
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from jevify.core import keys
from jevify.core.errors import InputError
from jevify.core.files import Warn
from jevify.core.flags import flag
from jevify.core.questions import Option
from jevify.jobs.labelling.answers import Answers, Mark
from jevify.jobs.labelling.plan import Plan
from jevify.suites.answers import by_name_first, settle_answers
from jevify.suites.layouts.columns import Columns, is_filled, value_at
from jevify.suites.parsed_rows import ParsedRow
from jevify.suites.settings import gold_name
from jevify.tables.cells import text_of
from jevify.tables.names import plain
from jevify.tables.objects import read_rows
from jevify.tables.opening import open_file
from jevify.tables.source import Fields, NewColumn, TableSource, listed
from jevify.tables.table import Table
from jevify.tables.writing import Output

# Such as `v1:3fa9c2d1e0b4a7f1.1:5000:9c01`: a version, a row, of how many, and the questions.
KEY = "review_key"
_VERSION = "v1"


def review_paths(out: Path) -> tuple[Path, Path]:
    suffix = ".xlsx" if out.suffix.lower() == ".xlsx" else ".csv"
    return out.with_suffix(f".review{suffix}"), out.with_suffix(f".unsure{suffix}")


def write_review(
    out: Path,
    count: int,
    plan: Plan,
    answers: Mapping[str, Answers],
    added: Sequence[NewColumn],
    warn: Warn,
) -> list[Path]:
    """The sample shows no answers, which would sway whoever fills it in."""
    review, unsure = review_paths(out)
    scan = plan.scan
    sample, names = scan.draw(count, "review", plan.seed), scan.keys()
    asked = ".".join(_digest(plan, id) for id in plan.questions)

    def sureness(place: int) -> float:
        return min(own.confidence(place) for own in answers.values())

    answered = (p for p in names if all(own.has(p, Mark.ANSWERED) for own in answers.values()))
    least_sure = heapq.nsmallest(count, answered, key=sureness)
    wanted = {*sample, *least_sure}
    cells = {
        place: {name: value_at(row.values | row.shown, name) for name in plan.naming_columns}
        for place, (_, row) in enumerate(plan.table.rows())
        if place in wanted
    }

    def to_fill(place: int) -> Fields:
        golds = {
            gold_name(id): own.names[scan.golds[id][place]]
            if place in scan.golds.get(id, ())
            else None
            for id, own in answers.items()
        }
        return cells[place] | golds | {KEY: f"{_VERSION}:{names[place]}:{len(names)}:{asked}"}

    files = {
        review: list(map(to_fill, sample)),
        unsure: [cells[p] | {one.name: one.value(p) for one in added} for p in least_sure],
    }
    if review.exists() and not _is_blank(review):
        warn(
            f"{review} has been filled in, and is left as it is. Rename it to draw a sample again."
        )
        del files[review]
    for path, rows in files.items():
        Output(path, Table([read_rows(rows)], rows)).write((), warn)
    return list(files)


def read_review(path: Path, plan: Plan, warn: Warn) -> dict[str, set[int]]:
    """Add a filled-in sample's golds to the scan's. Returns each question's random rows."""
    scan, options = plan.scan, plan.options
    source = _open(path, plan.settings.encoding)
    find = Columns(source.find_columns(), {}).find
    columns = {id: column for id in options if (column := find(gold_name(id)))}
    if not (key_column := find(KEY)) or not columns:
        raise InputError(
            f"{path} needs the columns {listed([KEY, *map(gold_name, options)])}. Give "
            f"{flag('gold')} the sample that {flag('review')} wrote."
        )
    cells: dict[str, dict[int, ParsedRow]] = {id: {} for id in columns}
    places = {key: place for place, key in scan.keys().items()}
    lost, sizes, asked = 0, set(), ""
    for row in source.rows():
        version, key, size, asked = [*str(row.shown.get(key_column)).split(":"), "", "", ""][:4]
        if version != _VERSION:
            raise InputError(f"{source.where(row.number)}: its {KEY} has changed. Restore it.")
        sizes.add(size)
        lost += key not in places
        for id, column in columns.items():
            if (text := text_of(row.shown.get(column)).strip()) and key in places:
                offered = tuple(map(Option, options[id]))
                cells[id][places[key]] = ParsedRow(row.number, options=offered, answer=text)
    has_changed = lost or sizes - {str(len(places))}
    if has_changed:
        warn(
            f"The table has changed since {path} was drawn, and {lost:,} of its rows are gone. It "
            "says nothing of new rows, so it gives no true shares: draw again with "
            f"{flag('review')}."
        )
    elif not any(cells.values()):
        warn(f"{path} has not been filled in. Write options in {listed([*columns.values()])}.")
    drawn, samples = scan.draw(len(places), "review", plan.seed), {}
    for id, own in cells.items():
        if asked and _digest(plan, id) not in asked:
            warn(
                f"{path} was drawn for another question than {listed([id])} is now, so its golds "
                f"are not used. If that is a rewording, rename it, draw the same rows again with "
                f"{flag('review')}, and paste the golds in."
            )
            continue
        readings = by_name_first(map(Option, options[id]))
        settle_answers(list(own.values()), readings, columns[id], source)
        golds = {place: one.gold for place, one in own.items() if one.gold is not None}
        from_the_top = set(takewhile(golds.__contains__, drawn))
        # The table's own golds were written into the sample, also below where a person stopped.
        beyond_a_gap = golds.keys() - from_the_top - scan.golds.setdefault(id, {}).keys()
        scan.golds[id].update(golds)
        if has_changed:
            continue
        if beyond_a_gap:
            warn(
                f"{path} gives no true shares for {listed([id])}: rows were skipped, so the rest "
                f"are no random sample. Fill in every row down to the last that has a gold, and "
                f"give any {flag('seed')} that it was drawn with."
            )
        else:
            samples[id] = from_the_top
    return samples


def _digest(plan: Plan, id: str) -> str:
    return keys.of_reviewed_question(plan.questions[id].text, plan.options[id])


def _open(path: Path, encoding: str | None = None) -> TableSource:
    return open_file(
        path, None, lambda name: plain(name).endswith((plain(KEY), "gold")), encoding=encoding
    )


def _is_blank(path: Path) -> bool:
    """Whether it is a sample in which nobody has written."""
    try:
        source = _open(path)
        golds = [name for name in source.find_columns() if plain(name).endswith("gold")]
        cells = (row.shown.get(name) for row in source.rows() for name in golds)
        is_ours = bool(golds) and source.find_columns()[-1:] == [KEY]
        return is_ours and not any(map(is_filled, cells))
    except InputError:
        return False
