import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import jevify
from jevify.runs.exchanges import Exchange, ExchangeLog, read_exchanges
from tests.evaluation.suites import RUN, results, write_suite
from tests.runs.run_builders import answered

FORMATS = Path(__file__).parents[1] / "formats"


def test_the_request_is_the_one_that_the_server_got(cli, probed):
    server = probed()
    write_suite(3, state='A "long" passage.\n\n' * 400)
    write_suite(5, "examples.jsonl", state="Another passage, for an example. " * 30)
    cli(*RUN, "--examples", "examples.jsonl").failed(0)
    server.stop()
    for result in results():
        found = cli("explain", "run", result["id"], "--json").json()
        assert found["request"]["body"] in [request.body for request in server.requests]
        assert result["question"] in found["prompt"].rpartition('A "long"')[2]
        assert found["top_tokens"][0][0].strip() == found["answer"]
        assert (found["lacks"], found) == ([], jevify.explain("run", result["id"]).to_json())
    assert max(map(len, Path("run/requests.ndjson").read_bytes().splitlines()[1:])) < 2000
    assert "The reply's first token" in cli("explain", "run", "i0").out
    assert cli("explain", "run", "i9").failed(2, "has no item 'i9'", "'i0'")
    wrong = sum(not result["correct"] for result in results())
    assert Path("run/report.html").read_text().count('"prompt":') == wrong > 0


def test_a_picture_is_named_and_kept_once(cli, probed, solid):
    probed()
    write_suite(3, images=[str(solid("red"))])
    cli(*RUN).failed(0)
    found = cli("explain", "run", "i1", "--json").json()
    assert found["images"] == list(map(str, Path("run/thumbnails").iterdir()))
    assert "red.png" in found["prompt"]
    assert "base64" not in Path("run/requests.ndjson").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dialect", "flags"),
    [
        ("llama-server", ("--method", "cloze")),
        ("vllm", ("--pack",)),
        ("tensorfold", ("--rotations", 3)),
        ("ollama", ()),
        ("colibri", ()),
    ],
)
def test_every_way_of_asking_keeps_a_short_record(cli, probed, dialect, flags):
    probed(dialect)
    write_suite(3, state="A long passage. " * 100)
    cli(*RUN, *flags).failed(0)
    found = cli("explain", "run", "i2", "--json").json()
    assert "Which is 2?" in found["prompt"]
    has_a_row = "cloze" not in flags and dialect != "colibri"  # Its echo lists no rivals.
    assert bool(found["top_tokens"]) == (not found["lacks"]) == has_a_row
    assert Path("run/requests.ndjson").stat().st_size < 3 * 2000


def test_a_request_that_cannot_be_put_together_is_not_shown(cli, probed):
    probed()
    write_suite(2, state="The tap in the kitchen drips all night.")
    cli(*RUN).failed(0)
    lines = Path("run/results.jsonl")
    lines.write_text(lines.read_text().replace("kitchen", "garden", 1))
    with Path("run/requests.ndjson").open("a") as file:
        file.write('not JSON\n{"version":1,"id":"i')
    cli(*RUN).failed(0)
    assert jevify.explain("run", "i0").request is None
    assert "kitchen" in jevify.explain("run", "i1").prompt


def test_an_earlier_run_gives_what_it_has(cli):
    shutil.copytree(FORMATS / "1" / "run", "run")
    first = results()[0]
    ran = cli("explain", "run", first["id"], "--json")
    assert ran.failed(0, "The request and the top tokens are not kept")
    assert (ran.json()["request"], ran.json()["probabilities"]) == (None, first["probabilities"])
    assert first["question"] in cli("explain", "run", first["id"]).out


def test_version_1_of_the_requests_is_still_read():
    found = jevify.explain(FORMATS / "requests-1", "i1")
    assert found.prompt.count("Which is") == 3 and "The tap in the kitchen" in found.prompt
    assert found.top_tokens and not found.lacks


@given(st.lists(st.text('ab"\\\né\u2028 ', max_size=60), min_size=3, max_size=3), st.integers(0, 2))
def test_any_request_comes_back_as_it_was(tmp_path_factory, texts, repeats):
    folder, (state, question, other) = tmp_path_factory.mktemp("run"), texts
    request = {"body": {"prompt": f"{other}{state * repeats}\n\n{question}{other}"}}
    kept = [answered(id, state=state, question=question) for id in "ab"]
    ExchangeLog(folder).append((result, Exchange(request)) for result in kept)
    assert read_exchanges([folder], kept[1:]) == {"b": Exchange(json.loads(json.dumps(request)))}
