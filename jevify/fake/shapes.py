"""The shapes of a reply that several servers share: rows in JSON, and server-sent events."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate

from jevify.fake.exchange import EVENT_STREAM, HttpResponse, Json, to_json
from jevify.fake.job import Completion, ListedToken, ScoredToken

STREAM_FAULTS = frozenset({"unasked-stream", "stream-error", "stream-breaks"})
_KEEP_ALIVE = b": keep-alive\n\n"
_DONE = b"data: [DONE]\n\n"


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


def in_batches(result: Completion, size: int) -> Iterator[Completion]:
    """The result in parts: prompt rows in the first, the finish reason in the last."""
    starts = range(0, max(len(result.reply), 1), size)
    for start in starts:
        yield replace(
            result,
            reply=result.reply[start : start + size],
            prompt_rows=result.prompt_rows if start == 0 else None,
            finish_reason=result.finish_reason if start == starts[-1] else None,
        )


def event_stream(events: list[Json], faults: Collection[str] = ()) -> HttpResponse:
    chunks = [b"data: " + to_json(event) + b"\n\n" for event in events]
    if "unasked-stream" in faults:
        chunks = [part for chunk in chunks for part in (_KEEP_ALIVE, chunk)]
    if "stream-breaks" in faults:
        whole = b"".join(chunks)
        return HttpResponse(200, [whole[: len(whole) // 2]], EVENT_STREAM, breaks_off=True)
    return HttpResponse(200, [*chunks, _DONE], EVENT_STREAM)
