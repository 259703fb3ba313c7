"""A server's address as people type it, brought to one form."""

import ipaddress
import re
from urllib.parse import urlsplit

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
        raise ValueError("the URL is malformed; write it like http://127.0.0.1:8000/v1") from None
    if "@" in parts.netloc or parts.query:
        raise ValueError(
            "the URL holds credentials or a query; put a key in a variable and name it with "
            "--api-key-env"
        )
    host = parts.hostname
    if not host or parts.scheme not in ("", "http", "https") or re.search(r"[\x00-\x20]", typed):
        raise ValueError("the URL must look like http://127.0.0.1:8000/v1, or local:MODEL")
    is_public_name = "." in host and not _is_address(host) and not is_loopback(host)
    scheme = parts.scheme or ("https" if port == 443 or (is_public_name and not port) else "http")
    return f"{scheme}://{parts.netloc.lower()}{_ROUTE.sub('', parts.path, count=1) or '/v1'}"


def is_loopback(host: str) -> bool:
    host = host.strip("[]").lower()
    return host == "localhost" or (_is_address(host) and ipaddress.ip_address(host).is_loopback)


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
