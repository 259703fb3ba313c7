"""Starting Ray on this machine, or joining a cluster that runs.

Keeping a local Ray on loopback, with no dashboard, takes two of Ray's private names. A Ray that no
longer uses them is refused. Ray keeps its logs in the temporary folder, and a token in ~/.ray.
"""

import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from jevify.core.display import shorten
from jevify.core.errors import InputError, ServerError, missing_extra
from jevify.core.files import os_reason
from jevify.core.flags import flag
from jevify.core.tracing import is_tracing

_SECONDS_TO_CONNECT = 5
# Ray would try to join for minutes.
_FEW_TRIES = {"RAY_gcs_server_port_wait_time_s": "2"}
_HTTP_2_PREFACE, _SETTINGS_FRAME = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"\x04"
_QUIET = {"RAY_BACKEND_LOG_LEVEL": "fatal"}
_NO_STATISTICS = {"RAY_USAGE_STATS_ENABLED": "0"}
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # It works on any system.
_TESTED_RAY = "2.61"
_USED_BY = {
    "node.Node.start_api_server": "node.Node.start_head_processes",
    "ray_constants.ENABLE_RAY_CLUSTER": "services.get_node_ip_address",
}


def check_address(address: str | None, actors: int | None) -> None:
    """Refuse what cannot work before Ray starts, which takes seconds."""
    if actors is not None and (address is None or type(actors) is not int or actors < 1):
        raise InputError(f"{flag('actors')} must be 1 or more, and goes with {flag('ray')}.")
    if address is None:
        return
    if is_tracing():
        raise InputError(
            f"Ray's actors cannot write a trace. Drop {flag('ray')} or {flag('trace')}."
        )
    if not all(map(find_spec, ("ray", "pyarrow", "pandas"))):
        raise missing_extra("ray", flag("ray"))
    if address not in ("local", "auto"):
        _host_and_port(address)


@contextmanager
def connected(address: str) -> Iterator[None]:
    """A connection that the caller already has is used, and left open."""
    import ray

    # Ray prints its news, such as a worker's death, where the result belongs.
    with redirect_stdout(sys.stderr), ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(patch.dict(os.environ, _NO_STATISTICS))
            stack.callback(ray.shutdown)
            with _keeping_sigterm():
                (_start if address == "local" else _join)(ray, address)
        elif address not in ("auto", ray.get_runtime_context().gcs_address):
            raise InputError(
                f"This process has already joined a Ray cluster. To use it, give "
                f"{flag('ray', 'auto')}."
            )
        yield


def _start(ray: Any, address: str) -> None:
    _check_private_names(ray)
    # Even with both switched off, Ray starts the dashboard's process for its usage statistics,
    # and that asks the clouds' metadata addresses where it runs.
    with (
        patch.dict(os.environ, _LOOPBACK),
        patch("ray._private.node.Node.start_api_server"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
    ):
        _init(ray, address, "Ray cannot start here", include_dashboard=False)


def _check_private_names(ray: Any) -> None:
    """A later Ray may drop a name that `_start` replaces, or keep it and no longer use it."""
    with suppress(AttributeError, ImportError):
        if all(
            resolve_name(f"ray._private.{replaced}") is not None
            and replaced.rpartition(".")[2]
            in resolve_name(f"ray._private.{user}").__code__.co_names
            for replaced, user in _USED_BY.items()
        ):
            return
    raise InputError(
        f"jevify cannot keep Ray {ray.__version__} from starting its dashboard, or from listening "
        f"beyond this machine, so {flag('ray', 'local')} does not start it. Install Ray "
        f"{_TESTED_RAY}, or start Ray yourself and give {flag('ray', 'auto')}."
    )


def _join(ray: Any, address: str) -> None:
    if address != "auto":
        try:
            _greet(address)
        except OSError as error:
            raise ServerError(
                f"The Ray cluster at {address} cannot be reached: {os_reason(error)}. Give the "
                f"address that its head printed as it started, or {flag('ray', 'local')}."
            ) from None
    with patch.dict(os.environ, _FEW_TRIES):
        _init(ray, address, f"The Ray cluster at {address} cannot be joined")


def _greet(address: str) -> None:
    """Ray itself takes over a minute to find that what listens there is something else."""
    with socket.create_connection(_host_and_port(address), _SECONDS_TO_CONNECT) as connection:
        if os.environ.get("RAY_USE_TLS", "0").lower() not in ("1", "true"):
            connection.sendall(_HTTP_2_PREFACE)
            if connection.recv(4)[3:] != _SETTINGS_FRAME:
                raise OSError("what answers there is not a Ray head")


def _init(ray: Any, address: str, problem: str, **settings: Any) -> None:
    try:
        with patch.dict(os.environ, _QUIET | dict(os.environ)):
            ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False, **settings)
    except Exception as error:  # Ray raises many kinds.
        raise ServerError(
            f"{problem}: {shorten(' '.join(str(error).split()), 400)} Run this on one of the "
            "cluster's nodes, with the same Ray and Python, and see `ray status`."
        ) from None


def _host_and_port(address: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port and not (parts.path or parts.username):
            return parts.hostname, parts.port
    raise InputError(
        f"{flag('ray')} must be local, auto or the head's HOST:PORT, such as 10.0.0.5:6379. "
        "Ray Data does not work through ray:// or the dashboard's address: run this on one of "
        "the cluster's nodes."
    )


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray's own handler would end the process before the job has put its work away."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
