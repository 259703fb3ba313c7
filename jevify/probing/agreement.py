"""Rungs that read the same prompt must give the same row."""

from contextlib import suppress
from itertools import combinations

from jevify.core.errors import RefusedError, VerificationError
from jevify.core.flags import flag
from jevify.core.rows import FRAGMENT, Row, Token
from jevify.probing.trial import AGREEMENT, LABELS, Trial, gap
from jevify.recipe.record import Mode, Proof, RungName
from jevify.rungs.prompt_rows import PromptRowRung
from jevify.rungs.protocol import ExactRung
from jevify.rungs.reply_logprobs import ReplyLogprobs
from jevify.wire.showing import keeping_the_latest

Pair = frozenset[RungName]


async def cross_check(
    trial: Trial, proofs: dict[RungName, Proof], insisted: str | None
) -> tuple[dict[RungName, Proof], set[Pair]]:
    """The proofs that still stand, and the pairs of rungs that were seen to agree."""
    proofs = dict(proofs)
    agreeing: set[Pair] = set()
    names = [
        n for n, p in proofs.items() if p.proven and not p.thinks and n not in ("sampled", "native")
    ]
    if "echo" in names and (wrong := await _witness_echo(trial, proofs["echo"])):
        proofs["echo"] = _disproved(f"its logprobs differ from the reply's by {wrong:.2f} nats")
        names.remove("echo")
    pairs = [(a, b) for a, b in combinations(names, 2) if proofs[a].mode == proofs[b].mode]
    paired = [name for name in names if any(name in pair for pair in pairs)]
    rows = {name: await _row(trial, name, proofs[name]) for name in paired}
    standing = dict(proofs)
    for first, second in pairs:
        one, other = rows[first], rows[second]
        if one.index != other.index:
            trial.note(
                f"The server builds a different prompt for {first} than for {second}, so jevify "
                "never combines their logprobs."
            )
        elif (apart := await _gap(trial, one, second, proofs[second], other)) is None:
            continue
        elif apart <= AGREEMENT:
            agreeing.add(frozenset((first, second)))
        else:
            suspects = {second: first}
            if second != "echo":  # Against echo, the other rung is believed.
                suspects[first] = second
            for name, rival in suspects.items():
                if name == insisted and name != "echo":
                    trial.note(
                        f"You chose {name}, but its logprobs differ from those of {rival}, so one "
                        "of the two may be wrong."
                    )
                else:
                    standing[name] = _disproved(
                        f"it differs from {rival} by {apart:.2f} nats on one prompt; check the "
                        "server's logprob settings"
                    )
            trial.advice.append(
                f"If you know which of these rungs is right, choose it with {flag('rung', 'NAME')}."
            )
    return standing, agreeing


async def _row(trial: Trial, name: RungName, proof: Proof) -> Row:
    rung, prompt = trial.source.rung(name, proof), trial.prompt(proof.mode)
    with keeping_the_latest() as latest:
        if isinstance(rung, PromptRowRung):
            row = await rung.top(prompt, proof.top_k)
        else:
            row = await rung.read(prompt, LABELS.spellings)
    if latest:
        trial.evidence[name] = latest[0]
    return row


async def _gap(trial: Trial, witness: Row, name: RungName, proof: Proof, row: Row) -> float | None:
    """Compare the tokens that both rows list. Failing that, score the witness's best."""
    apart = gap(witness, row)
    rung, prompt = trial.source.rung(name, proof), trial.prompt(proof.mode)
    named = [t for t in witness.tokens if t.text.strip() and FRAGMENT not in t.text]
    if apart is None and named and isinstance(rung, ExactRung):
        text = named[0].text if rung.can_append(prompt, named[0].text) else named[0].text.lstrip()
        with suppress(VerificationError):
            (scored,) = await rung.score(prompt, [text])
            apart = gap(witness, Row((Token(scored.text, scored.logprob),), 1.0))
    return apart


async def _witness_echo(trial: Trial, echo: Proof) -> float | None:
    """A reply is a witness even where it names only its own token. Returns a gap too wide."""
    with suppress(RefusedError, VerificationError):
        reply = trial.rung(ReplyLogprobs, echo.but(temperature=1.0 if echo.top_k else 0.0))
        witness = await reply.top(trial.prompt(echo.mode), max(1, echo.top_k))
        apart = await _gap(trial, witness, "echo", echo, await _row(trial, "echo", echo))
        if apart and apart > AGREEMENT:
            return apart
    return None


def _disproved(reason: str) -> Proof:
    return Proof(proven=False, reason=reason)


def stand_ins(
    chosen: RungName, proofs: dict[RungName, Proof], agreeing: set[Pair], prefill: str, mode: Mode
) -> list[RungName]:
    return [
        name
        for name, proof in proofs.items()
        if proof.proven
        and frozenset((chosen, name)) in agreeing
        and proof.mode == mode
        and (proof.continues or not prefill)
    ]
