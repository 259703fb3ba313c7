"""The server's life: bind, prove the upstream, serve, and stop."""

import asyncio
import logging
import signal
import socket
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import uvicorn
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from jevify.core.errors import InputError, VerificationError
from jevify.core.files import os_reason
from jevify.core.flags import flag, on_command_line
from jevify.core.questions import Question, State
from jevify.recipe.address import is_loopback
from jevify.serve.access import Access
from jevify.serve.gateway import Gateway
from jevify.serve.health import Health
from jevify.serve.routes import Routes
from jevify.session import Session

# Longer than clients and proxies keep an idle connection, so that they are the ones to close it.
_KEEP_ALIVE_SECONDS = 75


@dataclass(frozen=True, kw_only=True)
class ServeSettings:
    """Where the server listens, and its limits."""

    host: str
    port: int
    key: str | None = field(repr=False)
    allowed_hosts: Sequence[str]
    queue: int
    check_every: float
    grace: int
    pack: bool
    prompts: Mapping[str, Question]


class _Connection(AutoHTTPProtocol):  # type: ignore[misc, valid-type]
    """uvicorn's own time-out starts only after a reply, and any byte cancels it."""

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self._expect_a_request()

    def on_response_complete(self) -> None:
        self._waiting.cancel()
        if not self.transport.is_closing():
            self._expect_a_request()
        super().on_response_complete()

    def connection_lost(self, error: Exception | None) -> None:
        self._waiting.cancel()
        super().connection_lost(error)

    def _expect_a_request(self) -> None:
        self._waiting = self.loop.call_later(_KEEP_ALIVE_SECONDS, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.abort()


async def run(
    session: Session,
    settings: ServeSettings,
    announce: Callable[[str], None],
    log: Callable[[str], None],
) -> None:
    """Serve until a signal comes. `announce` gets the URL once a question can be answered."""
    with _listen(settings.host, settings.port) as listener:
        async with session:
            # This also loads the embedded engine, while nobody is waiting on the loop.
            await session.watch.check()
            session.watch.on_change = lambda failure: log(
                f"Check failed: {failure}" if failure else "Check passed again."
            )
            for question in settings.prompts.values():
                await session.prove(question)
            if settings.pack:
                await _try_packing(session)
            health = Health(session, settings.check_every)
            checking = asyncio.create_task(health.keep_checking())
            server = _server(session, health, settings, log)
            # uvicorn raises the signal again when it has stopped, which would kill the process.
            signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
            host = f"[{settings.host}]" if ":" in settings.host else settings.host
            announce(f"http://{host}:{listener.getsockname()[1]}")
            try:
                # Callers have no command line, so replies name no flags.
                with on_command_line(False):
                    await server.serve([listener])
                if cancelled := server.server_state.tasks:
                    await asyncio.wait(cancelled, timeout=1)
            finally:
                checking.cancel()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        reason = os_reason(error) if isinstance(error, OSError) else str(error)
        raise InputError(
            f"Cannot listen on {host}, port {port}: {reason.partition(' (while')[0]}. Choose "
            f"another {flag('port')} or {flag('host')}."
        ) from None
    # Connections inherit it. Otherwise each reply's body waits 40 ms after its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _try_packing(session: Session) -> None:
    """A recipe that cannot pack is the operator's error, and must not be blamed on callers."""
    questions = {word: Question.noul(f"Is the sky {word}?") for word in ("blue", "green")}
    with suppress(VerificationError):
        await session.ask(questions, State(), pack=True)


def _server(
    session: Session, health: Health, settings: ServeSettings, log: Callable[[str], None]
) -> uvicorn.Server:
    names = [settings.host, *settings.allowed_hosts]
    access = Access(settings.key, names, is_public=not is_loopback(settings.host))
    routes = Routes(
        session, access, health, queue=settings.queue, pack=settings.pack, prompts=settings.prompts
    )
    # Its warnings quote the body.
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    config = uvicorn.Config(
        Gateway(routes.table(), access, log),
        http=_Connection,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=settings.grace,
    )
    return uvicorn.Server(config)
