"""What a run has to ask, and the folders that keep its answers."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from jevify.jobs.evaluation.controls import Controls
from jevify.jobs.evaluation.earlier import forget_other_labels
from jevify.pipeline.runner import Runner
from jevify.runs import Manifest, RunFolder
from jevify.suites import Item
from jevify.suites.selection import take

OWN = ""  # stands for the run itself, among the names of its controls

Folders = dict[str, RunFolder]
ItemsByFolder = dict[str, Sequence[Item]]


@dataclass(frozen=True)
class RunPlan:
    """One shard's items, with those of its controls."""

    manifest: Manifest
    items: Sequence[Item]
    controls: Controls | None
    has_pictures: bool  # in any shard

    @property
    def by_folder(self) -> ItemsByFolder:
        return {OWN: self.items, **(self.controls.items if self.controls else {})}

    @contextmanager
    def open(self, out: Path, runner: Runner) -> Iterator[Folders]:
        """Begin or resume the run and each of its controls."""
        manifest, same_model = self.manifest, runner.session.same_model
        with RunFolder.open(out, manifest, same_model) as folder, ExitStack() as stack:
            forget_other_labels(folder, self.items, runner.planner, runner.progress.warn)
            if manifest.cluster_column and folder.finished:
                folder.name_clusters({item.id: item.cluster for item in self.items})
            folders = {OWN: folder}
            if self.controls:
                folders |= stack.enter_context(self.controls.open(out, manifest, same_model))
            yield folders

    def left_to_ask(self, folders: Folders) -> ItemsByFolder:
        """Items that failed before come last, so that they cannot stop the run ahead of others."""
        left = {}
        for name, items in self.by_folder.items():
            ids, folder = [item.id for item in items], folders[name]
            places = [place for place, id in enumerate(ids) if id not in folder.finished]
            if places:
                left[name] = take(items, sorted(places, key=lambda at: ids[at] in folder.failed))
        return left
