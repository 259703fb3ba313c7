"""Real weights behind any dialect, through Hugging Face transformers."""

import inspect
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError, missing_extra
from jevify.fake.cache import Keys, cache_keys, shared_length
from jevify.fake.exchange import Json, RejectionError
from jevify.fake.model import Conversation, Distribution, EncodedPrompt, Message
from jevify.fake.pictures import Picture, open_pixels
from jevify.fake.spelling import gpt2_bytes

_TILE_PIXELS = 512
_SAMPLED_TOKENS = 2000
_BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")


class TensorRow:
    """A row of a real model."""

    def __init__(self, logprobs: Any) -> None:
        self._logprobs = logprobs

    def logprob(self, token: int) -> float:
        return float(self._logprobs[token])

    def rank(self, token: int) -> int:
        return int((self._logprobs > self._logprobs[token]).sum()) + 1

    def top(self, count: int) -> list[tuple[int, float]]:
        values, tokens = self._logprobs.topk(min(count, len(self._logprobs)))
        return list(zip(tokens.tolist(), values.tolist(), strict=True))

    def candidates(self) -> list[tuple[int, float]]:
        return self.top(_SAMPLED_TOKENS)


class TransformersModel:
    """A text or vision model in float32 on the CPU. `template` is its Jinja chat template.

    Unless it `remembers`, it computes each prompt and image anew, as servers do for prompt rows.
    """

    def __init__(self, name_or_folder: str | Path, *, remembers: bool = True) -> None:
        try:
            import transformers
        except ImportError as error:
            raise missing_extra("local", "A real model behind the fake server") from error
        try:
            self._load(transformers, str(name_or_folder))
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load the model {name_or_folder}: {error}") from error
        self.name = Path(name_or_folder).name
        self.template: str = self._processor.chat_template
        config, tokenizer = self._network.config, self._tokenizer
        self.vocabulary_size: int = config.get_text_config().vocab_size
        self.image_id: int | None = config.image_token_id if self.vision else None
        ends = self._network.generation_config.eos_token_id
        ends = [tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
        self.end_ids = frozenset(token for token in ends if token is not None)
        start = tokenizer.bos_token_id
        self.start_id: int = min(self.end_ids) if start is None else start
        self._is_byte_level = any(piece.startswith("Ġ") for piece in tokenizer.tokenize("a a"))
        self._remembers = remembers
        self._pieces = cache(self._decode)
        self._image_features = lru_cache(maxsize=8 * remembers)(self._encode_picture)
        # Newer transformers renamed this argument.
        arguments = inspect.signature(self._network.forward).parameters
        self._cache_argument = "cache" if "cache" in arguments else "past_key_values"
        # The attention cache of the last prompt, and which tokens it holds.
        self._past: tuple[Keys, Any] = ((), None)

    def _load(self, transformers: Any, source: str) -> None:
        self.vision = hasattr(transformers.AutoConfig.from_pretrained(source), "vision_config")
        if self.vision:
            self._processor = transformers.AutoProcessor.from_pretrained(source)
            self._tokenizer = self._processor.tokenizer
            images = self._processor.image_processor
            if hasattr(images, "do_image_splitting"):
                images.do_image_splitting = False
                images.size = {"longest_edge": _TILE_PIXELS}
            loader = transformers.AutoModelForImageTextToText
        else:
            self._processor = self._tokenizer = transformers.AutoTokenizer.from_pretrained(source)
            loader = transformers.AutoModelForCausalLM
        self._network = loader.from_pretrained(source, dtype="float32").eval()

    def render(self, chat: Conversation) -> str:
        """A conversation as text, by the chat template."""
        text: str = self._processor.apply_chat_template(
            [self._as_json(message) for message in chat.messages],
            chat_template=self.template,
            tokenize=False,
            add_generation_prompt=chat.generation_prompt and not chat.continue_final,
            continue_final_message=chat.continue_final,
            **({"enable_thinking": chat.thinking} if "enable_thinking" in self.template else {}),
        )
        return text

    def encode(self, text: str, pictures: Sequence[Picture] = ()) -> EncodedPrompt:
        """A text's tokens, with placeholders for each picture."""
        if not pictures:
            return EncodedPrompt(tuple(self._tokenizer.encode(text, add_special_tokens=False)))
        images = [open_pixels(picture.data) for picture in pictures]
        inputs = self._processor(text=[text], images=[images], add_special_tokens=False)
        return EncodedPrompt(tuple(map(int, inputs["input_ids"][0])), tuple(pictures))

    def piece(self, token: int) -> bytes:
        """A token's bytes."""
        return self._pieces(token)

    def rows(self, prompt: EncodedPrompt, start: int) -> list[Distribution]:
        """The row after each beginning of the prompt, from `start` tokens on."""
        import torch

        keys = cache_keys(prompt, self.image_id)
        (past_keys, past), self._past = self._past, ((), None)
        reused = min(shared_length(keys, past_keys), start - 1) if self._remembers else 0
        with torch.inference_mode():
            if 0 < reused < len(past_keys):
                past.crop(reused - len(past_keys))
            output = self._network(
                inputs_embeds=self._embed(prompt)[:, reused:],
                **({self._cache_argument: past} if reused else {}),
                use_cache=True,
                logits_to_keep=len(prompt.ids) - start + 1,
            )
            self._past = (keys, next(value for value in output.values() if hasattr(value, "crop")))
            return [TensorRow(row) for row in output.logits[0].log_softmax(-1)]

    def _as_json(self, message: Message) -> Json:
        if not self.vision:
            return {"role": message.role, "content": message.text}
        content = [
            {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}
            for part in message.parts
        ]
        return {"role": message.role, "content": content}

    def _decode(self, token: int) -> bytes:
        piece: str = self._tokenizer.convert_ids_to_tokens(token) or ""
        if match := _BYTE_PIECE.fullmatch(piece):
            return bytes.fromhex(match[1])
        return gpt2_bytes(piece) if self._is_byte_level else piece.replace("▁", " ").encode()

    def _embed(self, prompt: EncodedPrompt) -> Any:
        import torch

        ids = torch.tensor([prompt.ids])
        embeddings = self._network.get_input_embeddings()(ids)
        if prompt.pictures:
            features = torch.cat([self._image_features(picture) for picture in prompt.pictures])
            places = ids == self.image_id
            if int(places.sum()) != len(features):
                raise RejectionError("The image tokens do not match the images")
            embeddings[places] = features
        return embeddings

    def _encode_picture(self, picture: Picture) -> Any:
        import torch

        images = [[open_pixels(picture.data)]]
        inputs = self._processor.image_processor(images=images, return_tensors="pt")
        output = self._network.get_image_features(**inputs)
        tiles = getattr(output, "pooler_output", output)
        return torch.cat([tile.reshape(-1, tile.shape[-1]) for tile in tiles])
