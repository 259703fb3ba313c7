"""What is settled, or refused, before Ray starts."""

import pickle
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pyarrow
import pytest

import jevify
from jevify.fake import ToyModel
from tests.labelling.tables import command, prompts, tickets, truth

needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")
LOCAL = ("--ray", "local")


@needs_ray
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((*command(), "--actors", 2), "goes with --ray"),
        ((*command(), "--ray", "ray://127.0.0.1:10001"), "HOST:PORT"),
        ((*command(), *LOCAL, "--dry-run"), "--dry-run and --sheet do not go with --ray"),
        ((*command(), *LOCAL, "--store", "jevify.yaml"), "--store is a folder"),
        ((*command("nowhere"), *LOCAL), "no such file or folder"),
        ((*command("mine.parquet"), *LOCAL), "holds no Parquet"),
        ((*command(".", "out.parquet"), *LOCAL), "would change"),
        ((*command("in.csv", "mine.parquet"), *LOCAL), "notes.md, which is no part"),
        (("eval", "tables", "--out", "tables/run", *LOCAL), "would be read as a part of"),
        (("eval", "in.csv", "--out", "mock://runs/a", *LOCAL), "must be on a disk"),
    ],
)
def test_what_cannot_work_is_refused(cli, probed, arguments, cause):
    probed()
    tickets(range(2))
    Path("tables").mkdir()
    tickets(range(2), "tables/a.csv")
    Path("mine.parquet").mkdir()
    Path("mine.parquet/notes.md").write_text("Mine.")
    assert cli(*arguments).failed(2, cause)


@needs_ray
def test_a_key_in_the_recipe_is_not_sent_to_a_cluster(cli, probed):
    probed()
    tickets(range(2))
    recipe = Path("jevify.yaml")
    keyed = "endpoint:\n  headers: {x-api-key: open-sesame}\n"
    recipe.write_text(recipe.read_text().replace("endpoint:\n", keyed))
    ran = cli(*command(), *LOCAL)
    assert ran.failed(2, "${VAR}") and "open-sesame" not in ran.err + ran.out


@needs_ray
@pytest.mark.slow
@pytest.mark.parametrize("change", ["renamed", "no longer used"])
def test_a_ray_whose_dashboard_cannot_be_stopped_is_not_started(cli, probed, monkeypatch, change):
    probed()
    tickets(range(2))
    monkeypatch.setattr("ray.init", lambda *_, **__: pytest.fail("Ray was started"))
    if change == "renamed":
        monkeypatch.delattr("ray._private.node.Node.start_api_server")
    else:
        monkeypatch.setattr("ray._private.node.Node.start_head_processes", lambda _: None)
    assert cli(*command(), *LOCAL).failed(2, "from starting its dashboard", "--ray auto")


def test_without_the_extra_the_error_names_it(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert cli(*command(), *LOCAL).failed(2, "'.[ray]'")


@pytest.mark.slow
def test_nothing_imports_ray_until_it_is_asked_for():
    code = "import sys, jevify.cli; from jevify import *; print('ray' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_stage_shows_only_its_columns_and_gives_back_only_checked_batches(probed):
    server = probed()
    stage = jevify.Labeller(question="Is it urgent?", columns={"state": "body"}, name="urgent")
    batch = {"body": ["Ticket 1 came", None], "question": ["Not shown", "Nor this"]}
    assert stage(batch)["urgent"] == [truth("Ticket 1 came")[0], None]
    copied = pickle.loads(pickle.dumps(stage))
    assert copied(pyarrow.table(batch)).to_pydict() == stage(batch)
    assert not prompts(server, "Not shown")
    server.after(3, lambda: setattr(server, "model", ToyModel(seed=5)))
    with pytest.raises(jevify.DriftError):
        stage(batch)
    for one in (stage, copied):
        one.close()
