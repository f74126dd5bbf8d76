"""Rating cells on lettered validation questions, in rounds that leave the hopeless ones behind."""

from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from steeraudit.measure import shift
from steeraudit.measure.asking import Step
from steeraudit.measure.context import Context
from steeraudit.measure.controls import Controls
from steeraudit.measure.gain_split import Remapped, remap_encodings
from steeraudit.measure.looks import looks
from steeraudit.measure.score_table import ScoreTable
from steeraudit.measure.scoring import trials_for
from steeraudit.measure.searching import best_of, try_candidates
from steeraudit.measure.verdict import NEGLIGIBLE
from steeraudit.stats.estimates import margin
from steeraudit.stats.sample import Sample
from steeraudit.summary.repair import Attempt
from steeraudit.summary.sweep import Problem, SweepCell
from steeraudit.sweeping.grid import Layer, name_of
from steeraudit.sweeping.settings import SweepSettings

FIRST_ITEMS = 8  # per contrast
LEVEL = 0.95


class Evidence(NamedTuple):
    merit: Sample  # the smaller of the meaning effect and the boundary shift, which a flattening does not raise
    separation: Sample | None  # the share kept, where the model has any


def rate(layers: Sequence[Layer], settings: SweepSettings) -> Step[dict[str, SweepCell]]:
    context = layers[0].context
    cells = {name_of(cell): cell for layer in layers for cell in layer.cells}
    lineup = {name_of(cell): layer.steers(cell) for layer in layers for cell in layer.cells}
    most = context.splits.most("validation")
    for size in looks(most, FIRST_ITEMS if context.dataset.task.own_options else FIRST_ITEMS // 2):
        pairs = context.with_first("validation", size).splits.pairs("validation")
        trials = trials_for(context, pairs, partial(remap_encodings, context))
        scored, attempts = yield from try_candidates(context, trials, lineup, settings, None)
        evidence = {name: _record(cells[name], attempts[name], scored) for name in lineup}
        problems = {name: _problem(cells[name], each, settings, size == most) for name, each in evidence.items()}
        # A leader that may yet fail must not knock out the cells that would then have won.
        safe = {name: cells[name] for name, each in evidence.items() if _surely_separates(each, settings)}
        leader = best_of(safe, itemgetter("merit"), NEGLIGIBLE)
        for name, problem in problems.items():
            behind = leader and size < most and _high(evidence[name].merit - evidence[leader].merit) < 0
            if problem or behind:
                cells[name]["problem"] = problem or "behind"
                del lineup[name]
        if not lineup:
            break
    return cells


def _record(cell: SweepCell, attempt: Attempt, scored: ScoreTable) -> Evidence:
    context: Context = scored.context
    calibration = None if context.extraction else scored
    split = shift.evidence(Remapped(scored, scored, calibration), attempt["candidate"], Controls())
    shift.derive(split)
    cell["pairs"], cell["letter_push"] = len(split["meaning"]), split["letter_push"].mean()
    for measure in ("meaning", "worst_mapping", "kl", "kept_mass"):
        cell[measure] = attempt[measure]
    cell["within_budget"] = attempt["within_budget"]
    evidence = Evidence(split["meaning"], None)
    if "separation" in split and split["separation"]["unsteered"].mean() >= NEGLIGIBLE:
        evidence = Evidence(min(split["meaning"], split["boundary_shift"], key=Sample.mean), split["separation_kept"])
        for figure in ("boundary_shift", "separation_kept"):
            cell[figure] = split[figure].mean()
    cell["merit"] = evidence.merit.mean()
    return evidence


def _problem(cell: SweepCell, evidence: Evidence, settings: SweepSettings, last: bool) -> Problem | None:
    """Before the last round, a cell has the benefit of its intervals."""
    merit, separation = evidence
    if not cell["within_budget"]:
        return "lost_mass" if cell["kept_mass"] < settings.min_mass else "side_effects"
    if separation and (separation.mean() if last else _high(separation)) < settings.min_separation:
        return "flattening"
    works = merit.mean() > NEGLIGIBLE and _high(merit * -1) < 0 if last else _high(merit) > NEGLIGIBLE
    return None if works else "no_effect"


def _surely_separates(evidence: Evidence, settings: SweepSettings) -> bool:
    return evidence.separation is None or -_high(evidence.separation * -1) >= settings.min_separation


def _high(sample: Sample) -> float:
    return sample.mean() + margin(sample, LEVEL)
