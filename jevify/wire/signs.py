"""Signs that another server may now stand behind the address."""

from collections.abc import Mapping
from math import inf
from time import monotonic
from weakref import WeakSet

from jevify.wire.exchange import Exchange

Origin = tuple[str, str]  # a field in which a reply says who wrote it, and its value

# uvicorn and llama-server close a connection that has been idle for 5 s.
_SHORT_PAUSE = 4.0


class Signs:
    """`count` rises with each outage, broken connection or new origin."""

    def __init__(self) -> None:
        self.count = 0
        self.origins: set[Origin] = set()
        self.checked_origins: set[Origin] = set()
        self._last_origin: dict[str, str] = {}
        self._connections: WeakSet[object] = WeakSet()
        self._in_flight = 0
        self._idle_since: float | None = None
        self._keeps_connections = True
        self._kept_for = inf

    def note(self) -> None:
        self.count += 1

    def note_origin(self, origin: Mapping[str, str]) -> None:
        for field, value in origin.items():
            if self._last_origin.get(field, value) != value:
                self.count += (field, value) not in self.checked_origins
            self._last_origin[field] = value
            self.origins.add((field, value))

    def sending(self) -> float | None:
        """For how long an open connection has been waiting for this request, if one should be."""
        since, self._idle_since = self._idle_since, None
        self._in_flight += 1
        return None if since is None else monotonic() - since

    def received(self, idle: float | None, exchange: Exchange | None) -> None:
        """A restart between two requests fails neither. It shows only as a lost connection."""
        self._in_flight -= 1
        if exchange is None or exchange.connection is None:
            return
        if exchange.connection in self._connections:
            self._keeps_connections = True
        elif idle is not None and idle < self._kept_for:
            # Some servers close every connection, and most an idle one. Each habit counts once.
            self.count += self._keeps_connections
            if idle < _SHORT_PAUSE:
                self._keeps_connections = False
            else:
                self._kept_for = _SHORT_PAUSE
        self._connections.add(exchange.connection)
        if not self._in_flight and exchange.headers.get("connection", "").lower() != "close":
            self._idle_since = monotonic()
