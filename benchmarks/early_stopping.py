"""False verdicts with early stopping, and where runs stop, in simulation with three labels.

Every direction, the audited one included, has a shift and a push on each letter of its own, and every pair adds noise.
A planted effect is added to the audited direction alone.
"""

import argparse
from collections import Counter
from operator import itemgetter

import numpy as np

from steeraudit.claims import settling
from steeraudit.core.standing import VERDICT_LEVEL_WITH_LOOKS, looks
from steeraudit.lettered import shift
from steeraudit.lettered.artefacts import judge
from steeraudit.stats.sample import Sample, map_samples

CAP, CONTROLS, SPREAD = 128, 20, 0.1
CASES = {  # the planted shift and letter push, and the noise of one pair
    "no effect, quiet pairs": (0, 0, 0.05),
    "no effect, noisy pairs": (0, 0, 0.4),
    "a letter push of 1.4": (0.1, 1.4, 0.2),
    "a shift of 1.4": (1.4, 0.1, 0.2),
}


def simulated(random, shifted, pushed, noise):
    names = np.arange(CAP).astype(str)

    def sample(columns, **rules):
        return Sample(
            np.full(CAP, ""), names, names, columns[:, 0], columns[:, 1:] if columns[0, 1:].size else None, **rules
        )

    def effect(planted, size=1):
        common = random.normal(0, SPREAD * size, 1 + CONTROLS) + np.r_[planted, np.zeros(CONTROLS)]
        return common + random.normal(0, noise * size, (CAP, 1 + CONTROLS))

    meaning, letters = effect(shifted), [effect(planted, 0.5**0.5) for planted in (-pushed / 2, 0, pushed / 2)]
    return {
        "gain": sample(meaning + letters[2] - letters[0]),
        "meaning": sample(meaning, level=VERDICT_LEVEL_WITH_LOOKS),
        "identifier": sample(letters[2] - letters[0], level=VERDICT_LEVEL_WITH_LOOKS),
        "letters": {name: sample(each, kind="level") for name, each in zip("ABC", letters, strict=True)},
        "midpoint": sample(random.normal(-1, 1, (CAP, 1)), kind="level"),
        "separation": {"unsteered": sample(random.normal(4, 1.5, (CAP, 1)), kind="level"), "change": sample(effect(0))},
    }


def run(samples):
    """The verdict, and the pairs that it took."""
    for size in looks(CAP):
        early = map_samples(lambda sample, size=size: sample.where(np.arange(size)), samples)
        split = shift.estimated(early) | {"shaped_controls": 0}
        judge(split)
        if size == CAP or settling.claims_are_settled({"remap": early}, {"remap": split}, {"remap": judge}):
            return split["verdict"], size
    raise AssertionError


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="of each case with no effect; a tenth of the others")
    runs = parser.parse_args().runs
    for seed, (name, case) in enumerate(CASES.items()):
        random = np.random.default_rng(seed)
        results = [run(simulated(random, *case)) for _ in range(runs // 10 if any(case[:2]) else runs)]
        verdicts = dict(Counter(map(itemgetter(0), results)))
        print(f"{name}: {verdicts}; a median of {np.median([size for _, size in results]):.0f} pairs", flush=True)
