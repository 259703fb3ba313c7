"""Chat templates' own tokens, which must stay text where they stand in a user's text."""

import re
from collections.abc import Iterable

_BREAK = "\u200b"
_TAGS = "s|bos|eos|pad|unk|mask|sop|eop|think|thinking|tools|image|img|video|audio|global-img"
_BRACKETED = "INST|THINK|IMG|ARGS|AUDIO|PREFIX|MIDDLE|SUFFIX|CLS|SEP|PAD|UNK|BOS|EOS|[gs]?MASK"
# The first character of each shape. HTML, `[1]` and `[ERROR]` have none of them.
_OPENING = re.compile(
    rf"""
    <(?= [|｜][^<>\s]{{1,40}}> | [^<>\s]{{1,40}}[|｜]> | </?SYS>>
       | /?({_TAGS}|unused\d+|(seed|minimax):\w+|[A-Za-z]+[_▁][\w▁]+)> )
    | \[(?= /?({_BRACKETED}|[A-Z]+_[A-Z_]+|\|\w+\|)\] | e~\[ )
    | \](?= ~!?b[\[\]] )
    | ◁(?= /?think▷ )
    """,
    re.VERBOSE,
)
_MARKER_SHAPED = re.compile(r"<[^<>\s]{2,40}>|\[[^\[\]\s'\"]{3,40}\]")


def as_plain_text(text: str, special_tokens: Iterable[str] = ()) -> str:
    """Break such tokens with a zero-width space, so that text cannot end its turn."""
    for token in special_tokens:
        text = text.replace(token, token[0] + _BREAK + token[1:])
    return _OPENING.sub(rf"\g<0>{_BREAK}", text)


def unknown_markers(texts: Iterable[str]) -> list[str]:
    """The markers in a model's special tokens or template that their shape does not give away."""
    found = {marker for text in texts for marker in _MARKER_SHAPED.findall(text)}
    return sorted(marker for marker in found if as_plain_text(marker) == marker)
