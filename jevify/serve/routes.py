"""The four routes."""

import asyncio
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from time import monotonic
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from jevify.core.errors import JevifyError
from jevify.core.keys import short_digest
from jevify.core.questions import Question
from jevify.recipe.record import SERVED_RECIPE
from jevify.serve import bodies, decisions, system_one
from jevify.serve.access import Access
from jevify.serve.admission import Admission
from jevify.serve.health import Health
from jevify.serve.inquiry import Inquiry
from jevify.serve.problems import problem_in_asking, upstream_problem
from jevify.session import Session

HEALTH_PATH = "/health"
DECISIONS_PATH = "/v1/decisions"

# A smaller body is parsed sooner than a thread takes it up.
_PARSED_IN_PLACE_BYTES = 16_384

Reader = Callable[[bodies.Body], Inquiry]


class Routes:
    """The HTTP routes over one session."""

    def __init__(
        self,
        session: Session,
        access: Access,
        health: Health,
        *,
        queue: int,
        pack: bool,
        prompts: Mapping[str, Question],
    ) -> None:
        self._session = session
        self._access = access
        self._health = health
        self._admission = Admission(queue)
        self._pack = pack
        self._prompts = prompts
        self._verified_by = _verified_by(session)
        self._started = datetime.now(UTC)

    def table(self) -> list[Route]:
        return [
            Route("/v1/systemone", self._system_one, methods=["POST"]),
            Route(DECISIONS_PATH, self._decisions, methods=["POST"]),
            Route("/v1/models", self._models),
            Route(HEALTH_PATH, self._report_health),
        ]

    async def _system_one(self, request: Request) -> JSONResponse:
        return await self._serve(request, partial(system_one.read, prompts=self._prompts))

    async def _decisions(self, request: Request) -> JSONResponse:
        return await self._serve(request, decisions.read)

    async def _models(self, request: Request) -> JSONResponse:
        """One body for both kinds of client: each ignores the other's keys."""
        name, started = self._session.model, self._started
        typesafe = {
            "name": name,
            "description": "Served by jevify",
            "release_date": f"{started:%F}",
        }
        created = int(started.timestamp())
        openai = {"id": name, "object": "model", "created": created, "owned_by": "jevify"}
        return JSONResponse({"models": [typesafe], "object": "list", "data": [openai]})

    async def _report_health(self, request: Request) -> JSONResponse:
        failure = await self._health.report()
        problem = upstream_problem(failure) if failure else None
        body = {"status": problem.kind if problem else "ok"}
        if self._access.has_key(request.headers):
            body |= {"message": str(problem)} if problem else {"model": self._session.model}
        return JSONResponse(body, 503 if problem else 200)

    async def _serve(self, request: Request, read: Reader) -> JSONResponse:
        with self._admission.place() as hold:
            inquiry = await _read_inquiry(request, read, hold)
            request.state.questions = len(inquiry.questions)
            answering = asyncio.create_task(self._answer(inquiry))
            # After the body, the only message that can come is that the caller has gone.
            hanging_up = asyncio.ensure_future(request.receive())
            try:
                await asyncio.wait([answering, hanging_up], return_when=asyncio.FIRST_COMPLETED)
            finally:
                hanging_up.cancel()
                answering.cancel()
                await asyncio.gather(answering, hanging_up, return_exceptions=True)
            if answering.cancelled():
                raise ClientDisconnect
            return JSONResponse(answering.result(), headers=self._verified_by)

    async def _answer(self, inquiry: Inquiry) -> dict[str, Any]:
        self._health.asking += 1
        try:
            reply = await inquiry.answer(self._session, pack=self._pack)
        except JevifyError as error:
            images = max(len(asked.images) for asked in inquiry.questions.values())
            raise problem_in_asking(error, images) from None
        finally:
            self._health.asking -= 1
        self._health.answered_at = monotonic()
        return reply


def _verified_by(session: Session) -> dict[str, str]:
    """The header that tells another jevify that the rows are verified, and under which recipe."""
    if session.record.rung == "native":
        return {}
    tunings = [fit.digest for fit in session.setups.fits]
    return {
        SERVED_RECIPE: short_digest([session.recipe.identity(), session.record.canaries, tunings])
    }


async def _read_inquiry(request: Request, read: Reader, hold: Callable[[int], None]) -> Inquiry:
    content = await bodies.receive(request, hold)

    def parse() -> Inquiry:
        return read(bodies.parse(content, request.headers.get("content-type", "")))

    return parse() if len(content) < _PARSED_IN_PLACE_BYTES else await asyncio.to_thread(parse)
