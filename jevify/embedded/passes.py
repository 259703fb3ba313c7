"""Forward passes: a context, and branches of tokens that each continue it."""

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from jevify.core.images import Image

# The mask grows with the square of the tokens in a pass.
_MAX_BRANCH_TOKENS = 1024


class SharedPrefix(NamedTuple):
    """The tokens and images that several continuations share."""

    ids: list[int]
    images: tuple[Image, ...]
    inputs: dict[str, Any]  # all that the processor made of text and images


class Passes:
    """Forward passes that compute a shared prefix once, and only the rows needed."""

    def __init__(self, model: Any) -> None:
        self._model = model
        parameters = inspect.signature(model.forward).parameters
        self._keeps_logits = "logits_to_keep" in parameters
        # The name differs between versions of transformers.
        self._cache_argument = "cache" if "cache" in parameters else "past_key_values"
        self._cache: Any = None
        self._cached = SharedPrefix([], (), {})

    @property
    def attends_to_everything(self) -> bool:
        """Windows and recurrent layers cannot be cut back to a prefix, or masked into branches."""
        config = self._model.config.get_text_config()
        windowed = getattr(config, "sliding_window", None) or getattr(
            config, "attention_chunk_size", None
        )
        return not windowed and set(getattr(config, "layer_types", None) or ()) <= {
            "full_attention"
        }

    def rows(
        self, context: SharedPrefix, branches: Sequence[list[int]], *, share: bool
    ) -> list[Any]:
        """For each branch, the logprobs of the rows that its tokens stand in."""
        with torch.inference_mode():
            if not (share and self.attends_to_everything):
                return [self._plain(context, branch) for branch in branches]
            groups: list[list[list[int]]] = [[]]
            for branch in branches:
                if groups[-1] and sum(map(len, groups[-1])) + len(branch) > _MAX_BRANCH_TOKENS:
                    groups.append([])
                groups[-1].append(branch)
            return [rows for group in groups for rows in self._shared(context, group)]

    def side_by_side(
        self, jobs: Sequence[tuple[SharedPrefix, Sequence[list[int]]]]
    ) -> list[list[Any]]:
        """`rows` for several short texts, in one pass in which each is blind to the others."""
        ids: list[int] = []
        places, owners, texts = [], [], []
        wanted: list[int] = []
        for text, (context, branches) in enumerate(jobs):
            own_ids, own_places, own_owners = _laid_out(context, branches, 0)
            wanted += range(len(ids) + len(context.ids) - 1, len(ids) + len(own_ids))
            ids += own_ids
            places += own_places
            owners += own_owners
            texts += [text] * len(own_ids)
        with torch.inference_mode():
            rows, _ = self._forward(
                self._tensor(wanted)[0],
                input_ids=self._tensor(ids),
                position_ids=self._tensor(places),
                attention_mask=self._mask(0, owners, texts),
                use_cache=False,
            )
            sizes = [1 + sum(len(branch) - 1 for branch in branches) for _, branches in jobs]
            return [
                _by_branch(own, job[1]) for own, job in zip(rows.split(sizes), jobs, strict=True)
            ]

    def _plain(self, context: SharedPrefix, branch: list[int]) -> Any:
        inputs = dict(context.inputs)
        added = self._tensor(branch[:-1])
        for name, value in context.inputs.items():
            if name == "input_ids":
                inputs[name] = torch.cat([value, added], 1)
            elif name == "attention_mask" or name.endswith("token_type_ids"):
                filler = torch.full_like(added, int(name == "attention_mask"))
                inputs[name] = torch.cat([value, filler], 1)
        return self._forward(len(branch), use_cache=False, **inputs)[0]

    def _shared(self, context: SharedPrefix, branches: Sequence[list[int]]) -> list[Any]:
        """One pass over what is new in the context and all the branches, each blind to the rest."""
        kept = self._reusable(context)
        cache, self._cached = self._cache if kept else None, SharedPrefix([], (), {})
        if context.images and not kept:
            cache = self._forward(1, use_cache=True, **context.inputs)[1]
            kept = len(context.ids) - 1
        if cache is not None and (surplus := cache.get_seq_length() - kept):
            cache.crop(-surplus)
        ids, places, owners = _laid_out(context, branches, kept)
        masks = {"attention_mask": self._mask(kept, owners)} if len(set(owners)) > 2 else {}
        rows, self._cache = self._forward(
            kept + len(ids) - len(context.ids) + 1,
            input_ids=self._tensor(ids),
            position_ids=self._tensor(places),
            use_cache=True,
            **{self._cache_argument: cache, **masks},
        )
        self._cached = context._replace(inputs={})
        return _by_branch(rows, branches)

    def _reusable(self, context: SharedPrefix) -> int:
        if context.images != self._cached.images:
            return 0
        pairs = list(zip(context.ids[:-1], self._cached.ids, strict=False))
        kept = next((at for at, (new, old) in enumerate(pairs) if new != old), len(pairs))
        # Images enter only through a pass from the start.
        image_token = getattr(self._model.config, "image_token_id", None)
        if context.images and (image_token is None or image_token in context.ids[kept:]):
            return 0
        return kept

    def _mask(self, kept: int, owners: list[int], texts: list[int] | None = None) -> Any:
        rows = self._tensor(owners)[0][:, None]
        columns = self._tensor([0] * kept + owners)
        visible = ((columns == 0) | (columns == rows)).tril(kept)
        if texts:
            visible &= self._tensor(texts) == self._tensor(texts).T
        dtype = self._model.dtype
        return torch.where(visible, 0.0, torch.finfo(dtype).min).to(dtype)[None, None]

    def _forward(self, wanted: Any, **inputs: Any) -> tuple[Any, Any]:
        """Project only the wanted rows onto the vocabulary: the last so many, or those listed."""
        output = self._model(**inputs, **({"logits_to_keep": wanted} if self._keeps_logits else {}))
        cache = output.get("cache", output.get("past_key_values"))
        logits = output.logits[0]
        if not self._keeps_logits:
            logits = logits[-wanted:] if isinstance(wanted, int) else logits[wanted]
        return logits.float().log_softmax(-1), cache

    def _tensor(self, values: list[int]) -> Any:
        return torch.tensor([values], dtype=torch.long, device=self._model.device)


def _laid_out(
    context: SharedPrefix, branches: Sequence[list[int]], kept: int
) -> tuple[list[int], list[int], list[int]]:
    """The tokens to compute, their positions, and the branch that each is in (0 for none)."""
    size = len(context.ids)
    ids, places, owners = context.ids[kept:], list(range(kept, size)), [0] * (size - kept)
    for number, branch in enumerate(branches, 1):
        ids += branch[:-1]
        places += range(size, size + len(branch) - 1)
        owners += [number] * (len(branch) - 1)
    return ids, places, owners


def _by_branch(rows: Any, branches: Sequence[list[int]]) -> list[Any]:
    """Every branch begins in the context's last row."""
    own = rows[1:].split([len(branch) - 1 for branch in branches])
    return [torch.cat([rows[:1], later]) for later in own]
