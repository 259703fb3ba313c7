"""What each fault must lead to on each dialect. A pair that is not named must give the truth."""

from typing import NamedTuple

# The dialects, by the rows that they serve.
ONLY_REPLY_ROWS = {
    *("openai", "llama-server", "ollama", "mlx", "openrouter"),
    *("openai-reasoning", "azure", "tgi", "lm-studio"),
}
ONLY_PROMPT_ROWS = {"tensorfold", "colibri"}  # colibri's reply rows name no alternatives
# These are read through the reply, while that is sound.
BOTH_ROWS = {"vllm", "dynamo", "sglang", "together", "fireworks"}
NO_ROWS = {"colibri-inkling", "colibri-1.6", "dynamo-lost-batch"}  # with any fault or none
WITH_ROWS = ONLY_REPLY_ROWS | ONLY_PROMPT_ROWS | BOTH_ROWS
# Where no rows can be proven, these answer on their own decision route, unless that fails too.
WITH_NATIVE = {"colibri", "colibri-inkling", "sglang"}
STOPS_NATIVE = {"always-thinks", "stream-error", "stream-breaks", "no-quota"}

# By the way that they are read when healthy.
READ_BY_REPLY = ONLY_REPLY_ROWS | BOTH_ROWS
READ_BY_ID = {"vllm", "sglang"}
READ_BY_TOP_K = READ_BY_REPLY - READ_BY_ID
ONLY_5_LISTED = {"tgi", "fireworks"}
NO_PREFILL = {
    "openai",
    "ollama",
    "mlx",
    "openai-reasoning",
    "azure",
    "lm-studio",
    "together",
    "fireworks",
}
# colibri is read on a raw prompt, which has no template, no turns and no images.
READ_IN_CHAT = WITH_ROWS - {"colibri"}
# These append the answer to a chat turn, where a spelling with a leading space cannot be scored.
SCORED_IN_CHAT = {"tensorfold", "dynamo"}
# sglang is read on /generate, which never streams.
READ_ON_A_STREAMING_ROUTE = WITH_ROWS - {"sglang"}

ENDS_A_PREFILL = {"prefill-closed", "prefill-as-user"}

# These differ from an earlier dialect only in the shape of a request or of its rows, so they meet
# only the faults that spoil a shape.
VARIANTS = {"openai-reasoning", "azure", "tgi", "lm-studio", "together", "fireworks", *NO_ROWS}
OF_SHAPES = {
    *("null-logprobs", "absent-logprobs", "empty-logprobs", "finish-error", "null-values"),
    *("floor-9999", "logits", "gpt2-pieces", "silent-truncation", "drops-images", "flaky"),
}
# They bend only which token is drawn. tests/rungs/test_sampled.py meets them.
OF_SAMPLERS = {"stuck-temperature", "stuck-top-p", "stuck-min-p", "stuck-penalty"}
# They break what the probe assumes of any server. tests/probing/test_premises.py meets them.
OF_PREMISES = {"drops-user", "compaction", "mixed-weights"}


class Failure(NamedTuple):
    dialects: set[str]
    code: int
    reason: str


class Ceiling(NamedTuple):
    dialects: set[str]
    bound: float
    reason: str


# The fault is there from the start, and the probe must fail.
FROM_THE_START = {
    "no-prompt-rows": Failure(ONLY_PROMPT_ROWS, 3, "their only rows are gone"),
    "one-prompt-row": Failure(ONLY_PROMPT_ROWS, 3, "one row does not show where it stands"),
    "cached-rows-missing": Failure(ONLY_PROMPT_ROWS, 3, "a second question would lack rows"),
    "echo-off-by-one": Failure({"colibri"}, 3, "its only rows are those of other positions"),
    "merged-token": Failure({"colibri"}, 3, "no row holds the answer apart from `Answer:`"),
    "null-logprobs": Failure(WITH_ROWS, 3, "no rows"),
    "absent-logprobs": Failure(WITH_ROWS, 3, "no rows"),
    "empty-logprobs": Failure(WITH_ROWS, 3, "no rows"),
    "finish-error": Failure(WITH_ROWS, 3, "no rows"),
    "after-temperature": Failure({"colibri"}, 3, "the reply that vouches for its echo is bent"),
    "all-floors": Failure(WITH_ROWS, 3, "no values"),
    "nan-values": Failure(WITH_ROWS, 3, "no values"),
    "null-values": Failure(WITH_ROWS, 3, "no values"),
    "logits": Failure(WITH_ROWS, 3, "part of a row of logits cannot be normalised"),
    "drafted-tokens": Failure(
        ONLY_REPLY_ROWS | {"colibri"}, 3, "no reply row, to read or to vouch for colibri's echo"
    ),
    "textless-alternatives": Failure(ONLY_REPLY_ROWS, 3, "no other label can be found or scored"),
    "always-thinks": Failure(
        WITH_ROWS - {"tensorfold"},  # whose appended answer stands behind an empty thought
        3,
        "the first row is reasoning, and a raw prompt is no way round a model's habits",
    ),
    "lead-in": Failure(NO_PREFILL, 3, "the first row holds `**`, which cannot be prefilled"),
    "prefill-as-user": Failure(
        {"tensorfold", "vllm", "dynamo"},
        3,
        "chat prompt rows score a user's turn; reply rows differ, and neither is known to be right",
    ),
    "lost-batch": Failure(
        ONLY_REPLY_ROWS - {"llama-server"}, 3, "nothing keeps a reply going past its first batch"
    ),
    "stream-error": Failure(WITH_ROWS, 3, "the server fails on every OpenAI-style route"),
    "stream-breaks": Failure(WITH_ROWS, 3, "the server fails on every OpenAI-style route"),
    "no-quota": Failure(WITH_ROWS, 3, "nothing is generated"),
}

# The fault sets in behind a recipe, whose rung must not give way to another in silence.
AFTER_THE_PROBE = {
    "no-prompt-rows": Failure(ONLY_PROMPT_ROWS, 4, "their rows are gone"),
    "one-prompt-row": Failure(ONLY_PROMPT_ROWS, 4, "the row count is wrong"),
    "cached-rows-missing": Failure(ONLY_PROMPT_ROWS, 4, "the second question lacks rows"),
    "echo-off-by-one": Failure({"colibri"}, 4, "the canaries move"),
    "merged-token": Failure({"colibri"}, 4, "no row holds the answer apart from `Answer:`"),
    "null-logprobs": Failure(WITH_ROWS, 4, "no rows"),
    "absent-logprobs": Failure(WITH_ROWS, 4, "no rows"),
    "empty-logprobs": Failure(WITH_ROWS, 4, "no rows"),
    "finish-error": Failure(WITH_ROWS, 4, "no rows"),
    "after-temperature": Failure(READ_BY_REPLY, 4, "the recipe reads at 0, which gives 1 and 0"),
    "all-floors": Failure(WITH_ROWS, 4, "no values"),
    "nan-values": Failure(WITH_ROWS, 4, "no values"),
    "null-values": Failure(WITH_ROWS, 4, "no values"),
    "logits": Failure(WITH_ROWS, 4, "values above 0"),
    "cap-5-refused": Failure(READ_BY_TOP_K | {"tensorfold"}, 3, "the recipe asks for more than 5"),
    "drafted-tokens": Failure(READ_BY_REPLY, 4, "the reply has no row"),
    "textless-alternatives": Failure(
        # llama-server forces each label. sglang's tokenizer route gives no text either.
        (ONLY_REPLY_ROWS - {"llama-server"}) | {"sglang"},
        4,
        "no other label can be found or scored",
    ),
    "always-thinks": Failure(READ_IN_CHAT, 4, "reasoning opens before or behind the answer"),
    "lead-in": Failure(READ_IN_CHAT, 4, "the row holds `**`, and the recipe has no prefill"),
    "doubled-first-token": Failure({"sglang"}, 4, "it counts more tokens than the ids it was sent"),
    "bfloat16": Failure(
        WITH_ROWS - {"mlx", "colibri"}, 4, "rows exceed 1 by more than was measured"
    ),
    "lost-batch": Failure(READ_BY_REPLY, 4, "the reply of one token is lost"),
    "changed-template": Failure({"tensorfold"}, 4, "other rows follow the answer"),
    "prefill-continued": Failure({"tensorfold"}, 4, "no rows follow the answer"),
    "prefill-closed": Failure(
        READ_BY_REPLY - NO_PREFILL, 4, "the row behind the beginning of a word is a new turn's"
    ),
    "prefill-as-user": Failure(
        READ_IN_CHAT - NO_PREFILL, 4, "the answer, or its beginning, lands in a user's turn"
    ),
    "drops-images": Failure(READ_IN_CHAT, 4, "images were proven, and are no longer seen"),
    "stream-error": Failure(READ_ON_A_STREAMING_ROUTE, 3, "the server reports a failure"),
    "stream-breaks": Failure(READ_ON_A_STREAMING_ROUTE, 3, "no reply arrives whole"),
    "no-quota": Failure(WITH_ROWS, 3, "nothing is generated"),
}
# No single reply need show these. Once they set in behind a recipe, it takes `probe --check`.
SEEN_ONLY_BY_A_CHECK = {"echo-off-by-one", "drops-images"}

# The most that `x_error_bound` may be in a true answer.
CEILING = 0.01
_FILLERS = 0.021, "the toy's 0.02 on filler words is out of sight, and might be a label's"
_TOP_5 = [
    Ceiling(READ_BY_TOP_K | {"tensorfold"}, *_FILLERS),
    Ceiling(NO_PREFILL, 0.04, "their three words have six spellings, so one is out of sight too"),
    Ceiling({"mlx"}, 0.1, "and rounding hides how much the row leaves over"),
]
WHEN_HEALTHY = [
    Ceiling(ONLY_5_LISTED, 0.04, "a spelling of three words is out of sight"),
    Ceiling({"mlx"}, 0.03, "rounding hides how much the row leaves over"),
]
HIGHER_CEILINGS = {
    "cap-5-refused": _TOP_5,
    "cap-5-cut": _TOP_5,
    "drafted-tokens": [Ceiling({"dynamo"}, *_FILLERS)],
    "textless-alternatives": [Ceiling(SCORED_IN_CHAT, *_FILLERS)],
    "short-top": [
        Ceiling(SCORED_IN_CHAT, *_FILLERS),
        Ceiling(ONLY_REPLY_ROWS, 0.34, "three of the five letters are out of sight"),
    ],
}

# The faults that change no reply to what the client sends by default.
NEVER_REACHED = {
    "batch-reordered": "one choice is asked for",
    "batch-short": "one choice is asked for",
    "batch-joined": "a prompt is never a list",
}
