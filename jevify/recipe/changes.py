"""What a new probe found that the one before it did not."""

import json
from collections.abc import Iterator

from jevify.core.display import counted
from jevify.recipe.record import Record
from jevify.recipe.schema import Recipe
from jevify.recipe.weights import flattened


def changes(before: Recipe, after: Recipe) -> Iterator[str]:
    """Each as "pictures: yes, now no"."""
    old, new = before.probe, after.proven()
    assert old
    was, now = _findings(old), _findings(new)
    yield from (f"{name}: {was[name]}, now {now[name]}" for name in was if was[name] != now[name])
    # None means that it was not tested, which is no change.
    if (
        None not in (old.images_in_place, new.images_in_place)
        and old.images_in_place != new.images_in_place
    ):
        yield f"pictures in place: {'yes, now no' if old.images_in_place else 'no, now yes'}"
    if moved := old.moved_count(new.token_counts):
        yield f"template or tokenizer: {moved}"
    if old.weights.compare(flattened(new.canaries)) == "other":
        moved = old.moved_canary(new.canaries) or "the canaries have moved a little"
        yield f"weights or settings: {moved}"
    fits = before.tuning.fits if before.tuning else []
    if lapsed := [fit for fit in fits if not after.is_current(fit)]:
        yield f"tuning: {len(lapsed)} of {counted(len(fits), 'fit')} can no longer be used"


def _findings(record: Record) -> dict[str, object]:
    pictures = f"at most {record.max_images}" if record.max_images else "yes"
    return {
        "model": record.model,
        "rung": record.rung,
        "other rungs": ", ".join(list(record.in_use)[1:]) or "none",
        "mode": record.mode,
        "top k": record.top_k or "none",
        "pictures": pictures if record.images else "no",
        "prefill": repr(record.prefill),
        "thinking switch": json.dumps(record.thinking_switch) if record.thinking_switch else "none",
        "likelihoods": "yes" if record.scores_text else "no",
        "prefix cache": "yes" if record.cache else "no",
    }
