"""The bounded queue: so many requests at once, with so many bytes between them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jevify.serve.limits import MAX_HELD_BYTES
from jevify.serve.problems import RETRY_SOON, Problem


class Admission:
    def __init__(self, most_requests: int, most_bytes: int = MAX_HELD_BYTES) -> None:
        self._free_places = most_requests
        self._free_bytes = most_bytes

    @contextmanager
    def place(self) -> Iterator[Callable[[int], None]]:
        """A place in the queue, and a function that holds bytes until it is given up."""
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            if size > self._free_bytes:
                raise _full()
            held += size
            self._free_bytes -= size

        if not self._free_places:
            raise _full()
        self._free_places -= 1
        try:
            yield hold
        finally:
            self._free_places += 1
            self._free_bytes += held


def _full() -> Problem:
    return Problem(429, "rate_limit_error", "The queue is full. Try again shortly.", RETRY_SOON)
