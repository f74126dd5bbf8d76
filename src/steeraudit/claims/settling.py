"""Whether more pairs could still change a verdict or a claim.

The rule itself is asked, at many points inside the estimates' intervals, so this needs no word of what it is.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple, cast

import numpy as np

from steeraudit.claims.support import conclusions
from steeraudit.core.plan import Results
from steeraudit.core.standing import EARLY_LEVEL, ROUNDING, too_few
from steeraudit.lettered.verdict import verdict_of
from steeraudit.stats.estimates import samples_in
from steeraudit.stats.resampling import Noise, group_noise, joint_margin, steer_noise
from steeraudit.stats.sample import Sample
from steeraudit.summary.remap import Split
from steeraudit.summary.run import Studies

POINTS = 150
TRAINING_LEVEL = 0.99  # no false verdict rests on it, since the final intervals carry whatever noise is left


class Doubt(NamedTuple):
    reach: float  # how far more pairs could move the estimate
    lasting: list[Noise]  # what they would not remove


def from_test_pairs(sample: Sample) -> Doubt:
    return Doubt(joint_margin([group_noise(sample, sample.shown)], EARLY_LEVEL), steer_noise(sample, sample.adjust))


def from_training_pairs(sample: Sample) -> Doubt:
    lasting = steer_noise(sample.but(refits=None), sample.adjust)
    return Doubt(joint_margin(steer_noise(sample, adjusted=False), TRAINING_LEVEL), lasting)


def claims_are_settled(samples: Results, estimates: Results, conclude: Mapping[str, Callable[[Any], object]]) -> bool:
    """Whether the verdict and the claims are the same everywhere inside the early intervals.

    Each argument is keyed by the study's name.
    """
    remap = estimates["remap"]
    if not may_settle(remap):
        return False
    # A letter push is there whatever the model's skill, so that need not be known any better than it is now.
    watched = [
        "verdict",
        "claims",
        *([] if remap["verdict"] == "identifier" and remap["conclusive"] else ["conclusive"]),
    ]

    def outcome(studies: Results) -> object:
        concluded: Mapping[str, object] = conclusions(cast(Studies, studies), {})
        return [concluded[key] for key in watched]

    def concluded_anew(studies: Results) -> object:
        # Endless pairs would lift both of these doubts, so a claim that has no other keeps the run going.
        studies["remap"] |= {"fewest_pairs": sys.maxsize, "low_given_skew": np.inf}
        for name, study in studies.items():
            study.pop("supported", None)
            conclude[name](study)
        return outcome(studies)

    now = outcome(estimates)
    return all(each == now for each in outcomes(samples, estimates, from_test_pairs, concluded_anew))


def verdict_is_settled(samples: Results, split: Split) -> bool:
    """The same for one contrast's own verdict."""
    verdicts = outcomes(samples, dict(split), from_test_pairs, lambda moved: verdict_of(cast(Split, moved))["verdict"])
    return may_settle(split) and all(verdict == split["verdict"] for verdict in verdicts)


def may_settle(split: Split) -> bool:
    """`identifier` supports no claim, so it may rest on a few pairs. A subgroup that they miss could undo the rest."""
    return split["verdict"] == "identifier" or not too_few(split["fewest_pairs"])


def outcomes(
    samples: Mapping[str, Any], estimates: Results, doubt: Callable[[Sample], Doubt], rule: Callable[[Results], object]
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


def _mover(estimate: Results, moved: Results, sample: Sample, doubt: Doubt) -> Callable[[float], None]:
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
