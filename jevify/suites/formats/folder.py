"""A folder of images, in which each subfolder is a class."""

import os
from collections.abc import Iterator
from pathlib import Path

from jevify.core.errors import InputError
from jevify.core.files import reading
from jevify.suites.records import Fields, Source, listed
from jevify.suites.settings import Settings

_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif")
_SYSTEM_NAMES = ("__macosx", "thumbs.db", "desktop.ini")


def read_folder(path: Path, settings: Settings) -> Source:
    if settings.question is None and settings.template is None:
        raise InputError(
            f"{path} is a folder. Name the files in it, or give `question` to ask about its images."
        )
    names = sorted(_file_names(path, path))
    images = [name for name in names if name.lower().endswith(_SUFFIXES)]
    if not images:
        raise InputError(
            f"{path} holds no images ({' '.join(_SUFFIXES)}). Name the files in it instead."
        )
    records = list(enumerate(map(_fields, images), 1))
    source = Source(path, "folder", lambda: records, "image")
    if others := [name for name in names if not name.lower().endswith(_SUFFIXES)]:
        source.warnings.append(f"{path}: left out, as no known kind of image: {listed(others, 3)}.")
    return source


def _file_names(folder: Path, root: Path) -> Iterator[str]:
    """Paths from the root. A link to a folder is followed only as a class, so none can loop."""
    with reading(folder):
        for entry in list(os.scandir(folder)):
            if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_NAMES:
                continue
            if entry.is_dir(follow_symlinks=folder == root):
                yield from _file_names(Path(entry), root)
            else:
                yield Path(entry).relative_to(root).as_posix()


def _fields(name: str) -> Fields:
    subfolder, slash, _ = name.partition("/")
    return {"id": name, "image": [name]} | ({"class": subfolder} if slash else {})
