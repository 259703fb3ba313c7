"""What a failed probe says: each rung's reason, a command that repeats it, and what to do."""

from collections.abc import Iterator, Mapping

from jevify.core.errors import (
    DraftedTokenError,
    EmptyReplyError,
    MissingRowsError,
    RefusedError,
    ServerError,
    ThinkingError,
    TooLongError,
    VerificationError,
)
from jevify.core.flags import flag
from jevify.probing.ladder import is_healthy
from jevify.probing.trial import Trial
from jevify.recipe.record import Mode, Proof, RungName
from jevify.wire.showing import curl_command, excerpt

_LOST_BATCH = (
    "The server loses the last tokens of each reply, and asking for more tokens does not help. "
    "Upgrade the server."
)
_ENDS_AT_ONCE = (
    "The model writes nothing in reply to some prompts. Check that the server uses the model's own "
    "chat template."
)
_WRONG_REPLIES = (
    "The server answers, but its replies cannot be right. Check its log and its logprob settings, "
    "or send its maintainers the commands above."
)


async def nothing_proven(
    trial: Trial,
    proofs: Mapping[RungName, Proof],
    *,
    insisted: str | None,
    mode: Mode | None,
    had_rows: bool,
    tried_estimates: bool,
) -> ServerError:
    lines = [f"{insisted} could not be proven." if insisted else "No rung could be proven."]
    for name, proof in proofs.items():
        lines.append(f"  {name}: {proof.reason or f'proven in {proof.mode} mode'}")
        if not proof.proven:
            lines += _repeated(trial, name)
    lines += dict.fromkeys(trial.advice)
    others = [name for name, one in proofs.items() if one.proven and mode in (None, one.mode)]
    if insisted and others and insisted not in others:
        lines.append(f"{others[0]} works here. To use it, give {flag('rung', others[0])}.")
    else:
        lines += filter(None, [await _advice(trial, had_rows, tried_estimates)])
        if mode != "raw" and any(one.proven and one.mode == "raw" for one in proofs.values()):
            lines.append(f"To prompt without the chat template, use {flag('mode', 'raw')}.")
    return ServerError("\n".join(lines), code="no_rung")


def _repeated(trial: Trial, name: RungName) -> Iterator[str]:
    if last := trial.evidence.get(name):
        yield f"    {curl_command(last.url, last.body, trial.source.recipe.endpoint)}"
        yield f"    reply {last.response.status}: {excerpt(last.shown_reply(last.response))}"


async def _advice(trial: Trial, had_rows: bool, tried_estimates: bool) -> str | None:
    channel, symptoms = trial.source.channel, trial.symptoms
    statuses = {one.status if isinstance(one, RefusedError) else 200 for one in symptoms}
    if trial.has_seen(ThinkingError):
        return (
            "The model thinks before it answers, and jevify found no way to switch that off. If "
            "the server has a setting for it, put that in endpoint.extra_body. Or give the model "
            f"room to think with {flag('think_tokens', 2048)} (prompt.think_tokens)."
        )
    if channel and statuses == {403}:
        return channel.http.key_advice
    if empty := [one for one in symptoms if isinstance(one, EmptyReplyError)]:
        return _LOST_BATCH if any(one.is_lost for one in empty) else _ENDS_AT_ONCE
    if channel is None or (had_rows and trial.advice):
        return None
    if had_rows:
        return _WRONG_REPLIES
    if statuses and statuses <= {404, 405}:
        return f"No route answers for this model. Check the URL, and {flag('model', 'NAME')}."
    if trial.has_seen(TooLongError):
        return "Even a short question does not fit the model's context. Give it a longer context."
    if 200 not in statuses and not await is_healthy(trial):
        return (
            "The server also refuses a plain request, so logprobs are not the cause. See its "
            "replies above, and check that the model is one that writes text."
        )
    if trial.has_seen(DraftedTokenError):
        return "If the server uses speculative decoding, switch that off."
    if tried_estimates:
        return None
    if any(map(_is_a_wrong_reply, symptoms)):
        return _WRONG_REPLIES
    return f"Turn logprobs on in the server, or accept estimates: {flag('allow_estimate', True)}."


def _is_a_wrong_reply(symptom: Exception) -> bool:
    """A route that only some servers have, such as /tokenize, may mean anything on the others."""
    if not isinstance(symptom, VerificationError) or isinstance(symptom, MissingRowsError):
        return False
    return bool(symptom.evidence) and "completions" in symptom.evidence.url
