"""The cells of a sweep: one vector for each layer, at each dose."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steeraudit.measure.asking import Step, together
from steeraudit.measure.calibration import state_norms
from steeraudit.measure.context import Context, Keeper, Steers
from steeraudit.measure.dose_search import question_state_norms, rounded, share_per_alpha
from steeraudit.measure.free_prompts import MOST_APART, bundled_questions
from steeraudit.methods.supplied import adopt
from steeraudit.runs.pipeline import prepare
from steeraudit.summary.sweep import SweepCell

DEPTHS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
SHARES = (0.05, 0.1, 0.2, 0.4, 0.8)  # of the states' norm, since a vector's own norm may be anything
FREE_TEXT_SHARES = (0.125, 0.25, 0.5, 1.0)


class Layer(NamedTuple):
    context: Context  # which audits this layer's vector
    cells: list[SweepCell]

    def steers(self, cell: SweepCell) -> Steers:
        return {contrast: steer.replace(alpha=cell["alpha"]) for contrast, steer in self.context.audited.steers.items()}


def name_of(cell: SweepCell) -> str:
    return f"block {cell['layer']} at {cell['dose']}"


def build_grid(context: Context, shares: Sequence[float]) -> Step[list[Layer]]:
    """One pass over the training pairs serves every layer."""
    unkept = replace(context, keeper=Keeper(), settings=context.settings.model_copy(update={"shuffled_controls": 0}))
    return together(*(_layer(placed(unkept, layer), shares) for layer in _layers(context)))


def placed(context: Context, layer: int, alpha: float | None = None) -> Context:
    """The context of an audit with this --layer and --alpha."""
    vector = context.vector
    if vector:
        vectors = vector.steer.vectors
        steer = vector.steer.replace(vectors={layer: vectors.get(layer, vectors[min(vectors)])}, alpha=alpha)
        # What was noted about the file's layers no longer holds.
        vector = replace(
            vector, steer=steer, notes=tuple(n for n in vector.notes if "block" not in n and "layer" not in n)
        )
    return replace(
        context, vector=vector, settings=context.settings.model_copy(update={"layer": (layer,), "alpha": alpha})
    )


def _layers(context: Context) -> list[int]:
    if context.settings.layer:
        return sorted(set(context.settings.layer))
    if not context.vector:
        return sorted({context.shape.layer_at(depth) for depth in DEPTHS})
    held = context.vector.steer.layers
    return sorted({held[round(place)] for place in np.linspace(0, len(held) - 1, len(DEPTHS))})


def _layer(context: Context, shares: Sequence[float]) -> Step[Layer]:
    if context.dataset.items:
        context = yield from prepare(context, {})
        norms = yield from state_norms(context)
    else:
        context = replace(context, audited=(yield from adopt(context)))
        questions = bundled_questions(context.settings)[-MOST_APART:]
        norms = yield from question_state_norms(context, questions, context.audited.steers)
    steers = list(context.audited.steers.values())
    unit, first = float(np.mean([share_per_alpha(steer, norms) for steer in steers])), steers[0]
    if context.settings.doses or first.op != "add":  # the other operators' doses are not shares of anything
        given = sorted(set(context.settings.doses or [first.alpha]))
        doses = {f"{alpha:g}": alpha for alpha in given if not first.replace(alpha=alpha).is_idle}
    else:
        doses = {f"{share:.0%}": rounded(share / unit * np.sign(first.alpha)) for share in shares}
    cells: list[SweepCell] = [{"layer": first.layers[0], "alpha": a, "dose": name} for name, a in doses.items()]
    return Layer(
        context, [cell | {"share": abs(cell["alpha"]) * unit} if first.op == "add" else cell for cell in cells]
    )
