"""What a program written for the first release may use. The file was made from that release."""

import inspect
import json
from pathlib import Path
from pkgutil import resolve_name

import pytest
from typer.main import get_command

from jevify.cli import app

SURFACE = json.loads((Path(__file__).parent / "release/surface.json").read_text())


def test_every_name_takes_the_arguments_that_it_took():
    for name, released in SURFACE["python"].items():
        owner, _, member = name.partition(":")[2].partition(".")
        found = resolve_name(f"{name.partition(':')[0]}:{owner}")
        if member in getattr(found, "__dataclass_fields__", ()):
            continue
        found = resolve_name(name)
        if released is None:
            continue
        signature = inspect.signature(found)
        by_place = [own for own, kind, _ in released if kind == "POSITIONAL_OR_KEYWORD"]
        assert list(signature.parameters)[: len(by_place)] == by_place, name
        signature.bind(**{own: None for own, _, is_required in released if is_required})
        signature.bind(**{own: None for own, kind, _ in released if not kind.startswith("VAR")})


@pytest.mark.parametrize("command", SURFACE["commands"])
def test_every_flag_is_still_there(command):
    flags = {flag for one in get_command(app).commands[command].params for flag in one.opts}
    assert set(SURFACE["commands"][command]) <= flags
