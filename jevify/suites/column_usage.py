"""What became of each column of a file. One that the model may need is never dropped."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from string import ascii_lowercase
from typing import Any

from jevify.core.display import listed, quoted, shorten
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.suites.free_text import CellTexts
from jevify.suites.items import ColumnUse
from jevify.suites.layouts.columns import is_filled
from jevify.suites.layouts.roles import ColumnRoles
from jevify.suites.settings import SuiteSettings, column_flag
from jevify.tables import names
from jevify.tables.source import Fields

IGNORED = "ignored"
UNUSED = "not used"
PASSAGE_CHARACTERS = 200  # on average

_EXAMPLE_CHARACTERS = 50
_MOST_ROWS = 40
_LEADING_LETTER = re.compile(r"\(?[A-Za-z][ .:)(]")
_LETTER = re.compile(r"[^\W\d_]")


@dataclass
class _Tally:
    example: str = ""
    filled: int = 0
    characters: int = 0
    has_text: bool = False
    cells: CellTexts = field(default_factory=CellTexts)  # only of a column that is not used

    @property
    def length(self) -> float:
        return self.characters / max(self.filled, 1)


class ColumnUsage:
    """What each column of a file was used as."""

    def __init__(self, roles: ColumnRoles, columns: Sequence[str], settings: SuiteSettings) -> None:
        """`settings` are the user's own, without what a published layout adds."""
        self._roles = roles
        self._settings = settings
        self._uses = roles.uses()
        # An object of which only a part is used is accounted for part by part.
        paths = [path for path in self._uses if path not in columns]
        paths += [name for name in settings.ignored if name not in columns]
        self._opened = {path[: dot.start()] for path in paths for dot in re.finditer(r"\.", path)}
        self._opened -= self._uses.keys()
        self._settled: set[str] = set()  # used, so that an example is all there is to learn
        self._spare: dict[str, bool] = {}  # whether a column is neither used nor ignored
        self._tallies = {name: _Tally() for name in columns if name not in self._opened}

    def add(self, fields: Fields, prefix: str = "") -> None:
        for name, value in fields.items():
            name = prefix + name
            if name in self._settled:
                continue
            if name in self._opened and isinstance(value, dict | list):
                parts = value.items() if isinstance(value, dict) else enumerate(value)
                self.add({str(key): part for key, part in parts}, f"{name}.")
            elif is_filled(value):
                tally = self._tallies.get(name) or self._tallies.setdefault(name, _Tally())
                tally.example = tally.example or _example(value)
                if name in self._uses and name not in self._roles.state:
                    self._settled.add(name)
                tally.filled += 1
                if name not in self._spare:
                    self._spare[name] = self._use(name) == UNUSED
                for text in (value,) if isinstance(value, str) else _texts(value):
                    tally.characters += len(text)
                    tally.has_text = tally.has_text or bool(_LETTER.search(text))
                    if self._spare[name] and tally.has_text:
                        tally.cells.add(text)

    def table(self) -> list[ColumnUse]:
        return [
            ColumnUse(name, self._use(name), tally.example)
            for name, tally in self._tallies.items()
            if tally.filled or not names.is_unnamed(name)
        ]

    def unused_text(self) -> list[str]:
        return [name for name in self._unused() if self._tallies[name].has_text]

    def check(self) -> None:
        """Stop at an unused column without which the question would be another."""
        options = [name for name in self._unused() if self._is_like_an_option(name)]
        passages = [name for name in self.unused_text() if self._is_like_a_passage(name)]
        if options:
            self._stop(options, "an option", "options", list(self._roles.option_columns))
        roles = self._roles
        if pictures := [n for n in self._unused() if n in roles.pictured and n not in roles.copies]:
            self._stop(pictures, "a picture", "images", roles.images)
        if passages:
            self._stop(passages, "a passage", "state", self._roles.state)
        if texts := [name for name in self.unused_text() if self._is_a_second_text(name)]:
            self._stop(texts, "more text", "state", self._roles.state)

    def _stop(self, strays: list[str], kind: str, field: str, used: list[str]) -> None:
        together = [name for name in self._tallies if name in (*used, *strays)]
        use = f"Use it with {column_flag(field, ','.join(together))}"
        tally = self._tallies[strays[0]]
        example = _example(tally.cells.wordiest) or tally.example
        raise InputError(
            f"the column {quoted(strays[0])} looks like {kind}, and would not be shown to the "
            f"model: {quoted(example)}."
            + (f" Nor would {listed(strays[1:])}." if strays[1:] else "")
            + f" {'Name it in the prompt' if self._settings.prompt else use}, "
            f"or leave it out with {flag('ignore', strays)}."
        )

    def _use(self, name: str) -> str:
        return self._uses.get(name) or (IGNORED if self._settings.ignores(name) else UNUSED)

    def _unused(self) -> list[str]:
        return [
            name for name, one in self._tallies.items() if one.filled and self._use(name) == UNUSED
        ]

    def _is_like_an_option(self, name: str) -> bool:
        run = self._roles.option_columns or names.option_columns(self._roles.values.values())
        if not (run and self._settings.guesses) or "options" in self._settings.columns:
            return False
        order = list(self._tallies)
        places = [order.index(column) for column in run if column in order]
        is_next = order.index(name) == max(places, default=-2) + 1
        return is_next if names.is_unnamed(name) else _is_named_like(name, run)

    def _is_like_a_passage(self, name: str) -> bool:
        roles, tally = self._roles, self._tallies[name]
        if "state" in self._settings.columns:
            return False
        if names.ends_in(name, names.PASSAGE_WORDS) and not names.is_remark(name):
            # A `context` or a `state` may also be a mere tag.
            return " " in tally.example or not tally.example.isascii()
        if roles.published.name or self._settings.prompt or self._settings.template:
            return False
        state = sum(self._tallies[one].length for one in roles.state if one in self._tallies)
        is_long = tally.length > max(PASSAGE_CHARACTERS, state)
        return is_long and not names.is_remark(name) and not tally.example.startswith("http")

    def _is_a_second_text(self, name: str) -> bool:
        settings = self._settings
        is_chosen = settings.prompt or settings.template or "state" in settings.columns
        if is_chosen or self._roles.published.name or settings.takes_any_text:
            return False
        # A quiz keeps its explanations and sources beside its questions.
        is_quiz = self._roles.question or self._roles.requests or self._roles.options
        if is_quiz and names.is_remark(name):
            return False
        return self._tallies[name].cells.is_free_text(name)


def table_text(columns: Sequence[ColumnUse]) -> str:
    rows = [(shorten(one.name, 30), one.use, one.example) for one in columns[:_MOST_ROWS]]
    rows.insert(0, ("Column", "Used as", "First value"))
    left, middle = (max(len(row[at]) for row in rows) for at in (0, 1))
    lines = [f"{name:{left}}  {use:{middle}}  {example}".rstrip() for name, use, example in rows]
    if rest := columns[_MOST_ROWS:]:
        lines.append(f"and {', '.join(f'{shorten(one.name, 30)} ({one.use})' for one in rest)}")
    return "\n".join(lines)


def _is_named_like(name: str, run: Mapping[str, str]) -> bool:
    """As `Opton D`, `D (none)`, `b` or `E` are beside A, B and C, and `Feedback A` is not."""
    words = names.words(name)
    nearby = {*ascii_lowercase[: len(run) + 4], *map(str, range(len(run) + 5))}
    labels = [word for word in words if word in nearby]
    stem = "".join(word for word in names.words(name.partition("(")[0]) if word not in labels)
    own_stem = "".join(names.words(next(iter(run)))[:-1])
    stems = [own_stem, "option", "choice", "distractor"]
    if not labels:
        # Written as one word, such as `optond`.
        return stem[-1:] in nearby and bool(
            get_close_matches(stem[:-1], [one for one in stems if one], cutoff=0.8)
        )
    if labels[0] == words[0] and _LEADING_LETTER.match(name):
        return not (own_stem or names.is_remark(name))
    return not stem or bool(get_close_matches(stem, [*stems, "answer"], cutoff=0.7))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, bytes):
        yield "bytes"
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)


def _example(value: Any) -> str:
    data = value.get("bytes") if isinstance(value, dict) else value
    if isinstance(data, bytes):
        return f"({len(data):,} bytes)"
    return shorten(getattr(value, "text", None) or str(value).strip(), _EXAMPLE_CHARACTERS)
