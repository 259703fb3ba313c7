"""Where a server's routes are, and which model it holds."""

from contextlib import aclosing, suppress

from jevify.core.display import shorten
from jevify.core.errors import InputError, RefusedError, ServerError, VerificationError
from jevify.recipe.address import route_url
from jevify.recipe.schema import Endpoint
from jevify.wire.http import Http
from jevify.wire.replies import parse_model_names, parse_reply, parse_template_texts


async def discover(endpoint: Endpoint) -> tuple[str, str, list[str]]:
    """The base URL, the model, and any text that shows its tokens. The URL may lack its /v1."""
    if not endpoint.url.partition("?")[0].endswith("/v1") and not await _lists_models(endpoint):
        longer = endpoint.but(url=route_url(endpoint.url, "v1"))
        endpoint = longer if await _lists_models(longer) else endpoint
    async with aclosing(Http(endpoint)) as http:
        model, listing = await _find_model(http)
        template = []
        if "llamacpp" in str(listing):
            with suppress(RefusedError, VerificationError):
                template = parse_template_texts(await http.call("/props"))
        return endpoint.url, model, template


async def _lists_models(endpoint: Endpoint) -> bool:
    async with aclosing(Http(endpoint)) as http:
        with suppress(RefusedError, VerificationError):
            return bool(parse_model_names(await http.call("models")))
    return False


async def _find_model(http: Http) -> tuple[str, object]:
    wanted = http.endpoint.model
    try:
        names = parse_model_names(listing := await http.call("models"))
    except (RefusedError, VerificationError) as error:
        if wanted:
            return wanted, None
        forbidden = isinstance(error, RefusedError) and error.status == 403
        raise ServerError(
            f"{http.url('models')} lists no models ({error}). "
            + (http.key_advice if forbidden else 'Check the URL, or give `model="NAME"`.')
        ) from None
    listed = shorten(", ".join(names), 300) or "none"
    if wanted is None:
        if len(names) != 1:
            raise InputError(
                f'The server has {len(names)} models ({listed}). Pick one with `model="NAME"`.'
            )
        return names[0], listing
    if names and wanted not in names and not await _answers_as(http, wanted, names):
        raise ServerError(f"The server has no model {wanted!r}. Choose one of: {listed}.")
    return wanted, listing


async def _answers_as(http: Http, wanted: str, names: list[str]) -> bool:
    """Gateways serve names that they do not list. A server of one model answers to any name."""
    if f"{wanted}:latest" in names:
        return True
    if len(names) == 1:
        return False
    body = {"model": wanted, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
    try:
        parse_reply(await http.call("chat/completions", body))
    except RefusedError as error:
        return error.status != 404 and wanted not in str(error)
    return True
