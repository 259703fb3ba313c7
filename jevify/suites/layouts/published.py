"""What is true of a published data set, and cannot be told from its columns or a few rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from jevify.core.questions import Question
from jevify.suites.answers import Reading
from jevify.suites.settings import SuiteSettings
from jevify.tables.names import plain


@dataclass(frozen=True)
class Published:
    """The layout of a public benchmark, known by its columns."""

    name: str = ""
    signature: tuple[str, ...] = ()
    reading: Reading | None = None
    # As if the user had given these:
    columns: Mapping[str, str] = field(default_factory=dict)
    options: tuple[str, ...] = ()
    question: str | None = None
    image_folders: tuple[str, ...] = ()  # templates, beside the file's own folder
    gap: str | None = None  # what its authors wrote in an empty cell
    has_optional_passage: bool = False
    shares_images: bool = False  # an image may be the id of an earlier row
    has_broken_rows: bool = False

    def completed(self, settings: SuiteSettings, columns: Sequence[str]) -> SuiteSettings:
        """The user's own words win."""
        if settings.prompt:
            return settings
        own = {part: at for part, at in self.columns.items() if at.split(".")[0] in columns}
        settings = settings.but(columns={**own, **settings.columns})
        if not (settings.is_asked or settings.template or "question" in settings.columns):
            settings = settings.but(wording=self.question)
        if self.options and settings.guesses and not (settings.options or settings.questions):
            settings = settings.but(options=Question.choice("", self.options))
        return settings


_DECISIONS = ("yes", "no", "maybe")
_LAYOUTS = (
    Published("PIQA", ("goal", "sol1", "sol2", "label"), "index"),
    Published("HellaSwag", ("ctx", "endings", "label"), "index"),
    Published("BoolQ", ("question", "title", "answer", "passage")),
    Published("OpenBookQA", ("answerkey", "fact1", "humanscore", "clarity")),
    Published("TruthfulQA", ("question", "mc1targets", "mc2targets")),
    Published("PuzzleVQA", ("image", "options", "answer", "caption", "deduction"), "text"),
    Published(
        "ScienceQA",
        ("question", "choices", "answer", "lecture", "skill"),
        "index",
        image_folders=("images/{split}/{id}", "{split}/{id}"),
    ),
    Published("PubMedQA", ("question", "contexts", "finaldecision"), options=_DECISIONS),
    Published(
        "PubMedQA",
        ("pubid", "question", "context", "finaldecision"),
        columns={"id": "pubid", "state": "context.contexts"},
        options=_DECISIONS,
    ),
    Published(
        "AGIEval", ("passage", "question", "options", "label", "answer"), has_optional_passage=True
    ),
    Published(
        "AGIEval", ("passage", "question", "options", "label", "other"), has_optional_passage=True
    ),
    Published("MMLU-Pro", ("question", "options", "answer", "answerindex", "cotcontent"), "letter"),
    Published(
        "MMBench",
        ("index", "question", "hint", "a", "b", "image"),
        columns={"id": "index"},
        gap="nan",
        shares_images=True,
    ),
)
# Names so common that only a file with no others has the layout.
_EXACT_LAYOUTS = (
    Published("BIG-Bench Hard", ("input", "target"), has_broken_rows=True),
    Published("CLINC", ("text", "intent"), question="What is the intent of this request?"),
)


def recognise(columns: Sequence[str]) -> Published:
    names = set(map(plain, columns))
    fitting = [layout for layout in _LAYOUTS if names.issuperset(layout.signature)]
    fitting += [layout for layout in _EXACT_LAYOUTS if names == set(layout.signature)]
    return fitting[0] if fitting else Published()
