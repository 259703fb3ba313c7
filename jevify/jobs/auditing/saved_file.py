"""A side's observations on disk: gzipped JSON, in which each token is spelt out once."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from math import exp
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from jevify.core.errors import InputError
from jevify.core.files import MIB, Warn, read_bytes, reading
from jevify.core.flags import flag
from jevify.core.writing import write_file
from jevify.jobs.auditing.observations import LISTED
from jevify.jobs.auditing.sides import SavedSide, counts

VERSION = 2  # 1 did not hold the noise
_MOST_BYTES = 1_000_000
_MOST_UNPACKED = 32 * MIB
_GZIP = b"\x1f\x8b"


def write_saved(saved: SavedSide, path: Path, warn: Warn) -> int:
    """Returns its size. Many or long texts keep fewer tokens of each row."""
    for listed in (LISTED + 1, 128, 96, 64, 40, 20, 10, 5):
        data, places = saved.model_dump(), dict[tuple[str, int | None], int]()
        for row in _rows(data):
            tokens = zip(row.pop("texts")[:listed], row.pop("ids"), strict=False)
            row["tokens"] = [places.setdefault(token, len(places)) for token in tokens]
            row["ceiling"] = max([row["ceiling"], *map(exp, row["logprobs"][listed:])])
            del row["logprobs"][listed:]
        text = json.dumps(
            {"version": VERSION, "vocabulary": list(places)} | data, separators=(",", ":")
        )
        if len(packed := gzip.compress(text.encode(), 6, mtime=0)) < _MOST_BYTES:
            break
    write_file(path, [packed], warn)
    return len(packed)


def is_saved(path: Path) -> bool:
    if not path.is_file():
        return False
    with reading(path), path.open("rb") as file:
        return file.read(len(_GZIP)) == _GZIP


def read_saved(path: Path) -> SavedSide:
    try:
        with gzip.open(io.BytesIO(read_bytes(path, _MOST_UNPACKED))) as file:
            data = json.loads(file.read(_MOST_UNPACKED))
        if (version := data.pop("version")) not in (1, VERSION):
            raise InputError(
                f"{path} is in format version {version!r}, and this jevify reads up to "
                f"{VERSION}. Upgrade jevify."
            )
        vocabulary = data.pop("vocabulary")
        for row in _rows(data):
            pairs = zip(row.pop("tokens"), row["logprobs"], strict=True)
            row["texts"], row["ids"] = zip(*(vocabulary[at] for at, _ in pairs), strict=True)
        saved = SavedSide.model_validate(data)
    except (OSError, EOFError, zlib.error) as error:
        raise _damaged(path, str(error)) from None
    except (ValidationError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise _damaged(path, "it does not hold what an audit saves") from None
    found = saved.observations
    is_whole = {kind: len(own) for kind, own in found.items()} == counts(saved.traits, saved.texts)
    if not (
        is_whole and all(one.rows or one.refusal for one in (*found["text"], *found["message"]))
    ):
        raise _damaged(path, "some rows are missing")
    return saved


def _rows(data: Any) -> Iterator[dict[str, Any]]:
    return (row for own in data["observations"].values() for one in own for row in one["rows"])


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path} is damaged ({cause}). Save the reference again with {flag('save')}.")
