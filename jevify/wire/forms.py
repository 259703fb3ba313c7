"""The ways in which a prompt can be put to a server. A proof names one of `FORMS`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

from jevify.core.prompt import Prompt
from jevify.recipe.record import FormName
from jevify.wire.replies import Reply, parse_generated, parse_reply, parse_response

Fields = dict[str, Any]


class Request(NamedTuple):
    """A body for a route, and how its reply is parsed."""

    route: str
    body: Fields
    parse: Callable[[Any], Reply] = parse_reply
    choices: int = 1


@dataclass(frozen=True)
class Form:
    """Plain text, to the completions route."""

    route: ClassVar[str] = "completions"
    description: str
    carries_images: bool = False
    sends_ids: bool = False  # for a row, the server tokenizes the prompt and is sent the ids

    def parse(self, body: Any) -> Reply:
        return parse_reply(body)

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
    """The chat completions route."""

    route = "chat/completions"

    def top_logprobs(self, k: int) -> Fields:
        return {"logprobs": True, "top_logprobs": k}

    def logprobs_of(self, ids: list[int]) -> Fields:
        return super().logprobs_of(ids) | {"logprobs": True}


class LegacyChat(Messages):
    """The chat route, where `logprobs` is a count as it is on the completions route."""

    route = "chat/completions"


class Responses(Messages):
    """OpenAI's Responses API."""

    route = "responses"

    def parse(self, body: Any) -> Reply:
        return parse_response(body)

    def prompt(self, prompt: Prompt, answer: str, prefill_fields: Fields) -> Fields:
        body = super().prompt(prompt, answer, prefill_fields)
        turns = [turn | {"content": as_input(turn["content"])} for turn in body.pop("messages")]
        return body | {"input": turns, "store": False}

    def top_logprobs(self, k: int) -> Fields:
        return {"include": ["message.output_text.logprobs"], "top_logprobs": k}


def as_input(content: str | list[Fields]) -> str | list[Fields]:
    """A message's content as OpenAI's newer routes take it."""
    if isinstance(content, str):
        return content
    return [
        {"type": "input_text", "text": part["text"]}
        if part["type"] == "text"
        else {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}
        for part in content
    ]


FORMS: dict[FormName, Form] = {
    "chat": Chat("chat route", carries_images=True),
    "chat_legacy": LegacyChat("chat route, with a count as logprobs", carries_images=True),
    "responses": Responses("responses route", carries_images=True),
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


def rows_from(ids: list[int | None], start: int, k: int) -> Request:
    """How such a form asks for the prompt's own rows."""
    body = {
        "input_ids": ids,
        "sampling_params": {"max_new_tokens": 0},
        "return_logprob": True,
        "return_text_in_logprobs": True,
        "logprob_start_len": start,
        "top_logprobs_num": k,
    }
    return Request("/generate", body, partial(parse_generated, side="input"))
