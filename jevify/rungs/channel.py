"""Requests built from a proof. The probe and every later read share this code."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jevify.core import content, reasoning
from jevify.core.display import counted
from jevify.core.errors import CutPromptError, DriftError, RefusedError, VerificationError
from jevify.core.prompt import Message, Prompt
from jevify.core.rows import Position, Row, top_row
from jevify.core.tracing import WHY, because
from jevify.recipe.record import Proof
from jevify.rungs.protocol import Rung
from jevify.wire import ledger
from jevify.wire.decisions import form_named
from jevify.wire.forms import Request
from jevify.wire.http import Http
from jevify.wire.replies import Reply, parse_token_lists

# Text on its own may gain a leading space, and this mark stays a token whatever follows it.
SEPARATOR = "§\n"
PADDING = "one two three four five six seven eight"


class Answered(NamedTuple):
    """A request, its reply, and what the reply and its headers say of who wrote it."""

    request: Request
    reply: Reply
    origin: set[tuple[str, str]]


@dataclass(frozen=True)
class Channel:
    """A server, with the settings that hold for all its rungs."""

    http: Http
    model: str | None
    think_tokens: int = 0
    samples: int = 100
    served_model: str | None = None
    thinking_switch: Mapping[str, Any] = field(default_factory=dict)
    transcript: list[Answered] | None = None  # kept in a probe


class HttpRung(Rung):
    """A rung that reads from a server."""

    def __init__(self, channel: Channel, proof: Proof) -> None:
        self.channel = channel
        self.proof = proof
        self.form = form_named(proof.form)

    async def reason(self, prompt: Prompt, tokens: int) -> str:
        request = self.request(prompt, "", {self.proof.budget_field: tokens})
        for name in self.channel.thinking_switch.keys() - self.channel.http.endpoint.extra_body:
            request.body.pop(name, None)
        request.body.pop("min_tokens", None)
        reply = await self.post(request)
        return reasoning.without_markers(f"{reply.reasoning}\n{reply.text}")

    async def write(self, text: str, tokens: int, stop: Sequence[str], temperature: float) -> str:
        """The model's continuation of a plain text."""
        asked = {self.proof.budget_field: tokens, "temperature": temperature}
        # Some servers take no more than four, and the caller cuts at the others.
        request = self.request(Prompt(text), "", asked | ({"stop": stop[:4]} if stop else {}))
        request.body.pop("min_tokens", None)
        reply = await self.post(request)
        await self.refuse_cut_prompt(Prompt(text), "", reply.prompt_tokens)
        return reply.text

    async def send(self, prompt: Prompt, answer: str, asked: dict[str, Any]) -> Reply:
        return await self.ask_for_rows(self.request(prompt, answer, asked))

    async def ask_for_rows(self, request: Request) -> Reply:
        ledger.note_sent(self.channel.http.url(request.route), request.body)
        return await self.post(request)

    def request(self, prompt: Prompt, answer: str, asked: dict[str, Any]) -> Request:
        body = self.prompt_body(prompt, answer) | {self.proof.budget_field: self.proof.budget}
        return Request(
            self.form.route, body | self.sampling | asked, self.form.parse, asked.get("n", 1)
        )

    @property
    def sampling(self) -> dict[str, float]:
        """Stated in full, since a server's own defaults may cut the row."""
        proof = self.proof
        if proof.temperature is None:
            return {}
        top_p = {} if proof.top_p is None else {"top_p": 1}
        return {"temperature": proof.temperature, **top_p, **proof.samplers}

    def row_at(self, position: Position, k: int, index: int | None) -> Row:
        return top_row(position, k, index, self.proof.rounding)

    def prompt_body(self, prompt: Prompt, answer: str = "") -> dict[str, Any]:
        """The part of a request that decides which tokens the model sees."""
        endpoint, proof = self.channel.http.endpoint, self.proof
        body = merged(proof.fields, endpoint.extra_body) | {"model": self.channel.model}
        if prompt.template_args:
            body = merged(body, {"chat_template_kwargs": dict(prompt.template_args)})
        return body | self.form.prompt(prompt, answer, proof.prefill_fields)

    async def post(self, request: Request) -> Reply:
        http = self.channel.http
        with ledger.counting() as own:
            reply = request.parse(await http.call(request.route, request.body))
            read, written = reply.prompt_tokens or 0, reply.completion_tokens or 0
            ledger.note_usage(read, written, reply.cached_tokens, reply.origin.items())
        if self.channel.transcript is not None:
            self.channel.transcript.append(Answered(request, reply, own.origins))
        http.restart_signals.note_origin(reply.origin)
        if len(reply.choices) != request.choices:
            raise VerificationError(
                f"The request was for {counted(request.choices, 'choice')}, and "
                f"{len(reply.choices)} came back",
                "Remove `n` from endpoint.extra_body, or check the server.",
            )
        if reply.is_of_a_summary:
            raise CutPromptError(
                "The server replaced a part of the prompt with a summary (context compaction), so "
                "the model did not see all of it"
            )
        for choice in reply.choices:
            if choice.finish_reason in ("error", "abort", "content_filter", "failed"):
                raise VerificationError(
                    f"The server ended the reply with {choice.finish_reason!r} and said "
                    f"{self.quote(choice)}",
                    "Check the server's log.",
                )
        expected = self.channel.served_model
        if expected and (model := reply.origin.get("model", expected)) != expected:
            raise DriftError(f"The reply comes from {model!r}, not from {expected!r}")
        return reply

    async def tokenize(self, body: dict[str, Any]) -> list[tuple[int, str]]:
        return parse_token_lists(await self.channel.http.call_beside("/tokenize", body))

    async def tokenize_text(self, text: str) -> list[tuple[int, str]]:
        """As it would be tokenized inside a prompt."""
        body: dict[str, Any] = {"model": self.channel.model, "prompt": text}
        if not self.form.sends_ids:
            body["return_token_strs"] = True
        return await self.tokenize(body | {"add_special_tokens": False})

    async def refuse_cut_prompt(
        self, prompt: Prompt, answer: str, count: int | None, *, is_in_doubt: bool = False
    ) -> None:
        """Some servers cut a long prompt silently. A padded one then has no more tokens."""
        if count is None:
            return
        text = prompt.whole_text
        if is_in_doubt or count < max(len(text.split()), len(text.encode()) / 8):
            padded = _padded_in_front(prompt)
        elif _looks_like_a_limit(count):
            padded = prompt.but(content=content.padded(prompt.content, after=f"\n\n{PADDING}"))
        else:
            return
        try:
            with because(f"{WHY.get()}, test for a cut prompt"):
                longer = await self.send(padded, answer, {})
        except RefusedError:
            return
        if (longer.prompt_tokens or 0) <= count:
            raise CutPromptError(
                f"The server cut the prompt to {count} tokens, so the model did not see all of it"
            )

    def quote(self, reply: Reply) -> str:
        return repr(self.channel.http.redact(reply.text)[:120])


def _looks_like_a_limit(count: int) -> bool:
    """Contexts have round lengths, of which a server may keep a few tokens free."""
    return count > 100 and (count % 128 == 0 or count % 500 == 0 or (count + 4) % 512 <= 8)


def _padded_in_front(prompt: Prompt) -> Prompt:
    """In front, in case the count leaves out what a cache held, or the oldest turn is dropped."""
    turns = list(prompt.earlier_turns)
    for at, (role, said) in enumerate(turns):
        if role != "system":
            turns[at] = Message(role, content.padded(said, f"{PADDING}\n\n"))
            return prompt.but(earlier_turns=tuple(turns))
    return prompt.but(content=content.padded(prompt.content, f"{PADDING}\n\n"))


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    whole = dict(base)
    for name, value in over.items():
        nested = isinstance(value, dict) and isinstance(whole.get(name), dict)
        whole[name] = merged(whole[name], value) if nested else value
    return whole
