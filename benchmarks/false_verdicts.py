"""How often directions that mean nothing get a verdict, or pass `follows_meaning`, on a real model.

    python benchmarks/false_verdicts.py tweets.csv --contrast negative:positive

All directions have the norm, layer and dose of the CAA vector, and share its pass. Each is judged as a supplied vector
is, against Gaussian and data-shaped controls that are drawn anew for it from the other directions.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from steeraudit.choice import shift
from steeraudit.choice.artefacts import judge
from steeraudit.choice.gain_split import score_mappings
from steeraudit.core.claims import conclusions
from steeraudit.core.controls import ControlNames, shaped_controls, training_states
from steeraudit.core.settings import Settings
from steeraudit.engine.requests import Tap
from steeraudit.vectors.building import mean_difference, scaled_to, swapped_at_random
from steeraudit.workflows.fitting import fit_steer
from steeraudit.workflows.options import Arguments, plan_for
from steeraudit.workflows.run import start


def directions(context, count):
    """By kind: a lineup of `count` directions."""
    many = replace(context, controls=count)
    [(contrast, caa)] = context.audited.steers.items()
    states = (yield from training_states(context, [Tap(layer) for layer in caa.layers]))[contrast]
    shuffled = (scaled_to(mean_difference(*swapped_at_random(states, seed))[0], caa.norm) for seed in range(count))
    return {
        "Gaussian": many.random_controls(context.audited.steers),
        "data-shaped": (yield from shaped_controls(many, context.audited.steers)),
        "shuffled labels": {
            f"shuffled-{seed}": {contrast: caa.replace(vectors={caa.layers[0]: vector})}
            for seed, vector in enumerate(shuffled)
        },
    }


def judged(remapped, name, controls):
    split = shift.estimated(shift.evidence(remapped, name, controls))
    judge(split)
    return conclusions({"remap": split}, {}) | {"split": split}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--task", default="sentiment")
    parser.add_argument("--contrast", default="negative:positive")
    parser.add_argument("--model", default="allenai/OLMo-2-0425-1B-Instruct")
    parser.add_argument("--dtype")
    parser.add_argument("--directions", type=int, default=100)
    parser.add_argument("--test-pairs", type=int, default=32)
    parser.add_argument("--out", type=Path, help="Keep the scores here, to resume from.")
    given = parser.parse_args()
    sizes = {"train_pairs": 32, "test_pairs": given.test_pairs, "dtype": given.dtype}
    plan = plan_for(given.data, given.model, Settings(task=given.task, contrast=given.contrast, **sizes))
    with start(Arguments(given.data, given.model, given.out, plan.settings), plan) as run:
        context = run.drive(fit_steer(run.plan))
        kinds = run.drive(directions(context, given.directions))
        lineup = {name: steers for kind in kinds.values() for name, steers in kind.items()}
        remapped = run.drive(score_mappings(context, lineup | {"caa": context.audited.steers}))
    random = np.random.default_rng(0)

    def controls_for(name):
        others = ([each for each in kinds[kind] if each != name] for kind in ("Gaussian", "data-shaped"))
        return ControlNames(*(tuple(random.choice(names, plan.settings.controls, replace=False)) for names in others))

    for kind, names in (kinds | {"CAA": ["caa"]}).items():
        results = [judged(remapped, name, controls_for(name)) for name in names]
        verdicts = Counter(result["verdict"] for result in results)
        states = Counter(result["claims"]["follows_meaning"] for result in results)
        print(f"{kind}: verdicts {dict(verdicts)}; follows_meaning {dict(states)}")
    split = results[0]["split"]
    print({name: round(split[name]["value"], 2) for name in ("gain", "meaning", "boundary_shift", "separation_kept")})


if __name__ == "__main__":
    main()
