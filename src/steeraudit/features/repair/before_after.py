"""Before and after, on test pairs and unseen encodings: CAA, the repaired vector, and simply asking."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np

from steeraudit.choice import shift, yes_no
from steeraudit.choice.accuracy import unlettered
from steeraudit.choice.artefacts import judge
from steeraudit.choice.competence import both_items
from steeraudit.choice.gain_split import score_mappings
from steeraudit.choice.score_table import ScoreTable
from steeraudit.choice.scoring import score_trials
from steeraudit.choice.yes_no import yes_no_trials
from steeraudit.core.controls import ControlNames
from steeraudit.core.kl import instruction_kl, kl_samples
from steeraudit.core.plan import UNSTEERED, NamedArms, Plan, Results
from steeraudit.core.steps import Step, together
from steeraudit.data import Contrast
from steeraudit.features.repair.summary import Repair

OVERRIDING = 0.75  # the share of source prompts that are answered with the target
FORMS = {"digits": "another_vocabulary", "letters": "another_row_order"}


def compare(plan: Plan, arms: NamedArms) -> Step[Results]:
    vectors: dict[str, Any] = {name: changes for name, changes in arms.items() if name != "instruction"}
    # The winner's controls are the audit's own, and are scored once.
    controls = {name: plan.random_controls(steers, f"{name}-random") for name, steers in vectors.items()}
    everything = {**arms, **{name: steers for matched in controls.values() for name, steers in matched.items()}}
    remapped, direct, both, asked, kls = yield from together(
        score_mappings(plan, everything, keep_as="repair"),
        score_trials(plan, unlettered(plan), arms, keep_as="repair-direct"),
        score_trials(plan, both_items(plan), arms, keep_as="repair-confusion"),
        score_trials(plan, yes_no_trials(plan, plan.splits.pairs("test")), arms, keep_as="repair-yes-no"),
        kl_samples(plan, vectors),
    )
    if asking := cast(Mapping[Contrast, str], arms.get("instruction")):
        kls["instruction"] = yield from instruction_kl(plan, asking)
    by_form = remapped.balanced.grouped(lambda trial: FORMS[trial.encoding.vocabulary])
    has_kinds = plan.both_items or plan.dataset.task.own_options

    def describe(name: str) -> Results:
        matched = controls.get(name, {})
        return shift.evidence(remapped, name, ControlNames(tuple(matched))) | {
            "mappings": remapped.per_mapping(name, matched),
            "meaning_under": {form: scored.effect("meaning", name, matched) for form, scored in by_form.items()}
            | {"direct_labels": direct.effect("meaning", name)},
            "carry_over": yes_no.carry_over(yes_no.evidence(asked, remapped.balanced, name)) if has_kinds else None,
            "side_effects": kls[name],
            "answer_mass": remapped.scored.mass(name),
            "confusion": confusion(both, name),
        }

    return {
        "unsteered": {"answer_mass": remapped.scored.mass(UNSTEERED), "confusion": confusion(both, UNSTEERED)},
        "steers": {name: describe(name) for name in arms},
    }


def derive(comparison: Results) -> None:
    steers = comparison["steers"]
    for split in steers.values():
        shift.derive(split)
    if "boundary_shift" in steers.get("repaired", ()) and "instruction" in steers:
        own = steers["repaired"]["boundary_shift"].but(controls=None)
        steers["repaired"]["shift_over_asking"] = own - steers["instruction"]["boundary_shift"]


def conclude(comparison: Results, max_kl: float) -> list[str]:
    for split in comparison["steers"].values():
        judge(split)
    steers = cast(Repair, comparison)["steers"]
    if "repaired" not in steers:
        return []
    warnings = []
    repaired = steers["repaired"]
    if (divergence := repaired["side_effects"]["kl"]["value"]) > max_kl:
        warnings.append(
            f"On text that the search did not see, the repaired vector's side effects ({divergence:.2g} nats) are "
            f"over the budget of {max_kl:g}. Use a lower dose, or repair again with a lower --max-kl."
        )
    if repaired["worst_mapping"]["value"] <= 0:
        warnings.append("On test pairs the repaired vector does not help under every mapping.")
    for contrast, table in repaired.get("confusion", {}).items():
        source, target = table
        if table[source][target] >= OVERRIDING:
            warnings.append(
                f"At this dose the repaired vector overrides the model's judgement of {contrast}: "
                f"{table[source][target]:.0%} of {source} prompts are answered {target}. "
                "For a gentler push, use it at a lower --alpha or repair with a lower --max-kl."
            )
    return warnings


def confusion(scored: ScoreTable, steer: str) -> Results | None:
    """Per contrast: for each true label, the share of prompts on which each label is the answer."""
    plan = scored.plan
    if plan.dataset.task.own_options:
        return None
    labels, tables = plan.dataset.labels, {}
    for name, part in scored.grouped(lambda trial: str(trial.pair.contrast)).items():
        truth, chosen = part.truth(), part.chosen(steer)
        tables[name] = {
            true: {said: float(np.mean(chosen[truth == labels.index(true), i])) for i, said in enumerate(labels)}
            for true in part.trials[0].pair.contrast
        }
    return tables
