"""How each question is asked: a function of the question and the recipe, and of no reply."""

from functools import lru_cache
from typing import NamedTuple

from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.questions import Question
from jevify.prompting.labels import share_a_first_word
from jevify.prompting.wording import Style
from jevify.recipe.schema import Recipe
from jevify.recipe.tunings import Tuning, fit_for


class Setup(NamedTuple):
    """The wording, the rotations and the tuning of one question."""

    style: Style
    rotations: int = 1
    tuning: Tuning | None = None


class Setups:
    """`fits` are the tunings in force, and `notices` say why others are not.

    `examples` is the digest of the few-shot examples that prompts will hold, if any.
    """

    def __init__(
        self,
        recipe: Recipe,
        *,
        tuned: bool,
        rotations: int | None,
        examples: str | None,
        same_model: bool,
    ) -> None:
        if rotations is not None and rotations < 1:
            raise InputError(f"{flag('rotations')} must be 1 or more.")
        record, prompt = recipe.proven(), recipe.prompt
        self.rotations, self.examples = rotations, examples
        self.style = Style(
            record.mode,
            prompt.labels,
            record.prefill,
            prompt.system,
            prompt.layout,
            prompt.think_tokens,
            special_tokens=tuple(record.special_tokens),
        )
        saved = recipe.tuning.fits if tuned and recipe.tuning else []
        current = [fit for fit in saved if recipe.is_current(fit, same_model)]
        self.fits = [
            fit
            for fit in current
            if fit.examples == examples and rotations in (None, fit.rotations)
        ]
        self.notices = []
        if len(current) < len(saved):
            self.notices.append(
                "A tuning in the recipe was made for other settings or weights, or for a probe "
                "that is not known to be of these weights. It is not applied. Tune again, or "
                "delete it."
            )
        if len(self.fits) < len(current):
            self.notices.append(
                "A tuning was fitted without these examples or rotations, or with others, and is "
                "not applied."
            )
        self._untuned = Setup(self.style, rotations or 1)
        self._tuned = lru_cache(maxsize=1024)(self._find_tuned)

    def of(self, question: Question) -> Setup:
        return self._tuned(question) if self.fits else self._untuned

    def _find_tuned(self, question: Question) -> Setup:
        fit = fit_for(question, self.fits)
        if fit is None:
            return self._untuned
        style = self.style.but(**fit.prompt.model_dump()) if fit.prompt else self.style
        if fit.phrases and style.labels == "auto" and not share_a_first_word(question.names):
            style = style.but(labels="phrases")
        return Setup(style, fit.rotations, fit)
