"""What a run is to ask of which model, written down so that only the same run can resume it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import exp

from jevify.core.keys import short_digest
from jevify.pipeline.planning import Planner
from jevify.recipe.schema import PROMPT_VERSION
from jevify.recipe.weights import flattened
from jevify.runs import Manifest
from jevify.session import Session
from jevify.suites import Item, select
from jevify.suites.items import digest_of_items
from jevify.suites.loading import READER_VERSION

SEEDED_ROTATION = "seeded_rotation"


def make_manifest(
    planner: Planner, items: Sequence[Item], job: str, shard: tuple[int, int] | None = None
) -> Manifest:
    """`items` are those of all shards. `job` is labels, cloze or tune."""
    session = planner.session
    rotations = (session.setups.of(item.question).rotations for item in items)
    identity = session.recipe.identity() | {
        "tuning": _tuning_digest(session, items),
        "rotations": max(rotations, default=1),
        "examples": planner.examples and planner.examples.run_digest(items),
        "pack": planner.method == "packed",
    }
    if items[0].pair and job != "cloze":
        identity["both_orders"] = True
    # A tuning's readings are stored by their rotation, so they cannot be mixed up.
    if planner.files_to_rotate and job != "tune":
        identity[SEEDED_ROTATION] = True
    return Manifest(
        model=session.model,
        method=job,
        prompt_version=PROMPT_VERSION,
        recipe=session.recipe.public(),
        identity=identity,
        canaries=tuple(map(exp, flattened(session.record.canaries))),
        suite_files=tuple(dict.fromkeys(item.file for item in items)),
        suite_digest=digest_of_items(_as_recorded(planner, items)),
        items=len(select(items, shard=shard)),
        shard=shard,
        reader_version=READER_VERSION,
        labels_version=session.setups.labels_version,
    )


def _as_recorded(planner: Planner, items: Sequence[Item]) -> Iterator[Item]:
    """The fixed examples of a custom prompt are among an item's values."""
    examples = planner.examples
    for item in items:
        if examples and item.values and not examples.is_nearest:
            item = replace(item, values=examples.shortlists([item])[0].state.values)
        yield item


def _tuning_digest(session: Session, items: Sequence[Item]) -> str | None:
    """Only of the fits that apply, so that tuning another question does not end this run."""
    setups = session.setups
    if not setups.fits:
        return None
    digests = {id(fit): fit.digest for fit in setups.fits}
    by_item = [digests.get(id(setups.of(item.question).tuning)) for item in items]
    return by_item[0] if len(set(by_item)) == 1 else short_digest(by_item)
