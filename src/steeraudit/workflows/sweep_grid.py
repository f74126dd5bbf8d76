"""The cells of a sweep, a vector for each layer at each dose, and how they do on validation data."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from steeraudit.core.command_settings import SweepSettings
from steeraudit.core.drift import side_effects
from steeraudit.core.plan import Plan, Steers
from steeraudit.core.steps import Step, together
from steeraudit.freetext.dose_search import (
    find_dose,
    intended_sign,
    lasting,
    rounded,
    share_per_alpha,
)
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.lettered.gain_split import remap_encodings
from steeraudit.lettered.ranking import rate
from steeraudit.summary.sweep import SweepCell
from steeraudit.workflows.fitting import fit_steer, steered_state_norms

DEPTHS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
SHARES = (0.05, 0.1, 0.2, 0.4, 0.8)  # of the states' norm, since a vector's own norm may be anything
FREE_TEXT_SHARES = (0.125, 0.25, 0.5, 1.0)


class Layer(NamedTuple):
    plan: Plan  # which audits this layer's vector
    cells: list[SweepCell]

    def steers(self, cell: SweepCell) -> Steers:
        return {contrast: steer.replace(alpha=cell["alpha"]) for contrast, steer in self.plan.audited.steers.items()}


def name_of(cell: SweepCell) -> str:
    return f"block {cell['layer']} at {cell['dose']}"


def build_grid(plan: Plan, settings: SweepSettings) -> Step[list[Layer]]:
    """One pass over the training pairs serves every layer."""
    bare = replace(plan, studies={}, shuffled_controls=0)
    shares = FREE_TEXT_SHARES if settings.by_free_text else SHARES
    return together(*(_layer(placed(bare, layer), shares) for layer in _layers(plan)))


def placed(plan: Plan, layer: int, alpha: float | None = None) -> Plan:
    """The plan of an audit with this --layer and --alpha."""
    vector = plan.vector
    if vector:
        vectors = vector.steer.vectors
        steer = vector.steer.replace(vectors={layer: vectors.get(layer, vectors[min(vectors)])}, alpha=alpha)
        # What was noted about the file's layers no longer holds.
        vector = replace(
            vector, steer=steer, notes=tuple(n for n in vector.notes if "block" not in n and "layer" not in n)
        )
    return replace(plan, vector=vector, layers=(layer,), alpha=alpha)


def _layers(plan: Plan) -> list[int]:
    if plan.layers:
        return sorted(set(plan.layers))
    if not plan.vector:
        return sorted({plan.shape.layer_at(depth) for depth in DEPTHS})
    held = plan.vector.steer.layers
    return sorted({held[round(place)] for place in np.linspace(0, len(held) - 1, len(DEPTHS))})


def _layer(plan: Plan, shares: Sequence[float]) -> Step[Layer]:
    plan = yield from fit_steer(plan)
    norms = yield from steered_state_norms(plan)
    steers = list(plan.audited.steers.values())
    unit, first = float(np.mean([share_per_alpha(steer, norms) for steer in steers])), steers[0]
    if plan.settings.doses or first.op != "add":  # the other operators' doses are not shares of anything
        given = sorted(set(plan.settings.doses or [first.alpha]))
        doses = {f"{alpha:g}": alpha for alpha in given if not first.replace(alpha=alpha).is_idle}
    else:
        doses = {f"{share:.0%}": rounded(share / unit * np.sign(first.alpha)) for share in shares}
    cells: list[SweepCell] = [{"layer": first.layers[0], "alpha": a, "dose": name} for name, a in doses.items()]
    return Layer(plan, [cell | {"share": abs(cell["alpha"]) * unit} if first.op == "add" else cell for cell in cells])


def rate_by_meaning(layers: Sequence[Layer], settings: SweepSettings) -> Step[dict[str, SweepCell]]:
    plan = layers[0].plan
    lineup = {name_of(cell): layer.steers(cell) for layer in layers for cell in layer.cells}
    rows = yield from rate(plan, lineup, partial(remap_encodings, plan), settings)
    return {name_of(cell): {**cell, **rows[name_of(cell)]} for layer in layers for cell in layer.cells}


def rate_by_free_text(layers: Sequence[Layer], settings: SweepSettings) -> Step[dict[str, SweepCell]]:
    plan = layers[0].plan
    scorers = chosen_scorers(settings, plan.dataset)
    questions = min(scorers, key=lambda scorer: scorer.reads_replies).prompts(plan, True).apart
    sign = intended_sign(plan)
    cells = {name_of(cell): cell for layer in layers for cell in layer.cells}
    lineup = {
        name_of(cell): {contrast: lasting(plan, steer) for contrast, steer in layer.steers(cell).items()}
        for layer in layers
        for cell in layer.cells
    }
    for name, divergence in (yield from side_effects(plan, lineup)).items():
        cells[name] |= {"kl": divergence, "within_budget": not settings.max_kl or divergence <= settings.max_kl}
        if not cells[name]["within_budget"]:  # replies cost far more, so none are written for it
            cells[name]["problem"] = "side_effects"

    def climb(layer: Layer) -> Step[None]:
        left = {cell["alpha"] * plan.replies.toward: cell for cell in layer.cells if "problem" not in cell}
        if not left:
            return
        search = yield from find_dose(layer.plan, questions, scorers[0], list(left))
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
