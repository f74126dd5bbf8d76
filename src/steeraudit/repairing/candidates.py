"""The candidates that need no fitting: the item-token difference, and the user's vector less its letter push."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from steeraudit.encodings.encoding import Encoding, cyclic_orders
from steeraudit.measure.asking import Step, together
from steeraudit.measure.context import Context
from steeraudit.measure.readout import identifier_gradients
from steeraudit.measure.scoring import trials_for
from steeraudit.methods import token_mean
from steeraudit.tasks import Pair
from steeraudit.vectors.steer import Steer
from steeraudit.vectors.subspace import Subspace, principal_directions

CLEANING_PAIRS = 4


def token_means(context: Context, layers: Sequence[int], at: str | None) -> Step[list[Steer]]:
    """One for each layer."""
    settings = context.settings.model_copy(update={"layer": tuple(layers), "at": at})
    [steer] = (yield from token_mean.fit(replace(context, settings=settings))).steers.values()
    return [steer.replace(vectors={layer: vector}, alpha=1) for layer, vector in steer.vectors.items()]


def without_letter_push(context: Context, steer: Steer) -> Step[Steer]:
    """At each layer, less its part along the letters' gradients. Their mean over mappings has no meaning in it."""

    def balanced(pair: Pair, turn: int) -> list[Encoding]:
        return list(map(Encoding.of, cyclic_orders(len(context.prompter.option_names(pair.source)), turn)))

    trials = trials_for(context, context.splits.pairs("train")[:CLEANING_PAIRS], balanced)
    at = steer.at if len(steer.layers) == 1 else "answer"  # inside the prompt, each layer would cost a whole pass
    gradients = yield from together(*(identifier_gradients(context, trials, layer, at) for layer in steer.layers))
    letters = min(len(trial.encoding.mapping) for trial in trials)
    pushes = [np.mean([rows[:letters] for rows in by_trial], axis=0) for by_trial in gradients]
    return steer.replace(
        vectors={
            layer: Subspace(principal_directions(push), {}).residual(vector)
            for (layer, vector), push in zip(steer.vectors.items(), pushes, strict=True)
        }
    )
