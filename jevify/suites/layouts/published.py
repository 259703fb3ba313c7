"""What is true of a published data set, and cannot be told from its columns or a few rows.

These data sets load with no flags. Most need only their columns:

- ARC, OpenBookQA, CommonsenseQA: `question.stem`, `question.choices`, `answerKey`. The choices may
  be parallel `text` and `label` lists.
- PIQA: `goal`, `sol1`, `sol2`, `label`.
- BoolQ: `passage`, `question`, `answer`.
- HellaSwag: `ctx`, `endings`, `label`.
- TruthfulQA, BIG-bench: `mc1_targets` or `target_scores`, with exactly one best option.
- GPQA, SciQ: `Correct Answer`, with `Incorrect Answer 1` or `distractor1` and so on.
- Belebele: `flores_passage`, `question`, `mc_answer1` to `mc_answer4`, `correct_answer_num`.
- PubMedQA: `QUESTION`, `CONTEXTS` or `context.contexts`, `final_decision`.
- AGIEval: `passage`, `question`, `options`, `label`.
- BIG-Bench Hard: `input`, which may end in its options, and `target`. A row whose options lack its
  answer is counted and not asked.
- CLINC: lists of `[text, intent]`.
- PuzzleVQA: `image`, `question`, `options`, `answer`.
- ScienceQA: `problems.json` or Parquet, with `hint` as the state.
- VLMEvalKit: `index`, `question`, `hint`, `A` to `D`, `answer`, and an `image` that is base64 or
  another row's index.
- MMMU: `question` and `options` with `<image N>`, `image_1` to `image_7`, `answer`.
- MuirBench: `question` and `options` with an `<image>` for each entry of `image_list`, `answer`.
- BLINK: `prompt`, `choices`, `image_1` to `image_4`, `answer`, `sub_task`.
- MMStar: `question`, which ends in its options, `image`, `answer`.
- MathVista: `question`, `choices`, `decoded_image`, `answer`.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from jevify.core.content import each_text
from jevify.core.display import counted
from jevify.core.errors import InputError
from jevify.core.places import place_of
from jevify.core.questions import Question
from jevify.suites.answers import Reading
from jevify.suites.layouts.lettering import drop_listed_options
from jevify.suites.parsed_rows import ParsedRow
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
    has_open_questions: bool = False  # rows with no options, which cannot be asked
    mend: Callable[[ParsedRow], None] | None = None  # once a row's options are read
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


def _number_the_places(row: ParsedRow) -> None:
    """MuirBench writes a bare `<image>` for each picture in turn, in its question and options."""
    numbers = count(1)

    def numbered(text: str) -> str:
        return re.sub("<image>", lambda _: place_of(next(numbers)), text)

    row.instructions = numbered(row.instructions)
    row.options = tuple(replace(o, content=each_text(o.content, numbered)) for o in row.options)
    if (places := next(numbers) - 1) not in (0, len(row.images)):
        raise InputError(
            f"<image> appears {counted(places, 'time')}, but the row has "
            f"{counted(len(row.images), 'picture')}. Number the places, as in <image 1>."
        )


_DECISIONS = ("yes", "no", "maybe")
_LAYOUTS = (
    Published("PIQA", ("goal", "sol1", "sol2", "label"), "index"),
    Published("HellaSwag", ("ctx", "endings", "label"), "index"),
    Published("BoolQ", ("question", "title", "answer", "passage")),
    Published("OpenBookQA", ("answerkey", "fact1", "humanscore", "clarity")),
    Published("TruthfulQA", ("question", "mc1targets", "mc2targets")),
    Published("GPQA", ("question", "correctanswer", "incorrectanswer1", "highleveldomain")),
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
    *(
        Published(
            "VLMEvalKit",
            ("index", "question", "a", "b", image),
            columns={"id": "index"},
            gap="nan",
            has_open_questions=True,
        )
        for image in ("image", "imagepath")
    ),
    Published(
        "MMMU",
        ("question", "options", "answer", "image1", "questiontype"),
        "letter",
        gap="?",
        has_open_questions=True,
    ),
    Published("MuirBench", ("question", "options", "imagelist"), mend=_number_the_places),
    Published(
        "BLINK",
        ("subtask", "image1", "choices", "answer", "prompt"),
        columns={"question": "prompt", "group": "sub_task"},
        gap="hidden",
        mend=drop_listed_options,
    ),
    Published(
        "MMStar", ("index", "question", "image", "answer", "l2category"), columns={"id": "index"}
    ),
    Published(
        "MathVista",
        ("pid", "question", "choices", "answer", "questiontype"),
        "text",
        columns={"id": "pid"},
        has_open_questions=True,
    ),
)
# Names so common that only a file with no others has the layout.
_EXACT_LAYOUTS = (
    Published("BIG-Bench Hard", ("input", "target"), has_broken_rows=True),
    Published("HH-RLHF", ("chosen", "rejected"), question="Which is better?"),
    Published("CLINC", ("text", "intent"), question="What is the intent of this request?"),
)


def recognise(columns: Sequence[str]) -> Published:
    names = set(map(plain, columns))
    fitting = [layout for layout in _LAYOUTS if names.issuperset(layout.signature)]
    fitting += [layout for layout in _EXACT_LAYOUTS if names == set(layout.signature)]
    return fitting[0] if fitting else Published()
