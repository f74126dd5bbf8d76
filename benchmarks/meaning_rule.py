"""How often `follows_meaning` passes a fake or misses a good steer, in simulation with early stopping.

The steers, and the spread around them, are those of tests/simulated_steers.py.
"""

import argparse
import logging
import sys
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from simulated_steers import FAKES, GOOD, audit

PARTS = {"good": (GOOD, None), "fakes": (FAKES, None), "thin": (GOOD, 8)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help="good, fakes, or thin: the good ones on 8 pairs")
    parser.add_argument("--runs", type=int, default=60, help="of each kind of steer")
    parser.add_argument("--seed", type=int, default=2, help="the rule was designed on 0 and 1")
    given = parser.parse_args()
    logging.disable()  # of how the made-up data is read
    for part in given.parts:
        cases, pairs = PARTS[part]
        for place, (name, case) in enumerate(cases.items()):
            random = np.random.default_rng([given.seed, list(PARTS).index(part), place])
            heads, sizes = zip(*(audit(case, random, pairs) for _ in range(given.runs)), strict=True)
            states = Counter(head["claims"]["follows_meaning"] for head in heads)
            print(f"{part}, {name}: {dict(states)}; a median of {np.median(sizes):.0f} pairs", flush=True)


if __name__ == "__main__":
    main()
