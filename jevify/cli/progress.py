"""A run's progress: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from jevify.cli.output import console, say

_SECONDS_BETWEEN_LINES = 30


class _Pace:
    def __init__(self, total: int, done: int) -> None:
        self.done = done
        self._total = total
        self._start = (time.monotonic(), done)
        self._credit = self._scored = 0.0

    def advance(self, credit: float | None) -> None:
        self.done += 1
        if credit is not None:
            self._credit += credit
            self._scored += 1

    def __str__(self) -> str:
        parts = [f"{self.done}/{self._total}"]
        if asked := self.done - self._start[1]:
            rate = asked / max(time.monotonic() - self._start[0], 1e-9)
            left = timedelta(seconds=round(max(self._total - self.done, 0) / rate))
            parts += [f"{rate:.1f}/s" if rate >= 1 else f"{1 / rate:.1f} s each", f"{left} left"]
        if self._scored:
            parts.append(f"accuracy {self._credit / self._scored:.3f}")
        return "  ".join(parts)


@contextmanager
def run_progress(total: int, done: int = 0) -> Iterator[Callable[[float | None], None]]:
    """Yields a function to call with each finished item's credit, or None if it has none."""
    pace = _Pace(total, done)
    if done:
        say(f"{done} of {total} are already done.")
    if sys.stderr.isatty():
        from rich.console import RenderableType
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        def draw() -> RenderableType:
            line = Table.grid(padding=(0, 2))
            line.add_row(ProgressBar(total, pace.done, width=24), str(pace))
            return line

        with Live(console=console(stderr=True), get_renderable=draw, transient=True):
            yield pace.advance
        return
    last_line = time.monotonic()

    def advance(credit: float | None) -> None:
        nonlocal last_line
        pace.advance(credit)
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            say(str(pace))

    yield advance
