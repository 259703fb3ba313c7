"""Options of several tokens can take many requests each, where their letters would take one."""

from jevify.core.files import Warn
from jevify.session.asker import Outcome
from jevify.session.run import Done

_READINGS_SEEN = 5
_MANY_REQUESTS = 8


class CostOfWords:
    """Warns once, early in a run. Only the user may change the prompt."""

    def __init__(self, warn: Warn) -> None:
        self._warn = warn
        self._readings = self._requests = 0

    def note(self, done: Done) -> None:
        outcome = done.outcome
        if self._is_high() or not isinstance(outcome, Outcome):
            return
        answer = outcome.answer
        if answer.labels != "words" or answer.question.type == "noul" or answer.rung == "sampled":
            return
        self._readings += len(outcome.readings)
        self._requests += done.cost.requests
        if self._is_high():
            self._warn(
                f"The options' own words take {_MANY_REQUESTS} requests or more a question here. "
                "Letters often take one: set prompt.labels: letters in the recipe, and start anew."
            )

    def _is_high(self) -> bool:
        mean = self._requests / max(self._readings, 1)
        return self._readings >= _READINGS_SEEN and mean >= _MANY_REQUESTS
