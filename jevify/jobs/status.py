"""`status`: find a project's recipes, and say whether each can be used."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from jevify.core import blocking
from jevify.core.documents import parse_json_or_yaml
from jevify.core.errors import InputError, JevifyError, describe
from jevify.core.files import MAX_TEXT_BYTES, decode_text, read_bytes
from jevify.core.progress import Progress
from jevify.core.tracing import in_steps
from jevify.probing.prober import check_record
from jevify.recipe.schema import Recipe
from jevify.recipe.storage import load_recipe
from jevify.recipe.tunings import Tuning

Verdict = Literal["same", "drifted", "unreachable"]

_VERDICTS: dict[int, Verdict] = {3: "unreachable", 4: "drifted"}
_HAS_AN_ENDPOINT = re.compile(r"""(^|[{,]\s*)["']?endpoint["']?\s*:""", re.MULTILINE)
_YAML = re.compile(r"(?!\.|.*\.edited-\d+\.).*\.ya?ml")  # but no hidden file, and no kept copy


@dataclass(frozen=True)
class RecipeStatus:
    """One recipe. `error` says why it cannot be used, or why its check failed."""

    path: str
    recipe: Recipe | None = None
    tunings: tuple[dict[str, Any], ...] = ()
    error: JevifyError | None = None
    verdict: Verdict | None = None

    def to_json(self) -> dict[str, Any]:
        endpoint = self.recipe and self.recipe.endpoint
        record = self.recipe and self.recipe.probe
        return {
            "path": self.path,
            "url": endpoint and endpoint.url,
            "model": (endpoint and endpoint.model) or (record and record.model),
            "rung": record and record.rung,
            "images": record and record.images,
            "probed_at": record and record.date,
            "tunings": list(self.tunings),
            **({"verdict": self.verdict} if self.verdict else {}),
            **({"error": describe(self.error)} if self.error else {}),
        }


@dataclass(frozen=True)
class Status:
    """The recipes that `status` found, and what a check made of each."""

    recipes: tuple[RecipeStatus, ...]
    checked: bool

    @property
    def exit_code(self) -> int:
        """The highest among them. A recipe that awaits its probe fails only a check."""
        failed = (one.error for one in self.recipes if self.checked or one.recipe is None)
        return max((error.exit_code for error in failed if error), default=0)

    def to_json(self) -> dict[str, Any]:
        """As `jevify status` prints it for programs."""
        unchecked = {"verdict": None} if self.checked else {}
        return {"recipes": [unchecked | one.to_json() for one in self.recipes]}


def status_of(places: Sequence[Path], check: bool, progress: Progress) -> Status:
    paths = (path for place in places for path in _recipes_at(place))
    found = map(_read, dict.fromkeys(map(str, paths)))
    # One after another, since checks that share a server would add to each other's noise.
    return Status(tuple(_checked(one, progress) if check else one for one in found), check)


def _read(path: str) -> RecipeStatus:
    recipe = None
    try:
        recipe = load_recipe(path)
        recipe.proven().refuse_if_outdated(recipe.probe_command)
        error = None
    except JevifyError as failure:
        error = failure
    fits = recipe.tuning.fits if recipe and recipe.tuning else []
    tunings = (_tuning(fit, bool(recipe and not error and recipe.is_current(fit))) for fit in fits)
    return RecipeStatus(path, recipe, tuple(tunings), error)


def _tuning(fit: Tuning, applies: bool) -> dict[str, Any]:
    return {
        "questions": [one.question or f"any {one.type}" for one in fit.applies_to or ()] or ["any"],
        "max_error": fit.threshold and fit.threshold.max_error,
        "applies": applies,
    }


def _checked(one: RecipeStatus, progress: Progress) -> RecipeStatus:
    if one.recipe is None or one.error:
        return one
    progress.say(f"Checking {one.path}")
    try:
        with in_steps(f"check of {one.path}", lambda _: None) as step:
            blocking.wait(check_record(one.recipe, step))
    except JevifyError as error:
        return replace(one, error=error, verdict=_VERDICTS.get(error.exit_code))
    return replace(one, verdict="same")


def _recipes_at(place: Path) -> list[Path]:
    if not place.is_dir():
        return [place]
    if found := sorted(filter(_is_a_recipe, _yaml_files(place))):
        return found
    raise InputError(f"There is no recipe in {place.absolute()}. Make one with `jevify probe URL`.")


def _yaml_files(top: Path) -> Iterator[Path]:
    """Hidden folders and installed packages are not the project's."""
    for folder, folders, files in os.walk(top):
        folders[:] = [
            name
            for name in folders
            if name[0] != "." and name not in ("node_modules", "site-packages")
        ]
        yield from (Path(folder, name) for name in files if _YAML.fullmatch(name))


def _is_a_recipe(path: Path) -> bool:
    """A damaged one counts, so that a check does not pass without it."""
    try:
        text = decode_text(read_bytes(path, MAX_TEXT_BYTES), str(path)) if path.is_file() else ""
    except InputError:
        return path.stem == "jevify"
    if not _HAS_AN_ENDPOINT.search(text):
        return path.stem == "jevify"
    with suppress(InputError):
        data = parse_json_or_yaml(text, str(path))
        if not (isinstance(data, dict) and isinstance(data.get("endpoint"), dict)):
            return False
        return "probe" in data or data.keys() <= Recipe.model_fields.keys()
    return bool(re.search(r"^endpoint:", text, re.MULTILINE))
