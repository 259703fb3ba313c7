"""The job: tune on labelled items, and save the fit beside the recipe's others."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from jevify.core import blocking
from jevify.core.errors import JevifyError
from jevify.core.progress import Progress
from jevify.jobs.tuning.readings import Readings
from jevify.jobs.tuning.result import TuningResult
from jevify.jobs.tuning.tuner import TuneOptions, Tuner
from jevify.pipeline.stores.manifests import make_manifest
from jevify.pipeline.stores.tuning_journal import KeptReading, Key, readings_in
from jevify.recipe.schema import Recipe
from jevify.recipe.storage import RecipeFile
from jevify.recipe.tunings import Tunings, fit_for
from jevify.runs.folder import resume
from jevify.session import Session
from jevify.suites import Item


def run_tuning(
    session: Session,
    items: Sequence[Item],
    chosen: TuneOptions,
    recipe: Path,
    out: Path | None,
    progress: Progress,
) -> TuningResult:
    """`session` must be untuned. With `out`, the readings outlive the process."""
    tuner = Tuner(session, items, chosen)
    session.require(items)
    journal = readings_in(out) if out else None
    kept: dict[Key, KeptReading] = {}

    def recall(entry: KeptReading) -> None:
        kept[entry.key] = entry

    def commit(held: list[KeptReading | None]) -> None:
        entries = [entry for entry in held if entry]
        if journal:
            journal.append(entries)
        kept.update((entry.key, entry) for entry in entries)

    async def work() -> TuningResult:
        async with session, session.run(commit, images=any(i.images for i in items)) as run:
            found = await tuner.run(Readings(session, run, kept, progress))
        return replace(found, requests=run.requests, recipe=recipe)

    with (
        resume(journal, make_manifest(session, items, "tune"), recall) if journal else nullcontext()
    ):
        least, most = tuner.cost
        unit = "rounds of sampling" if session.record.rung == "sampled" else "requests"
        progress.say(
            f"Tuning takes {least:,}{f' to {most:,}' * (most > least)} {unit}, plus a few checks "
            f"and any second looks at a label. One eval takes {len(items):,}."
            + f" {len(kept):,} are already done."
            * bool(kept)
        )
        try:
            found = blocking.wait(work(), progress.say_interrupted)
        except (KeyboardInterrupt, JevifyError):
            if kept:
                goes_on = f"{len(kept):,} readings are kept; run it again to go on."
                progress.say(f"Stopped. {goes_on if out else 'With `out`, tuning can be resumed.'}")
            raise
    if found.saved:
        # Read again, so that an edit or another fit made meanwhile is not lost.
        file = RecipeFile.read(recipe)
        tunings = file.parse().tuning or Tunings(version=2)
        file.with_block("tuning", tunings.with_fit(found.tuning)).save(progress.warn)
    found.notes.extend(_about_older_fits(session.recipe, items, found))
    progress.warn(*session.unchecked_origins())
    return replace(found, warnings=tuple(progress.warnings))


def _about_older_fits(recipe: Recipe, items: Sequence[Item], found: TuningResult) -> Iterator[str]:
    fits = recipe.tuning.fits if recipe.tuning else []
    older = fit_for(items[0].question, fits)
    if older and not found.saved:
        effect = "is still applied" if recipe.is_current(older) else "is stale and not applied"
        yield f"The recipe's older tuning remains, and {effect}. Delete it to be rid of it."
    elif older and older.threshold and not found.tuning.threshold:
        yield "The older tuning's threshold no longer applies: no answer is marked as abstained."
    if found.saved and any(fit.applies_to is None for fit in fits):
        yield (
            "The recipe keeps a tuning that does not say what it was fitted on, and so applies "
            "to every other question. Give it an applies_to, or delete it."
        )
