"""A model that cannot be downloaded skips its own tests, and nothing else."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from scripts import fetch_models
from tests.live.conftest import free_port
from tests.live.models import TEXT, VISION

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("transformers"), reason="needs the local extra"),
]

TESTS = """
from tests.live.models import TEXT, VISION, gguf, require_by_hub_name

def test_text():
    gguf(TEXT)

def test_text_by_hub_name():
    require_by_hub_name(TEXT)

def test_vision():
    gguf(VISION)
"""


def python(*arguments):
    environment = os.environ | {
        "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}",
        "HF_HOME": str(Path("hub").absolute()),
        "HF_HUB_CACHE": str(Path("hub").absolute()),
        "JEVIFY_TEST_MODELS": "models",
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def test_a_failed_download_is_named_and_skips_only_its_tests():
    fetched = python(fetch_models.__file__, "models")
    assert fetched.returncode == 0, fetched.stderr
    for model in (TEXT, VISION):
        assert f"{model.hub_name} could not be downloaded" in fetched.stdout

    Path("models", TEXT.gguf).touch()
    Path("test_models.py").write_text(TESTS)
    tested = python("-m", "pytest", "-rs", "test_models.py")
    assert (tested.returncode, "1 passed, 2 skipped" in tested.stdout) == (0, True), tested.stdout
    assert f"{TEXT.hub_name} could not be downloaded into the hub's cache" in tested.stdout
    assert f"{VISION.hub_name} could not be downloaded" in tested.stdout


def test_a_failed_conversion_is_an_error_and_leaves_no_file_to_be_taken_for_a_model():
    cached, revision = Path("hub", f"models--{TEXT.hub_name.replace('/', '--')}"), "0" * 40
    for name, text in {"refs/main": revision, f"snapshots/{revision}/config.json": "{}"}.items():
        (cached / name).parent.mkdir(parents=True)
        (cached / name).write_text(text)
    fetched = python(fetch_models.__file__, "models", TEXT.name)
    assert (fetched.returncode, "to_gguf.py" in fetched.stderr) == (1, True), fetched.stderr
    assert not list(Path("models").rglob("*.gguf"))
