"""What a run keeps of a request and its reply, so that `explain` needs no server."""

from typing import Any

from jevify.runs.exchanges import Exchange
from jevify.session import Done, shown_request

_TOKENS_KEPT = 10
_MOST_TOKEN_IDS = 100


def exchange_of(done: Done) -> Exchange | None:
    """None where nothing was sent."""
    sent, rendered = done.cost.sent, done.cost.rendered
    request: dict[str, Any] = shown_request(*sent) if sent else {}
    ids = request["body"].get("prompt") if sent else []
    if rendered and isinstance(ids, list):
        request["prompt"] = rendered
        if len(ids) > _MOST_TOKEN_IDS:
            request["body"]["prompt"] = f"<{len(ids):,} token ids, of the prompt beside this body>"
    tokens = done.row.tokens[:_TOKENS_KEPT] if done.row else ()
    top = tuple((token.text, float(f"{token.probability:.6g}")) for token in tokens)
    return Exchange(request, top) if request else None
