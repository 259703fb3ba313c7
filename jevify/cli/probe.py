from typing import Annotated, Literal

from typer import Argument, Option

from jevify.cli import options
from jevify.cli.output import emit_json, say, steps, warn
from jevify.core.errors import InputError


def probe(
    url: Annotated[
        str | None,
        Argument(metavar="URL", help="A server, or local:MODEL. Default: the recipe's."),
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="Needed if the server has several.")
    ] = None,
    recipe: options.Recipe = None,
    at: Annotated[
        str | None,
        Option(
            "--url", metavar="URL", help="Check the recipe at another address, as --check does."
        ),
    ] = None,
    start_from: Annotated[
        str | None, Option("--from", metavar="NAME", help="Start from a shipped recipe.")
    ] = None,
    api_key_env: Annotated[
        str | None, Option(metavar="VAR", help="The variable that holds the server's key.")
    ] = None,
    mode: Annotated[
        Literal["chat", "raw"] | None, Option(help="With or without the chat template.")
    ] = None,
    rung: Annotated[str | None, Option(metavar="NAME", help="Insist on one rung.")] = None,
    prompt: Annotated[
        str | None, Option(metavar="FILE", help="For a model that answers only this prompt.")
    ] = None,
    think_tokens: Annotated[
        int | None, Option(min=1, metavar="N", help="Let the model reason for N tokens first.")
    ] = None,
    allow_estimate: Annotated[
        bool, Option("--allow-estimate", help="Sample replies if there are no logprobs.")
    ] = False,
    force: Annotated[
        bool, Option("--force", help="Change a recipe's settings, and choose its rung anew.")
    ] = False,
    check: Annotated[
        bool, Option("--check", help="Prove the record again; write nothing.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Find out how a server's answer rows can be read, and write the recipe.

    \b
    jevify probe http://127.0.0.1:8000
    jevify probe local:HuggingFaceTB/SmolLM2-135M-Instruct
    jevify probe --check
    """
    import asyncio

    from jevify.cli.record_view import show_record
    from jevify.core.prompt_files import as_question
    from jevify.probing.drafting import Target, probe_into
    from jevify.probing.prober import Wishes, check_record
    from jevify.recipe.storage import block_data, load_recipe, locate, other_url

    target = Target(url, model, api_key_env, think_tokens, start_from, force)
    wishes = Wishes(
        mode, rung, allow_estimate, None if prompt is None else as_question(prompt, warn)
    )
    check = check or at is not None
    if check and (target, wishes) != (Target(), Wishes()):
        raise InputError(
            "--check and --url prove the recipe as it stands, and take only --recipe and --json. "
            "To write a recipe, give the URL alone: jevify probe URL"
        )
    at = other_url(at)
    if at and not (check or url):
        warn("$JEVIFY_URL is not used: the probe proves the recipe's own address.")
    with steps() as progress:
        if check:
            saved = load_recipe(recipe)
            record = asyncio.run(check_record(saved if at is None else saved.at(at), progress))
        else:
            record = asyncio.run(probe_into(locate(recipe), target, wishes, progress)).proven()
    if json:
        emit_json(block_data(record))
        for note in record.notes:
            warn(note)
    else:
        show_record(record)
    say("The record still holds." if check else f"Wrote {locate(recipe)}.")
