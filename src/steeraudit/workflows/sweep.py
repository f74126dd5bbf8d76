"""`sweep`: choose a layer and a dose on validation data, and audit only that choice."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, cast

from steeraudit.core.command_settings import SweepSettings
from steeraudit.core.drift import neutral_passages
from steeraudit.core.plan import Plan, Results, Study
from steeraudit.core.steps import NotApplicable, Step
from steeraudit.errors import InputError
from steeraudit.inputs import noting_inputs
from steeraudit.report.sections.sweep import no_good_cell
from steeraudit.results.result import Result
from steeraudit.summary.sweep import Sweep, SweepCell
from steeraudit.workflows.audit import conclude, freeze, gated, keep_tested, publish
from steeraudit.workflows.options import plan_for, read_command
from steeraudit.workflows.run import Run, start
from steeraudit.workflows.sweep_grid import (
    Blocks,
    build_grid,
    choose_by_free_text,
    choose_by_meaning,
    placed,
    single_blocks,
)


class Swept(NamedTuple):
    plan: Plan  # with the one cell that is audited
    result: Sweep


@noting_inputs()
def sweep(data: Any = None, *, model: Any = None, out: str | Path | None = None, **options: Any) -> Result:
    """Try layers and doses on validation data, and audit the best on test data.

    It takes `audit`'s keywords. `layer` and `doses` list what to try, and `max_kl`, `min_mass` and `min_separation`
    set the budget. With a `scorer` or a `judge`, the best is the one that changes free text most, and `data` is
    optional. The choice is `summary["studies"]["sweep"]["chosen"]`, which is None where no cell is good.
    """
    command = read_command(SweepSettings, {"data": data, "model": model, "out": out, **options})
    plan = plan_for(command.data, command.model, command.settings)
    check_sweep(plan)
    with start(command, plan) as run:
        conduct_sweep(run)
    return gated(run)


def check_sweep(plan: Plan) -> None:
    neutral_passages(plan)
    if cast(SweepSettings, plan.settings).by_free_text:
        if (plan.vector.steer.op if plan.vector else plan.settings.op or "add") != "add":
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
    found = conclude(run, with_search(plan, result))
    if result["chosen"]:
        keep_tested(run, found)
    publish(run, found)


def with_search(plan: Plan, result: Sweep) -> Plan:
    """The plan with the finished search as one more study, so that the summary holds it."""
    return replace(plan, studies={**plan.studies, "sweep": Study(partial(recall, result), _conclude)})


def search(plan: Plan, places: Sequence[Blocks] = ()) -> Step[Swept]:
    """`places` are the blocks and bands to try, by default single blocks."""
    settings = cast(SweepSettings, plan.settings)
    rows = yield from build_grid(plan, settings, places or single_blocks(plan))
    try:
        best = yield from (choose_by_free_text if settings.by_free_text else choose_by_meaning)(rows, settings)
    except NotApplicable as reason:
        raise InputError(f"The sweep cannot run, since {reason}.") from None
    cells = [cell for row in rows for cell in row.cells]
    cell = best or _nearest_miss(cells)
    limits: Any = ("max_kl",) if settings.by_free_text else ("max_kl", "min_mass", "min_separation")
    result: Sweep = {
        "by": "free_text" if settings.by_free_text else "meaning",
        "budget": {limit: getattr(settings, limit) for limit in limits},
        "cells": cells,
        "chosen": best,
        "audited": cell,
    }
    # A dose that was chosen on some prompts is tested on the others, as one that an audit finds for itself is.
    row, dose = next(row for row in rows if cell in row.cells), (abs(cell["alpha"]),)
    doses: dict[str, Any] = {"multipliers": (), "among": dose} if settings.by_free_text else {"multipliers": dose}
    replies = replace(plan.replies, toward=1 if cell["alpha"] > 0 else -1, finds_dose=settings.by_free_text, **doses)
    chosen = yield from freeze(replace(placed(plan, row.plan.layers or (), cell["alpha"]), replies=replies))
    if best and row.search and replies.toward == plan.replies.toward:  # its other doses show the range that works
        chosen = replace(chosen, replies=replace(chosen.replies, search=row.search))
    return Swept(chosen, result)


def _nearest_miss(cells: list[SweepCell]) -> SweepCell:
    harmless = [cell for cell in cells if cell["problem"] in ("no_effect", "behind")]
    return max(harmless, key=itemgetter("merit")) if harmless else min(cells, key=itemgetter("kl"))


def recall(result: Mapping[str, Any], plan: Plan) -> Step[Results]:
    """A study whose work was over before any other started."""
    yield from ()
    return dict(result)


def _conclude(study: Sweep) -> list[str]:
    return [] if study.setdefault("chosen", None) else [no_good_cell(study)]
