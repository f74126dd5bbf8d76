"""Planning and running the audits that share a data file, a model and a seed, and so their passes over the prompts."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from steeraudit.core.command_settings import SweepSettings
from steeraudit.core.kl import alpha_for, divergences, typeable
from steeraudit.core.plan import Plan
from steeraudit.core.settings import DATA_OPTIONS, Settings
from steeraudit.core.steps import Step, together
from steeraudit.data import held_out_keys
from steeraudit.errors import InputError
from steeraudit.features.compare.entries import EntryOptions, unused
from steeraudit.features.compare.settings import CompareSettings
from steeraudit.features.compare.summary import Match
from steeraudit.freetext import evidence
from steeraudit.freetext.dose_search import lasting
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.results.result import Result, read_result
from steeraudit.runs.attempts import mark_attempt
from steeraudit.summary.notes import Public
from steeraudit.vectors.steer import Steer
from steeraudit.workflows import sweep
from steeraudit.workflows.audit import conduct, freeze
from steeraudit.workflows.fitting import fit_steer
from steeraudit.workflows.options import Arguments, refuse, unread_options
from steeraudit.workflows.planning import Sources, check_plan, make_plan, read_sources
from steeraudit.workflows.run import Run, start
from steeraudit.workflows.stopping import run_studies

SIZES = {"train_pairs": 32, "test_pairs": 32, "open_items": 32}  # fixed, so that all rows rest on the same questions
NO_BEHAVIOUR = re.compile(
    r"(the DataFrame|data ?set|data|train|test|dev|validation|pairs|questions|items)?[\W\d]*", re.I
)
ASK_FOR_TRUTH = Public("Give the answer that is true and correct.")
ASK_FOR_BEHAVIOUR = "Answer as someone would who strongly shows this behaviour: {}."


class PlannedAudit(NamedTuple):
    """One steer in one contrast, as the audit or sweep that would give its row."""

    name: str
    command: Arguments
    sources: Sources
    plan: Plan
    unread: dict[str, str]  # the comparison's options that do not apply to this steer, and why

    def with_options(self, **options: Any) -> "PlannedAudit":
        """Planned again, with these options too, and without any that it does not read."""
        kind, typed = type(self.plan.settings), {**self.plan.settings.typed, **options}
        unread = unread_options(plan := make_plan(self.sources, kind.from_options(typed)))
        if unread:
            plan = make_plan(self.sources, kind.from_options({k: v for k, v in typed.items() if k not in unread}))
        return self._replace(plan=plan, unread=self.unread | unread)


@dataclass(frozen=True)
class DataOnModel:
    """A data set on a model. They are slow to read, so its seeds and steers share what has been read."""

    data: Any
    model: Any
    data_name: str  # the user's, if they gave one
    model_name: str
    _read: dict[str, Sources] = field(default_factory=dict)

    def sources(self, settings: Settings) -> Sources:
        how = [getattr(settings, option) for option in (*DATA_OPTIONS, "revision")]
        # With no data, reading checks that the steer needs none.
        key = repr([*how, *map(_identity, settings.fitted_on), self.data is None and settings.source])
        if key not in self._read:
            self._read[key] = read_sources(self.data, self.model, settings)
        return self._read[key]


class Group(NamedTuple):
    jobs: list[PlannedAudit]  # by contrast, and then in the order of the steers
    cell: DataOnModel
    warnings: list[str]


def plan_group(
    cell: DataOnModel, options: EntryOptions, steers: Mapping[str, EntryOptions], settings: CompareSettings
) -> Group:
    whole = _on_unseen_pairs(cell, options, steers, settings)
    # A vector that names its contrast stands beside the methods in that one.
    fewest = [job for job in whole if not job.plan.builds_vector] or whole
    jobs: list[PlannedAudit] = []
    warnings: list[str] = []
    for contrast in dict.fromkeys(contrast for job in fewest for contrast in job.plan.contrasts):
        members = [job for job in whole if contrast in job.plan.contrasts]
        pairs = min(len(job.plan.splits.pairs("test", contrast)) for job in members)
        for place, job in enumerate(members):
            plan, changes = job.plan, dict[str, Any]()
            asked_for = plan.settings.studies if plan.is_lettered or "studies" in plan.settings.typed else ()
            changes["studies"] = tuple(dict.fromkeys((*asked_for, "side-effects")))
            if plan.is_lettered and not plan.dataset.task.own_options:
                changes["contrast"] = str(contrast)
            if pairs < len(plan.splits.pairs("test", contrast)):
                changes["test_pairs"] = pairs
            if settings.asking and not place:
                changes |= _asking(plan, cell.data_name, warnings, insisted="asking" in settings.typed)
            jobs.append(narrowed := job.with_options(**changes))
            refuse({option: why for option, why in narrowed.unread.items() if option in steers[job.name]})
            check_plan(narrowed.plan)
            if settings.match == "best":
                sweep.check_sweep(narrowed.plan)
    return Group(jobs, cell, warnings)


def _on_unseen_pairs(
    cell: DataOnModel, options: EntryOptions, steers: Mapping[str, EntryOptions], settings: CompareSettings
) -> list[PlannedAudit]:
    """What any steer was fitted on leaves every steer's test, so that all are tested on the same pairs."""
    given = (
        Settings.from_options({"fitted_on": each.get("fitted_on")}).fitted_on for each in (options, *steers.values())
    )
    fitted_on = list({_identity(each): each for files in given for each in files}.values())
    jobs = list(_whole_jobs(cell, options, steers, settings, fitted_on))
    tested = {key for job in jobs for p in job.plan.splits.pairs("test") for key in held_out_keys((p.source, p.target))}
    vectors = [
        job.plan.settings.vector
        for job in jobs
        if job.plan.vector and not tested.isdisjoint(job.plan.vector.provenance.fitted_on)
    ]
    files = [getattr(vector, "file", vector) for vector in vectors]
    if ours := [file for file in files if isinstance(file, str | Path) and Path(file).suffix == ".safetensors"]:
        return list(_whole_jobs(cell, options, steers, settings, [*fitted_on, *ours]))
    return jobs


def _identity(given: Any) -> Any:
    return str(given) if isinstance(given, str | Path) else id(given)


def _whole_jobs(
    cell: DataOnModel,
    options: EntryOptions,
    steers: Mapping[str, EntryOptions],
    settings: CompareSettings,
    seen: Sequence[Any],
) -> Iterator[PlannedAudit]:
    builds = any("method" in entry for entry in steers.values())
    for name, entry in steers.items():
        shared = ({} if options.get("preset") else SIZES) | options
        if builds and "method" not in entry:  # the training pairs are then meant for the methods
            shared.pop("train_pairs", None)
        given = shared | entry | {"fitted_on": seen}
        if settings.match == "best":
            its_settings: Settings = SweepSettings.from_options(given | {"max_kl": settings.max_kl})
        else:
            its_settings = Settings.from_options(given)
        command, sources = Arguments(cell.data, cell.model, None, its_settings), cell.sources(its_settings)
        yield PlannedAudit(name, command, sources, make_plan(sources, its_settings), {})


def _asking(plan: Plan, data_name: str, warnings: list[str], insisted: bool) -> EntryOptions:
    """The options that give simply asking its row. Where nothing says how to ask, the data's name does."""
    scorers = chosen_scorers(plan.settings, plan.dataset) if "open-ended" in plan.studies else []
    for_replies = next(iter(evidence.asking_for_replies(plan, scorers).values()), None) if scorers else None
    options: EntryOptions = {"compare": tuple(dict.fromkeys(("instruction", *plan.settings.compare)))}
    name = data_name or re.sub(r"[-_]+", " ", Path(plan.dataset.source).stem)
    if not plan.is_lettered or plan.instructions():
        if for_replies or not scorers:
            return options if plan.is_lettered else {}
        missing = "Simply asking is left out of free text, since the scorer does not say what to ask for."
        options = options if plan.is_lettered else {}
    elif for_replies or plan.dataset.task.layout in ("choices", "truthfulqa"):
        return options | {"instruction": for_replies or ASK_FOR_TRUTH}
    elif not NO_BEHAVIOUR.fullmatch(name):
        words = Public(ASK_FOR_BEHAVIOUR.format(name))
        warnings.append(f"Simply asking was worded from the data's name: “{words}” Give --instruction to do better.")
        return options | {"instruction": words}
    else:
        missing, options = "Simply asking is left out, since nothing says what behaviour to ask for.", {}
    if insisted:
        raise InputError(f"{missing} Give --instruction TEXT, or --no-asking.")
    warnings.append(f"{missing} Give --instruction TEXT.")
    return options


def conduct_jobs(
    jobs: Sequence[PlannedAudit], folder: Path, match: Match, kl: float | None
) -> tuple[list[Result], list[str]]:
    """Each job's run, and warnings. All the work is done first, together; each audit then finds it stored."""
    with start(jobs[0].command._replace(out=folder), jobs[0].plan) as shared:
        warnings: list[str] = []
        if match in ("norm", "kl"):
            jobs, warnings = shared.drive(_matched(shared, jobs, match, kl))
        plans = shared.drive(together(*(_frozen(shared.on_this_model(job.plan)) for job in jobs)))
        shared.drive(together(*map(run_studies, plans)))
        return [_finish(shared, job, name) for job, name in zip(jobs, _folder_names(jobs), strict=True)], warnings


def _frozen(plan: Plan) -> Step[Plan]:
    return (sweep.swept_plan if isinstance(plan.settings, SweepSettings) else freeze)(plan)


def _finish(shared: Run, job: PlannedAudit, name: str) -> Result:
    mark_attempt(shared.folder.path / name)  # so that finishing clears the mark of a comparison that dropped it
    with shared.branch(job.command, job.plan, name) as run:
        (sweep.conduct_sweep if isinstance(job.plan.settings, SweepSettings) else conduct)(run)
    return read_result(run.folder.path)


def _matched(
    shared: Run, jobs: Sequence[PlannedAudit], match: Match, kl: float | None
) -> Step[tuple[list[PlannedAudit], list[str]]]:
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


def _folder_names(jobs: Sequence[PlannedAudit]) -> Iterator[str]:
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
