"""Which origins may get which variables. The user decides that, since a recipe may be anybody's.

What was allowed when a recipe was opened travels with a pickled client and to Ray's workers, so
they need no trust file. When a probe points a recipe at another origin, it drops `api_key_env`, and
refuses a header that holds a key or a variable that is not yet allowed there.
"""

import json
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from jevify.core.errors import InputError
from jevify.core.files import MIB, read_bytes
from jevify.core.writing import locked, replace_store
from jevify.recipe.address import origin_of

VERSION = 1
TRUST_VARIABLE = "JEVIFY_TRUST"


class NamedUrl(str):
    """An address that the user gave to this command or call, and not through the environment."""


@dataclass(frozen=True)
class Trust:
    """What the user has allowed. It travels with a recipe, as a worker has no trust file."""

    recipe: str = ""  # its path, for messages
    home: str = ""  # the origin that the recipe itself states
    named: frozenset[str] = frozenset()  # origins that may get any variable
    probed: frozenset[tuple[str, str]] = frozenset()  # an origin, and a variable that it may get

    @classmethod
    def read(cls, recipe: Path, url: str, variables: Collection[str]) -> Self:
        listed = os.environ.get(TRUST_VARIABLE, "").split(",")
        try:
            named = frozenset(origin_of(one) for one in listed if one.strip())
        except ValueError as error:
            raise InputError(f"${TRUST_VARIABLE}: {error}.") from None
        probed = frozenset(_probed() if variables else ())
        return cls(str(recipe), origin_of(url), named, probed)

    def naming(self, url: str) -> Self:
        return replace(self, named=self.named | {origin_of(url)})

    def withheld(self, url: str, variables: Iterable[str]) -> list[str]:
        """Those that may not go to this address."""
        origin = origin_of(url)
        if origin in self.named:
            return []
        return [name for name in variables if (origin, name) not in self.probed]


def remember(url: str, variables: Collection[str]) -> None:
    """Let later commands send these variables to this address's origin."""
    new = {(origin_of(url), name) for name in variables}
    if not new or new <= _probed():
        return
    with locked(_path()):
        origins: dict[str, list[str]] = {}
        for origin, name in sorted(_probed() | new):
            origins.setdefault(origin, []).append(name)
        text = json.dumps({"version": VERSION, "origins": origins}, indent=1)
        replace_store(_path(), [text.encode(), b"\n"])


def _path() -> Path:
    folder = os.environ.get("XDG_CONFIG_HOME") or os.environ.get("APPDATA") or "~/.config"
    # Never relative, which would let the current folder, and so anybody, supply the file.
    return Path("/", os.path.expanduser(folder), "jevify", "trust.json")  # noqa: PTH111 (never raises)


def _probed() -> set[tuple[str, str]]:
    if not os.path.exists(path := _path()):  # noqa: PTH110 (never raises)
        return set()
    try:
        saved = json.loads(read_bytes(path, MIB))
        if saved["version"] != VERSION:
            raise InputError(f"This jevify cannot read that version of {path}. Upgrade jevify.")
        return {(origin, name) for origin, names in saved["origins"].items() for name in names}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged. Delete it, then run: jevify probe URL") from None
