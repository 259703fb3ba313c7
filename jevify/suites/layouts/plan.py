"""Which column plays which part, decided once for a file."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from jevify.core.errors import InputError
from jevify.suites import names
from jevify.suites.answers import FIELD_OF, Reading
from jevify.suites.layouts.columns import Columns
from jevify.suites.records import listed
from jevify.suites.settings import Settings

# Published sets whose answers would be ambiguous in a few rows alone.
_PUBLISHED: dict[tuple[str, ...], Reading] = {
    ("goal", "sol1", "sol2", "label"): "index",  # PIQA
    ("ctx", "endings", "label"): "index",  # HellaSwag
    ("image", "options", "answer", "caption", "deduction"): "text",  # PuzzleVQA
}
_GOLD_OF_REQUESTS = ("gold", "answers", "expected", "labels", "answer", "label")
_ROW_NUMBERS = ("index", "unnamed0", "indexlevel0")


@dataclass
class Plan:
    """Each field holds the names of the columns that play that part."""

    columns: Columns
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

    def describe(self) -> str:
        parts: dict[str, Sequence[str | None]] = {
            "id": [self.id],
            "System One questions": [self.requests],
            "question": [self.question],
            "options": [self.options, *self.option_columns],
            "state": [*self.state, *self.values.values()],
            "images": self.images,
            "group": [self.group],
            "answer": [self.answer],
        }
        found = {part: [name for name in used if name] for part, used in parts.items()}
        return "; ".join(f"{part} from {listed(used)}" for part, used in found.items() if used)


def make_plan(column_names: list[str], first: dict[str, object], settings: Settings) -> Plan:
    """Plan a file from its columns, and the shape of its first record."""
    columns = Columns(column_names, settings.columns)
    plan = Plan(columns, columns.take_one("id", names.ID), columns.take_one("group", ["group"]))
    plan.images = columns.take("images", names.IMAGES)
    if "images" not in settings.columns:
        plan.images = plan.images or names.numbered_images(columns.free())
        columns.reserve(plan.images)
    if settings.prompt:
        _plan_values(plan, settings)
        _plan_answer(plan, settings, names.CLASS)
    elif isinstance(first.get("questions"), dict):
        plan.requests, plan.has_own_options = "questions", True
        plan.state = columns.take("state", ["state"])
        _plan_answer(plan, settings, _GOLD_OF_REQUESTS)
    else:
        plan.question = columns.take_one("question", names.QUESTION)
        plan.type = columns.take_one("type", ["type"])
        _plan_options(plan, first.get(plan.question or ""))
        is_class_table = not plan.has_own_options and (settings.question or not plan.question)
        _plan_answer(plan, settings, names.CLASS if is_class_table else names.ANSWER)
        plan.state = columns.take("state", names.STATE if plan.has_own_options else names.TEXT)
        _plan_question(plan, settings)
    if settings.options and plan.has_own_options:
        raise InputError("the file has its own options. Leave out `options`.")
    if settings.question and plan.requests:
        raise InputError("the file has its own questions. Leave out `question`.")
    return plan


def _plan_values(plan: Plan, settings: Settings) -> None:
    columns = plan.columns
    for name in settings.names:
        # In `columns`, `answer` is always the gold.
        is_mapped = name in settings.columns and name not in names.ANSWER_FIELDS
        column = columns.take_one(name, ()) if is_mapped else columns.find_nested(name)
        if column and name not in (settings.constants or ()):
            plan.values[name] = column
    columns.reserve(list(plan.values.values()))


def _plan_options(plan: Plan, first_question: object) -> None:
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


def _plan_answer(plan: Plan, settings: Settings, usual_names: tuple[str, ...]) -> None:
    for reading, field_name in FIELD_OF.items():
        if field_name in settings.columns:
            plan.answer, plan.reading = plan.columns.take_one(field_name, ()), reading
            return
    plan.answer = plan.columns.take_one("answer", usual_names)
    for signature, reading in _PUBLISHED.items():
        if plan.columns.has(*signature) and plan.answer in signature:
            plan.reading = reading
    if names.plain(plan.answer or "") == "label":
        # Data sets count `label` from 0 even where their columns are choice1 and choice2.
        plan.option_columns = {
            column: label if label.isalpha() else ""
            for column, label in plan.option_columns.items()
        }


def _plan_question(plan: Plan, settings: Settings) -> None:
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


def unused_columns(plan: Plan) -> list[str]:
    return [name for name in plan.columns.free() if names.plain(name) not in _ROW_NUMBERS]
