"""Write docs/commands.md from the real --help texts. A test fails when it is stale."""

import io
from contextlib import redirect_stdout, suppress
from pathlib import Path

from jevify.cli import app

PAGE = Path(__file__).resolve().parents[1] / "docs/commands.md"


def page() -> str:
    names = [command.name or command.callback.__name__ for command in app.registered_commands]
    sections = ["# Commands\n\nWritten by `python scripts/write_commands.py` from `--help`.\n"]
    for name in names:
        with redirect_stdout(io.StringIO()) as shown, suppress(SystemExit):
            app([name, "--help"], prog_name="jevify", terminal_width=100)
        sections.append(f"## {name}\n\n```text\n{shown.getvalue()}```\n")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page())
