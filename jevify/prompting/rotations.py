"""Other orders of a question's options, to average out a bias for positions."""

import re
from dataclasses import replace

from jevify.core.questions import Question

_REFERS_TO_OTHERS = re.compile(
    r"(?i:\b(all|none|both|neither|any|either|each|one|some) of (the |these |those )?"
    r"(above|below|these|those|them|previous|preceding|other|options|answers|choices|foregoing)"
    r"|\b(all|none) the above|^\W*(both|neither)\W*$)"
    r"|(?<![\w'])(\(?[A-H]\)?(,| and| or| nor| &|, and) \(?[A-H]\)?"
    r"|\(?[a-h]\)?( and| or| nor| &) \(?[a-h]\)?(?! \w)"
    r"|(?i:option|answer|choice)s? \(?[A-H]\)?)(?![\w'])"
)


def can_rotate(question: Question) -> bool:
    """Not levels, yes and no or an own prompt, and not options that speak of one another."""
    return (
        question.type == "choice"
        and not question.prompt
        and not any(
            _REFERS_TO_OTHERS.search(text)
            for option in question.options
            for text in (option.name, option.description)
        )
    )


def shifts(question: Question, rotations: int) -> list[int]:
    """Evenly spaced shifts, the first being none."""
    size = len(question.options)
    count = min(rotations, size) if rotations > 1 and can_rotate(question) else 1
    return [step * size // count for step in range(count)]


def rotated(question: Question, shift: int) -> Question:
    if not shift:
        return question
    return replace(question, options=question.options[shift:] + question.options[:shift])
