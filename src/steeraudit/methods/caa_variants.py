"""The audited change, with the mapping-balanced and label-cue vectors beside it where they can be built."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from steeraudit.measure.context import Context, Lineup, Results, Steers
from steeraudit.methods.mapping_balanced import balanced_vectors, label_cue_vectors
from steeraudit.measure.asking import NotApplicable, Step, together


@dataclass(frozen=True)
class Company:
    lineup: Lineup  # every change and every control
    controls: dict[str, tuple[str, ...]]  # by change, the audited one first
    not_run: dict[str, str]  # why a vector is missing

    def describe(self, results_of: Callable[[str, Iterable[str]], Results]) -> Results:
        """The audited change's results, with the others' under "compared"."""
        (_, audited), *others = ((name, results_of(name, own)) for name, own in self.controls.items())
        return audited | {"compared": dict(others)}


def with_companions(context: Context) -> Step[Company]:
    audited = context.audited
    balanced, label_cue = yield from together(
        _or_reason(balanced_vectors(context)), _or_reason(label_cue_vectors(context))
    )
    built = {"balanced": balanced if isinstance(balanced, str) else balanced.steers, "label-cue": label_cue}
    usual = context.random_controls(audited.steers)
    lineup, controls = {audited.name: audited.changes, **usual}, {audited.name: tuple(usual)}
    for name, steers in built.items():
        if not isinstance(steers, str):
            own = controls_for(context, name, steers)
            lineup |= {name: steers, **own}
            controls[name] = tuple(own)
    return Company(lineup, controls, {name: why for name, why in built.items() if isinstance(why, str)})


def controls_for(context: Context, name: str, steers: Steers) -> dict[str, Steers]:
    """Random controls for a vector at the audited one's norm.

    On one layer they are the audited vector's own, and cost nothing more. On several, a control also keeps
    the angles between the layers, which differ from vector to vector.
    """
    if all(len(steer.layers) == 1 for steer in steers.values()):
        return context.random_controls(context.audited.steers)
    return context.random_controls(steers, f"{name}-random")


def _or_reason(step: Step[Any]) -> Step[Any]:
    try:
        return (yield from step)
    except NotApplicable as reason:
        return str(reason)
