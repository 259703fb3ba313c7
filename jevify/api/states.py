"""States and images as Python programs hand them over."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat, zip_longest
from typing import Any

from jevify.core.errors import InputError
from jevify.core.images import MAX_IMAGE_PIXELS, ImageSource, upright_copy
from jevify.core.picture_values import is_declared
from jevify.core.questions import State

_MISSING: Any = object()


def as_state(data: Any) -> State:
    if isinstance(data, State):
        return data
    pictures = (
        {k: v for k, v in data.items() if _is_a_picture(v)} if isinstance(data, Mapping) else {}
    )
    state = State.of({k: v for k, v in data.items() if k not in pictures} if pictures else data)
    if pictures:
        state = state.with_pictures_as_values(pictures)
    if _holds_nan(data):
        raise InputError("A state holds NaN, perhaps from an empty cell. Fill it, or leave it out.")
    return state


def _is_a_picture(value: Any) -> bool:
    """No text is, since a state's text may be anybody's."""
    return not isinstance(value, str | Mapping) and is_declared(value)


def _holds_nan(data: Any) -> bool:
    if isinstance(data, dict | list | tuple):
        return any(map(_holds_nan, data.values() if isinstance(data, dict) else data))
    return isinstance(data, float) and data != data


def paired(
    states: Iterable[Any] | None, images: Iterable[Sequence[ImageSource]] | None
) -> Iterator[tuple[State, list[ImageSource]]]:
    """Each state with its images, copied: a generator may change one object and yield it again."""
    if isinstance(states, str | bytes | Mapping) or (states is None and images is None):
        raise InputError("ask_many takes a list of states, of image lists, or of both.")
    if hasattr(states, "columns"):
        raise InputError(
            "ask_many takes states, not a table. Give it one column, as frame['text'], "
            "or the rows, as frame.to_dict('records')."
        )
    pairs: Iterable[tuple[Any, Any]]
    if states is None or images is None:
        texts = repeat(None) if states is None else states
        pairs = zip(texts, repeat(()) if images is None else images, strict=False)
    else:
        pairs = zip_longest(states, images, fillvalue=_MISSING)
    for index, (state, own) in enumerate(pairs):
        if state is _MISSING or own is _MISSING:
            raise InputError(
                "states and images differ in length. Give each state a list of images."
            )
        try:
            is_empty = state is None or (isinstance(state, str) and not state.strip())
            if is_empty and not listed(own):
                raise InputError("A state is empty and has no image. Fill it, or leave it out.")
            pair = as_state(state), [_as_it_is_now(image) for image in listed(own)]
        except InputError as error:
            raise error.within(f"At index {index}:") from None
        yield pair


def listed(images: Sequence[ImageSource]) -> Sequence[ImageSource]:
    if not isinstance(images, list | tuple):
        raise InputError("Give the images as a list, even if there is only one.")
    return images


def _as_it_is_now(image: ImageSource) -> ImageSource:
    import PIL.Image

    if not isinstance(image, PIL.Image.Image) or image.width * image.height > MAX_IMAGE_PIXELS:
        return image
    try:
        return upright_copy(image)
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file.
        raise InputError(f"The image cannot be read ({error}). Open it again.") from None
