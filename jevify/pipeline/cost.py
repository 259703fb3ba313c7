"""What a job would send and cost, found out without asking; and a warning where it costs more."""

from collections.abc import Iterable
from math import ceil
from typing import Any

from jevify.core.files import Warn
from jevify.pipeline.planning import PlannedItem
from jevify.prompting import wording
from jevify.prompting.labels import choose_labels
from jevify.reading.adjusting import Readout
from jevify.runs.publishing import DryRun
from jevify.session import Done, ReadRequest, Session

_PROMPTS_SHOWN = 3
_A_PICTURE = "<picture>"
_READINGS_SEEN = 5
_MANY_REQUESTS = 8


def dry_run(session: Session, unanswered: Iterable[PlannedItem]) -> DryRun:
    items, requests, prompts = 0, 0, list[dict[str, Any]]()
    seen: set[object] = set()
    for planned in unanswered:
        items += 1
        for request in planned.requests.values():
            sent = request.subject if request.method == "packed" else request.key
            if sent not in seen and request.key not in planned.replies:
                seen.add(sent)
                requests += _least_requests(session, request)
        for shift in planned.requests if planned.item.pair else [planned.shift or 0]:
            if len(prompts) < _PROMPTS_SHOWN:
                prompts.append({"id": planned.item.id} | _shown(session, planned.requests[shift]))
    return DryRun(items, requests, tuple(prompts))


def requests_a_reading(session: Session) -> int:
    record, samples = session.record, session.recipe.prompt.samples
    return ceil(samples / record.proof.choices) if record.rung == "sampled" else 1


def _least_requests(session: Session, request: ReadRequest) -> int:
    if request.method != "cloze":
        return requests_a_reading(session)
    return 1 if session.record.rung == "local_logits" else len(request.question.options)


def _shown(session: Session, request: ReadRequest) -> dict[str, Any]:
    _, state, question, style, _ = request
    if session.record.rung == "native":
        return {"text": state.text, "worded by the server": [question.text, *question.names]}
    if request.method == "cloze":
        prompt, continuations = wording.ask_for_cloze(state, question, style)
        more: dict[str, Any] = {"continuations": continuations}
    else:
        labels = choose_labels(question, style.labels)
        prompt = wording.ask_for_label(state, question, labels, style)
        prompt = prompt.padded(session.record.proof.padding)
        more = {"answers": list(labels.spellings if labels.are_custom else labels.names)}
    count, prompt = len(prompt.pictures), prompt.without_images(_A_PICTURE)
    is_chat = question.prompt.is_chat if question.prompt else style.mode == "chat"
    shown: dict[str, Any] = {"messages": prompt.messages()} if is_chat else {"text": prompt.raw()}
    extras = {"template_args": prompt.template_args, "images": count}
    return shown | {name: value for name, value in extras.items() if value} | more


class CostOfWords:
    """Options of several tokens can take many requests each, where their letters would take one.

    It warns once, early in a run. Only the user may change the prompt.
    """

    def __init__(self, warn: Warn) -> None:
        self._warn = warn
        self._readings = self._requests = 0

    def note(self, done: Done) -> None:
        readout = done.outcome
        if self._is_high() or not isinstance(readout, Readout) or readout.labels != "words":
            return
        if done.request.question.type == "noul" or readout.rung == "sampled":
            return
        self._readings += 1
        self._requests += done.cost.requests
        if self._is_high():
            self._warn(
                f"Each question is taking {_MANY_REQUESTS} requests or more, because the model "
                "answers in the options' own words. A letter often takes only one request. To use "
                "letters, set prompt.labels: letters in the recipe, and start a new run."
            )

    def _is_high(self) -> bool:
        mean = self._requests / max(self._readings, 1)
        return self._readings >= _READINGS_SEEN and mean >= _MANY_REQUESTS
