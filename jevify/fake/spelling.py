"""Byte-level BPE's alphabet, in which unprintable bytes move up past U+00FF: a space is `Ġ`."""

_UNPRINTABLE = [*range(33), *range(127, 161), 173]
_CHARACTERS = {byte: 256 + place for place, byte in enumerate(_UNPRINTABLE)}
_BYTES = {character: byte for byte, character in _CHARACTERS.items()}


def gpt2_piece(data: bytes) -> str:
    return data.decode("latin-1").translate(_CHARACTERS)


def gpt2_bytes(piece: str) -> bytes:
    try:
        return piece.translate(_BYTES).encode("latin-1")
    except UnicodeEncodeError:
        # Added tokens are stored as plain text, outside the alphabet.
        return piece.encode()
