"""Requests built from a proof. The probe and every later read share this code."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from jevify.core import reasoning
from jevify.core.errors import DriftError, RefusedError, VerificationError
from jevify.core.prompt import Prompt
from jevify.recipe.record import Proof
from jevify.rungs.protocol import Rung
from jevify.wire import ledger
from jevify.wire.http import Http
from jevify.wire.replies import Reply, parse_reply

_PADDING = "one two three four five six seven eight"


@dataclass(frozen=True)
class Channel:
    """A server, with the settings that hold for all its rungs."""

    http: Http
    think_tokens: int = 0
    samples: int = 100
    served_model: str | None = None
    thinking_switch: Mapping[str, Any] = field(default_factory=dict)


class HttpRung(Rung):
    def __init__(self, channel: Channel, proof: Proof) -> None:
        self.channel = channel
        self.proof = proof

    async def reason(self, prompt: Prompt, tokens: int) -> str:
        route, body = self.request(prompt, "", {self.proof.budget_field: tokens})
        for name in self.channel.thinking_switch.keys() - self.channel.http.endpoint.extra_body:
            body.pop(name, None)
        body.pop("min_tokens", None)
        reply = await self.post(route, body)
        return reasoning.without_markers(f"{reply.reasoning}\n{reply.text}")

    async def send(self, prompt: Prompt, answer: str, asked: dict[str, Any]) -> Reply:
        route, body = self.request(prompt, answer, asked)
        ledger.note_sent(self.channel.http.url(route), body)
        return await self.post(route, body)

    def request(
        self, prompt: Prompt, answer: str, asked: dict[str, Any]
    ) -> tuple[str, dict[str, Any]]:
        proof = self.proof
        body = self.prompt_body(prompt, answer) | {proof.budget_field: proof.budget}
        body |= self.sampling
        route = "chat/completions" if proof.form.startswith("chat") else "completions"
        return route, body | asked

    @property
    def sampling(self) -> dict[str, float]:
        """Stated in full, since a server's own defaults may cut the row."""
        temperature = self.proof.temperature
        return {} if temperature is None else {"temperature": temperature, "top_p": 1}

    def prompt_body(self, prompt: Prompt, answer: str = "") -> dict[str, Any]:
        """The part of a request that decides which tokens the model sees."""
        endpoint, proof = self.channel.http.endpoint, self.proof
        body = merged(proof.fields, endpoint.extra_body) | {"model": endpoint.model}
        if proof.mode == "raw":
            return body | {"prompt": prompt.raw(answer)}
        flags = proof.prefill_fields if prompt.reply + answer else {}
        return body | flags | {"messages": prompt.messages(answer)}

    async def post(self, route: str, body: dict[str, Any]) -> Reply:
        reply = parse_reply(await self.channel.http.call(route, body))
        ledger.note_usage(
            reply.prompt_tokens or 0, reply.completion_tokens or 0, reply.cached_tokens, reply.model
        )
        if reply.finish_reason in ("error", "abort", "content_filter"):
            raise VerificationError(
                f"The server ended the reply with {reply.finish_reason!r} and said "
                f"{self.quote(reply)}. Check its log."
            )
        expected = self.channel.served_model
        if expected and reply.model and reply.model != expected:
            raise DriftError(f"The reply comes from {reply.model!r}, not from {expected!r}")
        return reply

    async def refuse_cut_prompt(self, prompt: Prompt, answer: str, count: int | None) -> None:
        """Some servers cut a long prompt in silence. Then a longer one counts no more tokens."""
        if count is None:
            return
        text = prompt.text
        if count < max(len(text.split()), len(text) / 8):
            # At the front, in case the count leaves out what a cache held.
            padded = f"{_PADDING}\n\n{text}"
        elif count > 100 and (count % 128 == 0 or count % 500 == 0 or (count + 4) % 512 <= 8):
            padded = f"{text}\n\n{_PADDING}"
        else:
            return
        try:
            longer = await self.send(prompt.but(text=padded), answer, {})
        except RefusedError:
            return
        if (longer.prompt_tokens or 0) <= count:
            raise VerificationError(
                f"The server cut the prompt to {count} tokens, so the model did not see all of it. "
                "Shorten the state, or start the server with a longer context."
            )

    def quote(self, reply: Reply) -> str:
        return repr(self.channel.http.redact(reply.text)[:120])


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    whole = dict(base)
    for name, value in over.items():
        nested = isinstance(value, dict) and isinstance(whole.get(name), dict)
        whole[name] = merged(whole[name], value) if nested else value
    return whole
