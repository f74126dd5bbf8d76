"""`sweep`: try a vector for each layer or range at each dose on validation data, and audit only the best."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Unpack, cast

import numpy as np

from steeraudit.choice.gain_split import remap_encodings
from steeraudit.choice.ranking import best_of, rate
from steeraudit.core.command_settings import SweepSettings
from steeraudit.core.keywords import SweepOptions
from steeraudit.core.kl import neutral_passages, side_effects
from steeraudit.core.plan import Fixed, Plan, Search, Steers
from steeraudit.core.steps import NotApplicable, Step, together
from steeraudit.errors import InputError
from steeraudit.freetext.dose_reading import DOSES
from steeraudit.freetext.dose_search import find_dose, intended_sign, lasting, rounded, share_per_alpha
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.inputs import noting_inputs
from steeraudit.report.sections.sweep import no_good_cell
from steeraudit.results.result import Result
from steeraudit.summary.free_text import DoseSearch
from steeraudit.summary.sweep import Sweep, SweepCell
from steeraudit.vectors.formats import format_layers
from steeraudit.workflows.audit import conclude, freeze, gated, keep_tested, publish
from steeraudit.workflows.dry_run import dry_run
from steeraudit.workflows.fitting import fit_steer, steered_state_norms
from steeraudit.workflows.options import plan_for, read_command
from steeraudit.workflows.run import Run, start

DEPTHS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
SHARES = (0.05, 0.1, 0.2, 0.4, 0.8)  # of the states' norm, since a vector's own norm may be anything
FREE_TEXT_SHARES = (0.125, 0.25, 0.5, 1.0)
LayerSet = tuple[int, ...]


@dataclass
class Ladder:
    """The vector for one layer or range, and its candidates by rising dose."""

    plan: Plan  # which audits this vector
    cells: list[SweepCell]
    search: DoseSearch = field(default_factory=DoseSearch)  # in free text, once the row is rated

    def steers(self, cell: SweepCell) -> Steers:
        return {contrast: steer.replace(alpha=cell["alpha"]) for contrast, steer in self.plan.audited.steers.items()}


def name_of(cell: SweepCell) -> str:
    return f"layer {cell['layer']} at {cell['dose']}"


def build_grid(plan: Plan, settings: SweepSettings, places: Sequence[LayerSet]) -> Step[list[Ladder]]:
    """One pass over the training pairs serves every row."""
    bare = replace(plan, studies={}, shuffled_controls=0)
    shares = FREE_TEXT_SHARES if settings.by_free_text else SHARES
    return together(*(_row(placed(bare, blocks), shares) for blocks in places))


def placed(plan: Plan, blocks: LayerSet, alpha: float | None = None) -> Plan:
    """The plan of an audit with this --layer and --alpha."""
    vector = plan.vector
    if vector:
        vectors = {layer: vector.vectors.get(layer, vector.vectors[vector.layers[0]]) for layer in blocks}
        vector = vector.replace(vectors=vectors, alpha=alpha, reading=vector.reading.moved())
    return replace(plan, vector=vector, layers=blocks, alpha=alpha)


def single_layers(plan: Plan) -> list[LayerSet]:
    """Those of --layer, or else a spread over the model or over the vector's file."""
    if plan.layers:
        layers = set(plan.layers)
    elif plan.vector:
        held = plan.vector.layers
        layers = {held[round(place)] for place in np.linspace(0, len(held) - 1, len(DEPTHS))}
    else:
        layers = {plan.shape.layer_at(depth) for depth in DEPTHS}
    return [(layer,) for layer in sorted(layers)]


def _row(plan: Plan, shares: Sequence[float]) -> Step[Ladder]:
    plan = yield from fit_steer(plan)
    norms = yield from steered_state_norms(plan)
    steers = list(plan.audited.steers.values())
    unit, first = float(np.mean([share_per_alpha(steer, norms) for steer in steers])), steers[0]
    if plan.settings.doses or first.op != "add":  # the other operators' doses are not shares of anything
        given = sorted(set(plan.settings.doses or [first.alpha]))
        doses = {f"{alpha:g}": alpha for alpha in given if not first.replace(alpha=alpha).is_idle}
    elif plan.method.fits_its_dose:
        doses = {f"{alpha * unit:.0%}": alpha for alpha in DOSES[::2]}
    else:
        doses = {f"{share:.0%}": rounded(share / unit * np.sign(first.alpha)) for share in shares}
    layer = format_layers(first.layers) if len(first.layers) > 1 else first.layers[0]
    cells: list[SweepCell] = [{"layer": layer, "alpha": alpha, "dose": name} for name, alpha in doses.items()]
    return Ladder(plan, [cell | {"share": abs(cell["alpha"]) * unit} if first.op == "add" else cell for cell in cells])


def choose_by_meaning(rows: Sequence[Ladder], settings: SweepSettings) -> Step[SweepCell | None]:
    """Fill in every cell, and return the best."""
    plan, cells = rows[0].plan, {name_of(cell): cell for row in rows for cell in row.cells}
    arms = {name_of(cell): row.steers(cell) for row in rows for cell in row.cells}
    for name, rated in (yield from rate(plan, arms, partial(remap_encodings, plan), settings)).items():
        cells[name].update(rated)
    return cells.get(best_of(cells) or "")


def choose_by_free_text(rows: Sequence[Ladder], settings: SweepSettings) -> Step[SweepCell | None]:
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


def _climb(row: Ladder, settings: SweepSettings) -> Step[None]:
    """The highest default dose waits for the others, since it could not be chosen if one of them did damage."""
    waiting = [] if settings.doses else [row.cells.pop()]
    yield from _rate_replies(row, settings)
    if waiting and row.cells[-1].get("problem") not in ("incoherent", "side_effects"):
        row.cells += waiting
        yield from _rate_replies(row, settings)


def _best_offer(rows: Sequence[Ladder]) -> SweepCell | None:
    offered = {
        name_of(cell): cell
        for row in rows
        for cell in row.cells
        if cell["alpha"] * row.plan.replies.toward == row.search.get("chosen")
    }
    return offered.get(best_of(offered) or "")


def _rate_replies(row: Ladder, settings: SweepSettings) -> Step[None]:
    plan = row.plan
    scorers = chosen_scorers(settings, plan.dataset)
    questions = min(scorers, key=lambda scorer: scorer.reads_replies).prompts(plan, True).apart
    arms = {name_of(cell): {c: lasting(plan, steer) for c, steer in row.steers(cell).items()} for cell in row.cells}
    for cell, divergence in zip(row.cells, (yield from side_effects(plan, arms)).values(), strict=True):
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


class Swept(NamedTuple):
    plan: Plan  # with the one cell that is audited
    result: Sweep


@noting_inputs()
def sweep(
    data: Any = None, *, model: Any = None, out: str | Path | None = None, **options: Unpack[SweepOptions]
) -> Result:
    """Try layers and doses on validation data, and audit the best on test data.

        result = sweep("reviews.csv", model=model, contrast="negative:positive", layer="10-14", out="runs/sweep")

    It takes `audit`'s keywords. `layer` and `doses` list what to try, and `max_kl`, `min_mass` and `min_separation`
    set the budget. With a `scorer` or a `judge`, the best is the one that changes free text most, and `data` is
    optional. The choice is `summary["studies"]["sweep"]["chosen"]`, which is None where no cell is good.
    """
    command = read_command(SweepSettings, {"data": data, "model": model, "out": out, **options})
    plan = plan_for(command.data, command.model, command.settings)
    check_sweep(plan)
    if command.settings.dry_run:
        return Result(command.out or Path(), dry_run(plan, command.model, swept_plan))
    with start(command, plan) as run:
        conduct_sweep(run)
    return gated(run)


def check_sweep(plan: Plan) -> None:
    neutral_passages(plan)
    if cast(SweepSettings, plan.settings).by_free_text:
        if (plan.vector.op if plan.vector else plan.settings.op or "add") != "add":
            raise InputError("In free text, sweep takes only vectors that are added. Audit this one at each --layer.")
        return
    for contrast in plan.contrasts:
        if len({pair.group for pair in plan.splits.pairs("validation", contrast)}) < 2:
            raise InputError(f"The sweep needs validation pairs from two groups, and {contrast} has fewer. Add data.")


def conduct_sweep(run: Run) -> None:
    plan, result = run.drive(search(run.plan))
    if result["chosen"] and plan.is_lettered:
        seen = plan.pairs_in([*plan.method.fits_on, "validation"])
        run.folder.keep_vectors(plan.audited.name, plan.audited.steers, seen)
    found = conclude(run, plan, {"sweep": result})
    if result["chosen"]:
        keep_tested(run, found)
    publish(run, found)


def search(plan: Plan, places: Sequence[LayerSet] = ()) -> Step[Swept]:
    """`places` are the layers and ranges to try, by default single layers."""
    settings = cast(SweepSettings, plan.settings)
    rows = yield from build_grid(plan, settings, places or single_layers(plan))
    try:
        best = yield from (choose_by_free_text if settings.by_free_text else choose_by_meaning)(rows, settings)
    except NotApplicable as reason:
        raise InputError(f"The sweep cannot run, since {reason}.") from None
    cells = [cell for row in rows for cell in row.cells]
    cell = best or _nearest_miss(cells)
    limits: Any = ("max_kl",) if settings.by_free_text else ("max_kl", "min_mass", "min_separation")
    result: Sweep = {
        "by": "free_text" if settings.by_free_text else "meaning",
        "budget": {limit: value for limit in limits if (value := getattr(settings, limit)) is not None},
        "cells": cells,
        "chosen": best,
        "audited": cell,
    }
    result["warnings"] = [] if best else [no_good_cell(result)]
    # A dose that was chosen on some prompts is tested on the others, as one that an audit finds for itself is.
    row, size = next(row for row in rows if cell in row.cells), abs(cell["alpha"])
    dose = Search(among=(size,)) if settings.by_free_text else Fixed(size)
    replies = replace(plan.replies, toward=1 if cell["alpha"] > 0 else -1, dose=dose)
    chosen = yield from freeze(replace(placed(plan, row.plan.layers or (), cell["alpha"]), replies=replies))
    if best and row.search and replies.toward == plan.replies.toward:  # its other doses show the range that works
        dose = replace(cast(Search, chosen.replies.dose), record=row.search)
        chosen = replace(chosen, replies=replace(chosen.replies, dose=dose))
    return Swept(chosen, result)


def swept_plan(plan: Plan) -> Step[Plan]:
    return (yield from search(plan)).plan


def _nearest_miss(cells: list[SweepCell]) -> SweepCell:
    harmless = [cell for cell in cells if cell["problem"] in ("no_effect", "behind")]
    return max(harmless, key=itemgetter("merit")) if harmless else min(cells, key=itemgetter("kl"))
