"""A real Ray on this machine gives what one process does."""

import json
import os
import re
import shutil
import time
from pathlib import Path

import pyarrow.parquet
import pytest

import jevify
from jevify.core.progress import Progress
from jevify.fake import ToyModel
from jevify.pipeline.cluster import pool
from jevify.pipeline.cluster.connecting import connected
from tests.distributed.clusters import (
    RAY_LEAKS,
    figures,
    kill_actors,
    read_file,
    read_parts,
    write_tickets,
)
from tests.evaluation.suites import RUN, results, write_suite
from tests.labelling.tables import URGENT, command, prompts, read_rows, tickets, truth, write_rows

pytestmark = [RAY_LEAKS, pytest.mark.xdist_group("ray")]
ON_RAY = ("--ray", "auto", "--actors", 1)
RELEASED = Path(__file__).parents[1] / "formats/1/parts"


@pytest.fixture(scope="module", autouse=True)
def local_ray():
    pytest.importorskip("ray")
    with connected("local"):
        yield


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("jevify.jobs.evaluation.on_ray._ITEMS_A_PART", 5)


def write_classified(folder):
    """Ids repeat between the files, a row is empty, and only one file has the third class."""
    rows = [
        {"id": f"{n % 25:03}", "text": f"Ticket {n} came" * (n != 7), "label": "ab"[n % 2] + "x"}
        for n in range(45)
    ]
    Path(folder).mkdir()
    lines = ["id,text,label", *(",".join(row.values()) for row in rows[:25]), "x,Late one,cx"]
    Path(folder, "a.csv").write_text("\n".join(lines))
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows[25:]), Path(folder, "b.parquet"))
    return sorted(Path(folder).iterdir())


@pytest.mark.slow
def test_a_killed_worker_leaves_each_row_once(cli, probed):
    server, killed = probed(), []
    Path("in").mkdir()
    write_tickets("in/a.parquet", range(600))
    write_tickets("in/b.parquet", range(600, 650))
    write_tickets("in/c.parquet", [1000])  # Nothing in it is asked.
    server.after(300, lambda: kill_actors(killed))
    spread = cli(*command("in", "out.parquet"), *ON_RAY).json()
    assert killed
    assert 637 < len(prompts(server)) < 637 + 290  # What a check had vouched for was kept.
    files = sorted(Path("in").iterdir())
    alone = cli("label", *files, *URGENT, "--out", "alone.parquet", "--json").json()
    assert read_parts("out.parquet") == read_file("alone.parquet")
    assert figures(spread) == figures(alone)


@pytest.mark.slow
@pytest.mark.nightly
def test_a_wait_for_a_free_cpu_is_shown(cli, probed, monkeypatch):
    import ray

    probed()
    tickets(range(2))
    everything = ray.util.placement_group([{"CPU": ray.cluster_resources()["CPU"]}])
    ray.get(everything.ready())
    said = []

    def make_room(_, message):
        said.append(message)
        ray.util.remove_placement_group(everything)

    monkeypatch.setattr("jevify.cli.progress.Terminal.say", make_room)
    time.sleep(1)  # until Ray reports them as taken
    assert cli(*command(), *ON_RAY).json()["rows"] == 2
    assert said[0].startswith("Waiting for a CPU")


@pytest.mark.slow
def test_a_part_that_kills_every_worker_ends_the_run():
    def die(part):
        os._exit(1)

    with pytest.raises(jevify.ServerError, match="4 workers in a row died on one part"):
        list(pool.spread([["a part"]], iter, lambda _: die, pool.PoolSize(1), Progress()))


def undated(path):
    return re.sub(r"\d{4}-\d\d-\d\dT[\d:.+]+", "", path.read_text())


@pytest.mark.slow
def test_eval_on_replicas_of_which_one_is_another_model(cli, probed, start, small_parts):
    good, other = probed(), start(model=ToyModel(seed=5))
    files = write_classified("in")
    asking = ("--question", "Which team?", "--json", "--limit", 40, "--seed", 1, "--shard", "2/2")
    ran = cli("eval", "in", *asking, "--out", "run", *ON_RAY, "--url", good.url, "--url", other.url)
    assert ran.err.count(f"{other.url} is left out") == 1
    assert ran.json() == cli("eval", *files, *asking, "--out", "alone").json()
    assert any("#2" in one["id"] for one in results()) and len(results()[0]["options"]) == 3
    for name in ("results.jsonl", "results.csv", "run.json", "report.html"):
        assert undated(Path("run", name)) == undated(Path("alone", name))


@pytest.mark.slow
def test_released_stores_need_no_server_and_give_the_released_parts(cli):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    result = cli(*command("in.csv", "out.parquet"), *ON_RAY).json()
    assert (result["asked"], result["reused"]) == (0, 3)
    for now, then in zip(*map(read_parts, ("out.parquet", RELEASED / "out.parquet")), strict=True):
        assert now.items() > then.items()
    assert [row["id"] for row in read_parts("out.parquet")] == ["007", "008", "009", "010"]


@pytest.mark.slow
def test_workers_follow_the_drivers_trust_and_the_inputs_permissions(cli, probed):
    # The workers began earlier, with this variable and with another configuration folder.
    probed("openai", "--api-key-env", "HOME", api_key=os.environ["HOME"])
    write_classified("in")
    Path("in/a.csv").chmod(0o600)
    cli("label", "in", *URGENT, "--out", "out/a.parquet", *ON_RAY).failed(0)
    cli("eval", "in", "--question", "Which team?", "--out", "out/run", *ON_RAY).failed(0)
    written = [one for one in Path("out").rglob("[!.]*") if one.is_file()]
    assert {".parquet", ".sqlite", ".jsonl", ".html"} < {one.suffix for one in written}
    assert {one.stat().st_mode & 0o777 for one in written} == {0o600}


@pytest.mark.slow
def test_a_stage_in_a_pipeline(probed):
    import ray.data

    probed()
    texts = [f"Ticket {n} came" for n in range(12)]
    asking = {"question": "Is it urgent?", "recipe": Path("jevify.yaml").absolute()}
    dataset = ray.data.from_items([{"text": t} for t in [*texts, ""]], override_num_blocks=1)
    rows = dataset.map_batches(
        jevify.Labeller,
        fn_constructor_kwargs=asking,
        batch_size=4,
        compute=ray.data.ActorPoolStrategy(size=1),
    ).take_all()
    said = [(row["answer"], pytest.approx(row["answer_probability"])) for row in rows[:-1]]
    assert said == list(map(truth, texts))
    assert "Not asked" in rows[-1]["answer_error"]


@pytest.mark.slow
@pytest.mark.parametrize("out", ["out.csv", pytest.param("out.parquet", marks=pytest.mark.nightly)])
def test_figures_and_samples_are_of_the_whole_input(cli, probed, start, out):
    probed()
    cli("probe", start(model=ToyModel(seed=5)).url, "-r", "big.yaml").failed(0)
    gold = {"gold": lambda n: ("yes", "no")[n % 3 == 0] * (n % 17 == 0)}
    tickets([n % 800 for n in range(700)], "a.csv", **gold)
    tickets([n % 800 for n in range(700, 900)], "b.csv", **gold)
    flags = ("a.csv", "b.csv", *URGENT, "--escalate", "big.yaml", "--agree", 0.8, "--review", 9)
    flags += ("--gold-is-random",)
    spread = cli("label", *flags, "--out", out, "--json", "--ray", "auto").json()
    alone = cli("label", *flags, "--out", f"alone/{out}", "--json").json()
    assert figures(spread) == figures(alone)
    assert 0 < spread["escalated"] < 900 and spread["shares"]["answer"]["yes"]["interval"]
    for name in ("out.review.csv", "out.unsure.csv", *[out] * (out == "out.csv")):
        assert read_rows(name) == read_rows(f"alone/{name}")
    assert out == "out.csv" or read_parts(out) == read_file(f"alone/{out}")


@pytest.mark.slow
@pytest.mark.nightly
def test_checks_and_groups_outlast_their_sheet(cli, probed):
    probed()
    tickets(range(40), team=lambda n: n % 2)
    labelling = (*command("in.csv", "out.parquet"), *ON_RAY)
    cli(*labelling, "--review", 30).json()
    rows = read_rows("out.review.csv")
    write_rows([row | {"answer_gold": "yes"} for row in rows], "out.review.csv")
    found = cli(*labelling, "--review", 30, "--group", "team", "--report", "page.html").json()
    assert [one["rows"] for one in found["by_group"].values()] == [20, 20]
    assert cli(*labelling).json()["shares"] == found["shares"]
    assert sum(row["answer_corrected"] == "yes" for row in read_parts("out.parquet")) >= 30


@pytest.mark.slow
@pytest.mark.nightly
def test_parts_get_the_bounds_that_turn_out_to_be_wide(cli, probed):
    flat = ToyModel(lambda text, options: [1] * len(options) if "Ticket" in text else None)
    probed("azure", model=flat)
    tickets(range(3))
    classes = (word for n in range(20) for word in ("-o", f"class {n}"))
    assert cli(*command("in.csv", "out.parquet"), *classes, *ON_RAY).json()["asked"] == 3
    assert [row["answer_error_bound"] > 0.01 for row in read_parts("out.parquet")] == [True] * 3


@pytest.mark.slow
def test_json_lines_keep_their_numbers_and_get_one_schema(cli, probed):
    server = probed()
    Path("a.jsonl").write_text('{"text": "Ticket", "n": 2.50, "x": 1}\n' * 2)
    Path("b.jsonl").write_text('{"text": "Ticket", "n": 3, "x": "a", "y": [1]}\n' * 2)
    flags = ("a.jsonl", "b.jsonl", *URGENT, "--column", "state=text,n")
    assert cli("label", *flags, "--out", "out.parquet", *ON_RAY).failed(0, "mix types")
    assert "2.50" in min(prompts(server))
    assert cli("label", *flags, "--out", "alone.parquet").code == 0
    assert read_parts("out.parquet") == read_file("alone.parquet")


@pytest.mark.slow
def test_nearest_examples_and_images(cli, probed, solid):
    probed()
    tickets(range(30))
    tickets(range(20, 60), "solved.csv", label=lambda n: ("yes", "no")[n % 2])
    flags = (*URGENT, "--examples", "solved.csv", "--nearest")
    ran = cli(*command("in.csv", "out.parquet", *flags), *ON_RAY)
    assert "10 of the 30 items" in ran.err
    assert figures(ran.json()) == figures(cli(*command("in.csv", "alone.parquet", *flags)).json())
    assert read_parts("out.parquet") == read_file("alone.parquet")
    write_suite(2, images=[str(solid("red"))])
    assert cli(*RUN, *ON_RAY).code == 0
    assert Path("run/thumbnails", results()[0]["thumbnails"][0]).exists()


@pytest.mark.slow
def test_a_drift_stops_the_run_and_no_later_answer_is_kept(cli, probed):
    server = probed()
    write_tickets("in.parquet", range(700))
    server.after(300, lambda: setattr(server, "model", ToyModel(seed=5)))
    run = (*command("in.parquet", "out.parquet"), *ON_RAY)
    ran = cli(*run)
    assert ran.failed(4, "re-run the probe", "stopped early")
    assert json.loads(ran.out)["error"]["type"] == "DriftError"
    assert not Path("out.parquet").exists()
    server.model = ToyModel()
    assert 0 < cli(*run).json()["reused"] < 300
    assert cli(*command("in.parquet", "alone.parquet")).code == 0
    assert read_parts("out.parquet") == read_file("alone.parquet")


@pytest.mark.slow
def test_eval_resumes_and_its_results_are_read_from_disk(cli, probed, small_parts):
    server = probed()
    files = write_classified("in")
    how = {"question": "Which team?", "ray": "auto", "actors": 1}
    server.after(50, lambda: setattr(server, "model", ToyModel(seed=5)))
    with pytest.raises(jevify.DriftError) as stop:
        jevify.evaluate("in", out="run", **how)
    assert 0 < len(stop.value.result.results) < 45
    server.model = ToyModel()
    spread = jevify.evaluate("in", out="run", **how)
    alone = jevify.evaluate(files, question="Which team?")
    assert (tuple(spread.results), spread.results[-1]) == (alone.results, alone.results[-1])
    assert spread.to_json() == alone.to_json()
    Path("run/results.jsonl").write_text("")
    with pytest.raises(jevify.InputError, match="has changed since these results"):
        spread.results[3]
    Path("in/c.csv").write_text('text,label\nOne more,"open')
    assert cli("eval", "in", "--question", "Which?", "--out", "new", *ON_RAY).failed(2, "c.csv")


@pytest.mark.slow
def test_links_names_and_folders_mean_what_they_do_to_one_process(cli, probed, solid):
    probed()
    for folder, colour in (("a", "red"), ("b", "blue")):
        Path(folder).mkdir()
        shutil.copy(solid(colour), f"{folder}/1.png")
    Path("b/test.csv").write_text("question,A,B,image\nWhich colour?,red,blue,1.png\n")
    Path("a/test.csv").symlink_to("../b/test.csv")
    Path("texts").mkdir()
    Path("texts/1.txt").write_text("Ticket 1 came")
    Path("texts/1.json").write_text('{"text": "About ticket 1"}')
    for at, given in enumerate((("a/test.csv", "b/test.csv"), ("texts", *URGENT))):
        cli("eval", *given, "--out", f"run{at}", *ON_RAY).failed(0)
        cli("eval", *given, "--out", f"alone{at}").failed(0)
        for name in ("results.csv", "run.json"):
            assert undated(Path(f"run{at}", name)) == undated(Path(f"alone{at}", name))


@pytest.mark.slow
def test_a_persons_file_or_part_is_kept(cli, probed):
    server = probed()
    write_tickets("in.parquet", range(1, 9))
    write_tickets("out.parquet", [77])
    mine, run = Path("out.parquet").read_bytes(), (*command("in.parquet", "out.parquet"), *ON_RAY)
    assert cli(*run).failed(0, "out.edited-1.parquet")
    assert Path("out.edited-1.parquet").read_bytes() == mine
    server.restart(ToyModel(seed=7))
    cli("probe").failed(0)
    ran = cli(*run)
    assert ran.failed(0, "of the 8 answers") and "kept as" not in ran.err
    (part,) = Path("out.parquet").iterdir()
    part.write_bytes(mine)
    assert cli(*run).failed(0, "out.edited-2.parquet")
    assert Path("out.edited-2.parquet", part.name).read_bytes() == mine


@pytest.mark.slow
def test_partitions_are_columns(cli, probed):
    probed()
    rows = [
        {"text": f"Ticket {n} came", "label": "ab"[n % 2], "lang": ("007", "a/b", None)[n % 3]}
        for n in range(12)
    ]
    pyarrow.parquet.write_to_dataset(pyarrow.Table.from_pylist(rows), "run=1", ["label", "lang"])
    cli(*command("run=1", "out.parquet"), *ON_RAY).failed(0)
    written = read_parts("out.parquet")
    assert "run" not in written[0]
    kept = [{name: row[name] for name in rows[0]} for row in written]
    assert sorted(kept, key=str) == sorted(rows, key=str)
    cli("eval", "run=1", "--question", "Which?", "--out", "run", *ON_RAY).failed(0)
    assert sorted(one["gold"] for one in results()) == [0] * 6 + [1] * 6


@pytest.mark.slow
def test_partitioned_text_files_in_a_named_encoding(cli, probed):
    server = probed()
    for split in ("train", "test"):
        Path(f"in/split={split}").mkdir(parents=True)
        Path(f"in/split={split}/a.csv").write_text(f"text\nDům hoří {split}\n", "cp1250")
    flags = (*URGENT, "--encoding", "cp1250", *ON_RAY)
    cli(*command("in", "out.csv", *flags)).failed(0)
    kept = [(row["text"], row["split"]) for row in read_rows()]
    assert kept == [("Dům hoří test", "test"), ("Dům hoří train", "train")]
    assert cli("eval", "in", *flags, "--out", "run").failed(2, "Name only the files of one")
    cli("eval", "in/split=test", *flags, "--out", "run").failed(0)
    assert len(prompts(server, "Dům hoří test")) == 2
