"""How an answer came about: the prompt, the row, and a request that replays it."""

import textwrap
from typing import Any

from jevify.core.content import parts_of
from jevify.core.display import printable
from jevify.core.prompt import Prompt
from jevify.recipe.schema import Recipe
from jevify.session import Outcome, curl_command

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
        "curl": sent and curl_command(*sent, recipe.endpoint),
    }


def show(explanation: dict[str, Any]) -> None:
    counted = [
        f"{mass:.6f}  {text!r} for {name!r}" for text, mass, name in explanation["spellings"]
    ]
    if explanation["completed_by"]:
        counted.append(f"(the missing ones were read by {explanation['completed_by']})")
    sections = {
        "Prompt": explanation["prompt"],
        "Answer row": "\n".join(f"{p:.6f}  {text!r}" for text, p in explanation["top_tokens"]),
        "Spellings counted": "\n".join(counted),
        "To send this request yourself": explanation["curl"],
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
