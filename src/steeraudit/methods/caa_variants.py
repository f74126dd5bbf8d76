"""The audited change, with the mapping-balanced and label-cue vectors beside it where they can be built."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from steeraudit.measure.asking import NotApplicable, Step, attempt, together
from steeraudit.measure.context import Context, Lineup, Results, Steers
from steeraudit.methods.label_cue import label_cue_vectors
from steeraudit.methods.mapping_balanced import balanced_vectors


@dataclass(frozen=True)
class Variants:
    lineup: Lineup  # every change and every control
    controls: dict[str, tuple[str, ...]]  # by change, the audited one first
    not_run: dict[str, str]  # why a vector is missing

    def describe(self, results_of: Callable[[str, Iterable[str]], Results]) -> Results:
        """The audited change's results, with the others' under "compared"."""
        (_, audited), *others = ((name, results_of(name, controls)) for name, controls in self.controls.items())
        return audited | {"compared": dict(others)}


def with_variants(context: Context) -> Step[Variants]:
    audited = context.audited
    balanced, label_cue = yield from together(attempt(balanced_vectors(context)), attempt(label_cue_vectors(context)))
    built = {"balanced": balanced if isinstance(balanced, NotApplicable) else balanced.steers, "label-cue": label_cue}
    usual = context.random_controls(audited.steers)
    lineup, controls, not_run = {audited.name: audited.changes, **usual}, {audited.name: tuple(usual)}, {}
    for name, steers in built.items():
        if isinstance(steers, NotApplicable):
            not_run[name] = str(steers)
            continue
        matched = controls_for(context, name, steers)
        lineup |= {name: steers, **matched}
        controls[name] = tuple(matched)
    return Variants(lineup, controls, not_run)


def controls_for(context: Context, name: str, steers: Steers) -> dict[str, Steers]:
    """Random controls for a vector at the audited one's norm.

    On one layer they are the audited vector's own, and cost nothing more. On several, a control also keeps
    the angles between the layers, which differ from vector to vector.
    """
    if all(len(steer.layers) == 1 for steer in steers.values()):
        return context.random_controls(context.audited.steers)
    return context.random_controls(steers, f"{name}-random")
