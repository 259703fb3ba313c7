"""colibri's gateway: one request at a time, echo, and alternatives without text."""

from dataclasses import replace
from functools import partial

from jevify.fake.dialects import decisions
from jevify.fake.dialects.base import Dialect, FinalTurn, Route
from jevify.fake.distortions import each_entry, revalued, without_alternative_texts
from jevify.fake.engine import FakeEngine
from jevify.fake.exchange import Json, RejectionError
from jevify.fake.fields import Fields
from jevify.fake.job import Generation, ScoredToken
from jevify.fake.model import Conversation, EncodedPrompt, Message


def _unsupported(name: str, message: str = "") -> RejectionError:
    message = message or f"`{name}` is not supported yet."
    return RejectionError(message, param=name, code="unsupported_parameter")


class Colibri(Dialect):
    """colibri with GLM or MiMo."""

    owner = "colibri"
    context = 8192
    slots = 1
    queue = 8
    caches_by_slot = True
    chat_cap = 32
    completions_cap = 32
    default_temperature = 0.7
    ignored_fields = Dialect.ignored_fields | {"top_k", "min_p", "repetition_penalty"}
    default_final_turn = "continued"
    thinking_switches = ("enable_thinking", "reasoning_effort")
    thinks_by_default = False
    reasoning_has_rows = False
    reports_cache = False

    def routes(self) -> dict[str, Route]:
        return super().routes() | {
            "GET /health": lambda body, engine: {"status": "ok"},
            "POST /v1/systemone": partial(decisions.system_one, self),
        }

    def check_fields(self, body: Fields, is_chat: bool) -> None:
        for name in ("logit_bias", "presence_penalty", "frequency_penalty", "response_format"):
            if body.raw.get(name):
                raise _unsupported(name)
        if body.has("seed"):
            raise _unsupported("seed")
        if body.get_or("n", 1) != 1:
            raise _unsupported("n", "Only n=1 is supported.")
        if body.raw.get("logprobs") and body.flag("stream"):
            raise _unsupported("logprobs", "Log probabilities are not supported with `stream`.")
        if body.flag("echo") and (is_chat or not body.raw.get("logprobs")):
            raise _unsupported("echo", "`echo` needs `logprobs`, on /v1/completions.")

    def read_job(self, body: Fields, is_chat: bool) -> Generation:
        job = super().read_job(body, is_chat)
        job.top_p = body.get_or("top_p", 0.9)
        if body.flag("echo"):
            job.echo, job.prompt_top = True, job.top
        return job

    def read_completions_top(self, body: Fields) -> int | None:
        return body.count("logprobs") or None

    def read_chat(self, body: Fields, engine: FakeEngine) -> Conversation:
        chat = super().read_chat(body, engine)
        if len(chat.pictures) > 1:
            raise _unsupported("messages", "Only one image per request is supported.")
        prefill = chat.messages[-1].text
        if chat.continue_final and (not prefill or prefill != prefill.rstrip()):
            raise RejectionError(
                "A final assistant message must be non-empty and must not end in whitespace.",
                param="messages",
            )
        return chat

    def read_prompts(self, body: Fields, engine: FakeEngine) -> list[EncodedPrompt]:
        if not isinstance(body.raw.get("prompt"), str):
            raise RejectionError("`prompt` must be one non-empty string.", param="prompt")
        return super().read_prompts(body, engine)

    def logprobs(
        self, body: Fields, engine: FakeEngine, job: Generation, rows: list[ScoredToken]
    ) -> Json | None:
        shown = []
        for row in rows:
            row = each_entry(row, lambda entry: revalued(entry, lambda value: round(value, 6)))
            row = without_alternative_texts(row)
            shown.append(replace(row, top=tuple(sorted(row.top, key=lambda entry: entry.id))))
        return super().logprobs(body, engine, job, shown)


class ColibriInkling(Colibri):
    """The Inkling engine: no logprobs, a repetition penalty, and its own markers of reasoning."""

    family = "inkling"
    reasoning_field = None

    def read_job(self, body: Fields, is_chat: bool) -> Generation:
        job = super().read_job(body, is_chat)
        job.penalty, job.penalty_window, job.penalises_each = 1.1, 128, True
        return job

    def check_fields(self, body: Fields, is_chat: bool) -> None:
        if body.raw.get("logprobs"):
            raise _unsupported(
                "logprobs",
                "Log probabilities are not requested from this engine by these endpoints.",
            )
        super().check_fields(body, is_chat)


class Colibri16(ColibriInkling):
    """Release 1.6.2 with Inkling, as it was recorded: text replies, and nothing else."""

    not_found = RejectionError("Not found.", 404, code="not_found")
    overflow = RejectionError(
        "The colibri engine failed to process the request.", 500, code="engine_error"
    )

    def routes(self) -> dict[str, Route]:
        return {name: route for name, route in super().routes().items() if "systemone" not in name}

    def final_turn(self, body: Fields) -> FinalTurn:
        return "closed"

    def check_fields(self, body: Fields, is_chat: bool) -> None:
        if body.raw.get("logprobs"):
            raise _unsupported("logprobs", "Log probabilities are not supported yet.")
        super().check_fields(body, is_chat)

    def read_messages(self, body: Fields, engine: FakeEngine) -> list[Message]:
        messages = super().read_messages(body, engine)
        if Conversation(tuple(messages)).pictures:
            raise RejectionError(
                "Unsupported content part type for the Inkling engine.",
                param="messages.0.content.0",
                code="unsupported_content_type",
            )
        return messages
