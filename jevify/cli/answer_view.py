"""Answers for people: bars on a terminal, and plain text in a pipe."""

import sys

from jevify.core.answers import Answer, Response
from jevify.core.display import printable, shorten
from jevify.core.questions import grades_of, mean_grade

_MOST_OPTIONS_SHOWN = 12


def show_answers(response: Response, *, with_ids: bool) -> None:
    for number, (key, answer) in enumerate(response.answers.items()):
        if number:
            print()
        prefix = f"{key}: " if with_ids else ""
        if sys.stdout.isatty():
            _draw(prefix + _in_a_sentence(answer), answer)
        else:
            # Bare, since scripts take this line as the answer.
            _print(_line(prefix + _verdict(answer), 200), answer)


def _print(headline: str, answer: Answer) -> None:
    print(headline)
    for at in _order(answer):
        print(f"  {answer.values[at]:.4f}  {_name(answer, at, 200)}")
    print(f"  {_footer(answer)}")


def _draw(headline: str, answer: Answer) -> None:
    from rich.bar import Bar
    from rich.table import Table
    from rich.text import Text

    from jevify.cli import screen

    order = _order(answer)
    table = Table.grid(padding=(0, 2))
    for at in order[:_MOST_OPTIONS_SHOWN]:
        value = answer.values[at]
        bar = Bar(1, 0, value, width=30, color="green" if value == max(answer.values) else "blue")
        table.add_row(Text(f"  {_name(answer, at, 36)}"), bar, f"{value:.4f}")
    if rest := order[_MOST_OPTIONS_SHOWN:]:
        table.add_row(f"  {len(rest)} more", "", f"{sum(answer.values[at] for at in rest):.4f}")
    screen.sentence(headline, "bold")
    screen.draw(table)
    screen.draw(Text(f"  {_footer(answer)}", "dim"))


def _in_a_sentence(answer: Answer) -> str:
    found = f"{_line(answer.choice, 200)}, with probability {max(answer.values):.3f}."
    if answer.abstained:
        return f"The model abstains. Its likeliest answer is {found}"
    if answer.type == "score":
        return f"The score is {_score(answer, 'on a scale of')}. The likeliest level is {found}"
    return f"The answer is {found}"


def _verdict(answer: Answer) -> str:
    verdict = answer.choice
    if answer.type == "score":
        verdict = f"{_score(answer, 'of')} (likeliest: {verdict})"
    return f"abstained (would be {verdict})" if answer.abstained else verdict


def _score(answer: Answer, joined_by: str) -> str:
    grades = grades_of(answer.question) or range(len(answer.values))
    return f"{mean_grade(grades, answer.values):.2f} {joined_by} {grades[0]} to {grades[-1]}"


def _order(answer: Answer) -> list[int]:
    places = range(len(answer.values))
    return sorted(places, key=lambda at: -answer.values[at] if answer.type == "choice" else at)


def _name(answer: Answer, at: int, width: int) -> str:
    name = _line(answer.question.names[at], width)
    if answer.rung == "sampled":
        name += f" (±{answer.error_bound:.2f})"
    return f"{name} (unseen)" if at in answer.unseen else name


def _footer(answer: Answer) -> str:
    parts = [f"read by {answer.rung}"]
    if answer.label_mass is not None:
        parts.append(f"label mass {answer.label_mass:.3f}")
    if answer.rung != "native":
        parts.append(f"error bound {answer.error_bound:.2g}")
    if answer.noise:
        parts.append(f"the server's noise ±{answer.noise:.2g}")
    if answer.packed:
        parts.append("packed")
    if answer.flipped:
        parts.append("the top option changes with the options' order")
    if answer.raw_values:
        raw = answer.raw_values[answer.values.index(max(answer.values))]
        parts.append(f"{raw:.4f} before tuning and rotations")
    return ", ".join(parts)


def _line(text: str, width: int) -> str:
    return printable(shorten(text, width))
