"""A function for each job. It only gathers its keywords, and hands them to the job."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, Unpack, overload

from jevify.core.documents import as_text
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.privacy import as_private_as
from jevify.core.progress import PROGRESS
from jevify.jobs.auditing import job as auditing
from jevify.jobs.auditing.result import MAX_KL, Audit, SavedReference
from jevify.jobs.auditing.texts import TextSource
from jevify.jobs.evaluation import job as evaluation
from jevify.jobs.labelling.local import label_here
from jevify.jobs.labelling.on_ray import label_on_ray
from jevify.jobs.labelling.options import LabelOptions
from jevify.jobs.labelling.result import Labelling
from jevify.jobs.labelling.stream import label_to_standard_output
from jevify.jobs.status import Status, status_of
from jevify.jobs.tuning import job as tuning
from jevify.jobs.tuning.result import TuningResult
from jevify.jobs.tuning.tuner import TuneOptions
from jevify.likelihoods.corpus import texts_to_score
from jevify.likelihoods.job import WINDOW, Likelihood, score_texts
from jevify.pipeline.inputs import InputKeywords, Inputs
from jevify.recipe.storage import RecipeName, load_recipe, locate, other_url
from jevify.runs import Comparison, Evaluation
from jevify.runs.comparing import Compared, compare_folders
from jevify.runs.explanation import Explanation, explain_item
from jevify.runs.gates import Gates
from jevify.session import Session
from jevify.suites import SuiteSource
from jevify.tables.opening import paths_in
from jevify.tables.standard_input import STANDARD_STREAM

Folder: TypeAlias = str | os.PathLike[str]


def evaluate(
    suite: SuiteSource,
    *,
    out: Folder | None = None,
    method: Literal["labels", "cloze"] = "labels",
    group: str | None = None,
    cluster: str | None = None,
    tag: str | None = None,
    per_file: bool = False,
    shard: tuple[int, int] | None = None,
    ray: str | None = None,
    actors: int | None = None,
    rotations: int | None = None,
    pack: bool = False,
    tuned: bool = True,
    fail_under: float | None = None,
    against: Folder | None = None,
    max_drop: float | None = None,
    controls: bool = False,
    dry_run: bool = False,
    trial: int | None = None,
    **inputs: Unpack[InputKeywords],
) -> Evaluation:
    """Answer every item of a suite, and score those that have a gold answer.

    With `out`, the run and its report are kept there, and the same call resumes it. An item that
    fails is counted in `failed`. A failure that stops the run is raised, with the metrics so far
    as its `result`. With `dry_run`, nothing is asked or written; see the result's `dry_run`.
    With `trial`, only so many random rows are asked; see the result's `trial`.
    With `against` and `max_drop`, it asks only until the result's `gate` has its verdict.
    A list as `url` names replicas, which share the items. With `ray`, which is local, auto or a
    cluster's address, a pool of `actors` asks them; tables stay on the cluster, and `results` in
    `out`.
    """
    chosen = evaluation.EvalOptions(
        out=_path(out),
        method=method,
        group=group,
        cluster=cluster,
        tag=tag,
        per_file=per_file,
        shard=shard,
        ray=ray,
        actors=actors,
        rotations=rotations,
        pack=pack,
        tuned=tuned,
        fail_under=fail_under,
        against=_path(against),
        max_drop=max_drop,
        controls=controls,
        dry_run=dry_run,
        trial=trial,
    )
    return evaluation.evaluate(suite, Inputs(inputs, PROGRESS.get()()), chosen)


def label(
    table: Any,
    *,
    out: Folder | None = None,
    in_place: bool = False,
    escalate: RecipeName = None,
    agree: float | None = None,
    review: int | None = None,
    gold: Folder | Sequence[Folder] | None = None,
    gold_is_random: bool = False,
    group: str | None = None,
    report: Folder | None = None,
    store: Folder | None = None,
    ray: str | None = None,
    actors: int | None = None,
    rotations: int | None = None,
    tuned: bool = True,
    dry_run: bool = False,
    trial: int | None = None,
    **inputs: Unpack[InputKeywords],
) -> Labelling:
    """Answer questions about every row of files, of a list of mappings or of a data frame.

    The table is written to `out` with new columns. A frame or a list also comes back with them, as
    the result's `table`. Answers are kept in `store`, by default beside `out`, and none is asked
    twice. A row that fails is counted in `failed`; a failure that stops the run is raised.
    A table of "-" is standard input, and an `out` of "-" writes JSON Lines to standard output.
    With `in_place`, the table is one that this wrote earlier, and is its own `out`.
    With `trial`, only so many random rows are asked; see the result's `trial`.
    A list as `url` names replicas of the first recipe's model, which share the rows. With `ray`,
    which is local, auto or a cluster's address, a pool of `actors` works through files or folders.
    """
    chosen = LabelOptions(
        out=_path(out),
        in_place=in_place,
        escalate=escalate,
        agree=agree,
        review=review,
        gold=paths_in(gold),
        gold_is_random=gold_is_random,
        group=group,
        report=_path(report),
        store=_path(store),
        ray=ray,
        actors=actors,
        rotations=rotations,
        tuned=tuned,
        dry_run=dry_run,
        trial=trial,
    )
    job = label_here if ray is None or in_place else label_on_ray
    if chosen.out == STANDARD_STREAM and not dry_run:
        job = label_to_standard_output
    with as_private_as(paths_in(table)):
        return job(table, Inputs(inputs, PROGRESS.get()()), chosen)


def tune(
    suite: SuiteSource,
    *,
    out: Folder | None = None,
    max_error: float | None = None,
    think_tokens: int = 0,
    prefer_speed: bool = False,
    **inputs: Unpack[InputKeywords],
) -> TuningResult:
    """Choose a prompt, a calibration and a threshold on labelled items; save them in the recipe.

    With `out`, the readings are kept there, and the same call resumes.
    """
    chosen = TuneOptions(max_error, think_tokens, prefer_speed)
    return tuning.tune(suite, Inputs(inputs, PROGRESS.get()()), chosen, _path(out))


@overload
def compare(
    first: Folder,
    second: Folder,
    *,
    max_drop: float | None = None,
    min_agreement: float | None = None,
    confidence: float | None = None,
    out: Folder | None = None,
) -> Comparison: ...


@overload
def compare(
    first: Folder,
    second: Folder,
    *more: Folder,
    max_drop: float | None = None,
    min_agreement: float | None = None,
    confidence: float | None = None,
    history: bool = False,
    out: Folder | None = None,
) -> Compared: ...


def compare(
    first: Folder,
    second: Folder,
    *more: Folder,
    max_drop: float | None = None,
    min_agreement: float | None = None,
    confidence: float | None = None,
    history: bool = False,
    out: Folder | None = None,
) -> Compared:
    """Compare two runs item by item, or rank more. Runs of several suites give a `grid`.

    The gates hold each later run against the first; see the result's `verdict` and `passed`. With
    `confidence` they are about the model, and not only these items. `out` is a Markdown, CSV or
    HTML file to write. No server is needed.
    """
    gates, folders = Gates(max_drop, min_agreement, confidence), [first, second, *more]
    warn = PROGRESS.get()().warn
    return compare_folders(list(map(Path, folders)), gates, history, _path(out), warn)


def explain(folder: Folder, id: str | int) -> Explanation:
    """What was sent for one item of a run, and the top tokens that came back. Needs no server."""
    return explain_item(Path(folder), str(id))


def likelihood(
    files: Folder | Sequence[Folder] = (),
    *,
    text: str | None = None,
    context: str = "",
    recipe: RecipeName = None,
    url: str | None = None,
    window: int = WINDOW,
    encoding: str | None = None,
) -> Likelihood:
    """The logprob of a text, or of the files' texts. `context` precedes it unscored."""
    progress = PROGRESS.get()()
    paths = paths_in(files if isinstance(files, str | os.PathLike) else list(files))
    texts = texts_to_score(paths, text, progress.warn, encoding)
    return score_texts(_untuned(recipe, url), texts, as_text(context), window, progress)


@overload
def audit(
    recipe: RecipeName = None,
    *,
    against: Folder,
    texts: TextSource = None,
    max_kl: float = MAX_KL,
    seed: int = 0,
    out: Folder | None = None,
    url: str | None = None,
) -> Audit: ...


@overload
def audit(
    recipe: RecipeName = None,
    *,
    save: Folder,
    texts: TextSource = None,
    seed: int = 0,
    url: str | None = None,
) -> SavedReference: ...


def audit(
    recipe: RecipeName = None,
    *,
    against: Folder | None = None,
    save: Folder | None = None,
    texts: TextSource = None,
    max_kl: float = MAX_KL,
    seed: int = 0,
    out: Folder | None = None,
    url: str | None = None,
) -> Audit | SavedReference:
    """Whether the recipe's server is the same as `against`: another recipe, or a saved file.

    With `save`, the recipe's own rows are written to that file, for later audits.
    """
    if (against is None) == (save is None) or (save and out):
        raise InputError(
            f"An audit needs either {flag('against')}, to compare with a reference, or "
            f"{flag('save')}, to make one. Give one of them, and {flag('out')} only with the first."
        )
    session, progress = _untuned(recipe, url), PROGRESS.get()()
    if save is not None:
        return auditing.save_reference(session, Path(save), texts, seed, progress)
    return auditing.audit(session, locate(against), texts, max_kl, seed, _path(out), progress)


def status(recipes: Folder | Sequence[Folder] = (), *, check: bool = False) -> Status:
    """Describe these recipes, and those in these folders. The default is the current folder.

    Only with `check` is a server asked: each recipe's own, as by `jevify probe --check`.
    """
    places = [recipes] if isinstance(recipes, str | os.PathLike) else recipes or ["."]
    return status_of(list(map(Path, places)), check, PROGRESS.get()())


def _untuned(recipe: RecipeName, url: str | None) -> Session:
    return Session(load_recipe(recipe), url=other_url(url), tuned=False)


def _path(given: Folder | None) -> Path | None:
    return None if given is None else Path(given)
