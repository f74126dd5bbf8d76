"""`sweep`: choose a layer and a dose on validation data, and audit only that choice."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, cast

from steeraudit.core.command_settings import SweepSettings
from steeraudit.core.context import Context, Keeper, Results, Study
from steeraudit.core.drift import neutral_passages
from steeraudit.core.steps import NotApplicable, Step
from steeraudit.engine.requests import Tap
from steeraudit.errors import InputError
from steeraudit.lettered.ranking import best_of
from steeraudit.report.sections.sweep import no_good_cell
from steeraudit.results.result import Result
from steeraudit.studies import chosen_studies
from steeraudit.studies.open_ended import reply_steers
from steeraudit.summary.sweep import Sweep, SweepCell
from steeraudit.vectors.formats import load_vector
from steeraudit.workflows.audit import Run, resolve, start
from steeraudit.workflows.free_text import free_text_plan, free_text_studies
from steeraudit.workflows.pipeline import prepare
from steeraudit.workflows.planning import make_plan
from steeraudit.workflows.sweep_grid import (
    FREE_TEXT_SHARES,
    SHARES,
    build_grid,
    placed,
    rate_by_free_text,
    rate_by_meaning,
)


class Swept(NamedTuple):
    context: Context  # with the one cell that is audited
    result: Sweep


def sweep(data: Any = None, *, model: Any = None, out: str | Path | None = None, **options: Any) -> Result:
    """Try layers and doses on validation data, and audit the best on test data.

    It takes `audit`'s keywords. `layer` and `doses` list what to try, and `max_kl`, `min_mass` and `min_separation`
    set the budget. With a `scorer` or a `judge`, the best is the one that changes free text most, and `data` is
    optional. The choice is `summary["studies"]["sweep"]["chosen"]`, which is None where no cell is good.
    """
    data, model, out, settings = resolve(SweepSettings, False, data=data, model=model, out=out, **options)
    names = (*settings.study_names, *(["open-ended"] if settings.by_free_text else []))
    studies = free_text_studies(settings) if data is None else chosen_studies(names)
    plan = plan_sweep(data, model, settings)
    for study in studies.values():
        study.check(settings, plan.dataset)
    with start(plan, model, out, afresh=True) as run:
        return finish(run, run.drive(search(run.context, studies)), studies)


def plan_sweep(data: Any, model: Any, settings: SweepSettings) -> Context:
    neutral_passages(settings)
    loading = settings.model_copy(update={"layer": None}) if _has_one_layer(settings) else settings
    plan = free_text_plan(model, loading) if data is None else make_plan(data, model, loading)
    for layer in settings.layer or ():
        plan.shape.check_tap(Tap(layer))
    for contrast in () if settings.by_free_text else plan.contrasts:
        if len({pair.group for pair in plan.splits.pairs("validation", contrast)}) < 2:
            raise InputError(f"The sweep needs validation pairs from two groups, and {contrast} has fewer. Add data.")
    return replace(plan, settings=plan.settings.model_copy(update={"layer": settings.layer}))


def _has_one_layer(settings: SweepSettings) -> bool:
    """Such a vector is tried at each --layer. From a file with several, --layer picks."""
    with suppress(InputError):  # planning says what is wrong, if anything is once --layer counts
        if settings.vector is not None:
            return len(load_vector(settings.vector, at="all", format=settings.vector_format).steer.layers) == 1
    return False


def search(context: Context, studies: Mapping[str, Study]) -> Step[Swept]:
    settings = cast(SweepSettings, context.settings)
    layers = yield from build_grid(context, FREE_TEXT_SHARES if settings.by_free_text else SHARES)
    try:
        cells = yield from (rate_by_free_text if settings.by_free_text else rate_by_meaning)(layers, settings)
    except NotApplicable as reason:
        raise InputError(f"The sweep cannot run, since {reason}.") from None
    best = best_of(cells)
    cell = cells[best] if best else _nearest_miss(list(cells.values()))
    limits: Any = ("max_kl",) if settings.by_free_text else ("max_kl", "min_mass", "min_separation")
    result: Sweep = {
        "by": "free_text" if settings.by_free_text else "meaning",
        "budget": {limit: getattr(settings, limit) for limit in limits},
        "cells": list(cells.values()),
        "chosen": cell if best else None,
        "audited": cell,
    }
    audited = placed(context, cell["layer"], cell["alpha"])
    if context.dataset.items:
        audited = replace((yield from prepare(replace(audited, keeper=Keeper()), studies)), keeper=context.keeper)
    if settings.by_free_text:  # as a dose to find and not a stated one, which keeps the search's prompts untested
        dosing = {"alpha": None, "doses": (abs(cell["alpha"]),)}
        audited = replace(audited, settings=audited.settings.model_copy(update=dosing))
    return Swept(audited, result)


def _nearest_miss(cells: list[SweepCell]) -> SweepCell:
    harmless = [cell for cell in cells if cell["problem"] in ("no_effect", "behind")]
    return max(harmless, key=itemgetter("merit")) if harmless else min(cells, key=itemgetter("kl"))


def finish(run: Run, swept: Swept, studies: Mapping[str, Study]) -> Result:
    context, result = swept
    studies = {**studies, "sweep": Study(partial(_recall, result), _conclude)}
    if not context.dataset.items:
        return run.finish_without_data(context, studies, "sweep")
    if result["chosen"]:
        fitted = ("train", "validation") if context.settings.builds_vector else ("validation",)
        seen = {c: sum((context.splits.pairs(cast(Any, split), c) for split in fitted), ()) for c in context.contrasts}
        run.folder.fitted_before = tuple(context.vector.provenance.fitted_on) if context.vector else ()
        steers = reply_steers(context) if result["by"] == "free_text" else context.audited.steers
        run.folder.keep_vectors(context.audited.name, steers, seen)
    return run.finish(context, studies, "sweep")


def _recall(result: Sweep, context: Context) -> Step[Results]:
    yield from ()  # the search is over before any study starts
    return dict(result)


def _conclude(study: Sweep) -> list[str]:
    return [] if study.setdefault("chosen", None) else [no_good_cell(study)]
