import textwrap
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from jevify.cli import options
from jevify.cli.output import emit_json, warn
from jevify.core.display import counted, printable

if TYPE_CHECKING:
    from jevify.runs.explanation import Explanation

_OPTIONS_SHOWN = 10


def explain(
    folder: Annotated[Path, Argument(metavar="DIR")],
    id: Annotated[str, Argument(metavar="ID")],
    json: options.Json = False,
) -> None:
    """Show the prompt and the reply for one question of an eval run.

    \b
    jevify explain runs/quiz 17
    """
    import jevify

    explanation = jevify.explain(folder, id)
    if json:
        emit_json(explanation.to_json())
    else:
        _show(explanation)
    for lack in explanation.lacks:
        warn(lack)


def _show(explanation: "Explanation") -> None:
    result, tokens = explanation.result, explanation.top_tokens or ()
    item = "\n\n".join(filter(None, (result.state, result.question)))
    top_tokens = "\n".join(f"{p:.6f}  {text!r}" for text, p in tokens)
    first = f", the first of {counted(result.requests, 'request')}" if result.requests > 1 else ""
    sections = {
        "Error": result.error,
        "Options, which the prompt rotates" if result.shift else "Options": _options(explanation),
        "Prompt" if explanation.prompt else "Item": explanation.prompt or item,
        "Pictures": "\n".join(explanation.images),
        "The reply's first token (a whole answer may take several)": top_tokens,
        f"Request{first}": _rest_of_the_request(explanation),
    }
    print(printable(f"Item {result.id} {_outcome(explanation)}."))
    for title, body in sections.items():
        if body:
            print(f"\n{title}:\n{textwrap.indent(printable(body), '  ')}")


def _outcome(explanation: "Explanation") -> str:
    result = explanation.result
    if result.error is not None:
        return "failed"
    answered = f"{explanation.model} answered {result.answer!r}"
    if result.gold is None:
        return f"has no gold. {answered}"
    outcome = {0.0: "wrong", 1.0: "right"}.get(result.correct or 0.0, "tied")
    return f"is {outcome}: {answered}, and the gold is {result.option_name(result.gold)!r}"


def _options(explanation: "Explanation") -> str:
    result = explanation.result
    ranked = sorted(enumerate(result.probabilities or ()), key=lambda option: -option[1])
    return "\n".join(
        f"{'  unseen' if at in result.unseen else f'{p:.6f}'}  {result.option_name(at)}"
        + (f"  (logprob {result.logprobs[at]:.3f})" if result.logprobs else "")
        for place, (at, p) in enumerate(ranked)
        if place < _OPTIONS_SHOWN or at == result.gold
    )


def _rest_of_the_request(explanation: "Explanation") -> str:
    request = explanation.request or {}
    if "body" not in request:
        return ""
    rest = {
        name: one for name, one in request["body"].items() if name not in ("messages", "prompt")
    }
    return f"{request['url']}\n{dumps(rest, ensure_ascii=False)}"
