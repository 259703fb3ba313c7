"""The JSON shapes of rows that several servers share."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

from jevify.fake.exchange import Json
from jevify.fake.job import ListedToken, ScoredToken


def chat_entry(entry: ListedToken) -> Json:
    piece = None if entry.piece is None else list(entry.piece)
    return {"token": entry.text, "logprob": entry.logprob, "bytes": piece}


def own_token_first(position: ScoredToken, others: Iterable[ListedToken]) -> list[ListedToken]:
    """The position's own token, then the others without its first mention."""
    listed = list(others)
    if position.token in listed:
        listed.remove(position.token)
    return [position.token, *listed]


def legacy_arrays(positions: Sequence[ScoredToken]) -> Json:
    def alternatives(position: ScoredToken) -> Json | None:
        if position.token.logprob is None and not position.top:
            return None
        entries = own_token_first(position, position.named or position.top)
        return {entry.text: entry.logprob for entry in entries}

    texts = [position.token.text for position in positions]
    return {
        "text_offset": list(accumulate(map(len, texts), initial=0))[:-1],
        "token_logprobs": [position.token.logprob for position in positions],
        "tokens": texts,
        "top_logprobs": [alternatives(position) for position in positions],
    }


def prompt_rows(positions: Sequence[ScoredToken] | None) -> list[Json | None] | None:
    """vLLM's rows: keyed by id, the prompt's own token first."""

    def row(position: ScoredToken) -> Json | None:
        if position.token.logprob is None and not position.token.rank:
            return None
        return {
            str(entry.id): {
                "logprob": entry.logprob,
                "rank": entry.rank,
                "decoded_token": entry.text,
            }
            for entry in own_token_first(position, position.top)
        }

    return None if positions is None else [row(position) for position in positions]
