from pathlib import Path
from typing import Annotated

from typer import Option

from jevify.cli import options
from jevify.cli.output import say, warn
from jevify.core.errors import InputError, missing_extra


def serve(
    recipe: options.Recipe = None,
    url: options.Url = None,
    host: options.Host = "127.0.0.1",
    port: options.Port = 8700,
    api_key_env: options.RequiredKey = None,
    allow_no_key: Annotated[
        bool, Option("--allow-no-key", help="Serve other machines without a key.")
    ] = False,
    allow_host: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Without a key, accept this host name besides localhost. Repeatable.",
        ),
    ] = None,
    queue: Annotated[
        int, Option(min=1, metavar="N", help="Hold up to N requests. Further ones get HTTP 429.")
    ] = 128,
    check_every: Annotated[
        float,
        Option(min=0.1, metavar="SECONDS", help="How often to check that the model is unchanged."),
    ] = 30,
    grace: Annotated[
        int,
        Option(min=0, metavar="SECONDS", help="How long to wait for open requests when stopping."),
    ] = 8,
    prompt: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="A prompt that requests may select with x_prompt. Repeatable."),
    ] = None,
    pack: options.Pack = False,
    no_tuning: options.NoTuning = False,
) -> None:
    """Answer questions over HTTP.

    It offers TypeSafe's System One API and OpenAI's Decisions API.

    \b
    jevify serve --port 8700
    jevify serve --host 0.0.0.0 --api-key-env JEVIFY_KEY
    """
    import asyncio

    from jevify.core.prompt_files import read_prompt_file
    from jevify.recipe.address import is_loopback
    from jevify.recipe.secrets import read_key
    from jevify.recipe.storage import load_recipe, other_url
    from jevify.session import Session

    key = None if api_key_env is None else read_key(api_key_env)
    if not (key or allow_no_key or is_loopback(host)):
        raise InputError(
            f"Anybody who can reach {host or 'this machine'} could use the model. Set a key with "
            "--api-key-env VAR, or pass --allow-no-key."
        )
    try:
        from jevify.serve.running import ServeSettings, run
    except ModuleNotFoundError:
        raise missing_extra("serve", "jevify serve") from None
    prompts = {Path(file).stem: read_prompt_file(file, warn) for file in prompt or ()}
    if len(prompts) < len(prompt or ()):
        raise InputError(
            "Two --prompt files have the same name, so requests could not tell them apart. Rename "
            "one."
        )
    session = Session(
        load_recipe(recipe),
        url=other_url(url),
        tuned=not no_tuning,
        max_age=2 * check_every,
    )
    for notice in session.setups.notices:
        warn(notice)
    settings = ServeSettings(
        host=host,
        port=port,
        key=key,
        allowed_hosts=allow_host or (),
        queue=queue,
        check_every=check_every,
        grace=grace,
        pack=pack,
        prompts=prompts,
    )

    def announce(address: str) -> None:
        print(address, flush=True)
        say(f"{session.model} answers there, at POST /v1/systemone and /v1/decisions.")

    asyncio.run(run(session, settings, announce, say))
