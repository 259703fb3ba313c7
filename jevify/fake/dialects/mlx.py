"""MLX-LM's server: at most 11 unsorted vocabulary pieces in bfloat16, and any model on demand."""

from jevify.fake.dialects.base import CREATED, TEMPLATE_SWITCH, Dialect
from jevify.fake.distortions import as_gpt2_piece
from jevify.fake.engine import FakeEngine
from jevify.fake.exchange import Json, RejectionError
from jevify.fake.fields import Fields
from jevify.fake.job import Generation, ListedToken, ScoredToken
from jevify.fake.model import EncodedPrompt

_LOADED, _CACHED = "default_model", "mlx-community/another-model"


class Mlx(Dialect):
    """mlx-lm's server."""

    owner = "mlx"
    checks_model = False
    chat_cap = 11
    completions_cap = 11
    default_temperature = 0.0
    ignored_fields = Dialect.ignored_fields | {"n"}
    thinking_switches = (TEMPLATE_SWITCH,)
    reasoning_field = "reasoning"
    no_vision = RejectionError("Only 'text' content type is supported.")

    def models(self, body: Fields, engine: FakeEngine) -> Json:
        """Whatever lies in the hub's cache. The model that it was started with may not be there."""
        return {"object": "list", "data": [{"id": _CACHED, "object": "model", "created": CREATED}]}

    def accept(self, body: Fields, engine: FakeEngine, is_chat: bool) -> Fields:
        name = body.get_or("model", _LOADED)
        if name not in (_LOADED, _CACHED, engine.model.name):
            raise RejectionError(f"Repository Not Found: {name}", 404)
        if name == _CACHED:
            engine.use_other_weights()
        engine.origin = {"model": name} | engine.origin
        engine.faults |= {"bfloat16"}
        return super().accept(body, engine, is_chat)

    def envelope(self, error: RejectionError) -> Json:
        return {"error": error.message}

    def over_cap(self, name: str, count: int, cap: int) -> RejectionError:
        return RejectionError(f"top_logprobs must be at most {cap}")

    def read_chat_top(self, body: Fields) -> int | None:
        asks = body.flag("logprobs")
        return body.count("top_logprobs") or (0 if asks else None)

    def read_completions_top(self, body: Fields) -> int | None:
        return self.read_chat_top(body)

    def read_prompts(self, body: Fields, engine: FakeEngine) -> list[EncodedPrompt]:
        return super().read_prompts(Fields({"prompt": body.get("prompt", str)}), engine)

    def logprobs(
        self, body: Fields, engine: FakeEngine, job: Generation, rows: list[ScoredToken]
    ) -> Json | None:
        return {"content": [self.chat_row(job, row) for row in rows]}

    def chat_row(self, job: Generation, row: ScoredToken) -> Json:
        if not row.top:
            return {"id": row.token.id, "logprob": row.token.logprob}
        # The list comes from a partition, and the outer entry only copies its first item.
        top = [_entry_json(entry) for entry in sorted(row.top, key=lambda entry: entry.id)]
        return {**top[0], "top_logprobs": top}


def _entry_json(entry: ListedToken) -> Json:
    return {"id": entry.id, "token": as_gpt2_piece(entry).text, "logprob": entry.logprob}
