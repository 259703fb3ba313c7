"""`label` as a stage of the user's own pipeline."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import cached_property
from typing import Any

from jevify.api.jobs import Folder
from jevify.api.labelling import given_questions
from jevify.core import blocking
from jevify.core.progress import Progress
from jevify.core.prompt_files import PromptSource
from jevify.core.questions import Question
from jevify.jobs.labelling.gold import GoldReader
from jevify.jobs.labelling.job import LabelJob, Recipes
from jevify.jobs.labelling.plan import LabelOptions, Plan
from jevify.jobs.labelling.scan import TableScan
from jevify.pipeline.planning import RowPrompter
from jevify.pipeline.runner import Answerer
from jevify.pipeline.settings import SessionSettings
from jevify.pipeline.stores.readings import Store
from jevify.prompting.examples import Examples
from jevify.recipe.storage import RecipeName, load_recipe, other_urls
from jevify.session import Session
from jevify.suites.given_options import Options, given_options
from jevify.tables.names import is_known
from jevify.tables.table import open_table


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
        questions: Folder | Mapping[str, Any] | None = None,
        question: str | Question | None = None,
        options: Options = (),
        levels: Sequence[str] = (),
        prompt: PromptSource | None = None,
        set: Mapping[str, str] | None = None,
        name: str | None = None,
        columns: Mapping[str, str] | None = None,
        concurrency: int | None = None,
        rotations: int | None = None,
        tuned: bool = True,
    ) -> None:
        self._progress = log = _Log()
        settings = load_recipe(recipe).with_concurrency(concurrency)
        settings.proven()
        self._settings = SessionSettings(settings, other_urls(url), tuned, rotations, Examples())
        described = given_options(options, None, log.warn)
        asked = given_questions(questions, question, prompt, name, described, levels, log.warn)
        has_prompt = any(isinstance(one, Question) and one.prompt for one in asked.values())
        shown = {} if has_prompt else {"state": "" if columns else "text"}
        self._chosen = LabelOptions(
            questions=asked,
            columns={**shown, "images": "", **(columns or {})},
            constants=set or {},
            examples=None,
            shots=1,
            nearest=False,
            gold=None,
            seed=None,
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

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
        if session := vars(self).pop("_session", None):
            blocking.wait(session.close())

    @cached_property
    def _session(self) -> Session:
        return self._settings.open(self._progress)

    def _labelled(self, rows: Any) -> Any:
        session, progress = self._session, self._progress
        plan = _BatchPlan(open_table(rows, None, is_known), None, self._chosen, progress)
        job = LabelJob(plan, Recipes([session], [""], agree=1), progress)
        prompter = RowPrompter(plan.questions, session.setups, plan.shown, {}, plan.scan.digests)
        with closing(Store(None)) as store:
            job.answer(Answerer(session, prompter, store, progress))
        return job.result().table


class _BatchPlan(Plan):
    """A batch has no golds, and may have nothing to ask."""

    def _take_survey(self, readers: Mapping[str, GoldReader]) -> TableScan:
        return TableScan(self.table, self.shown, {}, lambda *_: None)


class _Log(Progress):
    """Nobody gets a result's warnings here, so each is logged, once."""

    def warn(self, *messages: str) -> None:
        for message in (one for one in messages if one not in self.warnings):
            self.warnings.append(message)
            logging.getLogger("jevify").warning(message)
