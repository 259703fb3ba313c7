"""A run's progress: a bar on a terminal, and a line now and then in a log."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from jevify.cli.output import console, say, warn
from jevify.core.progress import Advance, Progress

_SECONDS_BETWEEN_LINES = 30


class _Pace:
    def __init__(self, total: int, done: int) -> None:
        self.done = done
        self._total = total
        self._start = (time.monotonic(), done)
        self._last_line = time.monotonic()
        self._credit = self._scored = 0.0

    def advance(self, credit: float | None) -> None:
        self.done += 1
        if credit is not None:
            self._credit += credit
            self._scored += 1

    def advance_and_log(self, credit: float | None) -> None:
        # Ray's rows come in parts, and the first of a part would give a rate far too low.
        if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            say(str(self))
        self.advance(credit)

    def __str__(self) -> str:
        parts = [f"{self.done}/{self._total}"]
        if asked := self.done - self._start[1]:
            rate = asked / max(time.monotonic() - self._start[0], 1e-9)
            left = timedelta(seconds=round(max(self._total - self.done, 0) / rate))
            parts += [f"{rate:.1f}/s" if rate >= 1 else f"{1 / rate:.1f} s each", f"{left} left"]
        if self._scored and not self._start[1]:  # The credit of a resumed run is only a part.
            parts.append(f"accuracy so far {self._credit / self._scored:.3f}")
        return "  ".join(parts)


class Terminal(Progress):
    """Progress, told on standard error."""

    def warn(self, *messages: str) -> None:
        for message in messages:
            warn(message)

    def say(self, message: str) -> None:
        say(message)

    @contextmanager
    def counting(self, total: int, done: int = 0) -> Iterator[Advance]:
        pace = _Pace(total, done)
        if done:
            say(f"{done} of {total} are already done.")
        if not sys.stderr.isatty():
            yield pace.advance_and_log
            return
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        def draw() -> Table:
            line = Table.grid(padding=(0, 2))
            line.add_row(ProgressBar(total, pace.done, width=24), str(pace))
            return line

        with Live(console=console(stderr=True), get_renderable=draw, transient=True):
            yield pace.advance


@contextmanager
def in_the_foreground() -> Iterator[None]:
    """SIGTERM and SIGHUP stop a job as Ctrl-C does, with its work kept."""
    stops = (getattr(signal, name, signal.SIGTERM) for name in ("SIGTERM", "SIGHUP"))
    # Under nohup, SIGHUP stays ignored.
    caught = {stop for stop in stops if signal.getsignal(stop) == signal.SIG_DFL}
    for stop in caught:
        signal.signal(stop, signal.default_int_handler)
    try:
        yield
    finally:
        for stop in caught:
            signal.signal(stop, signal.SIG_DFL)
