"""The logprob of whatever tokens the server is made to write."""

import asyncio
import re
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from itertools import groupby, takewhile
from math import ceil

from jevify.core.errors import (
    BoundaryError,
    CutPromptError,
    MissingRowsError,
    TooLongError,
    VerificationError,
)
from jevify.core.prompt import Prompt
from jevify.core.rows import FRAGMENT, Position, Row, Token, check_value, leads_each_row
from jevify.recipe.record import Proof
from jevify.rungs.channel import Channel, HttpRung, merged
from jevify.rungs.protocol import (
    CHARACTERS_OF_CONTEXT,
    ExactRung,
    Pieces,
    Rung,
    Scored,
    TextRows,
    refuse_empty,
    tokenize_apart,
)
from jevify.wire import ledger, llama

# How many of a row's tokens are listed, at each look for some that were not among them.
_WIDTHS = (100, 2_000, 30_000, 1_000_000)
_WORTH_A_WIDER_ROW = 8
_MOST_LISTED = 10_000
_MAY_END_A_TURN = re.compile(r"<\S+>|\[\S+\]")

_Path = tuple[int | None, ...]  # the ids that follow the context


class Forced(HttpRung, ExactRung):
    """Scores a text by making the server write it."""

    name = "forced"
    requests_a_row = 3
    reads_after_ids = True
    batch = 1024  # They share the prompt's tokenizing, and one wide row settles many.

    def __init__(self, channel: Channel, proof: Proof) -> None:
        super().__init__(channel, proof)
        self._http = channel.http
        self._facts: tuple[llama.Properties, Token] | None = None
        self._free_slots: asyncio.Queue[int] = asyncio.Queue()
        self._taking_slots = asyncio.Lock()

    @property
    def most_listed(self) -> int:
        return _MOST_LISTED

    async def read(self, prompt: Prompt, spellings: Collection[str]) -> Row:
        return await self.top(prompt, max(_WIDTHS[0], 2 * len(spellings)))

    async def top(self, prompt: Prompt, k: int) -> Row:
        return await self._row_after((await self.encode(prompt, []))[0], k)

    async def rows_after(
        self, prompt: Prompt, beginnings: Sequence[Pieces], spellings: Collection[str]
    ) -> list[Row]:
        context, _ = await self.encode(prompt, [])
        return [await self._row_after([*context, *one], _WIDTHS[0]) for one in beginnings]

    async def _row_after(self, context: Pieces, k: int) -> Row:
        (position,) = await self.force(context, [(await self._learn())[1]], k)
        return self.row_at(position, k, len(context))

    async def text_rows(self, text: str, k: int) -> TextRows:
        (tokens,), rows = await self._tokenize([text], first=True), []
        tokens_and_end = [*tokens, (await self._learn())[1]]
        async with self._slot_for(len(tokens_and_end)) as slot:
            for can, group in groupby(
                range(1, len(tokens) + 1), lambda at: _can_be_forced(tokens_and_end[at])
            ):
                places = list(group)
                # Between the parts of characters, a row or two are not worth a request.
                if can and (len(places) > 2 or places[-1] == len(tokens)):
                    run = [tokens_and_end[at] for at in places]
                    positions = await self.force(tokens[: places[0]], run, k, slot)
                    rows += [self.row_at(p, k, at) for p, at in zip(positions, places, strict=True)]
        return TextRows(tokens, rows)

    async def score(self, prompt: Prompt, continuations: Sequence[str]) -> list[Scored]:
        scored = await self.score_pieces(*await self.encode(prompt, continuations))
        return [one._replace(text=text) for one, text in zip(scored, continuations, strict=True)]

    async def complete(
        self, prompt: Prompt, spellings: Sequence[str], *, with_rows: bool = False
    ) -> list[Scored]:
        # With no slot named, the server takes the one that holds the prompt.
        scored = await self._walk(*await self.encode(prompt, spellings), slot=-1)
        return [one._replace(text=text) for one, text in zip(scored, spellings, strict=True)]

    async def split(self, context: str, text: str) -> tuple[Pieces, Pieces]:
        async def tokenize(whole: str) -> Pieces:
            return (await self._tokenize([whole], first=True))[0]

        return await tokenize_apart(tokenize, context, text)

    async def score_pieces(self, context: Pieces, branches: Sequence[Pieces]) -> list[Scored]:
        async with self._slot_for(len(context) + max(map(len, branches))) as slot:
            return await self._walk(context, branches, slot)

    async def window(self) -> int:
        # The server stops a reply one token before its context is full.
        return (await self._learn())[0].context - 2

    async def start_token(self) -> str | None:
        return (await self._learn())[0].start_token

    async def force(self, context: Pieces, run: Pieces, k: int, slot: int = -1) -> list[Position]:
        """The row of each token of `run`, with the `k` likeliest."""
        endpoint = self._http.endpoint
        ids = [token.id for token in run]
        body = merged(self.proof.fields, endpoint.extra_body) | {"model": self.channel.model}
        reply = await self.ask_for_rows(llama.forcing(body, [t.id for t in context], ids, k, slot))
        if reply.prompt_tokens != len(context):
            raise CutPromptError(
                f"The server read {reply.prompt_tokens} of the prompt's {len(context)} tokens"
            )
        if [position.token.id for position in reply.positions] != ids:
            raise MissingRowsError(
                f"{len(ids)} tokens were forced, and the {len(reply.positions)} rows that came "
                "back are not theirs"
            )
        for position in reply.positions:
            if not position.rivals:
                raise MissingRowsError(
                    "A forced token came with no alternatives, as in speculative decoding",
                    "Switch speculative decoding off.",
                )
            self.row_at(position, k, None)  # It raises if the values are not logprobs.
        return list(reply.positions)

    async def _walk(self, context: Pieces, branches: Sequence[Pieces], slot: int) -> list[Scored]:
        """Each token once, although branches share it: one request for each, as a rule."""
        paths = [tuple(token.id for token in branch) for branch in branches]
        known: dict[_Path, Position] = {}
        looks: dict[_Path, int] = {}
        # In order, so that the slot still holds what the next one begins with.
        for path, branch in sorted(
            zip(paths, branches, strict=True), key=lambda pair: str(pair[0])
        ):
            while path not in known:
                at = next(at for at in range(len(path)) if path[: at + 1] not in known)
                stem, run = path[:at], list(takewhile(_can_be_forced, branch[at:]))
                k = 1
                if len(run) < 2:
                    ends = {one for one in paths if one[:-1] == stem and one not in known}
                    looks[stem] = look = looks.get(stem, -1) + 1
                    if not run and look >= len(_WIDTHS) + len(paths):
                        raise MissingRowsError("The server gave no logprob for a token of the text")
                    is_wide = not run or len(ends) >= _WORTH_A_WIDER_ROW
                    k = _WIDTHS[min(look, len(_WIDTHS) - 1) if is_wide else 0]
                # A token that cannot be forced is looked up in the row of one that can.
                forced = run or [(await self._learn())[1]]
                positions = await self.force([*context, *branch[:at]], forced, k, slot)
                best = positions[0].rivals[:1]
                known |= {(*stem, rival.id): Position(rival, best) for rival in positions[0].rivals}
                for size, position in enumerate(positions[: len(run)], at + 1):
                    known[path[:size]] = Position(position.token, position.rivals[:1])
        return [_scored(branch, path, known) for branch, path in zip(branches, paths, strict=True)]

    async def encode(self, prompt: Prompt, endings: Sequence[str]) -> tuple[Pieces, list[Pieces]]:
        refuse_empty(endings)
        text = await self.rendered(prompt)
        tail = text[-CHARACTERS_OF_CONTEXT:]
        (context,) = await self._tokenize([text], first=True)
        if not endings:
            return context, []
        before, *wholes = await self._tokenize([tail, *(tail + ending for ending in endings)])
        branches: list[Pieces] = []
        for ending, whole in zip(endings, wholes, strict=True):
            shared, branch = whole[: len(before)], whole[len(before) :]
            if [t.id for t in shared] != [t.id for t in before] or not branch:
                raise BoundaryError(ending)
            branches.append(branch)
        return context, branches

    async def rendered(self, prompt: Prompt) -> str:
        body = self.prompt_body(prompt)
        if "messages" in body:
            body["prompt"] = llama.parse_rendered(
                await self._http.call_beside("/apply-template", body)
            )
        ledger.note_rendered(text := str(body["prompt"]))
        return text

    async def _tokenize(self, texts: list[str], *, first: bool = False) -> list[list[Token]]:
        """With `first`, the one text begins a prompt."""
        body = llama.tokenizing(texts, first) | {"model": self.channel.model}
        found = llama.parse_pieces(await self._http.call_beside("/tokenize", body))
        if len(found) != len(texts) or any(
            t and not own for t, own in zip(texts, found, strict=True)
        ):
            raise VerificationError(
                "The server's /tokenize did not return the tokens of each text that it was sent",
                "Probe another rung.",
            )
        return found

    async def _learn(self) -> tuple[llama.Properties, Token]:
        """The server's size, and a token that can always be forced."""
        if self._facts is None:
            route = llama.properties_route(self.channel.model)
            properties = llama.parse_properties(await self._http.call_beside(route))
            anchor = (await self._tokenize(["A"]))[0][-1]
            if self._facts is None:
                self._facts = properties, anchor
                for slot in range(properties.slots):
                    self._free_slots.put_nowait(slot)
        return self._facts

    @asynccontextmanager
    async def _slot_for(self, tokens: int) -> AsyncIterator[int]:
        """Slots write side by side, far faster than in turn. They may share one context."""
        slots, context, _ = (await self._learn())[0]
        if tokens >= context:
            raise TooLongError(
                f"The prompt and its continuation have {tokens} tokens, and the server's context "
                f"holds {context}",
                "Shorten them, or give the server a longer context.",
            )
        taken = []
        try:
            async with self._taking_slots:
                for _ in range(ceil(tokens * slots / context)):
                    taken.append(await self._free_slots.get())
            yield taken[0]
        finally:
            for slot in taken:
                self._free_slots.put_nowait(slot)


def _can_be_forced(token: Token) -> bool:
    """A part of a character gets no row, and the end of a turn ends the reply."""
    return (
        bool(token.text)
        and FRAGMENT not in token.text
        and not _MAY_END_A_TURN.fullmatch(token.text)
    )


def _scored(branch: Pieces, path: _Path, known: dict[_Path, Position]) -> Scored:
    positions = [known[path[: at + 1]] for at in range(len(path))]
    tokens = [
        own._replace(logprob=p.token.logprob) for own, p in zip(branch, positions, strict=True)
    ]
    for token in tokens:
        check_value(token)
    return Scored("".join(token.text for token in tokens), tokens, leads_each_row(positions))


def for_split_characters(rungs: Sequence[Rung], text: str) -> list[Rung]:
    """llama-server gives no row for a token that is part of a character, unless it is forced."""
    return [rung for rung in rungs if rung.name == "forced" and not text.isascii()]
