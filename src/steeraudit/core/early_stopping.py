"""Whether more pairs could still change a verdict or a claim.

The rule itself is asked, at many points inside the estimates' intervals, so this needs no word of what it is.
"""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from steeraudit.core.plan import Results
from steeraudit.core.significance import EARLY_LEVEL, ROUNDING
from steeraudit.stats.estimates import samples_in
from steeraudit.stats.resampling import Noise, group_noise, joint_margin, steer_noise
from steeraudit.stats.sample import Sample

POINTS = 150
TRAINING_LEVEL = 0.99  # no false verdict rests on it, since the final intervals carry whatever noise is left


class Leeway(NamedTuple):
    reach: float  # how far more pairs could move the estimate
    lasting: list[Noise]  # what they would not remove


def from_test_pairs(sample: Sample) -> Leeway:
    return Leeway(joint_margin([group_noise(sample, sample.shown)], EARLY_LEVEL), steer_noise(sample, sample.adjust))


def from_training_pairs(sample: Sample) -> Leeway:
    lasting = steer_noise(sample.but(jackknife=None), sample.adjust)
    return Leeway(joint_margin(steer_noise(sample, adjusted=False), TRAINING_LEVEL), lasting)


def outcomes(
    samples: Mapping[str, Any], estimates: Results, doubt: Callable[[Sample], Leeway], rule: Callable[[Results], object]
) -> Iterator[object]:
    """What `rule` would conclude with endless pairs: where the estimates are, then at ends of their intervals."""
    moved, movable = deepcopy(estimates), []
    for path, sample in samples_in(samples):
        if estimate := reduce(lambda node, name: node.get(name, {}), path, estimates):
            movable.append(_mover(estimate, reduce(getitem, path, moved), sample, doubt(sample)))
    ends = np.random.default_rng(0).choice([-1, 0, 1], (POINTS, len(movable)), p=[0.45, 0.1, 0.45])
    for point in (np.zeros(len(movable)), *ends):
        for move, end in zip(movable, point.tolist(), strict=True):
            move(end)
        yield rule(moved)


def _mover(estimate: Results, moved: Results, sample: Sample, doubt: Leeway) -> Callable[[float], None]:
    half = joint_margin(doubt.lasting, 0.95)
    band = estimate.get("band", {"high": 0, "value": 0})
    needed = max(band["high"] - band["value"], joint_margin(doubt.lasting, sample.level, sample.one_sided), ROUNDING)
    other = next((name for name in ("adjusted", "unadjusted") if name in estimate), None)
    tested = estimate.get("adjusted", estimate)["value"]

    def move(end: float) -> None:
        step = end * doubt.reach
        value = estimate["value"] + step
        moved.update(value=value, low=value - half, high=value + half)
        if other:
            moved[other]["value"] = estimate[other]["value"] + step
        if "stands" in estimate:
            moved["stands"] = (tested + step if sample.one_sided else abs(tested + step)) > needed

    return move
