"""The faults that can be switched on, and those that take rows or choices out of any reply."""

from collections.abc import Collection, Iterable, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

from jevify.core.errors import InputError

# These strike once, when so many requests have come since they were switched on. A probe fits in.
MID_RUN_FAULTS = frozenset({"other-weights-after-outage", "other-weights-silently"})
REQUESTS_BEFORE_STRIKE = 200

FAULTS: Mapping[str, str] = MappingProxyType(
    {
        "no-prompt-rows": "`echo` and `prompt_logprobs` are accepted and ignored.",
        "one-prompt-row": "Only the last prompt row comes back.",
        "cached-rows-missing": "A repeated prompt comes back without the rows of its cached part.",
        "echo-off-by-one": "`echo` scores each token against the next position's row.",
        "merged-token": "In prompt rows, one token spans `Answer`'s colon and the answer.",
        "null-logprobs": "A 200 whose logprobs are null.",
        "absent-logprobs": "A 200 without the logprobs keys.",
        "empty-logprobs": "A 200 whose lists of rows are empty.",
        "finish-error": 'Text without rows, and `finish_reason: "error"`.',
        "after-temperature": "Reply values are taken after temperature: 1 and 0 at temperature 0.",
        "after-top-p": "Reply values are taken after top-p, which is 0.8 unless it is sent.",
        "floor-9999": "Values under 1e-5 read -9999.",
        "floor-float32": "Values under 1e-5 read -3.4e38.",
        "floor-infinity": "Values under 1e-5 read -Infinity.",
        "all-floors": "Every value reads -9999.",
        "nan-values": "Every value is NaN.",
        "null-values": "Every value is null.",
        "logits": "Logits stand in the logprob field.",
        "noise": "Values move by up to 0.02 nats from call to call.",
        "cache-noise": "Values move with how much of the prompt the cache served.",
        "bfloat16": "Logits and their normaliser are rounded to 0.125, so a row can exceed 1.",
        "twin-tokens": "The best token's mass is split between two ids that decode alike.",
        "listed-twice": "The best token is listed twice.",
        "short-top": "Only the best two tokens are listed, so labels fall outside the top k.",
        "cap-5-refused": "More than 5 alternatives are refused with a 400.",
        "cap-5-cut": "Lists of alternatives are cut to 5 without a word.",
        "drafted-tokens": "Reply tokens claim logprob 0 and have no alternatives.",
        "textless-alternatives": "Alternatives read `<token_id:N>`.",
        "no-bytes": "Tokens have no bytes, so a fragment of a character is only U+FFFD.",
        "gpt2-pieces": "Tokens come as vocabulary pieces such as `ĠA`.",
        "sentencepiece-pieces": "Tokens come as vocabulary pieces such as `▁A`.",
        "always-thinks": "The toy model reasons first, whatever the switches say.",
        "inline-reasoning": "Reasoning stays in the content, between its markers.",
        "lead-in": "The toy model writes `**` before its answer.",
        "lost-batch": "The tokens that come with the finish reason are lost, up to 50.",
        "batch-reordered": "The choices of a batch come back in reverse order.",
        "batch-short": "A batch comes back without its last choice.",
        "batch-joined": "A list of prompts is joined into one prompt.",
        "silent-truncation": "A prompt is cut to 512 tokens, with a 200.",
        "compaction": "In a chat of over 512 tokens, a summary replaces the earlier turns.",
        "uncached-count": "`prompt_tokens` leaves out what the cache served.",
        "doubled-first-token": "The prompt's start token is doubled.",
        "changed-template": "The toy's template gains a system line and a newline after each turn.",
        "prefill-continued": "A final assistant message is continued, whatever the flags say.",
        "prefill-closed": "A final assistant message is closed, whatever the flags say.",
        "prefill-as-user": "A final assistant message becomes a user turn.",
        "drops-system": "The template drops system messages.",
        "drops-user": "The template drops the text of user messages, as a reranker's may.",
        "drops-images": "Image parts are accepted and dropped.",
        "images-first": "The template moves each picture to the start of its message.",
        "last-image-only": "All pictures but the last are dropped without a word.",
        "cap-3-images-refused": "More than 3 pictures are refused with a 400.",
        "fixed-sampling": "Sampling gives the best token at any temperature.",
        "stuck-temperature": "Sampling is at temperature 0.7, whatever is sent.",
        "stuck-top-p": "Sampling keeps the top 0.9 of the row, whatever is sent.",
        "stuck-min-p": "Sampling drops tokens under 0.05 of the best, whatever is sent.",
        "stuck-penalty": "Sampling has a repetition penalty of 1.1 over the last 128 tokens.",
        "forcing-ignored": "A grammar of token ids is accepted and ignored.",
        "forcing-bends": "Values are taken after a token is forced, so it seems certain.",
        "unasked-stream": "Replies are streamed: many tokens a chunk, null deltas, keep-alives.",
        "stream-error": "Replies are a 200 stream that ends in an error event.",
        "stream-breaks": "Replies are a stream whose connection closes before the end.",
        "flaky": "Every tenth call fails with a passing 502 or 503.",
        "no-quota": "Every generation request gets OpenAI's 429 with `insufficient_quota`.",
        "other-weights": "Other toy weights answer under the same name.",
        "mixed-weights": "A tenth of the requests, at random, go to other toy weights.",
        "other-weights-after-outage": "In mid-run: a restart, three 503s, then other toy weights.",
        "other-weights-silently": "In mid-run: other toy weights, with no sign at all.",
    }
)

Choice = TypeVar("Choice")

_NULLING = ("null-logprobs", "finish-error")


def checked_faults(names: Iterable[str]) -> set[str]:
    faults = {names} if isinstance(names, str) else set(names)
    if unknown := sorted(faults - FAULTS.keys()):
        raise InputError(f"Unknown fault {unknown[0]!r}. Choose from: {', '.join(FAULTS)}.")
    return faults


def omit_rows(reply: Any, faults: Collection[str]) -> Any:
    if not any(name in faults for name in (*_NULLING, "absent-logprobs", "empty-logprobs")):
        return reply
    if isinstance(reply, list):
        return [omit_rows(item, faults) for item in reply]
    if not isinstance(reply, dict):
        return reply
    kept = {}
    for key, value in reply.items():
        if not key.endswith(("logprobs", "completion_probabilities")):
            kept[key] = omit_rows(value, faults)
        elif "empty-logprobs" in faults:
            kept[key] = {name: [] for name in value} if isinstance(value, dict) else value and []
        elif "absent-logprobs" not in faults:
            kept[key] = None
    return kept


def spoil_batch(choices: list[Choice], faults: Collection[str]) -> list[Choice]:
    if "batch-short" in faults and len(choices) > 1:
        choices = choices[:-1]
    return choices[::-1] if "batch-reordered" in faults else choices
