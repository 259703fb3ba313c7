"""The ways in which a prompt can be put to a server. A proof names one of `FORMS`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from jevify.core.prompt import Prompt
from jevify.recipe.record import FormName
from jevify.wire.replies import Reply, parse_generated, parse_reply

Fields = dict[str, Any]


class Request(NamedTuple):
    route: str
    body: Fields
    parse: Callable[[Any], Reply] = parse_reply


@dataclass(frozen=True)
class Form:
    """Plain text, to the completions route."""

    route: ClassVar[str] = "completions"
    description: str
    carries_images: bool = False
    sends_ids: bool = False  # for a row, the server tokenizes the prompt and is sent the ids

    def prompt(self, prompt: Prompt, answer: str, prefill_fields: Fields) -> Fields:
        return {"prompt": prompt.raw(answer)}

    def top_logprobs(self, k: int) -> Fields:
        return {"logprobs": k}

    def logprobs_of(self, ids: list[int]) -> Fields:
        return {"logprob_token_ids": ids, "return_tokens_as_token_ids": True, "logprobs": 1}


class Messages(Form):
    """Chat messages, to the completions route."""

    def prompt(self, prompt: Prompt, answer: str, prefill_fields: Fields) -> Fields:
        flags = prefill_fields if prompt.reply + answer else {}
        return flags | {"messages": prompt.messages(answer)}


class Chat(Messages):
    route = "chat/completions"

    def top_logprobs(self, k: int) -> Fields:
        return {"logprobs": True, "top_logprobs": k}

    def logprobs_of(self, ids: list[int]) -> Fields:
        return super().logprobs_of(ids) | {"logprobs": True}


FORMS: dict[FormName, Form] = {
    "chat": Chat("chat route", carries_images=True),
    "messages": Messages("messages on the completions route", carries_images=True),
    "raw": Form("raw prompt"),
    "chat_ids": Chat("chat template, on /generate", sends_ids=True),
    "raw_ids": Form("raw prompt, on /generate", sends_ids=True),
    "chat_grammar": Chat("chat template, on /completion"),
    "raw_grammar": Form("raw prompt, on /completion"),
}


def generate(prompt_ids: list[int], wanted: list[int], sampling: Fields) -> Request:
    """How a form that sends ids asks for the logprobs of some tokens."""
    body = {
        "input_ids": prompt_ids,
        "sampling_params": {"max_new_tokens": 1, **sampling},
        "return_logprob": True,
        "return_text_in_logprobs": True,
        "token_ids_logprob": wanted,
    }
    return Request("/generate", body, parse_generated)
