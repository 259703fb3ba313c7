"""`label`: it opens the table, the questions and the recipes, and hands them to the job."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jevify.api.jobs import Folder, in_folders
from jevify.core.errors import InputError
from jevify.core.files import Warn
from jevify.core.progress import PROGRESS
from jevify.core.prompt_files import PromptSource, as_question
from jevify.core.questions import Question, as_text, parse_questions, read_questions
from jevify.jobs.labelling.earlier import earlier_columns, in_place_warnings
from jevify.jobs.labelling.gold import gold_name
from jevify.jobs.labelling.job import Recipes, label_table
from jevify.jobs.labelling.plan import LabelOptions, Plan, check_not_read
from jevify.jobs.labelling.ray_paths import CorpusPaths, label_on_ray
from jevify.jobs.labelling.result import Labelling
from jevify.jobs.labelling.review import review_paths
from jevify.pipeline.cluster.connecting import check_address
from jevify.pipeline.nearest import check_shots
from jevify.pipeline.settings import SessionSettings
from jevify.prompting.examples import Examples
from jevify.recipe.storage import RecipeName, load_recipe, locate, other_urls
from jevify.suites.classes import given_classes
from jevify.suites.given_options import Options, OptionsFile, given_options
from jevify.tables.names import is_known, plain
from jevify.tables.table import open_table
from jevify.tables.writing import Output

_STORE_SUFFIX = ".answers.sqlite"


def label(
    table: Any,
    *,
    out: Folder | None = None,
    in_place: bool = False,
    recipe: RecipeName = None,
    url: str | Sequence[str] | None = None,
    questions: Folder | Mapping[str, Any] | None = None,
    question: str | Question | None = None,
    options: Options = (),
    options_file: OptionsFile = None,
    levels: Sequence[str] = (),
    prompt: PromptSource | None = None,
    set: Mapping[str, str] | None = None,
    name: str | None = None,
    columns: Mapping[str, str] | None = None,
    sheet: str | None = None,
    examples: Any = None,
    shots: int = 5,
    nearest: bool = False,
    escalate: RecipeName = None,
    agree: float | None = None,
    review: int | None = None,
    gold: Folder | None = None,
    seed: int | None = None,
    store: Folder | None = None,
    concurrency: int | None = None,
    ray: str | None = None,
    actors: int | None = None,
    rotations: int | None = None,
    tuned: bool = True,
    dry_run: bool = False,
) -> Labelling:
    """Answer questions about every row of files, of a list of mappings or of a data frame.

    The table is written to `out` with new columns. A frame or a list also comes back with them, as
    the result's `table`. Answers are kept in `store`, by default beside `out`, and none is asked
    twice. A row that fails is counted in `failed`; a failure that stops the run is raised.
    With `in_place`, the table is one that this wrote earlier, and is its own `out`.
    A list as `url` names replicas of the first recipe's model, which share the rows. With `ray`,
    which is local, auto or a cluster's address, a pool of `actors` works through files or folders.
    """
    progress = PROGRESS.get()()
    check_address(ray, actors)
    if in_place:
        out = _path_to_rewrite(table, out, ray)
    check_shots(shots, nearest, has_examples=examples is not None)
    _check_numbers(escalate, agree, review, has_out=out is not None)
    names = [recipe] if escalate is None else [recipe, escalate]
    settings = [load_recipe(one).with_concurrency(concurrency) for one in names]
    described = given_options(options, options_file, progress.warn)
    asked = given_questions(questions, question, prompt, name, described, levels, progress.warn)
    named = {plain(part) for part in _column_names(asked, columns or {})}

    def knows(cell: str) -> bool:
        return bool(cell) and (is_known(cell) or plain(cell) in named)

    def open_recipes(plan: Plan) -> tuple[Recipes, list[SessionSettings]]:
        # Each row brings its own. The session needs to know only that there are some.
        shown = Examples(tuple(one for own in plan.choosers.values() for one in own.pool[:1]))
        openings = [
            SessionSettings(one, urls, tuned, rotations, shown)
            for one, urls in zip(settings, (other_urls(url), []), strict=False)
        ]
        typed = [os.fspath(one or locate(one)) for one in names]
        return Recipes([one.open(progress) for one in openings], typed, agree or 0.95), openings

    solved = None if examples is None else open_table(in_folders(examples), None, knows)
    others = (
        one for one in (questions, prompt, options_file) if isinstance(one, str | os.PathLike)
    )
    read = [*(solved.paths if solved else ()), *map(locate, names), *map(Path, others)]
    chosen = LabelOptions(
        questions=asked,
        columns=columns or {},
        constants=set or {},
        examples=solved,
        shots=shots,
        nearest=nearest,
        gold=Path(gold) if gold else None,
        seed=seed,
    )
    if ray is not None:
        if dry_run or sheet is not None:
            raise InputError("`dry_run` and `sheet` do not go with `ray`. Drop `ray` for them.")
        paths = CorpusPaths.checked(table, out, store, review, read, chosen.gold, progress)
        return label_on_ray(ray, actors, paths, knows, chosen, settings, open_recipes, progress)
    rows = open_table(table, sheet, knows, in_place=in_place)
    if out is None and rows.frame is None and not dry_run:
        hint = " To label rows that were added to this one, give `in_place`."
        has_answers = bool(earlier_columns(rows, rows.columns))
        raise InputError("Name the file to write as `out`." + hint * has_answers)
    output = None if out is None else Output(Path(out), rows)
    kept = Path(store) if store else Path(f"{output.path}{_STORE_SUFFIX}") if output else None
    reviews = review_paths(output.path) if output and review else ()
    written = [Path(one) for one in (out, kept) if one]
    check_not_read([*written, *reviews], read if in_place else [*rows.paths, *read])
    check_not_read(written, [Path(gold)] if gold else [])
    plan = Plan(rows, output, chosen, progress)
    if in_place and kept:
        progress.warn(*in_place_warnings(rows, list(asked), kept))
    return label_table(plan, open_recipes(plan)[0], kept, progress, review=review, dry_run=dry_run)


def _path_to_rewrite(table: Any, out: Folder | None, ray: str | None) -> Folder:
    path, *others = table if isinstance(table, list | tuple) and table else [table]
    if others or not isinstance(path, str | os.PathLike) or out is not None or ray is not None:
        raise InputError("`in_place` takes one file, and neither `out` nor `ray`.")
    return Path(path)


def _check_numbers(
    escalate: RecipeName, agree: float | None, review: int | None, *, has_out: bool
) -> None:
    if agree is not None and escalate is None:
        raise InputError("`agree` is how far to agree with a second recipe. Name it in `escalate`.")
    if agree is not None and not 0 < agree <= 1:
        raise InputError("`agree` is a fraction above 0 and up to 1, such as 0.95.")
    if review is not None and not (type(review) is int and review >= 1 and has_out):
        raise InputError("`review` is a number of rows, which are written beside `out`.")


def given_questions(
    many: Folder | Mapping[str, Any] | None,
    one: str | Question | None,
    prompt: PromptSource | None,
    name: str | None,
    options: Mapping[str, str],
    levels: Sequence[str],
    warn: Warn,
) -> Mapping[str, Question | str]:
    if sum(given is not None for given in (many, one, prompt)) != 1:
        raise InputError("Give one of `question`, `questions` and `prompt`.")
    if (options and levels) or ((options or levels) and not isinstance(one, str)):
        raise InputError("Give either `options` or `levels`, and only with a `question` in words.")
    if name is not None and (many is not None or not name.strip()):
        raise InputError("`name` is the column for one question. In `questions`, their ids are.")
    if many is not None:
        is_file = isinstance(many, str | os.PathLike)
        parsed = read_questions(Path(str(many)), warn) if is_file else parse_questions(many)
        if len(parsed) > 1 and any(question.prompt for question in parsed.values()):
            raise InputError("A prompt file has a state of its own. Give it alone, as `prompt`.")
        return parsed
    asked = as_question(prompt, warn) if prompt is not None else one
    if not isinstance(asked, Question):
        if not (asked := as_text(asked)).strip():
            raise InputError("`question` is empty. Write the question to ask about each row.")
        if levels:
            asked = Question.score(asked, levels)
        elif options:
            classes = given_classes(list(options), options)
            is_noul = [option.name for option in classes] == ["yes", "no"]
            asked = Question("noul" if is_noul else "choice", asked, classes)
    return {name or "answer": asked}


def _column_names(asked: Mapping[str, Question | str], columns: Mapping[str, str]) -> list[str]:
    """Those that the user has spoken of, which tell a header from a title."""
    prompts = (one.prompt for one in asked.values() if isinstance(one, Question) and one.prompt)
    mapped = (part for value in columns.values() for part in (value, *value.split(",")))
    return [*mapped, *map(gold_name, asked), *(name for own in prompts for name in own.names)]
