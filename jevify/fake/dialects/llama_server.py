"""llama.cpp's server: chat-shaped rows with ids on every route, no prompt rows, a cache a slot."""

import math
import re

from jevify.fake import shapes
from jevify.fake.dialects.base import Dialect, FinalTurn, Route
from jevify.fake.distortions import FLOAT32_FLOOR, FLOOR
from jevify.fake.engine import FakeEngine
from jevify.fake.exchange import Json, RejectionError
from jevify.fake.fields import Fields
from jevify.fake.job import Completion, Generation, ListedToken, ScoredToken
from jevify.fake.model import Conversation, Message

_BUILD = "b1-fake"
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    501: "not_supported_error",
    503: "unavailable_error",
}


class LlamaServer(Dialect):
    """llama.cpp's server."""

    owner = "llamacpp"
    slots = 4
    caches_by_slot = True
    checks_model = False
    chat_cap = None
    completions_cap = None
    default_temperature = 0.8
    ignored_fields = frozenset({"min_tokens"})
    fingerprint = _BUILD
    overflow = RejectionError(
        "request ({length} tokens) exceeds the available context size ({context} tokens), "
        "try increasing it",
        code="exceed_context_size_error",
    )
    no_vision = RejectionError(
        "image input is not supported - hint: if this is unexpected, "
        "you may need to provide the mmproj",
        500,
    )
    no_prompt = RejectionError("[json.exception.out_of_range.403] key 'prompt' not found")
    not_found = RejectionError("File Not Found", 404)

    def routes(self) -> dict[str, Route]:
        return super().routes() | {
            "GET /health": lambda body, engine: {"status": "ok"},
            "GET /props": self.props,
            "POST /apply-template": self.apply_template,
            "POST /completion": self.native_completion,
            "POST /tokenize": self.tokenize,
            "POST /detokenize": self.detokenize,
        }

    def envelope(self, error: RejectionError) -> Json:
        kind = _ERROR_TYPES.get(error.status, "server_error")
        if error.code == "exceed_context_size_error":
            kind = error.code
        return {"error": {"code": error.status, "message": error.message, "type": kind}}

    def model_card(self, engine: FakeEngine) -> Json:
        meta = {"n_vocab": engine.model.vocabulary_size, "n_ctx": self.context}
        return super().model_card(engine) | {"aliases": [engine.model.name], "meta": meta}

    def props(self, body: Fields, engine: FakeEngine) -> Json:
        return {
            "default_generation_settings": {"n_ctx": self.context},
            "bos_token": engine.text_of(engine.model.start_id),
            "total_slots": self.slots,
            "model_alias": engine.model.name,
            "modalities": {"vision": engine.model.vision, "audio": False},
            "build_info": _BUILD,
        }

    def apply_template(self, body: Fields, engine: FakeEngine) -> Json:
        return {"prompt": engine.render(self.read_chat(body, engine))}

    def tokenize(self, body: Fields, engine: FakeEngine) -> Json:
        content = body.raw.get("content", "")
        ids: list[int] = []
        # Each text of a list is tokenized alone, and an id in it stays.
        for part in content if isinstance(content, list) else [content]:
            if not isinstance(part, str | int):
                raise RejectionError("content must be text, or a list of texts and ids")
            ids += (
                engine.model.encode(part).ids
                if isinstance(part, str)
                else engine.checked_ids((part,))
            )
        if body.flag("with_pieces"):
            return {
                "tokens": [{"id": id_, "piece": _piece(engine.model.piece(id_))} for id_ in ids]
            }
        return {"tokens": ids}

    def detokenize(self, body: Fields, engine: FakeEngine) -> Json:
        return {"content": engine.text_of(*engine.checked_ids(body.items("tokens", int)))}

    def native_completion(self, body: Fields, engine: FakeEngine) -> Json | list[Json]:
        job = self.read_job(body, is_chat=False)
        replies = []
        for result in self.run(engine, job, self.read_prompts(body, engine)):
            reply = {
                "index": result.index,
                "content": "".join(row.released for row in result.reply),
                "prompt": engine.text_of(*result.prompt_ids),
                "tokens": [],
                "stop": True,
                "model": engine.model.name,
                "tokens_predicted": result.completion_tokens,
                "tokens_evaluated": result.prompt_tokens,
                "stop_type": "limit" if result.finish_reason == "length" else "eos",
                **self.extras(body, job, result),
            }
            if job.top and (rows := self.logprobs(body, engine, job, result.reply)):
                reply["completion_probabilities"] = rows["content"]
            replies.append(reply)
        return replies if len(replies) > 1 else replies[0]

    def read_job(self, body: Fields, is_chat: bool) -> Generation:
        job = super().read_job(body, is_chat)
        if re.fullmatch(r"root ::=( <\[\d+\]>)+", grammar := body.get_or("grammar", "")):
            job.forced_ids = tuple(map(int, re.findall(r"\d+", grammar)))
        job.top_k = body.get_or("top_k", 40)
        job.top_p, job.min_p = body.get_or("top_p", 0.95), body.get_or("min_p", 0.05)
        job.penalty, job.penalty_window = body.get_or("repeat_penalty", 1.0), 64
        job.filters_first = True
        if job.samples > self.slots:
            raise RejectionError(
                "n_cmpl cannot be greater than the number of slots, please increase -np"
            )
        if body.flag("post_sampling_probs"):
            job.values = "sampled"
        return job

    def read_max_tokens(self, body: Fields, is_chat: bool) -> int:
        limit = body.get("n_predict", int) if body.has("n_predict") else self.asked_tokens(body)
        return self.unlimited_tokens if limit is None or limit < 0 else max(limit, 1)

    def read_chat_top(self, body: Fields) -> int | None:
        if type(body.raw.get("logprobs")) is int:
            return None
        if body.flag("logprobs") and not body.has("top_logprobs"):
            return 20
        return super().read_chat_top(body) or None

    def read_completions_top(self, body: Fields) -> int | None:
        return body.count("n_probs") or body.count("logprobs") or None

    def read_messages(self, body: Fields, engine: FakeEngine) -> list[Message]:
        messages = super().read_messages(body, engine)
        if [message.role for message in messages[-2:]] == ["assistant", "assistant"]:
            raise RejectionError("Cannot have 2 or more assistant messages at the end of the list.")
        return messages

    def final_turn(self, body: Fields) -> FinalTurn:
        if body.flag("continue_final_message") and body.get_or("add_generation_prompt", True):
            raise RejectionError(
                "Cannot set both add_generation_prompt and continue_final_message to true."
            )
        return "continued"

    def repeated_text(self, body: Fields, chat: Conversation) -> str:
        return chat.messages[-1].text if chat.continue_final else ""

    def usage(self, job: Generation, results: list[Completion]) -> Json:
        return super().usage(job, results[:1])

    def extras(self, body: Fields, job: Generation, result: Completion) -> Json:
        timings = {
            "cache_n": result.cached_tokens,
            "prompt_n": result.prompt_tokens - result.cached_tokens,
            "predicted_n": result.completion_tokens,
        }
        return {"timings": timings}

    def choice(self, body: Fields, engine: FakeEngine, job: Generation, result: Completion) -> Json:
        choice = super().choice(body, engine, job, result)
        if job.is_chat and choice["logprobs"] is None:
            del choice["logprobs"]
        return choice

    def logprobs(
        self, body: Fields, engine: FakeEngine, job: Generation, rows: list[ScoredToken]
    ) -> Json | None:
        def entry_json(entry: ListedToken) -> Json:
            shown = {"id": entry.id, **shapes.chat_entry(entry)}
            if entry.id in engine.model.end_ids:
                shown |= {"token": "", "bytes": []}
            if job.values == "sampled":
                shown["prob"] = math.exp(shown.pop("logprob") or 0.0)
            elif entry.logprob == FLOOR and not engine.faults & {"floor-9999", "all-floors"}:
                shown["logprob"] = FLOAT32_FLOOR
            return shown

        def row_json(row: ScoredToken) -> Json:
            top = [entry_json(entry) for entry in row.top]
            if job.values == "sampled":
                return entry_json(row.token) | {"top_probs": [e for e in top if e["prob"] > 0]}
            return entry_json(row.token) | {"top_logprobs": top}

        # A token that ends in the middle of a character gets no row.
        whole = [row for row in rows if row.released or "\ufffd" not in row.token.text]
        return {"content": [row_json(row) for row in whole]} if whole else None


def _piece(data: bytes) -> str | list[int]:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return list(data)
