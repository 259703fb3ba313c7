"""How an answer came about: the prompt, the row, and a request that replays it."""

import json
import re
import shlex
import textwrap
from typing import Any

from jevify.core.content import parts_of
from jevify.core.display import printable
from jevify.core.prompt import Prompt
from jevify.recipe.schema import Recipe
from jevify.recipe.secrets import HIDDEN, VARIABLE, without_secrets
from jevify.session import Outcome

_TOKENS_SHOWN = 10


def explain(outcome: Outcome, recipe: Recipe) -> dict[str, Any]:
    reading = outcome.readings[0]
    tally, sent = reading.tally, reading.ledger.sent
    spellings = sorted(tally.masses.items(), key=lambda entry: -entry[1])
    names = outcome.answer.question.names
    return {
        "prompt": reading.ledger.rendered or _transcript(reading.prompt, recipe),
        "top_tokens": [[t.text, t.probability] for t in reading.row.tokens[:_TOKENS_SHOWN]],
        "spellings": [
            [text, mass, names[tally.labels.spellings[text]]] for text, mass in spellings
        ],
        "completed_by": reading.completed_by,
        "curl": sent and _curl(*sent, recipe),
    }


def show(explanation: dict[str, Any]) -> None:
    counted = [
        f"{mass:.6f}  {text!r} for {name!r}" for text, mass, name in explanation["spellings"]
    ]
    if explanation["completed_by"]:
        counted.append(f"(completed on {explanation['completed_by']})")
    sections = {
        "Prompt": explanation["prompt"],
        "Answer row": "\n".join(f"{p:.6f}  {text!r}" for text, p in explanation["top_tokens"]),
        "Spellings counted": "\n".join(counted),
        "Replay": explanation["curl"],
    }
    for title, body in sections.items():
        if body:
            print(f"{title}:\n{textwrap.indent(printable(body), '  ')}\n")


def _transcript(prompt: Prompt, recipe: Recipe) -> str:
    if recipe.proven().mode == "raw":
        return prompt.raw()
    return "\n".join(
        f"[{role}]\n"
        + "".join(one if isinstance(one, str) else "[image]\n" for one in parts_of(said))
        for role, said in prompt.turns()
    )


def _curl(url: str, body: dict[str, Any], recipe: Recipe) -> str:
    words = ["curl", "-s", shlex.quote(url), "-H", "'Content-Type: application/json'"]
    for name, value in recipe.endpoint.headers.items():
        # No value is shown. One that is a variable, perhaps after a scheme, is left to the shell.
        is_variable = re.fullmatch(rf"((Bearer|Basic|Token) )?{VARIABLE.pattern}", value)
        words += ["-H", f'"{name}: {value if is_variable else HIDDEN}"']
    if recipe.endpoint.api_key_env:
        words += ["-H", f'"Authorization: Bearer ${recipe.endpoint.api_key_env}"']
    data = json.dumps(without_secrets(body))
    # Through standard input, since an image is longer than a program's argument may be.
    if len(data) > 100_000:
        return f"printf %s {shlex.quote(data)} | {' '.join(words)} -d @-"
    return f"{' '.join(words)} -d {shlex.quote(data)}"
