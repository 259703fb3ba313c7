"""What a job has to say while it works. The command line shows it, and Python does not."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

# Called for each finished item, with its credit if it has one.
Advance = Callable[[float | None], None]


class Progress:
    """Where a job tells what it is doing. This one is silent, and keeps the warnings."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    def warn(self, *messages: str) -> None:
        self.warnings += messages

    def say(self, message: str) -> None:
        pass

    def say_interrupted(self) -> None:
        self.say("Checking the server, to keep the answers so far. Interrupt again to drop them.")

    def counting(self, total: int, done: int = 0) -> AbstractContextManager[Advance]:
        return nullcontext(lambda _: None)


# The command line sets its own kind, so that the Python API needs no argument for it.
PROGRESS: ContextVar[type[Progress]] = ContextVar("progress", default=Progress)
