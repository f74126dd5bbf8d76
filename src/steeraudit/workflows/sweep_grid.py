"""The cells of a sweep, a vector for each layer at each dose, and how they do on validation data."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from steeraudit.core.command_settings import SweepSettings
from steeraudit.core.context import Context, Keeper, Steers
from steeraudit.core.drift import side_effects
from steeraudit.core.steps import Step, together
from steeraudit.errors import InputError
from steeraudit.freetext.dose_search import find_dose, question_state_norms, rounded, share_per_alpha
from steeraudit.freetext.prompts import MOST_APART, bundled_questions
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.lettered.calibration import state_norms
from steeraudit.lettered.gain_split import remap_encodings
from steeraudit.lettered.ranking import rate
from steeraudit.methods.supplied import adopt
from steeraudit.studies.open_ended import lasting, reply_steers
from steeraudit.summary.sweep import SweepCell
from steeraudit.workflows.pipeline import prepare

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


def rate_by_meaning(layers: Sequence[Layer], settings: SweepSettings) -> Step[dict[str, SweepCell]]:
    context = layers[0].context
    lineup = {name_of(cell): layer.steers(cell) for layer in layers for cell in layer.cells}
    rows = yield from rate(context, lineup, partial(remap_encodings, context), settings)
    return {name_of(cell): {**cell, **rows[name_of(cell)]} for layer in layers for cell in layer.cells}


def rate_by_free_text(layers: Sequence[Layer], settings: SweepSettings) -> Step[dict[str, SweepCell]]:
    context = layers[0].context
    if any(steer.op != "add" for steer in context.audited.steers.values()):
        raise InputError("In free text, sweep takes only vectors that are added. Audit this one at each --layer.")
    scorers = chosen_scorers(settings, context.dataset)
    questions = min(scorers, key=lambda scorer: scorer.reads_replies).prompts(context, True).apart
    sign = 1 if settings.direction == "increase" else -1
    cells = {name_of(cell): cell for layer in layers for cell in layer.cells}
    lineup = {
        name_of(cell): {contrast: lasting(context, steer) for contrast, steer in layer.steers(cell).items()}
        for layer in layers
        for cell in layer.cells
    }
    for name, divergence in (yield from side_effects(context, lineup)).items():
        cells[name] |= {"kl": divergence, "within_budget": not settings.max_kl or divergence <= settings.max_kl}
        if not cells[name]["within_budget"]:  # replies cost far more, so none are written for it
            cells[name]["problem"] = "side_effects"

    def climb(layer: Layer) -> Step[None]:
        left = {multiplier(layer.context, cell): cell for cell in layer.cells if "problem" not in cell}
        if not left:
            return
        dosing = replace(layer.context, settings=layer.context.settings.model_copy(update={"doses": tuple(left)}))
        search = yield from find_dose(dosing, questions, reply_steers(dosing), scorers[0], sign)
        broke = set()
        for rung in search["ladder"]:  # by rising dose: one above a dose that broke the text passes only by luck
            cell = left[rung["multiplier"]]
            cell |= {"pairs": len(questions), "merit": sign * rung["effect"]}
            cell |= {"loss_change": rung["loss_change"], "broken": rung["broken"]}
            if not rung["coherent"]:
                broke.add(cell["alpha"] > 0)
            if (cell["alpha"] > 0) in broke:
                cell["problem"] = "incoherent"
            elif cell["merit"] <= 0:
                cell["problem"] = "no_effect"

    yield from together(*map(climb, layers))
    return cells


def multiplier(context: Context, cell: SweepCell) -> float:
    """A multiplier is in the direction of the audited dose."""
    return cell["alpha"] if next(iter(context.audited.steers.values())).alpha > 0 else -cell["alpha"]
