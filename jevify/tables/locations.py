"""Files and folders on any file system that Arrow opens."""

import hashlib
import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Self

from jevify.core.errors import InputError
from jevify.core.writing import replace_store, resolved

# pathlib, which the command line's arguments pass through, makes one slash of the two.
_URI = re.compile(r"([a-z][a-z\d+]+):/+(.*)", re.IGNORECASE)
# user:key@host, and not host:port/a@b. urlsplit misses a key with a slash in it, as AWS's can have.
_KEY = re.compile(r"[^/:]*:(?!\d+/)[^@]*@")


def is_address(given: str | os.PathLike[str]) -> bool:
    return bool(_URI.fullmatch(os.fspath(given)))


@dataclass(frozen=True)
class Location:
    """`uri` opens the file system, and is empty for the local one."""

    path: str
    uri: str = ""
    # The columns that the folders above a table stand for, as `lang=en` does.
    partitions: Mapping[str, str | None] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, given: str | os.PathLike[str]) -> Self:
        text = os.fspath(given)
        if not (match := _URI.fullmatch(text)) or match[1] == "file":
            path = Path(f"/{match[2]}" if match else text)
            # A table's images are found from where it is named, also if that is a link.
            path = resolved(path.parent) / path.name if os.path.isfile(path) else resolved(path)  # noqa: PTH113 (never raises)
            return cls(path.as_posix())
        uri = f"{match[1]}://{match[2]}"
        if _KEY.match(match[2]):
            raise InputError(
                f"The {match[1]}:// address holds a key. Take it out of the address, and set it in "
                "an environment variable."
            )
        with cls(match[2], uri).reporting("opened"):
            return cls(_opened(uri)[1].rstrip("/"), uri)

    def __str__(self) -> str:
        return f"{self.uri.partition(':')[0]}://{self.path}" if self.uri else self.path

    def __truediv__(self, name: str) -> Self:
        return replace(self, path=posixpath.join(self.path, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def system(self) -> Any:
        return _opened(self.uri or Path.home().as_uri())[0]

    @property
    def is_file(self) -> bool:
        return bool(self.info().is_file)

    @property
    def is_folder(self) -> bool:
        return bool(self.info().type.name == "Directory")

    def is_visible(self) -> bool:
        try:
            return self.is_file or self.is_folder
        except InputError:
            return False

    def is_within(self, other: Self) -> bool:
        own, theirs = (str(one) if one.uri else os.path.realpath(one.path) for one in (self, other))
        return f"{own}/".startswith(f"{theirs}/")

    def beside(self, suffix: str) -> Self:
        return replace(self, path=self.path + suffix)

    def info(self) -> Any:
        with self.reporting("read"):
            return self.system.get_file_info(self.path)

    def files(self) -> list[Self]:
        """All below this folder, in the order of their paths."""
        from pyarrow.fs import FileSelector

        with self.reporting("read"):
            below = FileSelector(self.path, allow_not_found=True, recursive=True)
            paths = (one.path for one in self.system.get_file_info(below) if one.is_file)
            return [replace(self, path=path) for path in sorted(paths)]

    def read(self) -> bytes:
        with self.reporting("read"), self.system.open_input_file(self.path) as file:
            return bytes(file.read())

    def digest(self) -> str:
        with self.reporting("read"), self.system.open_input_file(self.path) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def write(self, data: bytes) -> None:
        """All or nothing, as an object store's upload is by itself."""
        if not self.uri:
            replace_store(Path(self.path), [data])
            return
        with self.reporting("written"):
            self.system.create_dir(posixpath.dirname(self.path))
            with self.system.open_output_stream(self.path, compression=None) as file:
                file.write(data)

    def delete(self) -> None:
        with self.reporting("deleted"):
            if self.is_visible():
                (self.system.delete_file if self.is_file else self.system.delete_dir)(self.path)

    def move(self, target: Self) -> None:
        with target.reporting("written"):
            if not self.uri or self.is_file:
                self.system.move(self.path, target.path)
                return
            # An object store moves only files.
            self.system.create_dir(target.path)
            for file in self.files():
                self.system.move(file.path, (target / file.name).path)
        self.delete()

    @contextmanager
    def reporting(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, ImportError, NotImplementedError) as error:
            raise InputError(
                f"{self} cannot be {verb}: {error}. Check the path, and the rights to it."
            ) from None


@cache
def _opened(uri: str) -> tuple[Any, str]:
    from pyarrow.fs import FileSystem

    return FileSystem.from_uri(uri)  # type: ignore[no-any-return]
