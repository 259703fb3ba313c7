import pytest

import jevify
from jevify.fake import FakeServer, ToyModel
from tests.serve.served import KEY, serving


@pytest.fixture(scope="session")
def running_upstream():
    with FakeServer("openai") as fake:
        yield fake


@pytest.fixture(scope="session")
def served_recipe(running_upstream, tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "jevify.yaml"
    path.write_text(f"endpoint:\n  url: {running_upstream.url}\n  retries: 0\n")
    jevify.probe(recipe=path)
    return path


@pytest.fixture
def upstream(running_upstream, served_recipe):
    fake = running_upstream
    fake.requests.clear()
    yield fake
    fake.model, fake.faults, fake.delay = ToyModel(), (), 0
    fake.start()


@pytest.fixture(scope="session")
def open_server(served_recipe, tmp_path_factory):
    """It has no key, and sends nothing upstream unasked."""
    with serving(served_recipe, tmp_path_factory.mktemp("open"), "--check-every", "3600") as served:
        yield served


@pytest.fixture(scope="session")
def watched():
    """The keyed server's own upstream, which is checked without pause."""
    with FakeServer("openai", record=False) as fake:
        yield fake


@pytest.fixture(scope="module")
def keyed_server(served_recipe, watched, tmp_path_factory):
    """It has a key and a queue of two, and notices a change in its upstream at once."""
    flags = ["--api-key-env", "SERVE_KEY", "--queue", "2", "--check-every", "0.1"]
    folder = tmp_path_factory.mktemp("keyed")
    with serving(served_recipe, folder, *flags, "--url", watched.url) as served:
        served.http.headers["authorization"] = f"Bearer {KEY}"
        yield served
