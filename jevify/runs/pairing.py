"""Which item of one run is which of another. A row's number says nothing, so content decides."""

import re
from collections.abc import Sequence

from jevify.runs.results import Result
from jevify.runs.run import Run


def pair_items(a: Run, b: Run) -> list[tuple[Result, Result]]:
    left = {result.id: result for result in b.results}
    if a.manifest.suite_digest == b.manifest.suite_digest:
        return [(one, left[one.id]) for one in a.results if one.id in left]
    ours, theirs = _words_of_each(a.results), _words_of_each(b.results)
    # What stands in all of a run's items is its template or its question.
    fixed = _in_all(ours) | _in_all(theirs)
    alike: dict[object, list[Result]] = {}
    for other in b.results:
        alike.setdefault(_content(other), []).append(other)
    pairs = {}
    for one in a.results:
        if twins := alike.get(_content(one)):
            pairs[one.id] = left.pop(twins.pop(0).id)
    for one in (one for one in a.results if one.id not in pairs and one.id in left):
        # Another template may leave a field out, or add one.
        fewer, more = sorted((ours[one.id] - fixed, theirs[one.id] - fixed), key=len)
        if fewer <= more and bool(fewer) == bool(more) and _offer(one) == _offer(left[one.id]):
            pairs[one.id] = left.pop(one.id)
    return [(one, pairs[one.id]) for one in a.results if one.id in pairs]


def _offer(result: Result) -> tuple[object, ...]:
    return result.options, result.thumbnails


def _content(result: Result) -> tuple[object, ...]:
    return result.state, result.question, *_offer(result)


def _words_of_each(results: Sequence[Result]) -> dict[str, set[str]]:
    # The earliest runs cut a long text, perhaps within a word.
    texts = (re.sub(r"\w*…(?=\n|$)", "", f"{one.state}\n{one.question}") for one in results)
    return {one.id: set(re.findall(r"\w+", text)) for one, text in zip(results, texts, strict=True)}


def _in_all(words: dict[str, set[str]]) -> set[str]:
    return set.intersection(*words.values()) if len(words) > 1 else set()
