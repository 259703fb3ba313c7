"""The command as a process of its own, on Ray that it starts and on nodes that run."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from pyarrow.fs import FileSelector, FileSystem, copy_files

import jevify
from tests.distributed.clusters import kill_actors, read_file, read_parts, write_tickets
from tests.labelling.tables import command, prompts

pytest.importorskip("ray")
pytestmark = [pytest.mark.live, pytest.mark.nightly]
LABEL = command("in.parquet", "out.parquet")
JEVIFY = (sys.executable, "-m", "jevify")
# The `ray` command. By itself it gives a second node an address that listens on every interface.
RAY_ON_LOOPBACK = """
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER, services.get_node_ip_address = True, lambda *_: "127.0.0.1"
main()
"""
KEY = "sk-only-in-the-environment"


def free_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        return held.getsockname()[1]


def run(*arguments):
    ran = subprocess.run([*JEVIFY, *arguments], capture_output=True, text=True, timeout=200)
    assert "Traceback" not in ran.stderr
    return ran


def equals_one_process(cli):
    assert cli(*command("in.parquet", "alone.parquet")).code == 0
    return read_parts("out.parquet") == read_file("alone.parquet")


class Nodes:
    def __init__(self, stack, folder):
        self.address, self.folder, self._stack = f"127.0.0.1:{free_port()}", folder, stack
        self.pids = []

    def start(self, *wrapper, **variables):
        head = ["--head", "--port", self.address.split(":")[1], "--include-dashboard=false"]
        role = ["--address", self.address] if self.pids else [*head, "--temp-dir", self.folder]
        ray = [sys.executable, "-c", RAY_ON_LOOPBACK, "start", "--block", "--num-cpus=1", *role]
        log = Path(f"node{len(self.pids)}.log")
        with log.open("w") as file:
            process = subprocess.Popen(
                [
                    *wrapper,
                    *ray,
                    "--disable-usage-stats",
                    "--min-worker-port=0",
                    "--max-worker-port=0",
                ],
                env=os.environ | {"PYTHONUNBUFFERED": "1"} | variables,
                stdout=file,
                stderr=file,
            )
        self._stack.enter_context(process)
        self._stack.callback(process.terminate)
        self.pids.append(process.pid)
        while "Ray runtime started" not in log.read_text():
            assert process.poll() is None, log.read_text()
            time.sleep(0.2)


@contextmanager
def short_folder():
    """Ray's sockets need a short path."""
    folder = Path(f"/tmp/ray-{os.getpid()}")
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def nodes(monkeypatch, tmp_path):
    # Without this file, Ray's head asks the clouds' metadata addresses where it runs.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # It binds Ray to loopback.
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
    with short_folder() as folder, ExitStack() as stack:
        yield Nodes(stack, folder)


@pytest.fixture
def object_store(monkeypatch):
    """SeaweedFS, from conda-forge, as S3. Gives the address of a path in its one bucket."""
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS")
    keys = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": KEY}
    for name, value in (keys | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(name, value)
    parts = ("master", "volume", "filer", "s3")
    ports = {f"-{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")}
    flags = [f"{flag}={port}" for flag, port in ports.items()]
    flags += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3"]
    flags += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=16", "-volume.max=20"]
    query = f"endpoint_override=127.0.0.1:{ports['-s3.port']}&scheme=http&region=us-east-1"
    with (
        TemporaryDirectory() as folder,
        subprocess.Popen(["weed", "server", f"-dir={folder}", *flags]) as server,
    ):
        try:
            while socket_is_closed(ports["-s3.port"]):
                assert server.poll() is None
                time.sleep(0.5)
            system, _ = FileSystem.from_uri(f"s3://data?{query}&allow_bucket_creation=true")
            system.create_dir("data")
            yield system, lambda path: f"s3://data/{path}?{query}"
        finally:
            server.kill()


def socket_is_closed(port):
    with socket.socket() as one:
        return one.connect_ex(("127.0.0.1", port)) != 0


def test_label_and_eval_on_an_object_store(cli, probed, object_store):
    probed()
    system, address = object_store
    write_tickets("in.parquet", range(2500))
    copy_files("in.parquet", "data/corpus/in.parquet", destination_filesystem=system)
    label = (*command(address("corpus"), address("out.parquet")), "--ray", "local")
    first, again = run(*label), run(*label)
    assert (json.loads(first.stdout)["asked"], json.loads(again.stdout)["asked"]) == (2450, 0)
    Path("out.parquet").mkdir()
    copy_files("data/out.parquet", "out.parquet", source_filesystem=system)
    assert equals_one_process(cli)
    kept = {one.base_name for one in system.get_file_info(FileSelector("data"))}
    assert kept == {"corpus", "out.parquet", "out.parquet.answers"}
    asking = ("--question", "Is it urgent?", "--limit", "30", "--json", "--out")
    spread = run("eval", address("corpus"), *asking, "run", "--ray", "local")
    assert json.loads(spread.stdout) == cli("eval", "in.parquet", *asking, "alone").json()


def test_two_nodes_a_killed_worker_and_a_key(cli, probed, nodes, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", KEY)
    server, killed = probed("openai", "--api-key-env", "MODEL_KEY", api_key=KEY), []
    nodes.start()
    nodes.start()
    write_tickets("in.parquet", range(4200))
    server.after(1200, lambda: kill_actors(killed, nodes.pids[1]))
    ran = run(*LABEL, "--ray", nodes.address)
    assert json.loads(ran.stdout)["rows"] == 4200, ran.stderr
    assert len(killed) == 1
    assert equals_one_process(cli)
    files = (one for folder in (nodes.folder, Path()) for one in folder.rglob("*") if one.is_file())
    assert [one for one in files if KEY.encode() in one.read_bytes()] == []


@pytest.mark.parametrize("fault", ["version", "key", "path"])
def test_a_node_that_cannot_do_the_job_is_named(probed, nodes, monkeypatch, fault):
    monkeypatch.setenv("MODEL_KEY", KEY)
    server = probed("openai", "--api-key-env", "MODEL_KEY", api_key=KEY)
    Path("data").mkdir()
    write_tickets("data/in.parquet", range(5))
    nodes.start()
    if fault == "version":
        shutil.copytree(Path(jevify.__file__).parent, "other/jevify")
        Path("other/jevify/prompting/wording.py").write_text("")
        nodes.start(PYTHONPATH=str(Path("other").absolute()))
    elif fault == "key":
        nodes.start(MODEL_KEY="")
    else:
        hidden = ("unshare", "-rm", "sh", "-c", 'mount -t tmpfs none data && exec "$@"', "sh")
        if not shutil.which("unshare") or subprocess.run([*hidden, "true"]).returncode:
            pytest.skip("needs a mount namespace")
        nodes.start(*hidden)
    ran = run(*command("data/in.parquet", "out.parquet"), "--ray", nodes.address)
    causes = {"version": "the same jevify", "key": "no key in MODEL_KEY", "path": "cannot see"}
    assert (ran.returncode, causes[fault] in ran.stderr) == (2, True), ran.stderr
    assert not prompts(server)


@pytest.mark.parametrize("listens", [False, True])
def test_a_cluster_that_is_not_there(probed, listens):
    server = probed()
    write_tickets("in.parquet", range(5))
    address = f"127.0.0.1:{server.port if listens else free_port()}"
    ran = run(*LABEL, "--ray", address)
    assert (ran.returncode, f"cluster at {address} cannot be" in ran.stderr) == (3, True)


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGTERM, "the server"])
def test_the_same_command_finishes_a_run_that_was_killed(cli, probed, end):
    server = probed()
    write_tickets("in.parquet", range(1500))
    with subprocess.Popen([*JEVIFY, *LABEL, "--ray", "local"]) as driver:
        while len(server.requests) < 700 and driver.poll() is None:
            time.sleep(0.01)
        server.stop() if end == "the server" else driver.send_signal(end)
    assert driver.returncode == {signal.SIGKILL: -9, signal.SIGTERM: 130}.get(end, 3)
    assert not Path("out.parquet").exists()
    server.start()
    ran = run(*LABEL, "--ray", "local")
    assert json.loads(ran.stdout)["reused"] > 100, ran.stderr
    assert equals_one_process(cli)
