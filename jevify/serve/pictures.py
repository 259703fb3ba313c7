"""Images are taken out of a request's content, and `[image N]` is left in their place."""

import base64
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

from jevify.core.images import MAX_IMAGES
from jevify.serve.limits import MAX_TEXT_CHARACTERS
from jevify.serve.problems import Invalid, Place, too_long

_DATA_URL = re.compile(r"data:[^,]{0,100};base64,", re.IGNORECASE)
# A data URL, or the first bytes of a PNG or a JPEG in base64.
_INLINE_IMAGE = re.compile(r"(?i:data:image/)|(iVBORw0KGgo|/9j/)[A-Za-z0-9+/]{40}")
_IMAGE_FIELD = re.compile(r"(images?|screenshots?)(_(urls?|data|base64|paths?))?|assets")
_IMAGE_KEYS = ("image_url", "image", "url", "source", "data", "data_base64")
_OTHER_MEDIA = ("input_audio", "audio_url", "video_url", "input_video", "input_file", "image_file")


class Gallery:
    """The images of one request, and the placeholders that stand for some of them."""

    def __init__(self, assets: Mapping[str, bytes]) -> None:
        self.assets = assets
        self.unused = dict.fromkeys(assets)
        # The longest first, so that pic-1 is not found in pic-10.
        names = sorted(assets, key=len, reverse=True)
        self.placeholder = re.compile("|".join(map(re.escape, names))) if names else None
        self._images: set[bytes] = set()
        self._characters = 0

    def count_image(self, image: bytes, place: Place) -> None:
        self._images.add(image)
        if len(self._images) > MAX_IMAGES:
            raise Invalid(place, f"The request has more than the limit of {MAX_IMAGES} images.")

    def count_text(self, text: str) -> None:
        self._characters += len(text)
        if self._characters > MAX_TEXT_CHARACTERS:
            raise too_long(f"The text has more than {MAX_TEXT_CHARACTERS:,} characters.")


class Scene:
    """The images of one prompt, numbered in the order in which the model gets them."""

    def __init__(self, gallery: Gallery, images: Iterable[bytes] = ()) -> None:
        self._gallery = gallery
        self.images = list(images)
        self._marks: dict[str, str] = {}

    def branch(self) -> Self:
        """For one question: the state's images, and none of another question's."""
        scene = type(self)(self._gallery, self.images)
        scene._marks = dict(self._marks)
        return scene

    def add(self, image: bytes, place: Place) -> str:
        self._gallery.count_image(image, place)
        if len(self.images) == MAX_IMAGES:
            raise Invalid(place, f"A question has more than the limit of {MAX_IMAGES} images.")
        self.images.append(image)
        return f"[image {len(self.images)}]"

    def without_images(self, content: Any, place: Place) -> Any:
        """The same content, with a mark for each image part, inline image and placeholder."""
        if isinstance(content, str):
            if content not in self._gallery.assets and _INLINE_IMAGE.match(content):
                return self.add(inline_image(content, place), place)
            return self.marked(content, place)
        if isinstance(content, list):
            return [self.without_images(item, (*place, at)) for at, item in enumerate(content)]
        if not isinstance(content, dict):
            return content
        if _is_image_part(content, place):
            return self._part(content, place)
        changed = {
            self.marked(key, place): self.without_images(value, (*place, key))
            for key, value in content.items()
        }
        if len(changed) < len(content):
            raise Invalid(place, "Two keys are the same once images become [image N]. Rename one.")
        return changed

    def marked(self, text: str, place: Place) -> str:
        self._gallery.count_text(text)
        pattern = self._gallery.placeholder
        return pattern.sub(lambda found: self._mark(found[0], place), text) if pattern else text

    def _part(self, part: dict[str, Any], place: Place) -> Any:
        source = _source(part)
        is_asset = isinstance(source, str) and source in self._gallery.assets
        mark = self._mark(source, place) if is_asset else self.add(inline_image(part, place), place)
        # What stands beside the image, such as a caption, is still part of the state.
        rest = {key: part[key] for key in part if key not in (*_IMAGE_KEYS, "type", "detail")}
        return {"image": mark, **self.without_images(rest, place)} if rest else mark

    def _mark(self, placeholder: str, place: Place) -> str:
        if placeholder not in self._marks:
            self._marks[placeholder] = self.add(self._gallery.assets[placeholder], place)
            self._gallery.unused.pop(placeholder, None)
        return self._marks[placeholder]


def inline_image(value: Any, place: Place) -> bytes:
    """The bytes of a data URL or of bare base64, which may stand inside an image part."""
    source = _source(value)
    if isinstance(source, str):
        prefix = _DATA_URL.match(source)
        encoded = "".join(source[prefix.end() if prefix else 0 :].split())
        try:
            if image := base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True):
                return image
        except ValueError:
            pass
    raise Invalid(
        place,
        "An image must be inline, as a base64 data URL or as base64. "
        "This server fetches no URL and reads no path.",
    )


def refuse_stray_images(parent: Mapping[str, Any], place: Place, *known: str) -> None:
    """Unknown fields are ignored, but not one that was meant to carry an image."""
    for name, value in parent.items():
        if value and name not in known and _IMAGE_FIELD.fullmatch(name):
            message = f"No image is read from {name} here. Put it in the content as an image part."
            raise Invalid((*place, name), message)


def _is_image_part(content: dict[str, Any], place: Place) -> bool:
    kind = content.get("type")
    if kind in _OTHER_MEDIA:
        raise Invalid(
            place, f"A part of type {kind} cannot be shown. Send text or an inline image."
        )
    if kind == "image":
        return any(key in content for key in _IMAGE_KEYS)
    return kind in ("image_url", "input_image")


def _source(value: Any) -> Any:
    while isinstance(value, dict):
        given = [value[key] for key in _IMAGE_KEYS if value.get(key) is not None]
        value = given[0] if len(given) == 1 else None
    return value
