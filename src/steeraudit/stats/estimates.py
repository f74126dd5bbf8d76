"""Samples to the value/low/high estimates of a summary."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtri

from steeraudit.stats.resampling import Resampler, group_noise, holm, joint_margin, steer_noise, t_quantile
from steeraudit.stats.sample import Sample

EstimateFields = dict[str, Any]
Path = tuple[str, ...]


def margin(sample: Sample, level: float, adjusted: bool = True, one_sided: bool = False) -> float:
    """Half the width of an interval that carries the noise of the test groups, controls and training pairs."""
    values = sample.adjusted if adjusted else sample.values
    return joint_margin([group_noise(sample, values), *steer_noise(sample, adjusted)], level, one_sided)


def null_interval(sample: Sample, controls: np.ndarray) -> EstimateFields:
    """Where one more such control would fall."""
    pooled = sample.weights @ controls
    count, mean = len(pooled), float(pooled.mean())
    half = t_quantile(count - 1, sample.level, sample.one_sided) * float(pooled.std(ddof=1) * np.sqrt(1 + 1 / count))
    return {"value": mean, "low": mean - half, "high": mean + half}


def significance(sample: Sample) -> EstimateFields:
    """Whether an effect is significant: beyond its own noise, and beyond what random directions do."""
    value = float(sample.weights @ sample.adjusted)
    needed = margin(sample, sample.level, one_sided=sample.one_sided)
    beside: EstimateFields = {}
    if sample.controls is not None:
        pooled = sample.weights @ sample.controls
        beside["band"] = null_interval(sample, sample.controls)
        beside["controls"] = {"sd": float(pooled.std(ddof=1)), "values": pooled.tolist()}
        # The unadjusted value leaves the null interval exactly when the adjusted one exceeds its half-width.
        needed = max(needed, beside["band"]["high"] - beside["band"]["value"])
    if sample.shaped is not None:
        beside["shaped_band"] = null_interval(sample, sample.shaped)
    return beside | {"stands": (value if sample.one_sided else abs(value)) > needed, "detectable": needed}


def estimate(sample: Sample, resampler: Resampler) -> EstimateFields | None:
    """None for a sample of fewer than two groups, which has no interval."""
    groups = np.unique(sample.groups)
    if len(groups) < 2:
        return None
    if not np.isin(groups, resampler.groups).all():
        resampler = Resampler(groups, resampler.seed)
    estimated = interval_of(sample, resampler, sample.adjust) | {"pairs": len(sample), "groups": len(groups)}
    if sample.kind == "share":
        return estimated | _share_limits(sample)
    if sample.kind == "level":
        return estimated
    if sample.controls is not None:
        estimated["unadjusted" if sample.adjust else "adjusted"] = interval_of(sample, resampler, not sample.adjust)
    if sample.kind == "check":
        return estimated | significance(sample)
    if steer_noise(sample, sample.adjust):
        low, high = resampler.interval(sample, sample.shown)
        estimated["test_pairs_only"] = {"value": estimated["value"], "low": low, "high": high}
    estimated["positive_share"] = float(sample.weights @ (sample.shown > 0))
    return estimated | {"p": resampler.sign_flip_p(sample, sample.shown)} | significance(sample)


def interval_of(sample: Sample, resampler: Resampler, adjusted: bool) -> EstimateFields:
    values = sample.adjusted if adjusted else sample.values
    value = float(sample.weights @ values)
    if steer_noise(sample, adjusted):
        half = margin(sample, 0.95, adjusted)
        low, high = value - half, value + half
    else:
        low, high = resampler.interval(sample, values)
    least, most = sample.bounds
    if not (adjusted and sample.controls is not None):  # less the controls' mean, it is on another scale
        low = low if least is None else max(low, min(least, value))
        high = high if most is None else min(high, max(most, value))
    return {"value": value, "low": low, "high": high}


def _share_limits(sample: Sample) -> EstimateFields:
    """Exact binomial limits, for as many independent answers as the groups are worth (Korn and Graubard 1998)."""
    share = float(np.clip(round(sample.mean(), 12), 0, 1))
    groups = 1 / np.square(np.bincount(np.unique(sample.groups, return_inverse=True)[1], sample.weights)).sum()
    variance, degrees = group_noise(sample, sample.shown)
    spread = max(variance, 1e-12) * (t_quantile(degrees, 0.95) / ndtri(0.975)) ** 2
    count = max(groups, share * (1 - share) / spread)
    hits, misses = share * count, (1 - share) * count
    low = betaincinv(hits, misses + 1, 0.025) if hits else 0
    high = betaincinv(hits + 1, misses, 0.975) if misses else 1
    # A kind of group that is this common can be missed altogether, and its share could be 0 or 1.
    unseen = 1 - 0.025 ** (1 / groups)
    seen = share * (1 - unseen)
    return {"value": share, "low": float(min(low, seen)), "high": float(max(high, seen + unseen))}


def estimate_all(results: Mapping[str, Any], resampler: Resampler) -> dict[str, Any]:
    """The same nested dict with an estimate for each sample, and its tests Holm-corrected together."""
    tested = []

    def convert(node: Any) -> Any:
        if isinstance(node, Mapping):
            converted = {name: convert(child) for name, child in node.items()}
            return {name: child for name, child in converted.items() if child is not None}
        if not isinstance(node, Sample):
            return node
        estimated = estimate(node, resampler)
        if estimated and "p" in estimated:
            tested.append(estimated)
        return estimated

    estimates = convert(results)
    for estimated, corrected in zip(tested, holm([estimated["p"] for estimated in tested]), strict=True):
        estimated["p_holm"] = corrected
    return estimates


def samples_in(results: Mapping[str, Any], path: Path = ()) -> Iterator[tuple[Path, Sample]]:
    for name, node in results.items():
        if isinstance(node, Sample):
            yield (*path, name), node
        elif isinstance(node, Mapping):
            yield from samples_in(node, (*path, name))
