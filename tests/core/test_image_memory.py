import gc
import io
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from random import Random

import PIL.Image
import PIL.PngImagePlugin
import pytest

from jevify.core import images
from jevify.core.errors import InputError
from jevify.core.images import load_image


def saved(picture, format="PNG"):
    picture.save(file := io.BytesIO(), format)
    return file.getvalue()


SQUARE = saved(PIL.Image.new("RGB", (10, 10), "blue"))


@pytest.fixture
def room_for_two(monkeypatch):
    monkeypatch.setattr(images, "_budget", budget := images._PixelBudget(250))
    return budget


@pytest.mark.parametrize("job", ["load_image", "pixels"])
def test_threads_decode_no_more_pixels_than_the_budget(job, room_for_two, monkeypatch):
    image, threads = load_image(SQUARE), 8
    arrived, decoding, crowds = set(), set(), []
    changed = threading.Condition()
    spending, load = room_for_two.spending, PIL.PngImagePlugin.PngImageFile.load_prepare

    def arrive(size):
        with changed:
            arrived.add(threading.get_ident())
            changed.notify_all()
        return spending(size)

    def decode_once_all_have_arrived(picture):
        with changed:
            decoding.add(threading.get_ident())
            crowds.append(len(decoding))
            changed.notify_all()
            assert changed.wait_for(lambda: len(arrived) == threads and len(crowds) > 1, 60)
            decoding.remove(threading.get_ident())
        load(picture)

    monkeypatch.setattr(room_for_two, "spending", arrive)
    monkeypatch.setattr(
        PIL.PngImagePlugin.PngImageFile, "load_prepare", decode_once_all_have_arrived
    )
    decode = image.pixels if job == "pixels" else lambda: load_image(SQUARE)
    with ThreadPoolExecutor(threads) as pool:
        jobs = [pool.submit(decode) for _ in range(threads)]
    assert [each.result().size for each in jobs] == [(10, 10)] * threads
    assert max(crowds) == 2


def test_a_damaged_image_gives_its_pixels_back(room_for_two, monkeypatch):
    opened, open_image = [], PIL.Image.open

    def open_and_watch(*arguments, **keywords):
        opened.append(weakref.ref(picture := open_image(*arguments, **keywords)))
        return picture

    monkeypatch.setattr(PIL.Image, "open", open_and_watch)
    with pytest.raises(InputError) as kept:
        load_image(SQUARE[:50])
    gc.collect()
    assert (room_for_two._free, any(picture() for picture in opened)) == (250, False)
    assert "damaged" in str(kept.value)


def test_an_image_that_grows_past_the_limit_is_refused_unless_it_is_shrunk(monkeypatch):
    photo = saved(PIL.Image.frombytes("RGB", (64, 64), Random(0).randbytes(64 * 64 * 3)), "WEBP")
    monkeypatch.setattr(images, "MAX_IMAGE_BYTES", len(photo))
    with pytest.raises(InputError, match="max_image_edge"):
        load_image(photo)
    assert load_image(photo, 16).size == (16, 16)


def test_a_very_long_side_is_refused():
    with pytest.raises(InputError, match="65,535 on a side"):
        load_image(saved(PIL.Image.new("1", (1, 70_000))))


def test_pixels_can_be_had_small():
    small = load_image(SQUARE).pixels(4)
    assert (small.mode, small.size, small.getpixel((0, 0))) == ("RGB", (4, 4), (0, 0, 255))


def test_strips_leave_no_seam():
    picture = PIL.Image.frombytes("RGBA", (3, 150), Random(0).randbytes(3 * 150 * 4))
    whole = PIL.Image.new("RGB", picture.size, "white")
    whole.paste(picture, mask=picture)
    assert load_image(picture).pixels().tobytes() == whole.tobytes()
