from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from jevify.cli import options
from jevify.cli.output import command_line, emit_json, say, steps, suggest, warn
from jevify.core.errors import InputError
from jevify.core.tracing import in_steps

if TYPE_CHECKING:
    from jevify.recipe.record import Record


def probe(
    url: Annotated[str | None, Argument(metavar="[URL]")] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="Which model, if the server has several.")
    ] = None,
    recipe: Annotated[
        str | None,
        Option(
            "--recipe",
            "-r",
            metavar="FILE",
            help="The recipe to write or check. Default: $JEVIFY_RECIPE, then jevify.yaml.",
        ),
    ] = None,
    at: Annotated[
        str | None,
        Option("--url", metavar="URL", help="Run --check against this address."),
    ] = None,
    start_from: Annotated[
        str | None,
        Option(
            "--from",
            metavar="RECIPE",
            help="Copy settings from another recipe, or a built-in one such as vllm.",
        ),
    ] = None,
    api_key_env: Annotated[
        str | None, Option(metavar="VAR", help="The environment variable that holds the API key.")
    ] = None,
    mode: Annotated[
        Literal["chat", "raw"] | None, Option(help="raw skips the chat template, for base models.")
    ] = None,
    rung: Annotated[
        str | None,
        Option(metavar="NAME", help="Read probabilities only this way. --explain lists the ways."),
    ] = None,
    prompt: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="Test with this prompt, for a guard or reranker that answers no other.",
        ),
    ] = None,
    think_tokens: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Let the model reason for up to N tokens first."),
    ] = None,
    allow_estimate: Annotated[
        bool,
        Option(
            "--allow-estimate",
            help="If the server gives no probabilities, estimate them from many replies.",
        ),
    ] = False,
    no_images: Annotated[
        bool, Option("--no-images", help="Skip the picture tests, making a text-only recipe.")
    ] = False,
    force: Annotated[
        bool, Option("--force", help="Allow changing an existing recipe's server or settings.")
    ] = False,
    check: Annotated[
        bool, Option("--check", help="Write nothing, and exit 4 if the server has changed.")
    ] = False,
    explain: Annotated[bool, Option("--explain", help="Show each test and its outcome.")] = False,
    json: options.Json = False,
) -> None:
    """Test a server, and save what works as a recipe.

    Without a URL, it tests the recipe's server again.

    \b
    jevify probe http://127.0.0.1:8000
    jevify probe local:HuggingFaceTB/SmolLM2-135M-Instruct
    jevify probe --check
    """
    import asyncio

    from jevify.cli.record_view import show_record
    from jevify.core.prompt_files import as_question
    from jevify.probing.drafting import Target, probe_into
    from jevify.probing.prober import ProbeOptions, check_record
    from jevify.recipe.changes import changes
    from jevify.recipe.storage import block_data, load_recipe, locate, other_url

    target = Target(url, model, api_key_env, think_tokens, start_from, force)
    chosen = ProbeOptions(
        mode,
        rung,
        allow_estimate,
        None if prompt is None else as_question(prompt, warn),
        not no_images,
    )
    check = check or at is not None
    if check and (target, chosen) != (Target(), ProbeOptions()):
        raise InputError(
            "--check and --url only test an existing recipe, so they take no URL argument and no "
            "settings. To write or change a recipe, leave them out: jevify probe URL"
        )
    at = other_url(at)
    if at and not (check or url):
        warn("$JEVIFY_URL is not used: the probe tests the address in the recipe.")
    before = None
    with (
        steps(each_in_a_log=explain) as show_step,
        in_steps("check" if check else "probe", show_step) as progress,
    ):
        if check:
            saved = load_recipe(recipe)
            record = asyncio.run(check_record(saved if at is None else saved.at(at), progress))
        else:
            with suppress(InputError):
                before = load_recipe(recipe)
            probing = probe_into(locate(recipe), target, chosen, progress, warn)
            record = (after := asyncio.run(probing)).proven()
    if json:
        emit_json(block_data(record))
        for note in record.notes:
            warn(note)
    else:
        show_record(record, is_check=check, explain=explain)
    if before and before.probe:
        _say_what_changed(before.probe, record, list(changes(before, after)))
    if not check:
        say(f"Wrote {locate(recipe)}.")
        first = ("--prompt", prompt, "--set", "NAME=TEXT") if prompt else ("Is the sky blue?",)
        suggest(command_line("ask", *first, recipe=recipe))


def _say_what_changed(old: "Record", new: "Record", lines: list[str]) -> None:
    if not lines:
        say(f"No change was seen since the probe of {old.date}.")
        return
    say("\n  ".join([f"This has changed since the probe of {old.date}:", *lines]))
    if new.prefill != old.prefill:
        warn(
            f"The prefill was {old.prefill!r} and is now {new.prefill!r}, which can change "
            "every answer. To ask as before, set prompt.prefill and probe again."
        )
