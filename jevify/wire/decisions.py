"""The routes on which a server words a question itself, and answers with probabilities."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from jevify.core.errors import InputError
from jevify.core.images import Image
from jevify.core.prompt import Prompt
from jevify.core.questions import Question, State
from jevify.core.rows import Served
from jevify.recipe.record import FormName
from jevify.wire.forms import FORMS, Fields, Form, as_input
from jevify.wire.replies import Reply, costs_of, known_shape

_ID = "answer"


class Decided(NamedTuple):
    """What a decision route answered."""

    values: list[float]  # in the order of the options
    label_mass: float | None


@dataclass(frozen=True)
class DecisionForm(Form, ABC):
    """The shape of a request to a decision route."""

    def parse(self, body: Any) -> Reply:
        with known_shape(body):
            return Reply(decided=body, **costs_of(body))

    def body(self, state: State, question: Question) -> Fields:
        if question.type == "choice" and len(set(question.names)) < len(question.names):
            raise InputError(
                "Two options have the same name, so the server cannot tell them apart. Rename one."
            )
        return self._body(state, question)

    def answer(self, body: Any, question: Question) -> Decided:
        with known_shape(body):
            given, mass = self._answer(body)
            keys = question.names
            if question.type == "score":
                # Some servers count levels from 1.
                keys = tuple(str(at + ("0" not in given)) for at in range(len(keys)))
            if given.keys() != set(keys):
                raise KeyError
            return Decided(
                [float(given[key]) for key in keys], None if mass is None else float(mass)
            )

    @abstractmethod
    def _body(self, state: State, question: Question) -> Fields: ...

    @abstractmethod
    def _answer(self, body: Any) -> tuple[Mapping[str, Any], Any]:
        """Each option's probability, by its name or its level, and the label mass if it is told."""


class SystemOne(DecisionForm):
    """TypeSafe's /v1/systemone."""

    route = "systemone"

    def _body(self, state: State, question: Question) -> Fields:
        asked: Fields = {"type": question.type, "instructions": question.text}
        if question.type == "score":
            asked["criteria"] = list(question.names)
        elif question.type == "choice":
            asked["criteria"] = {one.name: one.description or None for one in question.options}
        elif question.descriptions:
            asked["criteria"] = _described(("true", "false"), question)
        return {"state": state.text, "questions": {_ID: asked}} | _images(state)

    def _answer(self, body: Any) -> tuple[Mapping[str, Any], Any]:
        answer = body["answers"][_ID]
        mass = answer.get(
            "x_label_mass", body.get("diagnostics", {}).get(_ID, {}).get("label_mass")
        )
        return _sides(answer["noul"]) if "noul" in answer else answer["probabilities"], mass


def verification_in(body: Any) -> Served:
    """Of a reply of `jevify serve` on /v1/systemone."""
    with known_shape(body):
        answer = body["answers"][_ID]
        return Served(
            rung=str(answer["x_rung"]),
            labels=answer["x_labels"],
            error_bound=float(answer["x_error_bound"]),
            noise=float(answer.get("x_noise", 0)),
            is_tuned="x_raw_probabilities" in answer,
            abstained=answer.get("x_abstained"),
            max_error=answer.get("x_max_error"),
            flipped=answer.get("x_flipped"),
            warnings=tuple(map(str, answer.get("x_warnings", ()))),
        )


class Decisions(DecisionForm):
    """OpenAI's shape, which vLLM serves too."""

    route = "decisions"

    def _body(self, state: State, question: Question) -> Fields:
        asked: Fields = {"type": question.type, "instructions": question.text}
        if question.type == "score":
            asked["levels"] = [{"label": name} for name in question.names]
        elif question.type == "choice":
            asked["choices"] = _options("value", question)
        else:
            # A predicate has no place for the descriptions of its sides.
            sides = (
                f"{name}: {text}" for name, text in _described(question.names, question).items()
            )
            asked = {
                "type": "predicate",
                "instructions": "\n".join([question.text, *sides]),
            }
        (turn,) = Prompt(state.content).with_images(*state.images).messages()
        seen = [turn | {"content": as_input(turn["content"])}] if state.images else state.text
        return {"input": seen, "questions": [asked]}

    def _answer(self, body: Any) -> tuple[Mapping[str, Any], Any]:
        (answer,) = body["answers"]
        if "probability" in answer:
            return _sides(answer["probability"]), answer.get("x_label_mass")
        given = {str(one["value"]): one["probability"] for one in answer["probabilities"]}
        return given, answer.get("x_label_mass")


class DecisionsById(DecisionForm):
    """SGLang's shape on the same path, which TensorFold serves too."""

    route = "decisions"

    def _body(self, state: State, question: Question) -> Fields:
        asked: Fields = {"id": _ID, "type": question.type, "question": question.text}
        if question.type == "score":
            asked["levels"] = list(question.names)
        elif question.type == "choice":
            asked["options"] = _options("name", question)
        else:
            asked |= {"type": "yes_no"} | _described(question.names, question)
        return {"input": state.text, "questions": [asked]} | _images(state)

    def _answer(self, body: Any) -> tuple[Mapping[str, Any], Any]:
        answer = body["answers"][_ID]
        return answer["probabilities"], answer.get("label_mass")


DECISION_FORMS: dict[FormName, DecisionForm] = {
    "systemone": SystemOne("/v1/systemone", carries_images=True),
    "decisions": Decisions("/v1/decisions", carries_images=True),
    "decisions_by_id": DecisionsById("/v1/decisions, with ids", carries_images=True),
}


def form_named(name: FormName) -> Form:
    return DECISION_FORMS[name] if name in DECISION_FORMS else FORMS[name]


def _options(key: str, question: Question) -> list[Fields]:
    return [
        {key: one.name} | ({"description": one.description} if one.description else {})
        for one in question.options
    ]


def _described(keys: tuple[str, ...], question: Question) -> dict[str, str]:
    pairs = zip(keys, question.options, strict=True)
    return {key: option.description for key, option in pairs if option.description}


def _images(state: State) -> Fields:
    urls = [image.data_url for image in state.images if isinstance(image, Image)]
    return {"images": urls} if urls else {}


def _sides(yes: Any) -> dict[str, float]:
    return {"yes": float(yes), "no": 1 - float(yes)}
