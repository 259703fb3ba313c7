"""Asking what a run lacks: all of it, a trial of a few rows, or as much as a gate needs."""

from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

from jevify.core.display import counted
from jevify.core.errors import InputError, JevifyError
from jevify.core.progress import Advance
from jevify.jobs.evaluation.against import Baseline
from jevify.jobs.evaluation.plan import OWN, Folders, ItemsByFolder, RunPlan
from jevify.pipeline.runner import Runner
from jevify.pipeline.stores.run_folder import ResultStore, RunAndControls
from jevify.pipeline.trial import run_trial
from jevify.runs import RunFolder
from jevify.runs.publishing import Trial
from jevify.session.run import MUCH_PATIENCE, by_state
from jevify.suites import Item

AskOnRay = Callable[[Sequence[Item], RunFolder, Advance], None]


def fill(
    plan: RunPlan,
    out: Path,
    runner: Runner,
    *,
    baseline: Baseline | None,
    on_ray: AskOnRay | None,
    has_gate: bool,
) -> JevifyError | None:
    """Returns the server's failure that stopped the run early, if one did."""
    progress, count = runner.progress, len(plan.items)
    with plan.open(out, runner) as folders:
        folder, left = folders[OWN], plan.left_to_ask(folders)
        if not (left or baseline):
            runner.verify(images=plan.has_pictures, insist=has_gate)
            progress.say(f"{count} of {count} are already done, and are not asked again.")
        try:
            if baseline:
                left_out = plan.manifest.left_out_share
                folder.record_gate(baseline.judge(runner, folder, plan.items, left_out))
            elif left:
                _ask(plan, left, folders, runner, on_ray)
        except (KeyboardInterrupt, JevifyError) as stop:
            if isinstance(stop, KeyboardInterrupt) and runner.session.watch.failure:
                progress.warn(f"The last check failed: {runner.session.watch.failure}")
            progress.say(
                f"The run stopped early, and kept {counted(len(folder.finished), 'item')}. Run "
                "the same eval again to ask the rest."
            )
            if isinstance(stop, KeyboardInterrupt | InputError):
                raise
            return stop
        if not baseline:
            folder.record_gate(None)
        for name, items in plan.by_folder.items():
            folders[name].tidy(item.id for item in items)
    return None


def try_some_rows(plan: RunPlan, out: Path, runner: Runner, count: int, seed: int) -> Trial:
    is_packed = runner.planner.method == "packed"
    with plan.open(out, runner) as folders:
        # A control's item belongs to the row of the item that it was made from.
        rows = {i.id: i.subject if is_packed or i.question_id else i.id for i in plan.items}
        left: dict[object, list[Item]] = {}
        for item in chain(*by_state(chain(*plan.left_to_ask(folders).values()))):
            left.setdefault(rows[item.id], []).append(item)
        return run_trial(
            runner,
            _store_of(folders),
            chain.from_iterable(runner.batches(left.values())),
            count=count,
            seed=seed,
            row_of=lambda item: rows[item.id],
            thumbnail=folders[OWN].save_thumbnail,
        )


def _ask(
    plan: RunPlan, left: ItemsByFolder, folders: Folders, runner: Runner, on_ray: AskOnRay | None
) -> None:
    total = sum(map(len, plan.by_folder.values()))
    with runner.progress.counting(total, total - sum(map(len, left.values()))) as advance:
        if on_ray:
            for name, items in left.items():
                on_ray(items, folders[name], advance)
            return
        if folders[OWN].finished:
            runner.patience = MUCH_PATIENCE
        # All in one pass, so that a picture's requests go together.
        runner.run(
            _store_of(folders),
            by_state(chain(*left.values())),
            # Beside a count that includes the controls, an accuracy would seem to be theirs too.
            advance if len(folders) == 1 else lambda _: advance(None),
            images=plan.has_pictures,
            thumbnail=folders[OWN].save_thumbnail,
        )


def _store_of(folders: Folders) -> RunAndControls:
    return RunAndControls({name: ResultStore(f.append, f.failed) for name, f in folders.items()})
