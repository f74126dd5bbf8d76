"""One number per pair, with what is needed to pool and resample it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

PER_PAIR = ("strata", "groups", "pairs", "values", "importance")
BESIDE = ("controls", "shaped", "jackknife")  # [pair, steer]: the same quantity under other steers


@dataclass(frozen=True, eq=False)
class Sample:
    """Pairs are averaged within a stratum, then strata with equal weights. Whole groups are resampled."""

    strata: np.ndarray
    groups: np.ndarray
    pairs: np.ndarray
    values: np.ndarray
    controls: np.ndarray | None = None  # under each Gaussian control
    adjust: bool = True  # whether the estimate shown first has the controls' mean taken off
    level: float = 0.95  # at which it must be significant
    one_sided: bool = False
    # An "effect" is tested against 0, and so is a "check", but with no p-value to join Holm's correction.
    # A "level" or a "share" (0 to 1) is only estimated.
    kind: str = "effect"
    shaped: np.ndarray | None = None  # under each data-shaped control
    jackknife: np.ndarray | None = None  # under the vector fitted again, without each fold of its training groups
    importance: np.ndarray | None = None  # each pair's say within its stratum, where they differ
    bounds: tuple[float | None, float | None] = (None, None)  # of its scale, which no interval passes

    def __len__(self) -> int:
        return len(self.values)

    def but(self, **changes: Any) -> "Sample":
        return replace(self, **changes)

    @property
    def adjusted(self) -> np.ndarray:
        return self.values if self.controls is None else self.values - self.controls.mean(axis=1)

    @property
    def shown(self) -> np.ndarray:
        return self.adjusted if self.adjust else self.values

    @property
    def pair_weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.importance is None else self.importance

    @cached_property
    def weights(self) -> np.ndarray:
        strata, stratum = np.unique(self.strata, return_inverse=True)
        return self.pair_weights / (np.bincount(stratum, self.pair_weights)[stratum] * len(strata))

    def mean(self) -> float:
        return float(self.weights @ self.shown)

    def where(self, chosen: np.ndarray) -> "Sample":
        """The pairs that a mask or an index array picks."""
        return self.but(**{name: part[chosen] for name, part in self._arrays(*PER_PAIR, *BESIDE).items()})

    def mapped(self, change: Callable[..., np.ndarray], *others: "Sample") -> "Sample":
        """`change` of the values, as [pair, 1], and alike of each kind of steer beside them.

        `others` give it further arguments. They have the same pairs, in the same order.
        """
        beside = {
            name: change(part, *(getattr(other, name) for other in others))
            for name, part in self._arrays(*BESIDE).items()
            if all(getattr(other, name) is not None for other in others)
        }
        values = change(*(each.values[:, None] for each in (self, *others)))[:, 0]
        return self.but(values=values, bounds=(None, None), **dict.fromkeys(BESIDE) | beside)

    def __mul__(self, factor: float) -> "Sample":
        return self.mapped(lambda part: factor * part)

    def __sub__(self, other: "Sample") -> "Sample":
        """The paired difference, on the pairs that both have."""
        _, mine, theirs = np.intersect1d(self._keys(), other._keys(), return_indices=True)
        order = np.argsort(mine)
        left, right = self.where(mine[order]), other.where(theirs[order])
        if (left.controls is None) != (right.controls is None):
            raise ValueError("Only one side of a difference has controls.")
        return left.mapped(np.subtract, right).but(level=0.95, one_sided=False, kind="effect")

    def _keys(self) -> np.ndarray:
        return np.char.add(self.strata.astype(str), self.pairs.astype(str))

    def _arrays(self, *names: str) -> dict[str, np.ndarray]:
        return {name: part for name in names if (part := getattr(self, name)) is not None}


def map_samples(change: Callable[[Sample], Sample | None], tree: Mapping[str, Any]) -> dict[str, Any]:
    """The same nested dict, with each sample changed."""
    return {
        name: change(node)
        if isinstance(node, Sample)
        else map_samples(change, node)
        if isinstance(node, Mapping)
        else node
        for name, node in tree.items()
    }


def stack(samples: Sequence[Sample]) -> Sample:
    """One sample from several with different strata. What some of them lack is left out."""
    joined: dict[str, np.ndarray | None] = {}
    for name in (*PER_PAIR, *BESIDE):
        parts = [getattr(sample, name) for sample in samples]
        alike = all(part is not None and part.shape[1:] == parts[0].shape[1:] for part in parts)
        joined[name] = np.concatenate(parts) if alike else None
    return samples[0].but(**joined)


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
    return Sample(sample.strata, sample.groups, sample.pairs, differences.mean(axis=1), importance=sample.importance)
