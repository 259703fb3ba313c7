"""`label` on one batch at a time, with no store and no output file."""

from contextlib import closing
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from jevify.jobs.labelling.job import LabelJob
from jevify.jobs.labelling.plan import Plan, named_columns
from jevify.pipeline.inputs import Inputs
from jevify.pipeline.runner import Runner
from jevify.pipeline.stores.readings import ReadingStore
from jevify.suites.settings import SuiteSettings
from jevify.tables.names import plain
from jevify.tables.opening import open_table


def without_guesses(settings: SuiteSettings) -> SuiteSettings:
    """Settings under which every batch is read alike."""
    if not (settings.prompt or settings.columns or settings.template):
        settings = settings.but(columns={"state": "text"})
    # A batch's golds would be its classes, and differ from the next one's.
    columns = {
        name: one for name, one in settings.columns.items() if name not in settings.gold_fields
    }
    return settings.but(columns=columns)


def label_batch(rows: Any, inputs: Inputs, runner: Runner) -> Any:
    """The same rows or frame, with the answers' columns."""
    inputs = copy(inputs)
    table = open_table(rows, None, inputs.settings.knows)
    named = named_columns(inputs.settings)
    others = [name for name in table.columns if plain(name) not in named]
    inputs.settings = inputs.settings.but(ignore=others)
    job = LabelJob(Plan(table, None, inputs), [runner])
    # Every batch has the same columns.
    job.columns = replace(job.columns, with_bounds=job.plan.questions)
    with closing(ReadingStore(None, runner.session, inputs.progress.warn)) as store:
        job.answer(partial(job.ask_here, [store]))
    return job.result().table
