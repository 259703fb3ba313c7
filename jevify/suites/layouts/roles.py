"""Which column plays which part, decided once for a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from jevify.core.custom_prompt import no_value
from jevify.core.display import listed, quoted
from jevify.core.errors import InputError
from jevify.core.flags import flag
from jevify.core.picture_values import is_meant_as_a_picture
from jevify.core.questions import is_open_question
from jevify.suites.answers import FIELD_OF, Reading
from jevify.suites.free_text import is_statement, word_count
from jevify.suites.layouts.columns import Columns
from jevify.suites.layouts.pictures import embeds_pictures, holds_pictures
from jevify.suites.layouts.published import Published
from jevify.suites.layouts.right_first import right_and_wrong_columns
from jevify.suites.settings import ANSWER_FIELDS, SuiteSettings, column_flag, gold_name
from jevify.tables import names
from jevify.tables.source import Fields

SUBJECT = "subject"  # a prompt's name that, without such a column, stands for the file's name

_GOLD_OF_REQUESTS = ("gold", "answers", "expected", "labels", "answer", "label")
_ROW_NUMBERS = ("index", "unnamed0", "indexlevel0")


@dataclass
class ColumnRoles:
    """Each field holds the names of the columns that play that part."""

    columns: Columns
    published: Published
    pictured: list[str]  # the columns whose first value is a picture, used or not
    id: str | None = None
    group: str | None = None
    cluster: str | None = None
    requests: str | None = None
    question: str | None = None
    type: str | None = None
    options: str | None = None
    option_columns: dict[str, str] = field(default_factory=dict)
    is_right_first: bool = False  # whether the first of `option_columns` is always the gold
    descriptions: str | None = None
    answers: dict[str, str] = field(default_factory=dict)  # by the question's id
    declared: set[str] = field(default_factory=set)  # the ids whose column is said to hold golds
    reading: Reading | None = None
    state: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    copies: list[str] = field(default_factory=list)  # the file names of pictures that are embedded
    has_own_options: bool = False
    values: dict[str, str] = field(default_factory=dict)  # for the names of a prompt
    picture_values: set[str] = field(default_factory=set)  # the names that are pictures
    pair_columns: tuple[str, ...] = ()  # two that are judged, in both orders
    in_template: list[str] = field(default_factory=list)
    idle: set[str] = field(default_factory=set)  # have a part's name, but no effect

    @property
    def answer(self) -> str | None:
        """The column of golds, where there is one question."""
        return next(iter(self.answers.values()), None)

    @property
    def pair(self) -> tuple[str, ...]:
        """The pair's columns, or the names that a prompt has for them."""
        if not (self.pair_columns and self.values):
            return self.pair_columns
        name_of = {column: name for name, column in self.values.items()}
        return tuple(name_of[column] for column in self.pair_columns)

    @property
    def shown(self) -> list[str]:
        """The columns that the model sees."""
        columns = [*self.state, self.question, self.requests, *self.values.values()]
        columns += [*self.in_template, self.options, *self.option_columns, *self.images]
        return [name for name in dict.fromkeys(columns) if name and name not in self.idle]

    def show_as_pictures(self, columns: Sequence[str]) -> None:
        """Those of the columns that hold pictures, whose names must not reach the model."""
        found = [name for name in columns if name in self.pictured]
        self.images = list(dict.fromkeys([*self.images, *found]))
        self.state = [name for name in self.state if name not in found]
        self.columns.reserve(found)

    def gives_away(self, column: str) -> bool:
        """Whether the model sees it, other than as one of the options."""
        elsewhere = (*self.state, self.question, *self.values.values(), *self.in_template)
        return column in (elsewhere if column in self.option_columns else self.shown)

    def uses(self) -> dict[str, str]:
        """What each column is used as."""
        parts: dict[str, Sequence[str | None]] = {
            **self._parts(),
            "descriptions": [self.descriptions],
            "type": [self.type],
            "assets": ["assets"] if self.requests else [],
            "template": self.in_template,
        }
        uses: dict[str, str] = {}
        for part, used in parts.items():
            for name in used:
                if name and name not in self.idle:
                    uses[name] = f"{uses[name]}, {part}" if name in uses else part
        return uses

    def describe(self) -> str:
        found = {part: [name for name in used if name] for part, used in self._parts().items()}
        parts = [f"{part} from {listed(used)}" for part, used in found.items() if used]
        if self.is_right_first:
            parts.append("the first option is the answer, and they are shuffled")
        return "; ".join(parts)

    def _parts(self) -> dict[str, Sequence[str | None]]:
        return {
            "id": [self.id],
            "System One questions": [self.requests],
            "question": [self.question],
            "options": [self.options, *self.option_columns],
            "state": self.state,
            "prompt": list(self.values.values()),
            "images": self.images,
            "group": [self.group],
            "cluster": [self.cluster],
            "answer": list(self.answers.values()),
        }


def find_roles(
    samples: Fields, published: Published, settings: SuiteSettings, folder: Path
) -> ColumnRoles:
    """From a table's columns, each with its first value, or None where it has none."""
    columns = Columns(list(samples), settings.columns)
    pictured = [name for name, value in samples.items() if holds_pictures(value, [folder])]
    roles = ColumnRoles(columns, published, pictured)
    if settings.guesses or "id" in settings.columns:
        roles.id = columns.take_one("id", names.ID)
        roles.group = columns.take_one("group", ["group"])
    else:
        # The ids are of no use then, but are no text that was left out either.
        roles.id = next(filter(None, map(columns.find, names.ID)), None)
        columns.reserve([roles.id or ""])
    _find_images(roles, settings, samples)
    if settings.prompt:
        _find_values(roles, settings, samples)
        _find_golds(roles, settings, names.CLASS, samples)
    elif isinstance(samples.get("questions"), dict) and settings.guesses:
        if settings.is_asked or settings.options:
            raise InputError(
                f"the file has its own questions. Leave out {flag('question')} and "
                f"{flag('options')}."
            )
        roles.requests, roles.has_own_options = "questions", True
        roles.state = columns.take("state", ["state"])
        _find_golds(roles, settings, _GOLD_OF_REQUESTS, samples)
    else:
        _find_parts_of_the_question(roles, settings, samples)
    _find_pair(roles, settings)
    # Even a path that leads nowhere is no text to ask about.
    roles.pictured += [name for name in roles.state if is_meant_as_a_picture(samples.get(name))]
    roles.show_as_pictures(roles.state)
    # Where little is guessed, it holds the groups only if it has no other part.
    roles.group = roles.group or columns.take_one("group", ["group"])
    # Last, so that naming it changes no other column's part, and so no prompt.
    roles.cluster = settings.cluster and columns.find_nested(settings.cluster)
    if settings.cluster and not roles.cluster:
        named = flag("cluster", settings.cluster)
        raise InputError(f"{named} names no column. Choose from {listed(columns.names)}.")
    return roles


def _find_images(roles: ColumnRoles, settings: SuiteSettings, samples: Fields) -> None:
    columns = roles.columns
    roles.images = columns.take("images", names.IMAGES)
    if "images" in settings.columns:
        return
    free = {names.plain(name): name for name in columns.free()}
    if roles.images and embeds_pictures(samples.get(decoded := free.get("decodedimage", ""))):
        # The same picture, beside a path that may lead nowhere.
        roles.copies, roles.images = roles.images, [decoded]
    elif roles.images and names.plain(roles.images[0]) in ("image", "images"):
        first = roles.images[0]
        is_a_path = first in roles.pictured and not embeds_pictures(samples[first])
        roles.copies = [free["imagepath"]] if "imagepath" in free and not is_a_path else []
    roles.images += names.numbered_images(columns.free())
    if not roles.images:
        options = {*names.option_columns(columns.free()), *map(free.get, names.OPTIONS)}
        options.update(right_and_wrong_columns(columns.free()))
        others = (name for name in columns.free() if name not in options)
        roles.images = [name for name in others if embeds_pictures(samples[name])]
    columns.reserve([*roles.images, *roles.copies])


def _find_parts_of_the_question(
    roles: ColumnRoles, settings: SuiteSettings, samples: Fields
) -> None:
    columns = roles.columns
    roles.question = columns.take_one("question", names.QUESTION)
    if settings.guesses or "options" in settings.columns:
        _find_options(roles, samples.get(roles.question or ""))
        _find_right_and_wrong(roles, settings)
    if roles.has_own_options and (settings.options or settings.questions):
        raise InputError(
            f"the file has its own options. Leave out {flag('options')}, {flag('levels')} and "
            f"{flag('questions')}, or set those columns aside with {flag('ignore')}."
        )
    if settings.guesses and not settings.questions:
        roles.type = columns.take_one("type", ["type"])
        if roles.type and samples.get(roles.type) not in ("choice", "noul", "score"):
            roles.idle.add(roles.type)
    is_class_table = not roles.has_own_options and (settings.is_asked or not roles.question)
    if not roles.is_right_first:
        _find_golds(roles, settings, names.CLASS if is_class_table else names.ANSWER, samples)
    # Beside options, a column such as `text` is the question, unless another column is.
    may_be_text = not roles.has_own_options or (settings.is_asked and roles.question)
    roles.state = columns.take("state", names.TEXT if may_be_text else names.STATE)
    if roles.has_own_options and not roles.question:
        roles.question = columns.take_one("question", names.TEXT)
    if settings.is_asked:
        _find_state(roles, settings, samples)
    elif not (roles.question or settings.template):
        raise InputError(
            f"no column holds a question; the columns are {listed(columns.names)}. Name it with "
            f"{column_flag('question')} or, for a table of texts, give {flag('question')}."
        )
    if roles.question and not roles.group:
        roles.group = columns.take_one("group", names.GROUP)


def _find_state(roles: ColumnRoles, settings: SuiteSettings, samples: Fields) -> None:
    """Where the user gives the question, a column that holds one is a part of the state."""
    own, roles.question = roles.question, None
    is_named = "state" in settings.columns and "question" not in settings.columns
    if own and not (is_named and settings.is_literal and "state" not in roles.published.columns):
        roles.state = [*roles.state, own]
    if roles.state or roles.images or roles.has_own_options or settings.template:
        return
    if not any(_is_prose(samples[n]) for n in unused_columns(roles) if n not in roles.pictured):
        roles.show_as_pictures(unused_columns(roles))
        if roles.images:
            return
    numbering = (one for one in roles.columns.free() if names.plain(one) in _ROW_NUMBERS)
    unused = [*unused_columns(roles), *(one for one in numbering if _is_prose(samples[one]))]
    roles.state = unused if len(unused) == 1 else [n for n in unused if _is_prose(samples[n])]
    # Chinese, Japanese and Thai have no spaces between their words.
    roles.state = roles.state or [n for n in unused if word_count(str(samples[n])) > 2]
    roles.columns.reserve(roles.state)
    if len(roles.state) != 1:
        fields = ["state", "answer"] if settings.guesses else ["state"]
        raise InputError(
            f"no column is clearly the text to ask about; the columns are "
            f"{listed(roles.columns.names)}. Name them in a header row, and choose with "
            f"{flag('columns', dict.fromkeys(fields, 'NAME'))}."
        )
    if _is_a_row(roles.columns.names, roles.state[0]):
        raise InputError(
            f"{quoted(roles.state[0])} looks like a row's text, and not a column's name. Add a "
            f"header row, or if this is one, give {column_flag('state', roles.state[0])}."
        )


def _is_a_row(header: Sequence[str], state: str) -> bool:
    if any(map(names.is_known, header)):
        return False
    has_a_number = any(name[:1].isdigit() for name in header)
    is_long = word_count(state) > 4 and not state.endswith(("?", ":"))
    return is_statement(state) or is_long or (has_a_number and word_count(state) > 1)


def _is_prose(value: object) -> bool:
    """Several words, unlike an id, a date or a class."""
    return isinstance(value, str) and sum(any(map(str.isalpha, w)) for w in value.split()) > 1


def _find_values(roles: ColumnRoles, settings: SuiteSettings, samples: Fields) -> None:
    columns, prompt = roles.columns, settings.prompt
    assert prompt
    for name, key in settings.names.items():
        if name in settings.constants:
            continue
        # In `columns`, `answer` is always the gold.
        is_mapped = name in settings.columns and name not in ANSWER_FIELDS
        if column := columns.take_one(name, ()) if is_mapped else columns.find_nested(name):
            roles.values[name] = column
            if column in (*roles.images, *roles.pictured) or is_meant_as_a_picture(
                samples.get(column)
            ):
                roles.picture_values.add(name)
        elif name != SUBJECT:
            raise prompt.error(key, f"{no_value(name)}. The columns are {listed(columns.names)}")
    roles.images = [name for name in roles.images if name not in roles.values.values()]
    if not (roles.values or roles.images):
        raise prompt.error("", "it uses no column of the table. Put a column's name in {braces}")
    columns.reserve(list(roles.values.values()))


def _find_options(roles: ColumnRoles, first_question: object) -> None:
    columns = roles.columns
    found = columns.take("options", names.OPTIONS)
    if len(found) > 1:
        roles.option_columns = dict.fromkeys(found, "")
    elif found:
        roles.options = found[0]
        roles.descriptions = columns.take_one("descriptions", ["descriptions"])
    elif isinstance(first_question, dict) and "choices" in first_question:
        roles.options, roles.question = f"{roles.question}.choices", f"{roles.question}.stem"
    else:
        roles.option_columns = names.option_columns(columns.free())
        columns.reserve(list(roles.option_columns))
    roles.has_own_options = bool(roles.options or roles.option_columns)


def _find_right_and_wrong(roles: ColumnRoles, settings: SuiteSettings) -> None:
    """Unless the user asks about something else."""
    is_a_choice = not settings.is_asked or is_open_question(settings.wording or "")
    if roles.has_own_options or settings.options or settings.questions or not is_a_choice:
        return
    roles.option_columns = dict.fromkeys(right_and_wrong_columns(roles.columns.free()), "")
    roles.has_own_options = roles.is_right_first = bool(roles.option_columns)
    roles.columns.reserve(list(roles.option_columns))
    if roles.is_right_first and (field := settings.named_gold_field):
        options = list(roles.option_columns)
        raise InputError(
            f"the column {quoted(options[0])} holds each row's right option, so "
            f"{column_flag(field, settings.columns[field])} would not be used. Leave that out, or "
            f"also name the options with {column_flag('options', ','.join(options))}."
        )


def _find_pair(roles: ColumnRoles, settings: SuiteSettings) -> None:
    """Two columns that the user names as the options of their own question."""
    sides, prompt = roles.columns.mapped("options"), settings.prompt
    if not settings.is_asked or not sides or "options" in settings.names:
        return
    if len(set(sides)) < len(sides) or (prompt and len(sides) != 2):
        raise InputError(
            f"the options {listed(sides)} are not a pair. Name two different columns, as in "
            f"{column_flag('options', 'first,second')}."
        )
    if prompt and not settings.holds_examples:
        if not set(sides) <= set(roles.values.values()):
            raise prompt.error("", f"it does not show both of {listed(sides)}. Add them in braces")
        (question,) = settings.questions.values()
        if len(question.sides) != 2:
            raise InputError(
                f"the prompt file has the answers {listed(question.names)}. To judge a pair in "
                "both orders, it needs two answers, and may have a third that is named 'tie'. "
                f"Change them, or take the pair out of {flag('columns')}."
            )
    if len(sides) == 2 and not (prompt and settings.holds_examples):
        roles.pair_columns = tuple(sides)


def _find_golds(
    roles: ColumnRoles, settings: SuiteSettings, usual_names: tuple[str, ...], samples: Fields
) -> None:
    columns, is_alone = roles.columns, len(settings.ids) == 1
    for id in settings.ids:
        fields = settings.gold_fields if is_alone else [gold_name(id)]
        if given := next((name for name in fields if name in settings.columns), None):
            column = columns.take_one(given, ())
            roles.reading = next((one for one, name in FIELD_OF.items() if name == given), None)
        else:
            guesses = [names.plain(gold_name(id))]
            may_guess = settings.guesses or settings.holds_examples
            if may_guess and id != "answer":
                guesses.append(names.plain(id))
            if is_alone:
                guesses += usual_names if may_guess else ["gold"]
            column = _first_filled(roles, guesses, samples)
        if column:
            roles.answers[id] = column
            if given or names.plain(column) in ("gold", names.plain(gold_name(id))):
                roles.declared.add(id)
    if roles.answer in roles.published.signature and not roles.reading:
        roles.reading = roles.published.reading
    if names.plain(roles.answer or "") == "label" and not roles.reading:
        # Data sets count `label` from 0 even where their columns are choice1 and choice2.
        roles.option_columns = {
            column: label if label.isalpha() else ""
            for column, label in roles.option_columns.items()
        }


def _first_filled(roles: ColumnRoles, guesses: list[str], samples: Fields) -> str | None:
    column = roles.columns.take_one("answer", guesses)
    if column and roles.has_own_options and samples[column] is None:
        # An empty column gives way, but not to a worked solution.
        filled = [names.plain(name) for name in roles.columns.free() if samples[name] is not None]
        others = [name for name in guesses if name in filled and name != "solution"]
        return roles.columns.take_one("answer", others) or column
    return column


def unused_columns(roles: ColumnRoles) -> list[str]:
    used = {path.partition(".")[0] for path in roles.uses()}
    named = (n for n in roles.columns.free() if n not in used and not names.is_unnamed(n))
    return [name for name in named if names.plain(name) not in _ROW_NUMBERS]
