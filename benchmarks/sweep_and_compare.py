"""What a sweep and a comparison cost beside single audits, and how often a sweep of random directions passes.

python benchmarks/sweep_and_compare.py sweep|compare DATA [--model MODEL] [--pairs N] [--at TOKENS]
python benchmarks/sweep_and_compare.py random [--runs N]
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import steeraudit as sa

METHODS = ["caa", "pca", "probe", "token-mean"]


def timed(function, *data, **options):
    """The result and its processor seconds, in a new folder so that nothing is stored."""
    started = time.process_time()
    result = function(*data, out=tempfile.mkdtemp(prefix="steeraudit-"), **options)
    return result, time.process_time() - started


def sweep_cost(data, options):
    _, audit = timed(sa.audit, data, **options)
    result, sweep = timed(sa.sweep, data, **options)
    cells = len(result.summary["studies"]["sweep"]["cells"])
    print(f"audit {audit:.1f} s; sweep of {cells} cells {sweep:.1f} s; ratio {sweep / audit:.2f}; {result.folder}")


def compare_cost(data, options):
    result, together = timed(sa.compare, data, method=METHODS, **options)
    table, total, largest = pd.read_csv(result.folder / "compare.csv").set_index("steer"), 0.0, 0.0
    for method in METHODS:  # simply asking rides along with the first, which is the cheapest way to get its row
        more = {"compare": "instruction"} if method == METHODS[0] else {}
        alone, seconds = timed(
            sa.audit, data, method=method, alpha=table.alpha[method], studies="side-effects", **options, **more
        )
        remap, total = alone.summary["studies"]["remap"], total + seconds
        for steer, split in {method: remap, **remap["compared"]}.items():
            gaps = [abs(split[e]["value"] - table[e][steer]) for e in ("gain", "meaning", "identifier")]
            largest = max(largest, *gaps)
        print(f"{method} alone {seconds:.1f} s", flush=True)
    print(f"compare {together:.1f} s; audits {total:.1f} s; ratio {together / total:.2f}; rows differ by {largest:.1g}")


def random_sweeps(runs):
    """On a stand-in where every direction has a real effect on meaning, of a size that its first number sets."""
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from blank_figures import no_drawing
    from planted_layers import Layered, planted_call
    from planted_steers import shift
    from tiny import tiny_model, tiny_tokenizer

    model = sa.load_model(tiny_model(num_hidden_layers=8), tiny_tokenizer())
    cases = {"effects that are noise": (False, 0), "real effects": (True, 0), "the true direction": (True, 1)}
    for name, (real, planted) in cases.items():
        passed = 0
        for seed in range(runs):
            directions = np.random.default_rng(seed).normal(size=(8, 32)) / 32**0.5
            directions[4] = np.eye(32)[0] if planted else directions[4]  # to show that a sweep can pass
            backend = Layered(model, dict.fromkeys(range(8), shift(1)) if real else {}, noise=0.5)
            sizes = {"controls": 20, "test_pairs": 8, "validation_pairs": 8, "seed": seed}
            with tempfile.TemporaryDirectory() as out, no_drawing():
                vector = sa.Steer(dict(enumerate(directions)))
                result = planted_call(sa.sweep, model, out, backend, vector=vector, doses=[0.5, 1, 1.5, 2, 3], **sizes)
            passed += result.summary["claims"]["follows_meaning"] == "supported"
        print(f"{name}: follows_meaning in {passed} of {runs} sweeps", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["sweep", "compare", "random"])
    parser.add_argument("data", nargs="?", help="a file for the sentiment task")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--pairs", type=int, default=16, help="of each split")
    parser.add_argument("--controls", type=int, default=20)
    parser.add_argument("--at")
    parser.add_argument("--runs", type=int, default=100)
    given = parser.parse_args()
    if given.what == "random":
        random_sweeps(given.runs)
    else:
        sizes = dict.fromkeys(("train_pairs", "validation_pairs", "test_pairs"), given.pairs)
        common = {"task": "sentiment", "contrast": "negative:positive", "at": given.at, "controls": given.controls}
        common["model"] = sa.load_model(given.model)
        sa.audit(given.data, **common | {"train_pairs": 2, "test_pairs": 2, "controls": 2})  # imports and first calls
        (sweep_cost if given.what == "sweep" else compare_cost)(given.data, common | sizes)
