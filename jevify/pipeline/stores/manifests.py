"""What a run is to ask, written down so that only the same run can resume it."""

from collections.abc import Sequence
from math import exp

from jevify.core.errors import InputError
from jevify.core.progress import Progress
from jevify.prompting.examples import Example, Examples, subject
from jevify.recipe.schema import PROMPT_VERSION, digest
from jevify.runs import Manifest
from jevify.session import Session
from jevify.suites import Item, select
from jevify.suites.items import digest_of_items
from jevify.suites.loading import READER_VERSION


def make_manifest(
    session: Session,
    items: Sequence[Item],
    method: str,
    *,
    shard: tuple[int, int] | None = None,
    pack: bool = False,
) -> Manifest:
    """`items` are those of all shards."""
    setups = session.setups
    rotations = (setups.of(item.question).rotations for item in items)
    return Manifest(
        model=session.model,
        method=method,
        prompt_version=PROMPT_VERSION,
        recipe=session.recipe.public(),
        identity=session.recipe.identity()
        | {
            "tuning": _tuning_digest(session, items),
            "rotations": max(rotations, default=1),
            "examples": _examples_digest(setups.examples, items),
            "pack": pack,
        },
        canaries=tuple(exp(value) for row in session.record.canaries.values() for value in row),
        suite_files=tuple(dict.fromkeys(item.file for item in items)),
        suite_digest=digest_of_items(items),
        items=len(select(items, shard=shard)),
        shard=shard,
        reader_version=READER_VERSION,
    )


def choose_examples(
    pool: Sequence[Item], items: Sequence[Item], shots: int, seed: int | None, progress: Progress
) -> Examples:
    shown = select(pool, limit=shots, seed=seed)
    check_examples(shown)
    ordered = {item.id: item for item in (*shown, *pool) if not item.images}.values()
    examples = [Example(i.state, i.question, i.gold) for i in ordered if i.gold is not None]
    if overlap := _count_given_away(examples, items):
        progress.warn(overlap_warning(overlap, len(items)))
    return Examples(tuple(examples), len(shown))


def check_examples(examples: Sequence[Item]) -> None:
    for item in examples:
        if item.gold is None or item.images:
            problem = "has an image" if item.images else "has no answer"
            raise InputError(f"The example {item.id} in {item.file} {problem}. Leave it out.")


def overlap_warning(overlap: int, items: int) -> str:
    return (
        f"{overlap:,} of the {items:,} items are also among the examples. "
        "None is shown as its own example, but the two should be separate sets."
    )


def _count_given_away(examples: Sequence[Example], items: Sequence[Item]) -> int:
    by_subject: dict[str, list[Example]] = {}
    for example in examples:
        by_subject.setdefault(subject(example.state, example.question), []).append(example)
    return sum(
        any(one.gives_away(item.state, item.question) for one in alike)
        for item in items
        if (alike := by_subject.get(subject(item.state, item.question)))
    )


def _examples_digest(examples: Examples, items: Sequence[Item]) -> str | None:
    if not examples.pool:
        return None
    if examples.nearest is not None:
        return digest(repr(("nearest", examples.shots, examples.pool)))
    shown = examples.pool[: examples.shots]
    return digest(repr(examples.pool if _count_given_away(shown, items) else shown))


def _tuning_digest(session: Session, items: Sequence[Item]) -> str | None:
    """Only of the fits that apply, so that tuning another question does not end this run."""
    setups = session.setups
    if not setups.fits:
        return None
    digests = {id(fit): digest(fit.values()) for fit in setups.fits}
    by_item = [digests.get(id(setups.of(item.question).tuning)) for item in items]
    return by_item[0] if len(set(by_item)) == 1 else digest(by_item)
