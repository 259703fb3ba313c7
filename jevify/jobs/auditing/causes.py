"""The experiments that tell the other causes apart. Each holds still what the others vary.

An experiment has few rows, so they count only where the weights are the same, and only at
`TIMES_THE_LIMIT` times the limit. A date in a template is not a difference.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import starmap, zip_longest
from statistics import fmean

from jevify.core.display import counted, shorten
from jevify.jobs.auditing import prompts
from jevify.jobs.auditing.divergence import gap
from jevify.jobs.auditing.observations import Observation
from jevify.jobs.auditing.result import Cause, Finding
from jevify.jobs.auditing.sides import Kind, Side, read_both
from jevify.jobs.auditing.weights import TIMES_THE_LIMIT, Measure, Pair

_AROUND = 30
_DATE = re.compile(r"\d{1,2} [A-Z][a-z]+ \d{4}|[A-Z][a-z]+ \d{1,2}, \d{4}|\d{4}-\d\d-\d\d")
# One side may show the start token, and the other not.
_START_TOKENS = re.compile(r"(<[^<>\s]+>|\[[A-Za-z]+\])*")
_NAMES = ("the reference", "this server")


@dataclass(frozen=True)
class Experiments:
    """One test for each cause of a difference, on both sides."""

    reference: Side
    audited: Side
    measure: Measure
    max_kl: float

    async def run(self) -> dict[Cause, Finding]:
        in_chat = self.reference.traits.reads_chat and self.audited.traits.reads_chat
        talks = await self._read("conversation", len(prompts.CONVERSATIONS)) if in_chat else []
        tokenizer, extra = self._tokenizer(talks)
        weights = self.measure.finding(self.max_kl)
        rows_tell = weights.outcome == "same"
        template = self._template(talks, extra, rows_tell)
        return {
            "weights": weights,
            "template": template,
            "tokenizer": tokenizer,
            "context": await self._context(
                rows_tell, template.outcome == tokenizer.outcome == "same"
            ),
            "images": await self._images(rows_tell and template.outcome == "same"),
        }

    def _tokenizer(self, talks: Sequence[Pair]) -> tuple[Finding, int | None]:
        """Also how many tokens the audited side puts before every prompt, if that is all."""
        pairs, is_plain = self.measure.pairs, self.measure.kind == "text"
        extras = [_extra(pair) for pair in pairs]
        if None in extras:
            return Finding("not tested", "One of the servers does not count tokens."), None
        # The template's share is the same in each message.
        usual = max(extras, key=extras.count) or 0
        odd = [
            pair
            for pair, extra in zip(pairs, extras, strict=True)
            if extra != usual or not (usual or pair.has_equal_tokens)
        ]
        if odd:
            return Finding("differs", _where_tokens_part(odd[0])), None
        # A start token is often doubled only where a template writes one too.
        in_chat = {_extra(talk) for talk in talks} - {None}
        is_doubled = in_chat in ({1}, {-1}) and not _parting(talks)
        if is_doubled or (usual and is_plain):
            extra = (in_chat.pop() or 0) if is_doubled else usual
            more = f"{counted(abs(extra), 'token')} more on {_NAMES[extra > 0]}"
            evidence = f"Every prompt has {more}. Its start token may be doubled."
            return Finding("differs", evidence), extra
        apart = ", apart from the chat template's tokens" if usual else ""
        return Finding("same", f"{len(pairs)} texts have the same token counts{apart}."), 0

    def _template(self, talks: Sequence[Pair], extra: int | None, rows_tell: bool) -> Finding:
        if not talks:
            return Finding("not tested", "One of the servers is read without a chat template.")
        for name, own, other in _both_ways(talks):
            if _drops_system(own) and not _drops_system(other):
                return Finding("differs", f"A system message does not reach the model on {name}.")
        whole = [talk for talk in talks if talk.reference.rows and talk.audited.rows]
        if parting := _parting(whole):
            return Finding("differs", parting)
        is_seen = bool(whole) and all(t.reference.rendered and t.audited.rendered for t in whole)
        if not is_seen and (extra is None or not whole):
            return Finding(
                "not tested",
                "One of the servers does not show its template, and token counts cannot tell.",
            )
        for talk in whole:
            if extra is not None and _extra(talk) not in (extra, None):
                return Finding("differs", f"The same conversation has {_lengths(talk)}.")
        if rows_tell and (kl := self._far_apart(whole)):
            return Finding(
                "differs", f"The texts agree, but conversations differ by {kl:.2g} nats."
            )
        how = "are rendered alike" if is_seen else "have the same token counts"
        return Finding("same", f"{len(whole)} conversations {how}.")

    async def _context(self, rows_tell: bool, is_chat_alike: bool) -> Finding:
        # The chat route is the one that people use, and has a cache where prompt rows have none.
        kind: Kind = (
            "long message" if is_chat_alike or self.measure.kind == "message" else "long text"
        )
        pairs, reached = await self._read(kind, len(prompts.long_texts())), ""
        for start in range(0, len(pairs), prompts.ENDINGS):
            group = pairs[start : start + prompts.ENDINGS]
            for name, own, other in _both_ways(group):
                if own[0].is_cut and not other[0].is_cut:
                    return Finding("differs", f"On {name} a long prompt is cut: {own[0].refusal}.")
            if refusals := [o.refusal for pair in group for o in pair[1:] if o.refusal]:
                so_far = f"Nothing differs up to {reached}. A longer" if reached else "A long"
                evidence = f"{so_far} prompt was refused: {shorten(refusals[0], 120)}"
                return Finding("same" if reached else "not tested", evidence)
            if self.measure.is_on_equal_tokens and _extra(group[0]) not in (0, None):
                return Finding("differs", f"A long prompt has {_lengths(group[0])}.")
            if _extra(group[0]) is None and not rows_tell:
                return Finding(
                    "not tested",
                    "One of the servers does not count tokens, so a cut cannot be seen.",
                )
            tokens, characters = group[0].reference.length, len(prompts.long_texts()[start])
            reached = f"{tokens:,} tokens" if tokens else f"{characters:,} characters"
            if rows_tell and (kl := self._far_apart(group)):
                return Finding(
                    "differs",
                    f"Short texts agree, but after {reached} the rows differ by {kl:.2g} nats.",
                )
        also = ", and the rows after it agree" if rows_tell else ""
        return Finding("same", f"A prompt of {reached} is not cut{also}.")

    async def _images(self, rows_tell: bool) -> Finding:
        traits = self.reference.traits, self.audited.traits
        if not all(one.reads_chat for one in traits):
            return Finding("not tested", "One of the servers is read without a chat template.")
        if not any(one.reads_images for one in traits):
            return Finding("not tested", "Pictures are not proven on either server.")
        for name, one in zip(_NAMES, traits, strict=True):
            if one.failed_on_images:
                return Finding(
                    "differs", f"Pictures are not proven on {name}: {one.images_reason}."
                )
            if not one.reads_images:
                return Finding("not tested", f"The probe of {name} did not try pictures.")
        bare, shown = await self._read("picture", 2)
        if refusal := next((o.refusal for o in (*bare[1:], *shown[1:]) if o.refusal), None):
            return Finding("not tested", f"The picture was refused: {shorten(refusal, 120)}")
        ours, theirs = (
            (b.length or 0) - (a.length or 0) for a, b in zip(bare[1:], shown[1:], strict=True)
        )
        # A template may put a line break or two beside an image.
        if ours and theirs and abs(ours - theirs) > 2:
            return Finding(
                "differs",
                f"A picture takes {ours} tokens on the reference and {theirs} on this server, so "
                "they scale it differently.",
            )
        if rows_tell and (kl := self._far_apart([shown])):
            return Finding(
                "differs", f"The texts agree, but after a picture the rows differ by {kl:.2g} nats."
            )
        size = f" It takes {ours} tokens." if ours else ""
        return Finding("same", f"Both servers see a picture.{size}")

    async def _read(self, kind: Kind, count: int) -> list[Pair]:
        read = await read_both(self.reference, self.audited, kind, range(count))
        return [Pair("", *both) for both in zip(*read, strict=True)]

    def _far_apart(self, pairs: Sequence[Pair]) -> float | None:
        rounding = self.reference.traits.rounding + self.audited.traits.rounding
        gaps = [gap(p.reference.rows[-1], p.audited.rows[-1], rounding).kl for p in pairs]
        kl = fmean(gaps) if gaps else 0.0
        return kl if kl > TIMES_THE_LIMIT * self.max_kl + self.measure.noise else None


def _extra(pair: Pair) -> int | None:
    ours, theirs = pair.reference.length, pair.audited.length
    return None if ours is None or theirs is None else theirs - ours


def _lengths(pair: Pair) -> str:
    return (
        f"{pair.reference.length} tokens on the reference and {pair.audited.length} on this server"
    )


def _both_ways(pairs: Sequence[Pair]) -> list[tuple[str, list[Observation], list[Observation]]]:
    ours, theirs = [p.reference for p in pairs], [p.audited for p in pairs]
    return [(_NAMES[1], theirs, ours), (_NAMES[0], ours, theirs)]


def _drops_system(talks: Sequence[Observation]) -> bool:
    short, long = talks[prompts.SHORT_SYSTEM], talks[prompts.LONG_SYSTEM]
    return bool(short.refusal) or (short.length is not None and short.length == long.length)


def _parting(talks: Sequence[Pair]) -> str | None:
    """The first place where two rendered prompts part."""
    renders = ((talk.reference.rendered or "", talk.audited.rendered or "") for talk in talks)
    return next(filter(None, starmap(_where_texts_part, filter(all, renders))), None)


def _where_texts_part(ours: str, theirs: str) -> str | None:
    ours, theirs = (_DATE.sub("DATE", text) for text in (ours, theirs))
    shorter, longer = sorted((ours, theirs), key=len)
    if longer.endswith(shorter) and _START_TOKENS.fullmatch(longer.removesuffix(shorter)):
        return None
    at = next(at for at, (a, b) in enumerate(zip_longest(ours, theirs)) if a != b)
    shared, after = ours[max(0, at - _AROUND) : at], slice(at, at + _AROUND)
    return f"After {shared!r}, the reference has {ours[after]!r} and this server {theirs[after]!r}."


def _where_tokens_part(pair: Pair) -> str:
    ours, theirs = pair.reference, pair.audited
    told = f"{shorten(pair.text, 40)!r} has {_lengths(pair)}."
    for one, other in zip(ours.tokens[1:], theirs.tokens[1:], strict=False):
        if one[1] != other[1] and None not in (one[1], other[1]):
            return (
                f"{told} The first tokens that differ are {one[0]!r} (id {one[1]}) and "
                f"{other[0]!r} (id {other[1]})."
            )
    return told
