"""Recipes on disk: finding, loading and saving them.

Each command adds its result to the file as it then is, under a lock. A probe fails if the settings
changed meanwhile. The file is copied first only if something of the user's would be lost, such as a
comment inside a rewritten block.
"""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from jevify.core.documents import parse_json_or_yaml, problem_of
from jevify.core.errors import InputError
from jevify.core.files import MAX_TEXT_BYTES, MIB, Warn, decode_text, encoding_of, read_bytes
from jevify.core.flags import flag
from jevify.core.shipped import shipped_folder
from jevify.core.writing import locked, resolved, writing
from jevify.recipe import editing
from jevify.recipe.address import LOCAL
from jevify.recipe.record import Block
from jevify.recipe.schema import URL_VARIABLE, VERSION, Endpoint, Prompting, Recipe
from jevify.recipe.trust import NamedUrl, Trust
from jevify.recipe.tunings import Tuning, Tunings

DEFAULT_PATH = "jevify.yaml"

RecipeName = str | os.PathLike[str] | None

_SHIPPED = shipped_folder("recipes")
_KEYS: dict[tuple[str | int, ...], type[Block]] = {
    (): Recipe,
    ("endpoint",): Endpoint,
    ("prompt",): Prompting,
}


def shipped_names() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.yaml"))


def shipped_path(name: str) -> Path:
    if name not in shipped_names():
        raise InputError(f"No shipped recipe is named {name!r}. Use: {', '.join(shipped_names())}.")
    return _SHIPPED / f"{name}.yaml"


def locate(name: RecipeName) -> Path:
    """The file that a path or a shipped recipe's name stands for. It may not exist yet."""
    typed = os.fspath(name or os.environ.get("JEVIFY_RECIPE") or DEFAULT_PATH)
    if typed.startswith((LOCAL, "http://", "https://")):
        raise InputError(
            "A recipe file is needed, not the address of a model or a server. Run `jevify probe` "
            "with that address first, and then name the recipe that it writes."
        )
    path = Path(os.path.expanduser(typed))  # noqa: PTH111 (Path.expanduser raises on ~nobody)
    return shipped_path(typed) if typed in shipped_names() and not path.is_file() else path


def other_url(typed: str | None) -> str | None:
    """The address at which the user wants the recipe's model asked, if not the recipe's own."""
    return NamedUrl(typed) if typed is not None else os.environ.get(URL_VARIABLE) or None


def other_urls(typed: str | Sequence[str] | None) -> list[str]:
    """As `other_url`, for a job that takes replicas."""
    if typed and not isinstance(typed, str):
        return list(map(NamedUrl, typed))
    url = other_url(typed if isinstance(typed, str) else None)
    return [] if url is None else [url]


def load_recipe(name: RecipeName) -> Recipe:
    recipe = with_trust(RecipeFile.read(path := locate(name)).parse(), path)
    return recipe.read_from(str(path), os.fspath(name) if name else None)


def with_trust(recipe: Recipe, path: Path, *, is_named: bool = False) -> Recipe:
    """With what the user allows now. `is_named`: they have just given the recipe's address."""
    endpoint = recipe.endpoint
    if not (endpoint.variables or endpoint.keys):
        return recipe
    trust = Trust.read(path, endpoint.url, endpoint.variables)
    return recipe.but(endpoint=endpoint.trusting(trust.naming(endpoint.url) if is_named else trust))


def save_fit(path: Path, fit: Tuning, warn: Warn) -> None:
    """Beside the recipe's other fits, including any that were saved meanwhile."""
    with locked(path):
        file = RecipeFile.read(path)
        tunings = file.parse().tuning or Tunings(version=2)
        file.with_block("tuning", tunings.with_fit(fit)).save(warn)


@dataclass(frozen=True)
class RecipeFile:
    """A recipe's text exactly as saved, so that it can be written back the same way."""

    path: Path
    text: str
    mark: bytes = b""
    encoding: str = "utf-8"
    source_digest: str = ""  # of the file that was read, while `text` holds all that a person wrote

    @classmethod
    def read(cls, path: Path) -> Self:
        if not os.path.lexists(path):
            raise InputError(
                f"There is no recipe at {path}. Make one with `jevify probe URL`, or try the "
                f"embedded engine with {flag('recipe', 'local')}.",
                code="not_probed",
            )
        data = read_bytes(path, MAX_TEXT_BYTES)
        decode_text(data, str(path))  # It refuses what is not text.
        mark, encoding = encoding_of(data, str(path))
        text = data[len(mark) :].decode(encoding)
        return cls(path, text, mark, encoding, hashlib.sha256(data).hexdigest())

    def parse(self, *, settings_only: bool = False) -> Recipe:
        """The recipe. With `settings_only`, a damaged record does not stand in a probe's way."""
        data = self._data()
        if settings_only:
            data = {name: value for name, value in data.items() if name not in ("probe", "tuning")}
        try:
            recipe = Recipe.model_validate(data)
        except ValidationError as error:
            raise InputError(f"{self.path}: {_explain(error)}") from None
        if bundle := recipe.endpoint.ca_bundle:
            endpoint = recipe.endpoint.but(ca_bundle=str(self.path.absolute().parent / bundle))
            recipe = recipe.but(endpoint=endpoint)
        return recipe

    def with_block(self, name: str, block: Block) -> Self:
        digest = "" if editing.has_comments(self.text, name) else self.source_digest
        text = editing.put_block(self.text, name, block_data(block))
        file = replace(self, text=text, source_digest=digest)
        with suppress(InputError, ValidationError):
            if block_data(block.model_validate(file._data().get(name))) == block_data(block):
                return file
        raise InputError(
            f"{self.path} is left alone, because its new {name} block would not read back as "
            "written. Write the recipe in YAML's indented style, without braces or anchors."
        )

    def with_setting(self, block: str, name: str, value: str | int) -> Self:
        return replace(self, text=editing.put_setting(self.text, block, name, value))

    def require_writable(self) -> None:
        if resolved(self.path).parent == _SHIPPED:
            raise InputError(
                "Shipped recipes are read-only. To make your own, probe with "
                f"{flag('start_from', self.path.stem)}."
            )

    def save(self, warn: Warn) -> None:
        self.require_writable()
        self.parse(settings_only=True)
        data = self.mark + self.text.encode(self.encoding, "backslashreplace")
        if len(data) > MAX_TEXT_BYTES:
            raise InputError(
                f"{self.path} is left alone, because it would grow past the limit of "
                f"{MAX_TEXT_BYTES // MIB} MiB. Delete some of its tunings, or move long passages "
                "from the questions into the state."
            )
        with writing(self.path, warn, notes=None, known=[self.source_digest]) as file:
            file.write(data)

    def _data(self) -> dict[str, Any]:
        source = str(self.path)
        data = deepcopy(_parsed(self.text, source.removesuffix(".json")))
        if not isinstance(data, dict) or not data:
            raise InputError(f"{source} is not a recipe. Make one with `jevify probe URL`.")
        version = data.get("version", VERSION)
        if isinstance(version, int) and version > VERSION:
            raise InputError(
                f"{source} is in format version {version}, and this jevify reads version "
                f"{VERSION}. Upgrade jevify."
            )
        for block in ("endpoint", "prompt"):
            if isinstance(data.get(block), dict):
                data[block] = {
                    key: value for key, value in data[block].items() if value is not None
                }
        return {name: value for name, value in data.items() if value is not None}


@lru_cache(maxsize=8)  # A command reads one recipe several times, and PyYAML is slow.
def _parsed(text: str, source: str) -> Any:
    # `model: 1.10` and `prefill: No` are text.
    return parse_json_or_yaml(text, source, typed=("version", "extra_body", "probe", "tuning"))


def block_data(block: Block) -> dict[str, Any]:
    """All of a block's own values, and of the blocks inside it those that are not defaults."""
    data = block.model_dump(mode="json") | block.model_dump(mode="json", exclude_defaults=True)
    return {name: value for name, value in data.items() if value not in (None, [], {})}


def _explain(error: ValidationError) -> str:
    problems = error.errors()
    first = next((one for one in problems if one["type"] == "extra_forbidden"), problems[0])
    place = first["loc"]
    where = ".".join(map(str, place))
    if place and place[0] in ("probe", "tuning"):
        if place[1:] == ("version",):
            return f"this jevify cannot read that version of the {place[0]} block. Upgrade jevify."
        fix = "re-run the probe (jevify probe)" if place[0] == "probe" else "delete the block"
        reason = problem_of(first) if first["type"] == "value_error" else first["msg"]
        return f"{where} is damaged ({reason}). To go on, {fix}."
    if first["type"] == "extra_forbidden":
        import difflib

        known = list(_KEYS[place[:-1]].model_fields)
        close = difflib.get_close_matches(str(place[-1]), known, 1)
        hint = f"Did you mean {close[0]}?" if close else f"The keys are: {', '.join(known)}."
        return f"unknown key {where}. {hint}"
    if first["type"] == "missing":
        return f"{where} is missing. Add it."
    return f"{where}: {problem_of(first)}."
