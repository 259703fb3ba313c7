"""A table's rows as items. They are never held: each pass reads them again.

The first pass, the scan, is made before anything is asked, so that a fault costs nothing.
"""

from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from jevify.core import keys
from jevify.core.content import pictures_in
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.pdf import check_image
from jevify.core.questions import Option, State
from jevify.jobs.labelling.answers import NOT_ASKED, Failure
from jevify.jobs.labelling.groups import GroupCells, Grouping
from jevify.suites import Item
from jevify.suites.bad_rows import expect_bad_rows
from jevify.suites.layouts.columns import is_filled
from jevify.suites.layouts.rows import NO_STATE, RowParser
from jevify.suites.parsed_file import Conventions, ParsedFile
from jevify.suites.parsed_rows import ParsedRow
from jevify.suites.selection import ChosenRows, RowChoice
from jevify.suites.settings import SuiteSettings
from jevify.tables.source import ADVICE_ON_CELLS, BadRows, Fields, TableRow, TableSource
from jevify.tables.table import Table

_EMPTY = Failure(f"{NOT_ASKED} the row has no text and no image.")
_NO_ROW = Failure(f"{NOT_ASKED} the row repeats the header, or holds totals.")


@dataclass(frozen=True)
class RowReader:
    """For the passes after the scan. An item's id is its row's place."""

    parser: RowParser
    conventions: Mapping[Path, Conventions]  # of each file

    def rows(self, table: Table) -> Iterator[list[Item] | Failure]:
        for place, (source, row) in enumerate(table.rows()):
            yield self.items(source, row, place)

    def items(self, source: TableSource, row: TableRow, place: int) -> list[Item] | Failure:
        parsed = _parsed(partial(self._parse, source), row, self.parser.settings)
        if isinstance(parsed, Failure):
            return parsed
        return _unasked(parsed) or [one.as_item(str(place)) for one in parsed]

    def _parse(self, source: TableSource, line: int, fields: Fields) -> list[ParsedRow]:
        parsed = self.parser.parse(source, line, self.parser.cleaned(fields))
        for one in parsed:
            self.conventions[source.path].apply(one)
            one.gold = None  # Only the scan can settle it.
        return parsed


@dataclass
class FileScan:
    """What one file holds, by each row's place in it."""

    file: ParsedFile
    # One row for each gold that is written, without its text. These are `file.rows`.
    kinds: dict[object, ParsedRow] = field(default_factory=dict)
    subjects: "array[int]" = field(default_factory=lambda: array("Q"))  # equal for equal rows
    groups: dict[int, str] = field(default_factory=dict)
    rows: int = 0
    empty: int = 0
    not_rows: int = 0  # repeated headers and totals, which count in `rows` and in `empty`
    skipped: list[str] = field(default_factory=list)  # where each is, and why
    unasked: dict[int, Failure] = field(default_factory=dict)
    stateless: list[int] = field(default_factory=list)  # which the file may yet turn out to allow
    golds: dict[str, dict[int, ParsedRow]] = field(default_factory=dict)  # each is one of `kinds`
    # For each question: one list of the rows' own options, or two if they differ; and the longest.
    option_lists: dict[str, set[tuple[Option, ...]]] = field(default_factory=dict)
    widths: Counter[str] = field(default_factory=Counter)
    # One row for each question, count of pictures, and whether any has a place.
    samples: dict[tuple[str, int, bool], ParsedRow] = field(default_factory=dict)
    group_cells: GroupCells | None = None


@dataclass(frozen=True)
class Scanner:
    """Unless `by_row`, a scan holds nothing for a row but its failure."""

    parser: RowParser
    settings: SuiteSettings
    check: Callable[[TableSource, TableRow], None]
    by_row: bool
    with_groups: bool
    grouping: Grouping | None

    def __call__(self, table: Table) -> list[FileScan]:
        files = (ParsedFile(source, self.parser, self.settings) for source in table.sources)
        scans = {file.source.path: FileScan(file) for file in files}
        for scan in scans.values():
            scan.group_cells = GroupCells(self.grouping) if self.grouping else None
        for source, row in table.rows():
            self.check(source, row)
            if cells := scans[source.path].group_cells:
                cells.add(source, row)
            self._add(scans[source.path], row)
        for scan in scans.values():
            scan.file.rows = list(scan.kinds.values())
            # Only now, and for golds: a line that the table reader skipped would be lost.
            scan.file.source = replace(scan.file.source, bad_rows=BadRows())
            expect_bad_rows(scan.file.source, self.settings)
        return list(scans.values())

    def _add(self, scan: FileScan, row: TableRow) -> None:
        place, parsed = scan.rows, _parsed(scan.file.parse, row, self.settings)
        scan.rows += 1
        failure = parsed if isinstance(parsed, Failure) else _unasked(parsed)
        if not isinstance(parsed, Failure) and (not failure or parsed[0].fault == NO_STATE):
            for one in parsed:
                self._note(scan, place, one)
            if failure:
                scan.stateless.append(place)
        elif failure:
            scan.empty += not failure.is_bad
            if failure.is_skipped:
                scan.skipped.append(f"{scan.file.source.where(row.number)}: {failure.message}")
            scan.not_rows += failure is _NO_ROW
            if self.by_row or failure.is_bad:
                scan.unasked[place] = failure
        if self.by_row:
            scan.subjects.append(0 if isinstance(parsed, Failure) else self._subject(parsed[0]))
        if self.with_groups and not isinstance(parsed, Failure) and parsed[0].group:
            scan.groups[place] = parsed[0].group

    def _note(self, scan: FileScan, place: int, row: ParsedRow) -> None:
        id, roles = row.part or self.settings.ids[0], self.parser.roles
        has_gold = row.answer is not None or row.gold is not None
        gold = (row.answer, row.gold, row.options, row.labels) if has_gold else bool(row.options)
        if (kind := (id, row.type, row.fault, gold)) not in scan.kinds:
            scan.kinds[kind] = replace(row, state="", images=(), values=None)
        if has_gold and (id in roles.declared or (roles.requests and roles.declared)):
            scan.golds.setdefault(id, {})[place] = scan.kinds[kind]
        if not row.fault:
            scan.samples.setdefault((id, len(row.pictures), row.has_places), replace(row))
        if not row.question and not row.fault:
            scan.widths[id] = max(scan.widths[id], len(row.options))
            if len(lists := scan.option_lists.setdefault(id, set())) < 2:
                lists.add(row.options)

    def _subject(self, row: ParsedRow) -> int:
        roles, texts = self.parser.roles, []
        if roles.question or roles.requests or roles.in_template:
            texts.append(row.instructions)
        if row.values is not None:
            texts += [row.values.texts()[name] for name in row.pair]
        elif roles.has_own_options or roles.question:
            texts += [option.name for option in row.options]
        pictures = (one for option in row.options for one in pictures_in(option.content))
        texts += map(keys.of_picture, pictures) if roles.has_own_options else ()
        state = State(row.state, row.images, row.values)
        return int.from_bytes(keys.of_row(state, self.settings.constants, texts)[:8])


class TableScan:
    """Which rows can be asked, which repeat one another, and their golds. `files` are settled."""

    def __init__(
        self, files: Sequence[FileScan], conventions: Mapping[Path, Conventions], by_row: bool
    ) -> None:
        self.rows = self.empty = 0
        self.samples = [one for file in files for one in _sampled_items(file, conventions)]
        self.has_pictures = any(item.pictures for item in self.samples)
        self.not_rows = sum(file.not_rows for file in files)
        self.skipped = [one for file in files for one in file.skipped]
        self.subjects = array("Q")
        self.unasked: dict[int, Failure] = {}
        self.golds: dict[str, dict[int, int]] = {}
        self._groups: dict[int, str] = {}
        self.starts: dict[Path, int] = {}  # the place of each file's first row
        for file in files:
            path, start = file.file.source.path, self.rows
            self.starts[path] = start
            stateless = () if conventions[path].may_lack_state else file.stateless
            self.rows += file.rows
            self.empty += file.empty + len(stateless)
            self.subjects += file.subjects
            self._groups |= {start + place: group for place, group in file.groups.items()}
            self.unasked |= {start + place: why for place, why in file.unasked.items()}
            self.unasked |= {start + place: _EMPTY for place in stateless if by_row}
            for id, rows in file.golds.items():
                found = {start + at: row.gold for at, row in rows.items() if row.gold is not None}
                self.golds.setdefault(id, {}).update(found)
        self.failed = sum(bool(why.exit_code) for why in self.unasked.values())
        self.askable = array(
            "L", (at for at in range(len(self.subjects)) if at not in self.unasked)
        )
        self._forget_unasked_golds()

    def limit_to(self, choice: RowChoice, *, is_ranked: bool) -> ChosenRows:
        rows = choice.rows(list(map(self._groups.get, self.askable)), is_ranked=is_ranked)
        chosen = {self.askable[at] for at in rows.places}
        outside = flag("limit" if choice.limit else "head")
        left_out = Failure(f"{NOT_ASKED} the row is outside {outside}.")
        self.unasked |= {place: left_out for place in self.askable if place not in chosen}
        self.askable = array("L", sorted(chosen))
        self._forget_unasked_golds()
        return rows

    def keys(self) -> dict[int, str]:
        """A name for each askable row that survives sorting, and rows being added."""
        seen: Counter[int] = Counter()
        names = {}
        for place in self.askable:
            seen[subject := self.subjects[place]] += 1
            names[place] = f"{subject:016x}.{seen[subject]}"
        return names

    def draw(self, count: int, purpose: str, seed: int) -> list[int]:
        """A random sample, in random order. After rows are added, most of it is drawn again."""
        names = self.keys()
        return sorted(names, key=lambda at: keys.binary_digest(purpose, seed, names[at]))[:count]

    def _forget_unasked_golds(self) -> None:
        for id, golds in self.golds.items():
            self.golds[id] = {at: gold for at, gold in golds.items() if at not in self.unasked}


def _sampled_items(scan: FileScan, conventions: Mapping[Path, Conventions]) -> Iterator[Item]:
    source = scan.file.source
    for row in scan.samples.values():
        conventions[source.path].apply(row)
        yield row.as_item(row.id or f"{source.unit} {row.line}", source.path.name)


def _parsed(
    parse: Callable[[int, Fields], list[ParsedRow]], row: TableRow, settings: SuiteSettings
) -> list[ParsedRow] | Failure:
    """A row that cannot be read fails by itself, since the table is given back with it."""
    if not row.shown:
        return _NO_ROW if any(map(is_filled, row.values.values())) else _EMPTY
    try:
        parsed = parse(row.number, row.shown)
        for number, picture in enumerate(parsed[0].pictures, 1):
            check_image(picture, f"its picture {number}")
    except InputError as error:
        return bad_row(str(error), settings)
    return parsed


def bad_row(why: str, settings: SuiteSettings) -> Failure:
    skips = settings.skips_bad_rows
    return Failure(f"{NOT_ASKED} {why}", 0 if skips else InputError.exit_code, is_skipped=skips)


def _unasked(parsed: Sequence[ParsedRow]) -> Failure | None:
    if not (fault := parsed[0].fault):
        return None
    if fault in ADVICE_ON_CELLS:
        return Failure(f"{NOT_ASKED} a cell holds {fault}. {ADVICE_ON_CELLS[fault]}")
    return _EMPTY if fault == NO_STATE else Failure(f"{NOT_ASKED} the row has {fault}.")
