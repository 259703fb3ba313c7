import base64
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jevify.core.errors import InputError
from jevify.core.files import decode_text
from jevify.recipe.storage import RecipeFile

MARKED = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
ODD_TEXTS = [
    "",
    "é",
    "✓ done ✗ not",
    "a,b\n1,2\n Müller™ © 2020",
    "👨‍👩‍👧 aб中ع",
    "for(;;){x[i++]^=~y&&!z;} // ≥",
    '<meta charset="windows-1252"> Grüß',
    base64.b64encode(bytes(range(256)) * 20).decode() + "→",
]


@pytest.mark.parametrize("text", ODD_TEXTS, ids=range(len(ODD_TEXTS)))
def test_unicode_is_read_however_odd_it_looks(text):
    assert decode_text(text.encode(), "s") == text
    for encoding in MARKED:
        assert decode_text(f"\ufeff{text}".encode(encoding), "s") == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
@pytest.mark.slow
def test_any_utf8_is_read_as_utf8(text):
    assert decode_text(text.encode(), "s") == text


@pytest.mark.parametrize(
    "text", ["Où est l'été ?", "Café", "Er sagte „Gruß“.", "«\xa0été\xa0»", "café\xa0?\n"]
)
def test_windows_text_is_read(text):
    assert decode_text(text.encode("cp1252"), "s") == text


def is_refused_or_warned_of(data):
    said = []
    try:
        decode_text(data, "s", said.append)
    except InputError as error:
        said.append(str(error))
    return "as UTF-8" in "".join(said)


@pytest.mark.parametrize("text", ["Die Tür klemmt. Grüß", "It drips. " * 500 + "€", "ok 👍 是"])
def test_utf8_that_is_cut_in_a_character_never_passes_without_a_word(text):
    data = text.encode()
    cuts = [data[:at] for at, byte in enumerate(data) if 0x80 <= byte < 0xC0]
    assert set(map(is_refused_or_warned_of, cuts)) == {True}
    assert not is_refused_or_warned_of(data)


@pytest.mark.parametrize(
    "data",
    [
        "über die Tür".encode()[1:],
        "Tür\nGrüß".encode()[:-1] + b"\n",
        b"\xef\xbb\xbfCaf\xe9 au lait",
        "\ufeff这是测试".encode("utf-16-le")[:-1],
        "no mark".encode("utf-16-le"),
        "今日は雨です。傘を持っていきますか".encode("shift_jis"),
        "Дверь заклинило, помогите".encode("cp1251"),
    ],
)
def test_nor_does_other_damaged_or_foreign_text(data):
    assert is_refused_or_warned_of(data)


def test_a_state_that_is_cut_is_refused_and_a_guess_is_named(cli, probed, tmp_path):
    probed()
    (tmp_path / "cut.txt").write_bytes("Die Tür klemmt. Grüß".encode()[:-1])
    assert cli("ask", "Is it?", "--state-file", "cut.txt").failed(2, "cut short")
    (tmp_path / "cut.txt").write_bytes("The door is stuck in the café.".encode("cp1252"))
    assert cli("ask", "Is it?", "--state-file", "cut.txt").failed(0, "read as Windows-1252")


@pytest.mark.parametrize(
    ("mark", "encoding"), [("", "utf-8"), ("", "cp1252"), *(("\ufeff", name) for name in MARKED)]
)
def test_a_recipe_is_written_back_byte_for_byte(mark, encoding, tmp_path):
    data = f"{mark}# Müller™\r\nendpoint:\r\n  url: http://127.0.0.1:1\r\n".encode(encoding)
    (path := tmp_path / "r.yaml").write_bytes(data)
    RecipeFile.read(path).save(pytest.fail)
    assert path.read_bytes() == data


QUESTION = ("--question", "Is it?")


def test_a_guess_shows_a_word_and_the_flag_settles_it(cli, probed):
    server = probed()
    Path("in.csv").write_bytes("id,text\n1,Dům hoří\n".encode("cp1250"))
    Path("solved.csv").write_bytes("text,label\nŘeka teče,no\n".encode("cp1250"))
    Path("more.csv").write_text("text,label\nKůň běží,yes\n", "utf-8")
    assert cli("suite", "in.csv", *QUESTION).failed(0, "'Dùm'", "--encoding")
    flags = (*QUESTION, "--encoding", "windows-1250")
    examples = ("--examples", "solved.csv", "--examples", "more.csv", "--shots", 2)
    assert "not UTF-8" not in cli("label", "in.csv", *flags, *examples, "--out", "out.csv").err
    sent = json.dumps([one.body for one in server.requests], ensure_ascii=False)
    assert all(text in sent for text in ("Dům hoří", "Řeka teče", "Kůň běží"))
    assert "1,Dům hoří," in Path("out.csv").read_text("utf-8-sig")
    assert cli("suite", "in.csv", *QUESTION, "--encoding", "rot13").failed(2, "known encoding")
    assert cli("suite", "in.csv", *QUESTION, "--encoding", "utf-8").failed(2, "line 2")


def test_a_table_is_labelled_in_place_in_its_named_encoding(cli, probed):
    probed()
    Path("in.csv").write_text("text\n火事です\n", "utf-8")
    cli("label", "in.csv", *QUESTION, "--out", "out.csv").failed(0)
    Path("out.csv").write_text(Path("out.csv").read_text("utf-8") + "雨です\n", "shift_jis")
    ran = cli("label", "out.csv", *QUESTION, "--in-place", "--encoding", "sjis", "--json")
    assert (ran.code, ran.json()["asked"], ran.json()["reused"]) == (0, 1, 1)
    assert "\n雨です," in Path("out.csv").read_text("shift_jis")


def test_likelihood_takes_an_encoding(cli, probed):
    probed("vllm")
    Path("a.txt").write_bytes("Dům hoří".encode("cp1250"))
    named = cli("likelihood", "a.txt", "--encoding", "cp1250", "--json").json()
    assert named == cli("likelihood", "--text", "Dům hoří", "--json").json()


@pytest.mark.parametrize("filler", [1, 200_000])
@pytest.mark.parametrize("word", ["sûr", "火事", "пожар", "it’s"])
def test_a_file_that_mixes_encodings_is_refused_with_the_line(cli, word, filler):
    lines = f"text\n{word}\n".encode() + b"plain\n" * filler + b"caf\xe9\n"
    Path("in.csv").write_bytes(lines)
    assert cli("suite", "in.csv", *QUESTION).failed(2, f"line {filler + 3}: 'café'", "line 2")


@pytest.mark.parametrize(("text", "page"), [("Дверь горит", "cp1251"), ("Φωτιά εδώ", "cp1253")])
def test_another_script_is_refused_until_its_encoding_is_named(text, page):
    with pytest.raises(InputError, match="encoding"):
        decode_text(text.encode(page), "s")
    assert decode_text(text.encode(page), "s", None, page) == text


def test_windows_reads_its_own_code_page(monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    monkeypatch.setattr("locale.getencoding", lambda: "cp1250")
    assert decode_text("PÓŁ domu hoří".encode("cp1250"), "s") == "PÓŁ domu hoří"


def test_a_state_file_takes_an_encoding(cli, probed):
    server = probed()
    Path("a.txt").write_bytes("Dům hoří".encode("cp1250"))
    cli("ask", "Is it?", "--state-file", "a.txt", "--encoding", "cp1250").failed(0)
    assert any("Dům hoří" in str(one.body) for one in server.requests)
