"""Together: `logprobs` is a count on chat too, and an echoed prompt's rows stand at the root."""

from jevify.fake import shapes
from jevify.fake.dialects.base import Dialect
from jevify.fake.engine import FakeEngine
from jevify.fake.exchange import Json
from jevify.fake.fields import Fields
from jevify.fake.job import Completion, Generation, ScoredToken


class Together(Dialect):
    """Together's hosted API."""

    owner = "together"
    reasoning_field = "reasoning"
    reports_cache = False

    def read_job(self, body: Fields, is_chat: bool) -> Generation:
        job = super().read_job(body, is_chat)
        job.prompt_top = 0 if body.flag("echo") and job.top else None
        return job

    def read_chat_top(self, body: Fields) -> int | None:
        return 1 if body.raw.get("logprobs") is True else body.count("logprobs") or None

    def choice(self, body: Fields, engine: FakeEngine, job: Generation, result: Completion) -> Json:
        choice = super().choice(body, engine, job, result)
        return choice | {"finish_reason": "eos"} if result.finish_reason == "stop" else choice

    def logprobs(
        self, body: Fields, engine: FakeEngine, job: Generation, rows: list[ScoredToken]
    ) -> Json | None:
        return _arrays(rows, "top_logprobs")

    def extras(self, body: Fields, job: Generation, result: Completion) -> Json:
        if not (rows := result.prompt_rows):
            return {"prompt": []}
        text = "".join(row.token.text for row in rows)
        return {"prompt": [{"text": text, "logprobs": _arrays(rows)}]}


def _arrays(rows: list[ScoredToken], *more: str) -> Json:
    arrays = shapes.legacy_arrays(rows)
    shown = {name: arrays[name] for name in ("tokens", "token_logprobs", *more)}
    return shown | {"token_ids": [row.token.id for row in rows]}
