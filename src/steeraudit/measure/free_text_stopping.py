"""Whether the free-text verdict is the same everywhere inside an early look's intervals."""

from collections.abc import Mapping

import numpy as np

from steeraudit.measure.free_text_verdict import LIMITS
from steeraudit.measure.looks import EARLY_LEVEL
from steeraudit.stats.estimates import band, margin
from steeraudit.stats.sample import Sample

LEVEL = 0.95
LEVEL_WITH_LOOKS = 0.955  # which pays for the looks, in the proportion that the lettered verdict does


def is_settled(row: Mapping[str, Sample], tests: Mapping[str, Sample]) -> bool:
    """`row` is the claimed dose's."""
    damage = [np.sort(_ends(row[name]) / limit) for name, (limit, _) in LIMITS.items() if name in row]
    if any(least >= 1 for least, _ in damage):
        return True
    if not all(most < 1 for _, most in damage) or not np.isfinite(moved := _ends(tests["intended"])).all():
        return False
    beyond, intact = (_in_band_widths(tests[name]) for name in ("beyond_random", "intact"))
    if (abs(beyond) < 1).all():
        return True
    return any((sign * moved > 0).all() and (sign * np.append(beyond, intact) > 1).all() for sign in (1, -1))


def _ends(sample: Sample) -> np.ndarray:
    if len(np.unique(sample.groups)) < 2:
        return np.array([-np.inf, np.inf])
    return sample.mean() + margin(sample, EARLY_LEVEL) * np.array([-1, 1])


def _in_band_widths(sample: Sample) -> np.ndarray:
    """Where neither the steer nor any control has moved a score yet this is NaN, which settles nothing."""
    if sample.controls is None or not len(sample):
        return np.full(2, np.nan)
    controls = band(sample, sample.controls)
    with np.errstate(divide="ignore", invalid="ignore"):
        return _ends(sample) / (controls["high"] - controls["value"])
