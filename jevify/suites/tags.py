"""A question with tags is one question of yes or no for each, so any number may apply."""

from collections.abc import Mapping
from typing import Any

from jevify.core.display import listed, quoted
from jevify.core.documents import as_text
from jevify.core.errors import InputError
from jevify.core.questions import Question
from jevify.tables.source import located

Tags = dict[str, dict[str, str]]  # for each such question: its tags, with their own questions' ids

_PLACE = "{tag}"


def with_tags_spelled_out(entries: Any) -> tuple[Any, Tags]:
    """The same map of id to question, in which no question has tags."""
    if not isinstance(entries, Mapping):
        return entries, {}
    spelled_out, tags = {}, Tags()
    for id, entry in entries.items():
        if not (isinstance(entry, Mapping) and "tags" in entry):
            spelled_out[id] = entry
            continue
        with located(f"Question {id!r}"):
            for tag, question in _questions_of(entry).items():
                if (own := f"{id}_{tag}") in entries or own in spelled_out:
                    raise InputError(
                        f"Its tag {quoted(tag)} needs the id {quoted(own)}, which another question "
                        "has. Rename the tag or that question."
                    )
                spelled_out[own], tags.setdefault(str(id), {})[tag] = question, own
    return spelled_out, tags


def _questions_of(entry: Mapping[Any, Any]) -> dict[str, Question]:
    text, given = as_text(entry.get("question")), entry["tags"]
    if others := [str(key) for key in entry if key not in ("question", "tags")]:
        raise InputError(f"A question with tags cannot have {listed(others)}. Take that out.")
    if _PLACE not in text:
        raise InputError(f"The question has no {_PLACE}. Add it, as in 'Is it about {_PLACE}?'.")
    if not (given and isinstance(given, list | tuple | Mapping)):
        raise InputError(
            "Its 'tags' has no list of tags. Write a list, or a map of each tag to the words that "
            f"replace {_PLACE}."
        )
    questions = {}
    for name in given:
        tag = as_text(name).strip()
        if not tag or "," in tag or tag in questions:
            raise InputError(f"The tag {quoted(tag)} is empty, repeated or has a comma. Rename it.")
        words = as_text(given[name]) if isinstance(given, Mapping) else ""
        questions[tag] = Question.noul(text.replace(_PLACE, words or tag))
    return questions
