"""`repair`: search for a vector that follows meaning, freeze it, and audit it once."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from steeraudit.core.command_settings import RepairSettings
from steeraudit.core.context import Audited, Context, Lineup, Results, Steers, Study
from steeraudit.core.drift import neutral_passages
from steeraudit.core.standing import FIRST_LOOK
from steeraudit.core.steps import NotApplicable, Step
from steeraudit.engine.requests import Tap
from steeraudit.errors import InputError
from steeraudit.results.result import Result
from steeraudit.studies import chosen_studies, inverted, remap
from steeraudit.summary.repair import SearchResult
from steeraudit.tasks import Contrast
from steeraudit.vectors.formats import load_vector, save_vector
from steeraudit.workflows.audit import Run, resolve, start
from steeraudit.workflows.pipeline import prepare
from steeraudit.workflows.planning import make_plan
from steeraudit.workflows.repairing import comparison
from steeraudit.workflows.repairing.search import Search, search, states_for_controls


def repair(data: Any = None, *, model: Any = None, out: str | Path | None = None, **options: Any) -> Result:
    """Search for a vector that follows meaning, and write it to `out`/vectors/repaired-SOURCE-TARGET.safetensors.

    It takes `audit`'s data, model, size and free-text options, and `max_kl`, `min_mass`, `min_separation`, `steps`
    and `for_tool="llama.cpp"`. `layer` lists the layers to steer, and `vector` is one of yours to start from. The
    result is an audit of the winner, on test pairs and under encodings that the search never saw; if there is no
    winner, it is an audit of CAA.
    """
    data, model, out, settings = resolve(RepairSettings, data=data, model=model, out=out, **options)
    plan, studies = _plan(data, model, settings), chosen_studies((*settings.study_names, "inverted"))
    for each in studies.values():
        each.check(settings, plan.dataset)
    with start(plan, model, out, afresh=True) as run:
        run.folder.fitted_before = tuple(plan.vector.provenance.fitted_on) if plan.vector else ()
        # The baseline is CAA as it is usually built, on any tokens that are laid down.
        usual = settings.model_copy(update={"layer": None, "at": settings.tokens})
        shaping = replace(remap.STUDY, prefetch=partial(states_for_controls, settings=settings))
        context = run.drive(prepare(replace(run.context, settings=usual), {"remap": shaping}))
        caa = context.audited.steers
        try:
            searches = {c: run.drive(search(_only(context, [c]), settings, caa[c])) for c in caa}
        except NotApplicable as reason:
            raise InputError(f"Nothing can be repaired, since {reason}. Change --layer or --at.") from None
        context, lineup = run.drive(_freeze(context, searches))
        files = _write(run, context, settings) if "repaired" in lineup else {}
        study: Study = Study(
            partial(_report, lineup=lineup, searches=searches, settings=settings, files=files),
            partial(comparison.conclude, max_kl=settings.max_kl),
            derive=comparison.derive,
        )
        if not any(searched.result["inverted_question"] for searched in searches.values()):
            studies = {**studies, "inverted": replace(inverted.STUDY, run=_inverted_briefly)}
        audited = studies if files else {"remap": studies["remap"]}  # CAA is only there to show what is wrong
        return run.finish(replace(context, unseen=True), {**audited, "repair": study}, "repair")


def _plan(data: Any, model: Any, settings: RepairSettings) -> Context:
    neutral_passages(settings)
    loading = settings.model_copy(update={"at": settings.tokens})
    try:
        plan = make_plan(data, model, loading.model_copy(update={"layer": None}))
    except InputError:
        if settings.vector is None or not settings.layer:
            raise
        plan = make_plan(data, model, loading)  # a bare vector goes where --layer says
    for layer in settings.layer or ():
        plan.shape.check_tap(Tap(layer))
    for contrast in plan.contrasts:
        if len({pair.group for pair in plan.splits.pairs("validation", contrast)}) < 2:
            raise InputError(f"The search needs validation pairs from two groups, and {contrast} has fewer. Add data.")
    if settings.scorer and len(plan.contrasts) > 1:
        raise InputError(f"A scorer measures one direction. Give one --contrast, such as {plan.contrasts[0]}.")
    if plan.vector and (plan.vector.steer.site, plan.vector.steer.op) != ("block", "add"):
        raise InputError("repair starts only from a vector that is added to a block's output. Leave out --vector.")
    if plan.vector and settings.for_tool and 0 in plan.vector.steer.layers:
        raise InputError("llama.cpp cannot steer block 0, and --vector does. Leave out one of the two.")
    return replace(plan, settings=settings)


def _inverted_briefly(context: Context) -> Step[Results]:
    """For a model that could not answer it on training pairs, where more pairs would only show that again."""
    return inverted.run(context.with_first("test", FIRST_LOOK))


def _only(context: Context, contrasts: Sequence[Contrast]) -> Context:
    return replace(context, splits=replace(context.splits, contrasts=tuple(contrasts)))


def _freeze(context: Context, searches: dict[Contrast, Search]) -> Step[tuple[Context, Lineup]]:
    """The context that audits the winners, and what stands side by side in the report."""
    winners: Steers = {contrast: searched.steer for contrast, searched in searches.items() if searched.steer}
    warnings = tuple(
        f"On the validation pairs of {contrast}, no candidate followed meaning within the budget and beat CAA, so no "
        "vector was written for it. Try more --train-pairs or --steps, other layers with --layer, or a larger --max-kl."
        for contrast in searches
        if contrast not in winners
    )
    audited = Audited("repaired", winners) if winners else context.audited
    lineup: dict[str, Any] = {"caa": {c: context.audited.steers[c] for c in audited.changes}}
    context = replace(_only(context, list(audited.changes)), audited=replace(audited, warnings=warnings))
    if context.vector:
        lineup["vector"] = dict.fromkeys(context.contrasts, context.vector.steer)
    if winners:
        lineup["repaired"] = winners
        # Free text is tested at the winner's own dose.
        doses = {"multipliers": context.settings.multipliers or tuple(steer.alpha for steer in winners.values())}
        context = replace(context, settings=context.settings.model_copy(update=doses))
    if asking := remap.instructions(context):
        lineup["instruction"] = asking
    if asking and winners:  # dosed now, so that one pass over each test prompt serves every study
        lineup |= yield from comparison.at_equal_damage(context, asking)
    return replace(context, vector=None), lineup


def _write(run: Run, context: Context, settings: RepairSettings) -> dict[str, SearchResult]:
    splits, folder = context.splits, run.folder
    used = {c: (*splits.pairs("train", c), *splits.pairs("validation", c)) for c in context.contrasts}
    folder.keep_vectors("repaired", context.audited.steers, used)
    files: dict[str, SearchResult] = {}
    for contrast, name in folder.vector_files["repaired"].items():
        files[contrast] = {"file": name}
        if settings.for_tool:
            stored, exported = load_vector(folder.path / name), Path(name).with_suffix(".gguf")
            save_vector(folder.path / exported, stored.steer, stored.provenance)
            flag = shlex.join(["--control-vector", str(folder.path / exported)])
            files[contrast] |= {"gguf": exported.as_posix(), "launch_flag": flag}
    return files


def _report(
    context: Context,
    lineup: Lineup,
    searches: dict[Contrast, Search],
    settings: RepairSettings,
    files: dict[str, SearchResult],
) -> Step[Results]:
    compared = yield from comparison.compare(context, lineup)
    return compared | {
        "found": bool(files),
        "budget": {"max_kl": settings.max_kl, "min_mass": settings.min_mass, "min_separation": settings.min_separation},
        "search": {str(c): {**searched.result, **files.get(str(c), {})} for c, searched in searches.items()},
    }
