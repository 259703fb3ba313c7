"""`eval --against`: hold a model to a baseline, and ask only until the verdict is known."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jevify.core import blocking
from jevify.core.display import counted, shorten
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.jobs.evaluation.earlier import has_other_labels
from jevify.pipeline.planning import Planner
from jevify.pipeline.runner import Runner
from jevify.pipeline.stores.run_folder import ResultStore
from jevify.runs import Manifest, RunFolder, load_runs
from jevify.runs.clusters import linked
from jevify.runs.comparison import prompt_differences
from jevify.runs.gates import about_left_out
from jevify.runs.manifest import EarlyGate
from jevify.runs.overview import how_to_ask_alike
from jevify.runs.positions import golds_in_one_place
from jevify.runs.results import results_in
from jevify.runs.stopping import BaselineItem, EarlyVerdict
from jevify.session.run import by_state
from jevify.suites import Item
from jevify.suites.selection import shuffled


class Baseline:
    """A whole run to hold another against. Making one refuses a run that cannot serve."""

    def __init__(self, folder: Path, max_drop: float, seed: int, out: Path | None) -> None:
        self._run = run = load_runs([folder])
        self.manifest = run.manifest
        self._max_drop, self._seed, self._name = max_drop, seed, f"The baseline {folder}"
        if out and out.exists() and out.samefile(folder):
            raise InputError(f"{folder} is the baseline. Choose another {flag('out')}.")
        if failed := sum(result.error is not None for result in run.results):
            raise InputError(
                f"{self._name} has {counted(failed, 'failed item')}. Run its eval again, so that "
                "every item has an answer."
            )
        if run.unfinished:
            raise InputError(
                f"{self._name} is partial: it still has to ask {counted(run.unfinished, 'item')}. "
                f"Finish it, by running its eval again without {flag('against')}."
            )
        if run.missing_shards:
            raise InputError(f"{self._name} is only one shard. Make a baseline of the whole suite.")
        if not any(run.scored()):
            raise InputError(f"{flag('max_drop')} needs gold answers, and {folder} has none.")
        if (one_place := golds_in_one_place(run)) and one_place.spoil_a_gate:
            raise InputError(f"{self._name} cannot be used. {one_place}")

    def undecided(self, items: int) -> EarlyGate:
        return EarlyGate(self._run.name, self._max_drop, self._seed, items)

    def require_alike(self, manifest: Manifest, items: Sequence[Item], planner: Planner) -> None:
        """Only the model may differ, or a drop would not be the model's."""
        theirs = {result.id: result for result in self._run.results}
        differences = list(prompt_differences(self.manifest, manifest))
        has_these_ids = theirs.keys() == {item.id for item in items}
        if not has_these_ids or manifest.suite_digest != self.manifest.suite_digest:
            reworded = has_these_ids and all(
                item.question.text != theirs[item.id].question for item in items
            )
            if reworded:
                differences.append("the wording of every question")
            elif not (has_these_ids and "examples" in differences):
                raise InputError(self._about_other_items(items))
        if count := sum(has_other_labels(planner, one, theirs[one.id].labels) for one in items):
            differences.append(f"the labels of {counted(count, 'item')}")
        if differences:
            raise InputError(
                f"{self._name} (A) was asked with another prompt than this run (B). They differ "
                f"in: {'; '.join(differences)}. Use the baseline's settings, or run all items and "
                "use `jevify compare`." + how_to_ask_alike(differences)
            )

    def judge(
        self, runner: Runner, folder: RunFolder, items: Sequence[Item], left_out: float
    ) -> EarlyGate:
        by_id = {item.id: item for item in items}
        left_out = max(left_out, self.manifest.left_out_share)
        early = EarlyVerdict(self._in_random_order(by_id), self._max_drop, left_out)
        _ask_until_decided(runner, folder, by_id, early)
        asked = len(folder.finished) + len(folder.failed)
        gate = replace(self.undecided(len(items)), items_asked=asked, partial=asked < len(items))
        if folder.failed:
            failed = counted(len(folder.failed), "item")
            why = f"{failed} failed, so the gate cannot pass. Run the same eval again to retry."
            return replace(gate, verdict="fail", conclusion=why)
        return replace(gate, verdict=early.verdict, conclusion=_conclusion(early, gate, left_out))

    def _in_random_order(self, items: dict[str, Item]) -> list[BaselineItem]:
        scored = sorted(self._run.scored(), key=lambda one: one.result.id)
        named = (items[one.result.id].cluster for one in scored)
        clusters = linked(
            [one.cluster, name] if name else [one.cluster]
            for one, name in zip(scored, named, strict=True)
        )
        known = [
            BaselineItem(one.result.id, one.credit, one.result.file, cluster)
            for one, cluster in zip(scored, clusters, strict=True)
        ]
        return shuffled(known, self._seed)

    def _about_other_items(self, items: Sequence[Item]) -> str:
        theirs = {one.id: (one.question, one.options, one.gold) for one in self._run.results}
        ours = ((one.id, (one.question.text, one.question.names, one.gold)) for one in items)
        other = next((id for id, own in ours if theirs.get(id) != own), None)
        if len(theirs) != len(items):
            how = f"It has {len(theirs):,}, and this run has {len(items):,}"
        elif other is not None:
            how = f"The first that differs is {shorten(other, 80)!r}"
        else:
            how = "Their states, pictures, groups or order differ"
        return (
            f"{self._name} holds other items. {how}. Give the files and flags that it was run "
            "with, or make a new baseline."
        )


def _ask_until_decided(
    runner: Runner, folder: RunFolder, items: dict[str, Item], early: EarlyVerdict
) -> None:
    """Or until an item fails. The answers count only if this returns, after the last check."""
    kept = {result.id: result.correct for result, _ in results_in(folder.path).read()}
    credits = {id: credit for id, credit in kept.items() if credit is not None}
    images = any(item.pictures for item in items.values())

    def next_round() -> list[str]:
        """Once every item with a gold is asked, the others are too, so that the run is whole."""
        if wanted := early.wanted(credits):
            return wanted
        left = [id for id in items if id not in credits and id not in folder.finished]
        return left if all(items[id].gold is None for id in left) else []

    first_round = list(dict.fromkeys([*next_round(), *sorted(folder.failed)]))
    if not first_round:
        runner.verify(images=images, insist=True)
        return

    async def work(wanted: list[str]) -> None:
        store = ResultStore(folder.append, folder.failed)
        async with runner.asking(store, images=images, thumbnail=folder.save_thumbnail) as asking:
            while wanted:
                for batch in runner.batches(by_state(items[id] for id in wanted)):
                    await asking.ask(batch, lambda _: advance(None))  # It shows no accuracy.
                    if any(planned.failure for planned in batch):
                        return
                    credits.update((one.item.id, one.credit or 0.0) for one in batch)
                wanted = next_round()

    with runner.progress.counting(len(items), len(folder.finished)) as advance:
        blocking.wait(work(first_round), runner.progress.say_interrupted)


def _conclusion(early: EarlyVerdict, gate: EarlyGate, left_out: float) -> str:
    where = f"on {early.failed_file}" if early.failed_file else f"on these {gate.items:,} items"
    how_far = "no more than" if early.verdict == "pass" else "more than"
    claim = f"Accuracy {where} is {how_far} {gate.max_drop:g} below that of {gate.baseline}."
    if gate.partial:
        claim += f" A random sample of {gate.items_asked:,} items shows that with 95% confidence."
    return claim + about_left_out(left_out)
