"""Rating cells by a scorer, on replies to the prompts that are kept apart from the test."""

from collections.abc import Sequence
from dataclasses import replace

from steeraudit.errors import InputError
from steeraudit.measure.asking import Step, together
from steeraudit.measure.context import Context
from steeraudit.measure.dose_search import find_dose
from steeraudit.measure.dosing import side_effects
from steeraudit.scorers import chosen_scorers
from steeraudit.studies.open_ended import lasting, reply_steers
from steeraudit.summary.sweep import SweepCell
from steeraudit.sweeping.grid import Layer, name_of
from steeraudit.sweeping.settings import SweepSettings


def rate(layers: Sequence[Layer], settings: SweepSettings) -> Step[dict[str, SweepCell]]:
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
