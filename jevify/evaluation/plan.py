"""What a run is to ask, and in which order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import exp

from jevify.core.errors import InputError
from jevify.evaluation.scoring import Method
from jevify.prompting.wording import Example
from jevify.reading.packing import packing_rung
from jevify.recipe.schema import PROMPT_VERSION, digest
from jevify.runs import Manifest
from jevify.session.session import Asker
from jevify.suites import Item, Suite, select


@dataclass(frozen=True)
class Plan:
    items: Sequence[Item]  # of this shard
    manifest: Manifest
    method: Method
    pack: bool


def make_plan(
    asker: Asker,
    items: Sequence[Item],
    *,
    method: Method = "labels",
    shard: tuple[int, int] | None = None,
    pack: bool = False,
) -> Plan:
    """Refuses up front what the recipe has not proven."""
    asker.require_images(max((len(item.images) for item in items), default=0))
    if method == "cloze":
        if pack or asker.rotations > 1:
            raise InputError("--pack and --rotations belong to --method labels. Drop them.")
        _ = asker.cloze_rung
    elif pack:
        packing_rung(asker.rungs)
    own = select(items, limit=None, seed=None, shard=shard)
    tuning = asker.tuning and asker.tuning.model_dump(exclude={"date", "canaries"})
    manifest = Manifest(
        model=asker.model,
        method=method,
        prompt_version=PROMPT_VERSION,
        recipe=asker.recipe.public(),
        identity=asker.recipe.identity()
        | {
            "tuning": digest(tuning) if tuning else None,
            "rotations": asker.rotations,
            "examples": digest(repr(asker.style.examples)) if asker.style.examples else None,
            "pack": pack,
        },
        canaries=tuple(exp(value) for row in asker.record.canaries.values() for value in row),
        suite_files=tuple(dict.fromkeys(item.file for item in items)),
        suite_digest=Suite(tuple(items), (), ()).digest,
        items=len(own),
        shard=shard,
    )
    return Plan(own, manifest, method, pack)


def as_examples(items: Sequence[Item]) -> list[Example]:
    examples = []
    for item in items:
        if item.gold is None or item.images:
            problem = "has an image" if item.images else "has no answer"
            raise InputError(f"The example {item.id} in {item.file} {problem}. Leave it out.")
        examples.append(Example(item.state, item.question, item.gold))
    return examples


def by_state(items: Iterable[Item]) -> list[list[Item]]:
    """Items that share a state stay together, so that the server's cache still holds it."""
    groups: dict[object, list[Item]] = {}
    for item in items:
        shared = (item.state, item.images) if item.state or item.images else item.id
        groups.setdefault(shared, []).append(item)
    return list(groups.values())
