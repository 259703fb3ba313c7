import json
import random
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from jevify.core.errors import InputError
from jevify.core.images import load_image
from jevify.runs import RunFolder, load_runs, summarize
from tests.runs.run_builders import MANIFEST, answered, failed, random_results, run_of, saved

THREE = [answered(index, question="Café\u2028au lait\n🙂") for index in range(3)]

HOLD_THE_FOLDER = """
import pathlib, sys
from jevify.runs import RunFolder
from tests.runs.run_builders import MANIFEST, answered
with RunFolder.open(pathlib.Path(sys.argv[1]), MANIFEST) as folder:
    folder.append([answered(0)])
    print("held", flush=True)
    sys.stdin.read()
"""


@contextmanager
def room_for(size):
    """As on a full disk, a write is cut short and the next one fails."""
    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))


def test_lines_have_the_documented_fields(tmp_path):
    saved(tmp_path, [answered(1), failed(2)])
    good, bad = map(json.loads, (tmp_path / "results.jsonl").read_text().splitlines())
    assert good == {"id": "1", "gold": 0, "correct": 1, "probabilities": [0.8, 0.2]}
    assert bad == {"id": "2", "gold": 0, "error": "503: overloaded", "exit_code": 3}


def test_only_missing_and_failed_items_are_left_to_ask(tmp_path):
    saved(tmp_path, [answered(0), failed(1)], items=3)
    with RunFolder.open(tmp_path, MANIFEST) as folder:
        assert set(folder.finished) == {"0"}
        folder.append([answered(2)])
        folder.append([answered(1)])
        folder.tidy("012")
    with RunFolder.open(tmp_path, MANIFEST) as folder:
        assert set(folder.finished) == {"0", "1", "2"}
    lines = (tmp_path / "results.jsonl").read_text().splitlines()
    assert [json.loads(line)["id"] for line in lines] == ["0", "1", "2"]


def test_a_crash_at_any_byte_resumes_to_the_same_file(tmp_path):
    path = saved(tmp_path, THREE) / "results.jsonl"
    whole = path.read_bytes()
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        with RunFolder.open(tmp_path, MANIFEST) as folder:
            assert len(folder.finished) == whole[: size + 1].count(b"\n")
            for result in THREE:
                if result.id not in folder.finished:
                    folder.append([result])
        assert path.read_bytes() == whole


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"identity": {**MANIFEST.identity, "model": "other"}}, "model"),
        ({"canaries": (0.5, 0.2)}, "model weights"),
        ({"method": "cloze"}, "method"),
        ({"suite_digest": "other"}, "suite"),
        ({"prompt_version": 2}, "prompt_version"),
        ({"shard": (1, 2)}, "shard"),
        ({"items": 4}, "number of items"),
    ],
)
def test_another_run_is_refused_and_changes_nothing(tmp_path, change, named):
    saved(tmp_path, THREE)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with (
        pytest.raises(InputError, match=f"differs in: {named}\\."),
        RunFolder.open(tmp_path, replace(MANIFEST, **change)),
    ):
        pass
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_another_url_and_noise_in_the_canaries_resume(tmp_path):
    saved(tmp_path, THREE)
    with RunFolder.open(tmp_path, replace(MANIFEST, recipe={}, canaries=(0.902, 0.199))) as folder:
        assert len(folder.finished) == 3


def test_results_of_unknown_origin_are_left_alone(tmp_path):
    (tmp_path / "results.jsonl").write_text("mine")
    with pytest.raises(InputError, match=r"no run\.json"), RunFolder.open(tmp_path, MANIFEST):
        pass
    assert (tmp_path / "results.jsonl").read_text() == "mine"


def test_a_second_writer_is_refused_until_the_first_is_killed(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", HOLD_THE_FOLDER, tmp_path],
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as first:
        assert first.stdout.readline().strip() == b"held"
        with pytest.raises(InputError, match="Another run"), RunFolder.open(tmp_path, MANIFEST):
            pass
        assert len(load_runs([tmp_path]).results) == 1
        first.kill()
    with RunFolder.open(tmp_path, MANIFEST) as folder:
        assert set(folder.finished) == {"0"}


def test_a_full_disk_loses_nothing(tmp_path):
    path = saved(tmp_path, THREE[:2], items=3) / "results.jsonl"
    before = path.read_bytes()
    with RunFolder.open(tmp_path, MANIFEST) as folder:
        with pytest.raises(InputError, match="make room"), room_for(len(before) + 10):
            folder.append([THREE[2]])
        with pytest.raises(InputError, match="Nothing in it was changed"), room_for(10):
            folder.tidy("10")
        assert (path.read_bytes(), set(folder.finished)) == (before, {"0", "1"})
        folder.append([THREE[2]])
    assert list(load_runs([tmp_path]).results) == THREE
    assert not list(tmp_path.glob(".jevify-*"))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\\u2028", "\u2028"),
        lambda text: text.replace("\n", "\n\n"),
        str.rstrip,
    ],
    ids=["byte-order mark", "CRLF", "U+2028", "empty lines", "no last newline"],
)
def test_files_that_an_editor_saved_load_and_resume(tmp_path, resave):
    saved(tmp_path, THREE[:2], items=3)
    for path in (tmp_path / "results.jsonl", tmp_path / "run.json"):
        path.write_bytes(resave(path.read_bytes().decode()).encode())
    with RunFolder.open(tmp_path, MANIFEST) as folder:
        folder.append([THREE[2]])
        folder.tidy("210")
    assert list(load_runs([tmp_path]).results) == THREE[::-1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": "9", "go', "not valid JSON"),
        ('{"id": "9", "gold": 0}', "neither probabilities nor an error"),
        ('{"id": "9", "gold": 2, "probabilities": [0.5, 0.5]}', "gold is 2"),
        ('{"id": "9", "gold": 0, "probabilities": [0.5, 0.9]}', "add up to 1"),
        ('{"id": "9", "gold": 0, "probabilities": [NaN, 1]}', "finite"),
    ],
)
def test_a_damaged_line_is_named(tmp_path, line, cause):
    path = saved(tmp_path, THREE) / "results.jsonl"
    path.write_bytes(b"\n" + line.encode() + b"\n" + path.read_bytes())
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        load_runs([tmp_path])


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    (saved(tmp_path, THREE) / "run.json").write_text('{"version": 2}')
    with pytest.raises(InputError, match="Upgrade"):
        load_runs([tmp_path])


def test_an_impossible_option_is_stored_as_strict_json(tmp_path):
    saved(tmp_path, [answered(1, 0, (1.0, 0.0), logprobs=(-1.0, float("-inf")), lengths=(1, 1))])
    assert load_runs([tmp_path]).results[0].logprobs[1] < -1e9


@pytest.mark.parametrize("seed", range(5))
def test_any_text_is_read_back_as_written(tmp_path, seed):
    generator = random.Random(seed)

    def text():
        return "".join(generator.choices('a "\\\n\r\0\x1b\x85\u2028\ufeff\ufffdé🙂', k=8))

    results = [
        answered(f"{index}{text()}", question=text(), options=(text(), text()), group=text())
        for index in range(20)
    ]
    assert list(load_runs([saved(tmp_path, results)]).results) == results


def test_long_rows_are_held_compactly_and_lose_no_digit(tmp_path):
    results = random_results(0, 5, classes=77)
    run = load_runs([saved(tmp_path / "a", results)])
    assert run.results[0].probabilities.itemsize == 8
    assert summarize(run) == summarize(run_of(results))
    copy = saved(tmp_path / "b", run.results) / "results.jsonl"
    assert copy.read_bytes() == (tmp_path / "a" / "results.jsonl").read_bytes()


def test_thumbnails_are_small_and_stored_once(tmp_path):
    image = load_image(Image.new("RGBA", (640, 320), (0, 0, 0, 0)))
    with RunFolder.open(tmp_path, MANIFEST) as folder:
        (name,) = {folder.save_thumbnail(image), folder.save_thumbnail(image)}
    run = load_runs([tmp_path])
    with Image.open(run.thumbnail(name)) as small:
        assert (small.size, small.getpixel((0, 0))) == ((160, 80), (255, 255, 255))
    assert run.thumbnail("../run.json") is None
