"""Pictures in a new workbook, such as a review sheet, where a person must see them."""

import io
from collections.abc import Sequence
from typing import Any

_PIXELS = 200  # on the longer side, as it is shown. The file holds the picture whole.
_POINTS_A_PIXEL = 0.75


def with_pictures_drawn(sheet: Any, number: int, values: Sequence[Any]) -> list[Any]:
    """A row's values, without those that are now drawn over their cells."""
    return [None if _draw(sheet, number, at, one) else one for at, one in enumerate(values, 1)]


def _draw(sheet: Any, row: int, column: int, value: Any) -> bool:
    """Only a picture as a workbook gave it. Any other field beside its bytes would be lost."""
    if not (isinstance(value, dict) and [*value] == ["bytes"] and type(value["bytes"]) is bytes):
        return False
    from openpyxl.drawing.image import Image
    from openpyxl.utils import get_column_letter

    try:
        image = Image(io.BytesIO(value["bytes"]))
    except OSError:
        return False
    scale = min(_PIXELS / max(image.width, image.height), 1)
    image.width, image.height = image.width * scale, image.height * scale
    sheet.row_dimensions[row].height = _PIXELS * _POINTS_A_PIXEL
    sheet.add_image(image, f"{get_column_letter(column)}{row}")
    return True
