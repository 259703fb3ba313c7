"""`label`'s plan for a table in many files, each of which a task surveys."""

from array import array
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from jevify.core.progress import Progress
from jevify.jobs.labelling.gold import GoldReader
from jevify.jobs.labelling.plan import LabelOptions, Plan, count_known
from jevify.jobs.labelling.scan import TableScan
from jevify.jobs.labelling.shown import ShownColumns
from jevify.pipeline.cluster.pool import each_in_a_task
from jevify.tables.parts import TableFile
from jevify.tables.table import Table
from jevify.tables.writing import Output


def on_table(shown: ShownColumns, table: Table) -> ShownColumns:
    """The same columns of other rows. They are chosen once, so that all parts have one prompt."""
    moved = copy(shown)
    moved.table = table
    return moved


class _FileSurvey(NamedTuple):
    scan: TableScan
    empty: int
    known: int  # rows that are also among the examples


class CorpusPlan(Plan):
    """Unless `by_row` turns out true, the scan holds nothing that grows with the table."""

    def __init__(
        self,
        table: Table,
        files: Sequence[TableFile],
        output: Output | None,
        chosen: LabelOptions,
        progress: Progress,
        *,
        by_row: bool,
    ) -> None:
        self.files, self.by_row = list(files), by_row
        self.empty = self._known = 0
        super().__init__(table, output, chosen, progress)

    def _take_survey(self, readers: Mapping[str, GoldReader]) -> TableScan:
        self.by_row |= bool(readers)
        output = self.output and Output(self.output.path, Table([]))
        shown = on_table(self.shown, Table([]))
        work = partial(_scan, shown, readers, output, self.example_texts, self.by_row)
        whole = TableScan(Table([]), shown, readers, lambda *_: None)
        for at, (own, empty, known) in enumerate(each_in_a_task(work, self.files)):
            start = whole.rows
            self.files[at] = replace(self.files[at], start=start)
            whole.rows += own.rows
            whole.subjects += own.subjects
            whole.askable.extend(start + place for place in own.askable)
            whole.unasked |= {start + place: why for place, why in own.unasked.items()}
            whole.most_images = max(whole.most_images, own.most_images, key=len)
            for id, golds in own.golds.items():
                whole.golds[id] |= {start + place: gold for place, gold in golds.items()}
            self.empty += empty
            self._known += known
        if self.empty + sum(bool(why.exit_code) for why in whole.unasked.values()) == whole.rows:
            raise whole.nothing_to_ask(self.shown)
        return whole

    def _count_overlap(self) -> int:
        return self._known


def _scan(
    shown: ShownColumns,
    readers: Mapping[str, GoldReader],
    output: Output | None,
    example_texts: set[str],
    by_row: bool,
    file: TableFile,
) -> _FileSurvey:
    shown = on_table(shown, Table([file.source()]))
    scan = TableScan(shown.table, shown, readers, output.check if output else lambda *_: None)
    empty = sum(not why.exit_code for why in scan.unasked.values())
    if not by_row:
        scan.subjects, scan.askable = array("Q"), array("L")
        scan.unasked = {place: why for place, why in scan.unasked.items() if why.exit_code}
    return _FileSurvey(scan, empty, count_known(shown, example_texts))
