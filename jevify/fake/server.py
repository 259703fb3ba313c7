"""The fake server: its switches, its counters, and the way of a request through it."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from random import Random
from time import monotonic
from typing import Any, Self

from jevify.core.errors import InputError
from jevify.fake.cache import BlockCache, SlotCache
from jevify.fake.dialects import find_dialect
from jevify.fake.dialects.base import Dialect
from jevify.fake.engine import FakeEngine
from jevify.fake.exchange import HttpRequest, HttpResponse, RejectionError, json_response
from jevify.fake.faults import MID_RUN_FAULTS, REQUESTS_BEFORE_STRIKE, checked_faults
from jevify.fake.listener import Listener
from jevify.fake.model import Model
from jevify.fake.toy.model import ToyModel

_FLAKY_PERIOD = 10
_OUTAGE_REQUESTS = 3
_SHARE_OF_OTHER_WEIGHTS = 0.1
_QUEUE_FULL = RejectionError("The request queue is full.", 429, code="queue_full", retry_after=1)
_NO_QUOTA = {
    "message": "You exceeded your current quota, please check your plan and billing details.",
    "type": "insufficient_quota",
    "param": None,
    "code": "insufficient_quota",
}


@dataclass(frozen=True)
class Recorded(HttpRequest):
    """A request that was answered. Header names are in lower case, and the body is parsed."""

    status: int


class _Backend:
    """A dialect with its cache and its queue. Another dialect starts with new ones."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.cache = SlotCache(dialect.slots) if dialect.caches_by_slot else BlockCache()
        self.slots = asyncio.Semaphore(dialect.slots)
        self.admitted = 0


class FakeServer:
    """A deterministic model server on a thread of this process.

    with FakeServer("vllm", faults=["noise"]) as server:
        print(server.url, server.model_name)
    """

    def __init__(
        self,
        dialect: str = "openai",
        *,
        model: Model | None = None,
        faults: Iterable[str] = (),
        api_key: str | None = None,
        host: str = "127.0.0.1",
        port: int = 0,
        record: bool = True,
        delay: float = 0.0,
        seed: int = 0,
    ) -> None:
        self.dialect = dialect
        # How many requests each mid-run fault has seen since it was switched on.
        self._fault_ages: dict[str, int] = {}
        self.faults = faults
        # Any, so that callers can reach what only their model has, such as `truth`.
        self.model: Any = ToyModel() if model is None else model
        self.api_key = api_key
        self.host = host
        self.port = port
        self.record = record
        self.delay = delay
        self.provider: str | None = None
        self.system_fingerprint: str | None = None
        self.headers: dict[str, str] = {}
        self.requests_a_minute: int | None = None
        self.minute = 60.0
        self._window = (0.0, 0)  # when this minute began, and its requests so far
        self.requests: list[Recorded] = []
        self.tokens_computed = 0
        self.most_in_flight = 0
        self._in_flight = 0
        self._calls = 0
        self._actions: dict[int, list[Callable[[], object]]] = {}
        self._failures: deque[RejectionError] = deque()
        self._random = Random(seed)
        self._listener: Listener | None = None

    @property
    def dialect(self) -> str:
        """The server that it imitates. Setting it empties the cache."""
        return self._dialect_name

    @dialect.setter
    def dialect(self, name: str) -> None:
        self._backend = _Backend(find_dialect(name))
        self._dialect_name = name

    @property
    def faults(self) -> set[str]:
        """The names of those that are switched on. It can be set while the server runs."""
        return self._faults

    @faults.setter
    def faults(self, names: Iterable[str]) -> None:
        self._faults = checked_faults(names)
        self._fault_ages = {n: age for n, age in self._fault_ages.items() if n in self._faults}

    @property
    def model_name(self) -> str:
        """The name that the model is served under."""
        return str(self.model.name)

    @property
    def url(self) -> str:
        """The base URL, once it has started."""
        if not self.port:
            raise InputError("The fake server has no port yet. Call start(), or use `with`.")
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"http://{host}:{self.port}{self._backend.dialect.base}"

    def start(self) -> Self:
        """Begin to listen, on a thread of its own."""
        if self._listener is None:
            # Locks belong to one event loop, and each start has a new loop.
            self._backend = _Backend(self._backend.dialect)
            self._listener = Listener(self.host, self.port, self._respond)
            self.port = self._listener.port
        return self

    def stop(self) -> None:
        """Close the port and every connection."""
        listener, self._listener = self._listener, None
        if listener is not None:
            listener.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def fail_next(
        self, status: int, times: int = 1, retry_after: float | str | None = None
    ) -> None:
        """Answer the next requests with this status, whatever they ask. 0 times calls it off."""
        message = f"The server was told to fail with {status}"
        self._failures = deque([RejectionError(message, status, retry_after=retry_after)] * times)

    def after(self, n: int, action: Callable[[], object]) -> None:
        """Let `n` requests pass, then run `action` on the server's thread before the next."""
        if n < 0:
            raise InputError(f"after() counts 0 or more requests, not {n}.")
        self._actions.setdefault(self._calls + n + 1, []).append(action)

    def restart(self, model: Model | None = None, *, down: int = 0, status: int = 503) -> None:
        """Drop the connections and the cache, fail `down` requests, and go on with `model`."""
        if model is not None:
            name, self.model = self.model_name, model
            if self.model_name != name:
                self.model = copy(model)
                self.model.name = name
        self._backend = _Backend(self._backend.dialect)
        self.fail_next(status, down)
        if self._listener is not None:
            self._listener.drop_connections()

    async def _respond(self, request: HttpRequest) -> HttpResponse:
        call = self._calls = self._calls + 1
        self._in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            if due := [*self._actions.pop(call, ()), *self._due_faults()]:
                for action in due:
                    action()
                # After a restart the request ends here, unanswered.
                await asyncio.sleep(0)
            response = self._turn_away(request, call) or await self._serve(request)
        except Exception as error:
            # A broken model or `beliefs` shows as it would on a real server, with its cause.
            failure = RejectionError(f"{type(error).__name__}: {error}", 500)
            response = self._backend.dialect.refuse(failure)
        finally:
            self._in_flight -= 1
        response = replace(response, headers=response.headers | self.headers)
        if self.record:
            self.requests.append(Recorded(**vars(request), status=response.status))
        return response

    def _due_faults(self) -> list[Callable[[], None]]:
        ages = {name: self._fault_ages.get(name, 0) + 1 for name in self._faults & MID_RUN_FAULTS}
        self._fault_ages = ages
        due = [name for name, age in ages.items() if age == REQUESTS_BEFORE_STRIKE + 1]
        return [partial(self._change_weights, name) for name in due]

    def _change_weights(self, fault: str) -> None:
        if isinstance(self.model, ToyModel):
            self.model = replace(self.model, seed=self.model.seed + 1)
        if fault == "other-weights-after-outage":
            self.restart(down=_OUTAGE_REQUESTS)

    def _turn_away(self, request: HttpRequest, call: int) -> HttpResponse | None:
        backend, dialect = self._backend, self._backend.dialect
        if self._failures:
            return dialect.refuse(self._failures.popleft())
        if "flaky" in self._faults and call % _FLAKY_PERIOD == 0:
            status = 502 + call // _FLAKY_PERIOD % 2
            return dialect.refuse(RejectionError("The worker is restarting; retry shortly", status))
        if self.api_key and not dialect.is_let_in(request, self.api_key):
            return dialect.refuse(RejectionError("Invalid API key", 401, code="invalid_api_key"))
        if self._is_over_the_rate():
            limit = f"Rate limit exceeded: {self.requests_a_minute} requests a minute"
            return dialect.refuse(RejectionError(limit, 429, retry_after=self.minute * 61 / 60))
        if "no-quota" in self._faults and request.asks_to_generate:
            return json_response({"error": _NO_QUOTA}, 429)
        is_full = dialect.queue is not None and backend.admitted >= dialect.slots + dialect.queue
        if is_full and request.method == "POST":
            return dialect.refuse(_QUEUE_FULL)
        return None

    def _is_over_the_rate(self) -> bool:
        if self.requests_a_minute is None:
            return False
        began, count = self._window
        self._window = (began, count + 1) if monotonic() - began < self.minute else (monotonic(), 1)
        return self._window[1] > self.requests_a_minute

    async def _serve(self, request: HttpRequest) -> HttpResponse:
        backend, faults = self._backend, frozenset(checked_faults(self._faults))
        provider = self.provider
        if "mixed-weights" in faults and self._random.random() < _SHARE_OF_OTHER_WEIGHTS:
            faults, provider = faults | {"other-weights"}, provider and f"{provider}-fallback"
        fields = {"provider": provider, "system_fingerprint": self.system_fingerprint}
        origin = {k: v for k, v in fields.items() if v is not None and request.asks_to_generate}
        engine = FakeEngine(self.model, faults, backend.cache, self._random, origin)
        if request.method != "POST":
            return backend.dialect.respond(request, engine)
        backend.admitted += 1
        try:
            async with backend.slots:
                if isinstance(engine.model, ToyModel):
                    response = backend.dialect.respond(request, engine)
                else:
                    # Real weights are slow enough to starve the other connections.
                    response = await asyncio.to_thread(backend.dialect.respond, request, engine)
                self.tokens_computed += engine.tokens_computed
                await asyncio.sleep(self.delay)
                return response
        finally:
            backend.admitted -= 1
            backend.cache.release(engine)
