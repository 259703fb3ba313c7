"""The prompts that are worth trying on some rows."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product

from jevify.core import keys
from jevify.jobs.tuning.splitting import Case
from jevify.prompting.labels import MAX_WORD_OPTIONS, LabelRule, begin_alike, choose_labels
from jevify.prompting.wording import RAW_PREFILL, Style
from jevify.recipe.record import Layout
from jevify.recipe.tunings import TunedPrompt
from jevify.session import Session


def rivals(session: Session, cases: Sequence[Case], think_tokens: int) -> list[Style]:
    """Every other prompt that reads differently from the recipe's own, the most alike first."""
    own = session.setups.style
    if cases[0].item.question.prompt or session.record.rung == "native":
        return []
    layouts: list[Layout] = [own.layout]
    if any(case.item.about.text.strip() for case in cases):
        layouts += ["state_first", "question_first"]
    prefills = [own.prefill]
    if all(proof.continues for proof in session.record.in_use.values()):
        prefills += [RAW_PREFILL, ""] if own.mode == "chat" else [RAW_PREFILL]
    kinds = _label_kinds(own.labels, session.setups.auto, cases)
    styles = [
        own.but(labels=labels, prefill=prefill, layout=layout)
        for labels, prefill, layout in product(kinds, prefills, layouts)
    ]
    if think_tokens:
        styles.append(own.but(think_tokens=think_tokens))
    return list(dict.fromkeys(styles))[1:]


def faster_layout(session: Session, style: Style, cases: Sequence[Case]) -> Style | None:
    """The same prompt with the question first, where a cache would then hold it for every row."""
    shares_question = len({case.item.question for case in cases}) == 1
    is_text = not cases[0].item.question.prompt and all(
        case.item.about.text.strip() and not case.item.pictures for case in cases
    )
    if session.record.cache and shares_question and is_text and style.layout == "state_first":
        return style.but(layout="question_first")
    return None


def as_tuned(style: Style) -> TunedPrompt:
    if style.labels == "distinct":
        style = style.but(labels="auto")
    return TunedPrompt(**{name: getattr(style, name) for name in TunedPrompt.model_fields})


@lru_cache(maxsize=64)
def describe(style: Style) -> str:
    """A prompt's name for people, which is its name in the journal."""
    return keys.of_rival_prompt(style)


def _label_kinds(own: LabelRule, auto: LabelRule, cases: Sequence[Case]) -> list[LabelRule]:
    questions = list(dict.fromkeys(case.item.question for case in cases))
    kinds: list[LabelRule] = [own, "letters", auto]
    names = questions[0].names
    can_be_read = auto != "distinct" or not begin_alike(names)
    # Long or many words take several requests a row, which pays only for a short, fixed list.
    if len({q.names for q in questions}) == 1 and len(names) <= MAX_WORD_OPTIONS and can_be_read:
        kinds.append("words")
    by_effect: dict[tuple[bool, ...], LabelRule] = {}
    for kind in kinds:
        by_effect.setdefault(tuple(choose_labels(q, kind).are_letters for q in questions), kind)
    return list(by_effect.values())
