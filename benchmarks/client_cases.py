"""What jevify itself costs, against the fake server."""

import compileall
import json
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from harness import JEVIFY, Cost, free_port, race, run, serving
from PIL import Image

import jevify

BARE_LOOP = """
import asyncio, json, sys, aiohttp
async def main(url, suite):
    lines = iter(open(suite))
    async def worker(session):
        for item in map(json.loads, lines):
            text = f"{item['question']}\\nOptions: {', '.join(item['options'])}"
            messages = [{"role": "user", "content": text + "\\nAnswer with one option."}]
            body = {"model": "toy", "messages": messages, "max_tokens": 1, "temperature": 0,
                    "logprobs": True, "top_logprobs": 20}
            async with session.post(url, json=body) as reply:
                assert (await reply.json())["choices"][0]["logprobs"]["content"]
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(worker(session) for _ in range(256)))
asyncio.run(main(*sys.argv[1:]))
"""
WITHOUT_AIOHTTP = "import sys; sys.modules['aiohttp'] = None; import jevify.cli; jevify.cli.main()"


def help_text(options: Namespace) -> None:
    Path("bare.py").write_text(
        "import typer\n"
        "app = typer.Typer(rich_markup_mode=None)\n"
        "app.command()(lambda name='': None)\n"
        "app()\n"
    )
    contenders = {
        "a bare Typer program": lambda: run(sys.executable, "bare.py", "--help"),
        "jevify": lambda: run(*JEVIFY, "--help"),
    }
    race("--help", contenders, 7 * options.rounds)


def startup(options: Namespace) -> None:
    # As pip does. A checkout may have no bytecode, where the libraries have theirs.
    compileall.compile_dir(Path(jevify.__file__).parent, quiet=1)
    with _fake():
        imports = partial(run, sys.executable, "-c", "import typer, httpx, pydantic, yaml")
        ask = partial(run, *JEVIFY, "ask", "Which?", "-o", "red", "-o", "blue")
        race("One ask, whole process", {"imports": imports, "jevify": ask}, 7 * options.rounds)


def client_cpu(options: Namespace) -> None:
    few, many = _suite(300), _suite(5300)

    def an_item(*command: object) -> Cost:
        """The difference between two sizes, so that starting up does not count."""
        small, large = (_fresh(*command, suite)["cpu"] for suite in (few, many))
        return {"ms": (large - small) / 5}

    with _fake() as url:
        flags = ("eval", "--out", "run", "--concurrency")
        bare = (sys.executable, "-c", BARE_LOOP, f"{url}/v1/chat/completions")
        base_install = (sys.executable, "-c", WITHOUT_AIOHTTP)
        contenders = {
            "bare aiohttp, 256": partial(an_item, *bare),
            "jevify, 8": partial(an_item, *JEVIFY, *flags, 8),
            "jevify, 256": partial(an_item, *base_install, *flags, 256),
            "jevify[fast], 256": partial(an_item, *JEVIFY, *flags, 256),
        }
        race("Client CPU an item in eval", dict(contenders), options.rounds)


def scale(options: Namespace) -> None:
    with _fake():
        evaluate = (*JEVIFY, "eval", "--out", "run", "--concurrency", 32)
        sizes = {f"{n:,} items": partial(_fresh, *evaluate, _suite(n)) for n in (10_000, 100_000)}
        race("eval with its report", dict(sizes), options.rounds)


def pictures(options: Namespace) -> None:
    with _fake():
        evaluate = (*JEVIFY, "eval", "--out", "run")
        sizes = {f"{n:,} items": partial(_fresh, *evaluate, _photos(n)) for n in (200, 2000)}
        race("eval with a photo of 1 megapixel an item", dict(sizes), options.rounds)


def _photos(count: int) -> Path:
    """Each differs, and at about 280 KB is as large as a photograph."""
    grain = Image.merge("RGB", [Image.effect_noise((1000, 1000), 12) for _ in "RGB"])
    path = Path(f"photos-{count}.jsonl")
    with path.open("w") as file:
        for number in range(count):
            if not (image := Path(f"{number}.jpg")).exists():
                grain.paste((number % 256, number // 256 * 30, 0), (0, 0, 200, 200))
                grain.save(image, quality=85)
            item = {"question": "What colour?", "options": ["red", "gray"], "gold": number % 2}
            print(json.dumps(item | {"images": [str(image)]}), file=file)
    return path


@contextmanager
def _fake() -> Iterator[str]:
    port = free_port()
    with serving(port, *JEVIFY, "fake", "--port", port) as url:
        run(*JEVIFY, "probe", url, "--force")
        yield url


def _suite(count: int) -> Path:
    path = Path(f"{count}.jsonl")
    with path.open("w") as file:
        for number in range(count):
            item = {"question": f"Which suits {number}?", "options": ["red", "blue", "green"]}
            print(json.dumps(item | {"gold": number % 3}), file=file)
    return path


def _fresh(*command: object) -> Cost:
    shutil.rmtree("run", ignore_errors=True)
    return run(*command)
