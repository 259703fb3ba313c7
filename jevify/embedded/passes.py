"""Forward passes: a context, and branches of tokens that each continue it."""

import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from jevify.images import Image

# The mask grows with the square of the tokens in a pass.
_MAX_BRANCH_TOKENS = 1024


class Context(NamedTuple):
    ids: list[int]
    images: tuple[Image, ...]
    inputs: dict[str, Any]  # all that the processor made of text and images


class Passes:
    def __init__(self, model: Any) -> None:
        self._model = model
        parameters = inspect.signature(model.forward).parameters
        self._keeps_logits = "logits_to_keep" in parameters
        # The name differs between versions of transformers.
        self._cache_argument = "cache" if "cache" in parameters else "past_key_values"
        self._cache: Any = None
        self._cached = Context([], (), {})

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

    def rows(self, context: Context, branches: Sequence[list[int]], *, share: bool) -> list[Any]:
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

    def _plain(self, context: Context, branch: list[int]) -> Any:
        inputs = dict(context.inputs)
        added = self._tensor(branch[:-1])
        for name, value in context.inputs.items():
            if name == "input_ids":
                inputs[name] = torch.cat([value, added], 1)
            elif name == "attention_mask" or name.endswith("token_type_ids"):
                filler = torch.full_like(added, int(name == "attention_mask"))
                inputs[name] = torch.cat([value, filler], 1)
        return self._forward(len(branch), use_cache=False, **inputs)[0]

    def _shared(self, context: Context, branches: Sequence[list[int]]) -> list[Any]:
        """One pass over what is new in the context and all the branches, each blind to the rest."""
        kept = self._reusable(context)
        cache, self._cached = self._cache if kept else None, Context([], (), {})
        if context.images and not kept:
            cache = self._forward(1, use_cache=True, **context.inputs)[1]
            kept = len(context.ids) - 1
        if cache is not None and (surplus := cache.get_seq_length() - kept):
            cache.crop(-surplus)
        size = len(context.ids)
        ids, places, owners = context.ids[kept:], list(range(kept, size)), [0] * (size - kept)
        for number, branch in enumerate(branches, 1):
            ids += branch[:-1]
            places += range(size, size + len(branch) - 1)
            owners += [number] * (len(branch) - 1)
        masks = {"attention_mask": self._branch_mask(kept, owners)} if len(set(owners)) > 2 else {}
        rows, self._cache = self._forward(
            len(ids) - (size - kept) + 1,
            input_ids=self._tensor(ids),
            position_ids=self._tensor(places),
            use_cache=True,
            **{self._cache_argument: cache, **masks},
        )
        self._cached = context._replace(inputs={})
        own = rows[1:].split([len(branch) - 1 for branch in branches])
        return [torch.cat([rows[:1], later]) for later in own]

    def _reusable(self, context: Context) -> int:
        if context.images != self._cached.images:
            return 0
        pairs = list(zip(context.ids[:-1], self._cached.ids, strict=False))
        kept = next((at for at, (new, old) in enumerate(pairs) if new != old), len(pairs))
        # Images enter only through a pass from the start.
        image_token = getattr(self._model.config, "image_token_id", None)
        if context.images and (image_token is None or image_token in context.ids[kept:]):
            return 0
        return kept

    def _branch_mask(self, kept: int, owners: list[int]) -> Any:
        rows = self._tensor(owners)[0][:, None]
        columns = self._tensor([0] * kept + owners)
        visible = ((columns == 0) | (columns == rows)).tril(kept)
        dtype = self._model.dtype
        return torch.where(visible, 0.0, torch.finfo(dtype).min).to(dtype)[None, None]

    def _forward(self, last: int, **inputs: Any) -> tuple[Any, Any]:
        """Project only the `last` rows onto the vocabulary."""
        output = self._model(**inputs, **({"logits_to_keep": last} if self._keeps_logits else {}))
        cache = output.get("cache", output.get("past_key_values"))
        return output.logits[0, -last:].float().log_softmax(-1), cache

    def _tensor(self, values: list[int]) -> Any:
        return torch.tensor([values], dtype=torch.long, device=self._model.device)
