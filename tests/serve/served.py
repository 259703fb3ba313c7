"""The real command on a loopback port, and the requests that the tests send it."""

import base64
import io
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import PIL.Image

JEVIFY = [sys.executable, "-m", "jevify"]
KEY = "sesame-4f9a1c77e2"
STATE = "Water is dripping from the boiler."
WET = {"type": "noul", "instructions": "Is water escaping?"}
COLOUR = "What is the dominant colour?"
CHECKS = ("Which colour suits", "Which pet suits", "Will it rain here", "What color is this")


@dataclass
class Served:
    process: subprocess.Popen
    url: str
    http: httpx.Client
    log_file: Path

    def ask(self, headers=None, **fields):
        return self.http.post("/v1/systemone", json=body(**fields), headers=headers)

    def send(self, content, headers=None):
        return self.http.post("/v1/systemone", content=content, headers=headers)

    def decide(self, questions, given=STATE):
        request = {"model": "any", "input": given, "questions": questions}
        return self.http.post("/v1/decisions", json=request)

    @property
    def log(self):
        return self.log_file.read_text()


@contextmanager
def serving(recipe, folder, *flags):
    log_file = folder / "serve.log"
    command = [*JEVIFY, "serve", "-r", str(recipe), "--port", "0", *flags]
    environment = os.environ | {"SERVE_KEY": KEY}
    with (
        log_file.open("w") as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment
        ) as process,
    ):
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:"), log_file.read_text()
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
                yield Served(process, url, http, log_file)
        finally:
            process.kill()


def body(**fields):
    return {"model": "jev-latest", "state": STATE, "questions": {"wet": WET}} | fields


def colour_question(instructions=COLOUR):
    criteria = {"red": None, "blue": None, "green": None}
    return {"type": "choice", "instructions": instructions, "criteria": criteria}


def png(colour):
    file = io.BytesIO()
    PIL.Image.new("RGB", (32, 32), colour).save(file, "PNG")
    return file.getvalue()


def encoded(colour):
    return base64.b64encode(png(colour)).decode()


def data_url(colour):
    return f"data:image/png;base64,{encoded(colour)}"


def asset(colour):
    return {"type": "image", "format": "png", "data_base64": encoded(colour)}


def error_type(response):
    return response.status_code, response.json()["detail"]["error_type"]


def prompts(fake):
    """The text and the images of each prompt that reached the fake, apart from the checks."""
    found = []
    for request in fake.requests:
        for message in (request.body or {}).get("messages", ())[:1]:
            content = message["content"]
            if isinstance(content, str):
                found.append((content, []))
            else:
                images = [part["image_url"]["url"] for part in content[:-1]]
                found.append((content[-1]["text"], images))
    return [(text, images) for text, images in found if not text.startswith(CHECKS)]


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
