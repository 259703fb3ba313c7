"""Fireworks: five alternatives, and `echo` on both routes."""

from dataclasses import replace

from jevify.fake.dialects.base import Dialect
from jevify.fake.engine import FakeEngine
from jevify.fake.exchange import Json
from jevify.fake.fields import Fields
from jevify.fake.job import Completion, Generation


class Fireworks(Dialect):
    """Fireworks' hosted API."""

    owner = "fireworks"
    chat_cap = 5
    completions_cap = 5
    thinking_switches = ("reasoning_effort",)

    def read_job(self, body: Fields, is_chat: bool) -> Generation:
        job = super().read_job(body, is_chat)
        if body.flag("echo"):
            job.echo, job.prompt_top = True, job.top
        return job

    def choice(self, body: Fields, engine: FakeEngine, job: Generation, result: Completion) -> Json:
        if not (job.is_chat and job.echo and result.prompt_rows):
            return super().choice(body, engine, job, result)
        job = replace(job, repeated_text=engine.text_of(*result.prompt_ids))
        rows = self.logprobs(body, engine, job, [*result.prompt_rows, *result.reply])
        return super().choice(body, engine, job, result) | {"logprobs": rows}
