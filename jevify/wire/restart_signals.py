"""Signals that another server may now stand behind the address."""

from collections.abc import Callable, Mapping
from time import monotonic

from jevify.wire.exchange import Exchange

Origin = tuple[str, str]  # a field in which a reply says who wrote it, and its value

# uvicorn and llama-server close a connection that has been idle for 5 s.
_SHORT_PAUSE = 4.0
_MOST_LOSSES_COUNTED = 2


class RestartSignals:
    """`count` rises with each outage, broken connection or new origin."""

    def __init__(self) -> None:
        self.count = 0
        self.origins: set[Origin] = set()
        self.checked_origins: set[Origin] = set()
        self._last_origin: dict[str, str] = {}
        self._in_flight = 0
        self._kept: tuple[Callable[[], bool], float] | None = None
        self._lost_in_a_row = {False: 0, True: 0}  # by whether the pause was long

    def note(self) -> None:
        self.count += 1

    def note_origin(self, origin: Mapping[str, str]) -> None:
        for field, value in origin.items():
            has_changed = self._last_origin.get(field, value) != value
            if has_changed and (field, value) not in self.checked_origins:
                self.note()
            self._last_origin[field] = value
            self.origins.add((field, value))

    def sending(self) -> None:
        """A restart between two requests fails neither. It shows only as a lost connection."""
        kept, self._kept = self._kept, None
        self._in_flight += 1
        if kept:
            is_open, since = kept
            is_long = monotonic() - since > _SHORT_PAUSE
            lost = self._lost_in_a_row[is_long] = (
                0 if is_open() else self._lost_in_a_row[is_long] + 1
            )
            # Some servers close every connection, and most close an idle one. After this happens
            # twice in a row, a closed connection no longer counts as a possible restart.
            if 0 < lost <= _MOST_LOSSES_COUNTED:
                self.note()

    def received(self, exchange: Exchange | None) -> None:
        self._in_flight -= 1
        if self._in_flight or not (exchange and exchange.is_open):
            return
        if exchange.headers.get("connection", "").lower() != "close":
            self._kept = exchange.is_open, monotonic()
