"""`label` in this process, from a table to a file or a frame."""

from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError, JevifyError
from jevify.core.flags import flag
from jevify.jobs.labelling.earlier import (
    earlier_columns,
    in_place_warnings,
)
from jevify.jobs.labelling.job import LabelJob, stopped_early
from jevify.jobs.labelling.options import LabelOptions, check_not_read, how_to_label_in_place
from jevify.jobs.labelling.plan import Plan, names_json_keys
from jevify.jobs.labelling.result import Labelling
from jevify.jobs.labelling.review import review_paths
from jevify.pipeline.inputs import Inputs
from jevify.pipeline.stores.checks import CheckStore
from jevify.pipeline.stores.readings import ReadingStore, labels_version_of
from jevify.tables.opening import open_table, paths_in
from jevify.tables.standard_input import STANDARD_STREAM, read_lines, table_of
from jevify.tables.table import Table
from jevify.tables.writing import Output

_STORE_SUFFIX = ".answers.sqlite"


def label_here(given: Any, inputs: Inputs, chosen: LabelOptions) -> Labelling:
    out, progress = _out(given, chosen), inputs.progress
    if chosen.in_place and inputs.rows.count is not None:
        fewer = flag("limit" if inputs.rows.limit else "head")
        raise InputError(
            f"With {flag('in_place')}, {fewer} would erase the answers of all the other rows. "
            "Drop one of the two."
        )
    if out is None and paths_in(given) == [STANDARD_STREAM] and not chosen.dry_run:
        raise InputError(
            f"No output is named. Give {flag('out', '-')} for standard output, or name a file as "
            f"{flag('out')}."
        )
    table = open_input(given, inputs, in_place=chosen.in_place)
    if out is None and table.frame is None and not chosen.dry_run:
        hint = f" {how_to_label_in_place()}" if earlier_columns(table, table.columns) else ""
        raise InputError(f"Name the file to write as {flag('out')}.{hint}")
    output = None if out is None else Output(out, table)
    kept = chosen.store or (out and Path(f"{out}{_STORE_SUFFIX}"))
    named = {"out": out, "store": kept, "report": chosen.report}
    written, read = [(name, one) for name, one in named.items() if one], chosen.also_read(inputs)
    reviews = [("out", one) for one in review_paths(out)] if out and chosen.review else []
    check_not_read([*written, *reviews], read if chosen.in_place else [*table.paths, *read])
    check_not_read(written, chosen.gold)
    inputs.labels_version = labels_version_of(kept)
    plan, checks = Plan(table, output, inputs, group=chosen.group), CheckStore.load(kept)
    if chosen.in_place and kept:
        progress.warn(*in_place_warnings(table, list(plan.questions), kept))
    with ExitStack() as stack:
        job = stack.enter_context(closing(LabelJob.open(plan, inputs, chosen, checks, out)))
        stores = []
        for runner in job.runners:
            store = ReadingStore(kept, runner.session, progress.warn, read_only=chosen.dry_run)
            stores.append(stack.enter_context(closing(store)))
        if chosen.dry_run:
            return job.dry_run(stores[0])
        if chosen.trial:
            return job.trial(stores[0], chosen.trial)
        if kept and checks.has_changed:
            checks.save(kept)
        try:
            job.answer(partial(job.ask_here, stores))
        except (KeyboardInterrupt, JevifyError):
            if kept and any(runner.session.watch.requests for runner in job.runners):
                progress.say(stopped_early(kept))
            raise
        result = job.result()
        files = job.write(result, stores[0].digest_of_output(out.name) if out else None)
    return replace(result, files=files, warnings=tuple(progress.warnings))


def open_input(given: Any, inputs: Inputs, *, in_place: bool = False) -> Table:
    settings = inputs.settings
    if paths_in(given) == [STANDARD_STREAM]:
        return table_of(read_lines(settings.encoding, is_json=names_json_keys(settings)))
    return open_table(given, settings.sheet, settings.knows, settings.encoding, in_place=in_place)


def _out(given: Any, chosen: LabelOptions) -> Path | None:
    if not chosen.in_place:
        return None if chosen.out == STANDARD_STREAM else chosen.out  # as in a dry run
    if len(paths := paths_in(given)) != 1 or chosen.out or chosen.ray:
        raise InputError(
            f"{flag('in_place')} rewrites the file that it reads. Give one file, and neither "
            f"{flag('out')} nor {flag('ray')}."
        )
    return paths[0]
