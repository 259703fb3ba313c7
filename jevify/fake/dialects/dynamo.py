"""NVIDIA Dynamo's frontend: it refuses unknown fields, and has prompt rows only under `nvext`."""

from http import HTTPStatus

from jevify.fake import shapes
from jevify.fake.dialects.base import Dialect, FinalTurn
from jevify.fake.dialects.openai import CHAT_FIELDS, COMPLETIONS_FIELDS
from jevify.fake.distortions import BATCH_TOKENS, lose_the_last_batch
from jevify.fake.engine import FakeEngine
from jevify.fake.exchange import Json, RejectionError
from jevify.fake.fields import Fields
from jevify.fake.job import Completion, Generation, ScoredToken
from jevify.fake.model import EncodedPrompt

_EXTENSIONS = {
    *("nvext", "ignore_eos", "min_tokens", "top_k", "min_p", "repetition_penalty", "cache_salt"),
    *("stop_token_ids", "detokenize", "allowed_token_ids", "bad_words_token_ids"),
    *("logprob_token_ids", "prompt_logprobs", "skip_special_tokens"),
}
_TEMPLATE_FIELDS = {
    *("chat_template_kwargs", "chat_template_args", "thinking"),
    *("continue_final_message", "add_generation_prompt"),
}
_UNREADABLE = "Failed to deserialize the JSON body into the target type"


class Dynamo(Dialect):
    """With a vLLM worker."""

    owner = "nvidia"
    completions_cap = 5
    prompt_cap = 20
    ignored_fields = frozenset[str]()
    reasoning_field = None
    tokens_a_chunk = 20
    unknown_model = RejectionError("Model not found", 404)

    def envelope(self, error: RejectionError) -> Json:
        kind = HTTPStatus(error.status).phrase if error.status < 500 else "Error"
        return {"message": error.message, "type": kind, "code": error.status}

    def over_cap(self, name: str, count: int, cap: int) -> RejectionError:
        if count > 255:
            return RejectionError(f"{_UNREADABLE}: invalid value: integer `{count}`, expected u8")
        return RejectionError(
            f"Validation: {name.capitalize()} must be between 0 and {cap}, got {count}"
        )

    def check_fields(self, body: Fields, is_chat: bool) -> None:
        if not is_chat and not body.has("prompt"):
            raise RejectionError(f"{_UNREADABLE}: missing field `prompt`")
        known = CHAT_FIELDS | _TEMPLATE_FIELDS if is_chat else COMPLETIONS_FIELDS
        if unknown := sorted(body.raw.keys() - known - _EXTENSIONS):
            names = ", ".join(f"`{name}`" for name in unknown)
            raise RejectionError(f"Validation: Unsupported parameter(s): {names}")

    def read_job(self, body: Fields, is_chat: bool) -> Generation:
        job = super().read_job(body, is_chat)
        job.ignore_eos = job.ignore_eos or body.child("nvext").flag("ignore_eos")
        job.allowed_ids = body.items("allowed_token_ids", int)
        job.named_ids = body.items("logprob_token_ids", int)
        return job

    def final_turn(self, body: Fields) -> FinalTurn:
        stays_open = not body.get_or("add_generation_prompt", True)
        return "continued" if body.flag("continue_final_message") and stays_open else "closed"

    def read_thinking(self, body: Fields) -> bool:
        name = "chat_template_args" if body.has("chat_template_args") else "chat_template_kwargs"
        return body.child(name).get_or("enable_thinking", True)

    def message(self, engine: FakeEngine, job: Generation, result: Completion) -> Json:
        message = super().message(engine, job, result)
        return message | {"content": message["content"] or None, "reasoning_content": None}

    def logprobs(
        self, body: Fields, engine: FakeEngine, job: Generation, rows: list[ScoredToken]
    ) -> Json | None:
        if not rows:
            return None
        if job.is_chat and not (job.top or job.named_ids):
            return {"content": None}
        return super().logprobs(body, engine, job, rows)

    def chat_row(self, job: Generation, row: ScoredToken) -> Json:
        listed = list(row.named or row.top)
        if listed and all(entry.id != row.token.id for entry in listed):
            listed.append(row.token)
        return super().chat_row(job, ScoredToken(row.token, tuple(listed)))

    def extras(self, body: Fields, job: Generation, result: Completion) -> Json:
        rows = shapes.prompt_rows(result.prompt_rows)
        if rows is None or "prompt_logprobs" not in body.child("nvext").items("extra_fields", str):
            return {}
        # Rows pass through a hash map, so the prompt's own token need not come first.
        unordered = [row and dict(sorted(row.items())) for row in rows]
        return {"nvext": {"prompt_logprobs": unordered}}


class DynamoLostBatch(Dynamo):
    """0.5.1's SGLang worker: no logprobs, and the tokens that end a reply are lost."""

    ignored_fields = frozenset(
        {
            "logprob_token_ids",
            "allowed_token_ids",
            "prompt_logprobs",
            "logprobs",
            "top_logprobs",
            "n",
        }
    )
    tokens_a_chunk = BATCH_TOKENS

    def run(
        self, engine: FakeEngine, job: Generation, prompts: list[EncodedPrompt]
    ) -> list[Completion]:
        results = super().run(engine, job, prompts)
        for result in results if "lost-batch" not in engine.faults else ():
            lose_the_last_batch(result)
        return results
