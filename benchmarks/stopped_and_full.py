"""Whether a run that stops early gives the verdict of the full run, for planted vectors on a small model.

    python benchmarks/stopped_and_full.py tweets.csv sentiment negative:positive

One vector is the difference of two letters' unembedding rows, and the other a random direction of its size.
"""

import argparse
import tempfile

import numpy as np
import workload

import steeraudit as sa

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("data", "task", "contrast"):
        parser.add_argument(name)
    parser.add_argument("--dtype")
    given = parser.parse_args()
    model = sa.load_model(workload.MODEL, dtype=given.dtype)
    first, last = (model.unembedding(model.tokenizer(letter).input_ids[0]) for letter in (" A", " C"))
    vectors = {"letters": last - first, "random": np.random.default_rng(0).normal(size=len(first))}
    with tempfile.TemporaryDirectory() as out:
        for name, vector in vectors.items():
            steer = sa.Steer(10 * vector / np.linalg.norm(vector), layer=26)
            for pairs in (None, 128):
                options = {"task": given.task, "contrast": given.contrast, "test_pairs": pairs}
                summary = sa.audit(given.data, model=model, vector=steer, out=out, **options).summary
                print(f"{name}: {summary['verdict']}, {summary['stopping']}", flush=True)
