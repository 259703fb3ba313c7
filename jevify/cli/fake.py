import signal
import threading
from typing import Annotated

from typer import Option

from jevify.cli import options
from jevify.cli.output import command_line, say, suggest


def fake(
    dialect: Annotated[str, Option(metavar="NAME", help="The server to imitate.")] = "openai",
    host: options.Host = "127.0.0.1",
    port: options.Port = 8900,
    fault: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Misbehave in this way, such as noise. Repeatable."),
    ] = None,
    api_key_env: options.RequiredKey = None,
) -> None:
    """Imitate a server with a toy model, for practice and tests.

    It proves nothing about a real server.

    \b
    jevify fake --dialect vllm --port 8900
    """
    from jevify.fake import FakeServer
    from jevify.recipe.secrets import read_key

    key = read_key(api_key_env) if api_key_env else None
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    server = FakeServer(
        dialect, faults=fault or (), api_key=key, host=host, port=port, record=False
    )
    with server:
        # The URL comes first, for scripts that read both streams as one.
        print(server.url, flush=True)
        say(f"A toy model answers there, as {dialect} would.")
        suggest(command_line("probe", server.url))
        stop.wait()
