"""The faults that spoil rows after the model has computed them."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from random import Random

from jevify.fake.job import Completion, Generation, ListedToken, ScoredToken
from jevify.fake.spelling import gpt2_piece

FLOOR = -9999.0
FLOAT32_FLOOR = -3.4028234663852886e38
BATCH_TOKENS = 50
_TINY = math.log(1e-5)
# Added to a token's id for tokens that only a fault knows, to stay clear of any vocabulary.
_TWIN_IDS, _MERGED_IDS = 1_000_000, 2_000_000

_VALUES: dict[str, Callable[[float], float | None]] = {
    "floor-9999": lambda value: FLOOR if value < _TINY else value,
    "floor-float32": lambda value: FLOAT32_FLOOR if value < _TINY else value,
    "floor-infinity": lambda value: -math.inf if value < _TINY else value,
    "all-floors": lambda value: FLOOR,
    "nan-values": lambda value: math.nan,
    "null-values": lambda value: None,
    # The normaliser is too small by half a step, and the rest is rounded.
    "bfloat16": lambda value: min(0.0, round(value * 8 + 0.5, 0) / 8) if value <= 0 else value,
    "logits": lambda value: value + 17.5,
}


def as_gpt2_piece(entry: ListedToken) -> ListedToken:
    if entry.piece is None:
        return entry
    return replace(entry, text=gpt2_piece(entry.piece), piece=None)


_SPELLINGS: dict[str, Callable[[ListedToken], ListedToken]] = {
    "gpt2-pieces": as_gpt2_piece,
    "sentencepiece-pieces": lambda e: replace(e, text=e.text.replace(" ", "▁"), piece=None),
    "no-bytes": lambda entry: replace(entry, piece=None),
}


def each_entry(position: ScoredToken, change: Callable[[ListedToken], ListedToken]) -> ScoredToken:
    top, named = tuple(map(change, position.top)), tuple(map(change, position.named))
    return replace(position, token=change(position.token), top=top, named=named)


def without_alternative_texts(position: ScoredToken) -> ScoredToken:
    def hide(entry: ListedToken) -> ListedToken:
        if entry.id == position.token.id:
            return entry
        return replace(entry, text=f"<token_id:{entry.id}>", piece=None)

    return each_entry(position, hide)


def distort(result: Completion, job: Generation, faults: Collection[str], random: Random) -> None:
    if result.prompt_rows is not None and "merged-token" in faults:
        merged = _merge_colons(result.prompt_rows)
        result.prompt_tokens -= len(result.prompt_rows) - len(merged)
        result.prompt_rows = merged
    if result.prompt_rows is not None:
        rows = result.prompt_rows[-1:] if "one-prompt-row" in faults else result.prompt_rows
        result.prompt_rows = [_distort_row(row, job, faults, random) for row in rows]
    if "drafted-tokens" in faults:
        result.reply = [
            replace(row, token=replace(row.token, logprob=0.0), top=(), named=())
            for row in result.reply
        ]
    result.reply = [_distort_row(row, job, faults, random) for row in result.reply]
    if "lost-batch" in faults:
        lose_the_last_batch(result)
    if "finish-error" in faults:
        result.finish_reason = "error"


def lose_the_last_batch(result: Completion) -> None:
    result.completion_tokens = max(0, len(result.reply) - 1) // BATCH_TOKENS * BATCH_TOKENS
    result.reply = result.reply[: result.completion_tokens]


def _distort_row(
    row: ScoredToken, job: Generation, faults: Collection[str], random: Random
) -> ScoredToken:
    row = _distort_list(row, job, faults)
    if "noise" in faults:
        shifts = {entry.id: random.uniform(-0.01, 0.01) for entry in (*row.top, *row.named)}
        shifts[row.token.id] = random.uniform(-0.01, 0.01)
        row = each_entry(row, lambda entry: _shifted(entry, shifts[entry.id]))
    for name, change in _VALUES.items():
        if name in faults:
            row = each_entry(row, partial(revalued, change=change))
    for name, respell in _SPELLINGS.items():
        if name in faults:
            row = each_entry(row, respell)
    return without_alternative_texts(row) if "textless-alternatives" in faults else row


def _distort_list(row: ScoredToken, job: Generation, faults: Collection[str]) -> ScoredToken:
    # A map keyed by text, or a list of named ids, would lose the twin without any trace.
    shows_twins = (job.is_chat or job.top is None) and not job.named_ids
    if "twin-tokens" in faults and len(row.top) > 1 and shows_twins:
        best = row.top[0]
        twin = _shifted(replace(best, id=best.id + _TWIN_IDS), math.log(1 / 6))
        row = each_entry(row, lambda e: _shifted(e, math.log(5 / 6)) if e.id == best.id else e)
        top = sorted((*row.top, twin), key=lambda entry: -(entry.logprob or 0.0))
        row = replace(row, top=tuple(top[:-1] if top[-1] is not twin else top))
    if "listed-twice" in faults and row.top:
        row = replace(row, top=(row.top[0], *row.top[:-1]))
    for name, length in (("cap-5-cut", 5), ("short-top", 2)):
        if name in faults:
            row = replace(row, top=row.top[:length])
    return row


def revalued(entry: ListedToken, change: Callable[[float], float | None]) -> ListedToken:
    return entry if entry.logprob is None else replace(entry, logprob=change(entry.logprob))


def _shifted(entry: ListedToken, shift: float) -> ListedToken:
    return revalued(entry, lambda value: min(0.0, value + shift))


def _merge_colons(rows: list[ScoredToken]) -> list[ScoredToken]:
    merged: list[ScoredToken] = []
    for row in rows:
        before = [earlier.token.text.strip() for earlier in merged[-2:]]
        if before == ["Answer", ":"] and row.token.text.startswith(" "):
            row = _after_colon(row, merged.pop().token)
        merged.append(row)
    return merged


def _after_colon(row: ScoredToken, colon: ListedToken) -> ScoredToken:
    def join(entry: ListedToken) -> ListedToken:
        piece = b":" + (entry.piece or b"")
        joined = replace(entry, id=entry.id + _MERGED_IDS, text=":" + entry.text, piece=piece)
        return _shifted(joined, colon.logprob or 0.0)

    return each_entry(row, join)
