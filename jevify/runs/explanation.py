"""`explain`: what a run holds about one of its items."""

from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from jevify.core.display import shorten
from jevify.core.errors import InputError
from jevify.runs.exchanges import REQUESTS_FILE, Exchange, read_exchanges
from jevify.runs.results import Result
from jevify.runs.run import Run, load_without_texts
from jevify.runs.summary import as_json

_MOST_IDS_SEARCHED = 20_000


@dataclass(frozen=True)
class Explanation:
    """An item's result, what was sent for it and what came back. `lacks` says what is not kept."""

    model: str
    result: Result
    request: dict[str, Any] | None  # its `url` and `body`; from the embedded engine, its `prompt`
    prompt: str | None  # the text in that request, as a person reads it
    top_tokens: tuple[tuple[str, float], ...] | None  # each with its probability
    images: tuple[str, ...]  # the paths of the run's thumbnails
    lacks: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        """As `jevify explain` prints it for programs."""
        data, tokens = as_json(self), self.top_tokens
        result: dict[str, Any] = data.pop("result")
        result |= {"answer": self.result.answer, "correct": self.result.correct}
        return result | data | {"top_tokens": tokens and list(map(list, tokens))}


def explain_item(folder: Path, id: str) -> Explanation:
    run = load_without_texts(folder)
    brief = next((result for result in run.results if result.id == id), None)
    if brief is None:
        raise InputError(_about_a_missing_item(run, id))
    (result,) = run.with_texts([brief])
    exchange = read_exchanges([folder], [result]).get(id)
    images = tuple(str(path) for name in result.thumbnails if (path := run.thumbnail(name)))
    lacks = [_what_is_lacking(folder, result, exchange)]
    if len(images) < len(result.thumbnails):
        lacks.append("Some of its pictures are gone from the run's thumbnails.")
    return Explanation(
        model=run.manifest.model,
        result=result,
        request=exchange.request if exchange else None,
        prompt=exchange.prompt if exchange else None,
        top_tokens=(exchange.top_tokens or None) if exchange else None,
        images=images,
        lacks=tuple(filter(None, lacks)),
    )


def _what_is_lacking(folder: Path, result: Result, exchange: Exchange | None) -> str:
    if exchange and exchange.top_tokens:
        return ""
    if exchange and result.logprobs:
        return "There are no top tokens, since cloze reads each option's own tokens."
    if exchange and result.error is None and result.rung != "native":
        return f"There are no top tokens, since this server lists none on the {result.rung} rung."
    if exchange:
        return "There are no top tokens, since no row was verified."
    if result.error is not None and not result.requests:
        return "There is no request, since the item failed before one was sent."
    cause = (
        "An earlier release asked this item, or the run's files were edited"
        if (folder / REQUESTS_FILE).exists()
        else f"The run has no {REQUESTS_FILE}, which earlier releases did not write"
    )
    return f"The request and the top tokens are not kept. {cause}. A new run keeps them."


def _about_a_missing_item(run: Run, id: str) -> str:
    ids = [result.id for result in run.results[:_MOST_IDS_SEARCHED]]
    near = [repr(shorten(one, 80)) for one in get_close_matches(id, ids) or ids[:3]]
    partial = " The run is partial, so it may not have been asked." if run.unfinished else ""
    hint = f" Its ids are in results.csv, and include {', '.join(near)}." if near else ""
    return f"{run.name} has no item {shorten(id, 80)!r}.{partial}{hint}"
