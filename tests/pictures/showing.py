"""Solid pictures, and prompts written out with each picture's colour in its place."""

import base64
import io
import json
from pathlib import Path

from PIL import Image

from jevify.fake.pictures import COLOURS, read_picture


def png(colour, size=8):
    encoded = io.BytesIO()
    Image.new("RGB", (size, size), COLOURS[colour]).save(encoded, "PNG")
    return encoded.getvalue()


def save(*colours):
    """The files are numbered, so that a name says nothing."""
    Path("pics").mkdir(exist_ok=True)
    start = len(list(Path("pics").iterdir()))
    paths = [f"pics/secret{start + at}.png" for at in range(len(colours))]
    for path, colour in zip(paths, colours, strict=True):
        Path(path).write_bytes(png(colour, 8 + len(list(Path("pics").iterdir()))))
    return paths


def suite(*rows, name="suite.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def written(content):
    def one(part):
        if "text" in part:
            return part["text"]
        return f"[{read_picture(base64.b64decode(part['image_url']['url'].split(',')[1])).colour}]"

    return content if isinstance(content, str) else "".join(map(one, content))


def prompts(server, holding):
    """The users' messages that hold these words, each once."""
    messages = (one for request in server.requests for one in request.body.get("messages", ()))
    texts = (written(one["content"]) for one in messages if one["role"] == "user")
    return list(dict.fromkeys(text for text in texts if holding in text))
