"""Probing into a recipe file: which text to start from, and writing the record back."""

import os
from dataclasses import dataclass
from pathlib import Path

from jevify.errors import InputError
from jevify.probing.discovery import find_model
from jevify.probing.prober import Progress, Wishes, run_probe
from jevify.recipe.address import LOCAL, normalise_url
from jevify.recipe.editing import scalar
from jevify.recipe.schema import VERSION, Endpoint, Recipe
from jevify.recipe.storage import RecipeFile, shipped_path
from jevify.wire.http import Http

_NEW_RECIPE = """\
version: {version}
endpoint:
  url: {url}
prompt:
  labels: auto  # auto, letters or words
"""


@dataclass(frozen=True)
class Target:
    """What the user said about the endpoint. Whatever is None comes from the recipe."""

    url: str | None = None
    model: str | None = None
    api_key_env: str | None = None
    think_tokens: int | None = None
    start_from: str | None = None
    force: bool = False


async def probe_into(path: Path, target: Target, wishes: Wishes, progress: Progress) -> Recipe:
    before = RecipeFile.read(path) if path.exists() else None
    file = _draft(path, before, target, wishes)
    recipe = file.parse(settings_only=True)
    if not recipe.endpoint.is_local:
        progress("Asking for the model")
        http = Http(recipe.endpoint)
        try:
            model = await find_model(http)
        finally:
            await http.close()
        if recipe.endpoint.model is None and (before is None or file.text != before.text):
            file = file.with_setting("endpoint", "model", model)
            recipe = file.parse(settings_only=True)
        asked = recipe.but(endpoint=recipe.endpoint.but(model=model))
    else:
        asked = recipe
    record = await run_probe(asked, wishes, progress)
    record = record.but(settings=recipe.settings(), model=asked.endpoint.model)
    if before is None and recipe.prompt.mode is None:
        file = file.with_setting("prompt", "mode", record.mode)
    if before and path.exists() and (now := RecipeFile.read(path)) != before:
        if file.text != before.text:
            raise InputError(f"{path} was edited during the probe, and is left alone. Probe again.")
        file = now
    file = file.with_block("probe", record)
    file.save()
    return file.parse(settings_only=True).but(probe=record)


def _draft(path: Path, before: RecipeFile | None, target: Target, wishes: Wishes) -> RecipeFile:
    RecipeFile(path, "").require_writable()
    url, model = _endpoint(target)
    if target.start_from:
        if before and not target.force:
            raise InputError(f"{path} exists. Drop --from, name another --recipe, or add --force.")
        file = RecipeFile(path, RecipeFile.read(shipped_path(target.start_from)).text)
    elif before and before.text.strip():
        file = before
    elif url:
        file = RecipeFile(path, _NEW_RECIPE.format(version=VERSION, url=scalar(url)))
    else:
        raise InputError(f"There is no recipe at {path}. Name a server: jevify probe URL")
    now = file.parse(settings_only=True)
    repointed = url not in (None, now.endpoint.url)
    changes = (
        ("endpoint", "url", now.endpoint.url, url),
        ("endpoint", "model", now.endpoint.model, model or ("" if repointed else None)),
        ("endpoint", "api_key_env", now.endpoint.api_key_env, target.api_key_env),
        ("prompt", "mode", now.prompt.mode, wishes.mode),
        ("prompt", "think_tokens", now.prompt.think_tokens or None, target.think_tokens),
    )
    for block, name, old, new in changes:
        if new is None or new == (old or ""):
            continue
        if file.path == path and before and before.text.strip() and old and not target.force:
            raise InputError(
                f"{path} has {block}.{name}: {old}. To change it, add --force; "
                "to keep it, name another file with --recipe."
            )
        file = file.with_setting(block, name, new)
    return file


def _endpoint(target: Target) -> tuple[str | None, str | None]:
    try:
        if target.api_key_env:
            Endpoint.check_variable_name(target.api_key_env)
        url = None if target.url is None else normalise_url(target.url)
    except ValueError as error:
        raise InputError(f"{str(error)[0].upper()}{str(error)[1:]}.") from None
    if url != LOCAL or target.url is None:
        return url, target.model
    model = target.url.strip().partition(":")[2] or target.model or ""
    folder = Path(os.path.expanduser(model))  # noqa: PTH111 (Path.expanduser raises on ~nobody)
    return url, str(folder.resolve()) if model and folder.is_dir() else model or None
