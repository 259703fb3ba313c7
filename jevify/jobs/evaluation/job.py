"""The job: ask what a run folder lacks."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from jevify.core import blocking
from jevify.core.errors import InputError, JevifyError
from jevify.core.files import Warn
from jevify.core.progress import Advance, Progress
from jevify.core.questions import Question
from jevify.jobs.evaluation.nearest_items import NearestItems
from jevify.pipeline.stores.manifests import make_manifest
from jevify.pipeline.stores.results import as_result
from jevify.prompting.labels import choose_labels, once_had_phrases
from jevify.reading.adjusting import near_misses
from jevify.runs import Result, RunFolder
from jevify.session import Done, Method, Session
from jevify.session.cost_of_words import CostOfWords
from jevify.session.run import LITTLE_PATIENCE, MUCH_PATIENCE
from jevify.suites import Item, select
from jevify.suites.selection import take


@dataclass(frozen=True)
class ItemAsking:
    """How a run's items are asked and scored."""

    method: Method
    pack: bool
    nearest: NearestItems | None

    async def ask(
        self,
        session: Session,
        items: Sequence[Item],
        folder: RunFolder,
        advance: Advance,
        warn: Warn,
        has_answers: bool,
    ) -> None:
        # The items of one state come together, and share its thumbnails.
        thumbnail = lru_cache(maxsize=16)(folder.save_thumbnail)
        counted: set[str] = set()
        cost = CostOfWords(warn)

        async def convert(done: Done) -> Result:
            cost.note(done)
            thumbnails = [await asyncio.to_thread(thumbnail, image) for image in done.state.images]
            result = as_result(done, tuple(thumbnails))
            result = self.nearest.completed(result, done) if self.nearest else result
            if result.id not in counted:  # A replica may have handed it back.
                counted.add(result.id)
                advance(result.correct)
            return result

        def commit(results: list[Result]) -> None:
            folder.append(*results)

        patience = MUCH_PATIENCE if has_answers else LITTLE_PATIENCE
        async with session.run(commit, images=any(item.images for item in items)) as run:
            await run.map(items, convert, method=self.method, pack=self.pack, patience=patience)


AskElsewhere = Callable[[ItemAsking, Sequence[Item], RunFolder, Advance], None]


def check_plan(
    session: Session, items: Sequence[Item], progress: Progress, method: Method, pack: bool
) -> None:
    """Refuse what cannot work, and warn of what will surprise."""
    setups = session.setups
    if method not in ("labels", "cloze"):
        raise InputError(f"`method` is labels or cloze, not {method!r}.")
    if method == "cloze" and (pack or (setups.rotations or 1) > 1):
        raise InputError('`pack` and `rotations` belong to `method="labels"`. Drop them.')
    session.require(items, method=method, pack=pack)

    @lru_cache(maxsize=1024)
    def misses_of(one: Question) -> tuple[str, ...]:
        return near_misses(one, setups.of(one).tuning, setups.fits, pack)

    misses = (misses_of(item.question) for item in (items if setups.fits else ()))
    progress.warn(*setups.notices, *sorted({miss for own in misses for miss in own}))


def run_suite(
    session: Session,
    items: Sequence[Item],
    out: Path,
    progress: Progress,
    *,
    method: Method,
    shard: tuple[int, int] | None,
    pack: bool,
    omissions: tuple[str, ...] = (),
    nearest: NearestItems | None = None,
    elsewhere: AskElsewhere | None = None,
) -> JevifyError | None:
    """Returns the server's failure that stopped the run early, if one did."""
    own = select(nearest.items if nearest else items, shard=shard)
    manifest = make_manifest(session, items, method, shard=shard, pack=pack)
    with RunFolder.open(out, replace(manifest, omissions=omissions)) as folder:
        if method == "labels" and folder.finished:
            _forget_other_labels(session, own, folder, progress)
        ids = [item.id for item in own]
        places = (place for place, id in enumerate(ids) if id not in folder.finished)
        # Items that failed before come last, so that they cannot stop the run ahead of the rest.
        left = take(own, sorted(places, key=lambda place: ids[place] in folder.failed))
        if own and not left:
            progress.say(f"These are the answers that {out} held. No server was asked or checked.")
        try:
            with progress.counting(len(own), len(own) - len(left)) as advance:
                asking = ItemAsking(method, pack, nearest)
                if left and elsewhere:
                    elsewhere(asking, left, folder, advance)
                elif left:
                    has_answers = bool(folder.finished)
                    work = asking.ask(session, left, folder, advance, progress.warn, has_answers)
                    blocking.wait(_then_close(work, session), progress.say_interrupted)
        except (KeyboardInterrupt, JevifyError) as stop:
            if isinstance(stop, KeyboardInterrupt) and session.watch.failure:
                progress.warn(f"The last check failed: {session.watch.failure}")
            progress.say(
                f"The run stopped early. {len(folder.finished):,} items are kept; any that were "
                "read after the last good check are not. Run it again to ask the rest."
            )
            if isinstance(stop, KeyboardInterrupt | InputError):
                raise
            return stop
        folder.tidy(ids)
    progress.warn(*session.unchecked_origins())
    return None


async def _then_close(work: Awaitable[None], session: Session) -> None:
    async with session:
        await work


def _forget_other_labels(
    session: Session, items: Sequence[Item], folder: RunFolder, progress: Progress
) -> None:
    """Results that were asked with other labels than they would be now."""

    def differs(item: Item) -> bool:
        rule, recorded = session.setups.of(item.question).style.labels, folder.finished[item.id]
        if recorded is None:
            return rule == "auto" and once_had_phrases(item.question)
        return recorded != choose_labels(item.question, rule).kind

    if ids := {item.id for item in items if item.id in folder.finished and differs(item)}:
        folder.forget(ids)
        progress.warn(
            f"{len(ids):,} finished items may have been asked with other labels than they get "
            "now. They are asked again, so that the run has one prompt."
        )
