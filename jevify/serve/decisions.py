"""OpenAI's Decisions API: the request and the reply of POST /v1/decisions."""

import json
from functools import partial
from typing import Any

from jevify.core.answers import Answer, Response
from jevify.core.documents import as_text
from jevify.core.questions import Question, State
from jevify.serve.bodies import Body, check_question_count, checked, one_of, optional, required
from jevify.serve.inquiry import Asked, Inquiry
from jevify.serve.pictures import Gallery, Scene, inline_image, refuse_stray_images
from jevify.serve.problems import Invalid, Place, blaming

_ROLES = ("user", "system", "developer", "assistant")
_TEXT_FIELDS = {"input_text": "text", "output_text": "text", "refusal": "refusal"}
_CALL_FIELDS = {"function_call": "arguments", "custom_tool_call": "input"}
_CALL_OUTPUTS = ("function_call_output", "custom_tool_call_output")


def read(body: Body) -> Inquiry:
    data = body.data
    if body.files:
        raise Invalid((), "This route takes no files. Send images as input_image parts.")
    optional(data, "model", (), str)
    refuse_stray_images(data, ())
    scene = Scene(Gallery({}))
    state = _state(required(data, "input", (), str, list), scene)
    entries = required(data, "questions", (), list)
    check_question_count(entries)
    questions = {
        str(at): _question(entry, ("questions", at), scene.branch())
        for at, entry in enumerate(entries)
    }
    return Inquiry(State(state), questions, partial(_reply, entries))


def _state(given: str | list[Any], scene: Scene) -> str:
    """A lone user message is its text. Anything more becomes a transcript."""
    if isinstance(given, str):
        return as_text(scene.without_images(given, ("input",)))
    tools: dict[str, str] = {}
    turns = [_turn(item, ("input", at), scene, tools) for at, item in enumerate(given)]
    if [speaker for speaker, _ in turns] == ["user"]:
        return turns[0][1]
    return "\n\n".join(f"{speaker}: {text}" for speaker, text in turns)


def _turn(item: Any, place: Place, scene: Scene, tools: dict[str, str]) -> tuple[str, str]:
    """Who speaks, and what they say. `tools` gathers a label for each call, by its id."""
    refuse_stray_images(checked(item, place, dict), place)
    kind = one_of(
        {"type": "message"} | item, "type", place, "message", *_CALL_FIELDS, *_CALL_OUTPUTS
    )
    if kind == "message":
        return one_of(item, "role", place, *_ROLES), _text(item, "content", place, scene)
    call = required(item, "call_id", place, str)
    if kind in _CALL_FIELDS:
        # A call's id is random text, so the prompt gets a number.
        tools[call] = f"call {len(tools) + 1} ({required(item, 'name', place, str)})"
        return f"tool {tools[call]}", _text(item, _CALL_FIELDS[kind], place, scene)
    if call not in tools:
        raise Invalid((*place, "call_id"), "No earlier call has this id.")
    return f"output of {tools[call]}", _text(item, "output", place, scene)


def _text(parent: dict[str, Any], name: str, place: Place, scene: Scene) -> str:
    content = required(parent, name, place, str, list)
    if isinstance(content, str):
        return as_text(scene.without_images(content, (*place, name)))
    return "\n".join(_part(part, (*place, name, at), scene) for at, part in enumerate(content))


def _part(part: Any, place: Place, scene: Scene) -> str:
    checked(part, place, dict)
    kind = one_of(part, "type", place, *_TEXT_FIELDS, "input_image", "input_json")
    if kind == "input_image":
        url = required(part, "image_url", place, str)
        return scene.add(inline_image(url, (*place, "image_url")), place)
    if kind == "input_json":
        data = scene.without_images(required(part, "data", place, object), (*place, "data"))
        return json.dumps(data, ensure_ascii=False)
    return as_text(scene.without_images(required(part, _TEXT_FIELDS[kind], place, str), place))


def _question(entry: Any, place: Place, scene: Scene) -> Asked:
    kind = one_of(checked(entry, place, dict), "type", place, "predicate", "choice", "score")
    optional(entry, "name", place, str)
    refuse_stray_images(entry, place)
    instructions = _text(entry, "instructions", place, scene)
    with blaming(place):
        if kind == "predicate":
            question = Question.noul(instructions)
        elif kind == "choice":
            question = Question.choice(instructions, _choices(entry, place))
        else:
            levels = _described(entry, "levels", place, "label", str)
            texts = [": ".join(filter(None, level)) for level in levels]
            question = Question.score(instructions, texts)
    return Asked(question, tuple(scene.images))


def _choices(entry: dict[str, Any], place: Place) -> dict[str, str | None]:
    choices = _described(entry, "choices", place, "value", str, bool)
    if len({value for value, _ in choices}) < len(choices):
        raise Invalid((*place, "choices"), "A value is given twice. Give it once.")
    plain = {as_text(value): about for value, about in choices}
    if len(plain) == len(choices):
        return plain
    # Only quotes tell "true" from true.
    return {json.dumps(value, ensure_ascii=False): about for value, about in choices}


def _described(
    entry: dict[str, Any], name: str, place: Place, key: str, *kinds: type
) -> list[tuple[Any, str | None]]:
    pairs = []
    for at, item in enumerate(required(entry, name, place, list)):
        inside = (*place, name, at)
        refuse_stray_images(checked(item, inside, dict), inside)
        about = optional(item, "description", inside, str)
        pairs.append((required(item, key, inside, *kinds), about))
    return pairs


def _reply(entries: list[dict[str, Any]], response: Response) -> dict[str, Any]:
    pairs = zip(entries, response.answers.values(), strict=True)
    return {
        "model": response.model,
        "answers": [
            {"type": entry["type"], "name": entry.get("name")}
            | _outcome(entry, answer)
            | answer.extras()
            for entry, answer in pairs
        ],
        "usage": {
            "input_tokens": response.input_tokens,
            "output_tokens": response.output_tokens,
            "total_tokens": response.input_tokens + response.output_tokens,
            # The contract requires these counts. They are not measured.
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
            "x_requests": response.requests,
        },
    }


def _outcome(entry: dict[str, Any], answer: Answer) -> dict[str, Any]:
    if answer.type == "noul":
        return {"probability": answer.noul}
    if answer.type == "choice":
        options = [{"value": choice["value"]} for choice in entry["choices"]]
        outcome = options[answer.question.names.index(answer.choice)]["value"]
    else:
        options = [{"value": at, "label": one["label"]} for at, one in enumerate(entry["levels"])]
        outcome = answer.score
    pairs = zip(options, answer.values, strict=True)
    return {
        answer.type: outcome,
        "confidence": answer.confidence,
        "probabilities": [option | {"probability": value} for option, value in pairs],
    }
