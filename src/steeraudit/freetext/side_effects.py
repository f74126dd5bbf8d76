"""`side-effects`: how far the steer moves predictions on unrelated text, beside random directions and asking."""

import numpy as np

from steeraudit.core.kl import instruction_kl, kl_samples, neutral_passages
from steeraudit.core.plan import Plan, Results, Study
from steeraudit.core.significance import significant_toward
from steeraudit.core.steps import NotApplicable, Step
from steeraudit.freetext.evidence import asking_for_replies
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.summary.cost import SideEffects

NOTICEABLE_KL = 0.1


def run(plan: Plan) -> Step[Results]:
    audited = plan.audited
    if not audited.dosed:
        raise NotApplicable("it needs a vector or an adapter, to set beside random ones")
    controls = plan.random_controls(audited.steers)
    if not plan.is_lettered:
        controls = dict(list(controls.items())[: plan.replies.first_controls])
    kls = yield from kl_samples(plan, {audited.name: audited.dosed, **controls})
    results: Results = {"passages": len(neutral_passages(plan))}
    for measure, sample in kls[audited.name].items():
        beside = np.stack([kls[name][measure].values for name in controls], axis=1)
        results[measure] = sample.but(controls=beside, adjust=False, kind="effect")
    scorers = [] if plan.replies.published else chosen_scorers(plan.settings, plan.dataset)
    if (plan.is_lettered or scorers or plan.settings.instruction) and (asked := asking_for_replies(plan, scorers)):
        results["asking"] = yield from instruction_kl(plan, asked)
    return results


def conclude(study: SideEffects) -> list[str]:
    kl = study["kl"]
    if kl["value"] < NOTICEABLE_KL or not significant_toward(kl):
        return []
    return [
        f"The steer disturbs unrelated text more than a random direction of its size: a KL divergence of "
        f"{kl['value']:.2f} nats per steered token, against {kl['band']['value']:.2f}."
    ]


def ignores(plan: Plan) -> dict[str, str]:
    if plan.settings.source == "intervention":
        return dict.fromkeys(OPTIONS, "side effects are measured only for a vector or an adapter")
    if plan.replies.published:
        return dict.fromkeys(("judge", "rubric", "direction"), "no replies are scored")
    return {}


# All but `neutral_text` set the wording of the prompting baseline.
OPTIONS = ("neutral_text", "instruction", "scorer", "judge", "rubric", "direction")
STUDY = Study(
    run, conclude, check=neutral_passages, options=OPTIONS, ignores=ignores, lettered=False, result=SideEffects
)
