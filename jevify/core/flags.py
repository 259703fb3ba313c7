"""How a message names a setting: as a flag on the command line, and as a keyword in Python."""

import json
import shlex
from collections.abc import Iterator
from contextlib import contextmanager

_FLAG_OF = {
    "options": "option",
    "columns": "column",
    "start_from": "from",
    "levels": "level",
    "tuned": "no-tuning",
}

# For the whole process, since a job's messages are made on several threads.
_is_command_line = False


def is_command_line() -> bool:
    return _is_command_line


@contextmanager
def on_command_line(is_so: bool = True) -> Iterator[None]:
    global _is_command_line
    before, _is_command_line = _is_command_line, is_so
    try:
        yield
    finally:
        _is_command_line = before


def flag(keyword: str, value: object = None) -> str:
    """`--max-error 0.05` or `max_error=0.05`. A list or a mapping repeats the flag."""
    if not _is_command_line:
        if value is None:
            return f"`{keyword}`"
        if isinstance(value, bool):
            return f"`{keyword}={value}`"
        # A backtick in the value would end the quotation.
        literal = json.dumps(value, ensure_ascii=False).replace("`", "\\u0060")
        return f"`{keyword}={literal}`"
    name = "--" + _FLAG_OF.get(keyword, keyword).replace("_", "-")
    if value is None or isinstance(value, bool):
        return name
    if isinstance(value, dict):
        value = [f"{field}={own}" for field, own in value.items()]
    values = value if isinstance(value, list) else [value]
    return " ".join(f"{name} {shlex.quote(str(one))}" for one in values)


def first_given(options: object, *names: str) -> str | None:
    """Of these settings of a job, the first that the user gave. 0 counts as given."""
    values = ((name, getattr(options, name)) for name in names)
    return next((name for name, value in values if value is not None and value is not False), None)
