"""`remap`: the frozen steer under every mapping of labels to A/B/C, and the gain split that follows."""

from collections.abc import Iterable

from steeraudit.choice import shift, verdict
from steeraudit.choice.accuracy import accuracy_view, example, item_margins, without_letters
from steeraudit.choice.artefacts import cautions, judge
from steeraudit.choice.calibration import changes_nothing, merges
from steeraudit.choice.competence import competence, follows_option, reads_items, score_unsteered
from steeraudit.choice.gain_split import Remapped, score_mappings
from steeraudit.choice.score_table import ScoreTable
from steeraudit.choice.scoring import mirrored_sides
from steeraudit.choice.shift import breadth
from steeraudit.choice.verdict import weigh
from steeraudit.core.controls import ControlNames, shaped_controls
from steeraudit.core.encoding import Encoding
from steeraudit.core.plan import NamedArms, Plan, Results, Study
from steeraudit.core.settings import DATA_OPTIONS
from steeraudit.core.significance import too_few
from steeraudit.core.steps import Step, together
from steeraudit.engine.requests import Intervention
from steeraudit.errors import InputError
from steeraudit.stats.sample import Sample, map_samples, standardised
from steeraudit.summary.remap import Remap
from steeraudit.vectors.building import Ablation


def run(plan: Plan) -> Step[Results]:
    audited = plan.audited
    gaussian = plan.random_controls(audited.steers)
    # Data-shaped controls can only take a claim away, so they wait for as many pairs as a claim takes.
    # One inside the prompt costs a pass over it, so there they also wait until the steer seems to follow meaning.
    too_soon = bool(audited.steers and too_few(plan.splits.most("test")))
    waiting = too_soon or any(steer.is_inside_prompt for steer in audited.steers.values())
    shaped = {} if waiting else (yield from shaped_controls(plan, audited.steers))
    others = {**audited.beside, **comparisons(plan)}
    shown = {audited.name: audited.changes, **others}
    arms = {**shown, **gaussian, **shaped, **audited.jackknife, **audited.shuffled}
    remapped, direct, both, mirror = yield from together(
        score_mappings(plan, arms, keep_as="remap"),
        without_letters(plan, shown),
        score_unsteered(plan),
        mirrored(plan, gaussian),
    )
    if waiting and not too_soon and _follows_meaning(remapped, ControlNames(tuple(gaussian))):
        waiting, shaped = False, (yield from shaped_controls(plan, audited.steers))
        remapped = yield from score_mappings(plan, {**arms, **shaped}, keep_as="remap")
    scored, controls = remapped.scored, ControlNames(tuple(gaussian), tuple(shaped), tuple(audited.jackknife))
    if (yield from changes_nothing(scored)):
        raise InputError(
            f"{audited.name!r} changed no score, so there is nothing to audit. Check that it is not zero, that "
            "it acts on this model, and that its layer and tokens can reach the answer."
        )

    def describe(name: str, its_controls: ControlNames) -> Results:
        return {
            "mappings": remapped.per_mapping(name, its_controls.gaussian),
            "accuracy": accuracy_view(remapped, direct, name),
        }

    evidence = shift.evidence(remapped, audited.name, controls)
    results = evidence | describe(audited.name, controls) | breadth(remapped.balanced, audited.name, controls.gaussian)
    if plan.extraction:
        results["other_mappings"] = effects(remapped.others, audited.name, gaussian)
    return results | {
        "mirrored": mirror,
        "contrasts": {name: of_contrast(evidence, name) for name in map(str, plan.contrasts)},
        "unsteered": competence(both) if both else None,
        "follows_option": follows_option(remapped.balanced),
        "reads_items": reads_items(remapped.balanced, both),
        "shuffled": {name: remapped.split(name, gaussian, kind="level") for name in audited.shuffled},
        "sensitivity": sensitivities(remapped, audited.name, gaussian),
        "compared": {
            name: shift.evidence(remapped, name, ControlNames())
            | describe(name, ControlNames())
            | {"difference": difference(remapped, audited.name, name)}
            for name in others
        },
        "example": example(remapped, audited.name),
        "margins": item_margins(remapped.balanced, audited.name),
        "items_compared": items_compared(plan),
        "mass_advice": mass_advice(plan),
        "shaped_controls": None if waiting else len(shaped),
    }


def mirrored(plan: Plan, controls: NamedArms) -> Step[Results | None]:
    """The paper's effects, with the vector subtracted on target items. The verdict does not read them."""
    audited, sides = plan.audited, mirrored_sides(plan)
    if not (sides and plan.extraction):
        return None
    arms = {audited.name: audited.changes, **audited.beside, **controls, **audited.jackknife}
    remapped = yield from score_mappings(plan, arms, "remap-mirrored", sides=sides)
    beside = ControlNames(tuple(controls), (), tuple(audited.jackknife))
    samples = {
        "mappings": remapped.per_mapping(audited.name, beside.names),
        "other_mappings": effects(remapped.others, audited.name, beside.names),
        "probability": remapped.per_mapping(audited.name, beside.names, "probability"),
    }
    found = map_samples(beside.sort, samples)
    return found | {
        "standardised": map_samples(standardised, found["mappings"]),
        "differences": {name: difference(remapped, audited.name, name) for name in audited.beside},
    }


def _follows_meaning(remapped: Remapped, controls: ControlNames) -> bool:
    split = shift.estimated(shift.evidence(remapped, remapped.scored.plan.audited.name, controls))
    return verdict.verdict_of(split)["verdict"] == "meaning"


def derive(remap: Results) -> None:
    for split in (remap, *remap.get("contrasts", {}).values(), *remap.get("compared", {}).values()):
        shift.derive(split)


def conclude(remap: Remap) -> list[str]:
    for split in (*remap.get("contrasts", {}).values(), *remap.get("compared", {}).values(), remap):
        if "meaning" in split and "identifier" in split:  # one group alone gives no estimate
            judge(split)
    weigh(remap)
    return cautions(remap)


def items_compared(plan: Plan) -> str:
    if plan.dataset.task.own_options:
        return "the items that it answers each way"
    source, target = plan.contrasts[0] if len(plan.contrasts) == 1 else ("source", "target")
    return f"{source} and {target} items"


def mass_advice(plan: Plan) -> str:
    if template := plan.prompter.template:
        item = plan.spelling_items[0]
        if merges(plan, plan.prompter.render(item, plan.original(item))):
            return (
                "The model would write the template's last character and the letter as one token. End it in another "
                'way, such as "Answer: (".'
            )
        return f"End the template where the letter comes next{'' if template.space else ', or add --space'}."
    if not plan.tokenizer.has_chat_template:
        return "Try an instruction-tuned model, or another answer cue in a task file."
    return "Try --no-chat." if plan.uses_chat else "Try --chat."


def comparisons(plan: Plan) -> NamedArms:
    """What stands beside the audited change: the user's other interventions, and the built-in baselines."""
    audited, settings = plan.audited, plan.settings
    arms: dict = {
        name: dict.fromkeys(plan.contrasts, Intervention(name, factory))
        for name, factory in settings.interventions.items()
        if name != audited.name
    }
    if "instruction" in settings.compare:
        arms["instruction"] = plan.instructions()
    if "ablation" in settings.compare:
        arms["ablation"] = {c: Ablation(steer, plan.shape.n_blocks) for c, steer in audited.steers.items()}
    return arms


def effects(scored: ScoreTable, steer: str, controls: Iterable[str]) -> dict[str, Sample]:
    meaning, identifier = (scored.effect(effect, steer, controls) for effect in ("meaning", "identifier"))
    return {"meaning": meaning, "identifier": identifier, "advantage": identifier - meaning}


def difference(remapped: Remapped, audited: str, other: str) -> Results:
    """The audited change less the other, pair by pair."""
    mine, theirs = remapped.split(audited), remapped.split(other)
    return {part: mine[part] - theirs[part] for part in ("gain", "meaning", "identifier")}


def of_contrast(samples: Results, contrast: str) -> Results:
    slices = {kind: each for kind, each in samples["slices"].items() if kind != "contrast"}
    return map_samples(lambda sample: sample.where(sample.strata == contrast), samples | {"slices": slices})


def sensitivities(remapped: Remapped, steer: str, controls: Iterable[str]) -> Results:
    """Whether the result depends on the scale, on resampling groups, or on swaps that reverse a contrast."""
    split = remapped.split(steer, controls)
    found: Results = {"pair_bootstrap": {part: s.but(groups=s.pairs, kind="level") for part, s in split.items()}}
    plan = remapped.scored.plan
    if (extraction := plan.extraction) is None:
        return found
    others = effects(remapped.others, steer, controls)
    found["standardised"] = {part: standardised(sample) for part, sample in others.items()}
    found["swaps_without_own_contrast"] = swaps = {}
    for name, scored in remapped.by_mapping.items():
        moved = _moved_labels(plan, scored.trials[0].encoding, extraction)
        if remapped.in_full and len(moved) == 2:
            rest = _without(scored, moved)
            swaps[name] = effects(rest, steer, controls) if len(rest) else None
    return found


def _without(scored: ScoreTable, labels: set[str]) -> ScoreTable:
    return scored.where(lambda trial: set(trial.pair.contrast) != labels)


def _moved_labels(plan: Plan, encoding: Encoding, extraction: Encoding) -> set[str]:
    places = zip(plan.dataset.labels, encoding.mapping, extraction.mapping, strict=False)
    return {label for label, now, before in places if now != before}


def check(plan: Plan) -> None:
    settings, phrasing = plan.settings, plan.prompter.phrasing
    if len(plan.wordings) > len(phrasing.wordings):
        raise InputError(f"The task has {len(phrasing.wordings)} wordings. Lower --wordings to that or less.")
    if "ablation" in settings.compare and not (plan.vector or plan.builds_vector):
        raise InputError("--compare ablation needs a vector. Add --vector or --method.")
    if "instruction" in settings.compare and not plan.instructions():
        raise InputError("--compare instruction needs to know what to ask for. Give it with --instruction TEXT.")


def ignores(plan: Plan) -> dict[str, str]:
    settings, own_options = plan.settings, plan.dataset.task.own_options
    is_added = (plan.vector.op if plan.vector else settings.op or "add") == "add"
    can_mirror = plan.extraction and plan.both_items and is_added and (plan.vector or plan.builds_vector)
    unread = {
        "instruction": "instruction" not in settings.compare and "nothing is asked (add --compare instruction)",
        "extracted_under": own_options and "each item has its own options",
        "both_items": own_options and "an item with its own options has no partner",
        "mirrored": not can_mirror and "it needs an added vector, both items, and a known extraction encoding",
        "probability": not settings.mirrored and "only --mirrored and the localisation studies use that scale",
        "shared_controls": len(plan.contrasts) < 2 and "there is only one contrast",
        "score_space": plan.space is False and "--no-space leaves no space to score",
        "validation_pairs": settings.test_pairs == "all" and not plan.splits.pairs("validation") and "all are tested",
    }
    if settings.vector is None and plan.builds_vector:
        unread["extracted_under"] = "it describes a supplied vector (add --vector)"
    return {option: reason for option, reason in unread.items() if reason}


# Every other lettered study asks its questions as this one does, so these are options of them all.
OPTIONS = (
    *DATA_OPTIONS,
    *("contrast", "validation_pairs", "test_pairs", "template", "wordings", "space", "score_space", "both_items"),
    *("extracted_under", "mirrored", "probability", "shared_controls", "compare", "instruction", "interventions"),
)
STUDY = Study(run, conclude, check=check, options=OPTIONS, ignores=ignores, derive=derive, result=Remap)
