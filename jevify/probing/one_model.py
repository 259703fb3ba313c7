"""One model must answer every request. A gateway may send some of them to other weights.

The probe's replies to equal requests are compared. Where two stand far apart, that request is
repeated: noise then scatters or stays away, and two models give two groups. Far apart means by
over 0.25 nats, and by much more than the other replies. Without logprobs, replies that name two
hosts are enough to refuse the server.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import combinations, product
from math import log
from typing import Any

from jevify.core.errors import RefusedError, ServerError, VerificationError
from jevify.core.rows import FLOOR, NAMELESS, Position
from jevify.probing.trial import AGREEMENT, LIKELY, Trial
from jevify.recipe.record import Proof
from jevify.rungs.channel import Answered
from jevify.rungs.reply_logprobs import ReplyLogprobs
from jevify.wire.replies import prompt_position

# A model that gets a tenth of the requests escapes so many replies 1 time in 100.
_REPLIES_COMPARED = 44
_FEWEST_REPEATS, _MOST_REPEATS = 12, 60
_TIMES_THEIR_WIDTH = 8  # how far apart two groups must be
_CERTAIN = log(0.95)
_FEW_TOKENS = 64
_LAST_ROWS = 6  # of a prompt: the answer's, and the template's behind it
_SIZES_OF_A_LIST = ("logprobs", "top_logprobs", "n_probs")
_PROBABILITIES = {"noul", "probability", "probabilities"}  # in a decision route's answer


class _Read:
    """One reply, as the values that can be compared with another's."""

    def __init__(self, answered: Answered) -> None:
        self.request, self._reply, origin = answered
        # A hosted API changes its fingerprint with no change of weights.
        self.host = ", ".join(f"{f} {v!r}" for f, v in sorted(origin) if f != "system_fingerprint")
        self.origin, self.id = origin, self._reply.id

    @cached_property
    def key(self) -> str:
        body = {k: v for k, v in self.request.body.items() if k not in _SIZES_OF_A_LIST}
        return json.dumps([self.request.route, body], default=str)

    @cached_property
    def rows(self) -> list[dict[object, float]]:
        reply, body = self._reply, self.request.body
        if reply.decided:
            return [dict(_probabilities_in(reply.decided.get("answers")))]
        positions: Sequence[Position] = reply.positions[:1]
        if reply.prompt_rows:
            last = reply.prompt_rows[-_LAST_ROWS:]
            with suppress(VerificationError):
                positions = [prompt_position(row, with_rivals=True) for row in last]
        elif body.get("echo") or "logprob_start_len" in body:
            positions = reply.positions[: reply.prompt_tokens][-_LAST_ROWS:]
        rows: list[dict[object, float]] = [
            {
                (t.text, t.id): t.logprob
                for t in (one.token, *reversed(one.rivals))
                if t.logprob > FLOOR
            }
            for one in positions
        ]
        return rows if any(value > LIKELY for row in rows for value in row.values()) else []

    @property
    def is_certain(self) -> bool:
        return all(max(row.values(), default=0.0) > _CERTAIN for row in self.rows)

    @property
    def is_cheap(self) -> bool:
        """Pictures and reasoning take too long to be repeated."""
        return ";base64," not in self.key and (self._reply.completion_tokens or 0) <= _FEW_TOKENS

    def gap(self, other: "_Read") -> float:
        """The most that a likely token's logprob differs by, in nats."""
        lists_the_top = not self.request.body.keys() & {"logprob_token_ids", "token_ids_logprob"}
        gaps = [0.0]
        for pair in zip(self.rows, other.rows, strict=False):
            for ours, theirs in (pair, pair[::-1]):
                # A token that a list of the top lacks is below all that it has, but its own.
                is_whole = lists_the_top and len(theirs) > 2 and not _has_nameless(theirs)
                ceiling = sorted(theirs.values())[1] if is_whole else 0.0
                gaps += [v - theirs.get(token, ceiling) for token, v in ours.items() if v > LIKELY]
        return max(gaps)


def _has_nameless(row: dict[object, float]) -> bool:
    """Such a row may list a token that another row has by its text."""
    return any(isinstance(key, tuple) and NAMELESS in key for key in row)


def _probabilities_in(data: Any, path: tuple[object, ...] = ()) -> Iterator[tuple[object, float]]:
    if isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield from _probabilities_in(value, (*path, key))
    elif isinstance(data, float) and 0 < data <= 1 and _PROBABILITIES & {*path}:
        yield path, log(data)


async def require_one_model(trial: Trial) -> float:
    """Returns the noise that it met, if it had to look closer."""
    channel = trial.source.channel
    if not (channel and (transcript := channel.transcript)):
        return 0.0
    rung = ReplyLogprobs(channel, Proof(proven=False))  # Any rung can send a request again.
    by_request: dict[str, list[_Read]] = defaultdict(list)
    for read in map(_Read, transcript):
        by_request[read.key].append(read)
    _require_fresh_replies(list(by_request.values()))

    async def again(read: _Read) -> list[_Read]:
        before = len(transcript)
        with suppress(RefusedError, VerificationError):
            await rung.post(read.request)
        return [new for new in map(_Read, transcript[before:]) if new.rows]

    repeats = [rows for reads in by_request.values() if (rows := [r for r in reads if r.rows])]
    # Where a model is certain, other weights are likely to agree.
    telling = [reads for reads in repeats if not reads[0].is_certain] or repeats
    cheap = [reads for reads in telling if reads[0].is_cheap]
    if not cheap:
        _require_one_host(by_request.values())
    for _ in range(_REPLIES_COMPARED if cheap else 0):
        if sum(len(reads) for reads in telling if reads[1:]) >= _REPLIES_COMPARED:
            break
        # A second reply to a request makes its first count too.
        reads = min(cheap, key=lambda reads: (len(reads), len(reads[0].key)))
        reads += await again(reads[0])
    if not (earlier := _farthest_apart(repeats)):
        return 0.0
    # From here on, a cache holds the whole prompt.
    await again(earlier[0])
    series: list[_Read] = []
    for _ in range(_MOST_REPEATS):
        series += await again(earlier[0])
        if len(series) >= _FEWEST_REPEATS and (groups := _two_groups(series, earlier)):
            raise _several_models(*groups)
    return round(_width(series), 4)


def _farthest_apart(repeats: Sequence[list[_Read]]) -> list[_Read] | None:
    """The replies to one request, if they differ by far more than the server's usual noise."""
    widths = list(map(_width, repeats))
    usual = max((width for width in widths if width <= AGREEMENT), default=0.0)
    if max(widths, default=0.0) <= AGREEMENT + 2 * usual:
        return None
    return repeats[widths.index(max(widths))]


def _two_groups(
    series: list[_Read], earlier: list[_Read]
) -> tuple[list[_Read], list[_Read]] | None:
    """Two narrow groups that are far apart: those of two hosts, or two that hold most replies."""
    reach = _width(series) / _TIMES_THEIR_WIDTH
    groups: list[list[_Read]] = []
    for read in (*series, *earlier):
        if own := next((group for group in groups if group[0].gap(read) <= reach), None):
            own.append(read)
        elif read in series:
            groups.append([read])
    for one, other in combinations([group for group in groups if group[1:]], 2):
        are_most = 3 * sum(read in series for read in (*one, *other)) >= 2 * len(series)
        hosts = [{read.host for read in group} for group in (one, other)]
        are_named = len(hosts[0]) == len(hosts[1]) == 1 and hosts[0] != hosts[1]
        apart = min(a.gap(b) for a, b in product(one, other))
        is_far = apart > max(AGREEMENT, _TIMES_THEIR_WIDTH * max(_width(one), _width(other)))
        if is_far and (are_most or are_named):
            return one, other
    return None


def _width(reads: Sequence[_Read]) -> float:
    return max((one.gap(other) for one, other in combinations(reads, 2)), default=0.0)


def _several_models(one: list[_Read], other: list[_Read]) -> ServerError:
    origins = [set().union(*(read.origin for read in group)) for group in (one, other)]
    names = [
        ", ".join(f"{field} {value!r}" for field, value in sorted(own - theirs)[:3])
        for own, theirs in (origins, origins[::-1])
    ]
    groups = [
        f"{len(group)} from {name}" if all(names) else str(len(group))
        for group, name in zip((one, other), names, strict=True)
    ]
    return ServerError(
        f"More than one model answers at this address: the replies to one request fall into two "
        f"groups ({' and '.join(groups)}), {one[0].gap(other[0]):.2f} nats apart",
        _how_to_pin(one[0]),
        code="several_models",
    )


def _require_fresh_replies(repeats: Sequence[list[_Read]]) -> None:
    """A stored reply comes back with its id. An id that other requests get too means nothing."""
    times = Counter((read.id, read.key) for reads in repeats for read in reads if read.id)
    is_its_own = len({id_ for id_, _ in times}) == len(times) > 1
    if is_its_own and max(times.values()) > 2:
        raise ServerError(
            "A repeated request gets a stored reply, with the same id. No check would reach the "
            "model, so a change of model would go unseen",
            "Switch off the gateway's cache of replies, or put the header that skips it in "
            "endpoint.headers.",
            code="stored_replies",
        )


def _require_one_host(repeats: Iterable[list[_Read]]) -> None:
    for reads in repeats:
        if len(hosts := sorted({read.host for read in reads if read.host})) > 1:
            raise ServerError(
                f"More than one host answers at this address ({hosts[0]} and {hosts[1]}), and "
                "there are no logprobs to show that they hold the same model",
                _how_to_pin(reads[0]),
                code="several_models",
            )


def _how_to_pin(read: _Read) -> str:
    if provider := dict(read.origin).get("provider"):
        pinned = json.dumps({"provider": {"only": [provider], "allow_fallbacks": False}})
        return f"Pin one provider. On OpenRouter, put {pinned} in endpoint.extra_body."
    return "Pin one of them in the gateway, or probe a server at its own address."
