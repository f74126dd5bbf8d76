"""False verdicts and claims with early stopping, and where runs stop, in simulation with three labels.

Every direction, the audited one included, has a shift and a push on each letter of its own, and every pair adds noise.
A planted effect is added to the audited direction alone. In a subgroup, a tenth of the pairs have another shift.
"""

import argparse
from collections import Counter
from typing import NamedTuple

import numpy as np

from steeraudit.choice import shift
from steeraudit.choice.artefacts import judge
from steeraudit.choice.verdict import weigh
from steeraudit.core.claims import conclusions
from steeraudit.core.significance import VERDICT_LEVEL_WITH_EARLY_STOPPING, interim_sizes
from steeraudit.stats.sample import Sample, map_samples
from steeraudit.workflows.stopping import claims_are_decided

CAP, CONTROLS, SUBGROUP = 128, 20, 0.1


class Case(NamedTuple):
    shifted: float = 0
    pushed: float = 0
    noise: float = 0.05  # of one pair
    spread: float = 0.1  # between directions
    subgroup: float | None = None  # its shift


CASES = {
    "no effect, quiet pairs": Case(),
    "no effect, noisy pairs": Case(noise=0.4),
    "a letter push of 1.4": Case(0.1, 1.4, 0.2),
    "a shift of 1.4": Case(1.4, 0.1, 0.2),
    # With quiet pairs and controls, nothing but the subgroup stands in the way of a false result.
    "+0.8, and a subgroup at -8": Case(0.8, spread=0.02, subgroup=-8),
    "0, and a subgroup at +6": Case(spread=0.02, subgroup=6),
}


def simulated(random, case):
    shifted, pushed, noise, spread, subgroup = case
    names = np.arange(CAP).astype(str)

    def sample(columns, **rules):
        return Sample(
            np.full(CAP, ""), names, names, columns[:, 0], columns[:, 1:] if columns[0, 1:].size else None, **rules
        )

    def effect(planted, size=1):
        common = random.normal(0, spread * size, 1 + CONTROLS) + np.r_[planted, np.zeros(CONTROLS)]
        return common + random.normal(0, noise * size, (CAP, 1 + CONTROLS))

    meaning, letters = effect(shifted), [effect(planted, 0.5**0.5) for planted in (-pushed / 2, 0, pushed / 2)]
    if subgroup is not None:
        meaning[random.random(CAP) < SUBGROUP, 0] += subgroup - shifted
    widened = effect(0)
    return {
        "gain": sample(meaning + letters[2] - letters[0]),
        "meaning": sample(meaning, level=VERDICT_LEVEL_WITH_EARLY_STOPPING),
        "identifier": sample(letters[2] - letters[0], level=VERDICT_LEVEL_WITH_EARLY_STOPPING),
        "letters": {name: sample(each, kind="level") for name, each in zip("ABC", letters, strict=True)},
        "midpoint": sample(random.normal(-1, 1, (CAP, 1)), kind="level"),
        "separation": {"unsteered": sample(random.normal(4, 1.5, (CAP, 1)), kind="level"), "change": sample(widened)},
        "source_shift": sample(meaning - widened / 2),
        "target_shift": sample(meaning + widened / 2),
        "net_flips": sample(np.zeros((CAP, 1))),  # so changes_judgement is not simulated
        "net_prompt_flips": sample(np.zeros((CAP, 1))),
        "wrong_way": sample((meaning[:, :1] < 0).astype(float), kind="share"),
    }


def conclude(split):
    judge(split)
    weigh(split)


def run(samples):
    """What the run would say, and the pairs that it took."""
    for size in interim_sizes(CAP):
        early = map_samples(lambda sample, size=size: sample.where(np.arange(size)), samples)
        split = shift.estimated(early) | {"shaped_controls": 0}
        conclude(split)
        if size == CAP or claims_are_decided({"remap": early}, {"remap": split}, {"remap": conclude}):
            head = conclusions({"remap": split}, {})
            if head["claims"]["follows_meaning"] == "supported":
                return "passes", size
            return head["verdict"] if head["conclusive"] else "inconclusive", size
    raise AssertionError


def outcomes(name, runs):
    """How often each is said, and the median number of pairs."""
    random = np.random.default_rng(list(CASES).index(name))
    said, sizes = zip(*(run(simulated(random, CASES[name])) for _ in range(runs)), strict=True)
    return Counter(said), np.median(sizes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="of each case; a tenth as many with a plain effect")
    runs = parser.parse_args().runs
    for name, case in CASES.items():
        is_plain = case.subgroup is None and (case.shifted or case.pushed)
        counts, pairs = outcomes(name, runs // 10 if is_plain else runs)
        print(f"{name}: {dict(counts)}; a median of {pairs:.0f} pairs", flush=True)
