"""A folder, in which each file is a row and each subfolder a class; and a scan, a row a page."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from jevify.core.display import listed
from jevify.core.errors import InputError
from jevify.core.files import MAX_FILE_BYTES, MIB, read_text, reading
from jevify.core.pdf import TIFF_SIGNATURES, render_pages, tiff_pages
from jevify.core.picture_values import SUFFIXES
from jevify.tables.content import Content
from jevify.tables.source import Fields, TableRow, TableSource

MAX_PAGES = 1000

_TIFFS = (".tif", ".tiff")
_TEXTS = (".txt", ".text", ".md")
_DOCUMENTS = (*_TEXTS, ".pdf")
_SYSTEM_NAMES = ("__macosx", "thumbs.db", "desktop.ini")


def is_row(name: str) -> bool:
    return name.lower().endswith((*SUFFIXES, *_DOCUMENTS))


def are_pictures(paths: Sequence[Path]) -> bool:
    """Whether they are what a glob finds in a folder of pictures. TIFFs alone are scans."""
    names = [path.name.lower() for path in paths]
    pictures = (name for name in names if name.endswith(SUFFIXES))
    return all(map(is_row, names)) and any(not name.endswith(_TIFFS) for name in pictures)


def read_pictures(paths: Sequence[Path], encoding: str | None) -> TableSource:
    """As the folder that holds them would be read, if it held nothing else."""
    for path in paths:
        with reading(path):
            path.stat()
    files = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (links keep their names)
    folder = Path(os.path.commonpath([file.parent for file in files]))
    names = [file.relative_to(folder).as_posix() for file in files]
    return read_folder(folder, encoding, names)


def read_folder(path: Path, encoding: str | None, only: Sequence[str] = ()) -> TableSource:
    names = sorted(only or _file_names(path, path))
    images = [name for name in names if name.lower().endswith(SUFFIXES)]
    documents = [name for name in names if name.lower().endswith(_DOCUMENTS)]
    # Images often come with a caption file each, and a README.
    chosen = images if len(documents) <= 2 * len(images) else documents
    if not chosen:
        raise InputError(
            f"{path} holds no images, PDFs or texts ({' '.join(_TEXTS)}). "
            "To read tables, name their files instead of the folder."
        )

    def rows() -> Iterator[TableRow]:
        for number, name in enumerate(chosen, 1):
            subfolder, slash, _ = name.partition("/")
            fields: Fields = {"id": name, "image": [name]}
            if name.lower().endswith(_TEXTS):
                fields = {"id": name, "text": read_text(path / name, source.warn, encoding).strip()}
            fields |= {"class": subfolder} if slash else {}
            yield TableRow(number, fields, fields)

    def skim() -> list[str]:
        with reading(path):
            size = sum((path / n).stat().st_size for n in chosen if n.lower().endswith(_TEXTS))
        if size > MAX_FILE_BYTES:
            raise InputError(
                f"{path} holds more text than the limit of {MAX_FILE_BYTES // MIB} MiB. Split it."
            )
        return chosen

    source = TableSource(path, "folder", rows, "image" if chosen is images else "file", skim=skim)
    if others := sorted(set(names) - set(chosen)):
        kind = "images" if chosen is images else "texts or PDFs"
        source.omit(f"these files are not {kind}, and were left out: {listed(others, 3)}.")
    return source


def read_pages(content: Content) -> TableSource:
    is_tiff = content.start.startswith(TIFF_SIGNATURES)
    pages = (tiff_pages if is_tiff else render_pages)(content.whole(), str(content.path), MAX_PAGES)
    rows = [
        TableRow(number, {"file": str(content.path), "page": number}, {"image": page})
        for number, page in enumerate(pages, 1)
    ]
    return TableSource(content.path, "TIFF" if is_tiff else "PDF", lambda: rows, "page")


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
