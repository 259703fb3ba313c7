import datetime
import gzip
import io
import json
import os
import sys
import tracemalloc
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from PIL import Image

from jevify.core.errors import InputError
from jevify.core.images import load_image
from jevify.suites import formats, load_suite
from jevify.suites.formats import open_source
from jevify.tables.locations import Location

CSV = "question,A,B\n" + "Q,x,y\n" * 3
HEIC = Path(__file__).with_name("turned.heic")  # red beside blue, to be turned clockwise


def pdf(*colours):
    first, *rest = (Image.new("RGB", (60, 80), colour) for colour in colours)
    first.save(data := io.BytesIO(), "PDF", save_all=True, append_images=rest)
    return data.getvalue()


def colour(image, x=0.5, y=0.5):
    pixels = load_image(image).pixels()
    return tuple(
        round(part / 255) for part in pixels.getpixel((pixels.width * x, pixels.height * y))
    )


def test_a_csv_gives_its_cells_as_stored_and_says_how_it_was_saved(save):
    text = "\ufeffExport\r\n;text;n;n\r\n1;Grüß ;007\r\n"
    source = open_source(save(text.encode("utf-16-le")))
    (row,) = source.rows()
    assert row.values == {"(column 1)": "1", "text": "Grüß ", "n": "007", "n (2)": ""}
    assert (row.number, row.shown["text"]) == (3, "Grüß")
    saved = source.saved
    assert (saved.encoding, saved.mark, saved.newline) == ("utf_16_le", b"\xff\xfe", "\r\n")
    assert (saved.separator, saved.header, saved.header_row) == (";", ("", "text", "n", "n"), 2)


def test_parquet_keeps_its_types_and_its_schema(tmp_path):
    values = {"day": datetime.date(2026, 5, 3), "n": 7, "tags": ["a"]}
    table = pyarrow.Table.from_pylist([values])
    pyarrow.parquet.write_table(table, tmp_path / "s.parquet")
    source = open_source(tmp_path / "s.parquet")
    (row,) = source.rows()
    assert (row.values, row.shown["day"]) == (values, "2026-05-03")
    assert source.saved.schema.names == table.schema.names


@pytest.mark.parametrize("name", ["s.csv", "s.jsonl", "s.jsonl.gz"])
@pytest.mark.slow
def test_text_is_streamed(name, save):
    text = "word " * 1000
    line = f"{text},a\n" if name == "s.csv" else json.dumps({"text": text}) + "\n"
    data = ("text,label\n" * (name == "s.csv") + line * 4000).encode()
    path = save(gzip.compress(data, 1) if name.endswith("gz") else data, name)
    open_source(save(CSV, "first.csv"))  # Imports do not count.
    tracemalloc.start()
    rows = sum(1 for _ in open_source(path).rows())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (rows, peak < len(data) / 3) == (4000, True)


def test_the_encoding_is_that_of_the_whole_file(load):
    suite = load(("text\n" + ("a" * 999 + "\n") * 1100 + "Café\n").encode("cp1252"), question="Q")
    assert (suite.items[-1].state, "Windows-1252" in suite.warnings[0]) == ("Café", True)


def test_a_pipe_is_read():
    reader, writer = os.pipe()
    with os.fdopen(writer, "w") as pipe:
        pipe.write(CSV)
    with os.fdopen(reader):
        assert len(load_suite(f"/dev/fd/{reader}").items) == 3


def test_gzip_is_held_to_the_limit_unpacked_and_damage_is_named(refusal, monkeypatch):
    data = gzip.compress(CSV.encode() * 100)
    assert "damaged gzip" in refusal(data[:-12], "s.csv.gz")
    monkeypatch.setattr(formats, "MAX_FILE_BYTES", 2 * len(data))
    assert "unpacks to more than the limit" in refusal(data, "s.csv.gz")


@pytest.mark.parametrize(
    ("name", "content"),
    [("s.csv", CSV), ("s.jsonl", "{}\n" * 3), ("s.json", '{"n": 3, "data": [{}, {}, {}]}')],
)
def test_too_many_rows_are_refused_before_any_is_read(name, content, refusal, monkeypatch):
    monkeypatch.setattr(formats, "MAX_ITEMS", 2)
    monkeypatch.delattr("jevify.tables.source.TableSource.records")
    assert "over the limit" in refusal(content, name)


def test_only_workbooks_and_documents_have_sheets(refusal):
    assert "has no sheets" in refusal(CSV, sheet="Test")
    assert "no lists to choose from" in refusal('[{"question": "Q"}]', "s.json", sheet="Test")


def test_a_folder_of_texts_is_a_state_each(save, tmp_path):
    save("Grüß\r\nDank\n".encode("utf-16"), "kind/a.txt")
    save("Go away", "rude/b.md")
    save("", "rude/c.txt")
    suite = load_suite(tmp_path, question="Which?")
    assert [(i.id, i.state, i.gold) for i in suite.items] == [
        ("kind/a.txt", "Grüß\nDank", 0),
        ("rude/b.md", "Go away", 1),
    ]
    assert "no state are not asked: 1 of the 3" in suite.omissions[0]


def test_a_pdf_is_an_item_a_page(load, refusal):
    items = load(pdf("red", "blue"), "s.pdf", question="Red?").items
    assert [colour(item.images[0]) for item in items] == [(1, 0, 0), (0, 0, 1)]
    assert "damaged" in refusal(b"%PDF-1.4 cut", "s.pdf", question="Red?")


def test_a_pdf_that_is_given_as_an_image_shows_every_page(cli, probed, save, tmp_path):
    server = probed()
    path = save(pdf("red", "blue"), "scans/a.pdf")
    cli("ask", "Signed?", "-i", path).failed(0)
    cli("eval", path.parent, "--question", "Signed?", "--out", "run").failed(0)
    asked = [str(request) for request in server.requests if "Signed?" in str(request)]
    assert [text.count("data:image/png") for text in asked] == [2, 2]
    long = save(pdf(*["red"] * 17), "long.pdf")
    assert cli("ask", "Signed?", "-i", long).failed(2, "17 pages, over the limit of 16")


def test_a_heic_photo_is_sent_upright_as_jpeg(save, tmp_path):
    save(HEIC.read_bytes(), "IMG_1.HEIC")
    (path,) = load_suite(tmp_path, question="Red?").items[0].images
    assert (load_image(path).media_type, load_image(path).size) == ("image/jpeg", (32, 64))
    assert (colour(path, y=0.2), colour(path, y=0.8)) == ((1, 0, 0), (0, 0, 1))


def test_pdf_and_heic_name_their_extra(refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    assert "'images' extra" in refusal(pdf("red"), "s.pdf", question="Q")
    with pytest.raises(InputError, match="'images' extra"):
        load_image(HEIC)


@pytest.mark.parametrize(("mode", "grey"), [("F", 0.6), ("F", 153), ("I", 153), ("I", 39_321)])
def test_deep_grey_is_scaled(mode, grey):
    Image.new(mode, (4, 4), grey).save("s.tiff")
    assert load_image("s.tiff").pixels().getpixel((0, 0))[0] == pytest.approx(153, abs=1)


def test_floats_of_an_unknown_range_are_refused():
    Image.new("F", (4, 4), -40).save("s.tiff")
    with pytest.raises(InputError, match=r"s\.tiff holds values from -40"):
        load_image("s.tiff")


def test_a_repeated_name_does_not_take_that_of_another_column(save):
    (row,) = open_source(save("text,x,x,x (2)\nHello,1,2,3\n")).rows()
    assert row.values == {"text": "Hello", "x": "1", "x (3)": "2", "x (2)": "3"}


def test_a_date_inside_a_parquet_object_is_text(tmp_path):
    table = pyarrow.table({"text": [{"paid": datetime.date(2020, 1, 2)}]})
    pyarrow.parquet.write_table(table, path := tmp_path / "s.parquet")
    assert load_suite(path, question="Is it late?").items[0].state == '{"paid": "2020-01-02"}'


@pytest.mark.parametrize("key", ["secret", "secret/with/slashes", "secret["])
def test_a_key_in_an_address_is_refused_and_not_shown(key):
    with pytest.raises(InputError, match="holds a key") as caught:
        Location.of(f"unknown://user:{key}@bucket/rows.csv")
    assert "secret" not in str(caught.value)
