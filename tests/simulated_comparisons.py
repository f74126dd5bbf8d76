"""Comparisons of two equally good methods, drawn as a real one is: each seed splits one small file again."""

import numpy as np

from steeraudit.stats.averaging import Term, total
from steeraudit.stats.sample import Sample

FOLDS, CONTROLS = 8, 8


def comparison(random, items=120, pairs=16, seeds=2, models=2, behaviours=2, training=1.0, lead=0.0, jackknife=True):
    """The terms of one method less the other, by cell.

    Each item has its own effect as a test item and as a training item, mostly the same on every model.
    """
    cells = {}
    directions = random.normal(size=(2, models, CONTROLS)) * 0.2
    for behaviour in range(behaviours):
        tested, trained = (
            random.normal(size=(2, 1, items)) + 0.5 * random.normal(size=(2, models, items)) for _ in "ab"
        )
        scale = (1 + 2 * behaviour) * np.array([1, 0.5])[:, None, None]  # of each method's noise
        tested, trained = tested * scale, trained * scale * training
        for seed in range(seeds):
            order = random.permutation(items)
            test, train = order[:pairs], order[pairs : 2 * pairs]
            names, keys = (np.array([f"{behaviour}-{item}" for item in each]) for each in (test, train))
            for method, model in np.ndindex(2, models):
                fit, own = trained[method, model, train], tested[method, model, test] + lead * (method == 0)
                left = np.array([fit[np.arange(pairs) % FOLDS != fold].mean() for fold in range(FOLDS)])
                controls = directions[method, model] + 0.1 * random.normal(size=(pairs, CONTROLS))
                sample = Sample(np.full(pairs, "c"), names, names, own + fit.mean(), controls)
                sample = sample.but(jackknife=own[:, None] + left) if jackknife else sample
                held = (lambda each=each: frozenset(each) for each in (names, keys))
                term = Term((1 - 2 * method) / seeds, sample, behaviour, seed, *held)
                cells.setdefault((behaviour, model), []).append(term)
    return list(cells.values())


def stands(random, **design):
    """Whether each cell's difference stands, and last whether their average does."""
    cells = comparison(random, **design)
    average = [term._replace(weight=term.weight / len(cells)) for cell in cells for term in cell]
    tests = [*cells, average] if len(cells) > 1 else cells
    by_seeds = not design.get("jackknife", True)
    return [total(terms, 0.95, by_seeds).p * len(tests) < 0.05 for terms in tests]
