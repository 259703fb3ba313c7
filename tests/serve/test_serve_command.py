import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from jevify.cli import main
from jevify.core.keys import short_digest
from jevify.recipe.storage import RecipeFile
from jevify.recipe.tunings import Tuning
from tests.live.models import TEXT, weights
from tests.serve.served import JEVIFY, KEY, error_type, serving, wait_until


@pytest.fixture
def failure(capsys, served_recipe):
    usual = {"-r": served_recipe, "--port": 0}

    def run(*flags):
        unset = [str(word) for pair in usual.items() if pair[0] not in flags for word in pair]
        with pytest.raises(SystemExit) as stopped:
            main(["serve", *unset, *flags])
        printed = capsys.readouterr()
        assert not printed.out
        return stopped.value.code, printed.err

    return run


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-r", "vllm"], "has not been probed"),
        (["--api-key-env", "SERVE_KEY_THAT_IS_UNSET"], "holds no key"),
        (["--api-key-env", ""], "holds no key"),
        (["--api-key-env", KEY], "not the key"),
        (["--host", "0.0.0.0"], "--allow-no-key"),
        (["--pack"], "--pack needs"),
    ],
)
def test_a_wrong_start(failure, flags, words):
    code, message = failure(*flags)
    assert code == 2
    assert words in message
    assert KEY not in message


def test_a_port_in_use(failure, upstream):
    code, message = failure("--port", str(upstream.port))
    assert code == 2
    assert "already in use" in message


def test_no_start_on_an_upstream_that_is_changed_or_down(failure, upstream):
    upstream.faults = ["null-logprobs"]
    assert failure()[0] == 4
    upstream.stop()
    assert failure()[0] == 3


def stop_during_a_request(server, upstream, seconds):
    upstream.delay, upstream.most_in_flight = seconds, 0
    with ThreadPoolExecutor() as pool:
        response = pool.submit(server.ask)
        wait_until(lambda: upstream.most_in_flight)
        server.process.terminate()
        assert server.process.wait(10) == 0
    assert "Traceback" not in server.log
    return response.result()


@pytest.mark.live
def test_tuning_applies_and_sigterm_lets_a_request_finish(
    served_recipe, upstream, open_server, tmp_path
):
    file = RecipeFile.read(served_recipe)
    recipe = file.parse()
    tuning = Tuning(
        identity=short_digest(recipe.identity()),
        canaries=recipe.probe.canaries,
        temperature={"noul": 2.0},
    )
    (tmp_path / "tuned.yaml").write_text(file.with_block("tuning", tuning).text)
    raw = open_server.ask().json()["answers"]["wet"]["noul"]
    with serving(tmp_path / "tuned.yaml", tmp_path) as server:
        answer = stop_during_a_request(server, upstream, 0.4).json()["answers"]["wet"]
    assert answer["x_raw_probabilities"]["yes"] == pytest.approx(raw)
    assert answer["noul"] == pytest.approx(raw**0.5 / (raw**0.5 + (1 - raw) ** 0.5))


@pytest.mark.live
def test_a_request_that_outlasts_the_grace_is_told_so(served_recipe, upstream, tmp_path):
    with serving(served_recipe, tmp_path, "--grace", "0") as server:
        assert error_type(stop_during_a_request(server, upstream, 2)) == (503, "shutting_down")


@pytest.mark.live
@pytest.mark.nightly
def test_the_embedded_engine_leaves_the_loop_free(tmp_path, monkeypatch):
    model = weights(TEXT)
    # On a busy machine, torch's threads spend their time waiting for each other.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    recipe = tmp_path / "local.yaml"
    subprocess.run([*JEVIFY, "probe", f"local:{model}", "-r", recipe], check=True)
    with serving(recipe, tmp_path) as server, ThreadPoolExecutor() as pool:
        response = pool.submit(server.ask, state="It rains. " * 200)
        waits = []
        while not response.done():
            waits.append(server.http.get("/v1/models").elapsed)
            time.sleep(0.02)
    assert response.result().json()["answers"]["wet"]["x_rung"] == "local_logits"
    assert max(waits) < response.result().elapsed / 2
