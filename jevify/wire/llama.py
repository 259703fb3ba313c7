"""llama-server's own routes, on which a grammar of token ids makes it write those tokens."""

from collections.abc import Sequence
from math import nan
from typing import Any, NamedTuple
from urllib.parse import urlencode

from jevify.core.rows import Token
from jevify.wire.forms import Fields, Request
from jevify.wire.replies import Reply, known_shape, parse_reply

# Between the texts of one request to the tokenizer. No text has these ids in a row.
_BETWEEN = [0, 1, 0, 2, 0]


class Properties(NamedTuple):
    """What llama-server says of itself."""

    slots: int
    context: int
    start_token: str | None


def properties_route(model: str | None) -> str:
    """A server of several models describes one only if it is named."""
    return f"/props?{urlencode({'model': model})}" if model else "/props"


def forcing(
    base: Fields, prompt: Sequence[int | None], ids: Sequence[int | None], k: int, slot: int
) -> Request:
    """A grammar of text would let the model choose the tokens, and give other sums."""
    body = base | {
        "prompt": prompt,
        "grammar": "root ::= " + " ".join(f"<[{id_}]>" for id_ in ids),
        "n_predict": len(ids),
        "n_probs": k,
        "id_slot": slot,
        "cache_prompt": True,
        "temperature": 0,
        "post_sampling_probs": False,
        "stop": [],
    }
    return Request("/completion", body, _parse_completion)


def tokenizing(texts: Sequence[str], first: bool) -> Fields:
    content = [part for text in texts for part in (*_BETWEEN, text)][len(_BETWEEN) :]
    return {
        "content": content if texts[1:] else texts[0],
        "add_special": first,
        "with_pieces": True,
    }


def parse_pieces(body: Any) -> list[list[Token]]:
    """The tokens of each text. A piece that is no UTF-8 comes as a list of bytes."""
    found: list[list[Token]] = [[]]
    with known_shape(body):
        for entry in body["tokens"]:
            piece = entry["piece"]
            text = piece if isinstance(piece, str) else bytes(piece).decode(errors="replace")
            found[-1].append(Token(text, nan, int(entry["id"])))
            if [token.id for token in found[-1][-len(_BETWEEN) :]] == _BETWEEN:
                del found[-1][-len(_BETWEEN) :]
                found.append([])
    return found


def parse_rendered(body: Any) -> str:
    with known_shape(body):
        return str(body["prompt"])


def parse_properties(body: Any) -> Properties:
    with known_shape(body):
        context = int(body["default_generation_settings"]["n_ctx"])
        start = body.get("bos_token") or body.get("eos_token") or None
        return Properties(max(1, int(body["total_slots"])), context, start)


def _parse_completion(body: Any) -> Reply:
    """The same rows as on the chat route, under other names."""
    with known_shape(body):
        choice = {
            "text": body["content"],
            "logprobs": {"content": body.get("completion_probabilities")},
        }
        usage = {
            "prompt_tokens": body["tokens_evaluated"],
            "completion_tokens": body["tokens_predicted"],
            "prompt_tokens_details": {"cached_tokens": body.get("timings", {}).get("cache_n")},
        }
    return parse_reply({"choices": [choice], "usage": usage, "model": body.get("model")})
