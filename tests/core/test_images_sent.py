"""What reaches the server of a picture: all of its pixels, and nothing else."""

import base64
import io
import multiprocessing
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import PIL.Image
import pytest
from PIL.PngImagePlugin import PngInfo

from jevify import Client, InputError, Question
from jevify.core import images

COLOUR = Question.choice("What is the dominant colour?", ["red", "blue", "green"])
PRIVATE = b"PRIVATE"


def noise(size=(64, 48)):
    return PIL.Image.frombytes("RGB", size, random.Random(0).randbytes(size[0] * size[1] * 3))


def saved(picture, kind, **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def last_sent(server):
    asked = next(one for one in reversed(server.requests) if COLOUR.text in str(one.body))
    url = asked.body["messages"][0]["content"][0]["image_url"]["url"]
    return base64.b64decode(url.partition(",")[2])


def test_only_the_pixels_are_sent(cli, probed):
    server = probed()
    exif, texts = PIL.Image.Exif(), PngInfo()
    exif[0x013B] = PRIVATE.decode()
    exif.get_ifd(0x8825)[0x12] = PRIVATE.decode()
    texts.add_text("Author", PRIVATE.decode())
    texts.add_itxt("XML:com.adobe.xmp", PRIVATE.decode())
    noted = {"exif": exif, "xmp": PRIVATE, "comment": PRIVATE, "icc_profile": PRIVATE}
    for kind, options in (
        ("JPEG", {}),
        ("JPEG", {"progressive": True}),
        ("JPEG", {"keep_rgb": True, "restart_marker_rows": 1}),
        ("PNG", {"pnginfo": texts}),
        ("WEBP", {"lossless": True}),
    ):
        data = saved(noise(), kind, **noted, **options)
        Path("photo").write_bytes(data + (PRIVATE + data) * (kind != "WEBP"))
        cli("ask", COLOUR.text, "-o", "red", "-o", "blue", "--image", "photo").failed(0)
        sent = last_sent(server)
        assert PRIVATE in data and PRIVATE not in sent
        before, after = (PIL.Image.open(io.BytesIO(one)) for one in (data, sent))
        assert before.tobytes() == after.tobytes()
        with Client() as client:
            client.ask(COLOUR, images=[before])
        assert PRIVATE not in last_sent(server)


class Trickle(io.BytesIO):
    """A slow disk: other threads run between two reads."""

    def read(self, size=-1):
        threading.Event().wait(0.001)
        return super().read(size)


def test_one_unread_pillow_image_in_many_asks(probed):
    probed()
    blue = PIL.Image.open(Trickle(saved(PIL.Image.new("RGB", (400, 400), "blue"), "BMP")))
    with Client() as client, ThreadPoolExecutor(20) as pool:
        answers = pool.map(lambda _: client.ask(COLOUR, images=[blue]), range(20))
        assert [one.answers["answer"].choice for one in answers] == ["blue"] * 20


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_a_damaged_pillow_image_is_refused_each_time(probed, kind):
    probed()
    data = saved(noise(), kind)
    middle = len(data) // 2
    damage = b"\xff\xc0" * 8 if kind == "JPEG" else b""
    start = data.find(b"IDAT") + 4 if kind == "PNG" else middle
    damaged = PIL.Image.open(io.BytesIO(data[:start] + (damage or b"\0\0") + data[start + 2 :]))
    with Client() as client:
        for _ in range(2):
            with pytest.raises(InputError, match="damaged"):
                client.ask(COLOUR, images=[damaged])
        with pytest.raises(InputError, match="cannot be read"):
            list(client.ask_many(COLOUR, images=[[damaged]]))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_while_the_parent_decodes(probed, solid):
    probed()
    blue = solid("blue")

    def ask():
        assert client.ask(COLOUR, images=[blue]).answers["answer"].choice == "blue"

    with Client() as client:
        child = multiprocessing.get_context("fork").Process(target=ask)
        with images._budget.spending((8000, 8000)):
            child.start()
        child.join(20)
        child.kill()
    assert child.exitcode == 0
