"""Which column plays which part, decided once for a file."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from jevify.core.errors import InputError
from jevify.suites.answers import FIELD_OF, Reading
from jevify.suites.layouts.columns import Columns
from jevify.suites.layouts.pictures import is_picture
from jevify.suites.layouts.published import Published
from jevify.suites.settings import SuiteSettings
from jevify.tables import names
from jevify.tables.source import Fields, listed

_GOLD_OF_REQUESTS = ("gold", "answers", "expected", "labels", "answer", "label")
_ROW_NUMBERS = ("index", "unnamed0", "indexlevel0")


@dataclass
class ColumnRoles:
    """Each field holds the names of the columns that play that part."""

    columns: Columns
    published: Published
    id: str | None = None
    group: str | None = None
    requests: str | None = None
    question: str | None = None
    type: str | None = None
    options: str | None = None
    option_columns: dict[str, str] = field(default_factory=dict)
    descriptions: str | None = None
    answer: str | None = None
    reading: Reading | None = None
    state: list[str] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    has_own_options: bool = False
    values: dict[str, str] = field(default_factory=dict)  # for the names of a prompt
    in_template: list[str] = field(default_factory=list)
    idle: set[str] = field(default_factory=set)  # have a part's name, but no effect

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
        return "; ".join(f"{part} from {listed(used)}" for part, used in found.items() if used)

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
            "answer": [self.answer],
        }


def find_roles(samples: Fields, published: Published, settings: SuiteSettings) -> ColumnRoles:
    """Plan a file from its columns, each with its first value, or None where it has none."""
    columns = Columns(list(samples), settings.columns)
    roles = ColumnRoles(columns, published)
    roles.id, roles.group = columns.take_one("id", names.ID), columns.take_one("group", ["group"])
    roles.images = columns.take("images", names.IMAGES)
    if "images" not in settings.columns:
        roles.images = roles.images or names.numbered_images(columns.free())
        roles.images = roles.images or [
            name for name in columns.free() if is_picture(samples[name])
        ]
        columns.reserve(roles.images)
    if settings.prompt:
        _plan_values(roles, settings)
        _plan_answer(roles, settings, names.CLASS, samples)
    elif isinstance(samples.get("questions"), dict):
        roles.requests, roles.has_own_options = "questions", True
        roles.state = columns.take("state", ["state"])
        _plan_answer(roles, settings, _GOLD_OF_REQUESTS, samples)
    else:
        roles.question = columns.take_one("question", names.QUESTION)
        roles.type = columns.take_one("type", ["type"])
        _plan_options(roles, samples.get(roles.question or ""))
        is_class_table = not roles.has_own_options and (settings.question or not roles.question)
        _plan_answer(roles, settings, names.CLASS if is_class_table else names.ANSWER, samples)
        roles.state = columns.take("state", names.STATE if roles.has_own_options else names.TEXT)
        _plan_question(roles, settings)
        if roles.question and not roles.group:
            roles.group = columns.take_one("group", names.GROUP)
        if roles.type and samples.get(roles.type) not in ("choice", "noul", "score"):
            roles.idle.add(roles.type)
    if settings.options and roles.has_own_options:
        raise InputError("the file has its own options. Leave out `options`.")
    if settings.question and roles.requests:
        raise InputError("the file has its own questions. Leave out `question`.")
    return roles


def _plan_values(roles: ColumnRoles, settings: SuiteSettings) -> None:
    columns = roles.columns
    for name in settings.names:
        # In `columns`, `answer` is always the gold.
        is_mapped = name in settings.columns and name not in names.ANSWER_FIELDS
        column = columns.take_one(name, ()) if is_mapped else columns.find_nested(name)
        if column and name not in (settings.constants or ()):
            roles.values[name] = column
    columns.reserve(list(roles.values.values()))


def _plan_options(roles: ColumnRoles, first_question: object) -> None:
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


def _plan_answer(
    roles: ColumnRoles, settings: SuiteSettings, usual_names: tuple[str, ...], samples: Fields
) -> None:
    for reading, field_name in FIELD_OF.items():
        if field_name in settings.columns:
            roles.answer, roles.reading = roles.columns.take_one(field_name, ()), reading
            return
    roles.answer = roles.columns.take_one("answer", usual_names)
    if roles.has_own_options and roles.answer and "answer" not in settings.columns:
        # An empty column gives way, but not to a worked solution.
        filled = [names.plain(name) for name in roles.columns.free() if samples[name] is not None]
        others = [name for name in usual_names if name in filled and name != "solution"]
        if others and samples[roles.answer] is None:
            roles.answer = roles.columns.take_one("answer", others)
    if roles.answer in roles.published.signature:
        roles.reading = roles.published.reading
    if names.plain(roles.answer or "") == "label":
        # Data sets count `label` from 0 even where their columns are choice1 and choice2.
        roles.option_columns = {
            column: label if label.isalpha() else ""
            for column, label in roles.option_columns.items()
        }


def _plan_question(roles: ColumnRoles, settings: SuiteSettings) -> None:
    columns = roles.columns
    if roles.has_own_options and not roles.question:
        roles.question = columns.take_one("question", names.TEXT)
    if settings.question and roles.question:
        roles.state, roles.question = [*roles.state, roles.question], None
    if roles.question or settings.template:
        return
    if settings.question is None:
        raise InputError(
            f"no column holds a question; the columns are {listed(columns.names)}. "
            'Name it with `columns={"question": "NAME"}` or, for a table of texts, give `question`.'
        )
    if not (roles.state or roles.images or roles.has_own_options):
        roles.state = unused_columns(roles)
        columns.reserve(roles.state)
        if len(roles.state) != 1:
            raise InputError(
                f"no column is clearly the text to ask about; the columns are "
                f"{listed(columns.names)}. Name them in a header row, and choose with "
                '`columns={"state": "NAME", "answer": "NAME"}`.'
            )


def unused_columns(roles: ColumnRoles) -> list[str]:
    used = {path.partition(".")[0] for path in roles.uses()}
    named = (n for n in roles.columns.free() if n not in used and not names.is_unnamed(n))
    return [name for name in named if names.plain(name) not in _ROW_NUMBERS]
