"""Probing into a recipe file: which text to start from, and writing the record back."""

import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from jevify.core.errors import InputError, UnwritableError
from jevify.core.files import Warn
from jevify.core.flags import flag
from jevify.core.writing import locked
from jevify.probing.discovery import discover
from jevify.probing.prober import ProbeOptions, Progress, run_probe
from jevify.prompting.markers import unknown_markers
from jevify.recipe.address import LOCAL, normalise_url, origin_of, route_url
from jevify.recipe.editing import scalar
from jevify.recipe.schema import VERSION, Endpoint, Recipe
from jevify.recipe.secrets import check_variable_name
from jevify.recipe.storage import RecipeFile, shipped_names, shipped_path, with_trust
from jevify.recipe.trust import TRUST_VARIABLE, Trust, remember
from jevify.session import Session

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


async def probe_into(
    path: Path, target: Target, options: ProbeOptions, progress: Progress, warn: Warn
) -> Recipe:
    before = RecipeFile.read(path) if path.exists() else None
    if options.prompt and options.prompt.prompt and not options.mode:
        options = replace(options, mode="chat" if options.prompt.prompt.is_chat else "raw")
    file = _draft(path, before, target, options)
    if before and not target.force:
        options = _as_before(before, options)
    # A shipped recipe's address is as good as typed.
    is_named = target.url is not None or target.start_from in shipped_names()
    recipe = asked = with_trust(file.parse(settings_only=True), path, is_named=is_named)
    others: list[str] = []
    template: list[str] = []
    if not recipe.endpoint.is_local:
        progress("Looking up the model")
        url, model, others, template = await discover(recipe.endpoint)
        if url != recipe.endpoint.url:
            file = file.with_setting("endpoint", "url", url)
        if recipe.endpoint.model is None and (before is None or file.text != before.text):
            file = file.with_setting("endpoint", "model", model)
        recipe = with_trust(file.parse(settings_only=True), path, is_named=is_named)
        asked = recipe.but(endpoint=recipe.endpoint.but(model=model))
    record = await run_probe(asked, options, progress, others)
    tokens = unknown_markers([*record.special_tokens, *template])
    record = record.but(
        settings=recipe.settings(), model=asked.endpoint.model, special_tokens=tokens
    )
    if before is None and recipe.prompt.mode is None:
        file = file.with_setting("prompt", "mode", record.mode)
    if options.prompt:
        progress("Proving the prompt")
        async with Session(recipe.but(probe=record), tuned=False) as session:
            await session.prove(options.prompt)
    with locked(path):
        if path.exists() and (now := RecipeFile.read(path)) != before:
            _require_same_settings(now, file, is_changed=not before or file.text != before.text)
            file = now
        file = file.with_block("probe", record)
        file.save(warn)
    if is_named:
        try:
            remember(recipe.endpoint.url, recipe.endpoint.variables)
        except UnwritableError as error:
            warn(
                f"{error} To let later commands send the key to this server, set "
                f"{TRUST_VARIABLE}={shlex.quote(origin_of(recipe.endpoint.url))}."
            )
    return file.parse(settings_only=True).but(probe=record)


def _require_same_settings(now: RecipeFile, draft: RecipeFile, *, is_changed: bool) -> None:
    """A file that was written during the probe takes the record, if nothing is lost by that."""
    theirs, ours = now.parse(settings_only=True), draft.parse(settings_only=True)
    if theirs != ours and (is_changed or theirs.settings() != ours.settings()):
        raise InputError(
            f"The settings in {now.path} changed during the probe, so nothing was written. Probe "
            f"again, or name another {flag('recipe')}."
        )


def _draft(
    path: Path, before: RecipeFile | None, target: Target, options: ProbeOptions
) -> RecipeFile:
    RecipeFile(path, "").require_writable()
    url, model = _endpoint(target)
    if target.start_from:
        if before and not target.force:
            raise InputError(
                f"{path} exists. Drop {flag('start_from')}, name another {flag('recipe')}, or add "
                f"{flag('force', True)}."
            )
        file = _starting_point(target.start_from, path, options)
    elif before and before.text.strip():
        file = before
    elif url:
        file = RecipeFile(path, _NEW_RECIPE.format(version=VERSION, url=scalar(url)))
    else:
        raise InputError(f"There is no recipe at {path}. Name a server: jevify probe URL")
    now = file.parse(settings_only=True)
    url = now.endpoint.url if url and route_url(url, "v1") == now.endpoint.url else url
    repointed = url not in (None, now.endpoint.url)
    # One server's key is not sent to another.
    elsewhere = url is not None and origin_of(url) != origin_of(now.endpoint.url)
    if url and elsewhere and target.start_from not in shipped_names():
        _refuse_to_hand_on(now.endpoint.but(api_key_env=None), url, path, target.start_from)
    # The same address may now hold a model of another name.
    asks_anew = repointed or (url and target.start_from not in (None, *shipped_names()))
    changes = (
        ("endpoint", "url", now.endpoint.url, url),
        ("endpoint", "model", now.endpoint.model, model or ("" if asks_anew else None)),
        (
            "endpoint",
            "api_key_env",
            now.endpoint.api_key_env,
            target.api_key_env or ("" if elsewhere else None),
        ),
        ("prompt", "mode", now.prompt.mode, options.mode),
        ("prompt", "think_tokens", now.prompt.think_tokens or None, target.think_tokens),
    )
    for block, name, old, new in changes:
        if new is None or new == (old or ""):
            continue
        if before and before.text.strip() and old and not target.force:
            raise InputError(
                f"{path} has {block}.{name}: {old}. To change it, add {flag('force', True)}; to "
                f"keep it, name another {flag('recipe')}."
            )
        file = file.with_setting(block, name, new)
    return file


def _refuse_to_hand_on(endpoint: Endpoint, url: str, path: Path, start_from: str | None) -> None:
    """Naming a new server does not name it for the secrets in the old one's headers."""
    fix = "start from a copy without it" if start_from else f"name another {flag('recipe')}"
    if endpoint.holds_a_key:
        raise InputError(f"{start_from or path} holds another server's key. Remove it, or {fix}.")
    if withheld := Trust.read(path, url, endpoint.variables).withheld(url, endpoint.variables):
        origin = origin_of(url)
        raise InputError(
            f"{start_from or path} has a header for another server, which would send "
            f"${' and $'.join(withheld)} to {origin}, so nothing was sent. Remove it, or {fix}. "
            f"To allow it, probe with {TRUST_VARIABLE}={shlex.quote(origin)}."
        )


def _starting_point(name: str, path: Path, options: ProbeOptions) -> RecipeFile:
    """A user's recipe hands on the prefill that its probe found, so that both ask alike."""
    if name in shipped_names() or not (Path(name).suffix or Path(name).is_file()):
        return RecipeFile(path, RecipeFile.read(shipped_path(name)).text)
    source = RecipeFile.read(Path(name))
    recipe, file = source.parse(), replace(source, path=path)
    if recipe.endpoint.ca_bundle and source.path.parent != path.parent:
        file = file.with_setting("endpoint", "ca_bundle", recipe.endpoint.ca_bundle)
    if (record := recipe.probe) and options.mode in (None, record.mode):
        file = file.with_setting("prompt", "mode", record.mode)
        file = file.with_setting("prompt", "prefill", record.prefill)
    return file


def _as_before(before: RecipeFile, options: ProbeOptions) -> ProbeOptions:
    """A plain re-probe keeps a rung that was insisted on, and estimates that were accepted."""
    try:
        record = before.parse().probe
    except InputError:
        record = None
    if record and record.canary_tokens and not options.prompt:
        raise InputError(
            f"{before.path} was probed with a prompt file. Give {flag('prompt')} again, or add "
            f"{flag('force', True)} to probe without one."
        )
    if record and record.rung == "sampled":
        options = replace(options, allow_estimate=True)
    if record and record.insisted:
        options = replace(options, rung=options.rung or record.rung)
    return options


def _endpoint(target: Target) -> tuple[str | None, str | None]:
    try:
        if target.api_key_env:
            check_variable_name(target.api_key_env)
        url = None if target.url is None else normalise_url(target.url)
    except ValueError as error:
        raise InputError(f"{str(error)[0].upper()}{str(error)[1:]}.") from None
    if url != LOCAL or target.url is None:
        return url, target.model
    model = target.url.strip().partition(":")[2] or target.model or ""
    folder = Path(os.path.expanduser(model))  # noqa: PTH111 (Path.expanduser raises on ~nobody)
    return url, str(folder.resolve()) if model and folder.is_dir() else model or None
