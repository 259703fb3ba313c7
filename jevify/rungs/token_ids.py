"""The reply's first row, for the ids of exactly the tokens that begin a label."""

from collections.abc import Collection, Mapping
from itertools import chain

from jevify.core.errors import CutPromptError, MissingRowsError, VerificationError
from jevify.core.prompt import Prompt
from jevify.core.rows import FRAGMENT, NAMELESS, Row, Token, checked
from jevify.recipe.record import Proof
from jevify.rungs.channel import SEPARATOR, Channel
from jevify.rungs.protocol import beginnings_of
from jevify.rungs.reply_rows import ReplyRowRung
from jevify.wire import forms
from jevify.wire.replies import Reply

MAX_IDS = 128  # vLLM's limit
_MAX_REMEMBERED = 50_000


class TokenIds(ReplyRowRung):
    """The reply's row, for the ids of the spellings."""

    name = "token_ids"

    def __init__(self, channel: Channel, proof: Proof, recorded: Mapping[str, int] = {}) -> None:
        """With `recorded` ids, the tokenizer is not asked for the labels that they begin."""
        super().__init__(channel, proof)
        self._recorded = recorded
        self._first_token: dict[str, tuple[int, str]] = {}

    async def first_tokens(self, spellings: Collection[str]) -> dict[str, tuple[int, str]]:
        """Each spelling's first token, with its text if the tokenizer route gives that."""
        known = {text: self._first_token[text] for text in spellings if text in self._first_token}
        for text in spellings if self._recorded else ():
            if piece := max(filter(text.startswith, self._recorded), key=len, default=""):
                known[text] = self._recorded[piece], NAMELESS if self.form.sends_ids else piece
        known |= await self._look_up([text for text in spellings if text not in known])
        if len(self._first_token) < _MAX_REMEMBERED:
            self._first_token |= known
        return known

    async def read(self, prompt: Prompt, spellings: Collection[str]) -> Row:
        texts = await self._tokens_to_ask_for(spellings)
        ids = list(texts)
        tokens: list[Token] = []
        for start in range(0, len(ids), MAX_IDS):
            wanted = ids[start : start + MAX_IDS]
            reply = await self._ask(prompt, wanted)
            position = self.answer_position(reply)
            if missing := set(wanted) - {token.id for token in position.rivals}:
                raise MissingRowsError(
                    f"{len(missing)} of the {len(wanted)} token ids asked for did not come back"
                )
            for token in (*position.rivals, position.token):
                named = texts.get(token.id) if token.id is not None else None
                tokens.append(token._replace(text=named) if named and named != NAMELESS else token)
        if any(token.text == NAMELESS and token.id in texts for token in tokens):
            raise VerificationError(
                "The server lists the tokens without their text",
                "If this keeps happening, re-run the probe.",
            )
        named_tokens = [await self._named(token) for token in checked(tokens, self.proof.rounding)]
        return Row(tuple(named_tokens), 0.0, reply.prompt_tokens, rounding=self.proof.rounding)

    async def _tokens_to_ask_for(self, spellings: Collection[str]) -> dict[int, str]:
        """A spelling's own token or, if it takes several, every token that begins it."""
        # The row after a lone space cannot be read, and a check needs only the recorded tokens.
        beginnings = {
            text: [] if self._recorded else [one for one in beginnings_of(text) if one.strip()]
            for text in spellings
        }
        first = await self.first_tokens(dict.fromkeys(chain(spellings, *beginnings.values())))
        tokens = dict(first[text] for text in spellings)
        for text, own in beginnings.items():
            if first[text] in (others := [first[one] for one in own]):
                tokens.update(others)
        return tokens

    async def _ask(self, prompt: Prompt, ids: list[int]) -> Reply:
        if not self.form.sends_ids:
            return await self.begun_reply_to(prompt, self.form.logprobs_of(ids))
        tokens = [id_ for id_, _ in await self.tokenize(self.prompt_body(prompt))]
        reply = await self.ask_for_rows(forms.generate(tokens, ids, self.sampling))
        if reply.prompt_tokens != len(tokens):
            raise CutPromptError(
                f"The server read {reply.prompt_tokens} of the prompt's {len(tokens)} tokens"
            )
        return reply

    async def _look_up(self, spellings: list[str]) -> dict[str, tuple[int, str]]:
        """Find each spelling's first token, all in one request."""
        if not spellings:
            return {}
        separator = [id_ for id_, _ in await self.tokenize_text(SEPARATOR)]
        if not separator:
            raise VerificationError("The server's /tokenize gives no tokens", "Probe another rung.")
        tokens = await self.tokenize_text("".join(f"{SEPARATOR}{text}\n" for text in spellings))
        ids, size = [id_ for id_, _ in tokens], len(separator)
        starts = [at + size for at in range(len(ids) - size) if ids[at : at + size] == separator]
        if len(starts) == len(spellings):
            firsts = [tokens[at] for at in starts]
        else:
            firsts = [await self._look_up_alone(text, separator) for text in spellings]
        found = {}
        for text, (id_, piece) in zip(spellings, firsts, strict=True):
            # A piece that does not spell the label's beginning is a character's raw bytes.
            readable = piece == NAMELESS or text.startswith(piece)
            found[text] = (id_, piece if readable else FRAGMENT)
            if not readable and text.isascii():
                raise VerificationError(
                    f"The server's /tokenize says that {text!r} begins with the token {piece!r}",
                    "Probe another rung.",
                )
        return found

    async def _look_up_alone(self, text: str, separator: list[int]) -> tuple[int, str]:
        tokens = await self.tokenize_text(SEPARATOR + text)
        if [id_ for id_, _ in tokens[: len(separator)]] == separator:
            tokens = tokens[len(separator) :]
        else:
            tokens = await self.tokenize_text(text)
        if not tokens:
            raise VerificationError("The server's /tokenize gives no tokens", "Probe another rung.")
        return tokens[0]

    async def _named(self, token: Token) -> Token:
        """The sampled token comes as a bare id. Where it leads the row, its text matters."""
        if token.text != NAMELESS or token.id is None or token.probability < 0.5:
            return token
        body = {"model": self.channel.model, "tokens": [token.id]}
        reply = await self.channel.http.call("/detokenize", body)
        text = reply.get("prompt") if isinstance(reply, dict) else None
        return token._replace(text=text) if isinstance(text, str) else token
