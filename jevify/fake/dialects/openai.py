"""OpenAI's hosted API, also at Azure: reply logprobs only, and no unknown fields."""

from dataclasses import replace
from functools import partial

from jevify.fake.dialects import decisions
from jevify.fake.dialects.base import Dialect, Route
from jevify.fake.engine import FakeEngine
from jevify.fake.exchange import HttpRequest, HttpResponse, Json, RejectionError
from jevify.fake.fields import Fields
from jevify.fake.job import Completion, Generation

_SHARED_FIELDS = {
    *("model", "max_tokens", "temperature", "top_p", "n", "stop", "seed", "user", "logprobs"),
    *("logit_bias", "stream", "stream_options", "presence_penalty", "frequency_penalty"),
}
CHAT_FIELDS = _SHARED_FIELDS | {
    *("messages", "max_completion_tokens", "top_logprobs", "reasoning_effort", "response_format"),
    *("tools", "tool_choice", "parallel_tool_calls", "metadata", "store", "service_tier"),
    *("prompt_cache_key", "modalities"),
}
COMPLETIONS_FIELDS = _SHARED_FIELDS | {"prompt", "echo", "best_of", "suffix"}
_DEPLOYMENT = "/openai/deployments/toy"


class OpenAI(Dialect):
    """OpenAI's hosted API."""

    owner = "openai"
    completions_cap = 5
    thinking_switches = ("reasoning_effort",)
    reasoning_has_rows = False

    def routes(self) -> dict[str, Route]:
        return super().routes() | {"POST /v1/decisions": partial(decisions.decisions, self)}

    def check_fields(self, body: Fields, is_chat: bool) -> None:
        if unknown := sorted(body.raw.keys() - (CHAT_FIELDS if is_chat else COMPLETIONS_FIELDS)):
            raise RejectionError(f"Unrecognized request argument supplied: {', '.join(unknown)}")
        if body.flag("echo") and body.has("logprobs"):
            raise RejectionError(
                "Setting 'echo' and 'logprobs' at the same time is not supported for this model."
            )

    def over_cap(self, name: str, count: int, cap: int) -> RejectionError:
        message = f"Invalid value for '{name}': must be less than or equal to {cap}."
        return RejectionError(message, param=name)

    def read_job(self, body: Fields, is_chat: bool) -> Generation:
        job = super().read_job(body, is_chat)
        job.echo = body.flag("echo")
        return job

    def usage(self, job: Generation, results: list[Completion]) -> Json:
        hidden = sum(row.channel != "content" for result in results for row in result.reply)
        details = {"completion_tokens_details": {"reasoning_tokens": hidden}}
        return super().usage(job, results) | details

    def message(self, engine: FakeEngine, job: Generation, result: Completion) -> Json:
        """Reasoning counts against the budget, but is never shown."""
        content = super().message(engine, job, result)["content"]
        return {"role": "assistant", "content": content, "refusal": None}


class OpenAIReasoning(OpenAI):
    """GPT-5.1 and later, as users quote their errors."""

    def check_fields(self, body: Fields, is_chat: bool) -> None:
        super().check_fields(body, is_chat)
        if not is_chat:
            raise RejectionError("This is a chat model and not supported in this endpoint.", 404)
        refused = "Unsupported parameter: '{name}' is not supported with this model."
        if body.has("max_tokens"):
            advice = " Use 'max_completion_tokens' instead."
            raise RejectionError(refused + advice).about(name="max_tokens")
        for name in ("logprobs", "top_p") if self.read_thinking(body) else ():
            if body.has(name):
                raise RejectionError(refused).about(name=name)
        if body.raw.get("max_completion_tokens") == 1:
            raise RejectionError(
                "Could not finish the message because max_tokens or model output limit was "
                "reached. Please try again with higher max_tokens."
            )


class Azure(OpenAI):
    """A deployment's own URL. It needs the API's version, and the key in a header of its own."""

    base = f"{_DEPLOYMENT}?api-version=2024-10-21"
    checks_model = False
    not_found = RejectionError("Resource not found", 404)

    def is_let_in(self, request: HttpRequest, key: str) -> bool:
        return request.headers.get("api-key") == key

    def respond(self, request: HttpRequest, engine: FakeEngine) -> HttpResponse:
        is_known = "api-version=" in request.query and request.path.endswith("/completions")
        path = request.path.replace(_DEPLOYMENT, "/v1") if is_known else ""
        return super().respond(replace(request, path=path), engine)
