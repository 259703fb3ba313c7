"""How the toy model finds the question in a conversation."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from string import ascii_uppercase

from jevify.fake.pictures import COLOURS

_EXAMPLE_END = re.compile(r"\nAnswer: [^\n]*\n\n")
_OWN_REASONING = re.compile(r"^Your reasoning so far: .*\n\n", re.M)
_CLOSING = re.compile(r"Answer (yes or no|with (?:one|the) (option|letter|word)s?)\.\s*\Z")
_RAW_OPENING = re.compile(r"^(Answer (?:yes or no|with [a-z ]+)\.)\nQuestion: ", re.M)
_WORD_OPTIONS = re.compile(r"^Options:(?: (.+)|((?:\n- .*(?:\n  .*)*)+))", re.M)
_VERDICT_NOTES = re.compile(r"(?:\n(?:yes|no): .*(?:\n  .*)*)+(?=\n\n|\Z)")
_PICTURES_LAST = re.compile(r"(\[\w+ picture\])+\Z")
_LETTERS = [*ascii_uppercase, *map("".join, product(ascii_uppercase, repeat=2))]


@dataclass(frozen=True)
class ToyQuestion:
    """What the toy model makes of a prompt."""

    state: str
    instructions: str
    options: tuple[str, ...]
    labels: tuple[str, ...]

    @property
    def text(self) -> str:
        return "\n\n".join(part for part in (self.state, self.instructions) if part)


@dataclass(frozen=True)
class _Block:
    """Where the option lines stand in a turn, and what they hold."""

    start: int
    end: int
    options: tuple[str, ...]
    labels: tuple[str, ...]


def without_examples(text: str) -> str:
    return _EXAMPLE_END.split(text)[-1]


def option_names(options: tuple[str, ...]) -> tuple[str, ...]:
    """Options without their `: description`, where that still tells them apart."""
    names = tuple(option.partition(": ")[0].strip() for option in options)
    return names if len(set(names)) == len(set(options)) else options


def find_question(user_turns: list[str]) -> ToyQuestion | None:
    """The last turn's question. Later turns ask about the first turn's state."""
    question = _parse(user_turns[-1]) if user_turns else None
    if question is None or len(user_turns) == 1:
        return question
    first = _parse(user_turns[0])
    state = first.state if first else user_turns[0].strip()
    return ToyQuestion(state, question.text, question.options, question.labels)


@lru_cache(maxsize=256)
def _parse(turn: str) -> ToyQuestion | None:
    turn = _OWN_REASONING.sub("", without_examples(turn))
    turn = _PICTURES_LAST.sub("", turn)
    text, _, last_line = turn.rpartition("\n")
    turn = text if last_line.startswith(" . .") and not last_line.strip(" .") else turn
    turn = _closing_last(turn)
    closing = _CLOSING.search(turn)
    if closing is None:
        return None
    body = turn[: closing.start()]
    question_first = body.endswith("\n\n")
    body = body.rstrip("\n")
    block = _FINDERS[closing[2]](body, question_first)
    if block is None:
        return None
    before, after = body[: block.start].strip(), body[block.end :].strip()
    if question_first:
        return ToyQuestion(after, before, block.options, block.labels)
    state, _, instructions = f"{before}\n{after}".strip().rpartition("\n\n")
    return ToyQuestion(state, instructions, block.options, block.labels)


def _closing_last(turn: str) -> str:
    """A raw prompt gives its instruction before `Question:`, where a chat turn ends with it."""
    found = list(_RAW_OPENING.finditer(turn))
    if not found:
        return turn
    state, asked = turn[: found[-1].start()], turn[found[-1].end() :].rstrip()
    is_question_first = not state and "\n\n" in asked
    gap = "\n\n" if is_question_first else "\n"
    return f"{state}{asked}{gap}{found[-1][1]}"


def _find_words(body: str, question_first: bool) -> _Block | None:
    matches = list(_WORD_OPTIONS.finditer(body))
    if not matches:
        return None
    match = matches[0 if question_first else -1]
    listed = match[1].split(", ") if match[1] else match[2].split("\n- ")[1:]
    names = option_names(tuple(listed))
    return _Block(match.start(), match.end(), names, names)


def _find_letters(body: str, question_first: bool) -> _Block | None:
    # After Z, the line AA is a list's 27th option and no beginning.
    heads = [head for head in re.finditer(r"^Z\. .*\nAA\. |^(AA?)\. ", body, re.M) if head[1]]
    if not heads:
        return None
    head = heads[0 if question_first else -1]
    end = _paragraph_end(body, head.start()) if question_first else len(body)
    rest, labels, options = body[head.end() : end], [head[1]], []
    for letter in _LETTERS[_LETTERS.index(head[1]) + 1 :]:
        option, found, later = rest.partition(f"\n{letter}. ")
        if not found:
            break
        options.append(option)
        labels.append(letter)
        rest = later
    return _Block(head.start(), end, option_names((*options, rest)), tuple(labels))


def _find_verdict(body: str, question_first: bool) -> _Block:
    notes = list(_VERDICT_NOTES.finditer(body))
    if notes and (question_first or notes[-1].end() == len(body)):
        start, end = notes[0 if question_first else -1].span()
    else:
        start = end = _paragraph_end(body, 0) if question_first else len(body)
    return _Block(start, end, ("yes", "no"), ("yes", "no"))


def _find_open_colour(body: str, question_first: bool) -> _Block | None:
    if not re.search("colou?r", body, re.I):
        return None
    return _Block(len(body), len(body), tuple(COLOURS), tuple(COLOURS))


def _paragraph_end(body: str, start: int) -> int:
    end = body.find("\n\n", start)
    return len(body) if end < 0 else end


_FINDERS = {
    "option": _find_words,
    "letter": _find_letters,
    "word": _find_open_colour,
    None: _find_verdict,
}
