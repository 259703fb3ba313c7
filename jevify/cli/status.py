from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from jevify.cli import options
from jevify.cli.output import emit_json
from jevify.core.display import counted, shorten

if TYPE_CHECKING:
    from jevify import Status

_COLOURS = {"same": "green", "drifted": "red", "unreachable": "yellow"}


def status(
    recipes: Annotated[list[Path] | None, Argument(metavar="[RECIPE|FOLDER]...")] = None,
    check: Annotated[
        bool, Option("--check", help="Fail if any server has changed or is unreachable.")
    ] = False,
    json: options.Json = False,
) -> None:
    """List your recipes, and optionally check their servers.

    It searches the current folder, unless you name others.

    \b
    jevify status
    jevify status recipes/ --check
    """
    import jevify
    from jevify.cli.progress import in_the_foreground

    with in_the_foreground():
        result = jevify.status(recipes or (), check=check)
    if json:
        emit_json(result.to_json())
    else:
        _show(result)
    raise Exit(result.exit_code)


def _show(result: "Status") -> None:
    from jevify.cli import screen

    rows = result.to_json()["recipes"]
    recipes, good = counted(len(rows), "recipe"), sum("error" not in row for row in rows)
    outcome = "passed the check" if result.checked else "can be used. No server was asked"
    screen.sentence(f"{good} of {recipes} {outcome}.", "bold")
    titles = ["Recipe", "Model", "Rung", "Pictures", "Probed"]
    cells: list[list[screen.Cell]] = [list(_cells(row)) for row in rows]
    if any(row["tunings"] for row in rows):
        titles.append("Tuning")
        for own, row in zip(cells, rows, strict=True):
            own.append(_tunings(row["tunings"]))
    if result.checked:
        titles.append("Check")
        for own, row in zip(cells, rows, strict=True):
            own.append(screen.verbatim(row["verdict"] or "-", _COLOURS.get(row["verdict"], "")))
    screen.table(titles, cells)
    screen.paragraph(*(line for row in rows for line in _problems(row)))


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    if not row["rung"]:
        return row["path"], row["model"] or "-", "-", "-", "never" if row["url"] else "-"
    pictures = "yes" if row["images"] else "no"
    return (
        row["path"],
        _last_part(row["model"] or "-"),
        row["rung"],
        pictures,
        _age(row["probed_at"]),
    )


def _last_part(model: str) -> str:
    """A model's name is often the whole path of its file."""
    return model.rstrip("/").rpartition("/")[2]


def _age(probed_at: str) -> str:
    with suppress(ValueError):
        days = (date.today() - date.fromisoformat(probed_at)).days
        return f"{counted(days, 'day')} ago" if days > 0 else "today"
    return probed_at


def _tunings(tunings: list[dict[str, Any]]) -> str:
    applying = sum(one["applies"] for one in tunings)
    return f"{applying} of {len(tunings)} in use" if tunings else "none"


def _problems(row: dict[str, Any]) -> list[str]:
    if "error" in row:
        message = row["error"]["message"]
        return [message if message.startswith(row["path"]) else f"{row['path']}: {message}"]
    lapsed = (
        shorten(", ".join(one["questions"]), 80) for one in row["tunings"] if not one["applies"]
    )
    return [
        f"{row['path']}: The tuning for {questions!r} was made for other weights or settings, and "
        "no longer applies. Tune again."
        for questions in lapsed
    ]
