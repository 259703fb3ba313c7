import json
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from hypothesis import settings
from PIL import Image

from jevify.cli import main
from jevify.core.keys import short_digest
from jevify.fake import FakeServer

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def answer(self):
        return self.json()["answers"]["answer"]

    def failed(self, code, *words):
        assert self.code == code, self.err or self.out
        for word in words:
            assert word in self.err
        return True


@pytest.fixture(autouse=True, scope="session")
def own_configuration(tmp_path_factory):
    """For fixtures that outlive a test, and the processes that they start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("configuration")))
        patch.delenv("JEVIFY_TRUST", raising=False)
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch, own_configuration):
    """No test sees the user's recipe or trust file, and none waits out a real backoff."""
    monkeypatch.setenv("XDG_CONFIG_HOME", f"{tmp_path}-configuration")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("JEVIFY_RECIPE", raising=False)
    monkeypatch.delenv("JEVIFY_URL", raising=False)
    monkeypatch.setattr("jevify.wire.http.FIRST_BACKOFF", 0.002)


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return Ran(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def start():
    """Starts fake servers that stop with the test."""
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(FakeServer(*args, **options))


@pytest.fixture(scope="session")
def earlier_probes():
    return {}


@pytest.fixture
def probed(cli, start, earlier_probes):
    """A fake server that jevify.yaml is proven for, with the probe's requests forgotten."""
    recipe = Path("jevify.yaml")

    def probe(dialect="openai", *flags, **options):
        server = start(dialect, **options)
        # A dialect as it comes is probed once, and its recipe pointed at each later server.
        key = None if options or "--api-key-env" in flags else (dialect, *flags)
        if key is None or key not in earlier_probes:
            named = ("--model", "toy") * (dialect == "azure")  # It lists no models.
            cli("probe", server.url, *named, *flags).failed(0)
            earlier_probes[key] = server.url, recipe.read_text(), list(server.requests)
        url, text, server.probe_requests = earlier_probes[key]
        recipe.write_text(
            text.replace(url, server.url).replace(short_digest(url), short_digest(server.url))
        )
        server.record_made = yaml.safe_load(recipe.read_text())["probe"]
        server.requests.clear()
        return server

    return probe


@pytest.fixture
def solid():
    def save(colour, size=(256, 256)):
        Image.new("RGB", size, colour).save(f"{colour}.png")
        return Path(f"{colour}.png")

    return save
