"""The audits of one comparison that share a data file and a model, and so their passes over the prompts."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from steeraudit.core.command_settings import CompareSettings, SweepSettings
from steeraudit.core.context import Context, Study
from steeraudit.core.drift import alpha_for, divergences, typeable
from steeraudit.core.settings import Settings
from steeraudit.core.steps import Step, together
from steeraudit.errors import InputError
from steeraudit.results.result import Result
from steeraudit.studies import chosen_studies, remap
from steeraudit.tasks import Contrast
from steeraudit.vectors.steer import Steer
from steeraudit.workflows import sweep
from steeraudit.workflows.audit import Run, start
from steeraudit.workflows.compare_entries import SIZES, Options, unused
from steeraudit.workflows.pipeline import prepare, run_studies
from steeraudit.workflows.planning import make_plan

OF_FILES = ("vector_format", "extracted_under")


class Job(NamedTuple):
    """One steer, in one contrast."""

    name: str
    plan: Context
    studies: Mapping[str, Study]


def plan_jobs(
    data: Any, model: Any, options: Options, steers: Mapping[str, Options], settings: CompareSettings
) -> list[Job]:
    """By contrast, and then in the order of the steers."""
    plans = {name: _plan(data, model, options, entry, settings) for name, entry in steers.items()}
    # A vector that names its contrast stands beside the methods in that one.
    fewest = [plan for plan in plans.values() if not plan.settings.builds_vector] or list(plans.values())
    jobs: list[Job] = []
    for contrast in dict.fromkeys(contrast for plan in fewest for contrast in plan.contrasts):
        members = {name: plan for name, plan in plans.items() if contrast in plan.contrasts}
        pairs = min(len(plan.splits.pairs("test", contrast)) for plan in members.values())
        for place, (name, plan) in enumerate(members.items()):
            narrowed = _narrowed(plan, contrast, pairs, settings.asking and not place)
            studies = chosen_studies(narrowed.settings.study_names)
            for study in studies.values():
                study.check(narrowed.settings, narrowed.dataset)
            jobs.append(Job(name, narrowed, studies))
    return jobs


def _plan(data: Any, model: Any, options: Options, entry: Options, settings: CompareSettings) -> Context:
    unusable = () if "vector" in entry else (*OF_FILES, "layer", "at", "op") if "adapter" in entry else OF_FILES
    shared = {option: value for option, value in options.items() if option not in unusable}
    given = ({} if shared.get("preset") else SIZES) | shared | entry
    if given.get("interventions") or given.get("dry_run"):
        raise InputError("compare takes no `interventions` or dry run. Audit each, and give compare the folders.")
    if settings.match == "best":
        return sweep.plan_sweep(data, model, SweepSettings.from_options(given | {"max_kl": settings.max_kl}))
    return make_plan(data, model, Settings.from_options(given))


def _narrowed(plan: Context, contrast: Contrast, pairs: int, asking: bool) -> Context:
    """With the settings of the one audit that would give this row."""
    settings = plan.settings
    changes: Options = {"studies": tuple(dict.fromkeys((*settings.studies, "side-effects")))}
    if not plan.dataset.task.own_options:
        changes["contrast"] = (str(contrast),)
    if pairs < len(plan.splits.pairs("test", contrast)):
        changes["test_pairs"] = pairs
    if asking and remap.instructions(plan):
        changes["compare"] = tuple(dict.fromkeys(("instruction", *settings.compare)))
    splits = replace(plan.splits, contrasts=(contrast,)).first("test", pairs)
    return replace(plan, splits=splits, settings=settings.model_copy(update=changes))


def conduct(jobs: Sequence[Job], model: Any, folder: Path, settings: CompareSettings) -> tuple[list[Result], list[str]]:
    """Each job's run, and warnings. All the work is done first, together; each audit then finds it stored."""
    with start(jobs[0].plan, model, folder, afresh=True) as shared:
        jobs, warnings = [job._replace(plan=replace(job.plan, shape=shared.backend.shape)) for job in jobs], []
        if settings.match in ("norm", "kl"):
            jobs, warnings = shared.drive(_matched(jobs, settings))
        contexts = shared.drive(together(*(_ready(job.plan, job.studies) for job in jobs)))
        shared.drive(together(*(run_studies(each, job.studies) for each, job in zip(contexts, jobs, strict=True))))
        return [_finish(shared, job, name) for job, name in zip(jobs, _folder_names(jobs), strict=True)], warnings


def _ready(context: Context, studies: Mapping[str, Study]) -> Step[Context]:
    if isinstance(context.settings, SweepSettings):
        return (yield from sweep.search(context, studies)).context
    return (yield from prepare(context, studies))


def _finish(shared: Run, job: Job, name: str) -> Result:
    sweeps = isinstance(job.plan.settings, SweepSettings)
    with shared.branch(job.plan, name, afresh=sweeps) as run:
        if sweeps:
            return sweep.finish(run, run.drive(sweep.search(run.context, job.studies)), job.studies)
        return run.finish(run.drive(prepare(run.context, job.studies)), job.studies, "audit")


def _matched(jobs: Sequence[Job], settings: CompareSettings) -> Step[tuple[list[Job], list[str]]]:
    contexts = yield from together(*(prepare(job.plan, job.studies) for job in jobs))
    matched, unmatched = list(jobs), dict(enumerate(jobs))
    for contrasts in dict.fromkeys(job.plan.contrasts for job in jobs):
        places = [place for place, each in enumerate(contexts) if each.contrasts == contrasts and is_matchable(each)]
        if not (steers := [contexts[place].audited.steers[contrasts[0]] for place in places]):
            continue
        alphas: Sequence[float | None] = at_equal_norm(steers)
        if settings.match == "kl":
            alphas = yield from at_equal_damage(contexts[places[0]], steers, settings.max_kl)
        for place, steer, alpha in zip(places, steers, alphas, strict=True):
            if alpha is not None:
                del unmatched[place]
            if alpha not in (None, steer.alpha):
                matched[place] = jobs[place]._replace(plan=_dosed(jobs[place].plan, alpha))
    names = dict.fromkeys(job.name for job in unmatched.values())
    return matched, [f"{name} could not be matched in {settings.match}, and keeps its own dose." for name in names]


def _dosed(plan: Context, alpha: float | None) -> Context:
    vector = plan.vector and replace(plan.vector, steer=plan.vector.steer.replace(alpha=alpha))
    return replace(plan, vector=vector, settings=plan.settings.model_copy(update={"alpha": alpha}))


def _folder_names(jobs: Sequence[Job]) -> Iterator[str]:
    several, taken = len({job.plan.contrasts for job in jobs}) > 1, ["earlier"]
    for job in jobs:
        taken.append(unused(folder_name(job.name, *(job.plan.contrasts[0] if several else ())), taken))
        yield taken[-1]


def folder_name(*parts: str) -> str:
    return "-".join(re.sub(r"[^\w+-]+", "_", part)[:60] for part in parts)


def is_matchable(context: Context) -> bool:
    """ITI picks its heads for one strength, and the other operators' and adapters' doses are on other scales."""
    steers = context.audited.steers.values()
    return bool(steers) and all((steer.site, steer.op) == ("block", "add") for steer in steers)


def at_equal_norm(steers: Sequence[Steer]) -> list[float]:
    """Each one's alpha at the norm that the first adds."""
    wanted = steers[0].norm * abs(steers[0].alpha)
    return [typeable(math.copysign(wanted / steer.norm, steer.alpha)) for steer in steers]


def at_equal_damage(context: Context, steers: Sequence[Steer], wanted: float | None) -> Step[list[float | None]]:
    """Each one's alpha at the `wanted` KL divergence, or the first's; None where no dose gave it."""
    if wanted is None:
        [wanted] = yield from divergences(context, steers[:1])
    return (yield from together(*(alpha_for(context, steer, max(wanted, 1e-9)) for steer in steers)))
