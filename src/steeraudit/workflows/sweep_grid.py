"""The cells of a sweep, a vector for each block or band at each dose, and how they do on validation data."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from steeraudit.core.command_settings import SweepSettings
from steeraudit.core.drift import side_effects
from steeraudit.core.plan import Plan, Steers
from steeraudit.core.steps import Step, together
from steeraudit.freetext.dose_search import find_dose, intended_sign, lasting, rounded, share_per_alpha
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.lettered.gain_split import remap_encodings
from steeraudit.lettered.ranking import best_of, rate
from steeraudit.summary.free_text import DoseSearch
from steeraudit.summary.sweep import SweepCell
from steeraudit.vectors.formats import format_layers
from steeraudit.workflows.fitting import fit_steer, steered_state_norms

DEPTHS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
SHARES = (0.05, 0.1, 0.2, 0.4, 0.8)  # of the states' norm, since a vector's own norm may be anything
FREE_TEXT_SHARES = (0.125, 0.25, 0.5, 1.0)
Blocks = tuple[int, ...]


@dataclass
class Row:
    """The vector for one block or band, and its cells by rising dose."""

    plan: Plan  # which audits this vector
    cells: list[SweepCell]
    search: DoseSearch = field(default_factory=DoseSearch)  # in free text, once the row is rated

    def steers(self, cell: SweepCell) -> Steers:
        return {contrast: steer.replace(alpha=cell["alpha"]) for contrast, steer in self.plan.audited.steers.items()}


def name_of(cell: SweepCell) -> str:
    return f"block {cell['layer']} at {cell['dose']}"


def build_grid(plan: Plan, settings: SweepSettings, places: Sequence[Blocks]) -> Step[list[Row]]:
    """One pass over the training pairs serves every row."""
    bare = replace(plan, studies={}, shuffled_controls=0)
    shares = FREE_TEXT_SHARES if settings.by_free_text else SHARES
    return together(*(_row(placed(bare, blocks), shares) for blocks in places))


def placed(plan: Plan, blocks: Blocks, alpha: float | None = None) -> Plan:
    """The plan of an audit with this --layer and --alpha."""
    vector = plan.vector
    if vector:
        vectors = vector.steer.vectors
        steer = vector.steer.replace(vectors={k: vectors.get(k, vectors[min(vectors)]) for k in blocks}, alpha=alpha)
        # What was noted about the file's layers no longer holds.
        vector = replace(
            vector, steer=steer, notes=tuple(n for n in vector.notes if "block" not in n and "layer" not in n)
        )
    return replace(plan, vector=vector, layers=blocks, alpha=alpha)


def single_blocks(plan: Plan) -> list[Blocks]:
    """Those of --layer, or else a spread over the model or over the vector's file."""
    if plan.layers:
        layers = set(plan.layers)
    elif plan.vector:
        held = plan.vector.steer.layers
        layers = {held[round(place)] for place in np.linspace(0, len(held) - 1, len(DEPTHS))}
    else:
        layers = {plan.shape.layer_at(depth) for depth in DEPTHS}
    return [(layer,) for layer in sorted(layers)]


def _row(plan: Plan, shares: Sequence[float]) -> Step[Row]:
    plan = yield from fit_steer(plan)
    norms = yield from steered_state_norms(plan)
    steers = list(plan.audited.steers.values())
    unit, first = float(np.mean([share_per_alpha(steer, norms) for steer in steers])), steers[0]
    if plan.settings.doses or first.op != "add":  # the other operators' doses are not shares of anything
        given = sorted(set(plan.settings.doses or [first.alpha]))
        doses = {f"{alpha:g}": alpha for alpha in given if not first.replace(alpha=alpha).is_idle}
    else:
        doses = {f"{share:.0%}": rounded(share / unit * np.sign(first.alpha)) for share in shares}
    layer = format_layers(first.layers) if len(first.layers) > 1 else first.layers[0]
    cells: list[SweepCell] = [{"layer": layer, "alpha": alpha, "dose": name} for name, alpha in doses.items()]
    return Row(plan, [cell | {"share": abs(cell["alpha"]) * unit} if first.op == "add" else cell for cell in cells])


def choose_by_meaning(rows: Sequence[Row], settings: SweepSettings) -> Step[SweepCell | None]:
    """Fill in every cell, and return the best."""
    plan, cells = rows[0].plan, {name_of(cell): cell for row in rows for cell in row.cells}
    lineup = {name_of(cell): row.steers(cell) for row in rows for cell in row.cells}
    for name, rated in (yield from rate(plan, lineup, partial(remap_encodings, plan), settings)).items():
        cells[name].update(rated)
    return cells.get(best_of(cells) or "")


def choose_by_free_text(rows: Sequence[Row], settings: SweepSettings) -> Step[SweepCell | None]:
    """Each row offers the dose that an audit would choose, and the one that changes the score most is the best.

    Unless the doses are given, that row then gets half a step on either side: a doubling can jump its useful range.
    """
    yield from together(*(_climb(row, settings) for row in rows))
    if (best := _best_offer(rows)) and not settings.doses:
        row = next(row for row in rows if best in row.cells)
        for step in (2**-0.5, 2**0.5):
            alpha = rounded(best["alpha"] * step)
            share = best["share"] * alpha / best["alpha"]
            row.cells.append({"layer": best["layer"], "alpha": alpha, "dose": f"{share:.0%}", "share": share})
        row.cells.sort(key=lambda cell: cell["share"])
        yield from _rate_replies(row, settings)
    return _best_offer(rows)


def _climb(row: Row, settings: SweepSettings) -> Step[None]:
    """The highest default dose waits for the others, since it could not be chosen if one of them did damage."""
    waiting = [] if settings.doses else [row.cells.pop()]
    yield from _rate_replies(row, settings)
    if waiting and row.cells[-1].get("problem") not in ("incoherent", "side_effects"):
        row.cells += waiting
        yield from _rate_replies(row, settings)


def _best_offer(rows: Sequence[Row]) -> SweepCell | None:
    offered = {
        name_of(cell): cell
        for row in rows
        for cell in row.cells
        if cell["alpha"] * row.plan.replies.toward == row.search.get("chosen")
    }
    return offered.get(best_of(offered) or "")


def _rate_replies(row: Row, settings: SweepSettings) -> Step[None]:
    plan = row.plan
    scorers = chosen_scorers(settings, plan.dataset)
    questions = min(scorers, key=lambda scorer: scorer.reads_replies).prompts(plan, True).apart
    lineup = {name_of(cell): {c: lasting(plan, steer) for c, steer in row.steers(cell).items()} for cell in row.cells}
    for cell, divergence in zip(row.cells, (yield from side_effects(plan, lineup)).values(), strict=True):
        cell.pop("problem", None)
        cell |= {"kl": divergence, "within_budget": not settings.max_kl or divergence <= settings.max_kl}
        if not cell["within_budget"]:  # replies cost far more, so none are written for it
            cell["problem"] = "side_effects"
    if not (left := {cell["alpha"] * plan.replies.toward: cell for cell in row.cells if cell["within_budget"]}):
        return
    row.search, broke = (yield from find_dose(plan, questions, scorers[0], list(left))), set()
    for rung in row.search["ladder"]:  # by rising dose: one above a dose that broke the text passes only by luck
        cell = left[rung["multiplier"]]
        cell |= {"pairs": len(questions), "loss_change": rung["loss_change"], "broken": rung["broken"]}
        if rung["coherent"]:
            cell["merit"] = intended_sign(plan) * rung["effect"]
        else:
            broke.add(cell["alpha"] > 0)
        if (cell["alpha"] > 0) in broke:
            cell["problem"] = "incoherent"
        elif cell["merit"] <= 0 or "works" not in row.search:  # one dose that leans against the others is noise
            cell["problem"] = "no_effect"
