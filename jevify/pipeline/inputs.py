"""What `eval`, `label` and `tune` are all given: a model, what to ask, and which rows.

A new input goes into `InputKeywords`, or into the `SuiteKeywords` that it extends, and gets its
flag in `cli/inputs.py`. All three jobs then have it.
"""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.picture_values import SUFFIXES
from jevify.core.progress import Progress
from jevify.pipeline.examples import FewShot
from jevify.pipeline.planning import Planner
from jevify.pipeline.replicas import Replicas
from jevify.pipeline.runner import Runner
from jevify.prompting.labels import LABELS_VERSION
from jevify.recipe.schema import Recipe
from jevify.recipe.storage import RecipeName, load_recipe, locate, other_urls
from jevify.runs.manifest import Manifest, Selection
from jevify.session import Method, Session
from jevify.suites import Item, Suite
from jevify.suites.column_usage import table_text
from jevify.suites.items import check_pictures
from jevify.suites.loading import ParsedSuite, SuiteSource, UnbuiltSuite, with_classes_of_examples
from jevify.suites.selection import RowChoice
from jevify.suites.settings import SuiteKeywords, SuiteSettings
from jevify.tables.opening import paths_in


class InputKeywords(SuiteKeywords, total=False):
    """The keywords that `evaluate`, `label` and `tune` share."""

    recipe: RecipeName
    url: str | Sequence[str] | None
    concurrency: int | None
    same_model: bool
    examples: SuiteSource | None
    shots: int
    nearest: bool
    limit: int | None
    head: int | None
    seed: int | None


@dataclass(frozen=True, kw_only=True)
class RunnerSettings:
    """What a runner is opened with. Unlike a runner, it can be sent to another process."""

    recipe: Recipe
    urls: Sequence[str]  # none for the recipe's own address, and several for replicas
    same_model: bool
    constants: Mapping[str, Any]
    examples: FewShot | None
    method: Method = "labels"
    tuned: bool = True
    rotations: int | None = None
    files_to_rotate: frozenset[str] = frozenset()
    labels_version: int = LABELS_VERSION

    def open(self, progress: Progress) -> Runner:
        setup: dict[str, Any] = {
            "tuned": self.tuned and self.method != "cloze",
            "rotations": self.rotations,
            "examples": self.examples and self.examples.digest,
            "same_model": self.same_model,
            "labels_version": self.labels_version,
        }
        if len(self.urls) > 1:
            session: Session = Replicas(self.recipe, self.urls, progress, **setup)
        else:
            session = Session(self.recipe, url=self.urls[0] if self.urls else None, **setup)
        planner = Planner(session, self.method, self.examples, self.constants, self.files_to_rotate)
        return Runner(planner, progress)


class Inputs:
    """The shared keywords, checked, with the recipe and the small files that they name read."""

    def __init__(self, given: InputKeywords, progress: Progress) -> None:
        self.progress, self._given = progress, given
        self.seed = given.get("seed")
        self.rows = RowChoice(given.get("limit"), given.get("head"), self.seed)
        self.labels_version = LABELS_VERSION  # lower for a run or a store that was begun so
        self.examples: FewShot | None = None  # once `read_examples` has been called
        self._parsed_examples: ParsedSuite | None = None
        if given.get("shots", 1) < 1:
            raise InputError(f"{flag('shots')} must be 1 or more.")
        if given.get("nearest") and not self.has_examples:
            raise InputError(
                f"{flag('nearest')} chooses among few-shot examples. Give them as "
                f"{flag('examples')}."
            )
        own = InputKeywords.__optional_keys__ - SuiteKeywords.__optional_keys__
        about_the_table = {name: value for name, value in given.items() if name not in own}
        self.recipe_path = locate(given.get("recipe"))
        self.recipe_name = os.fspath(given.get("recipe") or self.recipe_path)
        self.recipe = self.load(self.recipe_path)
        self.settings = SuiteSettings.of(cast(SuiteKeywords, about_the_table), progress.warn)
        if self.has_examples:
            self.settings = self.settings.with_room_for_examples()

    @property
    def has_examples(self) -> bool:
        return self._given.get("examples") is not None

    @property
    def is_nearest(self) -> bool:
        return bool(self._given.get("nearest"))

    @property
    def paths(self) -> list[Path]:
        """The files that are read, apart from the table."""
        named = (self._given.get(name) for name in ("questions", "prompt", "options_file"))
        own = (Path(name) for name in named if isinstance(name, str | os.PathLike))
        return [self.recipe_path, *own, *paths_in(self._example_files())]

    def load(self, recipe: RecipeName) -> Recipe:
        return load_recipe(recipe).with_concurrency(self._given.get("concurrency"))

    def runner_settings(self, **changes: Any) -> RunnerSettings:
        settings = RunnerSettings(
            recipe=self.recipe,
            urls=other_urls(self._given.get("url")),
            same_model=bool(self._given.get("same_model")),
            constants=self.settings.constants,
            examples=self.examples,
            labels_version=self.labels_version,
        )
        return replace(settings, **changes)

    def class_answers(
        self, of_the_table: Counter[str], state_columns: Sequence[str]
    ) -> Counter[str]:
        """Those from which a question's classes are drawn: the table's and the examples'."""
        if not self.has_examples:
            return of_the_table
        settings = self.settings.for_examples(state_columns)
        self._parsed_examples = ParsedSuite(self._example_files(), settings)
        return with_classes_of_examples(of_the_table, self._parsed_examples.answers)

    def read_examples(self, class_answers: Counter[str]) -> Suite | None:
        """After `class_answers`, and with what that gave."""
        if not self._parsed_examples:
            return None
        suite = self.reported(self._parsed_examples.build(class_answers))
        check_pictures(suite.items)
        shots, ids = self._given.get("shots", 5), self.settings.ids
        choose = partial(FewShot, suite.items, ids, shots, self.is_nearest, self.seed)
        self.examples = choose(by_class=self.labels_version > 2)
        tuned_with = {fit.examples for fit in self.recipe.tuning.fits} if self.recipe.tuning else ()
        is_untuned = tuned_with and self.examples.digest not in tuned_with
        if is_untuned and (earlier := choose(by_class=False)).digest in tuned_with:
            self.examples = earlier
            self.progress.warn(
                "The recipe was tuned by an older jevify, so the model sees the examples that it "
                "was tuned with. To get examples from every class, delete that tuning and tune "
                "again."
            )
        return suite

    def settings_of(self, begun: Manifest | None) -> SuiteSettings:
        """A run that was begun before reader 4 refused such files goes on with what it read."""
        return self.settings.but(takes_any_text=begun is not None and begun.reader_version < 4)

    def read_suite(
        self, parsed: UnbuiltSuite, begun: Manifest | None
    ) -> tuple[Suite, Sequence[Item], Selection | None]:
        """The whole suite, and the items to ask. A run that was `begun` goes on by its rules."""
        if self.settings.tags:
            raise InputError(
                f"The question {next(iter(self.settings.tags))!r} has tags, which only `label` "
                "takes. Write a yes/no question for each tag."
            )
        answers, rows = self.class_answers(parsed.answers, parsed.state_columns), self.rows
        suite = self.reported(parsed.build(answers))
        if begun:
            self.labels_version = begun.labels_version
            rows = replace(rows, version=begun.selection.version if begun.selection else 1)
        items, (places, of, by_group, splits) = rows.items(suite.items, len(self.settings.ids))
        check_pictures(items)
        selection, seed = None, rows.drawn_with
        if len(places) < of:
            selection = Selection(
                rows.version, len(places), of, seed, by_group, splits, rows.per_file
            )
        if selection and begun and begun.items <= len(items) and rows.limit and seed is None:
            self.progress.warn(
                f"An older jevify began this run, in which {flag('limit')} took the first rows. It "
                f"goes on with those rows. For a random sample, choose another {flag('out')}."
            )
        self.read_examples(answers)
        if self.examples:
            self.progress.warn(*self.examples.warnings(self.examples.review(items)))
        return suite, items, selection

    def reported(self, suite: Suite) -> Suite:
        self.progress.warn(*suite.warnings)
        if suite.columns:
            self.progress.say(table_text(suite.columns))
        return suite

    def _example_files(self) -> Any:
        """A folder stands for the files in it, unless its subfolders are classes of pictures."""
        given = self._given.get("examples")
        paths = paths_in(given)
        files = [one for p in paths for one in _files_in(p)]
        return files if paths else given


def _files_in(path: Path) -> list[Path]:
    files = sorted(one for one in path.glob("[!.]*") if one.is_file()) if path.is_dir() else []
    return [one for one in files if one.suffix.lower() not in SUFFIXES] or [path]
