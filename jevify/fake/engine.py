"""Runs one request's jobs on the model: prompt rows, generation and the cache."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass, replace
from random import Random

from jevify.fake import sampling
from jevify.fake.cache import BlockCache, SlotCache, cache_keys
from jevify.fake.distortions import FLOOR, distort
from jevify.fake.exchange import Json, RejectionError
from jevify.fake.job import Channel, Completion, Generation, ListedToken, ScoredToken
from jevify.fake.model import (
    THINKING_CLOSES,
    THINKING_OPENS,
    Conversation,
    Distribution,
    EncodedPrompt,
    Model,
)
from jevify.fake.toy.model import ToyModel
from jevify.fake.toy.templates import find_template

_TRUNCATED_TOKENS = 512
_KEPT_OPENING = 4
_FAULTY_TOP_P = 0.8
_STUCK_SAMPLERS: dict[str, Json] = {
    "fixed-sampling": {"temperature": 0.0},
    "stuck-temperature": {"temperature": 0.7},
    "stuck-top-p": {"top_p": 0.9},
    "stuck-min-p": {"min_p": 0.05, "filters_first": True},
    "stuck-penalty": {"penalty": 1.1, "penalty_window": 128},
}


def truncated(prompt: EncodedPrompt, length: int) -> EncodedPrompt:
    """Cut as llama.cpp cuts: the opening and the end stay, so the reply still looks sound."""
    if len(prompt.ids) <= length:
        return prompt
    return replace(prompt, ids=prompt.ids[:_KEPT_OPENING] + prompt.ids[_KEPT_OPENING - length :])


@dataclass(eq=False)
class FakeEngine:
    """The model and the faults as they were when the request came in."""

    model: Model
    faults: frozenset[str]
    cache: BlockCache | SlotCache
    random: Random
    # Top-level fields that say who answered, over those of the dialect.
    origin: Json
    tokens_computed: int = 0

    def __post_init__(self) -> None:
        if "other-weights" in self.faults:
            self.use_other_weights()
        if isinstance(self.model, ToyModel) and "always-thinks" in self.faults:
            self.model = replace(self.model, thinking="always")
        if isinstance(self.model, ToyModel) and "lead-in" in self.faults:
            self.model = replace(self.model, lead_in="**")

    def render(self, chat: Conversation) -> str:
        model = self.model
        if "drops-system" in self.faults:
            chat = replace(chat, messages=tuple(m for m in chat.messages if m.role != "system"))
        if "drops-user" in self.faults:
            kept = (replace(m, parts=()) if m.role == "user" else m for m in chat.messages)
            chat = replace(chat, messages=tuple(kept))
        if isinstance(model, ToyModel) and "changed-template" in self.faults:
            model = replace(model, template=find_template(model.template or chat.family).changed())
        return model.render(chat)

    def encode_chat(self, chat: Conversation) -> EncodedPrompt:
        return self.model.encode(self.render(chat), chat.pictures)

    def use_other_weights(self) -> None:
        """For a request that names an adapter, or a model that has to be loaded first."""
        if isinstance(self.model, ToyModel):
            self.model = replace(self.model, seed=self.model.seed + 1)

    def text_of(self, *tokens: int) -> str:
        return b"".join(map(self.model.piece, tokens)).decode(errors="replace")

    def beginning_of(self, state: str) -> str:
        """A decision route cuts the state alone, and then words its prompt."""
        return self.text_of(*self.model.encode(state).ids[:_TRUNCATED_TOKENS])

    def checked_ids(self, ids: tuple[int, ...]) -> tuple[int, ...]:
        for token in ids:
            if not 0 <= token < self.model.vocabulary_size:
                raise RejectionError(f"Token id {token} is out of vocabulary")
        return ids

    def run(self, prompt: EncodedPrompt, job: Generation) -> list[Completion]:
        """One result a sample."""
        if not prompt.ids:
            raise RejectionError("The prompt must not be empty", param="prompt")
        self.checked_ids((*job.named_ids, *job.allowed_ids, *job.logit_bias, *job.forced_ids))
        prompt = self._as_received(prompt)
        length = len(prompt.ids)
        cached = self.cache.admit(cache_keys(prompt, self.model.image_id), self)
        first_row = length if job.prompt_top is None else min(job.prompt_start, length)
        if "cached-rows-missing" in self.faults:
            first_row = max(first_row, cached)
        # A row exists only where the token before it was computed.
        cached = min(cached, max(first_row - 1, 0))
        self.tokens_computed += length - cached
        rows = self.model.rows(prompt, max(first_row, 1))
        if "cache-noise" in self.faults:
            rows[-1] = sampling.scaled(rows[-1], Random(cached).uniform(0.6, 1.4))
        prompt_rows = None if job.prompt_top is None else self._score(prompt, rows, first_row, job)
        random = self.random if job.seed is None else Random(hash((job.seed, prompt.ids)))
        results = []
        for _ in range(job.samples):
            reply, finish = self._generate(prompt, rows[-1], job, random)
            result = Completion(prompt.ids, prompt_rows, reply, finish, length, len(reply), cached)
            if "uncached-count" in self.faults:
                result.prompt_tokens -= cached
            if self.faults:
                distort(result, job, self.faults, self.random)
            results.append(result)
        return results

    def _as_received(self, prompt: EncodedPrompt) -> EncodedPrompt:
        ids, start = prompt.ids, self.model.start_id
        if "silent-truncation" in self.faults:
            ids = truncated(prompt, _TRUNCATED_TOKENS).ids
        if "doubled-first-token" in self.faults:
            ids = (start, *ids) if ids[0] == start else (start, start, *ids)
        return EncodedPrompt(ids, prompt.pictures)

    def _score(
        self, prompt: EncodedPrompt, rows: list[Distribution], first_row: int, job: Generation
    ) -> list[ScoredToken]:
        """Rows from `first_row` on. The first has no value, wherever the range starts."""
        if first_row == len(prompt.ids):
            return []
        tokens = prompt.ids[first_row:]
        skip = (first_row > 0) + (job.echo and "echo-off-by-one" in self.faults)
        scored = zip(tokens[1:], rows[skip:], strict=False)
        return [
            ScoredToken(self._entry(tokens[0], None, 0)),
            *(self._position(token, row, job.prompt_top or 0, job) for token, row in scored),
        ]

    def _generate(
        self, prompt: EncodedPrompt, row: Distribution, job: Generation, random: Random
    ) -> tuple[list[ScoredToken], str]:
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        tail = self.text_of(*prompt.ids[-2:])
        is_thinking = job.is_chat and tail.rstrip().endswith(THINKING_OPENS)
        reply: list[ScoredToken] = []
        text = ""
        for position in self._draw_tokens(prompt, row, job, random):
            token = position.token
            is_end = token.id in self.model.end_ids
            released = "" if is_end else decoder.decode(token.piece or b"")
            channel: Channel = "reasoning" if is_thinking else "content"
            if job.is_chat and token.text in THINKING_OPENS + THINKING_CLOSES:
                channel, is_thinking = "marker", token.text in THINKING_OPENS
            stops = [at for stop in job.stop if (at := (text + released).find(stop)) >= 0]
            if stops:
                released = released[: max(0, min(stops) - len(text))]
            text += released
            reply.append(replace(position, released=released, channel=channel))
            if stops or (is_end and not job.ignore_eos):
                return reply, "stop"
        return reply, "length"

    def _draw_tokens(
        self, prompt: EncodedPrompt, row: Distribution, job: Generation, random: Random
    ) -> Iterator[ScoredToken]:
        drawing = job
        for name in self.faults & _STUCK_SAMPLERS.keys():
            drawing = replace(drawing, **_STUCK_SAMPLERS[name])
        for step in range(job.max_tokens):
            if step:
                row = self.model.rows(prompt, len(prompt.ids))[0]
            banned = self.model.end_ids if step < job.min_tokens else frozenset()
            drawn_from = sampling.sampling_row(
                sampling.penalised(row, drawing, prompt.ids), drawing, banned
            )
            token = sampling.draw(drawn_from, random)
            reported = drawn_from if job.values == "sampled" else self._reported(row, job)
            if step < len(job.forced_ids) and "forcing-ignored" not in self.faults:
                token = job.forced_ids[step]
                if "forcing-bends" in self.faults:
                    reported = sampling.sampling_row(
                        row, Generation(False, logit_bias={token: 100}), banned
                    )
            yield self._position(token, reported, job.top or 0, job)
            prompt = EncodedPrompt((*prompt.ids, token), prompt.pictures)

    def _reported(self, row: Distribution, job: Generation) -> Distribution:
        if "after-temperature" in self.faults or (job.values == "scaled" and job.temperature > 0):
            row = sampling.scaled(row, job.temperature)
        if "after-top-p" in self.faults:
            row = sampling.filtered(row, 0, job.top_p or _FAULTY_TOP_P)
        return row

    def _position(self, token: int, row: Distribution, count: int, job: Generation) -> ScoredToken:
        listed = enumerate(row.top(count) if count else (), 1)
        top = tuple([self._entry(other, value, rank) for rank, (other, value) in listed])
        named = tuple(self._entry(other, row.logprob(other), 0) for other in job.named_ids)
        own = next((entry for entry in top if entry.id == token), None)
        rank = 0 if own or job.prompt_top is None else row.rank(token)
        return ScoredToken(own or self._entry(token, row.logprob(token), rank), top, named)

    def _entry(self, token: int, logprob: float | None, rank: int) -> ListedToken:
        piece = self.model.piece(token)
        # JSON has no infinity, so servers write a floor.
        value = None if logprob is None else max(logprob, FLOOR)
        return ListedToken(token, piece.decode(errors="replace"), piece, value, rank)
