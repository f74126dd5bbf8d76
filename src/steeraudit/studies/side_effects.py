"""`side-effects`: how far the steer moves predictions on unrelated text, beside random directions."""

import numpy as np

from steeraudit.measure.asking import NotApplicable, Step
from steeraudit.measure.context import Context, Results, Study
from steeraudit.measure.drift import drift_samples, neutral_passages
from steeraudit.measure.verdict import stands_toward
from steeraudit.settings import Settings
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


STUDY = Study(run, conclude, check=check, options=("neutral_text",), result=SideEffects)
