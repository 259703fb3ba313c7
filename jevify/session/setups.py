"""How each question is asked: a function of the question and the recipe, and of no reply."""

from functools import lru_cache
from typing import NamedTuple

from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.questions import Question
from jevify.prompting.labels import LABELS_VERSION, LabelRule, share_a_first_word
from jevify.prompting.wording import Style
from jevify.reading.adjusting import near_misses
from jevify.recipe.record import Record
from jevify.recipe.schema import Recipe
from jevify.recipe.tunings import Tuning, fit_for, meant_by

_OTHER_WEIGHTS = (
    "A tuning in the recipe is not applied: it was made for other settings or weights, or jevify "
    "cannot tell that the weights are the same. Tune again, or delete it."
)
_OTHER_EXAMPLES = (
    "A tuning in the recipe is not applied, because it was made with other few-shot examples or "
    "rotations. Give the same ones as when you tuned, or tune again."
)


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
        labels_version: int = LABELS_VERSION,
    ) -> None:
        if rotations is not None and rotations < 1:
            raise InputError(f"{flag('rotations')} must be 1 or more.")
        record, prompt = recipe.proven(), recipe.prompt
        self.rotations, self.examples = rotations, examples
        self.is_tuned = tuned
        self._record, self._labels, self.labels_version = record, prompt.labels, labels_version
        self.auto = _auto(record, labels_version)
        self.style = Style(
            record.mode,
            self.auto if prompt.labels == "auto" else prompt.labels,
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
        self._saved = saved
        self._why_not = {
            id(fit): _OTHER_EXAMPLES if fit in current else _OTHER_WEIGHTS
            for fit in saved
            if fit not in self.fits
        }
        self.notices = sorted(set(self._why_not.values()))
        self._untuned = Setup(self.style, rotations or 1)
        self._tuned = lru_cache(maxsize=1024)(self._find_tuned)

    def of(self, question: Question) -> Setup:
        return self._tuned(question) if self.fits else self._untuned

    def warnings(self, question: Question, *, packed: bool) -> tuple[str, ...]:
        """Why an answer lacks a tuning that its asker will expect."""
        # Of two that are as narrow the later wins, so one in force stands before one that is not.
        nearest = fit_for(question, [*self._saved, *self.fits])
        if why := self._why_not.get(id(nearest)):
            return (why,)
        return near_misses(question, self.of(question).tuning, self.fits, packed)

    def _find_tuned(self, question: Question) -> Setup:
        if meant := meant_by(question, self.fits):
            text, names = meant
            options = "" if tuple(names) == question.names else f" with the options {list(names)}"
            raise InputError(
                f"The recipe is tuned for {text!r}{options}. This question differs from that only "
                "in case, spaces or final punctuation, and would go without the tuning. Ask it as "
                f"it was tuned, or give {flag('tuned', False)}."
            )
        fit = fit_for(question, self.fits)
        if fit is None:
            return self._untuned
        style = self.style.but(
            **fit.prompt.model_dump() if fit.prompt else {"labels": self._labels}
        )
        if style.labels == "auto":
            has_phrases = fit.phrases and not share_a_first_word(question.names)
            auto = _auto(self._record, fit.labels_version)
            style = style.but(labels="phrases" if has_phrases else auto)
        return Setup(style, fit.rotations, fit)


def _auto(record: Record, version: int) -> LabelRule:
    """What `labels: auto` stands for on this server."""
    proof = record.proof
    reads_replies = record.in_use.keys() <= {"reply_logprobs", "token_ids"}
    is_first_token_only = reads_replies and proof.mode == "chat" and not proof.continues
    return "distinct" if version > 1 and is_first_token_only else "auto"
