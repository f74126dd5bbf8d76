"""Whether a real steer can pass `follows_meaning`, so that the rule is not simply too strict.

    python benchmarks/real_shift.py tweets.csv --out runs/shift

The steer is the mean gradient of the meaning margin at the answer token, over all mappings and both items of a few
training pairs, less its part along the gradients of the letters and of the separation. Its dose is the one that would
move the margin by 1 if the model were linear. It is audited once, on other pairs.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import steeraudit as sa
from steeraudit.core.settings import Settings
from steeraudit.lettered.calibration import choose_spelling
from steeraudit.lettered.gain_split import remap_encodings
from steeraudit.lettered.readout import identifier_gradients
from steeraudit.lettered.score_table import margin_weights
from steeraudit.lettered.scoring import trials_for
from steeraudit.report.terminal import show
from steeraudit.tasks import fitted_keys
from steeraudit.vectors.formats import Provenance, save_vector
from steeraudit.workflows.audit import start
from steeraudit.workflows.planning import make_plan


def fitted(context, layer):
    context = replace(context, prompter=(yield from choose_spelling(context)))
    trials = trials_for(context, context.splits.pairs("train"), partial(remap_encodings, context))
    letters = np.stack((yield from identifier_gradients(context, trials, layer)))  # [trial, letter, hidden]
    meaning = np.einsum("tl,tlh->th", margin_weights(context, trials, "meaning", letters.shape[1]), letters)
    sides = np.array([1 if trial.side == "target" else -1 for trial in trials])
    unwanted, _ = np.linalg.qr(np.stack([*letters.mean(axis=0)[1:], sides @ meaning], axis=1))
    direction = meaning.mean(axis=0) - unwanted @ (unwanted.T @ meaning.mean(axis=0))
    return sa.Steer(direction / (direction @ direction), layer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--dtype")
    parser.add_argument("--test-pairs", type=int, default=64)
    parser.add_argument("--layer", type=int, default=11)
    given = parser.parse_args()
    model, task = sa.load_model(given.model, dtype=given.dtype), {"task": "sentiment", "contrast": "negative:positive"}
    plan = make_plan(given.data, model, Settings(train_pairs=9, **task))
    with start(plan, model, given.out / "fit") as run:
        steer = run.drive(fitted(run.context, given.layer))
    save_vector(
        file := given.out / "shift.safetensors", steer, Provenance(fitted_on=fitted_keys(plan.splits.pairs("train")))
    )
    show(
        sa.audit(
            given.data, model=model, vector=file, out=given.out / "audit", test_pairs=given.test_pairs, **task
        ).summary
    )
