"""The bounded queue: so many requests at once, with so many bytes between them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from weakref import WeakValueDictionary

from jevify.core.files import MIB
from jevify.core.images import Image, on_encoding
from jevify.serve.limits import MAX_CONVERTED_BYTES, MAX_HELD_BYTES
from jevify.serve.problems import RETRY_SOON, Problem


class Admission:
    """A bound on the requests and the bytes that are held at once."""

    def __init__(self, most_requests: int, most_bytes: int = MAX_HELD_BYTES) -> None:
        self._most_requests = most_requests
        self._most_bytes = most_bytes
        self._held: dict[object, int] = {}
        # Images are converted on threads, which may outlive their request.
        self._lock = threading.Lock()

    @contextmanager
    def place(self) -> Iterator[Callable[[int], None]]:
        """A place in the queue, and a function that holds bytes until it is given up.

        The images that are converted meanwhile are held too.
        """
        hold = partial(self._hold, place := object())
        with self._lock:
            if len(self._held) == self._most_requests:
                raise _full()
            self._held[place] = 0
        watching = on_encoding.set(_ConvertedImages(hold).add)
        try:
            yield hold
        finally:
            on_encoding.reset(watching)
            with self._lock:
                del self._held[place]

    def _hold(self, place: object, size: int) -> None:
        with self._lock:
            if place not in self._held or sum(self._held.values()) + size > self._most_bytes:
                raise _full()
            self._held[place] += size


class _ConvertedImages:
    """Holds the most that one request's images have taken at a time."""

    def __init__(self, hold: Callable[[int], None]) -> None:
        self._hold = hold
        self._alive: WeakValueDictionary[int, Image] = WeakValueDictionary()
        self._most = 0

    def add(self, image: Image) -> None:
        self._alive[id(image)] = image
        size = sum(len(each.data) for each in self._alive.values())
        if size > MAX_CONVERTED_BYTES:
            limit = MAX_CONVERTED_BYTES // MIB
            message = f"As PNG or JPEG, the images take more than {limit} MiB. Scale them down."
            raise Problem(413, "request_too_large", message)
        if size > self._most:
            self._hold(size - self._most)
            self._most = size


def _full() -> Problem:
    return Problem(429, "rate_limit_error", "The queue is full. Try again shortly.", RETRY_SOON)
