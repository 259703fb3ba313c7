"""OpenRouter: logprobs vanish from a 200 unless the request requires its parameters."""

from jevify.fake.dialects.base import Dialect
from jevify.fake.dialects.openai import CHAT_FIELDS
from jevify.fake.engine import FakeEngine
from jevify.fake.exchange import Json, RejectionError
from jevify.fake.fields import Fields
from jevify.fake.job import Completion, Generation

_READ_FIELDS = (CHAT_FIELDS - {"n"}) | {"prompt", "provider", "reasoning", "top_k"}


class OpenRouter(Dialect):
    """OpenRouter, with one provider."""

    owner = "openrouter"
    default_final_turn = "continued"
    thinking_switches = ("reasoning.effort", "reasoning.enabled", "reasoning_effort")
    reasoning_field = "reasoning"
    reasoning_has_rows = False
    unknown_model = RejectionError("{name} is not a valid model ID")
    no_vision = RejectionError("No endpoints found that support image input", 404)

    def envelope(self, error: RejectionError) -> Json:
        return {"error": {"message": error.message, "code": error.status}}

    def model_card(self, engine: FakeEngine) -> Json:
        return {
            "id": engine.model.name,
            "context_length": self.context,
            "supported_parameters": ["logprobs", "top_logprobs", "reasoning", "seed"],
        }

    def accept(self, body: Fields, engine: FakeEngine, is_chat: bool) -> Fields:
        body = super().accept(body, engine, is_chat)
        read = _READ_FIELDS
        if not body.child("provider").flag("require_parameters"):
            read = read - {"logprobs", "top_logprobs"}
        return Fields({name: value for name, value in body.raw.items() if name in read})

    def extras(self, body: Fields, job: Generation, result: Completion) -> Json:
        requires = body.child("provider").flag("require_parameters")
        return {"provider": "WithLogprobs" if requires else "Cheapest"}
