import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest

from tests.live.models import TEXT, weights


def free_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        return held.getsockname()[1]


def stop(process):
    """llama-server can hang on SIGTERM."""
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(10)
    process.kill()


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def launch(port):
    """Starts a real server on `port`, and waits until `route` answers."""
    with ExitStack() as stack:

        def run(program, *arguments, route, port=port, **environment):
            assert shutil.which(program), f"{program} is not on the PATH; see CONTRIBUTING.md"
            log = stack.enter_context(Path(f"{program}.log").open("w"))
            command = [program, *map(str, arguments)]
            process = stack.enter_context(
                subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | environment)
            )
            stack.callback(stop, process)
            run.process = process
            deadline = time.monotonic() + 120
            while process.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.HTTPError):
                    if httpx.get(f"http://127.0.0.1:{port}{route}", trust_env=False).is_success:
                        return f"127.0.0.1:{port}"
                time.sleep(0.2)
            pytest.fail(Path(log.name).read_text()[-2000:])

        yield run


@pytest.fixture
def llama_server(launch, port):
    threads = os.environ.get("OMP_NUM_THREADS", 2)
    exact = ("-fa", "off", "-ctk", "f32", "-ctv", "f32")
    where = (
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "--offline",
        "--no-ui",
        "-t",
        threads,
        "-c",
        4096,
    )
    return lambda *model: launch("llama-server", *where, *exact, *model, route="/health")


@pytest.fixture(scope="session")
def plain_pass():
    """The logprob of a continuation, from transformers alone. A context is text or messages."""
    folder = weights(TEXT)
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32")

    def logprob(context, continuation, prefill=""):
        if not isinstance(context, str):
            context = tokenizer.apply_chat_template(
                context, tokenize=False, add_generation_prompt=True
            )
        start = len(tokenizer.encode(context + prefill))
        ids = tokenizer.encode(context + prefill + continuation)
        with torch.no_grad():
            rows = model(torch.tensor([ids])).logits[0].log_softmax(-1)
        return sum(rows[at - 1, ids[at]].item() for at in range(start, len(ids)))

    return logprob
