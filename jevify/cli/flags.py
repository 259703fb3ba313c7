"""Messages name a setting by its Python keyword. Here it becomes the flag that sets it."""

import ast
import re
import shlex
from contextlib import suppress

_RENAMED = {"options": "option", "columns": "column", "start_from": "from", "levels": "level"}
_KEYWORDS = (
    "against save texts max_kl max_drop min_agreement "
    "allow_estimate api_key_env check_every concurrency examples fail_under force group host limit "
    "max_error method out pack port prefer_speed question recipe rotations seed set shard shots "
    "template think_tokens url window context text prompt ignore sheet options_file "
    "agree escalate gold name nearest questions review store ray actors dry_run in_place"
)
# These three count only with a value.
_SETTING = re.compile(
    rf"`({'|'.join([*_KEYWORDS.split(), *_RENAMED])}|(?:model|mode|rung)(?==))(?:=([^`]+))?`"
)


def with_flags(message: str) -> str:
    return _SETTING.sub(_as_flag, message)


def _as_flag(setting: re.Match[str]) -> str:
    flag = "--" + _RENAMED.get(setting[1], setting[1]).replace("_", "-")
    with suppress(ValueError, SyntaxError):
        value = ast.literal_eval(setting[2] or "True")
        if value is True:
            return flag
        if isinstance(value, dict):
            value = [f"{name}={own}" for name, own in value.items()]
        values = value if isinstance(value, list) else [value]
        return " ".join(f"{flag} {shlex.quote(str(one))}" for one in values)
    return setting[0]
