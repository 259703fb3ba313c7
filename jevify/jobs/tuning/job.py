"""The job: tune on labelled items, and save the fit beside the recipe's others."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from jevify.core import blocking
from jevify.core.display import counted
from jevify.core.errors import InputError, JevifyError, blames_the_server
from jevify.core.files import Warn
from jevify.core.flags import flag
from jevify.core.privacy import as_private_as
from jevify.jobs.tuning.readings import Readings
from jevify.jobs.tuning.result import TuningResult
from jevify.jobs.tuning.tuner import TuneOptions, Tuner
from jevify.pipeline.inputs import Inputs
from jevify.pipeline.planning import files_of_one_place, files_to_rotate
from jevify.pipeline.runner import Runner
from jevify.pipeline.stores.manifests import make_manifest
from jevify.pipeline.stores.tuning_journal import TuningStore
from jevify.prompting.rotations import can_rotate
from jevify.recipe.schema import Recipe
from jevify.recipe.storage import RecipeFile, save_fit
from jevify.recipe.tunings import fit_for
from jevify.runs.folder import resume
from jevify.runs.manifest import Selection, begun_in
from jevify.suites import Item
from jevify.suites.loading import ParsedSuite, SuiteSource


def tune(suite: SuiteSource, inputs: Inputs, chosen: TuneOptions, out: Path | None) -> TuningResult:
    """With `out`, the readings outlive the process."""
    if inputs.is_nearest:
        raise InputError(
            f"{flag('nearest')} cannot be tuned, since its answers never use a tuning. Drop it."
        )
    RecipeFile.read(inputs.recipe_path).require_writable()
    begun = begun_in(out)
    parsed = ParsedSuite(suite, inputs.settings_of(begun))
    whole, items, selection = inputs.read_suite(parsed, begun)
    opening = inputs.runner_settings(
        tuned=False, files_to_rotate=files_to_rotate(items, whole.items)
    )
    items = _without_unmoved_golds(items, inputs.progress.warn)
    with closing(opening.open(inputs.progress)) as runner, as_private_as(whole.paths):
        found = _fit(runner, items, selection, chosen, out)
    if found.saved:
        save_fit(inputs.recipe_path, found.tuning, inputs.progress.warn)
    found.notes.extend(_about_older_fits(inputs.recipe, items, found))
    warnings = tuple(inputs.progress.warnings)
    return replace(found, recipe=inputs.recipe_path, skipped=whole.left_out, warnings=warnings)


def _without_unmoved_golds(items: Sequence[Item], warn: Warn) -> Sequence[Item]:
    """They would reward a prompt, a temperature and a threshold for favouring that place."""
    if not (files := files_of_one_place(items)):
        return items
    kept = [one for one in items if one.file not in files or one.pair or can_rotate(one.question)]
    found = "The right answer always has the same position among the options"
    if 2 * len(kept) < len(items):
        raise InputError(
            f"{found}, and the options cannot be rotated, so a tuning would learn to favour that "
            "position. Shuffle the options in the file."
        )
    unmoved = len(items) - len(kept)
    left_out = (
        f" That leaves out {counted(unmoved, 'row')} whose order is fixed." if unmoved else ""
    )
    warn(f"{found}, so the options are rotated and the answers mapped back.{left_out}")
    return kept


def _fit(
    runner: Runner,
    items: Sequence[Item],
    selection: Selection | None,
    chosen: TuneOptions,
    out: Path | None,
) -> TuningResult:
    session, progress, store = runner.session, runner.progress, TuningStore(out)
    tuner, has_pictures = Tuner(session, items, chosen), any(item.pictures for item in items)
    runner.require([items[0].question], items)

    async def work() -> TuningResult:
        # The server's failure says nothing about a row or a prompt, and must not choose one.
        asking = runner.asking(store, images=has_pictures, stops_at=blames_the_server)
        async with asking as opened:
            found = await tuner.run(Readings(runner, opened, store))
        return replace(found, requests=runner.requests + session.watch.requests)

    with ExitStack() as stack:
        if store.journal:
            manifest = replace(make_manifest(runner.planner, items, "tune"), selection=selection)
            stack.enter_context(
                resume(store.journal, manifest, store.recall, same_model=session.same_model)
            )
        least, most = tuner.cost
        amount = f"{least:,} to {most:,}" if most > least else f"{least:,}"
        unit = "rounds of sampling" if session.record.rung == "sampled" else "requests"
        progress.say(
            f"Tuning takes {amount} {unit}, plus a few checks of the server and any follow-up "
            f"requests. For comparison, one eval takes {len(items):,}."
            + (f" {len(store.readouts):,} are already done." if store.readouts else "")
        )
        try:
            return blocking.wait(work(), progress.say_interrupted)
        except (KeyboardInterrupt, JevifyError):
            if store.readouts and out:
                progress.say(
                    f"Stopped. {len(store.readouts):,} readings are kept; run it again to go on."
                )
            elif store.readouts:
                progress.say(
                    f"Stopped. Next time, give {flag('out')} so that tuning can be resumed."
                )
            raise


def _about_older_fits(recipe: Recipe, items: Sequence[Item], found: TuningResult) -> Iterator[str]:
    saved = recipe.tuning.fits if recipe.tuning else []
    fits = [fit for fit in saved if fit.examples == found.tuning.examples]
    older = fit_for(items[0].question, fits)
    if older and not found.saved:
        effect = "still applies" if recipe.is_current(older) else "no longer applies"
        yield f"The recipe's older tuning remains, and {effect}. You can delete it by hand."
    elif older and older.threshold and not found.tuning.threshold:
        yield "The older tuning's threshold no longer applies: no answer is marked as abstained."
    if found.saved and any(fit.applies_to is None for fit in fits):
        yield (
            "The recipe keeps a tuning that does not say what it was fitted on, and so applies "
            "to every other question. Give it an applies_to, or delete it."
        )
