"""The one HTTP client: keys, limits, retries and redirects.

A broken connection is retried up to 3 times, and a spent quota never. `Retry-After` is obeyed up to
120 s. A 429 without that header is retried for over a minute, and does not count as a retry while
other requests get through.
"""

import asyncio
import json
import random
import re
from collections.abc import Mapping
from time import monotonic
from typing import Any
from urllib.parse import urljoin

from jevify.core import tracing
from jevify.core.display import counted, shorten
from jevify.core.errors import (
    JevifyError,
    QuotaError,
    RefusedError,
    ServerError,
    TimedOutError,
    UnavailableError,
)
from jevify.core.flags import flag
from jevify.core.progress import PROGRESS
from jevify.recipe import secrets
from jevify.recipe.address import route_url
from jevify.recipe.schema import Endpoint
from jevify.wire import failures, ledger, showing, streams
from jevify.wire.connections import open_connections
from jevify.wire.exchange import CertificateRefused, Exchange
from jevify.wire.failures import EngineFailure, PassingFailure, SharedCacheFull
from jevify.wire.limiter import Limiter
from jevify.wire.restart_signals import RestartSignals

FIRST_BACKOFF = 0.2

# Rate limits are by the minute, and not every server says how long to wait.
_TRIES_FOR_A_MINUTE = 14
_MOST_ATTEMPTS = 50
_WAIT_WORTH_TELLING = 10  # times the first
# Gateways say in a header who answered, as LiteLLM does in x-litellm-model-id.
_NAMES_AN_ORIGIN = re.compile(r"(.*-)?(model|deployment|provider)(-id|-name|-version)?", re.I)

_HEADERS = {
    "content-type": "application/json",
    "accept-encoding": "identity",
    "user-agent": "jevify",
}


def backoff(tries: int) -> float:
    """The seconds to wait after so many failed tries."""
    return FIRST_BACKOFF * min(2.0 ** (tries - 1), 50) * random.uniform(0.5, 1.0)


class Http:
    """JSON calls to one server, with retries and a limit on those in flight."""

    def __init__(self, endpoint: Endpoint) -> None:
        endpoint.require_trust()
        self.endpoint = endpoint
        self.limiter = Limiter(endpoint.concurrency)
        self.restart_signals = RestartSignals()
        self._progress = PROGRESS.get()()
        self._replies = 0
        self._remembered: dict[str, Any] | None = None
        self._paused_until = self._told_until = 0.0
        headers = {name.lower(): value for name, value in endpoint.headers.items()}
        if endpoint.api_key_env:
            headers["authorization"] = f"Bearer {secrets.read_key(endpoint.api_key_env)}"
        variables = {
            name: secrets.read_key(name, may_hold_spaces=True)
            for value in headers.values()
            for name in secrets.VARIABLE.findall(value)
        }
        for name, value in headers.items():
            headers[name] = secrets.VARIABLE.sub(lambda found: variables[found[1]], value)
        keys = list(secrets.secrets_in([headers, endpoint.extra_body]))
        # A short key may be an ordinary word of a reply, and another header's value its model.
        self._hidden_in_replies = secrets.spellings_of(keys, shortest=12)
        self._hidden = secrets.spellings_of([*keys, *headers.values(), *variables.values()], 4)
        self._connections = open_connections(endpoint, _HEADERS | headers)

    def url(self, route: str) -> str:
        return route_url(self.endpoint.url, route)

    async def call(self, route: str, body: dict[str, Any] | None = None) -> Any:
        """POST a body, or GET without one, and return the JSON that comes back."""
        url = self.url(route)
        content = None if body is None else json.dumps(body, default=str).encode()
        tries, attempts, replies = 0, 0, self._replies
        while True:
            attempts += 1
            era = await self.limiter.enter()
            try:
                if attempts == 1 and (pause := self._paused_until - monotonic()) > 0:
                    await asyncio.sleep(pause)
                reply = await self._try(url, body, content)
                self._replies += 1
                self.limiter.widen()
                return reply
            except PassingFailure as failure:
                is_crowded = isinstance(failure, SharedCacheFull)
                if failure.status != 429 and not is_crowded:
                    self.restart_signals.note()
                elif replies != self._replies and attempts < _MOST_ATTEMPTS:
                    # Its turn will come as long as others have theirs.
                    tries, replies = 0, self._replies
                if failure.status in failures.OVERLOADED or is_crowded:
                    self.limiter.narrow(era, for_long=is_crowded)
                tries += 1
                wait = self._wait_before_retry(failure, tries)
            finally:
                self.limiter.leave()
            await asyncio.sleep(wait)

    async def call_beside(self, route: str, body: dict[str, Any] | None = None) -> Any:
        """For a route beside /v1, where a gateway may demand another key or a login."""
        try:
            if self._remembered is None:
                return await self.call(route, body)
            if (key := json.dumps([route, body], default=str)) not in self._remembered:
                self._remembered[key] = await self.call(route, body)
            return self._remembered[key]
        except (QuotaError, RefusedError, UnavailableError):
            raise
        except ServerError as error:
            raise RefusedError(f"{route} cannot be used: {error.cause}", error.advice) from None

    def remember_replies_beside(self) -> None:
        """For a short job: ask the tokenizer, the template and the settings each thing once."""
        self._remembered = {}

    async def aclose(self) -> None:
        await self._connections.close()

    def redact(self, text: str) -> str:
        return self._hidden.sub(secrets.HIDDEN, text) if self._hidden else text

    def _wait_before_retry(self, failure: PassingFailure, tries: int) -> float:
        # A server that is not there at all is reported within a second or two.
        retries = self.endpoint.retries if failure.status else min(self.endpoint.retries, 3)
        if failure.status == 429 and failure.wait is None and retries:
            retries += _TRIES_FOR_A_MINUTE
        if isinstance(failure, EngineFailure):
            retries = min(retries, 1)
        asked = failure.wait or 0.0
        if tries > retries or asked > failures.LONGEST_WAIT:
            fix = "Check its log" if failure.status else "Check that it runs and the URL is right"
            if failure.status in failures.OVERLOADED:
                fix = f"It is busy: try again {f'in {asked:.0f} s' if asked > 1 else 'later'}"
            elif isinstance(failure, SharedCacheFull):
                fix = "Its slots share one cache. Give it a longer context (-c), or fewer clients"
            elif isinstance(failure, EngineFailure):
                fix = (
                    "A likely cause is a prompt that is too long for its context. Shorten the "
                    "state, or check its log"
                )
            raise UnavailableError(
                f"The server at {self.endpoint.url} failed {counted(tries, 'time')} ({failure})",
                f"{fix}.",
                status=failure.status,
                words=failure.words,
                wait=asked,
            ) from None
        wait, now = asked + backoff(tries), monotonic()
        if failure.status == 429 and asked:
            self._paused_until = max(self._paused_until, now + asked)
        if wait >= _WAIT_WORTH_TELLING * FIRST_BACKOFF and now >= self._told_until:
            self._told_until = now + wait
            trouble = "limits the rate" if failure.status == 429 else "fails"
            self._progress.say(f"The server {trouble} ({failure}). Waiting {wait:.0f} s.")
        return wait

    async def _try(self, url: str, body: dict[str, Any] | None, content: bytes | None) -> Any:
        for _ in range(3):
            response = await self._traced(url, body, content)
            if (latest := showing.LATEST.get()) is not None:
                latest.append(showing.Evidence(url, body, response, self._shown_reply))
            if response.status // 100 != 3 or "location" not in response.headers:
                return self._decode(response)
            target = response.headers["location"]
            target = urljoin(url, "/") + target[1:] if re.match("/(?!/)", target) else target
            if response.status < 307 or not target.startswith(urljoin(url, "/")):
                break
            url = target
        raise ServerError(
            f"The server redirects to {shorten(self.redact(target), 120)}, and nothing was sent "
            "there. If you trust that address, use it as the URL."
        )

    async def _traced(
        self, url: str, body: dict[str, Any] | None, content: bytes | None
    ) -> Exchange:
        if not tracing.is_tracing():
            return await self._exchange(url, content)
        began = monotonic()
        outcome: dict[str, Any] = {"error": "jevify stopped waiting for the reply."}
        try:
            response = await self._exchange(url, content)
            # NaN and Infinity become text, since they are not JSON.
            outcome = {"status": response.status, "reply": self._shown_reply(response, str)}
            return response
        except (JevifyError, PassingFailure) as error:
            outcome = {"error": str(error)}
            raise
        finally:
            request = showing.with_texts(showing.shown_request(url, body), self._without_keys)
            seconds = round(monotonic() - began, 4)
            tracing.write_line({"seconds": seconds, "request": request, **outcome})

    def _shown_reply(self, response: Exchange, constant: type = float) -> Any:
        """Its JSON, or else its text, with no key and with any pictures named."""
        text = response.data.decode("utf-8-sig", "replace")
        try:
            return showing.with_texts(json.loads(text, parse_constant=constant), self._shown_text)
        except (ValueError, RecursionError):
            return self._shown_text(text)

    def _shown_text(self, text: str) -> str:
        return self.redact(showing.name_pictures(text))

    def _without_keys(self, text: str) -> str:
        return (
            self._hidden_in_replies.sub(secrets.HIDDEN, text) if self._hidden_in_replies else text
        )

    async def _exchange(self, url: str, content: bytes | None) -> Exchange:
        ledger.note_request()
        exchange = None
        self.restart_signals.sending()
        try:
            async with asyncio.timeout(self.endpoint.timeout):
                exchange = await self._connections.send(url, content)
        except TimeoutError:
            raise TimedOutError(
                f"The server at {self.endpoint.url} did not answer in {self.endpoint.timeout:g} s. "
                "If it is only slow, raise endpoint.timeout in the recipe."
            ) from None
        except CertificateRefused as error:
            raise ServerError(
                f"The certificate of {self.endpoint.url} is not trusted ({error})",
                "Check the URL. If a private authority signed the certificate, put the path of "
                "that authority's file in endpoint.ca_bundle.",
                code="unreachable",
            ) from None
        except ConnectionError as error:
            raise PassingFailure(shorten(self.redact(str(error)), 200)) from None
        finally:
            self.restart_signals.received(exchange)
        return exchange

    def _decode(self, response: Exchange) -> Any:
        text = self._without_keys(response.data.decode("utf-8-sig", "replace"))
        status: int | None = None if response.status // 100 == 2 else response.status
        try:
            body = streams.fold_stream(text) if streams.is_stream(text) else json.loads(text)
        except (ValueError, RecursionError):
            if status is None:
                raise RefusedError(
                    f"The reply is not JSON: {shorten(self.redact(text), 80)!r}",
                    "Check the URL.",
                    status=200,
                ) from None
            body = text
        status = status or failures.error_status(body)
        if status is None:
            self._note_origin(response.headers)
            return body
        words = self.redact(failures.error_words(body))
        if status == 401:
            raise ServerError(
                f"The server refuses the key (401: {shorten(words, 200)})",
                self.key_advice,
                code="bad_key",
            )
        raise failures.failure(status, words, body, response.headers)

    def _note_origin(self, headers: Mapping[str, str]) -> None:
        names = filter(_NAMES_AN_ORIGIN.fullmatch, headers)
        if origin := {name.lower(): self.redact(headers[name]) for name in names}:
            ledger.note_usage(0, 0, None, origin.items())
            self.restart_signals.note_origin(origin)

    @property
    def key_advice(self) -> str:
        if name := self.endpoint.api_key_env:
            return f"Check the value of ${name}."
        return f"Put the key in a variable, and give {flag('api_key_env', 'VAR')}."
