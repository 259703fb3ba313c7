"""LM Studio: logprobs on the Responses API, and a 200 without them on the other routes."""

from jevify.fake.dialects.base import Dialect, Route
from jevify.fake.engine import FakeEngine
from jevify.fake.exchange import Json
from jevify.fake.fields import Fields

_ROWS = "message.output_text.logprobs"


class LmStudio(Dialect):
    """LM Studio's local server."""

    owner = "organization_owner"
    thinking_switches = ("reasoning.effort",)
    reasoning_field = "reasoning"
    ignored_fields = Dialect.ignored_fields | {"logprobs", "top_logprobs", "n"}

    def routes(self) -> dict[str, Route]:
        return super().routes() | {"POST /v1/responses": self.responses}

    def responses(self, body: Fields, engine: FakeEngine) -> Json:
        as_chat = {
            "messages": [_as_message(Fields(turn)) for turn in body.items("input", dict)],
            "max_tokens": body.raw.get("max_output_tokens"),
        }
        asked = self.accept(Fields(body.raw | as_chat), engine, is_chat=True)
        job = self.read_job(asked, is_chat=True)
        if _ROWS in body.items("include", str):
            job.top = body.count("top_logprobs") or 0
            if job.top > (cap := self.chat_cap or 0):
                raise self.over_cap("top_logprobs", job.top, cap)
        (result,) = self.run(engine, job, [engine.encode_chat(self.read_chat(asked, engine))])
        message = self.message(engine, job, result)
        said = [row for row in result.reply if row.channel == "content" and job.top is not None]
        rows = [self.chat_row(job, row) for row in said]
        text = {"type": "output_text", "text": message["content"], "logprobs": rows}
        output = [{"type": "message", "role": "assistant", "content": [text]}]
        if reasoning := message.get("reasoning"):
            thought = {"type": "reasoning_text", "text": reasoning}
            output.insert(0, {"type": "reasoning", "content": [thought]})
        usage = {
            "input_tokens": result.prompt_tokens,
            "output_tokens": result.completion_tokens,
            "input_tokens_details": {"cached_tokens": result.cached_tokens},
            "output_tokens_details": {
                "reasoning_tokens": sum(r.channel != "content" for r in result.reply)
            },
        }
        status = {"stop": "completed", "length": "incomplete"}.get(
            result.finish_reason or "", "failed"
        )
        return self.head(engine, "response") | {"status": status, "output": output, "usage": usage}


def _as_message(turn: Fields) -> Json:
    if not isinstance(turn.raw.get("content"), list):
        return turn.raw
    parts = [
        {"type": "image_url", "image_url": {"url": part.get("image_url")}}
        if part.get("type") == "input_image"
        else {"type": "text", "text": part.get("text")}
        for part in turn.items("content", dict)
    ]
    return turn.raw | {"content": parts}
