from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from jevify.cli import options
from jevify.cli.output import console, emit_json, say
from jevify.core.display import printable, shorten

if TYPE_CHECKING:
    from jevify import Audit

_COLOURS = {"same": "green", "differs": "red"}
_ROWS_SHOWN = 3


def audit(
    recipe: options.Recipe = None,
    against: Annotated[
        str | None, Option(metavar="RECIPE|FILE", help="The reference: a recipe, or a saved file.")
    ] = None,
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Save this server as a reference.")
    ] = None,
    texts: Annotated[
        Path | None, Option(metavar="FILE", help="Your own texts, one a line or row.")
    ] = None,
    max_kl: Annotated[
        float, Option(metavar="X", help="The most nats a row that count as the same.")
    ] = 0.004,
    seed: Annotated[int, Option(metavar="N", help="The order in which texts are read.")] = 0,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write a page, audit.html, there.")
    ] = None,
    url: options.Url = None,
    json: options.Json = False,
) -> None:
    """Say whether a server is the same model as a reference, and if not, why. Exits 1 unless it is.

    \b
    jevify audit -r quantised.yaml --against original.yaml
    jevify audit --save reference.json.gz
    """
    from jevify.api import audits
    from jevify.auditing.result import SavedReference
    from jevify.cli.progress import in_the_foreground

    run: Callable[..., Audit | SavedReference] = audits.audit
    with in_the_foreground():
        result = run(
            recipe,
            against=against,
            save=save,
            texts=texts,
            max_kl=max_kl,
            seed=seed,
            out=out,
            url=url,
        )
    if json:
        emit_json(result.to_json())
    elif isinstance(result, SavedReference):
        print(printable(f"Saved {result.model} in {result.saved} ({result.bytes // 1000:,} kB)."))
    else:
        _show(result)
    if out:
        say(f"Wrote {out / 'audit.html'}.")
    if not isinstance(result, SavedReference) and result.verdict != "same":
        raise Exit(1)


def _show(result: "Audit") -> None:
    from rich.table import Table
    from rich.text import Text

    from jevify.auditing.result import SCALE_MODEL

    causes, scale = Table.grid(padding=(0, 2)), Table.grid(padding=(0, 2))
    for cause, (outcome, evidence) in result.findings.items():
        causes.add_row(
            cause,
            Text(outcome, _COLOURS.get(outcome, "dim"), no_wrap=True),
            Text(printable(evidence)),
        )
    for name, kl, is_ours in result.on_the_scale:
        scale.add_row(">" * is_ours or " ", name, f"{kl:.2g}", style="bold" * is_ours)
    screen = console()
    with screen.capture() as drawn:
        screen.print(Text(printable(result.headline), f"bold {_COLOURS[result.verdict]}"))
        screen.print("", causes, "", result.figure, "", sep="\n")
        screen.print(f"Beside known changes to {SCALE_MODEL}:", scale, sep="\n")
        for row in result.worst_rows[:_ROWS_SHOWN] if result.kl > result.max_kl else ():
            tokens = Table(
                "  Token", "Reference", "Here", box=None, pad_edge=False, header_style="dim"
            )
            for text, ours, theirs in row.tokens:
                tokens.add_row(Text(f"  {printable(repr(text))}"), f"{ours:.4f}", f"{theirs:.4f}")
            context = printable(repr(shorten(row.context[::-1], 60)[::-1]))
            screen.print(Text(f"\n{row.kl:.2g} nats behind {context}"), tokens, sep="\n")
    print("\n".join(line.rstrip() for line in drawn.get().splitlines()))
