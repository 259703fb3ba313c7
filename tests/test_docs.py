import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_command_reference_is_current():
    writer = runpy.run_path(str(ROOT / "scripts/write_commands.py"))
    assert writer["PAGE"].read_text() == writer["page"](), "run scripts/write_commands.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_flags_exist(page):
    text, reference = page.read_text(), (ROOT / "docs/commands.md").read_text()
    for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / target).exists(), target
    for target, anchor in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", text):
        assert anchor in anchors_in(page.parent / target if target else page), (target, anchor)
    code = "".join(re.findall(r"```(?:sh|console)\n(.*?)```", text, re.S))
    for command, rest in re.findall(r"^(?:\$ )?jevify ([\w-]+)((?:.*\\\n)*.*)", code, re.M):
        help_text = reference.partition(f"## {command}\n")[2].partition("\n## ")[0]
        assert help_text, command
        for flag in re.findall(r" (--[a-z-]+)", re.split(r"\|| -- ", rest)[0]):
            assert flag in help_text, (command, flag)
