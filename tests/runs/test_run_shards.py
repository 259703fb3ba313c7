import random

import pytest

from jevify.core.errors import InputError
from jevify.runs import load_runs, summarize
from tests.runs.run_builders import answered, random_results, run_of, saved


@pytest.mark.parametrize("seed", range(3))
def test_shards_in_any_order_give_the_whole_runs_figures(tmp_path, seed):
    results, count = random_results(seed, 30), seed + 2
    folders = [
        saved(tmp_path / str(index), results[index::count], shard=(index + 1, count))
        for index in range(count)
    ]
    random.Random(seed).shuffle(folders)
    whole = summarize(run_of(results)).to_json()
    assert summarize(load_runs(folders)).to_json() == whole | {"shards": count}


def test_missing_shards_and_unasked_items_are_named(tmp_path):
    first = saved(tmp_path / "1", [answered(1)], shard=(1, 4), items=3)
    third = saved(tmp_path / "3", [answered(3)], shard=(3, 4))
    figures = summarize(load_runs([third, first]))
    assert (figures.missing_shards, figures.unfinished, figures.items) == ((2, 4), 2, 4)


@pytest.mark.parametrize(
    ("item", "manifest", "cause"),
    [
        (2, {"shard": (1, 2)}, "both hold shard 1/2"),
        (2, {"shard": (2, 3)}, "number of shards"),
        (2, {"shard": (2, 2), "suite_digest": "other"}, "differ in: suite"),
        (2, {"shard": (2, 2), "canaries": (0.1, 0.1)}, "model weights"),
        (1, {"shard": (2, 2)}, "in another shard"),
    ],
)
def test_folders_that_are_not_shards_of_one_run_are_refused(tmp_path, item, manifest, cause):
    one = saved(tmp_path / "a", [answered(1)], shard=(1, 2))
    other = saved(tmp_path / "b", [answered(item)], **manifest)
    with pytest.raises(InputError, match=cause):
        load_runs([one, other])


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["run", "run"], "given twice"),
        (["absent"], "does not exist"),
        (["run/run.json"], "is a file"),
        (["."], "holds no run.json"),
    ],
)
def test_a_wrong_path_is_explained(tmp_path, names, cause):
    saved(tmp_path / "run", [answered(1)])
    with pytest.raises(InputError, match=cause):
        load_runs([tmp_path / name for name in names])
