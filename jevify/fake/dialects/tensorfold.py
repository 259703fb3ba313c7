"""TensorFold serving GLM: no reply logprobs, and prompt rows for messages on /v1/completions."""

from jevify.fake import shapes
from jevify.fake.dialects.base import TEMPLATE_SWITCH, Dialect, Route
from jevify.fake.dialects.token_routes import detokenize, tokenize
from jevify.fake.engine import FakeEngine
from jevify.fake.exchange import Json, RejectionError
from jevify.fake.fields import Fields
from jevify.fake.job import Completion, Generation
from jevify.fake.model import EncodedPrompt, Message

_MOST_IMAGES = 4


class TensorFold(Dialect):
    """TensorFold serving GLM."""

    owner = "tensorfold"
    family = "glm"
    checks_model = False
    prompt_cap = 20
    thinking_switches = (TEMPLATE_SWITCH, "chat_template_kwargs.thinking", "reasoning_effort")

    def routes(self) -> dict[str, Route]:
        return super().routes() | {
            "POST /tokenize": lambda body, engine: tokenize(self, body, engine),
            "POST /v1/tokenize": lambda body, engine: tokenize(self, body, engine),
            "POST /detokenize": detokenize,
            "POST /v1/decisions": self.decisions,
        }

    def decisions(self, body: Fields, engine: FakeEngine) -> Json:
        raise RejectionError("decision scoring is not supported by this engine yet")

    def envelope(self, error: RejectionError) -> Json:
        if error.status == 500:
            return {"error": {"message": error.message}}
        code = {"code": error.code} if error.code else {}
        return {"error": {"message": error.message, "type": "invalid_request_error", **code}}

    def check_fields(self, body: Fields, is_chat: bool) -> None:
        if body.has("top_logprobs") and body.raw.get("logprobs") is not True:
            raise RejectionError("top_logprobs requires logprobs: true")
        if body.flag("logprobs") if is_chat else body.count("logprobs") is not None:
            raise RejectionError("logprobs are not supported by this model or backend")
        if body.has("prompt_logprobs") and (is_chat or body.flag("stream")):
            raise RejectionError(
                "prompt_logprobs are supported on /v1/completions without streaming only"
            )
        if body.get_or("n", 1) != 1:
            raise RejectionError("n must be 1; multiple choices are not supported")
        if body.flag("echo") and body.has("messages"):
            raise RejectionError("echo is supported with a prompt, not messages")

    def read_max_tokens(self, body: Fields, is_chat: bool) -> int:
        return max(self.asked_tokens(body) or 0, 0) or self.unlimited_tokens

    def read_messages(self, body: Fields, engine: FakeEngine) -> list[Message]:
        messages = super().read_messages(body, engine)
        images = sum(not isinstance(part, str) for message in messages for part in message.parts)
        if images > _MOST_IMAGES:
            raise RejectionError(f"at most {_MOST_IMAGES} images are allowed in a request")
        return [
            Message("assistant", (message.text.strip(),))
            if message.role == "assistant"
            else message
            for message in messages
        ]

    def read_prompts(self, body: Fields, engine: FakeEngine) -> list[EncodedPrompt]:
        if body.raw.get("messages"):
            return [engine.encode_chat(self.read_chat(body, engine))]
        prompt = body.raw.get("prompt")
        if isinstance(prompt, list) and all(isinstance(item, str) for item in prompt):
            body = Fields({"prompt": "\n".join(prompt)})
        return super().read_prompts(body, engine)

    def fit(self, prompt: EncodedPrompt, job: Generation) -> EncodedPrompt:
        if (length := len(prompt.ids) + job.max_tokens) > self.context:
            raise self.overflow.about(context=self.context, length=length)
        return prompt

    def choice(self, body: Fields, engine: FakeEngine, job: Generation, result: Completion) -> Json:
        choice = super().choice(body, engine, job, result)
        if result.prompt_rows is not None:
            choice["prompt_logprobs"] = shapes.prompt_rows(result.prompt_rows)
        return choice

    def compaction_notice(self, messages: int) -> Json:
        return {"tensorfold": {"compaction": {"messages_compacted": messages}}}

    def extras(self, body: Fields, job: Generation, result: Completion) -> Json:
        return {"exact_mode": True, "tensorfold": {"backend": "fake"}, "speculative": None}
