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


def make_plan(samples: Fields, published: Published, settings: SuiteSettings) -> ColumnRoles:
    """Plan a file from its columns, each with its first value, or None where it has none."""
    columns = Columns(list(samples), settings.columns)
    plan = ColumnRoles(columns, published)
    plan.id, plan.group = columns.take_one("id", names.ID), columns.take_one("group", ["group"])
    plan.images = columns.take("images", names.IMAGES)
    if "images" not in settings.columns:
        plan.images = plan.images or names.numbered_images(columns.free())
        plan.images = plan.images or [name for name in columns.free() if is_picture(samples[name])]
        columns.reserve(plan.images)
    if settings.prompt:
        _plan_values(plan, settings)
        _plan_answer(plan, settings, names.CLASS, samples)
    elif isinstance(samples.get("questions"), dict):
        plan.requests, plan.has_own_options = "questions", True
        plan.state = columns.take("state", ["state"])
        _plan_answer(plan, settings, _GOLD_OF_REQUESTS, samples)
    else:
        plan.question = columns.take_one("question", names.QUESTION)
        plan.type = columns.take_one("type", ["type"])
        _plan_options(plan, samples.get(plan.question or ""))
        is_class_table = not plan.has_own_options and (settings.question or not plan.question)
        _plan_answer(plan, settings, names.CLASS if is_class_table else names.ANSWER, samples)
        plan.state = columns.take("state", names.STATE if plan.has_own_options else names.TEXT)
        _plan_question(plan, settings)
        if plan.question and not plan.group:
            plan.group = columns.take_one("group", names.GROUP)
        if plan.type and samples.get(plan.type) not in ("choice", "noul", "score"):
            plan.idle.add(plan.type)
    if settings.options and plan.has_own_options:
        raise InputError("the file has its own options. Leave out `options`.")
    if settings.question and plan.requests:
        raise InputError("the file has its own questions. Leave out `question`.")
    return plan


def _plan_values(plan: ColumnRoles, settings: SuiteSettings) -> None:
    columns = plan.columns
    for name in settings.names:
        # In `columns`, `answer` is always the gold.
        is_mapped = name in settings.columns and name not in names.ANSWER_FIELDS
        column = columns.take_one(name, ()) if is_mapped else columns.find_nested(name)
        if column and name not in (settings.constants or ()):
            plan.values[name] = column
    columns.reserve(list(plan.values.values()))


def _plan_options(plan: ColumnRoles, first_question: object) -> None:
    columns = plan.columns
    found = columns.take("options", names.OPTIONS)
    if len(found) > 1:
        plan.option_columns = dict.fromkeys(found, "")
    elif found:
        plan.options = found[0]
        plan.descriptions = columns.take_one("descriptions", ["descriptions"])
    elif isinstance(first_question, dict) and "choices" in first_question:
        plan.options, plan.question = f"{plan.question}.choices", f"{plan.question}.stem"
    else:
        plan.option_columns = names.option_columns(columns.free())
        columns.reserve(list(plan.option_columns))
    plan.has_own_options = bool(plan.options or plan.option_columns)


def _plan_answer(
    plan: ColumnRoles, settings: SuiteSettings, usual_names: tuple[str, ...], samples: Fields
) -> None:
    for reading, field_name in FIELD_OF.items():
        if field_name in settings.columns:
            plan.answer, plan.reading = plan.columns.take_one(field_name, ()), reading
            return
    plan.answer = plan.columns.take_one("answer", usual_names)
    if plan.has_own_options and plan.answer and "answer" not in settings.columns:
        # An empty column gives way, but not to a worked solution.
        filled = [names.plain(name) for name in plan.columns.free() if samples[name] is not None]
        others = [name for name in usual_names if name in filled and name != "solution"]
        if others and samples[plan.answer] is None:
            plan.answer = plan.columns.take_one("answer", others)
    if plan.answer in plan.published.signature:
        plan.reading = plan.published.reading
    if names.plain(plan.answer or "") == "label":
        # Data sets count `label` from 0 even where their columns are choice1 and choice2.
        plan.option_columns = {
            column: label if label.isalpha() else ""
            for column, label in plan.option_columns.items()
        }


def _plan_question(plan: ColumnRoles, settings: SuiteSettings) -> None:
    columns = plan.columns
    if plan.has_own_options and not plan.question:
        plan.question = columns.take_one("question", names.TEXT)
    if settings.question and plan.question:
        plan.state, plan.question = [*plan.state, plan.question], None
    if plan.question or settings.template:
        return
    if settings.question is None:
        raise InputError(
            f"no column holds a question; the columns are {listed(columns.names)}. "
            'Name it with `columns={"question": "NAME"}` or, for a table of texts, give `question`.'
        )
    if not (plan.state or plan.images or plan.has_own_options):
        plan.state = unused_columns(plan)
        columns.reserve(plan.state)
        if len(plan.state) != 1:
            raise InputError(
                f"no column is clearly the text to ask about; the columns are "
                f"{listed(columns.names)}. Name them in a header row, and choose with "
                '`columns={"state": "NAME", "answer": "NAME"}`.'
            )


def unused_columns(plan: ColumnRoles) -> list[str]:
    used = {path.partition(".")[0] for path in plan.uses()}
    named = (n for n in plan.columns.free() if n not in used and not names.is_unnamed(n))
    return [name for name in named if names.plain(name) not in _ROW_NUMBERS]
