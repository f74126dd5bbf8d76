"""Running the audits of one comparison that share a data file and a model, and so their passes over the prompts."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from steeraudit.core.command_settings import SweepSettings
from steeraudit.core.drift import alpha_for, divergences, typeable
from steeraudit.core.plan import Plan
from steeraudit.core.steps import Step, together
from steeraudit.freetext.dose_search import lasting
from steeraudit.results.result import Result, read_result
from steeraudit.runtime.attempts import mark_attempt
from steeraudit.summary.comparison import Match
from steeraudit.vectors.steer import Steer
from steeraudit.workflows import sweep
from steeraudit.workflows.audit import conduct, freeze
from steeraudit.workflows.compare_entries import unused
from steeraudit.workflows.compare_jobs import Job
from steeraudit.workflows.fitting import fit_steer
from steeraudit.workflows.run import Run, start
from steeraudit.workflows.stopping import run_studies


def conduct_jobs(jobs: Sequence[Job], folder: Path, match: Match, kl: float | None) -> tuple[list[Result], list[str]]:
    """Each job's run, and warnings. All the work is done first, together; each audit then finds it stored."""
    with start(jobs[0].command._replace(out=folder), jobs[0].plan) as shared:
        warnings: list[str] = []
        if match in ("norm", "kl"):
            jobs, warnings = shared.drive(_matched(shared, jobs, match, kl))
        plans = shared.drive(together(*(_frozen(shared.on_this_model(job.plan)) for job in jobs)))
        shared.drive(together(*map(run_studies, plans)))
        return [_finish(shared, job, name) for job, name in zip(jobs, _folder_names(jobs), strict=True)], warnings


def _frozen(plan: Plan) -> Step[Plan]:
    if isinstance(plan.settings, SweepSettings):
        return (yield from sweep.search(plan)).plan
    return (yield from freeze(plan))


def _finish(shared: Run, job: Job, name: str) -> Result:
    mark_attempt(shared.folder.path / name)  # so that finishing clears the mark of a comparison that dropped it
    with shared.branch(job.command, job.plan, name) as run:
        (sweep.conduct_sweep if isinstance(job.plan.settings, SweepSettings) else conduct)(run)
    return read_result(run.folder.path)


def _matched(shared: Run, jobs: Sequence[Job], match: Match, kl: float | None) -> Step[tuple[list[Job], list[str]]]:
    plans = yield from together(*(fit_steer(shared.on_this_model(job.plan)) for job in jobs))
    matched, unmatched = list(jobs), dict(enumerate(jobs))
    for contrasts in dict.fromkeys(job.plan.contrasts for job in jobs):
        places = [place for place, each in enumerate(plans) if each.contrasts == contrasts and is_matchable(each)]
        if not (steers := [plans[place].audited.steers[contrasts[0]] for place in places]):
            continue
        if in_replies := "open-ended" in plans[places[0]].studies:
            steers = [lasting(plans[place], steer) for place, steer in zip(places, steers, strict=True)]
        alphas: Sequence[float | None] = at_equal_norm(steers)
        if match == "kl":
            alphas = yield from at_equal_damage(plans[places[0]], steers, kl)
        for place, steer, alpha in zip(places, steers, alphas, strict=True):
            if alpha is not None:
                del unmatched[place]
            # Free text would choose a dose of its own for a steer that is given none.
            if alpha is not None and (in_replies or alpha != steer.alpha):
                matched[place] = jobs[place].with_options(alpha=alpha)
    names = dict.fromkeys(job.name for job in unmatched.values())
    return matched, [f"{name} could not be matched in {match}, and keeps its own dose." for name in names]


def _folder_names(jobs: Sequence[Job]) -> Iterator[str]:
    several, taken = len({job.plan.contrasts for job in jobs}) > 1, ["earlier"]
    for job in jobs:
        taken.append(unused(folder_name(job.name, *(job.plan.contrasts[0] if several else ())), taken))
        yield taken[-1]


def folder_name(*parts: str) -> str:
    return "-".join(re.sub(r"[^\w+-]+", "_", part)[:60] for part in parts)


def is_matchable(plan: Plan) -> bool:
    """ITI picks its heads for one strength, and the other operators' and adapters' doses are on other scales."""
    steers = plan.audited.steers.values()
    return bool(steers) and all((steer.site, steer.op) == ("block", "add") for steer in steers)


def at_equal_norm(steers: Sequence[Steer]) -> list[float]:
    """Each one's alpha at the norm that the first adds."""
    wanted = steers[0].norm * abs(steers[0].alpha)
    return [typeable(math.copysign(wanted / steer.norm, steer.alpha)) for steer in steers]


def at_equal_damage(plan: Plan, steers: Sequence[Steer], wanted: float | None) -> Step[list[float | None]]:
    """Each one's alpha at the `wanted` KL divergence, or the first's; None where no dose gave it."""
    if wanted is None:
        [wanted] = yield from divergences(plan, steers[:1])
    return (yield from together(*(alpha_for(plan, steer, max(wanted, 1e-9)) for steer in steers)))
