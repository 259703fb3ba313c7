"""Server-sent events, and the faults of streams."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from jevify.fake.exchange import EVENT_STREAM, HttpResponse, Json, to_json
from jevify.fake.job import Completion

STREAM_FAULTS = frozenset({"unasked-stream", "stream-error", "stream-breaks"})
_KEEP_ALIVE = b": keep-alive\n\n"
_DONE = b"data: [DONE]\n\n"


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
