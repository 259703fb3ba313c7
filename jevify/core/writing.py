"""The one writer of files. A file that is not as jevify last wrote it is copied before it goes.

What was written to a folder is recorded there, in one hidden file. If a record is lost, as when
two runs write it at once, the worst result is a needless copy.
"""

import errno
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path, PurePath
from typing import BinaryIO, NamedTuple, TypeVar

from jevify.core.errors import UnwritableError
from jevify.core.files import Warn, os_reason
from jevify.core.privacy import readable_by, restrict

VERSION = 1
RECORDS_FILE = ".jevify-written.json"

_SECONDS_TO_WAIT = 300

AnyPath = TypeVar("AnyPath", bound=PurePath)


class WriteRecord(NamedTuple):
    """The SHA-256 of a file as jevify last wrote it, and what its job noted about it."""

    digest: str = ""
    notes: Mapping[str, str] = {}


def parse_records(data: bytes) -> dict[str, WriteRecord]:
    """By file name. Records that cannot be read count as none."""
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        if (found := json.loads(data))["version"] == VERSION:
            files = found["files"].items()
            return {name: WriteRecord(one["sha256"], dict(one["notes"])) for name, one in files}
    return {}


def encode_records(records: Mapping[str, WriteRecord]) -> bytes:
    files = {name: {"sha256": one.digest, "notes": one.notes} for name, one in records.items()}
    return json.dumps({"version": VERSION, "files": files}, indent=1).encode()


def last_written(path: Path) -> WriteRecord:
    target = resolved(path)
    return _records_in(target.parent).get(target.name, WriteRecord())


def is_as_written(path: Path) -> bool:
    """Whether nobody has changed the file since jevify wrote it."""
    with suppress(OSError):
        return file_digest(path) == last_written(path).digest
    return False


def resolved(path: Path) -> Path:
    """The file that a path leads to, which need not exist yet."""
    try:
        path.stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise UnwritableError(f"{path} leads into a loop of links. Check the path.") from None
    return Path(os.path.realpath(path))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Around reading, changing and writing a file, so that no other writer's change is lost."""
    # The soft kind leaves no file behind in the user's folder.
    from filelock import SoftFileLock, Timeout

    target = resolved(path)
    lock = target.with_name(f".{target.name}.lock")
    with ExitStack() as stack:
        try:
            stack.enter_context(SoftFileLock(lock, timeout=_SECONDS_TO_WAIT))
        except Timeout:
            raise UnwritableError(
                f"Another run is writing {path}. If none is, delete {lock}."
            ) from None
        except OSError as error:
            raise _unwritable(path, error) from None
        yield


def copy_paths(path: AnyPath) -> Iterator[AnyPath]:
    return (path.with_suffix(f".edited-{number}{path.suffix}") for number in count(1))


def kept_as(path: object, copy: object) -> str:
    return f"{path} may hold work that is not jevify's, so the old file is kept as {copy}."


def write_file(path: Path, pieces: Iterable[bytes], warn: Warn) -> None:
    with writing(path, warn) as file:
        file.writelines(pieces)


@contextmanager
def writing(
    path: Path, warn: Warn, *, notes: Mapping[str, str] | None = {}, known: Collection[str] = ()
) -> Iterator[BinaryIO]:
    """Write `path` whole or not at all.

    `known` are digests of further contents that may be replaced. With `notes` as None, no record
    is made: the file will hold a person's work as well, so it is never simply jevify's.
    """
    with _drafting(path) as draft:
        with _opened(draft) as file:
            yield file
        digest = file_digest(draft)
        if path.exists():
            expendable = (digest, last_written(path).digest, *known)
            if file_digest(path) not in expendable:
                warn(kept_as(path, keep_copy(path)))
    # After the file itself, so that a kill in between costs only a needless copy.
    # The records hold no text, and serve everybody who writes to the folder.
    with suppress(OSError, UnwritableError), readable_by(frozenset()):
        _record(resolved(path), None if notes is None else WriteRecord(digest, notes))


def replace_store(path: Path, pieces: Iterable[bytes]) -> None:
    """With no copy. It is for a store, whose new content was made from all of the old."""
    with _drafting(path) as draft, _opened(draft) as file:
        file.writelines(pieces)


def keep_copy(path: Path) -> Path:
    """A copy beside the file, under a name that is free or holds the same bytes already."""
    digest = file_digest(path)
    for copy in copy_paths(path):
        if not os.path.lexists(copy):
            with _drafting(copy) as draft, _opened(draft) as file, path.open("rb") as original:
                shutil.copymode(path, draft)
                shutil.copyfileobj(original, file)
            break
        if copy.is_file() and not copy.is_symlink() and file_digest(copy) == digest:
            break
    return copy


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _records_in(folder: Path) -> dict[str, WriteRecord]:
    try:
        return parse_records((folder / RECORDS_FILE).read_bytes())
    except OSError:
        return {}


def _record(path: Path, record: WriteRecord | None) -> None:
    before = _records_in(path.parent)
    others = (name for name in before if name != path.name and (path.parent / name).exists())
    records = {name: before[name] for name in others} | ({path.name: record} if record else {})
    if records != before:
        replace_store(path.parent / RECORDS_FILE, [encode_records(records)])


@contextmanager
def _drafting(path: Path) -> Iterator[Path]:
    """A draft that replaces the file in one step, keeping any link to it.

    It keeps the file's permissions too, as far as the inputs allow.
    """
    target = resolved(path)
    try:
        if target.exists() and not target.is_file():
            raise OSError("it is not an ordinary file")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".jevify-") as folder:
            yield (draft := Path(folder, "draft"))
            if target.exists():
                shutil.copymode(target, draft)
            restrict(draft)
            draft.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from None


def _unwritable(path: Path, error: OSError) -> UnwritableError:
    return UnwritableError(
        f"{path} cannot be written: {os_reason(error)}. Nothing in it was changed."
    )


@contextmanager
def _opened(draft: Path) -> Iterator[BinaryIO]:
    with draft.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
