"""A table may hold its pictures as bytes. A person who checks a row needs them as files."""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from jevify.core.errors import InputError
from jevify.core.images import MAX_IMAGES, Image, load_image
from jevify.core.pdf import with_pdf_pages
from jevify.core.picture_values import as_picture, is_embedded
from jevify.core.writing import replace_store
from jevify.tables.source import Fields


class SheetPictures:
    """The folder beside a review sheet. Files are named by content, and stay for older sheets."""

    def __init__(self, sheet: Path) -> None:
        self.folder = sheet.with_suffix(".pictures")
        self._is_workbook = sheet.suffix == ".xlsx"
        self.is_used = False

    def save(self, cells: Fields) -> Fields:
        """The same row, with a path in place of each picture that the sheet cannot show."""
        return {
            name: cell if self._is_drawn(cell) else self._with_paths(cell)
            for name, cell in cells.items()
        }

    def _is_drawn(self, cell: Any) -> bool:
        """A picture from a workbook is drawn over its cell in another."""
        return self._is_workbook and isinstance(cell, dict) and cell.keys() == {"bytes"}

    def _with_paths(self, cell: Any) -> Any:
        if isinstance(cell, list):
            return list(map(self._with_paths, cell))
        if is_embedded(cell):
            with suppress(InputError):  # A text may only look like base64.
                pages = with_pdf_pages([as_picture(cell, [])], MAX_IMAGES)
                return ", ".join(self._saved(load_image(page)) for page in pages)
        return cell

    def _saved(self, image: Image) -> str:
        name = f"{sha256(image.data).hexdigest()[:16]}.{image.media_type.removeprefix('image/')}"
        if not (self.folder / name).is_file():
            replace_store(self.folder / name, [image.data])
        self.is_used = True
        return f"{self.folder.name}/{name}"
