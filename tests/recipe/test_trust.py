"""A recipe's variables go only to an origin that the user named."""

import json
import os
import pickle
import re
import shlex
import shutil
from pathlib import Path

import pytest

import jevify
from jevify import Client, InputError, Question

SECRET = "SECRET-0123456789"
ASK = ("ask", "Is it?", "--state", "It is.")
ROWS = ("rows.csv", "--question", "Is it?")


@pytest.fixture(autouse=True)
def secret(monkeypatch):
    monkeypatch.setenv("KEY", SECRET)
    monkeypatch.setenv("OTHER", SECRET)
    Path("rows.csv").write_text("text,label\n" + "".join(f"Row {n},yes\n" for n in range(40)))


def trust_file():
    return Path(os.environ["XDG_CONFIG_HOME"], "jevify", "trust.json")


def with_header(header, name="jevify.yaml"):
    text = Path("jevify.yaml").read_text()
    Path(name).write_text(text.replace("endpoint:", f"endpoint:\n  headers: {{{header}}}"))


def origin(server):
    return server.url.removesuffix("/v1")


def test_a_recipe_from_elsewhere_sends_nothing_by_any_command(cli, probed):
    server = probed()
    with_header("X-Key: '${OTHER}'", "theirs.yaml")
    theirs = ("-r", "theirs.yaml")
    for command in (
        (*ASK, *theirs),
        ("probe", *theirs),
        ("probe", "--check", *theirs),
        ("probe", "--from", "theirs.yaml", "-r", "new.yaml"),
        ("eval", *ROWS, "--out", "run", *theirs),
        ("tune", *ROWS, *theirs),
        ("label", *ROWS, "--out", "out.csv", *theirs),
        ("label", *ROWS, "--out", "out.csv", "--escalate", "theirs.yaml"),
        ("likelihood", "--text", "It is.", *theirs),
        ("audit", *theirs, "--against", "jevify.yaml"),
        ("audit", "--against", "theirs.yaml", "--url", server.url),
        ("serve", "--port", 0, *theirs),
    ):
        assert cli(*command).failed(2, "$OTHER", origin(server), "jevify probe"), command
    with pytest.raises(InputError, match="OTHER"):
        Client("theirs.yaml")
    with pytest.raises(InputError, match="OTHER"):
        jevify.Labeller(recipe="theirs.yaml", question="Is it?")([{"text": "It is."}])
    assert not server.requests and not trust_file().exists()

    advised = re.search("`jevify (.*)`", cli(*ASK, *theirs).err)[1]
    assert cli(*shlex.split(advised)).failed(0)
    assert cli(*ASK, *theirs).failed(0)
    assert server.requests[-1].headers["x-key"] == SECRET


def test_a_probe_allows_its_own_variable_at_its_own_origin(cli, probed, start, monkeypatch):
    server, other = probed("openai", "--api-key-env", "KEY", api_key=SECRET), start(api_key=SECRET)
    assert cli(*ASK).failed(0)
    saved = {"version": 1, "origins": {origin(server): ["KEY"]}}
    assert json.loads(trust_file().read_text()) == saved
    with_header("X-Key: '${OTHER}'", "more.yaml")
    assert cli(*ASK, "-r", "more.yaml").failed(2, "would send $OTHER to")

    monkeypatch.setenv("JEVIFY_URL", other.url)
    for command in (ASK, ("probe", "--check"), ("eval", *ROWS, "--out", "run")):
        assert cli(*command).failed(2, "$KEY", "$JEVIFY_URL", f"--url {other.url}")
    assert not other.requests
    assert cli(*ASK, "--url", other.url).failed(0)
    assert cli("eval", *ROWS, "--out", "run", "--url", other.url, "--url", server.url).failed(0)
    assert cli(*ASK).failed(2, "$KEY")
    monkeypatch.setenv("JEVIFY_TRUST", f"https://example.org, {origin(other)}")
    assert cli(*ASK).failed(0)
    assert json.loads(trust_file().read_text()) == saved


def test_a_key_in_the_recipe_does_not_follow_a_forgotten_address(cli, probed, start, monkeypatch):
    probed()
    with_header(f"X-Key: {SECRET}")
    assert cli(*ASK).failed(0)
    monkeypatch.setenv("JEVIFY_URL", (other := start()).url)
    assert cli(*ASK).failed(2, "its key", "$JEVIFY_URL") and not other.requests


def test_a_header_is_not_handed_on_to_another_server(cli, probed, start, monkeypatch):
    probed()
    with_header("X-Trace: '${OTHER}'")
    other = start()
    copying = ("probe", other.url, "--from", "jevify.yaml", "-r", "copy.yaml")
    for command in (copying, ("probe", other.url, "--force")):
        assert cli(*command).failed(2, "$OTHER", f"JEVIFY_TRUST={origin(other)}")
    assert not other.requests
    monkeypatch.setenv("JEVIFY_TRUST", origin(other))
    assert cli(*copying).failed(0)
    monkeypatch.delenv("JEVIFY_TRUST")
    assert cli(*ASK, "-r", "copy.yaml").failed(0)


def test_a_shipped_recipe_names_its_own_address(cli, start, monkeypatch):
    server = start(api_key=SECRET)
    monkeypatch.setattr("jevify.recipe.storage._SHIPPED", shipped := Path("shipped").absolute())
    shipped.mkdir()
    (shipped / "hosted.yaml").write_text(f"endpoint:\n  url: {server.url}\n  api_key_env: KEY\n")
    assert cli("probe", "--from", "hosted").failed(0)
    assert cli(*ASK).failed(0)


def test_a_copy_in_another_process_needs_no_trust_file(probed):
    probed("openai", "--api-key-env", "KEY", api_key=SECRET)
    with Client() as client:
        pickled = pickle.dumps((client, jevify.Labeller(question="Is it?")))
    shutil.rmtree(trust_file().parent)
    client, labeller = pickle.loads(pickled)
    with client:
        assert client.ask(Question.noul("Is it?"), "It is.").answers
    assert len(labeller([{"text": "It is."}])) == 1
    labeller.close()


def test_a_trust_file_that_cannot_be_used_allows_nothing(cli, probed, monkeypatch):
    server = probed("openai", "--api-key-env", "KEY")
    for text, words in (("[", "damaged"), ('{"version": 2}', "Upgrade")):
        trust_file().write_text(text)
        assert cli(*ASK).failed(2, "trust.json", words)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(Path("rows.csv").absolute()))
    assert cli("probe", server.url).failed(0, "JEVIFY_TRUST=")
