from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from jevify.cli import options
from jevify.cli.output import command_line, emit_json, say, suggest
from jevify.core.display import printable, shorten

if TYPE_CHECKING:
    from jevify import Audit

_COLOURS = {"same": "green", "differs": "red"}
_ROWS_SHOWN = 3


def audit(
    recipe: options.Recipe = None,
    against: Annotated[
        str | None,
        Option(metavar="RECIPE|FILE", help="The trusted model's recipe, or a file from --save."),
    ] = None,
    save: Annotated[
        Path | None,
        Option(metavar="FILE", help="Record this model's probabilities, to audit against later."),
    ] = None,
    texts: Annotated[
        Path | None, Option(metavar="FILE", help="Test on your own texts, one per line or row.")
    ] = None,
    max_kl: Annotated[
        float,
        Option(
            metavar="X",
            help="The largest mean KL divergence, in nats, that counts as the same model.",
        ),
    ] = 0.004,
    seed: Annotated[int, Option(metavar="N", help="The seed for shuffling the texts.")] = 0,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write audit.html in DIR.")] = None,
    url: options.Url = None,
    json: options.Json = False,
) -> None:
    """Check that a server runs the same model as one that you trust.

    If it does not, jevify names the cause and exits 1.

    \b
    jevify audit -r quantised.yaml --against original.yaml
    jevify audit --save reference.json.gz
    """
    import jevify
    from jevify.cli.progress import in_the_foreground
    from jevify.jobs.auditing.result import SavedReference

    run: Callable[..., Audit | SavedReference] = jevify.audit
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
    if isinstance(result, SavedReference):
        suggest(command_line("audit", "--against", result.saved, recipe="OTHER.yaml"))
    elif result.verdict != "same":
        suggest("to see whether this matters for your task, run eval on both, and then compare.")
        raise Exit(1)


def _show(result: "Audit") -> None:
    from rich.table import Column

    from jevify.cli import screen
    from jevify.jobs.auditing.result import SCALE_MODEL

    screen.sentence(result.headline, f"bold {_COLOURS[result.verdict]}")
    causes = (
        (cause, screen.verbatim(outcome, _COLOURS.get(outcome, "dim")), screen.verbatim(evidence))
        for cause, (outcome, evidence) in result.findings.items()
    )
    screen.table([Column(no_wrap=True), Column(no_wrap=True), ""], causes)
    screen.paragraph(result.kl_summary)
    scale = (
        (
            screen.verbatim(f"> {name}", "bold") if is_ours else screen.verbatim(f"  {name}"),
            f"{kl:.2g}",
        )
        for name, kl, is_ours in result.on_the_scale
    )
    screen.table([f"Known changes to {SCALE_MODEL}", "KL"], scale)
    for row in result.worst_rows[:_ROWS_SHOWN] if result.kl > result.max_kl else ():
        context = shorten(row.context[::-1], 40)[::-1]
        tokens = ((screen.verbatim(f"  {text}"), p, q) for text, p, q in row.cells())
        title = f"{row.kl:.2g} nats after {context!r}"
        screen.table([title, *screen.numeric("Reference", "Here")], tokens)
