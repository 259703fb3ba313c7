"""`eval`: ask what a run folder lacks, and score it."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from jevify import runs
from jevify.core.errors import InputError
from jevify.core.flags import first_given, flag
from jevify.core.privacy import as_private_as
from jevify.jobs.evaluation.against import Baseline
from jevify.jobs.evaluation.asking import fill, try_some_rows
from jevify.jobs.evaluation.controls import Controls
from jevify.jobs.evaluation.earlier import in_the_orders_of, keeps_the_files_order
from jevify.jobs.evaluation.on_ray import ask_on_ray, parse_on_ray
from jevify.jobs.evaluation.plan import RunPlan
from jevify.pipeline.cluster.connecting import check_address
from jevify.pipeline.cluster.executor import Cluster
from jevify.pipeline.cost import dry_run
from jevify.pipeline.inputs import Inputs
from jevify.pipeline.planning import files_to_rotate
from jevify.pipeline.runner import Runner
from jevify.pipeline.stores.manifests import make_manifest
from jevify.pipeline.trial import check_trial
from jevify.runs import Evaluation
from jevify.runs.gates import ROUNDING, Gates
from jevify.runs.manifest import Manifest, Selection, begun_in
from jevify.runs.run import load_without_texts
from jevify.suites import Item, Suite, select
from jevify.suites.loading import ParsedSuite, SuiteSource, grouped_by
from jevify.tables.opening import paths_in


@dataclass(frozen=True, kw_only=True)
class EvalOptions:
    """What is particular to `eval`, among its keywords."""

    out: Path | None
    method: Literal["labels", "cloze"]
    group: str | None
    cluster: str | None
    tag: str | None
    per_file: bool
    shard: tuple[int, int] | None
    ray: str | None
    actors: int | None
    rotations: int | None
    pack: bool
    tuned: bool
    fail_under: float | None
    against: Path | None
    max_drop: float | None
    controls: bool
    dry_run: bool
    trial: int | None

    def __post_init__(self) -> None:
        if self.fail_under is not None and not 0 <= self.fail_under <= 1:
            raise InputError(f"{flag('fail_under')} is a fraction from 0 to 1, such as 0.8.")
        if self.method not in ("labels", "cloze"):
            raise InputError(f"{flag('method')} is labels or cloze, not {self.method!r}.")
        if self.method == "cloze" and self.pack:
            raise InputError(f"{flag('pack')} works only with {flag('method', 'labels')}. Drop it.")
        check_trial(self.trial, self, "dry_run", "ray", "fail_under", "against")
        check_address(self.ray, self.actors)
        if self.against is not None or self.max_drop is not None:
            self._check_early_gate()

    def _check_early_gate(self) -> None:
        if self.against is None or self.max_drop is None:
            raise InputError(
                f"{flag('against')} and {flag('max_drop')} go together. Give both: the baseline's "
                "folder, and how far accuracy may fall below the baseline's."
            )
        Gates(self.max_drop)
        if name := first_given(self, "fail_under", "pack", "ray", "controls", "shard"):
            raise InputError(
                f"{flag(name)} does not go with {flag('against')}, which asks random items of "
                "the whole suite and may stop early. Drop one of them."
            )


def evaluate(suite: SuiteSource, inputs: Inputs, chosen: EvalOptions) -> Evaluation:
    if inputs.is_nearest and chosen.pack:
        raise InputError(
            f"With {flag('nearest')} each question has its own examples, so questions cannot share "
            f"a request. Drop {flag('pack')}."
        )
    inputs.rows = replace(inputs.rows, per_file=chosen.per_file)
    begun = begun_in(chosen.out)
    progress, settings = inputs.progress, grouped_by(inputs.settings_of(begun), chosen.group)
    if begun:
        tag = begun.tag if chosen.tag is None else chosen.tag
        chosen = replace(chosen, cluster=chosen.cluster or begun.cluster_column, tag=tag)
    settings = settings.but(cluster=chosen.cluster)
    baseline = None
    if chosen.against is not None and chosen.max_drop is not None:
        baseline = Baseline(chosen.against, chosen.max_drop, inputs.seed or 0, chosen.out)
    with ExitStack() as stack:
        out = chosen.out or Path(stack.enter_context(TemporaryDirectory()))
        cluster = remote = None
        if chosen.ray is not None:
            cluster = Cluster(chosen.ray, chosen.actors, [inputs.recipe], progress)
            remote = parse_on_ray(stack.enter_context(cluster), suite, settings, out)
        stays_on_disk = bool(remote and chosen.out)
        # A gate asks by its baseline's rules, which may be an earlier release's.
        rules = begun or (baseline.manifest if baseline else None)
        whole, items, selection = inputs.read_suite(remote or ParsedSuite(suite, settings), rules)
        opening = inputs.runner_settings(
            method="packed" if chosen.pack else chosen.method,
            tuned=chosen.tuned,
            rotations=chosen.rotations,
            files_to_rotate=_files_to_rotate(whole, items, rules, chosen),
        )
        runner = stack.enter_context(closing(opening.open(progress)))
        items = in_the_orders_of(out, items, progress.warn)
        plan = _plan(runner, whole, items, selection, baseline, chosen)
        if chosen.dry_run:
            return _dry_run(plan, runner)
        # The run keeps a thumbnail of each picture.
        pictures = (one for item in items for one in item.pictures if isinstance(one, Path))
        with as_private_as({*paths_in(suite), *whole.paths, *pictures}):
            if chosen.trial:
                trial = try_some_rows(plan, out, runner, chosen.trial, inputs.seed or 0)
                return replace(_without_results(plan, runner), trial=trial)
            on_ray = partial(ask_on_ray, cluster, opening) if cluster else None
            has_gate = chosen.fail_under is not None
            stop = fill(plan, out, runner, baseline=baseline, on_ray=on_ray, has_gate=has_gate)
        del whole, items, plan  # The metrics need as much memory again.
        run = load_without_texts(out) if stays_on_disk else runs.load_runs([out])
        result = runs.publish(run, chosen.out, progress.warn)
    result = replace(result, warnings=tuple(progress.warnings))
    if stop:
        stop.result = result
        raise stop
    return replace(result, passed=_passes(result, chosen.fail_under))


def _plan(
    runner: Runner,
    whole: Suite,
    items: Sequence[Item],
    selection: Selection | None,
    baseline: Baseline | None,
    chosen: EvalOptions,
) -> RunPlan:
    """Refuses what cannot work, before anything is asked. `items` are those of all shards."""
    if chosen.fail_under is not None and all(item.gold is None for item in items):
        raise InputError(f"{flag('fail_under')} needs gold answers, and this suite has none.")
    runner.require((item.question for item in items), items)
    own = select(items, shard=chosen.shard)
    controls = Controls(items, own, runner.planner) if chosen.controls else None
    manifest = replace(
        make_manifest(runner.planner, items, chosen.method, chosen.shard),
        cluster_column=chosen.cluster,
        tag=chosen.tag or None,
        omissions=whole.omissions,
        left_out_share=whole.left_out / (whole.left_out + len(whole.items)),
        skipped=whole.left_out,
        selection=selection,
    )
    if baseline:
        baseline.require_alike(manifest, own, runner.planner)
        manifest = replace(manifest, gate=baseline.undecided(len(own)))
    return RunPlan(manifest, own, controls, has_pictures=any(item.pictures for item in items))


def _files_to_rotate(
    whole: Suite, items: Sequence[Item], begun: Manifest | None, chosen: EvalOptions
) -> frozenset[str]:
    # Cloze shows no list of options.
    if chosen.method == "cloze" or keeps_the_files_order(begun):
        return frozenset()
    return files_to_rotate(items, whole.items)


def _dry_run(plan: RunPlan, runner: Runner) -> Evaluation:
    rows = ([item] for item in chain(*plan.by_folder.values()))
    found = dry_run(runner.session, chain.from_iterable(runner.batches(rows)))
    return replace(_without_results(plan, runner), dry_run=found)


def _without_results(plan: RunPlan, runner: Runner) -> Evaluation:
    nothing = vars(runs.summarize(runs.Run(plan.manifest, ())))
    return Evaluation(**nothing, results=(), warnings=tuple(runner.progress.warnings))


def _passes(result: Evaluation, fail_under: float | None) -> bool | None:
    if result.gate:
        return result.gate.verdict == "pass"
    if fail_under is None:
        return None
    return (result.accuracy_of_all or 0) >= fail_under - ROUNDING
