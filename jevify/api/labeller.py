"""`label` as a stage of the user's own pipeline."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Unpack, cast

from jevify.core.progress import Progress
from jevify.jobs.labelling.job import LabelJob
from jevify.jobs.labelling.plan import Plan, named_columns
from jevify.pipeline.inputs import InputKeywords, Inputs
from jevify.pipeline.runner import Runner
from jevify.pipeline.stores.readings import ReadingStore
from jevify.recipe.storage import RecipeName
from jevify.suites.settings import SuiteKeywords
from jevify.tables.names import plain
from jevify.tables.opening import open_table


class Labeller:
    """Adds `label`'s columns to each batch of a Ray Dataset.

        dataset.map_batches(jevify.Labeller, fn_constructor_kwargs={"question": "Is it spam?"})

    The keywords are `label`'s. No column is guessed, since batches could differ in their guesses:
    the model is shown a prompt's names, those in `columns`, or else the column `text`.

    Each actor holds one session. A batch is given back only once a later check has passed, and a
    check that fails is raised. A row that fails says why in its `ID_error`. No answer is stored.
    """

    def __init__(
        self,
        *,
        recipe: RecipeName = None,
        url: str | Sequence[str] | None = None,
        concurrency: int | None = None,
        rotations: int | None = None,
        tuned: bool = True,
        **asking: Unpack[SuiteKeywords],
    ) -> None:
        if unknown := asking.keys() - SuiteKeywords.__optional_keys__:
            raise TypeError(f"There is no keyword {min(unknown)!r}.")
        model = {"recipe": recipe, "url": url, "concurrency": concurrency}
        inputs = Inputs(cast(InputKeywords, {**asking, **model}), _Log())
        inputs.recipe.proven()
        settings = inputs.settings
        if not (settings.prompt or settings.columns or settings.template):
            settings = settings.but(columns={"state": "text"})
        # A batch's golds would be its classes, and differ from the next one's.
        columns = {
            name: one for name, one in settings.columns.items() if name not in settings.gold_fields
        }
        inputs.settings = settings.but(columns=columns)
        self._inputs = inputs
        self._settings = inputs.runner_settings(tuned=tuned, rotations=rotations)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_runner"}

    def __call__(self, batch: Any) -> Any:
        """A batch of the same kind: a dict of arrays, or a pandas or Arrow table."""
        if not isinstance(batch, Mapping):
            return self._labelled(batch)
        rows = [dict(zip(batch, cells, strict=True)) for cells in zip(*batch.values(), strict=True)]
        # An empty batch gets its new columns from a row with nothing to ask.
        labelled = self._labelled(rows or [dict.fromkeys(batch)])
        added = (name for name in labelled[0] if name not in batch)
        return {**batch, **{name: [row[name] for row in labelled[: len(rows)]] for name in added}}

    def close(self) -> None:
        """Close the connections. An actor's end with its process."""
        if runner := vars(self).pop("_runner", None):
            runner.close()

    @cached_property
    def _runner(self) -> Runner:
        return self._settings.open(self._inputs.progress)

    def _labelled(self, rows: Any) -> Any:
        inputs, runner = copy(self._inputs), self._runner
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


class _Log(Progress):
    """Nobody gets a result's warnings here, so each is logged, once."""

    def warn(self, *messages: str) -> None:
        for message in (one for one in messages if one not in self.warnings):
            self.warnings.append(message)
            logging.getLogger("jevify").warning(message)
