"""Prefix caches. They save no work here; they count what a real server would reuse."""

from collections import OrderedDict
from collections.abc import Hashable, Sequence

from jevify.fake.model import EncodedPrompt

Keys = Sequence[Hashable]


def cache_keys(prompt: EncodedPrompt, image_id: int | None) -> Keys:
    """The token ids, with each image placeholder replaced by its picture's digest."""
    keys: list[Hashable] = list(prompt.ids)
    if prompt.pictures:
        places = [at for at, token in enumerate(prompt.ids) if token == image_id]
        for seen, at in enumerate(places):
            keys[at] = prompt.pictures[seen * len(prompt.pictures) // len(places)].digest
    return keys


def shared_length(first: Keys, second: Keys) -> int:
    differences = (at for at, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


class BlockCache:
    """Whole blocks, shared by all requests."""

    BLOCK_TOKENS = 16
    MOST_BLOCKS = 100_000

    def __init__(self) -> None:
        self._blocks: OrderedDict[int, None] = OrderedDict()

    def admit(self, keys: Keys, owner: object) -> int:
        """Store a prompt, and return how many of its tokens were there already."""
        chain = cached = 0
        for end in range(self.BLOCK_TOKENS, len(keys) + 1, self.BLOCK_TOKENS):
            start = end - self.BLOCK_TOKENS
            chain = hash((chain, *keys[start:end]))
            # The last token is always computed: its row is the answer.
            if chain in self._blocks and cached == start and end < len(keys):
                cached = end
            self._blocks[chain] = None
            self._blocks.move_to_end(chain)
        while len(self._blocks) > self.MOST_BLOCKS:
            self._blocks.popitem(last=False)
        return cached

    def release(self, owner: object) -> None:
        """The owner's request has been answered."""


class SlotCache:
    """One prompt a slot. A request takes the free slot most like it, or else the oldest."""

    SIMILAR_SHARE = 0.1

    def __init__(self, slots: int) -> None:
        self._prompts: dict[int, Keys] = dict.fromkeys(range(slots), ())
        self._taken: dict[object, int] = {}

    def admit(self, keys: Keys, owner: object) -> int:
        self.release(owner)
        taken = set(self._taken.values())
        free = [slot for slot in self._prompts if slot not in taken] or list(self._prompts)
        shared = {slot: shared_length(keys, self._prompts[slot]) for slot in free}
        slot = max(free, key=shared.__getitem__)
        if shared[slot] <= self.SIMILAR_SHARE * len(keys):
            slot = free[0]
        # Inserting again keeps the slots in order of last use.
        del self._prompts[slot]
        self._prompts[slot] = keys
        self._taken[owner] = slot
        return min(shared[slot], len(keys) - 1)

    def release(self, owner: object) -> None:
        self._taken.pop(owner, None)
