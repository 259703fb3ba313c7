import json
import os
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings
from PIL import Image

from jevify.cli import main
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


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """No test sees the user's recipe, and none waits out a real backoff."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("JEVIFY_RECIPE", raising=False)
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


@pytest.fixture
def probed(cli, start):
    """A fake server that jevify.yaml is proven for, with the probe's requests forgotten."""

    def probe(dialect="openai", *flags, **options):
        server = start(dialect, **options)
        server.record_made = cli("probe", server.url, "--json", *flags).json()
        server.probe_requests = list(server.requests)
        server.requests.clear()
        return server

    return probe


@pytest.fixture
def solid():
    def save(colour, size=(256, 256)):
        Image.new("RGB", size, colour).save(f"{colour}.png")
        return Path(f"{colour}.png")

    return save


@pytest.fixture(scope="session")
def weights():
    """A test model's folder under $JEVIFY_TEST_MODELS, or else its hub name."""
    folder = os.environ.get("JEVIFY_TEST_MODELS")
    return lambda name: str(Path(folder, name)) if folder else f"HuggingFaceTB/{name}"
