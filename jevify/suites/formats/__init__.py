"""File formats. Each reader turns a path into a `Source` and knows nothing of questions."""

from pathlib import Path

from jevify.core.errors import InputError
from jevify.core.files import MIB, read_bytes, reading
from jevify.suites.formats.delimited import read_delimited
from jevify.suites.formats.folder import read_folder
from jevify.suites.formats.json_text import read_json
from jevify.suites.formats.parquet import read_parquet
from jevify.suites.formats.text import Text
from jevify.suites.formats.xlsx import read_xlsx
from jevify.suites.formats.yaml_text import read_yaml
from jevify.suites.records import Source
from jevify.suites.settings import Settings

MAX_FILE_BYTES = 256 * MIB

_BINARY_READERS = {b"PK\x03\x04": read_xlsx, b"PAR1": read_parquet}
_REFUSALS = {
    b"\xd0\xcf\x11\xe0": "is an old or password-protected Excel file. Save it as plain .xlsx",
    b"\x1f\x8b": "is compressed. Unpack it first",
    b"\x28\xb5\x2f\xfd": "is compressed. Unpack it first",
    b"%PDF-": "is a PDF. Save the questions as CSV or JSON Lines",
    b"\x89PNG": "is an image. Name its folder, with `question`",
    b"\xff\xd8\xff": "is an image. Name its folder, with `question`",
    b"version https://git-lfs": "is a Git LFS pointer, not the data. Run: git lfs pull",
}


def open_source(path: Path, settings: Settings) -> Source:
    """Choose the reader by the content first, since files are often misnamed."""
    with reading(path):
        is_folder = path.is_dir()
    if is_folder:
        return read_folder(path, settings)
    data = read_bytes(path, MAX_FILE_BYTES)
    for signature, reader in _BINARY_READERS.items():
        if data.startswith(signature):
            return reader(path, data, settings)
    for signature, refusal in _REFUSALS.items():
        if data.startswith(signature):
            raise InputError(f"{path} {refusal}.")
    text = Text(path, data)
    source = _read_text(text, settings)
    source.warnings.extend(text.warnings)
    return source


def _read_text(text: Text, settings: Settings) -> Source:
    suffix = text.path.suffix.lower()
    if not text.start:
        raise InputError(f"{text.path} is empty. Put at least one item in it.")
    if suffix in (".yaml", ".yml"):
        return read_yaml(text)
    looks_like_json = "".join(text.start.split()).startswith(('{"', '[{"'))
    if looks_like_json or suffix in (".json", ".jsonl", ".ndjson"):
        return read_json(text)
    return read_delimited(text, settings)
