"""The whole row, from a model in this process."""

from collections.abc import Collection, Sequence
from typing import Any

from jevify.core import reasoning
from jevify.core.errors import InputError, ThinkingError
from jevify.core.prompt import Prompt
from jevify.core.rows import Row, check_value, checked, leads_each_row
from jevify.embedded.batches import Batches, in_turn
from jevify.embedded.engine import Continuations, Engine
from jevify.recipe.record import Proof
from jevify.rungs.channel import merged
from jevify.rungs.protocol import (
    ExactRung,
    Pieces,
    Scored,
    TextRows,
    beginnings_of,
    refuse_empty,
    tokenize_apart,
)
from jevify.wire import ledger

_DEFAULT_WINDOW = 2048
_TOP_K = 20


class LocalLogits(ExactRung):
    """Whole rows from the embedded engine."""

    name = "local_logits"
    tolerance = 1e-4
    reads_after_ids = True
    batch, fills_batches = 64, True

    def __init__(
        self, engine: Engine, proof: Proof, extra_body: dict[str, Any], think_tokens: int
    ) -> None:
        self.proof = proof
        self._engine = engine
        self._template_options = merged(proof.fields, extra_body).get("chat_template_kwargs") or {}
        self._batches = Batches(engine, proof.shares_prefix)
        self._think_tokens = think_tokens
        self._reasoned: tuple[Prompt, str] | None = None

    async def read(self, prompt: Prompt, spellings: Collection[str]) -> Row:
        return await self.top(prompt, _TOP_K, spellings)

    async def text_rows(self, text: str, k: int) -> TextRows:
        tokens, lists = await in_turn(lambda: self._engine.text_rows(text, k))
        _note("", len(tokens))
        return TextRows(tokens, [Row(checked(own), 0.0, at) for at, own in enumerate(lists, 1)])

    async def top(self, prompt: Prompt, k: int, spellings: Collection[str] = ()) -> Row:
        return (await self._rows(prompt, [()], k, spellings))[0]

    async def rows_after(
        self, prompt: Prompt, beginnings: Sequence[Pieces], spellings: Collection[str]
    ) -> list[Row]:
        return await self._rows(prompt, beginnings, _TOP_K, spellings)

    async def _rows(
        self, prompt: Prompt, beginnings: Sequence[Pieces], k: int, spellings: Collection[str]
    ) -> list[Row]:
        """Each lists every token that goes on with a spelling, so nothing is left in doubt."""
        wanted = []
        for beginning in beginnings:
            begun = "".join(token.text for token in beginning)
            endings = [text.removeprefix(begun) for text in spellings if text.startswith(begun)]
            wanted.append({text for one in endings if one for text in (one, *beginnings_of(one))})

        def work() -> list[Row]:
            context = self._context(prompt)
            lists, index = self._engine.rows_after(
                context, prompt.images, beginnings, wanted, k, share=self.proof.shares_prefix
            )
            _note(context, index)
            return [Row(checked(tokens), 0.0, index) for tokens in lists]

        return await in_turn(work)

    async def score(self, prompt: Prompt, continuations: Sequence[str]) -> list[Scored]:
        refuse_empty(continuations)

        def prepare() -> Continuations:
            context = self._context(prompt)
            job = self._engine.prepare(context, prompt.images, continuations)
            _note(context, job.tokens)
            return job

        return await self._scored(await in_turn(prepare), continuations)

    async def split(self, context: str, text: str) -> tuple[Pieces, Pieces]:
        return await tokenize_apart(
            lambda whole: in_turn(lambda: self._engine.tokenize(whole)), context, text
        )

    async def score_pieces(self, context: Pieces, branches: Sequence[Pieces]) -> list[Scored]:
        job = await in_turn(lambda: self._engine.prepare_tokens(context, branches))
        _note("", job.tokens)
        return await self._scored(job, ["".join(t.text for t in branch) for branch in branches])

    async def window(self) -> int:
        return (self._engine.context_length or _DEFAULT_WINDOW) - 1

    async def start_token(self) -> str | None:
        return self._engine.start_token

    async def write(self, text: str, tokens: int, stop: Sequence[str], temperature: float) -> str:
        if temperature:
            raise InputError("The embedded engine does not sample. Set the temperature to 0.")
        return await in_turn(lambda: self._write(text, Prompt(text), tokens, stop))

    async def _scored(self, job: Continuations, texts: Sequence[str]) -> list[Scored]:
        found = await self._batches.score(job)
        for position in (position for branch in found for position in branch):
            check_value(position.token)
        return [
            Scored(text, [position.token for position in branch], leads_each_row(branch))
            for text, branch in zip(texts, found, strict=True)
        ]

    async def reply_gap(self, prompt: Prompt) -> str:
        """The space, if any, that the template puts before a reply."""
        if self.proof.mode == "raw" or prompt.prefill:
            return ""
        bare, begun = await in_turn(
            lambda: (self._render(prompt), self._render(prompt.but(prefill="A")))
        )
        return " " if begun == f"{bare} A" else ""

    async def reason(self, prompt: Prompt, tokens: int) -> str:
        text = await in_turn(lambda: self._write(self._render(prompt), prompt, tokens))
        return reasoning.without_markers(text)

    def _render(self, prompt: Prompt) -> str:
        if self.proof.mode == "raw":
            return prompt.raw()
        return self._engine.render(
            prompt.messages(), self._template_options | dict(prompt.template_args or {})
        )

    def _context(self, prompt: Prompt) -> str:
        if not self.proof.thinks:
            context = self._render(prompt)
            if self.proof.mode == "chat" and reasoning.is_left_open(context[-80:]):
                raise ThinkingError("the template opens a reasoning block")
            return context
        if self._reasoned is None or self._reasoned[0] != prompt:
            context = self._render(prompt.but(prefill=""))
            thought = self._write(context, prompt, self._think_tokens)
            if closing := reasoning.CLOSES.search(thought):
                thought = thought[: closing.end()]
            else:
                thought += f"\n{reasoning.closer_for(context[-80:] + thought)}"
            self._reasoned = (prompt, f"{context}{thought}\n\n{prompt.prefill}")
        return self._reasoned[1]

    def _write(self, context: str, prompt: Prompt, tokens: int, stop: Sequence[str] = ()) -> str:
        text, read, written = self._engine.write(context, prompt.images, tokens, stop)
        ledger.note_request()
        ledger.note_usage(read, written, None)
        return text


def _note(context: str, tokens: int) -> None:
    ledger.note_request()
    ledger.note_usage(tokens, 0, None)
    ledger.note_rendered(context)
