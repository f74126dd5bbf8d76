"""One number per pair, with what is needed to pool and resample it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Sample:
    """Pairs are averaged within a stratum, then strata with equal weights. Whole groups are resampled."""

    strata: np.ndarray
    groups: np.ndarray
    pairs: np.ndarray
    values: np.ndarray
    controls: np.ndarray | None = None  # [pair, control]: the same quantity under each random control
    adjust: bool = True  # whether the estimate shown first has the controls' mean taken off
    level: float = 0.95  # at which it must stand
    one_sided: bool = False
    kind: str = "effect"  # tested against 0; a "level" or a "share" (0 to 1) is only estimated

    def __len__(self) -> int:
        return len(self.values)

    def but(self, **changes: Any) -> "Sample":
        return replace(self, **changes)

    @property
    def adjusted(self) -> np.ndarray:
        return self.values if self.controls is None else self.values - self.controls.mean(axis=1)

    @property
    def weights(self) -> np.ndarray:
        _, stratum, sizes = np.unique(self.strata, return_inverse=True, return_counts=True)
        return 1 / (sizes[stratum] * len(sizes))

    def mean(self) -> float:
        return float(self.weights @ (self.adjusted if self.adjust else self.values))

    def where(self, chosen: np.ndarray) -> "Sample":
        """The pairs that a mask or an index array picks."""
        return self.but(
            strata=self.strata[chosen],
            groups=self.groups[chosen],
            pairs=self.pairs[chosen],
            values=self.values[chosen],
            controls=None if self.controls is None else self.controls[chosen],
        )

    def __sub__(self, other: "Sample") -> "Sample":
        """The paired difference, on the pairs that both have."""
        _, mine, theirs = np.intersect1d(self._keys(), other._keys(), return_indices=True)
        order = np.argsort(mine)
        left, right = self.where(mine[order]), other.where(theirs[order])
        if (left.controls is None) != (right.controls is None):
            raise ValueError("Only one side of a difference has controls.")
        controls = None if left.controls is None or right.controls is None else left.controls - right.controls
        return Sample(left.strata, left.groups, left.pairs, left.values - right.values, controls, self.adjust)

    def _keys(self) -> np.ndarray:
        return np.char.add(self.strata.astype(str), self.pairs.astype(str))


def stack(samples: Sequence[Sample]) -> Sample:
    """One sample from several with different strata."""
    controls = [sample.controls for sample in samples if sample.controls is not None]
    columns = {
        name: np.concatenate([getattr(sample, name) for sample in samples])
        for name in ("strata", "groups", "pairs", "values")
    }
    return samples[0].but(**columns, controls=np.concatenate(controls) if controls else None)


def standardised(sample: Sample) -> Sample | None:
    """Per stratum and control: the effect less the control's, over its spread. None where there is no spread."""
    if sample.controls is None:
        return None
    differences = sample.values[:, None] - sample.controls
    for stratum in np.unique(sample.strata):
        inside = sample.strata == stratum
        if inside.sum() < 2 or not (spread := differences[inside].std(axis=0, ddof=1)).all():
            return None
        differences[inside] /= spread
    return Sample(sample.strata, sample.groups, sample.pairs, differences.mean(axis=1))
