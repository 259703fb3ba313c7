"""The command line: one thin file a command. Each imports its work only when it runs."""

import atexit
import gc
import os
import sys
import warnings

from jevify.cli.output import prepare_streams, report_crash, say
from jevify.core.errors import JevifyError
from jevify.core.flags import on_command_line


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        _start_and_end_quickly()
    prepare_streams()
    # Imports and suites make many objects and no garbage, so collect less often.
    gc.set_threshold(20_000)
    # Pillow warns of oversized and odd files, which end in our own error or do no harm.
    warnings.filterwarnings("ignore", module="PIL")
    try:
        from jevify.cli.application import NAMES, application

        first = next(iter(sys.argv[1:] if arguments is None else arguments), None)
        with on_command_line():
            application(first if first in NAMES else None)(arguments, prog_name="jevify")
    except JevifyError as error:
        say(f"Error: {error}")
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        sys.exit(report_crash(error).exit_code)


def _start_and_end_quickly() -> None:
    """Only for a process that is jevify's own."""
    if sys.argv[1:2] == ["ask"]:
        gc.disable()  # It ends before garbage matters.
    # The last collection would go through every object of every module.
    atexit.register(gc.freeze)
    # httpx would import its own command line, and with it rich, click and pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # pydantic would search every installed package for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
