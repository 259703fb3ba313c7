"""What keeps one run to one prompt, when an earlier release began it or made its baseline."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from jevify.core.display import counted
from jevify.core.files import Warn
from jevify.core.flags import flag
from jevify.pipeline.planning import Planner
from jevify.pipeline.stores.manifests import SEEDED_ROTATION
from jevify.prompting.labels import choose_labels, once_had_phrases
from jevify.prompting.rotations import can_rotate
from jevify.runs import Manifest, RunFolder
from jevify.runs.manifest import MANIFEST_FILE, read_manifest
from jevify.suites import Item


def keeps_the_files_order(begun: Manifest | None) -> bool:
    """A run that was begun with its options in the file's order ends in it."""
    return begun is not None and SEEDED_ROTATION not in begun.identity


def in_the_orders_of(out: Path, items: Sequence[Item], warn: Warn) -> Sequence[Item]:
    """A run of pairs that was begun in one order ends in that order."""
    if not (items[0].pair and (out / MANIFEST_FILE).exists()):
        return items
    recorded = read_manifest(out)
    if recorded.reader_version > 2 or recorded.method != "labels":
        return items
    warn(
        f"An earlier release began {out} by asking each pair in one order, so the rest are asked "
        f"that way too. To ask both orders, choose another {flag('out')}."
    )
    return [replace(item, pair=()) for item in items]


def has_other_labels(planner: Planner, item: Item, recorded: str | None) -> bool:
    """Whether the item would now get other labels than the `recorded` ones."""
    # Nearest examples may leave an item fewer options, and so other labels.
    if planner.examples and planner.examples.is_nearest:
        return False
    rule = planner.session.setups.of(item.question).style.labels
    if recorded is None:
        return rule == "auto" and planner.method != "cloze" and once_had_phrases(item.question)
    return recorded not in ("own", choose_labels(item.question, rule).kind)


def forget_other_labels(
    folder: RunFolder, items: Sequence[Item], planner: Planner, warn: Warn
) -> None:
    """Drop the results that were asked with other labels or orders than they would be now."""
    asked = folder.finished
    if not asked:
        return

    def differs(item: Item) -> bool:
        if item.id in folder.rotated and not (item.pair or can_rotate(item.question)):
            return True
        return has_other_labels(planner, item, asked[item.id])

    if ids := {item.id for item in items if item.id in asked and differs(item)}:
        folder.forget(ids)
        warn(
            f"{counted(len(ids), 'finished item')} may have been asked with other labels than they "
            "get now, or in other orders. They are asked again, so that the run has one prompt."
        )
