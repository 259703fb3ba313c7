import asyncio
import itertools
import multiprocessing
import pickle
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import PIL.Image
import pytest

import jevify
from jevify import AsyncClient, Client, InputError, Question
from jevify.fake import FakeServer, ToyModel

COAT = Question.noul("Take a coat?")
COLOUR = Question.choice("What is the dominant colour?", ["red", "blue", "green"])
DAYS = [f"Day {number} is cloudy." for number in range(12)]


@pytest.fixture(scope="module")
def running_fake():
    with FakeServer("openai") as server:
        yield server


@pytest.fixture(scope="module")
def recipe(running_fake, tmp_path_factory):
    path = tmp_path_factory.mktemp("api") / "jevify.yaml"
    assert jevify.probe(running_fake.url, recipe=path)["rung"] == "reply_logprobs"
    return path


@pytest.fixture
def fake(running_fake, recipe):
    running_fake.requests.clear()
    yield running_fake
    running_fake.model, running_fake.faults, running_fake.delay = ToyModel(), (), 0


@pytest.fixture
def client(recipe):
    with Client(recipe) as opened:
        yield opened


class Frame(list):
    """As a pandas frame does, it yields its column names."""

    columns = ("text", "label")


def truths(states):
    model = ToyModel()
    values = [model.truth(f"{state}\n\nTake a coat?", ["yes", "no"])["yes"] for state in states]
    return pytest.approx(values, abs=1e-3)


def nouls(responses):
    return [response["answer"].noul for response in responses]


def test_the_public_names():
    names = [
        *("Answer", "AsyncClient", "Audit", "Client", "Comparison", "DriftError", "Evaluation"),
        *("InputError", "JevifyError", "Labeller", "Labelling"),
        *("Likelihood", "Question", "Response"),
        *(
            "ServerError",
            "Status",
            "TuningResult",
            "VerificationError",
            "audit",
            "compare",
            "evaluate",
        ),
        *("explain", "label", "likelihood"),
        *("load_prompt", "probe", "probe_async", "status", "trace", "tune"),
    ]
    assert jevify.__all__ == dir(jevify) == names
    assert [getattr(jevify, name).__name__ for name in names] == names
    assert not hasattr(jevify, "Session")
    assert Path(jevify.__file__).with_name("py.typed").exists()
    for kind in (Client, AsyncClient):
        members = {name for name in dir(kind) if not name.startswith("_")}
        assert members == {"ask", "ask_many", "check", "close", "model"}


def test_the_import_loads_no_dependency():
    code = """
import sys, jevify
assert not {'httpx', 'pydantic', 'PIL'} & sys.modules.keys()
from jevify import *
import jevify.cli
extras = 'torch transformers starlette aiohttp lm_eval openpyxl pyarrow pi_heif sklearn ray'
assert not set(extras.split()) & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_blocking_client_inside_a_running_loop(recipe):
    async def cell():
        with Client(recipe) as client:
            return nouls([client.ask(COAT, DAYS[0]), *client.ask_many(COAT, DAYS[1:])])

    assert asyncio.run(cell()) == truths(DAYS)


def test_the_async_client(recipe):
    async def work():
        async with AsyncClient(recipe) as client:
            first = await client.ask(COAT, DAYS[0])
            return nouls([first, *[one async for one in client.ask_many(COAT, DAYS[1:])]])

    assert asyncio.run(work()) == truths(DAYS)


def test_each_kind_of_image(client, tmp_path):
    picture, path = PIL.Image.new("RGB", (32, 32), "blue"), tmp_path / "blue.png"
    picture.save(path)
    images = [[picture], [path], [str(path)], [path.read_bytes()]]
    assert [one["answer"].choice for one in client.ask_many(COLOUR, images=images)] == ["blue"] * 4


def test_a_generator_may_reuse_its_object(client):
    def frames():
        canvas = PIL.Image.new("RGB", (32, 32))
        for colour in COLOUR.names:
            canvas.paste(colour, (0, 0, 32, 32))
            yield [canvas]

    def records():
        record = {}
        for day in range(3):
            record["day"] = day
            yield record

    seen = tuple(one["answer"].choice for one in client.ask_many(COLOUR, images=frames()))
    assert seen == COLOUR.names
    assert nouls(client.ask_many(COAT, records())) == truths(f'{{"day": {n}}}' for n in range(3))


def test_states_are_taken_on_the_callers_thread(client):
    with closing(sqlite3.connect(":memory:")) as database:
        states = (text for (text,) in database.execute("values ('Rain.'), ('Sun.')"))
        assert nouls(client.ask_many(COAT, states)) == truths(["Rain.", "Sun."])


def test_leaving_an_endless_stream_stops_the_work(client, fake):
    for _ in client.ask_many(COAT, map(str, itertools.count())):
        break
    time.sleep(0.1)
    assert len(fake.requests) <= 3 + 8


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_a_fork_gets_its_own_answers(client):
    list(client.ask_many(COAT, DAYS))
    forking = multiprocessing.get_context("fork")
    results = forking.SimpleQueue()
    child = forking.Process(
        target=lambda: results.put(nouls(client.ask_many(COAT, DAYS[:6]))), daemon=True
    )
    child.start()
    assert nouls(client.ask_many(COAT, DAYS[6:])) == truths(DAYS[6:])
    child.join(20)
    assert child.exitcode == 0
    assert results.get() == truths(DAYS[:6])


@pytest.mark.parametrize("bad", [float("nan"), None, " "])
def test_a_state_that_cannot_be_asked_fails_in_its_turn_with_its_index(client, bad):
    answered = []
    with pytest.raises(InputError, match="At index 12: A state"):
        answered.extend(client.ask_many(COAT, [*DAYS, bad, "Rain."]))
    assert len(answered) == 12


def test_a_copy_that_lacks_the_key_fails_when_it_is_used(recipe, fake, monkeypatch):
    monkeypatch.setenv("JEVIFY_TRUST", fake.url)
    Path("keyed.yaml").write_text(
        recipe.read_text().replace("endpoint:", "endpoint:\n  api_key_env: KEY")
    )
    monkeypatch.setenv("KEY", "sk-SECRET")
    with Client("keyed.yaml") as client:
        pickled = pickle.dumps(client)
    monkeypatch.delenv("KEY")
    with pickle.loads(pickled) as copy, pytest.raises(InputError, match="KEY"):
        copy.ask(COAT)
    assert b"SECRET" not in pickled


def test_a_client_can_be_pickled_and_needs_its_file_no_more(recipe, fake):
    with Client(shutil.copy(recipe, "own.yaml"), rotations=2) as client:
        first = client.ask(COLOUR, DAYS[0])
        Path("own.yaml").unlink()
        with pickle.loads(pickle.dumps(client)) as copy:
            assert copy.ask(COLOUR, DAYS[0]) == first
        fake.model = ToyModel(seed=5)
        with pickle.loads(pickle.dumps(client)) as copy, pytest.raises(jevify.DriftError) as raised:
            copy.ask(COAT)
    # A worker's error comes back by the same way.
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


@pytest.mark.parametrize(
    "call",
    [
        lambda client: client.ask("Take a coat?"),
        lambda client: client.ask({"q": {"type": "noul", "instruction": "Misspelt?"}}),
        lambda client: client.ask(COAT, object()),
        lambda client: client.ask(COAT, images="photo.png"),
        lambda client: client.ask(COAT, images=[b"not an image"]),
        lambda client: list(client.ask_many(COAT)),
        lambda client: list(client.ask_many(COAT, "one state")),
        lambda client: list(client.ask_many(COAT, images=["photo.png"])),
        lambda client: list(client.ask_many(COAT, ["a"], images=[])),
        lambda client: client.ask(COAT, float("nan")),
        lambda client: list(client.ask_many(COAT, ["a", float("nan")])),
        lambda client: list(client.ask_many(COAT, [{"text": float("nan")}])),
        lambda client: list(client.ask_many(COAT, Frame(["text", "label"]))),
        lambda client: Client("vllm"),
    ],
)
def test_wrong_input(client, call):
    with pytest.raises(InputError):
        call(client)


def test_failures_keep_their_class(client, fake):
    client.check()
    fake.fail_next(400)
    with pytest.raises(jevify.ServerError):
        client.ask(COAT)
    fake.model = ToyModel(seed=5)
    with pytest.raises(jevify.DriftError):
        client.check()
    fake.faults = ["null-logprobs"]
    with pytest.raises(jevify.VerificationError):
        client.ask(COAT)


@pytest.mark.parametrize(
    ("make", "values", "confidence"),
    [
        (Question.choice, (0.7, 0.2, 0.1), 0.55),
        (Question.score, (0.1, 0.6, 0.3), 0.4),
        (Question.score, (0.5, 0, 0.5), 0),
        (Question.score, (0.05, 0.05, 0.1, 0.6, 0.2), 0.541667),
    ],
)
def test_confidence_is_system_ones(make, values, confidence):
    question = make("Which?", list("abcde"[: len(values)]))
    answer = jevify.Answer(
        question=question, values=values, rung="echo", label_mass=1, error_bound=0
    )
    assert answer.confidence == pytest.approx(confidence, abs=1e-6)
    assert not hasattr(answer, "noul")
