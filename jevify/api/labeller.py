"""`label` as a stage of the user's own pipeline."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Unpack, cast

from jevify.core.progress import Progress
from jevify.jobs.labelling.batches import label_batch, without_guesses
from jevify.pipeline.inputs import InputKeywords, Inputs
from jevify.pipeline.runner import Runner
from jevify.recipe.storage import RecipeName
from jevify.suites.settings import SuiteKeywords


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
        inputs.settings = without_guesses(inputs.settings)
        self._inputs = inputs
        self._settings = inputs.runner_settings(tuned=tuned, rotations=rotations)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_runner"}

    def __call__(self, batch: Any) -> Any:
        """A batch of the same kind: a dict of arrays, or a pandas or Arrow table."""
        if not isinstance(batch, Mapping):
            return label_batch(batch, self._inputs, self._runner)
        rows = [dict(zip(batch, cells, strict=True)) for cells in zip(*batch.values(), strict=True)]
        # An empty batch gets its new columns from a row with nothing to ask.
        labelled = label_batch(rows or [dict.fromkeys(batch)], self._inputs, self._runner)
        added = (name for name in labelled[0] if name not in batch)
        return {**batch, **{name: [row[name] for row in labelled[: len(rows)]] for name in added}}

    def close(self) -> None:
        """Close the connections. A Ray actor need not, since they end with its process."""
        if runner := vars(self).pop("_runner", None):
            runner.close()

    @cached_property
    def _runner(self) -> Runner:
        return self._settings.open(self._inputs.progress)


class _Log(Progress):
    """Nobody gets a result's warnings here, so each is logged, once."""

    def warn(self, *messages: str) -> None:
        for message in (one for one in messages if one not in self.warnings):
            self.warnings.append(message)
            logging.getLogger("jevify").warning(message)
