import json

import pytest

from jevify.core.errors import InputError
from jevify.suites import load_suite


@pytest.fixture
def save(tmp_path):
    """Write bytes, text, or a list of records as JSON Lines."""

    def save(content, name=None):
        if isinstance(content, list):
            content, name = "".join(json.dumps(row) + "\n" for row in content), name or "s.jsonl"
        path = tmp_path / (name or "s.csv")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def load(save):
    return lambda content, name=None, **settings: load_suite([save(content, name)], **settings)


@pytest.fixture
def read(load):
    """Each item as its question, its options and its gold."""
    return lambda *args, **settings: [
        (item.question.instructions, list(item.question.names), item.gold)
        for item in load(*args, **settings).items
    ]


@pytest.fixture
def refusal(load):
    def refusal(*args, **settings):
        with pytest.raises(InputError) as caught:
            load(*args, **settings)
        return str(caught.value)

    return refusal
