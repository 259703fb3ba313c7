"""Hugging Face's TGI: five alternatives on chat alone, and no top_p of 1."""

from jevify.fake.dialects.base import Dialect
from jevify.fake.engine import FakeEngine
from jevify.fake.exchange import Json, RejectionError
from jevify.fake.fields import Fields
from jevify.fake.job import Generation, ScoredToken


def _invalid(words: str) -> RejectionError:
    return RejectionError(f"Input validation error: {words}", 422)


class Tgi(Dialect):
    """Text Generation Inference."""

    owner = "tgi"
    checks_model = False
    chat_cap = 5
    ignored_fields = Dialect.ignored_fields | {"n", "top_k", "min_p"}
    default_final_turn = "continued"
    reasoning_field = None
    reports_cache = False

    def envelope(self, error: RejectionError) -> Json:
        kind = "validation" if error.status == 422 else "generation"
        return {"error": error.message, "error_type": kind}

    def over_cap(self, name: str, count: int, cap: int) -> RejectionError:
        return _invalid(f"`top_n_tokens` must be >= 0 and <= {cap}. Given: {count}")

    def check_fields(self, body: Fields, is_chat: bool) -> None:
        if not 0 < body.get_or("top_p", 0.5) < 1:
            raise _invalid("`top_p` must be > 0.0 and < 1.0")

    def read_completions_top(self, body: Fields) -> int | None:
        return None

    def logprobs(
        self, body: Fields, engine: FakeEngine, job: Generation, rows: list[ScoredToken]
    ) -> Json | None:
        def entry(row: ScoredToken) -> Json:
            top = [{"token": one.text, "logprob": one.logprob} for one in row.top]
            return {"token": row.token.text, "logprob": row.token.logprob, "top_logprobs": top}

        return {"content": list(map(entry, rows))}
