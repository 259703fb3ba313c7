"""`eval`: ask what a run folder lacks, and score it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from jevify import runs
from jevify.core.errors import InputError, JevifyError
from jevify.core.flags import first_given, flag
from jevify.core.privacy import as_private_as
from jevify.jobs.evaluation.against import Baseline
from jevify.jobs.evaluation.controls import Controls
from jevify.jobs.evaluation.on_ray import ask_on_ray, parse_on_ray
from jevify.pipeline.cluster.connecting import check_address
from jevify.pipeline.cluster.executor import Cluster
from jevify.pipeline.cost import dry_run
from jevify.pipeline.inputs import Inputs, RunnerSettings
from jevify.pipeline.planning import files_to_rotate
from jevify.pipeline.runner import Runner
from jevify.pipeline.stores.manifests import SEEDED_ROTATION, make_manifest
from jevify.pipeline.stores.run_folder import ResultStore, RunAndControls
from jevify.pipeline.trial import check_trial, run_trial
from jevify.prompting.labels import choose_labels, once_had_phrases
from jevify.prompting.rotations import can_rotate
from jevify.runs import Evaluation, RunFolder
from jevify.runs.gates import Gates
from jevify.runs.manifest import MANIFEST_FILE, Manifest, Selection, begun_in, read_manifest
from jevify.runs.run import load_without_texts
from jevify.session.run import MUCH_PATIENCE, by_state
from jevify.suites import Item, Suite, select
from jevify.suites.loading import ParsedSuite, SuiteSource, grouped_by
from jevify.suites.selection import take
from jevify.tables.opening import paths_in

Folders = dict[str, RunFolder]  # by the name of their control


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
            raise InputError(f"{flag('pack')} belongs to {flag('method', 'labels')}. Drop it.")
        check_trial(self.trial, self, "dry_run", "ray", "fail_under", "against")
        check_address(self.ray, self.actors)
        if self.against is not None or self.max_drop is not None:
            self._check_early_gate()

    def _check_early_gate(self) -> None:
        if self.against is None or self.max_drop is None:
            raise InputError(
                f"{flag('against')} and {flag('max_drop')} go together: the baseline's folder, "
                "and how far accuracy may fall below it."
            )
        Gates(self.max_drop)
        if name := first_given(self, "fail_under", "pack", "ray", "controls", "shard"):
            raise InputError(
                f"{flag(name)} does not go with {flag('against')}, which asks a few items of "
                "the whole suite at a time. Drop one of them."
            )


def evaluate(suite: SuiteSource, inputs: Inputs, chosen: EvalOptions) -> Evaluation:
    if inputs.is_nearest and chosen.pack:
        raise InputError(
            f"With {flag('nearest')} each question has its own examples. Drop {flag('pack')}."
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
        job = _Run(runner, opening, cluster, _in_the_orders_of(out, items, runner), chosen)
        if baseline:
            job.hold_against(baseline)
        if chosen.dry_run:
            return job.dry_run()
        # The run keeps a thumbnail of each picture.
        pictures = (one for item in items for one in item.pictures if isinstance(one, Path))
        with as_private_as({*paths_in(suite), *whole.paths, *pictures}):
            if chosen.trial:
                return job.trial(out, whole, selection, chosen.trial, inputs.seed or 0)
            stop = job.fill(out, whole, selection)
        del whole, items, job  # The metrics need as much memory again.
        run = load_without_texts(out) if stays_on_disk else runs.load_runs([out])
        result = runs.publish(run, chosen.out, progress.warn)
    result = replace(result, warnings=tuple(progress.warnings))
    if stop:
        stop.result = result
        raise stop
    if result.gate:
        return replace(result, passed=result.gate.verdict == "pass")
    if chosen.fail_under is None:
        return result
    return replace(result, passed=(result.accuracy_of_all or 0) >= chosen.fail_under - 1e-12)


class _Run:
    """`items` are those of all shards. Making one refuses what cannot work."""

    def __init__(
        self,
        runner: Runner,
        opening: RunnerSettings,
        cluster: Cluster | None,
        items: Sequence[Item],
        chosen: EvalOptions,
    ) -> None:
        self._runner, self._opening, self._cluster = runner, opening, cluster
        self._baseline: Baseline | None = None
        self._has_gate = chosen.fail_under is not None
        if self._has_gate and all(item.gold is None for item in items):
            raise InputError(f"{flag('fail_under')} needs gold answers, and this suite has none.")
        self._has_pictures = any(item.pictures for item in items)
        runner.require((item.question for item in items), items)
        self._items = select(items, shard=chosen.shard)
        self._controls = Controls(items, self._items, runner.planner) if chosen.controls else None
        # By the name of their control. The run's own have none.
        self._all = {"": self._items, **(self._controls.items if self._controls else {})}
        manifest = make_manifest(runner.planner, items, chosen.method, chosen.shard)
        self._manifest = replace(manifest, cluster_column=chosen.cluster, tag=chosen.tag or None)

    def hold_against(self, baseline: Baseline) -> None:
        baseline.require_alike(self._manifest, self._items, self._has_other_labels)
        self._baseline = baseline
        self._manifest = replace(self._manifest, gate=baseline.undecided(len(self._items)))

    def dry_run(self) -> Evaluation:
        runner, rows = self._runner, ([item] for item in chain(*self._all.values()))
        plan = dry_run(runner.session, chain.from_iterable(runner.batches(rows)))
        return replace(self._no_results(), dry_run=plan)

    def trial(
        self, out: Path, whole: Suite, selection: Selection | None, count: int, seed: int
    ) -> Evaluation:
        runner, is_packed = self._runner, self._runner.planner.method == "packed"
        with self._open(out, whole, selection) as folders:
            # A control's item belongs to the row of the item that it was made from.
            rows = {i.id: i.subject if is_packed or i.question_id else i.id for i in self._items}
            left: dict[object, list[Item]] = {}
            for item in chain(*by_state(chain(*self._left(folders).values()))):
                left.setdefault(rows[item.id], []).append(item)
            found = run_trial(
                runner,
                _store_of(folders),
                chain.from_iterable(runner.batches(left.values())),
                count=count,
                seed=seed,
                row_of=lambda item: rows[item.id],
                thumbnail=folders[""].save_thumbnail,
            )
        return replace(self._no_results(), trial=found)

    def _no_results(self) -> Evaluation:
        nothing = vars(runs.summarize(runs.Run(self._manifest, ())))
        return Evaluation(**nothing, results=(), warnings=tuple(self._runner.progress.warnings))

    @contextmanager
    def _open(self, out: Path, whole: Suite, selection: Selection | None) -> Iterator[Folders]:
        manifest = replace(
            self._manifest,
            omissions=whole.omissions,
            left_out_share=_left_out_share(whole),
            skipped=whole.left_out,
            selection=selection,
        )
        same_model = self._runner.session.same_model
        with RunFolder.open(out, manifest, same_model) as folder, ExitStack() as stack:
            self._forget_other_labels(folder)
            if manifest.cluster_column and folder.finished:
                folder.name_clusters({item.id: item.cluster for item in self._items})
            folders = {"": folder}
            if self._controls:
                folders |= stack.enter_context(self._controls.open(out, manifest, same_model))
            yield folders

    def fill(self, out: Path, whole: Suite, selection: Selection | None) -> JevifyError | None:
        """Returns the server's failure that stopped the run early, if one did."""
        runner, progress, count = self._runner, self._runner.progress, len(self._items)
        with self._open(out, whole, selection) as folders:
            folder, left = folders[""], self._left(folders)
            if not (left or self._baseline):
                runner.verify(images=self._has_pictures, insist=self._has_gate)
                progress.say(f"{count} of {count} are already done, and are not asked again.")
            try:
                if self._baseline:
                    share = _left_out_share(whole)
                    folder.record_gate(self._baseline.judge(runner, folder, self._items, share))
                elif left:
                    self._ask(left, folders)
            except (KeyboardInterrupt, JevifyError) as stop:
                if isinstance(stop, KeyboardInterrupt) and runner.session.watch.failure:
                    progress.warn(f"The last check failed: {runner.session.watch.failure}")
                progress.say(
                    f"The run stopped early. {len(folder.finished):,} items are kept; any that "
                    "were read after the last good check are not. Run it again to ask the rest."
                )
                if isinstance(stop, KeyboardInterrupt | InputError):
                    raise
                return stop
            if not self._baseline:
                folder.record_gate(None)
            for name, items in self._all.items():
                folders[name].tidy(item.id for item in items)
        return None

    def _left(self, folders: Folders) -> dict[str, Sequence[Item]]:
        """Items that failed before come last, so that they cannot stop the run ahead of others."""
        left = {}
        for name, items in self._all.items():
            ids, folder = [item.id for item in items], folders[name]
            places = [place for place, id in enumerate(ids) if id not in folder.finished]
            if places:
                left[name] = take(items, sorted(places, key=lambda at: ids[at] in folder.failed))
        return left

    def _ask(self, left: dict[str, Sequence[Item]], folders: Folders) -> None:
        runner, total = self._runner, sum(map(len, self._all.values()))
        with runner.progress.counting(total, total - sum(map(len, left.values()))) as advance:
            if self._cluster:
                for name, items in left.items():
                    ask_on_ray(self._cluster, self._opening, items, folders[name], advance)
                return
            if folders[""].finished:
                runner.patience = MUCH_PATIENCE
            # All in one pass, so that a picture's requests go together.
            runner.run(
                _store_of(folders),
                by_state(chain(*left.values())),
                advance,
                images=self._has_pictures,
                thumbnail=folders[""].save_thumbnail,
            )

    def _forget_other_labels(self, folder: RunFolder) -> None:
        """Results that were asked with other labels or orders than they would be now."""
        asked = folder.finished
        if not asked:
            return

        def differs(item: Item) -> bool:
            if item.id in folder.rotated and not (item.pair or can_rotate(item.question)):
                return True
            return self._has_other_labels(item, asked[item.id])

        if ids := {item.id for item in self._items if item.id in asked and differs(item)}:
            folder.forget(ids)
            self._runner.progress.warn(
                f"{len(ids):,} finished items may have been asked with other labels than they get "
                "now, or in other orders. They are asked again, so that the run has one prompt."
            )

    def _has_other_labels(self, item: Item, recorded: str | None) -> bool:
        planner = self._runner.planner
        # Nearest examples may leave an item fewer options, and so other labels.
        if planner.examples and planner.examples.is_nearest:
            return False
        rule = planner.session.setups.of(item.question).style.labels
        if recorded is None:
            return rule == "auto" and planner.method != "cloze" and once_had_phrases(item.question)
        return recorded not in ("own", choose_labels(item.question, rule).kind)


def _store_of(folders: Folders) -> RunAndControls:
    return RunAndControls({name: ResultStore(f.append, f.failed) for name, f in folders.items()})


def _left_out_share(whole: Suite) -> float:
    return whole.left_out / (whole.left_out + len(whole.items))


def _files_to_rotate(
    whole: Suite, items: Sequence[Item], begun: Manifest | None, chosen: EvalOptions
) -> frozenset[str]:
    """Cloze shows no list of options, and a run that was begun in the file's order ends in it."""
    if chosen.method == "cloze" or (begun and SEEDED_ROTATION not in begun.identity):
        return frozenset()
    return files_to_rotate(items, whole.items)


def _in_the_orders_of(out: Path, items: Sequence[Item], runner: Runner) -> Sequence[Item]:
    """A run of pairs that an earlier release began in one order ends in that order."""
    if not (items[0].pair and (out / MANIFEST_FILE).exists()):
        return items
    recorded = read_manifest(out)
    if recorded.reader_version > 2 or recorded.method != "labels":
        return items
    runner.progress.warn(
        f"{out} was begun with each pair in one order, and goes on so. For both orders, choose "
        f"another {flag('out')}."
    )
    return [replace(item, pair=()) for item in items]
