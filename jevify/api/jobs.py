"""A function for each job. It opens the recipe and the suite, and hands them to the job."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias, overload

from jevify import runs
from jevify.core.custom_prompt import EXAMPLES
from jevify.core.errors import InputError
from jevify.core.files import read_text
from jevify.core.progress import PROGRESS, Progress
from jevify.core.prompt_files import PromptSource, as_question
from jevify.core.questions import as_text
from jevify.jobs.evaluation.job import check_plan, run_suite
from jevify.jobs.evaluation.nearest_items import NearestItems
from jevify.jobs.evaluation.on_ray import RayEvaluation
from jevify.jobs.evaluation.own_examples import example_settings, with_examples
from jevify.jobs.tuning.job import run_tuning
from jevify.jobs.tuning.result import TuningResult
from jevify.jobs.tuning.tuner import TuneOptions
from jevify.likelihoods.job import WINDOW, Likelihood, score_texts
from jevify.pipeline.cluster.connecting import check_address
from jevify.pipeline.dry_run import plan_dry_run
from jevify.pipeline.nearest import check_shots
from jevify.pipeline.settings import SessionSettings
from jevify.pipeline.stores.manifests import choose_examples, make_manifest
from jevify.prompting.examples import Examples
from jevify.recipe.storage import RecipeFile, RecipeName, load_recipe, locate, other_url, other_urls
from jevify.runs import Comparison, Evaluation
from jevify.runs.comparison import Gates
from jevify.runs.publishing import publish_run
from jevify.runs.run import load_without_texts
from jevify.runs.standings import Standings, rank
from jevify.session import Method, Session
from jevify.suites import Suite, load_suite, select
from jevify.suites.column_usage import table_text
from jevify.suites.given_options import Options, OptionsFile, given_options
from jevify.suites.loading import SuiteSource, suite_settings

Folder: TypeAlias = str | os.PathLike[str]


def evaluate(
    suite: SuiteSource,
    *,
    recipe: RecipeName = None,
    out: Folder | None = None,
    url: str | Sequence[str] | None = None,
    method: Method = "labels",
    prompt: PromptSource | None = None,
    set: Mapping[str, str] | None = None,
    question: str | None = None,
    options: Options = (),
    options_file: OptionsFile = None,
    template: str | None = None,
    columns: Mapping[str, str] | None = None,
    ignore: str | Sequence[str] = (),
    sheet: str | None = None,
    group: str | None = None,
    examples: SuiteSource | None = None,
    shots: int = 5,
    nearest: bool = False,
    limit: int | None = None,
    seed: int | None = None,
    shard: tuple[int, int] | None = None,
    concurrency: int | None = None,
    ray: str | None = None,
    actors: int | None = None,
    rotations: int | None = None,
    pack: bool = False,
    tuned: bool = True,
    fail_under: float | None = None,
    dry_run: bool = False,
) -> Evaluation:
    """Answer every item of a suite, and score those that have a gold answer.

    With `out`, the run and its report are kept there, and the same call resumes it. An item that
    fails is counted in `failed`. A failure that stops the run is raised, with the figures so far
    as its `result`. With `dry_run`, nothing is asked or written; see the result's `dry_run`.
    A list as `url` names replicas, which share the items. With `ray`, which is local, auto or a
    cluster's address, a pool of `actors` asks them; tables stay on the cluster, and `results` in
    `out`.
    """
    if fail_under is not None and not 0 <= fail_under <= 1:
        raise InputError("`fail_under` is a fraction from 0 to 1, such as 0.8.")
    check_address(ray, actors)
    check_shots(shots, nearest, has_examples=examples is not None, pack=pack)
    progress, settings = PROGRESS.get()(), load_recipe(recipe).with_concurrency(concurrency)
    own = None if prompt is None else as_question(prompt, progress.warn)
    options = given_options(options, options_file, progress.warn)
    if own and own.prompt and examples is not None and not own.prompt.example:
        raise own.prompt.error("example", "it is missing, so the file cannot take `examples`")
    constants = dict(set or {}) | ({EXAMPLES: ""} if own and examples is not None else {})
    read = partial(load_suite, question=question, template=template, ignore=ignore)
    layout: dict[str, Any] = dict(read.keywords, columns=columns, options=options, group=group)
    layout.update(sheet=sheet, prompt=own, set=constants)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()) if out is None else out)
        cluster = RayEvaluation(ray, actors, settings, progress, stack) if ray else None
        remote = cluster.read(suite, suite_settings(**layout), folder) if cluster else None
        whole = _reported(progress, remote or load_suite(suite, **layout))
        items = select(whole.items, limit=limit, seed=seed)
        if fail_under is not None and all(item.gold is None for item in items):
            raise InputError("`fail_under` needs gold answers, and this suite has none.")
        shown, near = Examples(), None
        if examples is not None:
            classes = options or (items[0].question.names if question else ())
            how = example_settings(own, columns, set) if own else {"columns": columns}
            pool = _reported(progress, read(in_folders(examples), options=classes, **how)).items
            if nearest:
                near = NearestItems(list(items), pool, shots, progress)
                shown = near.examples
            elif own:
                items = with_examples(items, pool, shots, seed, progress)
            else:
                shown = choose_examples(pool, items, shots, seed, progress)
        tuned = tuned and method == "labels"
        opening = SessionSettings(settings, other_urls(url), tuned, rotations, shown)
        session = opening.open(progress)
        check_plan(session, items, progress, method, pack)
        if dry_run:
            nothing = runs.summarize(runs.Run(make_manifest(session, items, method), ()))
            plan = plan_dry_run(
                session, select(near.items if near else items, shard=shard), method, pack
            )
            return Evaluation(
                **vars(nothing), results=(), warnings=tuple(progress.warnings), dry_run=plan
            )
        stop = run_suite(
            session,
            items,
            folder,
            progress,
            method=method,
            shard=shard,
            pack=pack,
            omissions=whole.omissions,
            nearest=near,
            elsewhere=partial(cluster.ask, opening) if cluster else None,
        )
        del whole, items  # The figures need as much memory again.
        run = load_without_texts(folder) if remote and out else runs.load_runs([folder])
        result = publish_run(run, None if out is None else folder, progress.warn)
    passed = None if fail_under is None else (result.accuracy or 0) >= fail_under - 1e-12
    result = replace(result, passed=passed, warnings=tuple(progress.warnings))
    if stop:
        stop.result = result
        raise stop
    return result


def tune(
    suite: SuiteSource,
    *,
    recipe: RecipeName = None,
    out: Folder | None = None,
    url: str | None = None,
    max_error: float | None = None,
    prompt: PromptSource | None = None,
    set: Mapping[str, str] | None = None,
    question: str | None = None,
    options: Options = (),
    options_file: OptionsFile = None,
    template: str | None = None,
    columns: Mapping[str, str] | None = None,
    ignore: str | Sequence[str] = (),
    sheet: str | None = None,
    limit: int | None = None,
    seed: int | None = None,
    think_tokens: int = 0,
    prefer_speed: bool = False,
    concurrency: int | None = None,
) -> TuningResult:
    """Choose a prompt, a calibration and a threshold on labelled items; save them in the recipe.

    With `out`, the readings are kept there, and the same call resumes.
    """
    progress, chosen = PROGRESS.get()(), TuneOptions(max_error, think_tokens, prefer_speed)
    file = RecipeFile.read(locate(recipe))
    file.require_writable()
    session = Session(file.parse().with_concurrency(concurrency), url=other_url(url), tuned=False)
    own = None if prompt is None else as_question(prompt, progress.warn)
    options = given_options(options, options_file, progress.warn)
    read = partial(load_suite, question=question, template=template, ignore=ignore, sheet=sheet)
    loaded = read(suite, columns=columns, options=options, prompt=own, set=set)
    whole = _reported(progress, loaded).items
    items = select(whole, limit=limit, seed=seed)
    if len(items) < len(whole) and seed is None:
        progress.warn(
            "`limit` takes the first rows. If they are sorted, add `seed` for a fair sample."
        )
    return run_tuning(
        session, items, chosen, file.path, None if out is None else Path(out), progress
    )


@overload
def compare(
    first: Folder,
    second: Folder,
    *,
    max_drop: float | None = None,
    min_agreement: float | None = None,
) -> Comparison: ...


@overload
def compare(
    first: Folder,
    second: Folder,
    third: Folder,
    /,
    *more: Folder,
    max_drop: float | None = None,
    min_agreement: float | None = None,
) -> Standings: ...


def compare(
    first: Folder,
    second: Folder,
    *more: Folder,
    max_drop: float | None = None,
    min_agreement: float | None = None,
) -> Comparison | Standings:
    """Compare runs item by item, and rank three or more. Needs no server.

    The gates hold each later run against the first; see the result's `passed`.
    """
    gates = Gates(max_drop, min_agreement)
    loaded = [runs.load_runs([Path(folder)]) for folder in (first, second, *more)]
    return rank(loaded, gates) if more else runs.compare(loaded[0], loaded[1], gates)


def likelihood(
    files: Folder | Sequence[Folder] = (),
    *,
    text: str | None = None,
    context: str = "",
    recipe: RecipeName = None,
    url: str | None = None,
    window: int = WINDOW,
) -> Likelihood:
    """The logprob of a text, or of each file, as plain text. `context` precedes it unscored."""
    progress = PROGRESS.get()()
    paths = [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files))
    if bool(paths) == (text is not None):
        raise InputError("Give either files or `text`.")
    texts = {str(path): read_text(path, progress.warn) for path in paths}
    if len(texts) < len(paths):
        raise InputError("A file is named twice. Name it once.")
    session = Session(load_recipe(recipe), url=other_url(url), tuned=False)
    return score_texts(
        session, texts or {"The text": as_text(text)}, as_text(context), window, progress
    )


def in_folders(examples: SuiteSource) -> SuiteSource:
    """An example has no image, so a folder stands for the files in it."""
    given = [examples] if isinstance(examples, str | os.PathLike) else examples
    if not isinstance(given, list) or not all(isinstance(one, str | os.PathLike) for one in given):
        return given
    paths = map(Path, given)
    return [
        file for path in paths for file in (sorted(path.glob("[!.]*")) if path.is_dir() else [path])
    ]


def _reported(progress: Progress, suite: Suite) -> Suite:
    progress.warn(*suite.warnings)
    if suite.columns:
        progress.say(table_text(suite.columns))
    return suite
