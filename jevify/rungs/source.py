"""Where a recipe's rows come from: a server, or the embedded engine."""

from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from jevify.core.errors import InputError
from jevify.core.progress import PROGRESS
from jevify.recipe.record import Proof, Record, RungName
from jevify.recipe.schema import Recipe
from jevify.rungs.channel import Channel, HttpRung
from jevify.rungs.protocol import Rung
from jevify.rungs.sampled import Sampled
from jevify.rungs.token_ids import TokenIds
from jevify.wire.http import Http

if TYPE_CHECKING:
    from jevify.embedded.engine import Engine

# Each is in the module of its name, which is imported on use so that `ask` starts quickly.
_HTTP_RUNGS = {
    "token_ids": "TokenIds",
    "reply_logprobs": "ReplyLogprobs",
    "prompt_logprobs": "PromptLogprobs",
    "late_rows": "LateRows",
    "echo": "Echo",
    "forced": "Forced",
    "sampled": "Sampled",
    "native": "Native",
}


class RungSource:
    """A recipe's server or embedded engine, and the rungs on it."""

    def __init__(self, recipe: Recipe, record: Record | None = None) -> None:
        if record and not recipe.endpoint.model:
            recipe = recipe.but(endpoint=recipe.endpoint.but(model=record.model))
        self.recipe = recipe
        self._dtype = recipe.endpoint.dtype or (record.dtype if record else None)
        self._progress = PROGRESS.get()()
        self.channel: Channel | None = None
        if not recipe.endpoint.is_local:
            self.channel = Channel(
                Http(recipe.endpoint),
                recipe.endpoint.model,
                recipe.prompt.think_tokens,
                recipe.prompt.samples,
                record.served_model if record else None,
                record.thinking_switch if record else {},
            )

    def rung(self, name: RungName, proof: Proof) -> Rung:
        if (name == "local_logits") != (self.channel is None):
            raise InputError(
                f"The recipe records the rung {name}, which endpoint.url cannot offer. To go on, "
                f"re-run the probe ({self.recipe.probe_command})."
            )
        if self.channel:
            own = "late_rows" if name == "prompt_logprobs" and proof.scores_by_id else name
            kind: type[HttpRung] = getattr(import_module(f"jevify.rungs.{own}"), _HTTP_RUNGS[own])
            return kind(self.channel, proof)
        from jevify.rungs.local_logits import LocalLogits

        endpoint = self.recipe.endpoint
        return LocalLogits(self.engine, proof, endpoint.extra_body, self.recipe.prompt.think_tokens)

    def proven_rungs(self, record: Record) -> list[Rung]:
        return [self.rung(name, proof) for name, proof in record.in_use.items()]

    def rungs_for_checks(self, record: Record, *, one_draw: bool = False) -> list[Rung]:
        """The proven rungs, at less cost. With `one_draw`, `sampled` gives only its best reply."""
        first, *others = self.proven_rungs(record)
        if isinstance(first, TokenIds):
            first = TokenIds(first.channel, first.proof, record.canary_ids)
        elif isinstance(first, Sampled) and one_draw:
            first = Sampled(replace(first.channel, samples=1), first.proof.but(temperature=0.0))
        return [first, *others]

    def raw_rungs(self, record: Record) -> list[Rung]:
        """Those that read a plain text, strongest first. They may be none."""
        return [self.rung(name, proof) for name, proof in record.on_plain_text.items()]

    @cached_property
    def engine(self) -> "Engine":
        from jevify.embedded.engine import Engine

        endpoint = self.recipe.endpoint
        if not endpoint.model:
            raise InputError(
                "The embedded engine has no model. Name a hub model or a folder: "
                "jevify probe local:MODEL"
            )
        images = endpoint.extra_body.get("mm_processor_kwargs")
        engine = Engine(endpoint.model, images, endpoint.device, self._dtype)
        self._progress.say(f"The model runs on {engine.device}, in {engine.dtype}.")
        if engine.has_tiling_turned_off:
            self._progress.say("For speed, pictures are scaled down, and are not split into tiles.")
        return engine

    async def close(self) -> None:
        if self.channel:
            await self.channel.http.aclose()
