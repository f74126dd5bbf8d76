"""`open-ended`: whether the steer changes free text, and at what dose; with multiple choice beside it, given data."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from steeraudit.choice.answer_forms import choice_forms
from steeraudit.core.early_stopping import from_test_pairs, outcomes
from steeraudit.core.plan import Fixed, Plan, Results, Search, Several, Study
from steeraudit.core.significance import FEWEST_FOR_A_CLAIM, interim_sizes, too_few
from steeraudit.core.steps import Step, together
from steeraudit.data.splits import prompt_key
from steeraudit.errors import InputError
from steeraudit.freetext.coherence import looping
from steeraudit.freetext.design import OPTIONS, design_for, ignores, prompts_for, why_no_prompts
from steeraudit.freetext.dose_reading import find_dose_by_reading
from steeraudit.freetext.dose_search import claimed_multiplier, find_dose, reply_steers, shows_effect, token_warnings
from steeraudit.freetext.evidence import ASKING, BOTH, Design, Evidence, allow_for_missing, gather
from steeraudit.freetext.good_replies import Reading, kinds_asked, read_replies
from steeraudit.freetext.judge_check import why_unfit
from steeraudit.freetext.judges import RUBRICS
from steeraudit.freetext.prompts import OpenPrompt, given_prompts
from steeraudit.freetext.reader.choosing import UNANSWERED, find_reader
from steeraudit.freetext.records import examples, keep_tables, rater_report
from steeraudit.freetext.replies import BASELINE, Arm
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.freetext.scorers.judges import JudgePanel, chosen_rubric
from steeraudit.freetext.scorers.length import Length
from steeraudit.freetext.verdict import (
    LEVEL,
    LEVEL_WITH_EARLY_STOPPING,
    claimed_row,
    conclude,
    damage_in,
    lacking_but_for_reading,
    shortfall_in_reading,
)
from steeraudit.stats.estimates import estimate_all
from steeraudit.stats.resampling import Resampler
from steeraudit.summary.free_text import OpenEnded
from steeraudit.summary.notes import Public

MOSTLY_CUT = 0.5


def choose_dose(plan: Plan) -> Step[Plan]:
    """The plan with the steer that free text tests as its audited one, so that every study is of one steer.

    The dose is found here, where it has none. Only several doses beside lettered questions leave that steer as it is.
    """
    scorers, replies = chosen_scorers(plan.settings, plan.dataset), plan.replies
    prompts = prompts_for(plan, scorers)
    if isinstance(replies.dose, Search):
        find = find_dose_by_reading if plan.method.fits_its_dose else find_dose
        search = yield from find(plan, prompts.apart, scorers[0], replies.dose.among)
        seen = {*plan.audited.fitted_on, *(prompt_key(question.text) for question in prompts.apart)}
        plan = replace(
            plan,
            replies=replace(replies, dose=replace(replies.dose, chosen=Fixed(search["chosen"]), record=search)),
            audited=replace(plan.audited, fitted_on=tuple(sorted(seen))),
        )
    elif plan.is_lettered and isinstance(replies.dose, Several):
        return plan
    if not (steers := reply_steers(plan, claimed_multiplier(plan))):
        return plan
    tested = next(iter(steers.values()))
    audited = plan.audited.but(alpha=tested.alpha, at=tested.at)
    return replace(plan, audited=replace(audited, warnings=(*audited.warnings, *token_warnings(plan))))


def run(plan: Plan) -> Step[Results]:
    settings, steers = plan.settings, reply_steers(plan)
    scorers = chosen_scorers(settings, plan.dataset)
    prompts, design = prompts_for(plan, scorers), design_for(plan, scorers)
    results: Results = {"search": plan.replies.search} if plan.replies.search else {}
    if scorers and isinstance(panel := scorers[0], JudgePanel):
        results["unfit_judge"] = yield from why_unfit(panel.judges, panel.rubric)
    (evidence, found, stopped), choices = yield from together(
        _gather_with_early_stopping(plan, design, prompts.tested), _multiple_choice(plan, design)
    )
    is_passing = _concluded(found, plan).get("verdict") == "changes_text"
    if is_passing and (loops := (yield from looping(evidence.replies, design.claimed))):
        found["multipliers"][f"{design.claimed.multiplier:g}"]["looping"] = loops
    reading = None
    if scorers and (settings.reader or _claim_awaits_reading(_concluded(found, plan))):
        reading, read = yield from _read(plan, evidence, found)
        evidence, found = reading.evidence if reading else evidence, found | read
    keep_tables(evidence, reading.marks if reading else {})
    raters, notes = rater_report(evidence)
    rubric = chosen_rubric(settings, plan.dataset)
    is_ours = prompts.are_bundled and not plan.prompter.phrasing.system  # a reply may repeat its system prompt
    results |= {
        "prompts": len(evidence.replies.cases) // len(plan.contrasts),
        "prompts_from": prompts.source,
        "stopped": stopped,
        "temperature": plan.replies.temperature,
        "under_system": settings.system is not None,
        "reply_tokens": plan.replies.tokens,
        "at": next((steer.at for steer in steers.values()), None),
        "rubric": rubric
        and {"name": rubric.name, "text": (Public if rubric in RUBRICS.values() else str)(rubric.text)},
        "direction": settings.direction,
        "random_directions": len(design.controls),
        "multiple_choice": choices,
        "examples": examples(evidence, Public if is_ours else str),
        "warnings": [*prompts.warnings, *_dose_warning(plan), *_length_warning(evidence), *notes],
    }
    if plan.thinker and (thoughts := evidence.replies.thoughts.get(BASELINE)):
        results["reasoning"] = plan.thinker.way
        results["failed_thoughts"] = sum(thought.failed for thought in thoughts) / len(thoughts)
    if scorers:
        results["scorer"] = {"name": scorers[0].name, "measures": scorers[0].measures, "scale": [*scorers[0].bounds]}
    if ASKING in design.arms:
        results["asking"] = evidence.row(ASKING) | {"instruction": design.arms[ASKING][plan.contrasts[0]]}
    if BOTH in evidence.design.arms:
        results["both"] = evidence.row(BOTH)
    return results | found | raters


def _claim_awaits_reading(study: OpenEnded) -> bool:
    return study.get("verdict") == "changes_text" and not lacking_but_for_reading(study)


def _read(plan: Plan, evidence: Evidence, found: Results) -> Step[tuple[Reading | None, Results]]:
    """Reading is slow, so it starts with as many prompts as a claim takes, and goes on while it is in doubt."""
    reader = yield from find_reader(plan, kinds_asked(plan, evidence.design.scorers[0]))
    if isinstance(reader, str):
        return None, {"unread": reader}
    questions = [case.question for case in evidence.replies.cases[:: len(plan.contrasts)]]
    evidence = yield from gather(plan, evidence.design.with_both(), questions)
    for size in interim_sizes(len(questions), FEWEST_FOR_A_CLAIM) if plan.replies.stops_early else [len(questions)]:
        reading = yield from read_replies(evidence, reader, size)
        if not reading.is_complete:
            return reading, {"unread": UNANSWERED}
        read = reading.samples() | {"reader": reader.spec.name}
        shortfall = shortfall_in_reading(_concluded(found | read, plan))
        if not shortfall or shortfall.is_clear:
            break
    return reading, read


def _length_warning(evidence: Evidence) -> list[str]:
    cut, scorers = evidence.replies.reach_limit(BASELINE).mean(), evidence.design.scorers
    if cut < MOSTLY_CUT or not (scorers and isinstance(scorers[0], Length)):
        return []
    return [f"The limit cuts off {cut:.0%} of the unsteered replies, which hides their length. Raise --max-new-tokens."]


def _gather_with_early_stopping(
    plan: Plan, design: Design, questions: Sequence[OpenPrompt]
) -> Step[tuple[Evidence, Results, str]]:
    """Most of the cost is the random directions' replies, so each few wait until an effect needs them."""
    if not (plan.replies.stops_early and design.scorers):
        evidence = yield from gather(plan, design, questions)
        return evidence, _findings(evidence, LEVEL), "fixed"
    sizes = interim_sizes(len(questions))
    level = LEVEL_WITH_EARLY_STOPPING if len(sizes) > 1 else LEVEL
    if "works" in plan.replies.search:  # the text held at this dose, so an interim analysis would find no damage
        sizes = interim_sizes(len(questions), FEWEST_FOR_A_CLAIM)
    counts = interim_sizes(len(design.controls), plan.replies.first_controls)
    for size in sizes:
        is_last = size == len(questions)
        may_conclude = is_last or not too_few(size)
        stages = [design.with_controls(count, len(counts)) for count in counts if may_conclude and count > 1]
        if not (stages and shows_effect(plan)):
            stages.insert(0, design.with_controls(1))
        for stage in stages:
            evidence = yield from gather(plan, stage, questions[:size])
            found = _findings(evidence, level)
            if not _needs_more_controls(_concluded(found, plan)):
                break
        if not is_last and _can_stop(found, plan, may_conclude):
            return evidence, found, "settled"
    return evidence, found, "cap"


def _findings(evidence: Evidence, level: float) -> Results:
    """All that the verdict reads."""
    design = evidence.design
    return {
        "claim_multiplier": design.claimed.multiplier,
        "unsteered": evidence.row(BASELINE),
        "multipliers": {f"{arm.multiplier:g}": _steered_row(evidence, arm) for arm in design.steered},
        **evidence.tests(level),
        **allow_for_missing(evidence, level),
    }


def _concluded(found: Results, plan: Plan) -> Any:
    estimates: Any = estimate_all(found, Resampler(found["unsteered"]["repetition"].groups, plan.settings.seed))
    conclude(estimates)
    return estimates


def _needs_more_controls(study: OpenEnded) -> bool:
    has_effect = "intended" in study and study["intended"]["stands"] and not damage_in(claimed_row(study))
    return has_effect and not ("beyond_random" in study and study["verdict"] in ("changes_text", "wrong_way"))


def _can_stop(found: Results, plan: Plan, may_conclude: bool) -> bool:
    """Whether the outcome is the same everywhere inside the early intervals. On a few prompts, only damage counts."""

    def outcome(study: Any) -> object:
        if not may_conclude:
            return bool(damage_in(claimed_row(study)))
        conclude(study)
        return study.get("conclusive") and (study["verdict"], study.get("supported"))

    estimates = _concluded(found, plan)
    now = outcome(estimates)
    return bool(now) and all(each == now for each in outcomes(found, estimates, from_test_pairs, outcome))


def _multiple_choice(plan: Plan, design: Design) -> Step[Results | None]:
    if not plan.is_lettered:
        return None
    alpha = design.claimed.multiplier * plan.replies.toward
    adding = not plan.replies.dose.multipliers or all(steer.alpha * alpha > 0 for steer in plan.audited.steers.values())
    choices, chosen = yield from choice_forms(plan, adding)
    return choices | {"intended": chosen * design.sign}


def _steered_row(evidence: Evidence, arm: Arm) -> Results:
    alphas = {getattr(change, "alpha", None) for change in evidence.design.arms[arm].values()}
    return evidence.steered_row(arm) | {"alpha": alphas.pop() if len(alphas) == 1 else None}


def _dose_warning(plan: Plan) -> list[str]:
    dose = max((abs(steer.alpha) for steer in plan.audited.steers.values()), default=0)
    if not plan.replies.published or dose <= max(map(abs, plan.replies.dose.multipliers), default=dose):
        return []
    return [
        f"Replies were steered less than the audited dose of {dose:g}, since a multiplier takes the place of "
        f"alpha. Try --multipliers=-{dose:g},{dose:g}."
    ]


def check(plan: Plan) -> None:
    settings, dataset = plan.settings, plan.dataset
    scorers = chosen_scorers(settings, dataset)
    for option in ("multipliers", "doses"):
        if not any(getattr(settings, option) or [1]):
            raise InputError(f"--{option} has only 0, which changes nothing. Give others: --{option}=-2,2.")
    if (
        not plan.is_lettered
        and sum(bool(getattr(settings, option)) for option in ("alpha", "multipliers", "doses")) > 1
    ):
        raise InputError(
            "--alpha fixes the dose, --multipliers tests several, and --doses gives some to choose from. Give only one."
        )
    reads_file = settings.open_prompts is not None and all(scorer.reads_replies for scorer in scorers)
    if reads_file and len(given_prompts(settings, dataset)) < 2:
        raise InputError("--open-prompts has at most one prompt, which gives no interval. Add more.")
    if settings.judge and not chosen_rubric(settings, dataset):
        raise InputError(
            f"The judges need to know what to score. Give --rubric one of {', '.join(RUBRICS)}, or a text "
            "file that says what 0 and 10 mean."
        )
    if not plan.is_lettered and (reason := why_no_prompts(plan)):
        raise InputError(f"The audit cannot run, since {reason}.")


STUDY = Study(
    run,
    conclude,
    check=check,
    options=OPTIONS,
    ignores=ignores,
    lettered=False,
    implied_by=("scorer", "judge"),
    result=OpenEnded,
)
