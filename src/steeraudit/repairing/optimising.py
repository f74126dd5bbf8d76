"""A direction optimised for its effect under the worst mapping."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import softmax

from steeraudit.measure.asking import Step
from steeraudit.measure.context import Context, Steers
from steeraudit.measure.gain_split import mapping_name
from steeraudit.measure.score_table import Trial
from steeraudit.measure.verdict import is_common
from steeraudit.vectors.building import scaled_to
from steeraudit.vectors.steer import Steer

FIRST_STEP, LAST_STEP = 0.5, 0.1  # in units of the vector's own length
SOFTNESS = 0.25  # of the effects' mean size: mappings this near the worst also pull on the vector

Objective = Callable[[Steers], Step[np.ndarray]]  # [trial, 1 + hidden]: a value, then its gradient


def optimise(context: Context, trials: Sequence[Trial], objective: Objective, start: Steer, steps: int) -> Step[Steer]:
    """Gradient ascent at a fixed dose. The prompts are kept, so a step costs only the steered tokens."""
    [contrast], [layer] = context.contrasts, start.layers
    unsteered = (yield from objective({contrast: Steer(np.zeros(start.size), layer, at=start.at)}))[:, 0]
    names = np.array([mapping_name(context, trial) for trial in trials])
    members = names == np.unique(names)[:, None]
    counts = members.sum(axis=1)
    members = members[[is_common(count, counts.max()) for count in counts]]
    averaging = members / members.sum(axis=1, keepdims=True)
    steer, tried = start, []
    for step in np.geomspace(FIRST_STEP, LAST_STEP, steps + 1):
        values = yield from objective({contrast: steer})
        effects = averaging @ (values[:, 0] - unsteered)
        tried.append((effects.min(), steer))
        pull = softmax(-effects / max(SOFTNESS * np.abs(effects).mean(), 1e-9))
        gradient, direction = pull @ averaging @ values[:, 1:], steer.vectors[layer]
        along_sphere = gradient - (gradient @ direction) * direction
        steer = steer.replace(vectors={layer: scaled_to(direction + scaled_to(along_sphere, step), 1)})
    return max(tried, key=lambda attempt: attempt[0])[1]
