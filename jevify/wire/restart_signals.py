"""Signals that another server may now stand behind the address."""

from collections.abc import Callable, Iterable, Mapping
from time import monotonic

from jevify.wire.exchange import Exchange

Origin = tuple[str, str]  # a field in which a reply says who wrote it, and its value

# uvicorn and llama-server close a connection that has been idle for 5 s.
_SHORT_PAUSE = 4.0
_MOST_LOSSES_COUNTED = 2
# A check has four prompts. More fingerprints than that in an hour do not follow the prompt.
_MOST_FINGERPRINTS, _HOUR = 4, 3600.0
_FINGERPRINT = "system_fingerprint"


class RestartSignals:
    """`count` rises with each outage, broken connection or new origin."""

    def __init__(self) -> None:
        self.count = 0
        self._checked: dict[Origin, float] = {}  # with when a check that passed first reached it
        self._fingerprints_rotate = False
        self._last_origin: dict[str, str] = {}
        self._in_flight = 0
        self._kept: tuple[Callable[[], bool], float] | None = None
        self._lost_in_a_row = {False: 0, True: 0}  # by whether the pause was long

    def note(self) -> None:
        self.count += 1

    def note_origin(self, origin: Mapping[str, str]) -> None:
        for field, value in origin.items():
            has_changed = self._last_origin.get(field, value) != value
            if has_changed and self.unchecked([(field, value)]):
                self.note()
            self._last_origin[field] = value

    def note_checked(self, origins: Iterable[Origin]) -> None:
        now = monotonic()
        self._checked |= dict.fromkeys(self.unchecked(origins), now)
        recent = [field for (field, _), at in self._checked.items() if now - at < _HOUR]
        self._fingerprints_rotate |= recent.count(_FINGERPRINT) > _MOST_FINGERPRINTS

    def unchecked(self, origins: Iterable[Origin]) -> list[Origin]:
        """Those that no check has reached. A fingerprint that rotates stands for no server."""
        return sorted(
            origin
            for origin in origins
            if origin not in self._checked
            and not (origin[0] == _FINGERPRINT and self._fingerprints_rotate)
        )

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
