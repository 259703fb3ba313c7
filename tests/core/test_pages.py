"""A picture with several frames is shown whole, or refused."""

import base64
import io
import re
from hashlib import sha256
from pathlib import Path

import pytest
from PIL import Image

import jevify
from jevify.core import keys
from tests.labelling.tables import read_rows

RED, BLUE = (255, 0, 0), (0, 0, 255)


def save_frames(name, *colours, **how):
    first, *rest = (Image.new("RGB", (16, 16), colour) for colour in colours)
    first.save(name, save_all=True, append_images=rest, **how)
    return name


def colours_sent(server):
    """Of each request about the door, without repeats."""
    bodies = (text for one in server.requests if "the door" in (text := str(one.body)))
    return {
        tuple(
            Image.open(io.BytesIO(base64.b64decode(data))).getpixel((0, 0))
            for data in re.findall(r"base64,([\w+/=]+)", body)
        )
        for body in bodies
    }


def test_every_page_of_a_tiff_is_shown(cli, probed):
    server = probed()
    cli("ask", "Is the door red?", "-i", save_frames("s.tif", RED, BLUE)).failed(0)
    assert colours_sent(server) == {(RED, BLUE)}
    assert cli("ask", "Is it?", "-i", save_frames("s.tif", *[RED] * 17)).failed(2, "limit of 16")


def test_a_tiff_as_a_table_has_a_row_a_page(cli, probed):
    server = probed()
    save_frames("s.tif", RED, BLUE)
    cli("label", "s.tif", "--question", "Is the door red?", "--out", "out.csv").failed(0)
    assert (colours_sent(server), len(read_rows())) == ({(RED,), (BLUE,)}, 2)


@pytest.mark.parametrize("name", ["s.gif", "s.png", "s.webp"])
def test_an_animation_is_refused(name, cli, probed):
    probed()
    assert cli("ask", "Is it?", "-i", save_frames(name, RED, BLUE)).failed(2, name, "animation")
    with jevify.Client() as client, Image.open(name) as opened:
        for image, cause in ((Path(name).read_bytes(), "animation"), (opened, "several frames")):
            with pytest.raises(jevify.InputError, match=cause):
                client.ask(jevify.Question.noul("Is it?"), images=[image])
        client.ask(jevify.Question.noul("Is it?"), images=[opened.copy()])


def test_a_photo_with_a_preview_is_one_picture(cli, probed):
    server = probed()
    cli("ask", "Is the door red?", "-i", save_frames("s.jpg", RED, BLUE, format="MPO")).failed(0)
    assert list(map(len, colours_sent(server))) == [1]


def test_an_answer_that_was_stored_about_the_first_page_has_another_key():
    for name, colours in (("one.tif", [RED]), ("two.tif", [RED, BLUE]), ("two.gif", [RED, BLUE])):
        data = Path(save_frames(name, *colours)).read_bytes()
        assert keys.of_picture(Path(name)) == keys.of_picture(data)
        assert (keys.of_picture(data) == sha256(data).hexdigest()) == (len(colours) == 1)
