"""Keys: where they come from, and how they are kept out of files and messages."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

from jevify.core.errors import InputError
from jevify.core.flags import flag

HIDDEN = "***"
VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)
SECRET_NAME = re.compile(
    r"^(?!(bos|eos|eot|pad|unk|sep|cls|mask|stop|start|end|image)_token$)"
    r".*(auth(?!ors?$)|key(?!word)|token$|secret|cookie|passw|credential)",
    re.IGNORECASE,
)
# What a record of version 1 left out of its digests.
SECRET_NAME_1 = re.compile(r".*(auth|key|token$|secret|cookie|password)", re.IGNORECASE)


def check_variable_name(name: str | None) -> str | None:
    looks_like_key = name and len(name) > 19 and re.search(r"[a-z].*[\dA-Z]|[\dA-Z].*[a-z]", name)
    if name and (looks_like_key or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)):
        raise ValueError(
            "this does not look like the name of a variable. Put the key in a variable such as "
            "MY_API_KEY, and give that name, not the key"
        )
    return name


def read_key(variable: str, *, may_hold_spaces: bool = False) -> str:
    try:
        # First, since the errors below would repeat a key that was typed in place of its name.
        check_variable_name(variable)
    except ValueError as error:
        raise InputError(f"{flag('api_key_env')}: {error}.") from None
    key = os.environ.get(variable, "").strip()
    if not key:
        raise InputError(
            f"The variable {variable} holds no key. Set it: export {variable}=...", code="no_key"
        )
    if not re.fullmatch("[ -~]+" if may_hold_spaces else "[!-~]+", key):
        raise InputError(
            f"The key in {variable} holds spaces or odd characters. Copy it again.", code="no_key"
        )
    return key


def without_secrets(data: Any, names: re.Pattern[str] = SECRET_NAME) -> Any:
    kinds = (str,) if names is SECRET_NAME_1 else (str, list, dict)
    if isinstance(data, dict):
        return {
            name: without_secrets(value, names)
            for name, value in data.items()
            if not (isinstance(value, kinds) and names.match(name))
        }
    return [without_secrets(item, names) for item in data] if isinstance(data, list) else data


def secrets_in(data: Any, is_secret: bool = False) -> Iterator[str]:
    """Every text at or below a name that sounds like a key's."""
    if isinstance(data, dict | list):
        for name, value in data.items() if isinstance(data, dict) else (("", one) for one in data):
            yield from secrets_in(value, is_secret or bool(SECRET_NAME.match(name)))
    elif isinstance(data, str) and is_secret:
        yield data


def spellings_of(secrets: Iterable[str], shortest: int) -> re.Pattern[str] | None:
    """Finds each secret as a server may repeat it: plain, without its scheme, in a URL or JSON."""
    found = set()
    for text in (part for secret in secrets for part in (secret, *secret.split()[-1:])):
        if len(text) >= shortest:
            escaped = json.dumps(text)[1:-1]
            found |= {text, quote(text), quote(text, safe=""), quote_plus(text)}
            found |= {escaped, escaped.replace("/", "\\/")}
    longest_first = sorted(found, key=len, reverse=True)
    # Servers differ in the case of an escape's digits.
    pattern = re.sub("%[0-9A-F]{2}", r"(?i:\g<0>)", "|".join(map(re.escape, longest_first)))
    return re.compile(pattern) if found else None
