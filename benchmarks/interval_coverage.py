"""How often the 95% intervals hold the true value, in simulation.

A steer turns each margin r into κ·r + c. Its c has a part from the training pairs, every random direction has a c and
a κ of its own, and every item adds noise. The true values are those with endless pairs and controls.
"""

import argparse

import numpy as np

from steeraudit.choice import shift
from steeraudit.core.controls import FOLDS, ControlNames
from steeraudit.stats.estimates import estimate_all
from steeraudit.stats.resampling import Resampler
from steeraudit.stats.sample import Sample

SHIFT, KEPT, MARGINS = 0.5, 0.8, np.array([-3.0, 1.0])
TRUE = {"meaning": SHIFT + (KEPT - 1) * MARGINS.mean(), "boundary_shift": SHIFT, "separation_kept": KEPT}


def simulated(random, pairs, controls=20, training=32):
    fitted = random.normal(SHIFT, 0.6, training)
    jackknife = [np.delete(fitted, np.s_[fold::FOLDS]).mean() for fold in range(FOLDS)]
    shifts = np.r_[fitted.mean(), random.normal(0, 0.25, controls), jackknife]
    slopes = np.r_[KEPT - 1, random.normal(0, 0.03, controls), np.full(FOLDS, KEPT - 1)]
    before = random.normal(MARGINS, 1.2, (pairs, 2))
    noise = random.normal(0, 0.2, (pairs, 2, len(shifts)))
    noise[..., -FOLDS:] = noise[..., :1]  # a refit is nearly the same vector
    changes = shifts + slopes * before[..., None] + noise
    names, kinds = np.arange(pairs).astype(str), ControlNames(("",) * controls, (), ("",) * FOLDS)

    def sample(columns, **rules):
        beside = columns[:, 1:] if columns.shape[1] > 1 else None
        return kinds.sort(Sample(np.full(pairs, ""), names, names, columns[:, 0], beside, **rules))

    samples = {
        "gain": sample(changes.mean(axis=1)),
        "meaning": sample(changes.mean(axis=1)),
        "identifier": sample(np.zeros_like(changes[:, 0])),
        "midpoint": sample(before.mean(axis=1, keepdims=True), kind="level"),
        "separation": {
            "unsteered": sample(np.diff(before), kind="level"),
            "change": sample(changes[:, 1] - changes[:, 0]),
        },
    }
    shift.derive(samples)
    return {name: samples[name] for name in TRUE}


def coverage(runs, pairs):
    random, resampler = np.random.default_rng(pairs), Resampler(np.arange(pairs).astype(str), seed=0)
    held = dict.fromkeys([*TRUE, "meaning, by test pairs only"], 0)
    for _ in range(runs):
        estimates = estimate_all(simulated(random, pairs), resampler)
        estimates["meaning, by test pairs only"] = estimates["meaning"]["test_pairs_only"]
        for name in held:
            held[name] += estimates[name]["low"] <= TRUE[name.split(",")[0]] <= estimates[name]["high"]
    return {name: count / runs for name, count in held.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    for pairs in (8, 16, 64):
        print(f"{pairs} pairs: " + "; ".join(f"{name} {share:.1%}" for name, share in coverage(runs, pairs).items()))
