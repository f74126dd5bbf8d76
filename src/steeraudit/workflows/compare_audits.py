"""The audits of one comparison that share a data file and a model, and so their passes over the prompts."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from steeraudit.core.command_settings import CompareSettings, SweepSettings
from steeraudit.core.drift import alpha_for, divergences, typeable
from steeraudit.core.plan import Plan
from steeraudit.core.settings import DATA_OPTIONS, Settings
from steeraudit.core.steps import Step, together
from steeraudit.results.result import Result, read_result
from steeraudit.runtime.attempts import mark_attempt
from steeraudit.studies import remap
from steeraudit.vectors.steer import Steer
from steeraudit.workflows import sweep
from steeraudit.workflows.audit import conduct, freeze
from steeraudit.workflows.compare_entries import SIZES, Options, unused
from steeraudit.workflows.fitting import fit_steer
from steeraudit.workflows.options import Command, refuse, unread_options
from steeraudit.workflows.planning import Sources, check_plan, make_plan, read_sources
from steeraudit.workflows.run import Run, start
from steeraudit.workflows.stopping import run_studies


class Job(NamedTuple):
    """One steer in one contrast, as the audit or sweep that would give its row."""

    name: str
    command: Command
    sources: Sources
    plan: Plan
    unread: dict[str, str]  # the comparison's options that do not apply to this steer, and why

    def with_options(self, **options: Any) -> "Job":
        """Planned again, with these options too, and without any that it does not read."""
        kind, typed = type(self.plan.settings), {**self.plan.settings.typed, **options}
        unread = unread_options(plan := make_plan(self.sources, kind.from_options(typed)))
        if unread:
            plan = make_plan(self.sources, kind.from_options({k: v for k, v in typed.items() if k not in unread}))
        return self._replace(plan=plan, unread=self.unread | unread)


def plan_jobs(
    data: Any, model: Any, options: Options, steers: Mapping[str, Options], settings: CompareSettings
) -> list[Job]:
    """By contrast, and then in the order of the steers."""
    sources: dict[str, Sources] = {}
    whole: list[Job] = []
    builds = any("method" in entry for entry in steers.values())
    for name, entry in steers.items():
        shared = ({} if options.get("preset") else SIZES) | options
        if builds and "method" not in entry:  # the training pairs are then meant for the methods
            shared.pop("train_pairs", None)
        its_settings = _settings(shared | entry, settings)
        reading = repr([getattr(its_settings, option) for option in (*DATA_OPTIONS, "revision")])
        if reading not in sources:
            sources[reading] = read_sources(data, model, its_settings)
        plan = make_plan(sources[reading], its_settings)
        whole.append(Job(name, Command(data, model, None, its_settings), sources[reading], plan, {}))
    # A vector that names its contrast stands beside the methods in that one.
    fewest = [job for job in whole if not job.plan.builds_vector] or whole
    jobs: list[Job] = []
    for contrast in dict.fromkeys(contrast for job in fewest for contrast in job.plan.contrasts):
        members = [job for job in whole if contrast in job.plan.contrasts]
        pairs = min(len(job.plan.splits.pairs("test", contrast)) for job in members)
        for place, job in enumerate(members):
            plan, row = job.plan, {"studies": tuple(dict.fromkeys((*job.plan.settings.studies, "side-effects")))}
            changes: Options = {} if plan.dataset.task.own_options else {"contrast": str(contrast)}
            if pairs < len(plan.splits.pairs("test", contrast)):
                changes["test_pairs"] = pairs
            if settings.asking and not place and remap.instructions(plan):
                changes["compare"] = tuple(dict.fromkeys(("instruction", *plan.settings.compare)))
            jobs.append(narrowed := job.with_options(**row, **changes))
            refuse({option: why for option, why in narrowed.unread.items() if option in steers[job.name]})
            check_plan(narrowed.plan)
            if settings.match == "best":
                sweep.check_sweep(narrowed.plan)
    return jobs


def _settings(given: Options, settings: CompareSettings) -> Settings:
    if settings.match == "best":
        return SweepSettings.from_options(given | {"max_kl": settings.max_kl})
    return Settings.from_options(given)


def conduct_jobs(jobs: Sequence[Job], folder: Path, settings: CompareSettings) -> tuple[list[Result], list[str]]:
    """Each job's run, and warnings. All the work is done first, together; each audit then finds it stored."""
    with start(jobs[0].command._replace(out=folder), jobs[0].plan) as shared:
        warnings: list[str] = []
        if settings.match in ("norm", "kl"):
            jobs, warnings = shared.drive(_matched(shared, jobs, settings))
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


def _matched(shared: Run, jobs: Sequence[Job], settings: CompareSettings) -> Step[tuple[list[Job], list[str]]]:
    plans = yield from together(*(fit_steer(shared.on_this_model(job.plan)) for job in jobs))
    matched, unmatched = list(jobs), dict(enumerate(jobs))
    for contrasts in dict.fromkeys(job.plan.contrasts for job in jobs):
        places = [place for place, each in enumerate(plans) if each.contrasts == contrasts and is_matchable(each)]
        if not (steers := [plans[place].audited.steers[contrasts[0]] for place in places]):
            continue
        alphas: Sequence[float | None] = at_equal_norm(steers)
        if settings.match == "kl":
            alphas = yield from at_equal_damage(plans[places[0]], steers, settings.max_kl)
        for place, steer, alpha in zip(places, steers, alphas, strict=True):
            if alpha is not None:
                del unmatched[place]
            if alpha not in (None, steer.alpha):
                matched[place] = jobs[place].with_options(alpha=alpha)
    names = dict.fromkeys(job.name for job in unmatched.values())
    return matched, [f"{name} could not be matched in {settings.match}, and keeps its own dose." for name in names]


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
