"""`dose`: the gain split, answer mass and side effects over a range of alpha.

There are no random controls here, so everything is unadjusted, and is estimated rather than tested.
"""

import math
from collections.abc import Sequence

import numpy as np

from steeraudit.choice.gain_split import score_mappings
from steeraudit.core.kl import kl_samples, neutral_passages
from steeraudit.core.plan import UNSTEERED, Plan, Results, Study
from steeraudit.core.significance import ROUNDING
from steeraudit.core.steps import NotApplicable, Step, together
from steeraudit.errors import InputError
from steeraudit.stats.sample import Sample
from steeraudit.summary.cost import Dose

DEFAULT_FACTORS = (-2, -1, -0.5, 0.5, 1, 2)  # of the audited alpha
OPTIONS = ("doses", "neutral_text")
NO_DOSE = "an intervention has no dose to vary"


def run(plan: Plan) -> Step[Results]:
    steers = plan.audited.dosed
    if not steers:
        raise NotApplicable(NO_DOSE)
    audited = next(iter(steers.values())).alpha
    wanted = plan.settings.doses or [factor * audited for factor in DEFAULT_FACTORS]
    # A value that is held has no dose at which it does nothing, and more of it is always toward the target.
    from_zero = all(steer.operator.idle_at_zero for steer in plan.audited.steers.values())
    alphas = {f"{alpha:g}": alpha for alpha in sorted(wanted) if alpha or not from_zero}
    if len(alphas) + from_zero < 2:
        raise NotApplicable("it needs at least two --doses")
    toward = math.copysign(max(map(abs, wanted)), audited if from_zero else 1)
    arms = {
        f"alpha={name}": {contrast: steer.replace(alpha=alpha) for contrast, steer in steers.items()}
        for name, alpha in alphas.items()
    }
    remapped, kls = yield from together(score_mappings(plan, arms, keep_as="dose"), kl_samples(plan, arms))
    doses = {
        name: remapped.split(steer, kind="level") | {"answer_mass": remapped.scored.mass(steer)} | kls[steer]
        for name, steer in zip(alphas, arms, strict=True)
    }
    # With no extraction encoding each dose picks its own pair of letters, so their pushes are not one line.
    parts = ["gain", "meaning", *(["identifier"] if plan.extraction else [])]
    slopes = {part: slope(list(alphas.values()), [row[part] for row in doses.values()], from_zero) for part in parts}
    return {
        "doses": doses,
        "from_zero": from_zero,
        "unsteered": {"answer_mass": remapped.scored.mass(UNSTEERED)},
        "slope": slopes,
        "wrong_way": {part: _wrong_way(slopes[part], toward) for part in ("gain", "meaning")},
    }


def slope(alphas: Sequence[float], changes: Sequence[Sample], from_zero: bool = True) -> Sample:
    """Each pair's least-squares slope. `from_zero` counts the unsteered model as no change at alpha 0."""
    points = {0.0: np.zeros(len(changes[0]))} if from_zero else {}
    points |= {alpha: change.values for alpha, change in zip(alphas, changes, strict=True)}
    return changes[0].but(values=np.polyfit(list(points), list(points.values()), 1)[0])


def _wrong_way(slopes: Sample, largest_dose: float) -> Sample:
    """Whether each pair moves away from the target. `largest_dose` has the sign that leads toward it."""
    return slopes.but(values=(slopes.values * largest_dose < -ROUNDING).astype(float), kind="share")


def conclude(study: Dose) -> list[str]:
    for name, row in study["doses"].items():
        row["alpha"] = float(name)
    study["doses"] = dict(sorted(study["doses"].items(), key=lambda entry: entry[1]["alpha"]))
    return []


def check(plan: Plan) -> None:
    if not any(plan.settings.doses or [1]):
        raise InputError("--doses has only 0, which changes nothing. Give others, such as --doses=-1,0.5,1.")
    neutral_passages(plan)


def ignores(plan: Plan) -> dict[str, str]:
    return dict.fromkeys(OPTIONS, NO_DOSE) if plan.settings.source == "intervention" else {}


STUDY = Study(run, conclude, check=check, options=OPTIONS, ignores=ignores, result=Dose)
