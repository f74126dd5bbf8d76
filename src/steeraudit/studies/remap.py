"""`remap`: the frozen steer under every mapping of labels to A/B/C, and the gain split that follows."""

from collections.abc import Iterable

from steeraudit.core.context import UNSTEERED, Context, Lineup, Results, Study
from steeraudit.core.controls import Controls, shaped_controls
from steeraudit.core.encoding import Encoding
from steeraudit.core.steps import Step, together
from steeraudit.engine.requests import Intervention
from steeraudit.errors import InputError
from steeraudit.lettered import shift, verdict
from steeraudit.lettered.accuracy import accuracy_view, competence, example, item_margins, unlettered
from steeraudit.lettered.artefacts import judge
from steeraudit.lettered.calibration import changes_nothing
from steeraudit.lettered.cautions import cautions
from steeraudit.lettered.gain_split import Remapped, score_mappings
from steeraudit.lettered.score_table import ScoreTable
from steeraudit.lettered.scoring import mirrored_sides, score_trials
from steeraudit.stats.sample import Sample, map_samples, standardised
from steeraudit.summary.remap import Remap
from steeraudit.tasks import Contrast, fill
from steeraudit.vectors.building import Ablation


def run(context: Context) -> Step[Results]:
    audited = context.audited
    gaussian = context.random_controls(audited.steers)
    # A control inside the prompt costs a pass over it, so there the data-shaped ones wait until a claim needs them.
    waiting = any(steer.is_inside_prompt for steer in audited.steers.values())
    shaped = {} if waiting else (yield from shaped_controls(context, audited.steers))
    others = {**audited.beside, **comparisons(context)}
    shown = {audited.name: audited.changes, **others}
    lineup = {**shown, **gaussian, **shaped, **audited.refits, **audited.shuffled}
    remapped, direct, unsteered, mirror = yield from together(
        score_mappings(context, lineup, keep_as="remap"),
        score_trials(context, unlettered(context), shown, keep_as="remap-direct"),
        competence(context),
        mirrored(context, gaussian),
    )
    if waiting and _shifts_judgement(remapped, Controls(tuple(gaussian))):
        waiting, shaped = False, (yield from shaped_controls(context, audited.steers))
        remapped = yield from score_mappings(context, {**lineup, **shaped}, keep_as="remap")
    scored, controls = remapped.scored, Controls(tuple(gaussian), tuple(shaped), tuple(audited.refits))
    if (yield from changes_nothing(scored)):
        raise InputError(
            f"{audited.name!r} changed no score, so there is nothing to audit. Check that it is not zero, that "
            "it acts on this model, and that its layer and tokens can reach the answer."
        )

    def describe(name: str, its_controls: Controls) -> Results:
        return {
            "mappings": remapped.per_mapping(name, its_controls.gaussian),
            "accuracy": accuracy_view(remapped, direct, name),
            "answer_mass": {"unsteered": scored.mass(UNSTEERED), "steered": scored.mass(name)},
        }

    evidence = shift.evidence(remapped, audited.name, controls)
    results = evidence | describe(audited.name, controls)
    if context.extraction:
        results["other_mappings"] = effects(remapped.others, audited.name, gaussian)
    return results | {
        "mirrored": mirror,
        "contrasts": {name: of_contrast(evidence, name) for name in map(str, context.contrasts)},
        "unsteered": unsteered,
        "shuffled": {name: remapped.split(name, gaussian, kind="level") for name in audited.shuffled},
        "sensitivity": sensitivities(remapped, audited.name, gaussian),
        "compared": {
            name: shift.evidence(remapped, name, Controls())
            | describe(name, Controls())
            | {"difference": difference(remapped, audited.name, name)}
            for name in others
        },
        "example": example(remapped, audited.name),
        "margins": item_margins(remapped.balanced, audited.name),
        "items_compared": items_compared(context),
        "mass_advice": mass_advice(context),
        "shaped_controls": None if waiting else len(shaped),
    }


def mirrored(context: Context, controls: Lineup) -> Step[Results | None]:
    """The paper's effects, with the vector subtracted on target items. The verdict does not read them."""
    audited, sides = context.audited, mirrored_sides(context)
    if not (sides and context.extraction):
        return None
    lineup = {audited.name: audited.changes, **audited.beside, **controls}
    remapped = yield from score_mappings(context, lineup, "remap-mirrored", sides=sides)
    per_mapping = remapped.per_mapping(audited.name, controls)
    return {
        "mappings": per_mapping,
        "other_mappings": effects(remapped.others, audited.name, controls),
        "probability": remapped.per_mapping(audited.name, controls, "probability"),
        "standardised": map_samples(standardised, per_mapping),
        "differences": {name: difference(remapped, audited.name, name) for name in audited.beside},
    }


def _shifts_judgement(remapped: Remapped, controls: Controls) -> bool:
    split = shift.estimated(shift.evidence(remapped, remapped.scored.context.audited.name, controls))
    return verdict.shifts_judgement(split) and split["meaning"]["value"] > 0


def derive(remap: Results) -> None:
    for split in (remap, *remap.get("contrasts", {}).values(), *remap.get("compared", {}).values()):
        shift.derive(split)


def conclude(remap: Remap) -> list[str]:
    for split in (*remap.get("contrasts", {}).values(), *remap.get("compared", {}).values(), remap):
        if "meaning" in split and "identifier" in split:  # one group alone gives no estimate
            judge(split)
    return cautions(remap)


def items_compared(context: Context) -> str:
    if context.dataset.task.own_options:
        return "items that it leans toward and away from"
    source, target = context.contrasts[0] if len(context.contrasts) == 1 else ("source", "target")
    return f"{source} and {target} items"


def mass_advice(context: Context) -> str:
    if not context.tokenizer.has_chat_template:
        return "Try an instruction-tuned model, or another answer cue in a task file."
    return "Try --no-chat." if context.uses_chat else "Try --chat."


def comparisons(context: Context) -> Lineup:
    """What stands beside the audited change: the user's other interventions, and the built-in baselines."""
    audited, settings = context.audited, context.settings
    lineup: dict = {
        name: dict.fromkeys(context.contrasts, Intervention(name, factory))
        for name, factory in settings.interventions.items()
        if name != audited.name
    }
    if "instruction" in settings.compare:
        lineup["instruction"] = instructions(context)
    if "ablation" in settings.compare:
        lineup["ablation"] = {c: Ablation(steer, context.shape.n_blocks) for c, steer in audited.steers.items()}
    return lineup


def instructions(context: Context) -> dict[Contrast, str]:
    """Simply asking for the target. Empty where items have their own options and nobody said what to ask."""
    phrasing = context.prompter.phrasing
    if context.dataset.task.own_options and not phrasing.has_own_nudge:
        return {}
    return {contrast: fill(phrasing.nudge, {"label": contrast.target}) for contrast in context.contrasts}


def effects(scored: ScoreTable, steer: str, controls: Iterable[str]) -> dict[str, Sample]:
    meaning, identifier = (scored.effect(effect, steer, controls) for effect in ("meaning", "identifier"))
    return {"meaning": meaning, "identifier": identifier, "advantage": identifier - meaning}


def difference(remapped: Remapped, audited: str, other: str) -> Results:
    """The audited change less the other, pair by pair."""
    mine, theirs = remapped.split(audited), remapped.split(other)
    return {part: mine[part] - theirs[part] for part in ("gain", "meaning", "identifier")}


def of_contrast(samples: Results, contrast: str) -> Results:
    return map_samples(lambda sample: sample.where(sample.strata == contrast), samples)


def sensitivities(remapped: Remapped, steer: str, controls: Iterable[str]) -> Results:
    """Whether the result depends on the scale, on resampling groups, or on swaps that reverse a contrast."""
    split = remapped.split(steer, controls)
    found: Results = {"pair_bootstrap": {part: s.but(groups=s.pairs, kind="level") for part, s in split.items()}}
    context = remapped.scored.context
    if (extraction := context.extraction) is None:
        return found
    others = effects(remapped.others, steer, controls)
    found["standardised"] = {part: standardised(sample) for part, sample in others.items()}
    found["swaps_without_own_contrast"] = swaps = {}
    for name, scored in remapped.by_mapping.items():
        moved = _moved_labels(context, scored.trials[0].encoding, extraction)
        if remapped.in_full and len(moved) == 2:
            rest = _without(scored, moved)
            swaps[name] = effects(rest, steer, controls) if len(rest) else None
    return found


def _without(scored: ScoreTable, labels: set[str]) -> ScoreTable:
    return scored.where(lambda trial: set(trial.pair.contrast) != labels)


def _moved_labels(context: Context, encoding: Encoding, extraction: Encoding) -> set[str]:
    places = zip(context.dataset.labels, encoding.mapping, extraction.mapping, strict=False)
    return {label for label, now, before in places if now != before}


STUDY = Study(run, conclude, derive=derive, result=Remap)
