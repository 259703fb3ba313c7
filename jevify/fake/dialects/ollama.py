"""Ollama: rows on chat only. It cuts long prompts and drops images without a word."""

from jevify.fake.dialects.base import Dialect, Route
from jevify.fake.engine import FakeEngine, truncated
from jevify.fake.exchange import HttpResponse, Json, RejectionError, json_response
from jevify.fake.fields import Fields, decode_picture
from jevify.fake.job import Completion, Generation, ScoredToken
from jevify.fake.model import Conversation, EncodedPrompt, Message

_CREATED_AT = "2023-11-14T22:13:20Z"


class Ollama(Dialect):
    """Ollama's OpenAI-style routes."""

    owner = "library"
    context = 2048
    slots = 1
    caches_by_slot = True
    refuses_lone_top = False
    ignored_fields = Dialect.ignored_fields | {
        "max_completion_tokens",
        "logit_bias",
        "n",
        "top_k",
        "min_p",
        "repetition_penalty",
    }
    thinking_switches = ("reasoning_effort",)
    reasoning_field = "reasoning"
    reports_cache = False
    fingerprint = "fp_ollama"
    unknown_model = RejectionError("model '{name}' not found", 404)
    not_found = HttpResponse(404, [b"404 page not found"], "text/plain")

    def routes(self) -> dict[str, Route]:
        return super().routes() | {
            "GET /api/version": lambda body, engine: {"version": "0.24.0"},
            "POST /api/chat": _with_plain_errors(self.native_chat),
            "POST /api/generate": _with_plain_errors(self.native_generate),
        }

    def envelope(self, error: RejectionError) -> Json:
        kinds = {400: "invalid_request_error", 404: "not_found_error"}
        kind = kinds.get(error.status, "api_error")
        return {"error": {"message": error.message, "type": kind, "param": None, "code": None}}

    def over_cap(self, name: str, count: int, cap: int) -> RejectionError:
        return super().over_cap("top_logprobs", count, cap)

    def serves(self, name: str, served: str) -> bool:
        return name in (served, f"{served}:latest")

    def model_card(self, engine: FakeEngine) -> Json:
        return super().model_card(engine) | {"id": f"{engine.model.name}:latest"}

    def completions(self, body: Fields, engine: FakeEngine) -> Json | HttpResponse:
        if isinstance(body.raw.get("prompt"), list):
            raise RejectionError(
                "json: cannot unmarshal array into Go struct field CompletionRequest.prompt "
                "of type string"
            )
        if body.raw.get("prompt"):
            return super().completions(body, engine)
        # Without a prompt the request only loads the model.
        self.accept(body, engine, is_chat=False)
        return {
            **self.head(engine, "text_completion"),
            "choices": [{"text": "", "index": 0, "finish_reason": "load"}],
            "usage": self.usage(Generation(is_chat=False), []),
        }

    def read_prompts(self, body: Fields, engine: FakeEngine) -> list[EncodedPrompt]:
        return [engine.encode_chat(Conversation((Message("user", (body.get_or("prompt", ""),)),)))]

    def read_job(self, body: Fields, is_chat: bool) -> Generation:
        job = super().read_job(body, is_chat)
        job.top_k, job.filters_first = 40, True
        job.penalty, job.penalty_window = 1.1, 64
        return job

    def read_max_tokens(self, body: Fields, is_chat: bool) -> int:
        return max(body.get_or("max_tokens", 0), 0) or self.unlimited_tokens

    def read_messages(self, body: Fields, engine: FakeEngine) -> list[Message]:
        return _readable(super().read_messages(body, engine), engine)

    def fit(self, prompt: EncodedPrompt, job: Generation) -> EncodedPrompt:
        job.max_tokens = min(job.max_tokens, self.context)
        return truncated(prompt, self.context)

    def choice(self, body: Fields, engine: FakeEngine, job: Generation, result: Completion) -> Json:
        choice = super().choice(body, engine, job, result)
        if not job.is_chat or choice["logprobs"] is None:
            del choice["logprobs"]
        return choice

    def logprobs(
        self, body: Fields, engine: FakeEngine, job: Generation, rows: list[ScoredToken]
    ) -> Json | None:
        """The token that ends the turn gets no row."""
        said = [row for row in rows if row.token.id not in engine.model.end_ids]
        return super().logprobs(body, engine, job, said) if said else None

    def chat_row(self, job: Generation, row: ScoredToken) -> Json:
        shown = super().chat_row(job, row)
        if not row.top:
            del shown["top_logprobs"]
        return shown

    def native_chat(self, body: Fields, engine: FakeEngine) -> Json:
        messages = [_native_message(Fields(item)) for item in body.items("messages", dict)]
        chat = Conversation(tuple(_readable(messages, engine)), thinking=body.get_or("think", True))
        if body.flag("_debug_render_only"):
            rendered = {"rendered_template": engine.render(chat)}
            empty = {"message": {"role": "", "content": ""}, "done": False}
            return {"model": engine.model.name, **empty, "_debug_info": rendered}
        return self._native_reply(body, engine, engine.encode_chat(chat), is_chat=True)

    def native_generate(self, body: Fields, engine: FakeEngine) -> Json:
        raw = engine.model.encode(body.get_or("prompt", ""))
        prompt = raw if body.flag("raw") else self.read_prompts(body, engine)[0]
        return self._native_reply(body, engine, prompt, is_chat=False)

    def _native_reply(
        self, body: Fields, engine: FakeEngine, prompt: EncodedPrompt, is_chat: bool
    ) -> Json:
        """One line, which is also a whole stream of JSON lines."""
        if not body.get_or("truncate", True) and len(prompt.ids) > self.context:
            raise RejectionError("the input length exceeds the context length")
        options = body.child("options").raw
        settings = Fields(body.raw | options | {"max_tokens": options.get("num_predict")})
        job = self.read_job(self.accept(settings, engine, is_chat=True), is_chat=True)
        job.is_chat = is_chat
        result = self.run(engine, job, [prompt])[0]
        message = self.message(engine, job, result)
        if "reasoning" in message:
            message["thinking"] = message.pop("reasoning")
        said = [row for row in result.reply if row.token.id not in engine.model.end_ids]
        rows = [self.chat_row(job, row) for row in said]
        return {
            "model": engine.model.name,
            "created_at": _CREATED_AT,
            **({"message": message} if is_chat else {"response": message["content"]}),
            "done": True,
            "done_reason": result.finish_reason,
            **({} if job.top is None else {"logprobs": rows}),
            "prompt_eval_count": result.prompt_tokens,
            "eval_count": result.completion_tokens,
        }


def _with_plain_errors(route: Route) -> Route:
    """On a native route an error is a plain string."""

    def answer(body: Fields, engine: FakeEngine) -> Json | list[Json] | HttpResponse:
        try:
            return route(body, engine)
        except RejectionError as error:
            return json_response({"error": error.message}, error.status)

    return answer


def _native_message(message: Fields) -> Message:
    pictures = [decode_picture(image) for image in message.items("images", str)]
    return Message(message.get_or("role", "user"), (*pictures, message.get_or("content", "")))


def _readable(messages: list[Message], engine: FakeEngine) -> list[Message]:
    if engine.model.vision and "drops-images" not in engine.faults:
        return messages
    return [Message(message.role, (message.text,)) for message in messages]
