"""What the toy model has understood of a prompt, token by token."""

from collections.abc import Sequence

from jevify.fake.model import THINKING_CLOSES, THINKING_OPENS
from jevify.fake.pictures import Picture
from jevify.fake.toy import tokenizer
from jevify.fake.toy.tokenizer import decode, token_of

IMAGE_TOKENS = 16
# The marker that opens a turn: its role, and the token with which the model ends such a turn.
_TURNS = {
    "<|im_start|>": ("header", "<|im_end|>"),
    "<|system|>": ("system", "<|user|>"),
    "<|user|>": ("user", "<|user|>"),
    "<|assistant|>": ("assistant", "<|user|>"),
    "<|message_system|>": ("system", "<|end_message|>"),
    "<|message_user|>": ("user", "<|end_message|>"),
    "<|message_model|>": ("assistant", "<|end_message|>"),
}
_ENDS = (tokenizer.END, "<|im_end|>", "<|end_message|>")
END_IDS = frozenset(map(token_of, (*_ENDS, "<|user|>")))
_NEWLINES = (token_of("\n"), token_of("\n\n"))
_ANSWER, _COLON = token_of("Answer"), token_of(":")
_MODULUS = 2**61 - 1


class Context:
    """Reads left to right, so that a row can depend only on the tokens before it."""

    def __init__(self, seed: int, pictures: Sequence[Picture]) -> None:
        self.key = seed % _MODULUS
        self.role = "raw"
        self.end = token_of(tokenizer.END)
        self.user_turns: list[str] = []
        self.colours: list[str] = []
        # The tokens of the current turn; in a reply, those since the reasoning began or ended.
        self.turn: list[int] = []
        self.is_thinking = False
        self.has_thought = False
        # Where the last `Answer:` line of a prompt without a template ends.
        self.raw_answer_at: int | None = None
        self._pictures = pictures
        self._image_tokens = 0

    def read(self, token: int) -> None:
        self.key = (self.key * 1_000_003 + token + 1) % _MODULUS
        if token < len(tokenizer.SPECIALS):
            self._read_marker(tokenizer.SPECIALS[token])
        elif self.role == "header" and token in _NEWLINES:
            self.role, self.turn = decode(self.turn), []
        elif self.role != "assistant" or self.turn or token not in _NEWLINES:
            self.turn.append(token)
            if token == _COLON and self.role == "raw" and self._is_answer_line():
                self.raw_answer_at = len(self.turn)
                self.user_turns = [decode(self.turn[:-2]).rstrip("\n")]

    def _is_answer_line(self) -> bool:
        return len(self.turn) > 2 and self.turn[-2] == _ANSWER and self.turn[-3] in _NEWLINES

    def _read_marker(self, marker: str) -> None:
        if marker == tokenizer.IMAGE:
            self._see_image()
        elif marker in _TURNS:
            role, end = _TURNS[marker]
            self._begin_turn(role)
            self.end = token_of(end)
        elif marker in _ENDS:
            self._begin_turn("between")
        elif self.role == "assistant" and marker in THINKING_OPENS + THINKING_CLOSES:
            self.is_thinking = marker in THINKING_OPENS
            self.has_thought = not self.is_thinking
            self.turn = []

    def _begin_turn(self, role: str) -> None:
        if self.role == "user":
            self.user_turns.append(decode(self.turn))
        self.role, self.turn = role, []
        self.is_thinking = self.has_thought = False

    def _see_image(self) -> None:
        index, offset = divmod(self._image_tokens, IMAGE_TOKENS)
        self._image_tokens += 1
        if offset == 0 and index < len(self._pictures):
            colour = self._pictures[index].colour
            self.colours.append(colour)
            if decode(self.turn).strip():  # Inside a text, a picture reads as its colour's name.
                self.turn += tokenizer.encode(f"[{colour} picture]")
            self.key += int.from_bytes(colour.encode())
