"""A change that the user brings: a vector, an intervention or a LoRA adapter."""

from functools import partial
from pathlib import Path
from typing import Any

from steeraudit.core.plan import Audited, Method, Plan
from steeraudit.core.steps import Step
from steeraudit.engine.adapter import Adapter, read_lora
from steeraudit.engine.requests import Intervention
from steeraudit.vectors.building import control_seeds


def adopt_vector(plan: Plan) -> Step[Audited]:
    yield from ()  # there is nothing to ask of the model
    assert plan.vector is not None
    return Audited("vector", dict.fromkeys(plan.contrasts, plan.vector))


def adopt_intervention(plan: Plan) -> Step[Audited]:
    yield from ()
    name, factory = next(iter(plan.settings.interventions.items()))
    controls = {
        f"random-{number}": dict.fromkeys(plan.contrasts, Intervention(f"random-{number}", control))
        for number, control in enumerate(plan.settings.intervention_controls)
    }
    return Audited(name, dict.fromkeys(plan.contrasts, Intervention(name, factory)), controls=controls)


def adopt_adapter(plan: Plan) -> Step[Audited]:
    yield from ()
    lora, alpha, seeds = _lora(plan), plan.alpha or 1.0, control_seeds(plan.controls)
    controls = {f"random-{seed}": dict.fromkeys(plan.contrasts, Adapter(lora, alpha, seed)) for seed in seeds}
    changes = dict.fromkeys(plan.contrasts, Adapter(lora, alpha))
    return Audited("adapter", changes, details={"control_seeds": seeds}, controls=controls)


def _lora(plan: Plan) -> Any:
    return read_lora(Path(plan.settings.adapter or ""))


def _vector_ignores(plan: Plan) -> dict[str, str]:
    return {} if plan.is_lettered else {"train_pairs": "it is for an audit on DATA"}


def _intervention_ignores(plan: Plan) -> dict[str, str]:
    if plan.is_lettered or len(plan.settings.interventions) == 1:
        return {}
    return {"interventions": "free text tests only the first, and the others need DATA to be compared on"}


_supplied = partial(Method, fits_on=(), grows=False)
# A supplied vector has no training pairs, but its data-shaped controls are fitted on so many.
VECTOR = _supplied(
    adopt_vector,
    options=("vector", "vector_format", "row", "layer", "alpha", "at", "op", "controls", "train_pairs", "transfer"),
    ignores=_vector_ignores,
)
ADAPTER = _supplied(adopt_adapter, options=("adapter", "alpha", "controls"), check=_lora)
INTERVENTION = _supplied(
    adopt_intervention, options=("interventions", "intervention_controls"), ignores=_intervention_ignores
)
