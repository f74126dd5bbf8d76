"""How often a comparison calls two equally good methods different, in any cell or on average.

python benchmarks/equal_methods.py [COMPARISONS]
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from simulated_comparisons import stands

DESIGNS = {
    "one cell, one seed": {"seeds": 1, "models": 1, "behaviours": 1},
    "2 x 2, two seeds": {},
    "2 x 2, five seeds that share most items": {"seeds": 5, "items": 40},
    "2 x 2, two seeds, mostly training noise": {"training": 5},
    "2 x 2, three seeds and no refits": {"seeds": 3, "training": 5, "jackknife": False},
    "one cell, three seeds and no refits": {
        "seeds": 3,
        "training": 5,
        "jackknife": False,
        "models": 1,
        "behaviours": 1,
    },
}

if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1000
    for name, design in DESIGNS.items():
        random = np.random.default_rng(1)
        print(f"{name}: {np.mean([any(stands(random, **design)) for _ in range(count)]):.1%} of {count}", flush=True)
