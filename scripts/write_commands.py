"""Write docs/commands.md from the real --help texts. A test fails when it is stale."""

import io
from contextlib import redirect_stdout, suppress
from pathlib import Path

from jevify.cli.application import NAMES, application

PAGE = Path(__file__).resolve().parents[1] / "docs/commands.md"


def page() -> str:
    sections = ["# Commands\n\nWritten by `python scripts/write_commands.py` from `--help`.\n"]
    for name in NAMES:
        with redirect_stdout(io.StringIO()) as shown, suppress(SystemExit):
            application()([name, "--help"], prog_name="jevify", terminal_width=100)
        sections.append(f"## {name}\n\n```text\n{shown.getvalue()}```\n")
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page())
