"""Running the studies on more and more test pairs, until the answer is clear or the pairs run out."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from steeraudit.backends.progress import Progress
from steeraudit.choice.artefacts import cautions
from steeraudit.choice.verdict import verdict_of
from steeraudit.core.claims import conclusions, studies_behind_claims
from steeraudit.core.early_stopping import from_test_pairs, outcomes
from steeraudit.core.plan import Keeper, Plan, Results
from steeraudit.core.significance import interim_sizes, too_few
from steeraudit.core.steps import NotApplicable, Step, attempt, together
from steeraudit.report.words import running_split, verdict_sentence
from steeraudit.stats.estimates import estimate_all
from steeraudit.stats.resampling import Resampler
from steeraudit.stats.sample import map_samples
from steeraudit.summary.remap import GainSplit, Remap
from steeraudit.summary.run import Stopping, Studies


@dataclass(frozen=True)
class Analysis:
    """The studies' results on the test pairs of `plan`."""

    plan: Plan
    samples: dict[str, Results]
    estimates: dict[str, Results]
    not_run: dict[str, str]


def until_clear(plan: Plan, drive: Callable[[Step[Any]], Any], progress: Progress) -> tuple[Analysis, Stopping]:
    """Each analysis replays the earlier ones from the store. An interrupt carries the result so far, as a note."""
    fixed, cap = not plan.stops_early, plan.splits.most("test")
    so_far = None
    try:
        for size in _early_sizes(plan) if progress.shown or not fixed else ():
            early = plan.with_first("test", size)
            analysis = _analyse(replace(early, keeper=Keeper()) if fixed else early, drive, only_remap=fixed)
            remap = cast(Remap, analysis.estimates["remap"])
            if not fixed and _can_stop(analysis):
                remap["warnings"] = cautions(remap, settled=True)  # few groups are then no cause for doubt
                for name, split in remap["contrasts"].items():
                    if "verdict" in split:
                        split["settled"] = _verdict_is_decided(analysis.samples["remap"]["contrasts"][name], split)
                return analysis, _stopping(analysis, "settled")
            so_far = f"after {size} test pairs: {running_split(remap)}."
            progress.tell(f"So far, {so_far} It {'goes' if fixed else 'may go'} on to {cap} pairs.")
            so_far += f" {verdict_sentence(remap, 'So far it')}"
        analysis = _analyse(plan, drive)
        return analysis, _stopping(analysis, "fixed" if fixed else "cap")
    except KeyboardInterrupt as interrupt:
        if so_far:
            interrupt.add_note(f"UNFINISHED, and no verdict: {so_far}")
        raise


def run_studies(plan: Plan, names: Sequence[str] | None = None) -> Step[dict[str, Results | NotApplicable]]:
    """By default, those that wait for no other."""
    names = [name for name in plan.studies if name not in waiting_studies(plan)] if names is None else names
    outcomes = yield from together(*(attempt(plan.studies[name].run(plan)) for name in names))
    return dict(zip(names, outcomes, strict=True))


def waiting_studies(plan: Plan) -> list[str]:
    """Those that the others' results may call for, or spare. A run whose sizes are fixed spares none."""
    return [
        name
        for name, study in plan.studies.items()
        if name in plan.on_verdict or (study.why_moot and plan.replies.stops_early)
    ]


def _early_sizes(plan: Plan) -> list[int]:
    cap = plan.splits.most("test")
    if plan.stops_early:
        sizes = interim_sizes(cap)[:-1]
    else:  # only to show how it goes, so seldom, and not where that repeats the model's work
        sizes = (
            []
            if plan.settings.interventions
            else [size for size in interim_sizes(cap, factor=4) if 0 < 2 * size <= cap]
        )
    groups = len({pair.group for pair in plan.splits.pairs("test")})
    return [size for size in sizes if size <= groups]  # pairs come one from each group first


def _analyse(plan: Plan, drive: Callable[[Step[Any]], Any], only_remap: bool = False) -> Analysis:
    resampler = Resampler((pair.group for pair in plan.splits.pairs("test")), plan.settings.seed)
    analysis = Analysis(plan, {}, {}, {})

    def add(outcomes: Mapping[str, Results | NotApplicable]) -> None:
        for name, outcome in outcomes.items():
            if isinstance(outcome, NotApplicable):
                analysis.not_run[name] = str(outcome)
            elif name == "remap" or not only_remap:
                plan.studies[name].derive(outcome)
                estimated = estimate_all(outcome, resampler)
                estimated["warnings"] = [*estimated.get("warnings", ()), *plan.studies[name].conclude(estimated)]
                analysis.samples[name], analysis.estimates[name] = outcome, estimated

    add(drive(run_studies(plan)))
    found, due = cast(Studies, analysis.estimates), []
    for name in () if only_remap else waiting_studies(plan):
        if (why_moot := plan.studies[name].why_moot) and (reason := why_moot(plan, found)):
            analysis.not_run[name] = reason
        elif name not in plan.on_verdict or plan.on_verdict[name] == found["remap"]["verdict"]:
            due.append(name)
    if due:
        add(drive(run_studies(plan, due)))
    return analysis


def _can_stop(analysis: Analysis) -> bool:
    names = studies_behind_claims(analysis.samples)
    tested = {pair.id for pair in analysis.plan.splits.pairs("test")}
    # More test pairs do nothing for what was measured on other things, such as replies.
    samples = map_samples(
        lambda sample: sample if tested.issuperset(sample.pairs) else None,
        {name: analysis.samples[name] for name in names},
    )
    estimates = {name: analysis.estimates[name] for name in names}
    if "open-ended" in names and samples["open-ended"].get("intended") and too_few(estimates["remap"]["fewest_pairs"]):
        return False  # its scorer reads the test pairs, and its claim needs more of them
    return claims_are_decided(samples, estimates, {name: analysis.plan.studies[name].conclude for name in names})


def _stopping(analysis: Analysis, reason: Any) -> Stopping:
    return {"pairs": analysis.plan.splits.most("test"), "reason": reason}


def claims_are_decided(samples: Results, estimates: Results, conclude: Mapping[str, Callable[[Any], object]]) -> bool:
    """Whether the verdict and the claims are the same everywhere inside the early intervals.

    Each argument is keyed by the study's name.
    """
    remap = estimates["remap"]
    if not _may_stop(remap):
        return False
    # A letter push is there whatever the model's skill, so that need not be known any better than it is now.
    if remap["verdict"] == "identifier" and remap["conclusive"]:
        samples = samples | {"remap": samples["remap"] | {"reads_items": None, "answer_mass": None}}

    def outcome(studies: Results) -> object:
        concluded: Mapping[str, object] = conclusions(cast(Studies, studies), {})
        return [concluded[key] for key in ("verdict", "claims", "conclusive")]

    def concluded_anew(studies: Results) -> object:
        # Endless pairs would lift this doubt, so a claim that has no other keeps the run going.
        studies["remap"]["fewest_pairs"] = sys.maxsize
        for name, study in studies.items():
            study.pop("supported", None)
            conclude[name](study)
        return outcome(studies)

    now = outcome(estimates)
    return all(each == now for each in outcomes(samples, estimates, from_test_pairs, concluded_anew))


def _verdict_is_decided(samples: Results, split: GainSplit) -> bool:
    """The same for one contrast's own verdict."""
    verdicts = outcomes(
        samples, dict(split), from_test_pairs, lambda moved: verdict_of(cast(GainSplit, moved))["verdict"]
    )
    return _may_stop(split) and all(verdict == split["verdict"] for verdict in verdicts)


def _may_stop(split: GainSplit) -> bool:
    """`identifier` supports no claim, so it may rest on a few pairs. A subgroup that they miss could undo the rest."""
    return split["verdict"] == "identifier" or not too_few(split["fewest_pairs"])
