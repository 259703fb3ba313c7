import sys
from math import log
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from jevify.cli import options
from jevify.cli.output import console, emit_json, say
from jevify.core.display import counted, printable

if TYPE_CHECKING:
    from jevify import Likelihood

# The most bits of surprise that each colour stands for.
_COLOURS = (
    (1, "dim"),
    (4, "green"),
    (8, "yellow"),
    (12, "red"),
    (float("inf"), "bold white on red"),
)
_MOST_TOKENS_SHOWN = 2000
_MOST_TEXTS_SHOWN = 20


def likelihood(
    files: Annotated[list[Path] | None, Argument(metavar="[FILE]...")] = None,
    text: Annotated[
        str | None, Option(metavar="TEXT", help="Score this text instead of files.")
    ] = None,
    context: Annotated[
        str, Option(metavar="TEXT", help="Text that comes first and is not scored.")
    ] = "",
    recipe: options.Recipe = None,
    url: options.Url = None,
    window: Annotated[
        int, Option(min=2, metavar="N", help="Read up to N tokens at a time.")
    ] = 2048,
    encoding: options.Encoding = None,
    json: options.Json = False,
) -> None:
    """Measure a text's perplexity, log-probability and bits per byte.

    No chat template is used.

    \b
    jevify likelihood --context "The capital of France is" --text " Paris"
    jevify likelihood notes/*.txt --json
    """
    import jevify
    from jevify.cli import screen
    from jevify.cli.progress import in_the_foreground

    with in_the_foreground():
        result = jevify.likelihood(
            files or (),
            text=text,
            context=context,
            recipe=recipe,
            url=url,
            window=window,
            encoding=encoding,
        )
    if json:
        emit_json(result.to_json())
        return
    for one in (result, *result.texts[:_MOST_TEXTS_SHOWN]):
        screen.sentence(_summary(one, named=bool(files)), "bold" if one is result else "")
        if sys.stdout.isatty() and not one.texts:
            _draw(one)
    if more := len(result.texts[_MOST_TEXTS_SHOWN:]):
        screen.sentence(f"--json has the other {counted(more, 'text')}.", "")


def _draw(result: "Likelihood") -> None:
    from rich.text import Text

    if console().no_color:
        say("With colours off, --json gives each token's logprob.")
        return
    line = Text(printable(result.skipped), "italic")
    for token, logprob in result.by_token[:_MOST_TOKENS_SHOWN]:
        style = next(style for most, style in _COLOURS if -logprob / log(2) <= most)
        line.append(Text(printable(token), f"not italic {style}"))
    line.append("…\n" if result.tokens > _MOST_TOKENS_SHOWN else "\n")
    legend = [(f"≤{most}" if most < 99 else "more", style) for most, style in _COLOURS]
    console().print(
        line, Text("Bits of surprise: ") + Text(" ").join(Text(*key) for key in legend), sep="\n"
    )


def _summary(result: "Likelihood", *, named: bool) -> str:
    tokens = counted(result.tokens, "token")
    name = result.name if named else "The text"
    if result.texts:
        name = f"The set of {result.name}"
    summary = (
        f"{name} has perplexity {result.perplexity:.2f}: "
        f"logprob {result.logprob:.4f} over {tokens}, {result.bits_per_byte:.4f} bits per byte."
    )
    if result.skipped:
        summary += f" The first token, {result.skipped!r}, is not scored."
    return summary
