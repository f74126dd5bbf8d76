"""Directions that might follow meaning, built on training pairs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steeraudit.engine.requests import Tap
from steeraudit.measure.asking import Step, together
from steeraudit.measure.context import Context
from steeraudit.measure.gain_split import remap_encodings
from steeraudit.measure.readout import margin_gradients, readout_basis
from steeraudit.measure.score_table import Trial
from steeraudit.measure.scoring import trials_for
from steeraudit.measure.states import training_states
from steeraudit.methods.mapping_balanced import balanced_differences
from steeraudit.tasks import Split
from steeraudit.vectors.building import mean_difference, scaled_to
from steeraudit.vectors.steer import Steer
from steeraudit.vectors.subspace import unit_rows


class Candidate(NamedTuple):
    name: str
    layer: int


def meaning_trials(context: Context, split: Split) -> list[Trial]:
    """Source items under every mapping. The search sees no other encoding."""
    pairs = context.splits.pairs(split)
    return trials_for(context, pairs, lambda pair, turn: remap_encodings(context, pair, turn), ["source"])


def build_candidates(context: Context, layers: Sequence[int], at: str) -> Step[dict[Candidate, Steer]]:
    """Unit vectors, each with the norm of its layer's states as its dose."""
    [contrast] = context.contrasts
    taps, trials = [Tap(layer) for layer in layers], meaning_trials(context, "train")
    zero = np.zeros(context.shape.hidden_size)
    gradients, bases, answer, scenario, balanced = yield from together(
        together(
            *(
                margin_gradients(context, trials, "meaning", {contrast: Steer(zero, layer, at=at)}, min(layers))
                for layer in layers
            )
        ),
        together(*(readout_basis(context, layer) for layer in layers)),
        training_states(context, taps),
        training_states(context, taps, at="scenario"),
        balanced_differences(context, layers),
    )
    steers = {}
    for place, layer in enumerate(layers):
        states = answer[contrast][:, :, place]
        directions = {
            "balanced": balanced[contrast][place],
            "scenario-end": mean_difference(*scenario[contrast][:, :, place]),
            "without-readout": bases[place].residual(mean_difference(*states)),
            "gradient": unit_rows(gradients[place][:, 1:]).mean(axis=0),
        }
        if context.dataset.task.own_options:
            del directions["scenario-end"]  # both sides of a pair are the same question
        state_norm = float(np.linalg.norm(states, axis=-1).mean())
        for name, direction in directions.items():
            if direction.any():
                steers[Candidate(name, layer)] = Steer(scaled_to(direction, 1), layer, state_norm, at)
    return steers
