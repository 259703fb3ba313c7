"""The OpenAI-style protocol that all dialects share. Each overrides where its server differs."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Literal

from jevify.fake import shapes
from jevify.fake.engine import FakeEngine
from jevify.fake.exchange import HttpRequest, HttpResponse, Json, RejectionError, json_response
from jevify.fake.faults import omit_rows, spoil_batch
from jevify.fake.fields import Fields, read_messages
from jevify.fake.job import Completion, Generation, ScoredToken
from jevify.fake.model import Conversation, EncodedPrompt, Message
from jevify.fake.shapes import STREAM_FAULTS, event_stream, in_batches

Route = Callable[[Fields, FakeEngine], Json | list[Json] | HttpResponse]
FinalTurn = Literal["continued", "closed", "as-user"]

CREATED = 1_700_000_000
TEMPLATE_SWITCH = "chat_template_kwargs.enable_thinking"
_FINAL_TURNS: tuple[FinalTurn, ...] = ("continued", "closed", "as-user")
_UNASKED_BATCH = 20
_MOST_SAMPLES = 128
_TOKENS_BEFORE_COMPACTION = 512
_SUMMARY = "Earlier, the user asked some questions."


class Dialect:
    """The OpenAI-style routes. A subclass states where one server departs from them."""

    owner: ClassVar[str]
    # What follows the host in its URL.
    base: ClassVar[str] = "/v1"
    family: ClassVar[str] = "chatml"
    context: ClassVar[int] = 32768
    # Requests served at once, and how many more may wait (None: any number).
    slots: ClassVar[int] = 4096
    queue: ClassVar[int | None] = None
    caches_by_slot: ClassVar[bool] = False
    checks_model: ClassVar[bool] = True
    chat_cap: ClassVar[int | None] = 20
    completions_cap: ClassVar[int | None] = 20
    # The most alternatives in a prompt row (None: `prompt_logprobs` is not read).
    prompt_cap: ClassVar[int | None] = None
    # Whether `top_logprobs` without `logprobs` is refused, or else ignored.
    refuses_lone_top: ClassVar[bool] = True
    default_temperature: ClassVar[float] = 1.0
    # The reply's length where the request sets no limit.
    unlimited_tokens: ClassVar[int] = 256
    # Sampling fields that the server does not read.
    ignored_fields: ClassVar[frozenset[str]] = frozenset({"min_tokens", "ignore_eos"})
    # What becomes of a final assistant message, unless a flag says otherwise.
    default_final_turn: ClassVar[FinalTurn] = "closed"
    # The thinking switch in this server's spellings. The first that is sent counts.
    thinking_switches: ClassVar[tuple[str, ...]] = (TEMPLATE_SWITCH, "reasoning_effort")
    thinks_by_default: ClassVar[bool] = True
    # Where reasoning goes (None: it stays in the content), and whether its tokens have rows.
    reasoning_field: ClassVar[str | None] = "reasoning_content"
    reasoning_has_rows: ClassVar[bool] = True
    reports_cache: ClassVar[bool] = True
    tokens_a_chunk: ClassVar[int] = 1
    fingerprint: ClassVar[str | None] = None

    # Refusals in the server's words, raised with `.about(...)`.
    unknown_model = RejectionError(
        "The model `{name}` does not exist.", 404, "model", "model_not_found"
    )
    overflow = RejectionError(
        "This model's maximum context length is {context} tokens. "
        "However, your request has {length} tokens.",
        param="messages",
        code="context_length_exceeded",
    )
    no_vision = RejectionError("{served} is not a multimodal model")
    no_prompt = RejectionError("prompt must be provided and non-empty", param="prompt")
    not_found: ClassVar[RejectionError | HttpResponse] = RejectionError("Not found", 404)

    # Routing and errors

    def routes(self) -> dict[str, Route]:
        return {
            "GET /v1/models": self.models,
            "POST /v1/chat/completions": self.chat,
            "POST /v1/completions": self.completions,
        }

    def respond(self, request: HttpRequest, engine: FakeEngine) -> HttpResponse:
        route = self.routes().get(f"{request.method} {request.path}")
        if route is None:
            missing = self.not_found
            return missing if isinstance(missing, HttpResponse) else self.refuse(missing)
        try:
            reply = route(Fields(request.body if request.method == "POST" else {}), engine)
        except RejectionError as error:
            return self.refuse(error)
        if isinstance(reply, HttpResponse):
            return reply
        return json_response(_as_sent(reply, engine))

    def is_let_in(self, request: HttpRequest, key: str) -> bool:
        return request.headers.get("authorization") == f"Bearer {key}"

    def refuse(self, error: RejectionError) -> HttpResponse:
        response = json_response(self.envelope(error), error.status)
        if (wait := error.retry_after) is not None:
            response.headers["retry-after"] = wait if isinstance(wait, str) else f"{wait:g}"
        return response

    def envelope(self, error: RejectionError) -> Json:
        kind = "invalid_request_error" if error.status < 500 else "server_error"
        fields = {"message": error.message, "type": kind, "param": error.param, "code": error.code}
        return {"error": fields}

    def over_cap(self, name: str, count: int, cap: int) -> RejectionError:
        return RejectionError(f"{name} must be between 0 and {cap}", param=name)

    # Routes

    def models(self, body: Fields, engine: FakeEngine) -> Json:
        return {"object": "list", "data": [self.model_card(engine)]}

    def model_card(self, engine: FakeEngine) -> Json:
        name = engine.model.name
        return {"id": name, "object": "model", "created": CREATED, "owned_by": self.owner}

    def chat(self, body: Fields, engine: FakeEngine) -> Json | HttpResponse:
        body = self.accept(body, engine, is_chat=True)
        job = self.read_job(body, is_chat=True)
        chat = self.read_chat(body, engine)
        job.repeated_text = self.repeated_text(body, chat)
        return self.answer(body, engine, job, [engine.encode_chat(chat)])

    def completions(self, body: Fields, engine: FakeEngine) -> Json | HttpResponse:
        body = self.accept(body, engine, is_chat=False)
        job = self.read_job(body, is_chat=False)
        return self.answer(body, engine, job, self.read_prompts(body, engine))

    # Reading a request

    def accept(self, body: Fields, engine: FakeEngine, is_chat: bool) -> Fields:
        """Refuse what the server refuses outright, and drop what it does not read."""
        name = body.get_or("model", "")
        if self.checks_model and not self.serves(name, engine.model.name):
            raise self.unknown_model.about(name=name, served=engine.model.name)
        self.check_fields(body, is_chat)
        ignored = self.ignored_fields
        if "no-prompt-rows" in engine.faults:
            ignored |= {"echo", "prompt_logprobs"}
        return Fields({key: value for key, value in body.raw.items() if key not in ignored})

    def serves(self, name: str, served: str) -> bool:
        return name == served

    def check_fields(self, body: Fields, is_chat: bool) -> None:
        pass

    def read_job(self, body: Fields, is_chat: bool) -> Generation:
        job = Generation(
            is_chat,
            max_tokens=self.read_max_tokens(body, is_chat),
            min_tokens=body.count("min_tokens") or 0,
            ignore_eos=body.flag("ignore_eos"),
            stop=tuple(filter(None, body.items("stop", str))),
            samples=body.get_or("n", 1),
            temperature=body.get_or("temperature", self.default_temperature),
            top_k=body.get_or("top_k", 0),
            top_p=body.get("top_p", float),
            min_p=body.get_or("min_p", 0.0),
            penalty=body.get_or("repetition_penalty", 1.0) or 1.0,
            seed=body.get("seed", int),
            logit_bias=_read_logit_bias(body),
            top=self.read_chat_top(body) if is_chat else self.read_completions_top(body),
            stream=body.flag("stream"),
        )
        if job.temperature < 0:
            raise RejectionError("temperature must not be negative", param="temperature")
        if not 1 <= job.samples <= _MOST_SAMPLES:
            raise RejectionError(f"n must be between 1 and {_MOST_SAMPLES}", param="n")
        cap = self.chat_cap if is_chat else self.completions_cap
        if cap is not None and (job.top or 0) > cap:
            raise self.over_cap("top_logprobs" if is_chat else "logprobs", job.top or 0, cap)
        if self.prompt_cap is not None:
            job.prompt_top = body.count("prompt_logprobs")
            if job.prompt_top and job.prompt_top > self.prompt_cap:
                raise self.over_cap("prompt_logprobs", job.prompt_top, self.prompt_cap)
        return job

    def read_max_tokens(self, body: Fields, is_chat: bool) -> int:
        limit = self.asked_tokens(body)
        if limit is None:
            return self.unlimited_tokens if is_chat else 16
        if limit < 1:
            raise RejectionError(f"max_tokens must be at least 1, got {limit}.", param="max_tokens")
        return limit

    def asked_tokens(self, body: Fields) -> int | None:
        name = "max_completion_tokens" if body.has("max_completion_tokens") else "max_tokens"
        return body.get(name, int)

    def read_chat_top(self, body: Fields) -> int | None:
        if body.flag("logprobs"):
            return body.count("top_logprobs") or 0
        if self.refuses_lone_top and body.count("top_logprobs"):
            raise RejectionError("top_logprobs requires logprobs: true", param="top_logprobs")
        return None

    def read_completions_top(self, body: Fields) -> int | None:
        return body.count("logprobs")

    def read_thinking(self, body: Fields) -> bool:
        for path in self.thinking_switches:
            parent, _, name = path.rpartition(".")
            holder = body.child(parent) if parent else body
            if holder.has(name):
                return holder.get(name, str) != "none" if "effort" in name else holder.flag(name)
        return self.thinks_by_default

    def final_turn(self, body: Fields) -> FinalTurn:
        return self.default_final_turn

    def repeated_text(self, body: Fields, chat: Conversation) -> str:
        return ""

    def read_messages(self, body: Fields, engine: FakeEngine) -> list[Message]:
        return read_messages(body)

    def read_chat(self, body: Fields, engine: FakeEngine) -> Conversation:
        messages = _with_picture_faults(self.read_messages(body, engine), engine.faults)
        forced = [kind for kind in _FINAL_TURNS if f"prefill-{kind}" in engine.faults]
        final_turn = self.final_turn(body)
        final_turn = forced[0] if forced else final_turn
        has_prefill = messages[-1].role == "assistant"
        if has_prefill and final_turn == "as-user":
            messages[-1] = replace(messages[-1], role="user")
        chat = Conversation(
            tuple(messages),
            thinking=self.read_thinking(body),
            continue_final=has_prefill and final_turn == "continued",
            generation_prompt=bool(forced) or self.adds_generation_prompt(body),
            family=self.family,
        )
        if chat.pictures and not engine.model.vision:
            raise self.no_vision.about(served=engine.model.name)
        return self._compacted(chat, body, engine) if "compaction" in engine.faults else chat

    def _compacted(self, chat: Conversation, body: Fields, engine: FakeEngine) -> Conversation:
        is_long = len(engine.encode_chat(chat).ids) > _TOKENS_BEFORE_COMPACTION
        older = max(at for at, m in enumerate(chat.messages) if at == 0 or m.role == "user")
        if not (is_long and older) or body.raw.get("context_compaction") == "off":
            return chat
        engine.origin |= self.compaction_notice(older)
        summary = Message("system", (_SUMMARY,))
        return replace(chat, messages=(summary, *chat.messages[older:]))

    def compaction_notice(self, messages: int) -> Json:
        return {"compaction": {"summarized_messages": messages, "summary": _SUMMARY}}

    def adds_generation_prompt(self, body: Fields) -> bool:
        return True

    def read_prompts(self, body: Fields, engine: FakeEngine) -> list[EncodedPrompt]:
        """`prompt` as text, token ids, or a list of either."""
        value = body.raw.get("prompt")
        if not value:
            raise self.no_prompt.about()
        is_batch = isinstance(value, list) and not isinstance(value[0], int)
        items = value if is_batch else [value]
        if "batch-joined" in engine.faults and all(isinstance(item, str) for item in items):
            items = ["\n".join(items)]
        return [
            engine.model.encode(item)
            if isinstance(item, str)
            else EncodedPrompt(engine.checked_ids(Fields({"prompt": item}).items("prompt", int)))
            for item in items
        ]

    # Running it

    def fit(self, prompt: EncodedPrompt, job: Generation) -> EncodedPrompt:
        if len(prompt.ids) >= self.context:
            raise self.overflow.about(context=self.context, length=len(prompt.ids))
        job.max_tokens = min(job.max_tokens, self.context - len(prompt.ids))
        return prompt

    def run(
        self, engine: FakeEngine, job: Generation, prompts: list[EncodedPrompt]
    ) -> list[Completion]:
        asked = max(job.top or 0, job.prompt_top or 0)
        if "cap-5-refused" in engine.faults and asked > 5:
            raise self.over_cap("logprobs" if job.top else "prompt_logprobs", asked, 5)
        results = [result for p in prompts for result in engine.run(self.fit(p, job), job)]
        for index, result in enumerate(results):
            result.index = index
        return spoil_batch(results, engine.faults)

    def answer(
        self, body: Fields, engine: FakeEngine, job: Generation, prompts: list[EncodedPrompt]
    ) -> Json | HttpResponse:
        results = self.run(engine, job, prompts)
        if job.stream or engine.faults & STREAM_FAULTS:
            events = [_as_sent(event, engine) for event in self.events(body, engine, job, results)]
            return event_stream(events, engine.faults)
        return {
            **self.head(engine, "chat.completion" if job.is_chat else "text_completion"),
            "choices": [self.choice(body, engine, job, result) for result in results],
            "usage": self.usage(job, results),
            **self.extras(body, job, results[0]),
        }

    # Writing the reply

    def head(self, engine: FakeEngine, kind: str) -> Json:
        identifier = "cmpl-fake" if kind == "text_completion" else "chatcmpl-fake"
        head = {"id": identifier, "object": kind, "created": CREATED, "model": engine.model.name}
        return head | {"system_fingerprint": self.fingerprint} if self.fingerprint else head

    def extras(self, body: Fields, job: Generation, result: Completion) -> Json:
        """More keys at the reply's root."""
        return {}

    def usage(self, job: Generation, results: list[Completion]) -> Json:
        prompts = results[:: job.samples]
        read = sum(result.prompt_tokens for result in prompts)
        written = sum(result.completion_tokens for result in results)
        usage: Json = {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        }
        if self.reports_cache:
            cached = sum(result.cached_tokens for result in prompts)
            usage["prompt_tokens_details"] = {"cached_tokens": cached}
        return usage

    def choice(self, body: Fields, engine: FakeEngine, job: Generation, result: Completion) -> Json:
        rows = result.reply
        if job.is_chat:
            said: Json = {"message": self.message(engine, job, result)}
            if not (self.reasoning_has_rows or "inline-reasoning" in engine.faults):
                rows = [row for row in rows if row.channel == "content"]
        else:
            is_echo = job.echo and (job.top is None or result.prompt_rows is not None)
            echoed = engine.text_of(*result.prompt_ids) if is_echo else ""
            said = {"text": echoed + "".join(row.released for row in rows)}
            rows = [*(result.prompt_rows or []), *rows] if job.echo else rows
        logprobs = None if job.top is None else self.logprobs(body, engine, job, rows)
        finish = result.finish_reason
        return {"index": result.index, **said, "logprobs": logprobs, "finish_reason": finish}

    def message(self, engine: FakeEngine, job: Generation, result: Completion) -> Json:
        def text(*channels: str) -> str:
            return "".join(row.released for row in result.reply if row.channel in channels)

        if self.reasoning_field is None or "inline-reasoning" in engine.faults:
            content = text("content", "reasoning", "marker")
            return {"role": "assistant", "content": job.repeated_text + content}
        message = {"role": "assistant", "content": job.repeated_text + text("content")}
        if reasoning := text("reasoning"):
            message[self.reasoning_field] = reasoning
        return message

    def logprobs(
        self, body: Fields, engine: FakeEngine, job: Generation, rows: list[ScoredToken]
    ) -> Json | None:
        if job.is_chat:
            return {"content": [self.chat_row(job, row) for row in rows]}
        return shapes.legacy_arrays(rows)

    def chat_row(self, job: Generation, row: ScoredToken) -> Json:
        top = [shapes.chat_entry(entry) for entry in row.top]
        return {**shapes.chat_entry(row.token), "top_logprobs": top}

    def events(
        self, body: Fields, engine: FakeEngine, job: Generation, results: list[Completion]
    ) -> Iterator[Json]:
        head = self.head(engine, "chat.completion.chunk" if job.is_chat else "text_completion")
        is_unasked = bool(engine.faults & STREAM_FAULTS)
        if job.is_chat:
            delta = {"role": "assistant", "content": None if is_unasked else ""}
            opening = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": None}
            yield {**head, "choices": [opening]}
        if "stream-error" in engine.faults:
            yield self.envelope(RejectionError("The worker failed during generation", 500))
            return
        size = _UNASKED_BATCH if is_unasked else self.tokens_a_chunk
        for result in results:
            for place, part in enumerate(in_batches(result, size)):
                part_job = replace(job, repeated_text="", echo=False) if place else job
                choice = self.choice(body, engine, part_job, part)
                if job.is_chat:
                    nulls = {"reasoning_content": None, "tool_calls": None} if is_unasked else {}
                    choice["delta"] = nulls | choice.pop("message")
                extras = self.extras(body, job, result) if part.finish_reason else {}
                yield {**head, "choices": [choice], **extras}
        if is_unasked or body.child("stream_options").flag("include_usage"):
            yield {**head, "choices": [], "usage": self.usage(job, results)}


def _as_sent(reply: Any, engine: FakeEngine) -> Any:
    if isinstance(reply, list):
        return [_as_sent(item, engine) for item in reply]
    return omit_rows(reply, engine.faults) | engine.origin


def _read_logit_bias(body: Fields) -> dict[int, float]:
    biases = body.child("logit_bias")
    if not all(key.isdecimal() for key in biases.raw):
        raise RejectionError("logit_bias must be keyed by token ids", param="logit_bias")
    return {int(key): biases.get_or(key, 0.0) for key in biases.raw}


def _with_picture_faults(messages: list[Message], faults: Collection[str]) -> list[Message]:
    count = sum(not isinstance(part, str) for message in messages for part in message.parts)
    if count > 3 and "cap-3-images-refused" in faults:
        raise RejectionError("At most 3 image(s) may be provided in one prompt.")
    dropped = count if "drops-images" in faults else count - 1 if "last-image-only" in faults else 0
    changed = []
    for message in messages:
        parts = []
        for part in message.parts:
            if isinstance(part, str) or (dropped := dropped - 1) < 0:
                parts.append(part)
        if "images-first" in faults:
            parts.sort(key=lambda part: isinstance(part, str))
        changed.append(Message(message.role, tuple(parts)))
    return changed
