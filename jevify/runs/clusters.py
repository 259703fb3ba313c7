"""Which items are related, and so must not be counted as independent."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from jevify.core.custom_prompt import EXAMPLES
from jevify.runs.results import Result

# A line this long, inside a question or a state, is taken for a passage.
_PASSAGE_LENGTH = 200


def find_clusters(results: Iterable[Result]) -> dict[str, int]:
    """A number for each id, equal for items that are linked, directly or through others.

    Items are linked by a picture, a state, a passage, their whole content or a named cluster.
    """
    ids: list[str] = []
    found: list[tuple[tuple[int, ...], tuple[int, ...], int, str | None]] = []
    for result in results:
        ids.append(result.id)
        kind = hash((result.file, result.question_id))
        found.append((_subjects(result), _passages(result), kind, result.cluster))
    subjects = Counter(key for own, *_ in found for key in own)
    passages = Counter((key, kind) for _, own, kind, _ in found for key in own)
    kinds = Counter(kind for _, _, kind, _ in found)

    def links() -> Iterator[list[Hashable]]:
        for own_subjects, own_passages, kind, named in found:
            # What all items have beside a subject of their own, such as a legend, is the task's.
            own = [key for key in own_subjects if subjects[key] < len(ids)] or own_subjects
            # So is a line that most items of a file have: it is an instruction or an example.
            rare = (key for key in own_passages if passages[key, kind] <= kinds[kind] / 2)
            yield [*own, *rare, *([named] if named else [])]

    return dict(zip(ids, linked(links()), strict=True))


def linked(keys_of_each: Iterable[Iterable[Hashable]]) -> list[int]:
    """A number for each, equal for those that a chain of shared keys joins."""
    parents: list[int] = []
    first_with: dict[Hashable, int] = {}
    for at, keys in enumerate(keys_of_each):
        parents.append(at)
        for key in keys:
            parents[_root(parents, at)] = _root(parents, first_with.setdefault(key, at))
    return [_root(parents, at) for at in range(len(parents))]


def _subjects(result: Result) -> tuple[int, ...]:
    """As hashes, so that a long run's texts need not stay in memory."""
    keys: set[object] = {("picture", name) for name in result.thumbnails}
    if state := _plain(result.state):
        keys.add(("state", state))
    if not keys and (question := _plain(result.question)):
        keys.add((question, frozenset(result.options)))
    return tuple(map(hash, keys))


def _passages(result: Result) -> tuple[int, ...]:
    texts = [text for name, text in result.state_values.items() if name != EXAMPLES]
    lines = "\n".join([*(texts or [result.state]), result.question]).splitlines()
    return tuple({hash(_plain(line)) for line in lines if len(line) >= _PASSAGE_LENGTH})


def _plain(text: str) -> str:
    return " ".join(text.split()).casefold()


def _root(parents: list[int], at: int) -> int:
    while parents[at] != at:
        parents[at] = parents[parents[at]]
        at = parents[at]
    return at
