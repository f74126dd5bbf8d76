"""Whether gradients predict what the vector does: `alpha * g·v` against the observed change in logits."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from steeraudit.measure.asking import Step, together
from steeraudit.measure.context import Context, Results
from steeraudit.measure.localising import steered_place
from steeraudit.measure.protocol import worded_for
from steeraudit.measure.readout import identifier_gradients, readout_trials
from steeraudit.measure.scoring import score_trials
from steeraudit.stats.comparisons import prediction_fit
from steeraudit.tasks import Contrast

ALPHAS = (0.2, 0.4, 0.8)


def first_order_check(context: Context, vectors: Mapping[Contrast, np.ndarray]) -> Step[Results]:
    """By dose, the run's own included: the fit on validation prompts, per contrast and then averaged."""
    steers, trials = context.audited.steers, readout_trials(context, "validation")
    dose = steers[context.contrasts[0]].alpha
    sign = 1 if dose > 0 else -1
    alphas = {f"{alpha:g}": alpha for alpha in sorted({*(sign * size for size in ALPHAS), dose})}
    lineup = {name: {c: s.replace(alpha=alpha) for c, s in steers.items()} for name, alpha in alphas.items()}
    gradients, scored = yield from together(
        identifier_gradients(context, trials, *steered_place(context)),
        score_trials(worded_for(context, "extraction"), trials, lineup),
    )
    slopes = np.array([rows @ vectors[t.pair.contrast] for t, rows in zip(trials, gradients, strict=True)])
    members = [np.array([trial.pair.contrast == contrast for trial in trials]) for contrast in steers]
    by_dose = {}
    for name, alpha in alphas.items():
        predicted, observed = _pairwise(alpha * slopes), _pairwise(scored.change(name))
        fits = [fit for rows in members if (fit := prediction_fit(predicted[rows].ravel(), observed[rows].ravel()))]
        if fits:
            by_dose[name] = {measured: float(np.mean([fit[measured] for fit in fits])) for measured in fits[0]}
    return by_dose


def _pairwise(values: np.ndarray) -> np.ndarray:
    """From [trial, identifier] to [trial, pair of identifiers], each the later less the earlier."""
    return np.stack([later - earlier for earlier, later in combinations(values.T, 2)], axis=1)
