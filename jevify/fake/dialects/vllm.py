"""vLLM: prompt rows on both routes, echo, named token ids, and prefill behind two flags."""

from dataclasses import replace

from jevify.fake import shapes
from jevify.fake.dialects.base import Dialect, FinalTurn, Route
from jevify.fake.dialects.token_routes import detokenize, tokenize
from jevify.fake.distortions import each_entry
from jevify.fake.engine import FakeEngine
from jevify.fake.exchange import HttpResponse, Json, RejectionError, json_response
from jevify.fake.fields import Fields
from jevify.fake.job import Completion, Generation, ListedToken, ScoredToken
from jevify.fake.model import Conversation
from jevify.fake.shapes import event_stream

_VERSION = "0.32.0"
_MOST_NAMED_IDS = 128
_ERROR_TYPES = {400: "BadRequestError", 401: "AuthenticationError", 404: "NotFoundError"}


class Vllm(Dialect):
    """vLLM's OpenAI-style server."""

    owner = "vllm"
    prompt_cap = 20
    ignored_fields = frozenset()
    reasoning_field = "reasoning"
    fingerprint = f"vllm-{_VERSION}-fake"
    unknown_model = RejectionError(
        "The model `{name}` does not exist. Valid aliases: {served}.", 404, "model"
    )
    overflow = RejectionError(
        "This model's maximum context length is {context} tokens. However, your prompt contains "
        "at least {length} input tokens. Please reduce the length of the input prompt. "
        "(parameter=input_tokens, value={length})",
        param="input_tokens",
    )
    no_prompt = RejectionError(
        "Either prompt or prompt_embeds must be provided and non-empty. (parameter=prompt)",
        param="prompt",
    )
    not_found = json_response({"detail": "Not Found"}, 404)

    def routes(self) -> dict[str, Route]:
        return super().routes() | {
            "GET /health": lambda body, engine: HttpResponse(200, []),
            "GET /version": lambda body, engine: {"version": _VERSION},
            "POST /tokenize": lambda body, engine: tokenize(self, body, engine),
            "POST /detokenize": detokenize,
        }

    def envelope(self, error: RejectionError) -> Json:
        kind = _ERROR_TYPES.get(error.status, "InternalServerError")
        fields = {"message": error.message, "type": kind, "param": error.param}
        return {"error": {**fields, "code": error.status}}

    def over_cap(self, name: str, count: int, cap: int) -> RejectionError:
        kind, param = ("prompt", name) if name == "prompt_logprobs" else ("sample", "logprobs")
        return RejectionError(
            f"Requested {kind} logprobs of {count}, which is greater than max allowed: {cap} "
            f"(parameter={param}, value={count})",
            param=param,
        )

    def model_card(self, engine: FakeEngine) -> Json:
        more = {"root": engine.model.name, "parent": None, "max_model_len": self.context}
        return super().model_card(engine) | more

    def serves(self, name: str, served: str) -> bool:
        return name in ("", served)

    def chat(self, body: Fields, engine: FakeEngine) -> Json | HttpResponse:
        try:
            return super().chat(body, engine)
        except RejectionError as error:
            # The cap is checked in the engine, when a stream's 200 has already gone out.
            if error.param == "logprobs" and body.flag("stream"):
                return event_stream([self.envelope(error)])
            raise

    def read_job(self, body: Fields, is_chat: bool) -> Generation:
        job = super().read_job(body, is_chat)
        job.allowed_ids = body.items("allowed_token_ids", int)
        job.named_ids = self._read_named_ids(body, job)
        if job.prompt_top and job.stream:
            raise RejectionError(
                "`prompt_logprobs` are not available when `stream=True`. "
                "(parameter=prompt_logprobs)",
                param="prompt_logprobs",
            )
        if job.min_tokens > job.max_tokens:
            raise RejectionError("min_tokens must be less than or equal to max_tokens")
        if body.flag("echo"):
            job.echo = not is_chat
            job.prompt_top = job.top if job.prompt_top is None else job.prompt_top
        return job

    def _read_named_ids(self, body: Fields, job: Generation) -> tuple[int, ...]:
        name = "logprob_token_ids"
        ids = body.items(name, int)
        if len(ids) > _MOST_NAMED_IDS:
            raise RejectionError(
                f"Requested {name} of length {len(ids)}, which is greater than max allowed: "
                f"{_MOST_NAMED_IDS} (parameter={name}, value={len(ids)})",
                param=name,
            )
        if ids and (job.top is None or job.max_tokens == 0):
            raise RejectionError(f"{name} needs logprobs and a generated token", param=name)
        return ids

    def read_max_tokens(self, body: Fields, is_chat: bool) -> int:
        if not is_chat and body.flag("echo") and self.asked_tokens(body) == 0:
            return 0
        return super().read_max_tokens(body, is_chat)

    def final_turn(self, body: Fields) -> FinalTurn:
        if not body.flag("continue_final_message"):
            return "closed"
        if self.adds_generation_prompt(body):
            raise RejectionError(
                "continue_final_message and add_generation_prompt are not compatible."
            )
        return "continued"

    def adds_generation_prompt(self, body: Fields) -> bool:
        return body.get_or("add_generation_prompt", True)

    def repeated_text(self, body: Fields, chat: Conversation) -> str:
        return chat.messages[-1].text if body.flag("echo") and chat.continue_final else ""

    def choice(self, body: Fields, engine: FakeEngine, job: Generation, result: Completion) -> Json:
        choice = super().choice(body, engine, job, result)
        ids = [row.token.id for row in result.reply] if body.flag("return_token_ids") else None
        choice |= {"stop_reason": None, "token_ids": ids}
        return choice if job.is_chat else choice | self._prompt_fields(body, result)

    def message(self, engine: FakeEngine, job: Generation, result: Completion) -> Json:
        return {"refusal": None, "reasoning": None} | super().message(engine, job, result)

    def extras(self, body: Fields, job: Generation, result: Completion) -> Json:
        return self._prompt_fields(body, result) if job.is_chat else {}

    def _prompt_fields(self, body: Fields, result: Completion) -> Json:
        return {
            "prompt_logprobs": shapes.prompt_rows(result.prompt_rows),
            "prompt_token_ids": result.prompt_ids if body.flag("return_token_ids") else None,
        }

    def logprobs(
        self, body: Fields, engine: FakeEngine, job: Generation, rows: list[ScoredToken]
    ) -> Json | None:
        if body.flag("return_tokens_as_token_ids"):
            rows = [each_entry(row, _as_token_id) for row in rows]
        return super().logprobs(body, engine, job, rows)

    def chat_row(self, job: Generation, row: ScoredToken) -> Json:
        listed = shapes.own_token_first(row, row.named or row.top)
        top = listed if row.named else listed[: len(row.top)]
        return super().chat_row(job, replace(row, top=tuple(top)))


def _as_token_id(entry: ListedToken) -> ListedToken:
    text = f"token_id:{entry.id}"
    return replace(entry, text=text, piece=text.encode())
