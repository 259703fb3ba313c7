"""The names that columns go by. Case, spaces and punctuation do not count."""

import re
from collections.abc import Iterable
from string import ascii_lowercase


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Where a file has several of a kind, the first here wins.
ID = _names("id questionid qid uid idx")
QUESTION = _names(
    "question questionstem questiontext stem goal instructions prompt query ctx input"
)
OPTIONS = _names("options choices endings mc1targets targetscores criteria levels candidates")
ANSWER = _names(
    "gold answerkey answer correctanswer correct correctoption answerindex answeridx"
    " goldanswer goldlabel groundtruth expected label target correctanswernum finaldecision"
    " solution"
)
CLASS = ("labeltext", "labelname", *ANSWER, *_names("class category intent sentiment topic"))
_PASSAGE = _names("state passage context article paragraph premise florespassage contexts")
STATE = (*_PASSAGE, "hint")
TEXT = (
    *_PASSAGE,
    *_names("text sentence message review body content comment tweet utterance hint"),
)
# Beside a full question, a row may go without these.
OPTIONAL_STATE = _names("hint context")
GROUP = _names("subject category")
# The last word in the name of a column that a question cannot do without.
PASSAGE_WORDS = _names(
    "passage context article paragraph premise hypothesis story document excerpt scenario abstract"
    " background dialogue transcript text body content input hint"
)
# The last word in the name of a column of free text, however short; and in that of a mere tag.
FREE_TEXT_WORDS = (
    *PASSAGE_WORDS,
    *_names("message sentence review comment tweet subject title headline detail description"),
    *_names("summary note reply response feedback caption"),
)
TAG_WORDS = _names("id label gold class category intent sentiment topic concept tag name date")
# Any word in the name of a column that is about the item, and no part of it.
_REMARK_WORDS = _names(
    "answer solution explanation rationale reason reasoning cot feedback comment note lecture"
    " label response reply output prediction prompt source url link id meta metadata score count"
)
IMAGES = _names("images image imagelist decodedimage imagepath imagefile img photo picture")

_KNOWN = frozenset((*ID, *QUESTION, *OPTIONS, *CLASS, *TEXT, *IMAGES, "group"))
_OPTION_COLUMN = re.compile(
    r"(|option|opt|op|choice|answer|ans|ending|sol|mcanswer)([a-z]|[0-9]{1,3})"
)
_NUMBERED_IMAGE = re.compile("(image|img|photo|picture)([0-9]{1,3})")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_PUNCTUATION = re.compile(r"[\W_]+")


def plain(name: str) -> str:
    return _PUNCTUATION.sub("", name).casefold() or name


def is_known(name: str) -> bool:
    return len(name) < 40 and plain(name) in _KNOWN


def words(name: str) -> list[str]:
    """`optionB2` and `Option b-2` are both option, b and 2."""
    return [word.casefold() for word in _WORD.findall(name)]


def ends_in(name: str, last_words: tuple[str, ...]) -> bool:
    """Apart from a number and a plural."""
    own = [word for word in words(name) if not word.isdecimal()]
    return bool(own) and (own[-1] in last_words or own[-1].removesuffix("s") in last_words)


def is_remark(name: str) -> bool:
    return any(word.removesuffix("s") in _REMARK_WORDS for word in words(name))


def unnamed(place: int) -> str:
    """What stands for a column's name where its header cell is empty."""
    return f"(column {place})"


def is_unnamed(name: str) -> bool:
    return name.startswith("(column ")


def numbered_images(names: Iterable[str]) -> list[str]:
    """By their numbers."""
    found = {name: _NUMBERED_IMAGE.fullmatch(plain(name)) for name in names}
    numbers = {name: int(match[2]) for name, match in found.items() if match}
    return sorted(numbers, key=numbers.__getitem__)


def option_columns(names: Iterable[str]) -> dict[str, str]:
    """The longest run such as A, B, C or option1, option2: each column with its label."""
    families: dict[str, dict[str, str]] = {}
    for name in names:
        if match := _OPTION_COLUMN.fullmatch(plain(name)):
            families.setdefault(match[1], {})[match[2]] = name
    best: dict[str, str] = {}
    for family in families.values():
        for labels in (ascii_lowercase, map(str, range(1000)), map(str, range(1, 1000))):
            run = {}
            for label in labels:
                if label not in family:
                    break
                run[family[label]] = label
            if len(run) > max(1, len(best)):
                best = run
    return best
