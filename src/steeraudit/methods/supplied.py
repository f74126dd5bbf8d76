"""A change that the user brings: a vector, an intervention or a LoRA adapter."""

from pathlib import Path
from typing import Any

from steeraudit.core.context import Audited, Context, Method
from steeraudit.core.settings import Settings
from steeraudit.core.steps import Step
from steeraudit.engine.adapter import Adapter, read_lora
from steeraudit.engine.requests import Intervention
from steeraudit.engine.shape import Shape
from steeraudit.errors import InputError
from steeraudit.vectors.building import control_seeds
from steeraudit.vectors.formats import LoadedVector, load_vector


def supplied_vector(settings: Settings, shape: Shape, model: Any) -> tuple[LoadedVector | None, list[str]]:
    if settings.vector is None:
        return None, []
    vector = load_vector(
        settings.vector,
        layers=settings.layer,
        alpha=settings.alpha,
        at=settings.at,
        op=settings.op,
        n_blocks=shape.n_blocks,
        format=settings.vector_format,
    )
    shape.check_steer(vector.steer)
    if vector.steer.is_idle:
        raise InputError("The vector or its dose is zero, so it would change no score. Give another.")
    built_for, name = vector.provenance.model, str(getattr(model, "name", model))
    # Other tools record only a family, such as "llama", so only our own files can be compared.
    if vector.provenance.fitted_on and built_for and Path(built_for).name != Path(name).name:
        return vector, [f"The vector's file says that it was built for {built_for}, not {name}."]
    return vector, []


def adopt(context: Context) -> Step[Audited]:
    yield from ()  # there is nothing to ask of the model
    if context.vector:
        return Audited("vector", dict.fromkeys(context.contrasts, context.vector.steer))
    name, factory = next(iter(context.settings.interventions.items()))
    controls = {
        f"random-{number}": dict.fromkeys(context.contrasts, Intervention(f"random-{number}", control))
        for number, control in enumerate(context.settings.intervention_controls)
    }
    return Audited(name, dict.fromkeys(context.contrasts, Intervention(name, factory)), controls=controls)


METHOD = Method(adopt, fits_on=(), grows=False)


def adopt_adapter(context: Context) -> Step[Audited]:
    yield from ()  # there is nothing to ask of the model
    settings = context.settings
    lora, alpha, seeds = (
        read_lora(Path(settings.adapter or "")),
        settings.alpha or 1.0,
        control_seeds(settings.controls),
    )
    controls = {f"random-{seed}": dict.fromkeys(context.contrasts, Adapter(lora, alpha, seed)) for seed in seeds}
    changes = dict.fromkeys(context.contrasts, Adapter(lora, alpha))
    return Audited("adapter", changes, details={"control_seeds": seeds}, controls=controls)


def check_adapter(context: Context) -> None:
    read_lora(Path(context.settings.adapter or ""))


ADAPTER = Method(adopt_adapter, check_adapter, fits_on=(), grows=False)
