"""TypeSafe's System One: the request and the reply of POST /v1/systemone."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from jevify.core.answers import Response
from jevify.core.documents import as_text
from jevify.core.images import MAX_IMAGES
from jevify.core.questions import Option, Question, State, parse_question
from jevify.serve.bodies import (
    CONTENT,
    Body,
    check_question_count,
    checked,
    one_of,
    optional,
    required,
)
from jevify.serve.inquiry import Asked, Inquiry
from jevify.serve.limits import MAX_PLACEHOLDER_CHARACTERS
from jevify.serve.pictures import Gallery, Scene, inline_image, refuse_stray_images
from jevify.serve.problems import Invalid, Place, blaming


def read(body: Body, prompts: Mapping[str, Question] = {}) -> Inquiry:
    data, files = body.data, dict(body.files)
    optional(data, "model", (), str)
    state = required(data, "state", (), *CONTENT)
    entries = required(data, "questions", (), dict)
    check_question_count(entries)
    refuse_stray_images(data, (), "assets", "images")

    gallery = Gallery(_take_assets(optional(data, "assets", (), dict) or {}, files))
    scene = Scene(gallery)
    for at, image in enumerate(optional(data, "images", (), list) or ()):
        scene.add(inline_image(image, ("images", at)), ("images", at))
    for name, image in files.items():
        scene.add(image, (name,))
    about = State.of(scene.without_images(state, ("state",)))
    questions = {
        key: _question(entry, ("questions", key), scene.branch(), prompts)
        for key, entry in entries.items()
    }
    if gallery.unused:
        place = ("assets", next(iter(gallery.unused)))
        raise Invalid(place, "Nothing refers to this asset. Use it or leave it out.")
    return Inquiry(about, questions, partial(_reply, entries))


def _take_assets(entries: dict[str, Any], files: dict[str, bytes]) -> dict[str, bytes]:
    """Each placeholder's image. A part that an asset names is removed from `files`."""
    if len(entries) > MAX_IMAGES:
        raise Invalid(("assets",), f"The assets are more than the limit of {MAX_IMAGES} images.")
    assets = {}
    for name, entry in entries.items():
        if not name.strip() or len(name) > MAX_PLACEHOLDER_CHARACTERS:
            message = f"A placeholder needs 1 to {MAX_PLACEHOLDER_CHARACTERS} characters."
            raise Invalid(("assets",), message)
        place = ("assets", name)
        one_of(checked(entry, place, dict), "type", place, "image")
        part = optional(entry, "part", place, str)
        if part is None:
            encoded = required(entry, "data_base64", place, str)
            assets[name] = inline_image(encoded, (*place, "data_base64"))
        elif part in files:
            assets[name] = files.pop(part)
        else:
            raise Invalid(
                (*place, "part"), "The body has no part of this name, or another asset uses it."
            )
    return assets


def _question(entry: Any, place: Place, scene: Scene, prompts: Mapping[str, Question]) -> Asked:
    if not place[-1]:
        raise Invalid(place, "A question's id cannot be empty.")
    refuse_stray_images(checked(entry, place, dict), place)
    if name := optional(entry, "x_prompt", place, str):
        if name not in prompts:
            message = f"There is no such prompt. The server has: {', '.join(prompts) or 'none'}."
            raise Invalid((*place, "x_prompt"), message)
        if entry.get("instructions") or entry.get("criteria"):
            raise Invalid(
                place,
                "A question with x_prompt cannot have instructions or criteria. Put the prompt's "
                "values in the state.",
            )
        return Asked(prompts[name], tuple(scene.images))
    kind = one_of(entry, "type", place, "noul", "choice", "score")
    instructions = optional(entry, "instructions", place, *CONTENT)
    instructions = scene.without_images(instructions, (*place, "instructions"))
    criteria = _criteria(kind, entry, place, scene)
    with blaming((*place, "criteria")):
        question = parse_question(
            {"type": kind, "instructions": instructions, "criteria": criteria}
        )
    return Asked(question, tuple(scene.images))


def _criteria(kind: str, entry: dict[str, Any], place: Place, scene: Scene) -> Any:
    inside = (*place, "criteria")
    if kind == "score":
        return [
            scene.without_images(checked(level, (*inside, at), *CONTENT), (*inside, at))
            for at, level in enumerate(required(entry, "criteria", place, list))
        ]
    given = (required if kind == "choice" else optional)(entry, "criteria", place, dict) or {}
    criteria = {}
    for name in given:
        shown = scene.marked(name, inside) if kind == "choice" else name
        if shown in criteria:
            raise Invalid(
                (*inside, name),
                "Two options are the same once images become [image N]. Rename one.",
            )
        description = optional(given, name, inside, *CONTENT)
        criteria[shown] = scene.without_images(description, (*inside, name))
    return criteria


def _reply(entries: dict[str, Any], response: Response) -> dict[str, Any]:
    """Options and levels come back as the caller wrote them, not as the model saw them."""
    answers = dict(response.answers)
    for key, answer in response.answers.items():
        if answer.type != "noul" and not answer.question.prompt:
            options = tuple(Option(as_text(name)) for name in entries[key]["criteria"])
            answers[key] = replace(answer, question=Question(answer.type, "", options))
    return replace(response, answers=answers).to_json()
