"""`side-effects`: how far the steer moves predictions on unrelated text, beside random directions and asking."""

import numpy as np

from steeraudit.core.context import Context, Results, Study
from steeraudit.core.drift import drift_samples, instruction_drift, neutral_passages
from steeraudit.core.settings import Settings
from steeraudit.core.standing import stands_toward
from steeraudit.core.steps import NotApplicable, Step
from steeraudit.freetext.evidence import instructions
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.summary.cost import SideEffects
from steeraudit.tasks import Dataset

NOTICEABLE_KL = 0.1


def run(context: Context) -> Step[Results]:
    audited = context.audited
    if not audited.dosed:
        raise NotApplicable("it needs a vector or an adapter, to set beside random ones")
    controls = context.random_controls(audited.steers)
    drifts = yield from drift_samples(context, {audited.name: audited.dosed, **controls})
    results: Results = {"passages": len(neutral_passages(context.settings))}
    for measure, sample in drifts[audited.name].items():
        beside = np.stack([drifts[name][measure].values for name in controls], axis=1)
        results[measure] = sample.but(controls=beside, adjust=False, kind="effect")
    scorers = [] if context.follows_caa_protocol else chosen_scorers(context.settings, context.dataset)
    if asked := instructions(context, scorers):
        results["asking"] = yield from instruction_drift(context, asked)
    return results


def conclude(study: SideEffects) -> list[str]:
    kl = study["kl"]
    if kl["value"] < NOTICEABLE_KL or not stands_toward(kl):
        return []
    return [
        f"The steer disturbs unrelated text more than a random direction of its size: a KL divergence of "
        f"{kl['value']:.2f} nats per steered token, against {kl['band']['value']:.2f}."
    ]


def check(settings: Settings, dataset: Dataset) -> None:
    neutral_passages(settings)


STUDY = Study(run, conclude, check=check, options=("neutral_text", "scorer"), result=SideEffects)
