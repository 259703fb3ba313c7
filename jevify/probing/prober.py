"""The probe from start to end: a recipe's settings in, a record out."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from itertools import starmap
from typing import Any

from jevify.core.errors import (
    DriftError,
    InputError,
    RefusedError,
    ThinkingError,
    VerificationError,
)
from jevify.core.flags import flag
from jevify.core.prompt import Prompt
from jevify.core.questions import Question
from jevify.core.rows import LOW_LABEL_MASS
from jevify.probing import agreement, behaviour, chat_template, lengths, vision
from jevify.probing.behaviour import step_of_logits
from jevify.probing.failure import nothing_proven
from jevify.probing.ladder import prove, reason_for
from jevify.probing.one_model import require_one_model
from jevify.probing.prefill import NoLabelError, PrefillResult, find_prefill, without_prefill
from jevify.probing.trial import Trial, long_state
from jevify.probing.workarounds import SWITCH_NAMES
from jevify.prompting.markers import unknown_markers
from jevify.reading import canaries
from jevify.reading.colours import check_colours, colour_prompt
from jevify.reading.picture_trials import MOVES_PICTURES, PictureTrials
from jevify.reading.reader import Reading
from jevify.recipe.record import (
    IMAGES_LEFT_OUT,
    LADDER,
    RECORD_VERSION,
    Mode,
    Proof,
    Record,
    RungName,
)
from jevify.recipe.schema import Recipe
from jevify.rungs.protocol import ExactRung, Rung
from jevify.rungs.source import RungSource
from jevify.wire.ledger import counting
from jevify.wire.showing import keeping_the_latest

Progress = Callable[[str], None]

_SAMPLES_IN_A_PROBE = 32
_LAST_RESORTS: tuple[RungName, ...] = ("sampled", "native")
_OUR_FIELDS = {"model", "messages", "prompt", "max_tokens", "temperature", "top_p", "top_logprobs"}


@dataclass(frozen=True)
class ProbeOptions:
    """What the user insists on or allows in a probe."""

    mode: Mode | None = None
    rung: str | None = None
    allow_estimate: bool = False
    prompt: Question | None = None  # for a model that answers nothing else
    images: bool = True

    def __post_init__(self) -> None:
        if self.mode not in (None, "chat", "raw"):
            raise InputError(f"The mode is chat or raw, not {self.mode!r}.")
        if self.rung not in (None, *LADDER):
            raise InputError(f"No rung is named {self.rung!r}. Use one of: {', '.join(LADDER)}.")
        if self.rung == "sampled" and not self.allow_estimate:
            raise InputError(
                "The sampled rung gives estimates. Accept them with "
                f"{flag('allow_estimate', True)}."
            )


async def run_probe(
    recipe: Recipe, options: ProbeOptions, progress: Progress, other_models: Sequence[str] = ()
) -> Record:
    samples = min(recipe.prompt.samples, _SAMPLES_IN_A_PROBE)
    source = RungSource(recipe.but(prompt=recipe.prompt.but(samples=samples)))
    if source.channel:
        source.channel.http.remember_replies_beside()
        source.channel = replace(source.channel, transcript=[])
    try:
        with counting() as ledger:
            record = await _Prober(
                Trial(source, custom_question=options.prompt, other_models=other_models),
                options,
                progress,
            ).run()
        return record.but(requests=ledger.requests)
    finally:
        await source.close()


async def check_record(recipe: Recipe, progress: Progress) -> Record:
    """Prove the record again, as it stands."""
    record = recipe.proven()
    record.refuse_if_outdated(recipe.probe_command)
    source, system = RungSource(recipe, record), recipe.prompt.system
    try:
        rungs = source.proven_rungs(record)
        progress("Asking the test questions")
        await canaries.check_canaries(rungs, record, system, images=record.images)
        template = colour_prompt(system, record.prefill)
        has_system = system and record.mode == "chat"
        if has_system and not await chat_template.keeps_the_system_message(
            rungs[0], template, record.noise
        ):
            raise DriftError("The system message (prompt.system) no longer reaches the model")
        for rung in rungs:
            progress(f"Checking {rung.name}")
            try:
                if rung.proof.frame:
                    repeated = template.but(content=long_state())
                    for _ in range(2):
                        await behaviour.one_request(rung, repeated)
                if rung.proof.images:
                    await check_colours(rung, template, bool(record.canary_tokens))
                if (
                    rung.proof.images_in_place
                    and not await PictureTrials(rung, template).keeps_places()
                ):
                    raise VerificationError(
                        f"a picture no longer keeps its place: {MOVES_PICTURES}."
                    )
            except (RefusedError, VerificationError) as symptom:
                raise DriftError(f"On {rung.name}, {reason_for(symptom)}") from None
        return record
    except DriftError as error:
        raise recipe.named_in(error) from None
    finally:
        await source.close()


class _Prober:
    def __init__(self, trial: Trial, options: ProbeOptions, progress: Progress) -> None:
        self._trial = trial
        self._recipe = trial.source.recipe
        self._options = options
        self._progress = progress
        self._proofs: dict[RungName, Proof] = {}
        self._agreeing: set[agreement.Pair] = set()
        self._had_rows = False
        self._tried: set[RungName] = set()

    async def run(self) -> Record:
        wanted = self._options.mode or self._recipe.prompt.mode
        # The last resorts come after real rows in either mode.
        for resort in (None, *_LAST_RESORTS):
            for mode in (wanted,) if wanted else ("chat", "raw"):
                await self._try_rungs(mode, resort)
                if chosen := await self._choose(mode):
                    return await self._record(*chosen)
                # Raw mode is for servers without chat rows, not a way round a model's habits.
                is_futile = resort == "native" or (
                    not resort and self._options.rung in _LAST_RESORTS
                )
                if self._had_rows or self._trial.has_seen(ThinkingError) or is_futile:
                    break
        if self._had_rows:
            # Rungs also seem to disagree where each has read another model.
            await require_one_model(self._trial)
        raise await nothing_proven(
            self._trial,
            self._proofs,
            insisted=self._options.rung,
            mode=wanted,
            had_rows=self._had_rows,
            tried_estimates=self._options.allow_estimate,
        )

    async def _try_rungs(self, mode: Mode, resort: RungName | None) -> None:
        for name in LADDER:
            known = self._proofs.get(name)
            if reason := self._reason_to_skip(name, resort):
                self._proofs[name] = known or Proof(proven=False, reason=reason)
            elif not (known and name == "echo" and not (known.proven and known.mode == "chat")):
                self._progress(f"Trying {name}" + (" on a raw prompt" if mode == "raw" else ""))
                self._trial.proofs = self._proofs
                proof = await prove(self._trial, name, mode)
                wished_for = self._options.rung in (None, name)
                self._had_rows |= proof.proven and proof.mode == mode and wished_for
                # The reason that matters is why the first choice of mode failed.
                keep_reason = known and name in self._tried and not (known.proven or proof.proven)
                self._proofs[name] = known if known and keep_reason else proof
                self._tried.add(name)
        if not resort:
            self._progress("Comparing the ways of reading")
            self._proofs, self._agreeing = await agreement.cross_check(
                self._trial, self._proofs, self._options.rung
            )

    def _reason_to_skip(self, name: RungName, resort: RungName | None) -> str | None:
        is_local, insisted = self._recipe.endpoint.is_local, self._options.rung
        if (name == "local_logits") != is_local:
            return "needs a server" if is_local else "needs the embedded engine"
        if name == "sampled" and not self._options.allow_estimate:
            return "not tried, because estimates are not allowed"
        if insisted == "native" and name != "native":
            return "not tried"
        if resort is None:
            return "not needed" if name in _LAST_RESORTS else None
        return None if name == resort and insisted in (None, name) else "not needed"

    async def _choose(self, mode: Mode) -> tuple[RungName, PrefillResult] | None:
        for name, proof in self._proofs.items():
            if proof.proven and proof.mode == mode and self._options.rung in (None, name):
                self._progress("Finding how the model begins its answers")
                try:
                    rung = self._trial.source.rung(name, proof)
                    find = without_prefill if self._options.prompt else find_prefill
                    with keeping_the_latest():
                        return name, await find(rung, self._recipe.prompt)
                except (RefusedError, VerificationError) as symptom:
                    if symptom.evidence:
                        self._trial.evidence[name] = symptom.evidence
                    self._proofs[name] = Proof(proven=False, reason=reason_for(symptom))
                    if isinstance(symptom, NoLabelError):
                        self._trial.advice.append(
                            "If the model answers only a prompt of its own, as a guard or a "
                            f"reranker does, probe with {flag('prompt', 'FILE')}."
                        )
        return None

    async def _record(self, name: RungName, finding: PrefillResult) -> Record:
        trial, proofs, prefill = self._trial, self._proofs, finding.prefill
        if proofs[name].frame and not trial.custom_question:
            proofs[name] = proofs[name].but(lean_k=behaviour.lean_k(finding.readings))
        mode = proofs[name].mode
        others = agreement.stand_ins(name, proofs, self._agreeing, prefill, mode)
        if not self._options.rung:
            for other in others:
                proofs[other] = proofs[other].but(backup=True)
        in_use = [name, *(other for other in others if proofs[other].backup)]

        self._progress("Measuring noise and the prefix cache")
        rung = trial.source.rung(name, proofs[name])
        repeats = await behaviour.repeat(rung, finding.readings[0])
        noise, cache, fan_out = repeats.noise, proofs[name].shares_prefix, False
        if name == "native":
            fan_out = True
        elif not self._recipe.endpoint.is_local:
            try:
                cache, fan_out = await behaviour.measure_cache(rung, finding.readings[0].prompt)
            except (RefusedError, VerificationError) as symptom:
                cache, fan_out = False, True
                trial.note(
                    "A test prompt of a few hundred tokens failed, so your longer texts may fail "
                    f"too: {reason_for(symptom)}."
                )
            if cache:
                noise = max(noise, await behaviour.measure_cache_noise(rung, finding.readings))

        if mode == "chat" and name != "native":
            if not trial.custom_question:
                chat_template.require_the_user_message(finding.readings)
            await self._prove_the_system_message(rung, finding.readings[0].prompt, noise)

        images_reason = await self._prove_images(in_use, prefill)

        rungs = [trial.source.rung(used, proofs[used]) for used in in_use]
        readings = finding.readings
        custom = trial.custom_question and trial.custom_question.prompt
        tokens = (
            canaries.likeliest_tokens(readings, [texts[0] for texts in custom.spellings])
            if custom
            else {}
        )
        if len(rungs) > 1 or proofs[name].lean_k or custom:
            system = self._recipe.prompt.system
            readings = await canaries.read_canaries(rungs, prefill, system, tokens)
        rendered = await self._rendered(rung, trial.prompt("chat"))
        proof, date_noise = proofs[name], await self._date_noise(rungs, readings, rendered)
        self._add_notes(name, finding)
        raw_rungs = await self._raw_rungs()
        self._progress("Testing that repeated requests agree")
        noise = max(noise, await require_one_model(trial))
        return Record(
            version=RECORD_VERSION,
            rung=name,
            insisted=self._options.rung is not None,
            mode=mode,
            rungs=proofs,
            prompt_rows_after_answer=self._rows_after_answer(name),
            **vision.findings(proofs[used] for used in in_use),
            images_reason=images_reason,
            prefill=prefill,
            thinking_switch={k: v for k, v in proof.fields.items() if k in SWITCH_NAMES},
            top_k=proof.top_k or None,
            label_mass=round(min(1.0, finding.worst.tally.mass), 4),
            noise=noise,
            date_noise=date_noise,
            rounding=0.0 if name == "native" else step_of_logits(one.row for one in readings),
            **self._engine_settings(),
            cache=cache,
            fan_out=fan_out,
            served_model=dict(readings[0].ledger.origins).get("model"),
            special_tokens=unknown_markers(self._template_texts(proof)),
            canaries=canaries.as_logprobs(readings),
            canary_tokens=tokens,
            token_counts=await lengths.count_tokens(rungs, readings, repeats),
            token_slack=lengths.slack(rung, rendered),
            canary_ids=await lengths.label_ids(rung, readings),
            raw_rungs=raw_rungs,
            notes=trial.notes,
            settings=self._recipe.settings(),
            date=date.today().isoformat(),
        )

    async def _prove_images(self, in_use: Sequence[RungName], prefill: str) -> str | None:
        """Returns the reason for what even the best of these rungs cannot do."""
        if not self._options.images:
            return IMAGES_LEFT_OUT
        self._progress("Testing pictures")
        trial, proofs, reasons = self._trial, self._proofs, []
        for used in in_use:
            proofs[used], reason = await vision.prove_images(trial, used, proofs[used], prefill)
            reasons.append((not proofs[used].images, -proofs[used].images_proven, reason))
        return min(reasons, key=lambda one: one[:2])[2]

    async def _prove_the_system_message(self, rung: Rung, prompt: Prompt, noise: float) -> None:
        if not await chat_template.keeps_the_system_message(rung, prompt, noise):
            if prompt.system:
                raise chat_template.system_message_dropped()
            self._trial.note(
                "A system message did not seem to reach the model, so prompt.system cannot be used."
            )

    async def _rendered(self, chosen: Rung, prompt: Prompt) -> str | None:
        """The prompt in its chat template, if any rung shows that."""
        in_chat = (one for one in self._proofs.items() if one[1].proven and one[1].mode == "chat")
        exact = [r for r in starmap(self._trial.source.rung, in_chat) if isinstance(r, ExactRung)]
        with suppress(RefusedError, VerificationError):
            if exact and chosen.proof.mode == "chat" and chosen.name != "sampled":
                return await exact[0].rendered(prompt)
        return None

    async def _date_noise(
        self, rungs: Sequence[Rung], readings: Sequence[Reading], rendered: str | None
    ) -> float:
        with suppress(RefusedError, VerificationError):
            if chat_template.states_the_date(rendered):
                self._trial.note(
                    "The chat template states today's date, so answers move a little from day to "
                    "day. Checks allow for that."
                )
                return await chat_template.measure_date_noise(rungs, readings)
        return 0.0

    async def _raw_rungs(self) -> dict[RungName, Proof]:
        """What scores plain text and lists its rows, where nothing else that is proven can."""
        found: dict[RungName, Proof] = {}
        for name in ("prompt_logprobs", "echo", "reply_logprobs"):
            proven = {n: p for n, p in (self._proofs | found).items() if p.proven}
            plain = [p for p in proven.values() if p.mode == "raw" or p.scores_by_id]
            has_lists = any(p.top_k or p.scores_by_id for p in plain)
            if name in proven and not (has_lists if name == "reply_logprobs" else plain):
                self._progress(f"Trying {name} on a raw prompt")
                notes = list(self._trial.notes)
                tried: dict[RungName, Proof] = {name: await prove(self._trial, name, "raw")}
                standing, _ = await agreement.cross_check(self._trial, tried, None)
                found |= {n: proof for n, proof in standing.items() if proof.proven}
                self._trial.notes = notes
        return found

    def _engine_settings(self) -> dict[str, Any]:
        if not self._recipe.endpoint.is_local:
            return {}
        engine = self._trial.source.engine
        return {"device": engine.device, "dtype": engine.dtype}

    def _template_texts(self, proof: Proof) -> list[str]:
        if self._recipe.endpoint.is_local:
            return self._trial.source.engine.special_tokens
        return [proof.frame.bridge, *proof.frame.tail] if proof.frame else []

    def _rows_after_answer(self, chosen: RungName) -> int | None:
        frames = [self._proofs[name].frame for name in (chosen, "prompt_logprobs", "echo")]
        return next((len(frame.tail) for frame in frames if frame), None)

    def _add_notes(self, name: RungName, finding: PrefillResult) -> None:
        proof = self._proofs[name]
        if proof.served_recipe:
            return
        if name == "native":
            why = "" if self._options.rung else " No other rung could be proven."
            self._trial.note(
                "The server writes each prompt itself and shows no logprobs, so jevify cannot "
                f"verify its probabilities.{why}"
            )
            return
        if (budget := self._recipe.prompt.think_tokens) and SWITCH_NAMES & proof.fields.keys():
            self._trial.note(
                f"No answer could be read within {budget} tokens of the model's own thinking. "
                "jevify switches thinking off, and asks the model to reason in plain text first."
            )
        if proof.mode == "raw" and not (self._options.mode or self._recipe.prompt.mode):
            self._trial.note(
                "This model can be read only in raw mode, so prompts are sent without the chat "
                "template."
            )
        if ours := _OUR_FIELDS & self._recipe.endpoint.extra_body.keys():
            self._trial.note(
                f"jevify sets {', '.join(sorted(ours))} itself, and overrides what "
                "endpoint.extra_body says about that."
            )
        if (
            not (proof.continues or proof.thinks or name == "sampled")
            and self._recipe.prompt.labels != "letters"
        ):
            self._trial.note(
                "This server cannot continue a reply that jevify begins, so options that are "
                "several tokens long take more requests, or are read less exactly. To avoid that, "
                "set prompt.labels: letters in the recipe."
            )
        if finding.worst.tally.mass < LOW_LABEL_MASS and not self._options.prompt:
            self._trial.note(
                "On one test question, all the options together had a probability of only "
                f"{finding.worst.tally.mass:.2g}. The model wanted to say "
                f"{finding.worst.row.describe(2)}."
            )
