"""Coroutines for callers that block. The loop has its own thread, so it works in a notebook."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import wraps
from typing import Any, ParamSpec, TypeVar

Given = ParamSpec("Given")
Result = TypeVar("Result")

_LOOPS: dict[int, asyncio.AbstractEventLoop] = {}


def start(work: Coroutine[Any, Any, Result]) -> Future[Result]:
    return asyncio.run_coroutine_threadsafe(work, _loop())


def result(future: Future[Result]) -> Result:
    try:
        return future.result()
    finally:
        # An interrupted wait stops the work too.
        future.cancel()


def wait(
    work: Coroutine[Any, Any, Result], on_interrupt: Callable[[], None] = lambda: None
) -> Result:
    """Interrupted, this lets the work put away what it has. A second interrupt does not."""
    under_way = threading.Lock()

    async def run() -> Result:
        with under_way:
            return await work

    try:
        return result(start(run()))
    except KeyboardInterrupt:
        on_interrupt()
        with under_way:
            raise


def blocking(
    function: Callable[Given, Coroutine[Any, Any, Result]], name: str
) -> Callable[Given, Result]:
    @wraps(function)
    def call(*arguments: Given.args, **keywords: Given.kwargs) -> Result:
        return wait(function(*arguments, **keywords))

    call.__name__ = call.__qualname__ = name
    call.__module__ = "jevify"  # where pickle looks for it
    return call


def _loop() -> asyncio.AbstractEventLoop:
    """One for each process: a fork does not inherit the thread."""
    process = os.getpid()
    if process not in _LOOPS:
        loop = asyncio.new_event_loop()
        # Of threads that come here together, one wins. A lock could be inherited while held.
        if _LOOPS.setdefault(process, loop) is loop:
            threading.Thread(target=loop.run_forever, name="jevify", daemon=True).start()
        else:
            loop.close()
    return _LOOPS[process]
