"""`repair`: search for a vector that follows meaning, freeze it, and audit it once."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack, cast

from steeraudit.choice import inverted, remap
from steeraudit.core.kl import neutral_passages
from steeraudit.core.plan import Audited, Fixed, NamedArms, Plan, Results, Several, Steers, Study, named_layers
from steeraudit.core.steps import NotApplicable, Step
from steeraudit.data import Contrast
from steeraudit.errors import InputError
from steeraudit.features.repair import before_after
from steeraudit.features.repair.keywords import RepairOptions
from steeraudit.features.repair.report import failure_of
from steeraudit.features.repair.search import Searched, search, states_for_controls
from steeraudit.features.repair.settings import RepairSettings
from steeraudit.features.repair.summary import Repair, SearchResult
from steeraudit.inputs import noting_inputs
from steeraudit.results.result import Result
from steeraudit.summary.run import by_name
from steeraudit.workflows.audit import Findings, conclude, gated, keep_tested, keep_vectors, publish
from steeraudit.workflows.fitting import fit_steer
from steeraudit.workflows.options import plan_for, read_command
from steeraudit.workflows.run import Run, start


@noting_inputs()
def repair(
    data: Any = None, *, model: Any = None, out: str | Path | None = None, **options: Unpack[RepairOptions]
) -> Result:
    """Search for a vector that follows meaning, and write it to `out`/vectors/repaired-SOURCE-TARGET.safetensors.

        result = repair("reviews.csv", model=model, contrast="negative:positive", out="runs/repaired")

    It takes `audit`'s data, model, size and free-text options, and `max_kl`, `min_mass`, `min_separation`, `steps`
    and `for_tool="llama.cpp"`. `layer` lists the layers to steer, and `vector` is one of yours to start from. The
    result is an audit of the winner, on test pairs and under encodings that the search never saw; if there is no
    winner, it is an audit of CAA.
    """
    command = read_command(RepairSettings, {"data": data, "model": model, "out": out, **options})
    if command.data is None:
        raise InputError("Give DATA, the file to read.")
    plan = plan_for(command.data, command.model, command.settings, ["yes-no"])
    _check(plan)
    with start(command, plan) as run:
        _conduct(run, cast(RepairSettings, command.settings))
    return gated(run)


def _conduct(run: Run, settings: RepairSettings) -> None:
    studies = run.plan.studies
    shaping = replace(remap.STUDY, prefetch=partial(states_for_controls, settings=settings))
    plan = run.drive(fit_steer(replace(run.plan, studies={"remap": shaping})))
    keep_vectors(run, plan)
    caa = plan.audited.steers
    try:
        searches = {c: run.drive(search(_only(plan, [c]), settings, caa[c])) for c in caa}
    except NotApplicable as reason:
        raise InputError(f"Nothing can be repaired, since {reason}. Change --layer or --at.") from None
    plan, arms = _freeze(plan, searches)
    files = _write(run, plan) if "repaired" in arms else {}
    study: Study = Study(
        partial(_report, arms=arms, searches=searches, settings=settings, files=files),
        partial(before_after.conclude, max_kl=settings.max_kl),
        derive=before_after.derive,
    )
    if any(searched.result["inverted_question"] for searched in searches.values()):
        studies = {**studies, "inverted": inverted.STUDY}
    if not files:  # CAA is only there to show what is wrong
        studies, plan = {"remap": studies["remap"]}, replace(plan, on_verdict={})
    found = conclude(run, replace(plan, held_out_encodings=True, studies={**studies, "repair": study}))
    if files and not failure_of(found.summary) and found.meets_requirements:
        keep_tested(run, found)
        if settings.for_tool:
            _export(run, found)
    publish(run, found)


def _check(plan: Plan) -> None:
    settings = cast(RepairSettings, plan.settings)
    neutral_passages(plan)
    for contrast in plan.contrasts:
        if len({pair.group for pair in plan.splits.pairs("validation", contrast)}) < 2:
            raise InputError(f"The search needs validation pairs from two groups, and {contrast} has fewer. Add data.")
    if (settings.scorer or settings.judge) and len(plan.contrasts) > 1:
        raise InputError(f"A scorer measures one direction. Give one --contrast, such as {plan.contrasts[0]}.")
    if plan.vector and (plan.vector.site, plan.vector.op) != ("block", "add"):
        raise InputError("repair starts only from a vector that is added to a layer's output. Leave out --vector.")
    if settings.for_tool and plan.model_type in ("plamo2", "nemotron_h", "nemotron_h_moe"):
        raise InputError(f"llama.cpp does not steer every layer of a {plan.model_type} model. Leave out --for.")
    if settings.for_tool and 0 in (named_layers(settings, plan.shape) or ()):
        raise InputError("llama.cpp cannot steer layer 0. Start --layer at 1.")
    if plan.vector and settings.for_tool and 0 in plan.vector.layers:
        raise InputError("llama.cpp cannot steer layer 0, and --vector does. Leave out one of the two.")


def _only(plan: Plan, contrasts: Sequence[Contrast]) -> Plan:
    return replace(plan, splits=replace(plan.splits, contrasts=tuple(contrasts)))


def _freeze(plan: Plan, searches: dict[Contrast, Searched]) -> tuple[Plan, NamedArms]:
    """The plan that audits the winners, and what stands side by side in the report."""
    winners: Steers = {contrast: searched.steer for contrast, searched in searches.items() if searched.steer}
    warnings = tuple(
        f"On the validation pairs of {contrast}, no candidate followed meaning within the budget and beat CAA, so no "
        "vector was written for it. Try more --train-pairs or --steps, other layers with --layer, or a larger --max-kl."
        for contrast in searches
        if contrast not in winners
    )
    audited = Audited("repaired", winners) if winners else plan.audited
    arms: dict[str, Any] = {"caa": {c: plan.audited.steers[c] for c in audited.changes}}
    plan = replace(_only(plan, list(audited.changes)), audited=replace(audited, warnings=warnings))
    if plan.vector:
        arms["vector"] = dict.fromkeys(plan.contrasts, plan.vector)
    if winners:
        arms["repaired"] = winners
        # Free text tests the winner as it is saved: at its own dose, and on its own tokens.
        own = tuple({steer.alpha for steer in winners.values()})
        dose = plan.replies.dose if plan.settings.multipliers else Several(own) if len(own) > 1 else Fixed(*own)
        plan = replace(plan, replies=replace(plan.replies, dose=dose, toward=1, kept_on=False))
    if asking := plan.instructions():
        arms["instruction"] = asking
    return replace(plan, vector=None), arms


def _write(run: Run, plan: Plan) -> dict[str, SearchResult]:
    run.folder.keep_vectors("repaired", plan.audited.steers, plan.pairs_in(["train", "validation"]))
    return {contrast: {"file": name} for contrast, name in run.folder.vector_files["repaired"].items()}


def _export(run: Run, found: Findings) -> None:
    folder = run.folder
    for contrast, name in folder.vector_files["repaired"].items():
        exported = Path(name).with_suffix(".gguf").as_posix()
        folder.keep_vector(exported, folder.vectors[name])
        flag = shlex.join(["--control-vector", str(folder.path / exported)])
        searches = cast(Repair, by_name(found.summary["studies"])["repair"])["search"]
        searches[contrast] |= {"gguf": exported, "launch_flag": flag}


def _report(
    plan: Plan,
    arms: NamedArms,
    searches: dict[Contrast, Searched],
    settings: RepairSettings,
    files: dict[str, SearchResult],
) -> Step[Results]:
    compared = yield from before_after.compare(plan, arms)
    return compared | {
        "found": bool(files),
        "budget": {"max_kl": settings.max_kl, "min_mass": settings.min_mass, "min_separation": settings.min_separation},
        "search": {str(c): {**searched.result, **files.get(str(c), {})} for c, searched in searches.items()},
    }
