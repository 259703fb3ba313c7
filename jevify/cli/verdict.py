"""`ask --test`: a yes/no answer as an exit code."""

from collections.abc import Mapping

from jevify.core.answers import Answer, Response
from jevify.core.display import shorten
from jevify.core.errors import InputError
from jevify.core.questions import Question

YES, NO, UNSURE = 0, 1, 5


def check_flags(
    questions: Mapping[str, Question], test: bool, least: float | None, max_error: float | None
) -> None:
    if max_error is not None and not 0 < max_error < 1:
        raise InputError(f"--max-error is a fraction, such as 0.05, not {max_error:g}.")
    if least is not None and not test:
        raise InputError("--min works only with --test. Add --test, or drop --min.")
    if least is not None and not 0.5 <= least <= 1:
        raise InputError(f"--min is a probability from 0.5 to 1, such as 0.8, not {least:g}.")
    if not test:
        return
    first, *others = questions.values()
    if others:
        raise InputError("--test gives one exit code, so it takes one question. Use --json.")
    if sorted(name.casefold() for name in first.names) != ["no", "yes"]:
        raise InputError(
            "--test needs a yes/no question, with no --option or --level. To act on another "
            "answer, drop --test and read the first line, or use --json."
        )


def require_thresholds(response: Response, max_error: float) -> None:
    for answer in response.answers.values():
        if answer.max_error is None or answer.max_error > max_error:
            found = f"has one only for {answer.max_error:g}" if answer.max_error else "has none"
            raise InputError(
                f"--max-error {max_error:g} needs a tuned threshold, and "
                f"{shorten(answer.question.text, 80)!r} {found}. Tune it on labelled rows: "
                f"jevify tune FILE --max-error {max_error:g}",
                code="not_tuned",
            )


def exit_code(answer: Answer, least: float | None) -> int:
    proven = max(answer.values) - answer.error_bound
    if answer.abstained or proven < (least or 0) or proven <= 0.5:
        return UNSURE
    return YES if answer.choice.casefold() == "yes" else NO
