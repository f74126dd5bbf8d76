"""A LoRA adapter that the user brings."""

from pathlib import Path

from steeraudit.engine.adapter import Adapter, read_lora
from steeraudit.measure.asking import Step
from steeraudit.measure.context import Audited, Context, Method
from steeraudit.vectors.building import control_seeds


def adopt(context: Context) -> Step[Audited]:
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


def check(context: Context) -> None:
    read_lora(Path(context.settings.adapter or ""))


METHOD = Method(adopt, check, fits_on=(), grows=False)
