"""Who may call: the holder of the key, or without one anybody but a web page."""

import hashlib
import hmac
import ipaddress
import re
from collections.abc import Iterable, Mapping

from jevify.serve.problems import Problem

_HOST = re.compile(r"(?:\[(?P<v6>[^]]+)\]|(?P<name>[^:]+))(?::\d+)?")


class Access:
    """Who may call: holders of the key, or else programs on this machine."""

    def __init__(self, key: str | None, names: Iterable[str], *, is_public: bool) -> None:
        # Digests have one length, so a comparison does not show the key's.
        self._digest = _digest(key) if key else None
        self._names = {"localhost", *(name.lower() for name in names)}
        self._is_public = is_public

    def has_key(self, headers: Mapping[str, str]) -> bool:
        """Whether the caller holds the key. Where none is set, everybody does."""
        if self._digest is None:
            return True
        scheme, _, token = headers.get("authorization", "").partition(" ")
        matches = hmac.compare_digest(_digest(token.strip()), self._digest)
        return matches and scheme.lower() == "bearer"

    def require_key(self, headers: Mapping[str, str]) -> None:
        if not self.has_key(headers):
            message = "The key is missing or wrong. Send it as Authorization: Bearer KEY."
            raise Problem(401, "authentication_error", message, {"www-authenticate": "Bearer"})

    def refuse_web_pages(self, headers: Mapping[str, str]) -> None:
        if self._digest is not None:
            return
        host = headers.get("host", "").lower()
        if not self._is_our_host(host):
            message = (
                "This server has no key, so it refuses this host name. To allow the name, start "
                "jevify serve with --allow-host."
            )
            raise Problem(403, "permission_error", message)
        is_foreign = headers.get("origin", f"http://{host}").lower() != f"http://{host}"
        # A page's plain GET has no Origin.
        if is_foreign or headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            message = "A web page cannot call this server while it has no key."
            raise Problem(403, "permission_error", message)

    def _is_our_host(self, host: str) -> bool:
        """A page can point its own name at this machine, but it cannot own a bare address."""
        found = _HOST.fullmatch(host)
        name = found["v6"] or found["name"] if found else ""
        try:
            return ipaddress.ip_address(name).is_loopback or self._is_public or name in self._names
        except ValueError:
            return name in self._names


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()
