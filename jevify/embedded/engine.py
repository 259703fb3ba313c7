"""Text and images in, tokens with their logprobs out."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from math import nan
from typing import TYPE_CHECKING, Any, NamedTuple

from jevify.core.display import shorten
from jevify.core.errors import BoundaryError, JevifyError, RefusedError, TooLongError
from jevify.core.images import Image
from jevify.core.rows import Position, Token
from jevify.embedded.loading import load, one_tile_options, set_image_options

if TYPE_CHECKING:
    from jevify.embedded.passes import SharedPrefix

_CHARACTERS_OF_CONTEXT = 256  # enough to tokenize what follows as the whole text would be


class Continuations(NamedTuple):
    """A context and its continuations, as tokens."""

    context: "SharedPrefix"
    branches: list[list[int]]

    @property
    def tokens(self) -> int:
        return len(self.context.ids) + sum(map(len, self.branches))


class Engine:
    """A transformers model in this process, with its tokenizer and template."""

    def __init__(
        self,
        name: str,
        image_options: dict[str, Any] | None = None,
        device: str | None = None,
        dtype: str | None = None,
    ) -> None:
        self._model, self._processor = load(name, device, dtype)
        one_tile = one_tile_options(self._processor) if image_options is None else {}
        set_image_options(self._processor, image_options or one_tile)
        self.has_tiling_turned_off = bool(one_tile)
        self.device = str(self._model.device)
        self.dtype = str(self._model.dtype).removeprefix("torch.")
        from jevify.embedded.passes import Passes

        self._passes = Passes(self._model)
        self._tokenizer = getattr(self._processor, "tokenizer", self._processor)
        self._sees = self._tokenizer is not self._processor
        self.start_token: str | None = self._tokenizer.bos_token or self._tokenizer.eos_token
        config = self._model.config.get_text_config()
        self.context_length: int | None = getattr(config, "max_position_embeddings", None)
        self._texts: dict[int, str] = {}
        self._first_id = lru_cache(50_000)(self._look_up_first_id)
        self._rendered = ""
        self._last: tuple[str, SharedPrefix] | None = None

    @property
    def rounding(self) -> float:
        """How far two ways to compute one logprob may differ, in nats."""
        return 1e-3 if self._model.dtype.itemsize >= 4 else 0.25

    @property
    def special_tokens(self) -> list[str]:
        return [token.content for token in self._tokenizer.added_tokens_decoder.values()]

    def render(self, messages: list[dict[str, Any]], options: dict[str, Any]) -> str:
        if not self._processor.chat_template:
            raise RefusedError("The model has no chat template", "Probe it in raw mode.")
        if not self._sees and any(isinstance(turn["content"], list) for turn in messages):
            raise RefusedError("The model reads text only", "Leave out the pictures.")
        if self._sees:
            messages = [turn | {"content": _parts(turn["content"])} for turn in messages]
        continued = messages[-1]["role"] == "assistant"
        with _refusing():
            rendered: str = self._processor.apply_chat_template(
                messages,
                tokenize=False,
                add_generation_prompt=not continued,
                continue_final_message=continued,
                **options,
            )
        self._rendered = rendered
        return rendered

    def rows_after(
        self,
        text: str,
        images: tuple[Image, ...],
        beginnings: Sequence[Sequence[Token]],
        wanted: Sequence[Collection[str]],
        k: int,
        *,
        share: bool,
    ) -> tuple[list[list[Token]], int]:
        """The row after each beginning of a reply, and the context's length.

        A row lists its `k` likeliest tokens, and the first token of each text `wanted` in it.
        """
        with _refusing():
            # The last token only stands in the row that is read.
            branches = [[*(token.id or 0 for token in one), 0] for one in beginnings]
            context = self._encode(text, images, max(map(len, branches)))
            found, lists = self._passes.rows(context, branches, share=share), []
            for rows, texts in zip(found, wanted, strict=True):
                ids = [*{*rows[-1].topk(k).indices.tolist(), *map(self._first_id, texts)}]
                lists.append(self._tokens(ids, rows[-1][ids]))
            return lists, len(context.ids)

    def text_rows(self, text: str, k: int) -> tuple[list[Token], list[list[Token]]]:
        """A plain text's tokens, and after each the likeliest next ones and the text's own."""
        tokens = self.tokenize(text)
        job = self.prepare_tokens(tokens[:1], [[*tokens[1:], tokens[0]]])
        with _refusing():
            (rows,) = self._passes.rows(*job, share=False)
            pairs = zip(rows.topk(k).indices.tolist(), job.branches[0], rows, strict=True)
            return tokens, [self._tokens([*ids, own], row[[*ids, own]]) for ids, own, row in pairs]

    def prepare(
        self, text: str, images: tuple[Image, ...], continuations: Sequence[str]
    ) -> Continuations:
        with _refusing():
            branches = self._branches(text, continuations)
            return Continuations(self._encode(text, images, max(map(len, branches))), branches)

    def score(self, jobs: Sequence[Continuations], *, share: bool) -> list[list[list[Position]]]:
        """For each job, the tokens of each continuation, each with the leader of its row."""
        with _refusing():
            if share and len(jobs) > 1 and self._passes.attends_to_everything:
                found = self._passes.side_by_side(jobs)
            else:
                found = [self._passes.rows(*job, share=share) for job in jobs]
            return [
                [
                    self._positions(branch, rows)
                    for branch, rows in zip(job.branches, own, strict=True)
                ]
                for job, own in zip(jobs, found, strict=True)
            ]

    def tokenize(self, text: str) -> list[Token]:
        """A plain text's tokens, after any first token that the tokenizer adds."""
        ids = self._tokenizer(text)["input_ids"]
        end = [self._tokenizer.eos_token_id]
        if text and ids[-1:] == end and self._ids([text])[0][-1:] != end:
            ids.pop()  # The tokenizer added it.
        return [Token(self._text(id_), nan, id_) for id_ in ids]

    def prepare_tokens(
        self, context: Sequence[Token], branches: Sequence[Sequence[Token]]
    ) -> Continuations:
        import torch

        from jevify.embedded.passes import SharedPrefix

        before, *after = ([token.id or 0 for token in part] for part in (context, *branches))
        self._check_length(len(before), max(map(len, after)) - 1)
        inputs = {"input_ids": torch.tensor([before], device=self._model.device)}
        return Continuations(SharedPrefix(before, (), inputs), after)

    def write(
        self, text: str, images: tuple[Image, ...], tokens: int, stop: Sequence[str] = ()
    ) -> tuple[str, int, int]:
        """The greedy continuation, with the counts of tokens read and written."""
        with _refusing():
            context = self._encode(text, images, tokens)
            ends = {"stop_strings": list(stop), "tokenizer": self._tokenizer} if stop else {}
            output = self._model.generate(
                **context.inputs, max_new_tokens=tokens, do_sample=False, **ends
            )
            new = output[0, len(context.ids) :]
            return self._tokenizer.decode(new, skip_special_tokens=True), len(context.ids), len(new)

    def _encode(self, text: str, images: tuple[Image, ...], room: int = 1) -> "SharedPrefix":
        from jevify.embedded.passes import SharedPrefix

        if self._last and self._last[0] == text and self._last[1].images == images:
            context = self._last[1]
        else:
            # A template writes its own first token, and the tokenizer must not double it.
            templated = bool(self._rendered) and text.startswith(self._rendered)
            options = {"add_special_tokens": not templated, "return_tensors": "pt"}
            if images:
                made = self._processor(text=text, images=[i.pixels() for i in images], **options)
            else:
                made = self._tokenizer(text, return_token_type_ids=False, **options)
            inputs = dict(made.to(self._model.device))
            context = SharedPrefix(inputs["input_ids"][0].tolist(), images, inputs)
            self._last = (text, context)
        self._check_length(len(context.ids), room)
        return context

    def _check_length(self, tokens: int, room: int) -> None:
        if not tokens:
            raise RefusedError("The prompt is empty", "Give it some text.")
        if self.context_length and tokens + room > self.context_length:
            raise TooLongError(
                f"The prompt has {tokens} tokens and what follows it needs {room}, but the model's "
                f"context length is {self.context_length}",
                "Shorten the state.",
            )

    def _branches(self, text: str, endings: Sequence[str]) -> list[list[int]]:
        """Each ending's tokens as they come when it follows `text`."""
        tail = text[-_CHARACTERS_OF_CONTEXT:]
        before, *wholes = self._ids([tail, *(tail + ending for ending in endings)])
        for ending, whole in zip(endings, wholes, strict=True):
            if whole[: len(before)] != before or not whole[len(before) :]:
                raise BoundaryError(ending)
        return [whole[len(before) :] for whole in wholes]

    def _look_up_first_id(self, text: str) -> int:
        try:
            # Text on its own may gain a leading space.
            return self._branches("§\n", [text])[0][0]
        except BoundaryError:
            return self._ids([text])[0][0]

    def _ids(self, texts: list[str]) -> list[list[int]]:
        return list(self._tokenizer(texts, add_special_tokens=False)["input_ids"])

    def _positions(self, ids: list[int], rows: Any) -> list[Position]:
        own, best = self._tokens(ids, rows[range(len(ids)), ids]), rows.max(-1).values.tolist()
        return [Position(token, (Token("", top),)) for token, top in zip(own, best, strict=True)]

    def _tokens(self, ids: list[int], logprobs: Any) -> list[Token]:
        pairs = zip(ids, logprobs.tolist(), strict=True)
        return [Token(self._text(id_), logprob, id_) for id_, logprob in pairs]

    def _text(self, id_: int) -> str:
        if id_ not in self._texts:
            # Decoded alone, a token may lose its leading space.
            (anchor,) = self._ids(["a"])
            both = self._tokenizer.decode([*anchor, id_], clean_up_tokenization_spaces=False)
            self._texts[id_] = both.partition("a")[2]
        return self._texts[id_]


def _parts(content: str | list[dict[str, Any]]) -> list[dict[str, Any]]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [part if part["type"] == "text" else {"type": "image"} for part in content]


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except JevifyError:
        raise
    except Exception as error:  # Templates and models raise their own kinds.
        cause = shorten(f"{type(error).__name__}: {error}", 240)
        raise RefusedError(f"The embedded engine failed ({cause}).") from None
