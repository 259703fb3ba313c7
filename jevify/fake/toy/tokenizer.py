"""A word-piece tokenizer with leading spaces and a byte fallback."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from string import ascii_letters, ascii_lowercase, digits

START, END, IMAGE = "<s>", "</s>", "<|image|>"
SPECIALS = (
    *(START, END, IMAGE, "<|im_start|>", "<|im_end|>"),
    *("<|system|>", "<|user|>", "<|assistant|>", "<think>", "</think>"),
    *("<|message_system|>", "<|message_user|>", "<|message_model|>", "<|end_message|>"),
    *("<|content_thinking|>", "<|content_text|>"),
)
_WORDS = """
yes no true false none maybe answer option options letter letters word question state image picture
system user assistant red green blue yellow orange purple black white gray grey brown pink color
colour dominant paris rome london berlin madrid tokyo vienna oslo lisbon france italy germany spain
japan england capital city country sky grass sun sea water snow fire cat dog bird fish horse apple
zero one two three four five six seven eight nine ten plus first second third last positive negative
neutral good bad great poor low medium high spam ham safe unsafe urgent billing technical sales
support refund shipping account card fee other unknown left right up down small large big hot cold
the of and to in is it that this with for on as are was be by at or not from an we you they he she
what which who how why when where does do did has have had can will would should there here all any
some both each more most very only also but if so then than about above into my me our your let
think again well sure sorry based however please text review message customer order product ticket
day time number name item line same new old reasoning effort max helpful model well okay hello hi
"""
_SPLIT = re.compile("|".join(map(re.escape, SPECIALS)) + r"| ?[A-Za-z]+| ?[0-9]|\*\*|\n\n|.", re.S)


def _vocabulary() -> tuple[list[bytes], int]:
    pieces = [special.encode() for special in SPECIALS] + [bytes([byte]) for byte in range(256)]
    parts = ["**", "\n\n", *(f" {character}" for character in ascii_letters + digits)]
    parts += [first + second for first in ascii_lowercase for second in ascii_lowercase]
    forms = (form for word in _WORDS.split() for form in (word, word.capitalize()))
    words = dict.fromkeys(space + form for form in forms for space in ("", " "))
    pieces += [part.encode() for part in parts if part not in words]
    return pieces + [word.encode() for word in words], len(pieces)


PIECES, FIRST_WORD = _vocabulary()
_IDS = {piece: token for token, piece in enumerate(PIECES)}
_LONGEST = max(map(len, PIECES))


def token_of(text: str) -> int:
    return _IDS[text.encode()]


def encode(text: str) -> tuple[int, ...]:
    return tuple(chain.from_iterable(map(_encode_chunk, _SPLIT.findall(text))))


def decode(tokens: Iterable[int]) -> str:
    return b"".join([PIECES[token] for token in tokens]).decode(errors="replace")


@lru_cache(maxsize=8192)
def _encode_chunk(chunk: str) -> tuple[int, ...]:
    data, at, tokens = chunk.encode(errors="replace"), 0, []
    while at < len(data):
        ends = range(min(len(data), at + _LONGEST), at, -1)
        end = next(end for end in ends if data[at:end] in _IDS)
        tokens.append(_IDS[data[at:end]])
        at = end
    return tuple(tokens)
