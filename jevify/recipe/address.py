"""A server's address as people type it, brought to one form."""

import ipaddress
import re
from urllib.parse import parse_qsl, urlsplit, urlunsplit

from jevify.core.flags import flag
from jevify.recipe.secrets import SECRET_NAME

LOCAL = "local:"

_ROUTE = re.compile(r"(/chat/completions|/completions|/models|/responses)?/*$")


def normalise_url(typed: str) -> str:
    """The base that routes are appended to. Raises ValueError, without repeating a secret."""
    typed = typed.strip()
    if typed.startswith(LOCAL) or typed == "local":
        return LOCAL
    try:
        parts = urlsplit(typed if "://" in typed else f"//{typed}")
        port = parts.port
    except ValueError:
        raise ValueError("the URL is malformed. Write it like http://127.0.0.1:8000/v1") from None
    names = [name for name, _ in parse_qsl(parts.query)]
    if "@" in parts.netloc or any(SECRET_NAME.match(n) or n in ("sig", "code") for n in names):
        raise ValueError(
            "the URL holds credentials. Put the key in a variable, and give "
            f"{flag('api_key_env', 'VAR')}"
        )
    host = parts.hostname
    if not host or parts.scheme not in ("", "http", "https") or re.search(r"[\x00-\x20]", typed):
        raise ValueError("the URL must look like http://127.0.0.1:8000/v1, or local:MODEL")
    is_public_name = "." in host and not _is_address(host) and not is_loopback(host)
    scheme = parts.scheme or ("https" if port == 443 or (is_public_name and not port) else "http")
    path = _ROUTE.sub("", parts.path, count=1) or "/v1"
    return urlunsplit((scheme, parts.netloc.lower(), path, parts.query, ""))


def origin_of(url: str) -> str:
    """The scheme, host and port, in one spelling. Raises ValueError."""
    parts = urlsplit(normalise_url(url))
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.removesuffix(usual_port)}"


def route_url(url: str, route: str) -> str:
    """A route that begins with a slash lies beside /v1, and any other under it."""
    base, _, query = url.partition("?")
    route, _, own = route.partition("?")
    path = base.removesuffix("/v1") + route if route.startswith("/") else f"{base}/{route}"
    return f"{path}?{both}" if (both := "&".join(filter(None, (query, own)))) else path


def is_loopback(host: str) -> bool:
    host = host.strip("[]").lower()
    return host == "localhost" or (_is_address(host) and ipaddress.ip_address(host).is_loopback)


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
