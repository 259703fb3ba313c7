"""Which few-shot examples each item is shown. None may give its answer away."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest

from jevify.core import keys
from jevify.core.content import Picture, text_in
from jevify.core.display import counted
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.questions import Example, Question, State
from jevify.pipeline.nearest import Neighbours
from jevify.pipeline.shortlist import Shortlist, plain
from jevify.suites import Item
from jevify.suites.selection import chosen_places, shuffled


class FixedExamples:
    """The same few for every item, or for every item of a kind. The rest are stand-ins."""

    def __init__(
        self, pool: Sequence[Example], shots: int, seed: int | None, by_class: bool
    ) -> None:
        self._shots = shots
        self._prompt = pool[0].question.prompt
        kinds: dict[str, list[Example]] = {}
        for example in pool:
            kinds.setdefault(self._kind(example.state), []).append(example)
        plainly = {kind: _shown_first(own, shots, seed) for kind, own in kinds.items()}
        self._by_kind = {
            kind: _over_the_classes(own, shots, seed) if by_class else own
            for kind, own in plainly.items()
        }
        self.is_by_class = self._by_kind != plainly
        self._by_subject: dict[object, list[Example]] = {}
        for example in pool:
            subject = self._subject(example.state, example.question)
            self._by_subject.setdefault((subject, _digests(example.pictures)), []).append(example)

    def shortlists(self, items: Sequence[Item]) -> list[Shortlist]:
        return [Shortlist(item.about, item.question).showing(self._before(item)) for item in items]

    def holds(self, item: Item) -> bool:
        return bool(self._giving_away(item))

    def is_short_for(self, item: Item) -> bool:
        return bool(self._prompt) and len(self._before(item)) < self._shots

    def run_digest(self, items: Iterable[Item]) -> str | None:
        """As a run folder holds it. A custom prompt's examples count among its items' values."""
        if self._prompt:
            return None
        (pool,) = self._by_kind.values()
        shown = tuple(pool[: self._shots])
        return keys.of_examples(shown if all(self._before(i) == shown for i in items) else pool)

    def _before(self, item: Item) -> tuple[Example, ...]:
        if (pool := self._by_kind.get(kind := self._kind(item.about))) is None:
            assert self._prompt
            problem = f"no example has the {self._prompt.examples_by} {kind!r}"
            raise self._prompt.error("examples_by", problem)
        unfair = self._giving_away(item)
        return tuple(islice((one for one in pool if one not in unfair), self._shots))

    def _giving_away(self, item: Item) -> list[Example]:
        """Those that are this item, in whatever order of the options, spacing or case."""
        subject, names = self._subject(item.about, item.question), item.question.names
        # One with no picture gives away any item that has its words.
        kinds = {_digests(item.pictures), _digests(())}
        alike = (one for pictures in kinds for one in self._by_subject.get((subject, pictures), ()))
        return [e for e in alike if e.question.pictures or plain(e.answer) in map(plain, names)]

    def _subject(self, state: State, question: Question) -> object:
        if not (prompt := self._prompt):
            return plain(f"{state.text} {question.text}")
        shared = (name for name in prompt.example_names if name in prompt.names)
        return tuple(plain(_value(state, name)) for name in shared)

    def _kind(self, state: State) -> str:
        name = self._prompt and self._prompt.examples_by
        return _value(state, name) if name else ""


class FewShot:
    """A job's examples: one pool for each of the questions `ids`, or one for all items."""

    def __init__(
        self,
        items: Sequence[Item],
        ids: Sequence[str],
        shots: int,
        nearest: bool,
        seed: int | None,
        by_class: bool,
    ) -> None:
        self.is_nearest = nearest
        self.pools = {id: _pool(items, id) for id in (ids if ids[1:] else [""])}
        self._choosers: Mapping[str, FixedExamples | Neighbours] = {
            id: Neighbours(pool, shots) if nearest else FixedExamples(pool, shots, seed, by_class)
            for id, pool in self.pools.items()
        }
        self._shots = shots
        self.have_pictures = any(one.pictures for pool in self.pools.values() for one in pool)
        pools = [keys.of_examples(pool) for pool in self.pools.values()]
        fixed = (one for one in self._choosers.values() if isinstance(one, FixedExamples))
        rule = ["by class"] if any(one.is_by_class for one in fixed) else []
        self.digest = keys.short_digest([pools, shots, nearest, seed, *rule])

    def pool_of(self, question_id: str) -> Sequence[Example]:
        return self.pools[self._id(question_id)]

    def shortlists(self, items: Sequence[Item]) -> list[Shortlist]:
        """Each pool is searched for all of its items at once."""
        found: dict[int, Shortlist] = {}
        for id, chooser in self._choosers.items():
            places = [at for at, item in enumerate(items) if self._id(item.question_id) == id]
            found.update(zip(places, chooser.shortlists([items[at] for at in places]), strict=True))
        return [found[at] for at in range(len(items))]

    def run_digest(self, items: Sequence[Item]) -> str | None:
        digests = [
            chooser.run_digest(item for item in items if self._id(item.question_id) == id)
            for id, chooser in self._choosers.items()
        ]
        return keys.short_digest(digests) if digests[1:] else digests[0]

    def review(self, items: Iterable[Item]) -> Counter[str]:
        """Counts for `warnings`. An item that no example suits is refused."""
        counts: Counter[str] = Counter()
        for item in items:
            if self.is_nearest and item.pictures and not item.about.text.strip():
                raise InputError(
                    f"{flag('nearest')} compares texts, and some items have only a picture. "
                    "Drop it, or give those items a text."
                )
            chooser = self._choosers[self._id(item.question_id)]
            counts["items"] += 1
            counts["held"] += chooser.holds(item)
            counts["short"] += isinstance(chooser, FixedExamples) and chooser.is_short_for(item)
        return counts

    def warnings(self, counts: Counter[str]) -> Iterator[str]:
        if counts["held"]:
            yield (
                f"{counts['held']:,} of the {counts['items']:,} items are also among the examples. "
                "No item is shown as its own example, but it is safer to keep the two sets apart."
            )
        if counts["short"]:
            yield f"Fewer than {self._shots} examples suit {counted(counts['short'], 'item')}."

    def _id(self, question_id: str) -> str:
        return "" if "" in self.pools else question_id


def _pool(items: Sequence[Item], question_id: str) -> list[Example]:
    pool = []
    for item in items:
        if item.gold is not None and question_id in ("", item.question_id):
            pool.append(Example(item.about, item.question, item.gold))
    if not pool:
        to, name = (f" to {question_id!r}", question_id) if question_id else ("", "answer")
        raise InputError(
            f"No example in {items[0].file} has an answer{to}. Put the answers in a column named "
            f"{name!r}."
        )
    return pool


def _over_the_classes(pool: Sequence[Example], shots: int, seed: int | None) -> list[Example]:
    """One of each answer, then a second of each, and so on. Those that are shown come first.

    A pool that begins so already keeps its order, as a benchmark's published examples must.
    """
    classes: dict[int, list[Example]] = {}
    for example in shuffled(pool, seed or 0):
        classes.setdefault(example.gold, []).append(example)
    in_turn = [one for turn in zip_longest(*classes.values()) for one in turn if one]
    spreads = (Counter(one.gold for one in own[:shots]).values() for own in (pool, in_turn))
    if len({tuple(sorted(spread)) for spread in spreads}) == 1:
        return list(pool)
    # Shuffled again, or their answers would form a pattern that a model can follow.
    return [*shuffled(in_turn[:shots], seed or 0), *in_turn[shots:]]


def _shown_first(pool: Sequence[Example], shots: int, seed: int | None) -> list[Example]:
    """With no seed, in the file's order."""
    places = dict.fromkeys([*chosen_places(len(pool), shots, seed), *range(len(pool))])
    return [pool[at] for at in places]


def _digests(pictures: Iterable[Picture]) -> frozenset[str]:
    return frozenset(map(keys.of_picture, pictures))


def _value(state: State, name: str) -> str:
    assert state.values is not None
    return text_in(state.values[name])
