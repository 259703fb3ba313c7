"""A message names a setting as a flag or as a keyword, and is never rewritten afterwards."""

import ast
from pathlib import Path

import pytest

import jevify
from jevify.cli.application import application
from jevify.core.flags import flag, on_command_line


@pytest.mark.parametrize(
    ("setting", "in_python", "on_the_command_line"),
    [
        (["think_tokens"], "`think_tokens`", "--think-tokens"),
        (["force", True], "`force=True`", "--force"),
        (["columns", {"answer": "a b"}], '`columns={"answer": "a b"}`', "--column 'answer=a b'"),
        (["options", ["no", "yes"]], '`options=["no", "yes"]`', "--option no --option yes"),
    ],
)
def test_a_setting_is_named_as_the_user_gives_it(setting, in_python, on_the_command_line):
    with on_command_line():
        assert flag(*setting) == on_the_command_line
    assert flag(*setting) == in_python


def test_a_cell_in_backticks_is_shown_as_it_is(cli):
    Path("t.csv").write_text("question,options,answer\nWhich?,red|blue,`text`\n")
    assert cli("suite", "t.csv").failed(2, "'`text`'")


def test_every_setting_that_a_message_names_is_a_flag():
    commands = application().commands.values()
    real = {name for command in commands for option in command.params for name in option.opts}
    keywords = {
        node.args[0].value
        for path in Path(jevify.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) == "flag"
        and isinstance(node.args[0], ast.Constant)
    }
    assert keywords
    with on_command_line():
        assert {flag(keyword) for keyword in keywords} - real == set()
