"""Where a server's routes are, and which model it holds."""

from contextlib import aclosing, suppress
from typing import NamedTuple

from jevify.core.display import shorten
from jevify.core.errors import InputError, RefusedError, ServerError, VerificationError
from jevify.core.flags import flag
from jevify.recipe.address import route_url
from jevify.recipe.schema import Endpoint
from jevify.wire.http import Http
from jevify.wire.llama import properties_route
from jevify.wire.replies import Reply, parse_model_names, parse_reply, parse_template_texts

# No hub takes this for a name, so no server fetches it.
_NO_MODEL = "no such model"


class Found(NamedTuple):
    """A server's base URL and model, as the probe found them."""

    url: str  # the base of the routes
    model: str
    other_models: list[str]
    template: list[str]  # any text that shows the model's tokens


async def discover(endpoint: Endpoint) -> Found:
    """The endpoint's URL may lack its /v1."""
    if not endpoint.url.partition("?")[0].endswith("/v1") and not await _lists_models(endpoint):
        longer = endpoint.but(url=route_url(endpoint.url, "v1"))
        endpoint = longer if await _lists_models(longer) else endpoint
    async with aclosing(Http(endpoint)) as http:
        model, names, listing = await _find_model(http)
        template = []
        if "llamacpp" in str(listing):
            with suppress(RefusedError, VerificationError):
                template = parse_template_texts(await http.call_beside(properties_route(model)))
        own = (model, f"{model}:latest", model.rpartition(":")[2])
        return Found(endpoint.url, model, [name for name in names if name not in own], template)


async def _lists_models(endpoint: Endpoint) -> bool:
    async with aclosing(Http(endpoint)) as http:
        with suppress(RefusedError, VerificationError):
            return bool(parse_model_names(await http.call("models")))
    return False


async def _find_model(http: Http) -> tuple[str, list[str], object]:
    wanted = http.endpoint.model
    try:
        names = parse_model_names(listing := await http.call("models"))
    except (RefusedError, VerificationError) as error:
        if wanted:
            return wanted, [], None
        forbidden = isinstance(error, RefusedError) and error.status == 403
        raise ServerError(
            f"{http.url('models')} lists no models ({error}). "
            + (
                http.key_advice if forbidden else f"Check the URL, or give {flag('model', 'NAME')}."
            ),
            code="forbidden" if forbidden else None,
        ) from None
    listed = shorten(", ".join(names), 300)
    if wanted is None:
        if loaded := await _unlisted_default(http, names):
            return loaded, names, listing
        if not names:
            raise InputError(
                f"The server lists no models. Load one, or name one with {flag('model', 'NAME')}."
            )
        if len(names) > 1:
            raise InputError(
                f"The server has {len(names)} models ({listed}). Pick one with "
                f"{flag('model', 'NAME')}."
            )
        return names[0], names, listing
    if names and wanted not in names and not await _answers_as(http, wanted, names):
        raise ServerError(
            f"The server has no model {wanted!r}. Choose one of: {listed}. To change the model of "
            f"an existing recipe, probe with {flag('model', 'NAME')} and {flag('force')}.",
            code="no_such_model",
        )
    return wanted, names, listing


async def _unlisted_default(http: Http, names: list[str]) -> str | None:
    """A list may name all that a server could load, and not the model that it was started with."""
    with suppress(ServerError, VerificationError):
        name = (await _greet(http, None)).origin.get("model")
        # A server that answers to any name has only the models that it lists.
        if name and name not in names and not await _knows(http, _NO_MODEL):
            return name if await _knows(http, name) else None
    return None


async def _answers_as(http: Http, wanted: str, names: list[str]) -> bool:
    """Gateways serve names that they do not list. A server of one model answers to any name."""
    if f"{wanted}:latest" in names:
        return True
    # An adapter's name may follow its base's.
    base = f"{names[0]}:"
    nobody = base + _NO_MODEL if wanted.startswith(base) else _NO_MODEL
    return await _knows(http, wanted) and not (len(names) == 1 and await _knows(http, nobody))


async def _knows(http: Http, name: str) -> bool:
    try:
        await _greet(http, name)
    except RefusedError as error:
        return error.status != 404 and name.rpartition(":")[2] not in error.words
    return True


async def _greet(http: Http, name: str | None) -> Reply:
    body = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
    return parse_reply(
        await http.call("chat/completions", body | ({"model": name} if name else {}))
    )
