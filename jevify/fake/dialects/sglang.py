"""SGLang: values scaled by temperature, echo without offsets, and named ids on /generate."""

from dataclasses import replace
from functools import partial

from jevify.fake.dialects import decisions
from jevify.fake.dialects.base import Dialect, FinalTurn, Route
from jevify.fake.dialects.token_routes import tokenize
from jevify.fake.distortions import each_entry
from jevify.fake.engine import FakeEngine
from jevify.fake.exchange import HttpResponse, Json, RejectionError, json_response
from jevify.fake.faults import spoil_batch
from jevify.fake.fields import Fields
from jevify.fake.job import Completion, Generation, ListedToken, ScoredToken
from jevify.fake.model import EncodedPrompt

_ADAPTER = "lora"
_KEPT_FREE = 6  # tokens of the context
_TOKENIZER_LIMIT = 131_072
_PER_ITEM = ("return_logprob", "top_logprobs_num", "logprob_start_len", "sampling_params")


class Sglang(Dialect):
    """SGLang, with its own /generate."""

    owner = "sglang"
    checks_model = False
    chat_cap = None
    completions_cap = None
    refuses_lone_top = False
    ignored_fields = frozenset()
    not_found = json_response({"detail": "Not Found"}, 404)

    def routes(self) -> dict[str, Route]:
        return super().routes() | {
            "GET /health": lambda body, engine: HttpResponse(200, []),
            "GET /model_info": self.model_info,
            "GET /server_info": self.server_info,
            "POST /tokenize": self.tokenize,
            "POST /v1/tokenize": self.tokenize,
            "POST /generate": self.generate,
            "POST /v1/decisions": partial(decisions.decisions_by_id, self),
        }

    def accept(self, body: Fields, engine: FakeEngine, is_chat: bool) -> Fields:
        """`base:adapter` picks a LoRA here, and /generate knows nothing of it."""
        _, _, adapter = body.get_or("model", "").removeprefix(engine.model.name).partition(":")
        if adapter not in ("", _ADAPTER):
            raise RejectionError(f"Got LoRA adapter that has never been loaded: {adapter}")
        if adapter:
            engine.use_other_weights()
        return super().accept(body, engine, is_chat)

    def envelope(self, error: RejectionError) -> Json:
        kind = "BadRequestError" if error.status < 500 else "InternalServerError"
        fields = {"message": error.message, "type": kind, "param": error.param}
        return {"object": "error", **fields, "code": error.status}

    def model_card(self, engine: FakeEngine) -> Json:
        return super().model_card(engine) | {"max_model_len": self.context}

    def model_info(self, body: Fields, engine: FakeEngine) -> Json:
        return {"model_path": engine.model.name, "has_image_understanding": engine.model.vision}

    def server_info(self, body: Fields, engine: FakeEngine) -> Json:
        return {"max_req_input_len": self.context - _KEPT_FREE}

    def fit(self, prompt: EncodedPrompt, job: Generation) -> EncodedPrompt:
        if (length := len(prompt.ids)) >= (limit := self.context - _KEPT_FREE):
            raise RejectionError(
                f"Input length ({length} tokens) exceeds the maximum allowed length ({limit} "
                "tokens). Use a shorter input or enable --allow-auto-truncate."
            )
        return super().fit(prompt, job)

    def tokenize(self, body: Fields, engine: FakeEngine) -> Json:
        if isinstance(body.raw.get("prompt"), list):
            ids = [engine.model.encode(text).ids for text in body.items("prompt", str)]
            reply: Json = {"tokens": ids, "count": list(map(len, ids))}
        else:
            reply = tokenize(self, body, engine)
            del reply["token_strs"]
        return reply | {"max_model_len": _TOKENIZER_LIMIT}

    def read_job(self, body: Fields, is_chat: bool) -> Generation:
        job = super().read_job(body, is_chat)
        job.values = "scaled"
        if body.get("top_k", int) == 0:
            raise RejectionError("top_k must be -1 (disable) or at least 1, got 0.")
        if not is_chat and body.flag("echo"):
            job.echo, job.prompt_top = True, job.top or None
        return job

    def final_turn(self, body: Fields) -> FinalTurn:
        if not isinstance(body.raw["messages"][-1].get("content"), str):
            return "closed"
        return "continued" if body.flag("continue_final_message") else "as-user"

    def logprobs(
        self, body: Fields, engine: FakeEngine, job: Generation, rows: list[ScoredToken]
    ) -> Json | None:
        rows = rows if job.is_chat else [each_entry(row, _in_latin_1) for row in rows]
        logprobs = super().logprobs(body, engine, job, rows)
        if logprobs and not job.is_chat:
            logprobs["text_offset"] = [-1] * len(rows)
        return logprobs

    def generate(self, body: Fields, engine: FakeEngine) -> Json | list[Json]:
        source = body.raw.get("text") or body.raw.get("input_ids")
        prompts = self.read_prompts(Fields({"prompt": source}), engine)
        replies = []
        for index, prompt in enumerate(prompts):
            job = self._read_native_job(_item_fields(body, index), engine)
            result = self.run(engine, job, [prompt])[0]
            replies.append(_native_reply(job, result, body.flag("return_text_in_logprobs")))
        is_batch = isinstance(source, list) and not isinstance(source[0], int)
        return spoil_batch(replies, engine.faults) if is_batch else replies[0]

    def _read_native_job(self, body: Fields, engine: FakeEngine) -> Generation:
        settings = body.child("sampling_params")
        job = self.read_job(settings, is_chat=False)
        limit = settings.count("max_new_tokens")
        job.max_tokens = 128 if limit is None else limit
        job.min_tokens = settings.count("min_new_tokens") or 0
        if body.flag("return_logprob"):
            job.top = body.count("top_logprobs_num") or 0
            job.named_ids = body.items("token_ids_logprob", int)
            start = body.get_or("logprob_start_len", -1)
            if start >= 0 and "no-prompt-rows" not in engine.faults:
                job.prompt_top, job.prompt_start = job.top, start
        return job


def _in_latin_1(entry: ListedToken) -> ListedToken:
    """The legacy arrays have no bytes, so a part of a character is spelt by its own."""
    is_part = (
        entry.piece
        and entry.piece.decode(errors="replace") == entry.text
        and "\ufffd" in entry.text
    )
    return replace(entry, text=(entry.piece or b"").decode("latin-1")) if is_part else entry


def _item_fields(body: Fields, index: int) -> Fields:
    """The settings of one prompt in a batch, where they are given as lists."""
    fields = dict(body.raw)
    for name, value in body.raw.items():
        if not (isinstance(value, list) and value):
            continue
        if name in _PER_ITEM or (name == "token_ids_logprob" and isinstance(value[0], list)):
            if index >= len(value):
                raise RejectionError(f"{name} must have one item for each prompt", param=name)
            fields[name] = value[index]
    return Fields(fields)


def _native_reply(job: Generation, result: Completion, with_text: bool) -> Json:
    def triple(entry: ListedToken) -> list[object]:
        return [entry.logprob, entry.id, entry.text if with_text else None]

    meta: Json = {
        "id": "fake",
        "finish_reason": {"type": result.finish_reason},
        "prompt_tokens": result.prompt_tokens,
        "completion_tokens": result.completion_tokens,
        "cached_tokens": result.cached_tokens,
    }
    for side, rows in (("input", result.prompt_rows or []), ("output", result.reply)):
        if job.top is not None:
            meta[f"{side}_token_logprobs"] = [triple(row.token) for row in rows]
        if job.top:
            meta[f"{side}_top_logprobs"] = [list(map(triple, row.top)) or None for row in rows]
        if job.named_ids:
            named = [list(map(triple, row.named)) or None for row in rows]
            meta[f"{side}_token_ids_logprobs"] = named
    return {
        "text": "".join(row.released for row in result.reply),
        "output_ids": [row.token.id for row in result.reply],
        "meta_info": meta,
    }
