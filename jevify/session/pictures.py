"""A prompt's pictures: each is prepared once, and sent only as far as that is proven."""

import asyncio
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from contextvars import Context
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from jevify.core.content import Content, Part, Values, parts_of, pictures_in
from jevify.core.errors import InputError
from jevify.core.files import MIB
from jevify.core.images import MAX_IMAGES, Image, ImageSource, load_image
from jevify.core.pdf import with_pdf_pages
from jevify.core.places import check_places, places_in
from jevify.core.prompt import Prompt
from jevify.core.questions import Example, Question, State
from jevify.core.tracing import because
from jevify.prompting import wording
from jevify.prompting.labels import choose_labels
from jevify.prompting.wording import Style
from jevify.reading.picture_trials import MOVES_PICTURES, PictureTrials
from jevify.recipe.record import Proof, Record
from jevify.recipe.schema import Recipe
from jevify.rungs.protocol import Rung
from jevify.wire.decisions import DECISION_FORMS

_BYTES_KEPT = 32 * MIB


class PictureLoader:
    """Keeps the latest, since requests that share a picture come together."""

    def __init__(self, max_edge: int | None) -> None:
        self._max_edge = max_edge
        self._kept: OrderedDict[Hashable, tuple[Image, ...]] = OrderedDict()
        self._bytes = 0
        self._loading: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    async def state(
        self, state: State, questions: Sequence[Question], images: Sequence[ImageSource] = ()
    ) -> State:
        """With its pictures ready to be sent. A caller's own `images` are used only this once."""
        given = images or state.images
        if not (given or state.pictures):
            return state
        loaded: list[Image] = []
        for source in given[: MAX_IMAGES + 1]:
            if len(loaded) <= MAX_IMAGES:
                loaded += await self._pages(source, keep=not images)
        _refuse_too_many(max(len(given), len(loaded)))
        values = state.values
        if values:
            values = Values({name: await self._in(one) for name, one in values.items()})
        state = State(await self._in(state.content), tuple(loaded), values)
        if len(loaded) > len(given) and any(places_in(state, one) for one in questions):
            raise InputError(
                "One of the files has several pages, so it is unclear which picture <image N> "
                "means. Give each page as a picture of its own."
            )
        return state

    async def question(self, question: Question) -> Question:
        if not question.pictures:
            return question
        options = [replace(one, content=await self._in(one.content)) for one in question.options]
        return replace(question, options=tuple(options))

    async def style(self, style: Style) -> Style:
        if not any(example.pictures for example in style.examples):
            return style
        examples = []
        for one in style.examples:
            state = await self.state(one.state, [one.question])
            examples.append(Example(state, await self.question(one.question), one.gold))
        return style.but(examples=tuple(examples))

    async def _in(self, content: Content) -> Content:
        if not pictures_in(content):
            return content
        parts: list[Part] = []
        for part in parts_of(content):
            parts += [part] if isinstance(part, str) else await self._pages(part)
        return tuple(parts)

    async def _pages(self, source: ImageSource, keep: bool = True) -> tuple[Image, ...]:
        if isinstance(source, Image) and max(source.size) <= (self._max_edge or max(source.size)):
            return (source,)
        if not (keep and (key := _key_of(source))):
            return await asyncio.to_thread(self._load, source)
        async with self._loading.setdefault(key, asyncio.Lock()):
            if key not in self._kept:
                self._kept[key] = await asyncio.to_thread(self._load, source)
                self._bytes += _size(self._kept[key])
            self._kept.move_to_end(key)
            while self._bytes > _BYTES_KEPT and len(self._kept) > MAX_IMAGES:
                self._bytes -= _size(self._kept.popitem(last=False)[1])
            return self._kept[key]

    def _load(self, source: ImageSource) -> tuple[Image, ...]:
        return tuple(
            load_image(one, self._max_edge) for one in with_pdf_pages([source], MAX_IMAGES)
        )


def _key_of(source: ImageSource) -> Hashable:
    if not isinstance(source, Path):
        return source if isinstance(source, bytes | Image) else None
    with suppress(OSError):  # Loading it says what is wrong.
        return source, (status := source.stat()).st_size, status.st_mtime_ns
    return None


def _size(images: Sequence[Image]) -> int:
    return sum(len(image.data) for image in images)


class PictureNeed(NamedTuple):
    """What a prompt asks of the server."""

    images: int = 0
    in_place: bool = False  # some picture follows text in its message

    @classmethod
    def of(cls, state: State, question: Question, style: Style) -> "PictureNeed":
        if not (state.pictures or question.pictures or any(e.pictures for e in style.examples)):
            return cls()
        check_places(state, question)
        labels = choose_labels(question, style.labels)
        return cls.of_prompt(wording.ask_for_label(state, question, labels, style))

    @classmethod
    def of_prompt(cls, prompt: Prompt) -> "PictureNeed":
        return cls(len(prompt.pictures), prompt.has_placed_pictures)

    def joined_with(self, other: "PictureNeed") -> "PictureNeed":
        return PictureNeed(max(self.images, other.images), self.in_place or other.in_place)

    def is_met_by(self, proof: Proof) -> bool:
        # A `jevify serve` holds the prompt to its own proof.
        may_place = bool(proof.images_in_place or proof.served_recipe)
        return self.images <= proof.images_proven and (may_place or not self.in_place)


class PictureSupport:
    """What the record leaves open is proven on first need, for as long as the session lasts."""

    def __init__(self, recipe: Recipe, record: Record, has_moved: bool) -> None:
        self._record, self._probe_command = record, recipe.probe_command
        self._prompt = Prompt("", recipe.prompt.system, record.prefill)
        self._proofs = {name: proof for name, proof in record.rungs.items() if proof.images}
        if has_moved:  # The same weights may be served with another template for pictures.
            anew = {"images_in_place": None, "images_read": None, "images_beyond": None}
            self._proofs = {name: proof.but(**anew) for name, proof in self._proofs.items()}
        self._proving = asyncio.Lock()

    def require(self, need: PictureNeed) -> None:
        """Refuse what is known not to work. Nothing is sent."""
        if not need.images:
            return
        _refuse_too_many(need.images)
        record = self._record
        reason = record.images_reason or "they were not tried"
        if not (record.images and self._proofs):
            raise InputError(
                f"Images are not proven for this recipe: {reason}. "
                f"To use them, run {self._probe_command} on a server with a vision model."
            )
        problems = [_problem(need, proof, reason) for proof in self._proofs.values()]
        if all(problems):
            raise InputError(problems[0])

    async def able(self, rungs: Sequence[Rung], need: PictureNeed) -> list[Rung]:
        """Those of the rungs that are proven for such a prompt."""
        if not need.images:
            return list(rungs)
        self.require(need)
        seeing = [rung for rung in rungs if rung.name in self._proofs]
        async with self._proving:
            for rung in seeing:
                proof = self._proofs[rung.name]
                if not (need.is_met_by(proof) or _problem(need, proof, "")):
                    # In a context of its own, so that no item's usage counts its requests.
                    await asyncio.create_task(self._prove(rung, need), context=Context())
                if need.is_met_by(self._proofs[rung.name]):
                    return [one for one in seeing if need.is_met_by(self._proofs[one.name])]
        self.require(need)
        raise InputError(
            f"{need.images} pictures do not fit the model's context. Send fewer, or give the "
            "server a longer context."
        )

    async def _prove(self, rung: Rung, need: PictureNeed) -> None:
        proof, trials = self._proofs[rung.name], PictureTrials(rung, self._prompt)
        with because("proof of the pictures' places and number"):
            if need.in_place and proof.images_in_place is None and not proof.served_recipe:
                proof = proof.but(images_in_place=await trials.keeps_places())
            if need.images > proof.images_proven:
                read, beyond = await trials.capacity(need.images)
                proof = proof.but(images_read=read, images_beyond=beyond)
        self._proofs[rung.name] = proof


def _problem(need: PictureNeed, proof: Proof, reason: str) -> str:
    """`reason` is the record's, for a proof that predates its own."""
    if need.in_place and proof.form in DECISION_FORMS and not proof.served_recipe:
        return (
            "On the native rung the server words the prompt, so a picture cannot stand inside "
            "its text or as an option. Put all pictures before the text, or probe another rung."
        )
    if need.in_place and proof.images_in_place is False:
        return (
            f"This server is not proven to keep a picture where it was put: {MOVES_PICTURES}. Use "
            "another server or chat template, or ask with all pictures before the text."
        )
    if need.images > proof.images_proven and (proof.images_beyond or not proof.several_images):
        return (
            f"The prompt has {need.images} pictures, and this server is proven to read only "
            f"{proof.images_proven}: {proof.images_beyond or reason}. Send fewer, or raise the "
            "server's limit and re-run the probe."
        )
    return ""


def _refuse_too_many(count: int) -> None:
    if count > MAX_IMAGES:
        raise InputError(f"{count} images are more than the limit of {MAX_IMAGES}. Send fewer.")
