"""Pretrained models for tests. Asking for one that could not be downloaded skips the test.

$JEVIFY_TEST_MODELS names a folder that scripts/fetch_models.py has filled. Without it, each small
model is fetched into .cache/models when a test first asks for it.
"""

import os
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest

from scripts import fetch_models
from scripts.fetch_models import REASONING, TEXT, VISION

__all__ = ["REASONING", "TEXT", "VISION", "gguf", "require_by_hub_name", "weights"]

FILLED = os.environ.get("JEVIFY_TEST_MODELS")
FOLDER = Path(FILLED or Path(__file__).parents[2] / ".cache/models").absolute()


@cache
def fetch(model):
    subprocess.run([sys.executable, fetch_models.__file__, FOLDER, model.name], check=True)


def gguf(model):
    """The model's file for llama-server."""
    __tracebackhide__ = True  # The summary then has a line for each skipped test.
    if not find_spec("transformers"):
        pytest.skip(f"{model.hub_name} needs the local extra. Run: scripts/setup dev,local")
    if not FILLED and not (FOLDER / model.gguf).exists() and model is REASONING:
        pytest.skip(f"{model.hub_name} is too large to fetch unasked. .ci/nightly fetches it")
    if not FILLED:
        fetch(model)
    if not (FOLDER / model.gguf).exists():
        pytest.skip(f"{model.hub_name} could not be downloaded into {FOLDER}")
    return FOLDER / model.gguf


def weights(model):
    """The model's folder for transformers."""
    __tracebackhide__ = True
    return gguf(model).with_name(model.name)


def require_by_hub_name(model):
    """For a recipe that names the model as the hub does, and so loads it from the hub's cache."""
    __tracebackhide__ = True
    gguf(model)
    if not fetch_models.cached_snapshot(model):
        pytest.skip(f"{model.hub_name} could not be downloaded into the hub's cache")
