"""Samples to the value/low/high estimates of a summary."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from steeraudit.stats.resampling import Resampler, holm, t_margin, t_quantile
from steeraudit.stats.sample import Sample

Estimate = dict[str, Any]
Path = tuple[str, ...]


def standing(sample: Sample) -> Estimate:
    """Whether an effect stands: beyond the noise between groups, and beyond what random directions do."""
    value = float(sample.weights @ sample.adjusted)
    needed = t_margin(sample, sample.adjusted, sample.level, sample.one_sided)
    beside: Estimate = {}
    if sample.controls is not None:
        pooled = sample.weights @ sample.controls
        count, mean, spread = len(pooled), float(pooled.mean()), float(pooled.std(ddof=1))
        half = t_quantile(count - 1, sample.level, sample.one_sided) * spread * float(np.sqrt(1 + 1 / count))
        beside["band"] = {"value": mean, "low": mean - half, "high": mean + half}
        beside["controls"] = {"sd": spread, "values": pooled.tolist()}
        # The unadjusted value leaves the band exactly when the adjusted one exceeds its half-width.
        needed = max(needed, half)
    return beside | {"stands": (value if sample.one_sided else abs(value)) > needed, "detectable": needed}


def estimate(sample: Sample, resampler: Resampler) -> Estimate | None:
    """None for a sample of fewer than two groups, which has no interval."""
    groups = np.unique(sample.groups)
    if len(groups) < 2:
        return None
    if not np.isin(groups, resampler.groups).all():
        resampler = Resampler(groups, resampler.seed)

    def interval(values: np.ndarray) -> Estimate:
        low, high = resampler.interval(sample, values)
        return {"value": float(sample.weights @ values), "low": low, "high": high}

    values = sample.adjusted if sample.adjust else sample.values
    estimated = interval(values) | {"pairs": len(sample), "groups": len(groups)}
    if sample.kind == "share":
        return estimated | _share_limits(estimated, len(groups))
    if sample.kind == "level":
        return estimated
    if sample.controls is not None:
        estimated |= (
            {"unadjusted": interval(sample.values)} if sample.adjust else {"adjusted": interval(sample.adjusted)}
        )
    estimated["positive_share"] = float(sample.weights @ (values > 0))
    return estimated | {"p": resampler.sign_flip_p(sample, values)} | standing(sample)


def _share_limits(share: Estimate, groups: int) -> Estimate:
    # Resampling cannot move a share of none or all, so those get the exact binomial limit.
    unseen = 1 - 0.025 ** (1 / groups)
    if np.isclose(share["value"], 0):
        return {"value": 0.0, "low": 0.0, "high": unseen}
    if np.isclose(share["value"], 1):
        return {"value": 1.0, "low": 1 - unseen, "high": 1.0}
    return {"low": max(0.0, share["low"]), "high": min(1.0, share["high"])}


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
