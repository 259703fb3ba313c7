"""/tokenize and /detokenize as vLLM defined them, and as TensorFold and SGLang follow."""

from jevify.fake.dialects.base import Dialect
from jevify.fake.engine import FakeEngine
from jevify.fake.exchange import Json, RejectionError
from jevify.fake.fields import Fields
from jevify.fake.spelling import gpt2_piece


def tokenize(dialect: Dialect, body: Fields, engine: FakeEngine) -> Json:
    if body.has("messages"):
        ids = engine.encode_chat(dialect.read_chat(body, engine)).ids
    elif body.has("prompt"):
        ids = engine.model.encode(body.get_or("prompt", "")).ids
    else:
        raise RejectionError("Either prompt or messages must be provided", param="prompt")
    pieces = [gpt2_piece(engine.model.piece(token)) for token in ids]
    return {
        "count": len(ids),
        "max_model_len": dialect.context,
        "tokens": ids,
        "token_strs": pieces if body.flag("return_token_strs") else None,
    }


def detokenize(body: Fields, engine: FakeEngine) -> Json:
    return {"prompt": engine.text_of(*engine.checked_ids(body.items("tokens", int)))}
