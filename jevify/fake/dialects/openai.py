"""OpenAI's hosted API: reply logprobs only, and no unknown fields."""

from jevify.fake.dialects.base import Dialect
from jevify.fake.engine import Engine
from jevify.fake.exchange import Json, RejectionError
from jevify.fake.fields import Fields
from jevify.fake.job import Job, Result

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


class OpenAI(Dialect):
    owner = "openai"
    completions_cap = 5
    thinking_switches = ("reasoning_effort",)
    reasoning_has_rows = False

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

    def read_job(self, body: Fields, is_chat: bool) -> Job:
        job = super().read_job(body, is_chat)
        job.echo = body.flag("echo")
        return job

    def usage(self, job: Job, results: list[Result]) -> Json:
        hidden = sum(row.channel != "content" for result in results for row in result.reply)
        details = {"completion_tokens_details": {"reasoning_tokens": hidden}}
        return super().usage(job, results) | details

    def message(self, engine: Engine, job: Job, result: Result) -> Json:
        """Reasoning counts against the budget, but is never shown."""
        content = super().message(engine, job, result)["content"]
        return {"role": "assistant", "content": content, "refusal": None}
