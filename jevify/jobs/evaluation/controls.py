"""The items of each control: the same questions without their evidence, or with another's."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from random import Random

from jevify.core import keys
from jevify.core.content import Content, Picture, Values, is_blank, joined, parts_of, text_in
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.questions import Option
from jevify.pipeline.planning import Planner
from jevify.prompting.rotations import can_rotate
from jevify.prompting.wording import RAW_PREFILL
from jevify.runs import Manifest, RunFolder
from jevify.runs.controls import Evidence, control_folder, control_manifest
from jevify.suites import Item

_NO_PICTURE = "(no picture)"  # An option cannot be empty.
_SEED = 0


class Controls:
    """Those that apply to a run, each with a folder of its own."""

    def __init__(self, items: Sequence[Item], asked: Sequence[Item], planner: Planner) -> None:
        """`items` are those of all shards, so that shards agree. `asked` are this one's."""
        scored = [item for item in items if item.gold is not None]
        if not scored:
            raise InputError(f"{flag('controls')} needs gold answers, and this suite has none.")
        passage, is_cloze = _passage_name(scored, planner.constants), planner.method == "cloze"
        changed = {
            "blind": [(item, _blind(item, passage, is_cloze)) for item in scored],
            "shuffled": list(_shuffled(scored, passage)),
            "order": [(one, one) for one in scored if not is_cloze and can_rotate(one.question)],
        }
        self._evidence: dict[str, list[Evidence]] = {}
        self.items: dict[str, list[Item]] = {}
        for name, pairs in changed.items():
            by_id = {item.id: replace(other, control=name) for item, other in pairs}
            if own := [by_id[item.id] for item in asked if item.id in by_id]:
                self._evidence[name] = sorted({_evidence(item) for item, _ in pairs})
                self.items[name] = own

    @contextmanager
    def open(self, out: Path, of_run: Manifest, same_model: bool) -> Iterator[dict[str, RunFolder]]:
        with ExitStack() as stack:
            folders = {}
            for name, items in self.items.items():
                manifest = control_manifest(of_run, name, self._evidence[name], len(items))
                opened = RunFolder.open(control_folder(out, name), manifest, same_model)
                folders[name] = stack.enter_context(opened)
            yield folders


def _evidence(item: Item) -> Evidence:
    if item.pictures:
        return "pictures"
    return "passage" if item.values or not is_blank(item.state) else "question"


def _passage_name(items: Sequence[Item], constants: Mapping[str, object]) -> str:
    """Of a prompt file's values, the longest counts as the passage."""
    lengths: dict[str, int] = {}
    for item in items:
        for name, value in (item.values or {}).items():
            if name not in constants:
                lengths[name] = lengths.get(name, 0) + len(text_in(value))
    return max(lengths, key=lengths.__getitem__, default="")


def _blind(item: Item, passage: str, is_cloze: bool) -> Item:
    if item.pictures:
        return _with_pictures(item, None)
    if _evidence(item) == "passage":
        return _with_passage(item, passage, "")
    # A continuation needs something to follow.
    alone = replace(item.question, instructions=RAW_PREFILL if is_cloze else "")
    return replace(item, question=alone)


def _shuffled(items: Sequence[Item], passage: str) -> Iterator[tuple[Item, Item]]:
    """Items that share their evidence all get the same other, and none gets its own."""
    # Pictures go only to an item with as many, so that each place is filled.
    pools: dict[tuple[int, int], dict[Content, list[Item]]] = {}
    for item in items:
        own = item.pictures or (item.values[passage] if item.values and passage else item.state)
        if not is_blank(own):
            pool = pools.setdefault((len(item.images), len(item.pictures)), {})
            pool.setdefault(own, []).append(item)
    for pool in pools.values():
        if not _differ(ring := list(pool)):
            continue
        Random(_SEED).shuffle(ring)
        for own, other in zip(ring, ring[1:] + ring[:1], strict=True):
            for item in pool[own]:
                if item.pictures:
                    yield item, _with_pictures(item, iter(pool[other][0].pictures))
                else:
                    yield item, _with_passage(item, passage, other)


def _differ(evidence: Sequence[Content]) -> bool:
    """Copies of one picture do not."""

    def digests(own: Content) -> object:
        return [one if isinstance(one, str) else keys.of_picture(one) for one in parts_of(own)]

    return any(digests(own) != digests(evidence[0]) for own in evidence[1:])


def _with_passage(item: Item, name: str, passage: Content) -> Item:
    if item.values:
        return replace(item, values=item.values | {name: passage})
    return replace(item, state=passage)


def _with_pictures(item: Item, others: Iterator[Picture] | None) -> Item:
    """`others` come in the order of `Item.pictures`. Without them, the item has none."""

    def changed(content: Content, gap: str) -> Content:
        if isinstance(content, str):
            return content
        parts = parts_of(content)
        new = (one if isinstance(one, str) else next(others) if others else gap for one in parts)
        return joined("", [tuple(new)])

    images = tuple(next(others) for _ in item.images) if others else ()
    values = item.values and Values({name: changed(one, "") for name, one in item.values.items()})
    options = [
        Option(changed(one.content, _NO_PICTURE), one.description, one.title if others else "")
        for one in item.question.options
    ]
    question = replace(item.question, options=tuple(options))
    return replace(item, images=images, values=values, question=question)
