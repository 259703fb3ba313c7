"""What every request gets: an id, the access check, an error in JSON, and one log line."""

import asyncio
import secrets
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from time import monotonic
from urllib.parse import quote

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from jevify.serve.access import Access
from jevify.serve.problems import RETRY_SOON, Problem
from jevify.serve.routes import DECISIONS_PATH, HEALTH_PATH


class Gateway:
    """The ASGI application."""

    def __init__(self, routes: Sequence[Route], access: Access, log: Callable[[str], None]) -> None:
        self._routes = {route.path: route for route in routes}
        self._access = access
        self._log = log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, began = Request(scope, receive), monotonic()
        request_id = f"req_{secrets.token_hex(12)}"
        outcome = "ok"
        try:
            response: Response = await self._route(request).endpoint(request)
        except (Exception, asyncio.CancelledError) as error:
            problem = self._as_problem(error)
            response, outcome = _error_response(problem, scope["path"]), problem.kind
        status = response.status_code
        response.headers["x-typesafe-request-id"] = response.headers["x-request-id"] = request_id
        with suppress(OSError, asyncio.CancelledError):
            await response(scope, receive, send)
        # No message is logged, since an upstream's may quote the state.
        self._log(
            f"{datetime.now(UTC):%FT%TZ} {request_id} {request.method[:10]} "
            f"{quote(scope['path'][:60], errors='replace')} {status} "
            f"{'unhealthy' if outcome == 'ok' and status != 200 else outcome} "
            f"questions={getattr(request.state, 'questions', 0)} "
            f"ms={(monotonic() - began) * 1000:.0f}"
        )

    def _route(self, request: Request) -> Route:
        path = request.scope["path"]
        self._access.refuse_web_pages(request.headers)
        if path != HEALTH_PATH:
            self._access.require_key(request.headers)
        route = self._routes.get(path)
        if route is None:
            raise Problem(
                404,
                "not_found_error",
                f"There is no such route. The routes are: {', '.join(self._routes)}.",
            )
        if route.methods and request.method not in route.methods:
            allowed = ", ".join(sorted(route.methods))
            message = f"This route does not take that method. Use {allowed}."
            raise Problem(405, "method_not_allowed", message, {"allow": allowed})
        return route

    def _as_problem(self, error: BaseException) -> Problem:
        if isinstance(error, Problem):
            return error
        if isinstance(error, ClientDisconnect):
            return Problem(499, "caller_hung_up", "The caller closed the connection.")
        if isinstance(error, asyncio.CancelledError):
            return Problem(503, "shutting_down", "The server is stopping.", RETRY_SOON)
        self._log("".join([*traceback.format_tb(error.__traceback__), type(error).__name__]))
        return Problem(500, "internal_error", "jevify failed. Its log has the traceback.")


def _error_response(problem: Problem, path: str) -> JSONResponse:
    status, body = problem.for_openai() if path == DECISIONS_PATH else problem.for_system_one()
    return JSONResponse(body, status, problem.headers)
