"""`open-ended`: whether the steer changes free text, and at what dose; with multiple choice beside it, given data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from steeraudit.core.context import Context, Results, Steers, Study
from steeraudit.core.settings import Settings
from steeraudit.core.standing import looks
from steeraudit.core.steps import Step, together
from steeraudit.errors import InputError
from steeraudit.freetext.dose_search import at_dose, find_dose
from steeraudit.freetext.evidence import ASKING, Design, Evidence, gather, instructions
from steeraudit.freetext.judges import COHERENCE, RUBRICS
from steeraudit.freetext.prompts import Prompts, Question, given_prompts, open_prompts
from steeraudit.freetext.records import examples, keep_tables, rater_report
from steeraudit.freetext.replies import BASELINE, Arm, Scorer
from steeraudit.freetext.scorers import chosen_scorers
from steeraudit.freetext.scorers.judges import Panel, chosen_rubric
from steeraudit.freetext.verdict import LEVEL, LEVEL_WITH_LOOKS, conclude, is_settled
from steeraudit.lettered.choice_forms import choice_forms
from steeraudit.summary.free_text import OpenEnded
from steeraudit.tasks import Dataset
from steeraudit.vectors.steer import Steer

CAA_MULTIPLIERS = (-2.0, 2.0)
CONTROLS = 8  # unless --controls says otherwise: each one costs a reply to every prompt


def run(context: Context) -> Step[Results]:
    settings, steers = context.settings, reply_steers(context)
    scorers, multipliers = chosen_scorers(settings, context.dataset), _stated_multipliers(context)
    prompts = prompts_for(context, scorers, finding_dose=not multipliers)
    results: Results = {}
    if not multipliers:
        results["search"] = yield from find_dose(context, prompts.apart, steers, scorers[0], _sign(settings))
        multipliers = [results["search"]["chosen"]]
    design = _design(context, steers, multipliers, scorers)
    (evidence, tests, stopped), choices = yield from together(
        _gather_until_settled(context, design, prompts.tested), _multiple_choice(context, design)
    )
    keep_tables(evidence)
    raters, notes = rater_report(evidence)
    rubric = chosen_rubric(settings, context.dataset)
    results |= {
        "prompts": len(evidence.replies.cases) // len(context.contrasts),
        "prompts_from": prompts.source,
        "stopped": stopped,
        "reply_tokens": context.reply_tokens,
        "at": next((steer.at for steer in steers.values()), None),
        "rubric": rubric._asdict() if rubric else None,
        "direction": settings.direction,
        "claim_multiplier": design.claimed.multiplier,
        "unsteered": evidence.row(BASELINE),
        "multipliers": {f"{arm.multiplier:g}": _steered_row(evidence, arm) for arm in design.steered},
        "multiple_choice": choices,
        "examples": examples(evidence),
        "warnings": [*prompts.warnings, *_dose_warning(context, multipliers), *notes],
    }
    if scorers:
        results["scorer"] = {"name": scorers[0].name, "measures": scorers[0].measures, "scale": [*scorers[0].bounds]}
    if ASKING in design.arms:
        results["asking"] = evidence.row(ASKING) | {"instruction": design.arms[ASKING][context.contrasts[0]]}
    return results | tests | raters


def prompts_for(context: Context, scorers: Sequence[Scorer], finding_dose: bool) -> Prompts:
    """A scorer that reads no replies needs prompts of its own kind, which the others can then use."""
    choosy = min(scorers, key=lambda scorer: scorer.reads_replies, default=None)
    return choosy.prompts(context, finding_dose) if choosy else open_prompts(context, finding_dose)


def lasting(context: Context, steer: Steer) -> Steer:
    """One token's steer would not outlast a reply's first word, so it is kept on, unless --at is about free text."""
    as_asked = context.settings.at and not context.dataset.items
    return steer if as_asked or steer.at == "all" else steer.replace(at="response")


def reply_steers(context: Context) -> Steers:
    return {contrast: lasting(context, steer) for contrast, steer in context.audited.steers.items()}


def tested_steers(context: Context, multiplier: float) -> Steers:
    steers = reply_steers(context)
    return steers if _is_on_or_off(context) else at_dose(steers, multiplier)


def _is_on_or_off(context: Context) -> bool:
    """Only an added vector has a dose that can be scaled at will. Any other change is tested as it is."""
    steers = context.audited.steers.values()
    return not steers or (context.settings.multipliers is None and any(steer.op != "add" for steer in steers))


def _stated_multipliers(context: Context) -> list[float]:
    """Nothing where the dose is to be found."""
    settings = context.settings
    if _is_on_or_off(context):
        return [1.0]
    if settings.multipliers or context.follows_caa_protocol:
        return sorted(set(settings.multipliers or CAA_MULTIPLIERS) - {0})
    dose = max(abs(steer.alpha) for steer in context.audited.steers.values())
    its_own = context.vector and dose != 1 and not settings.doses  # 1 is what a vector without a dose is given
    return [dose] if settings.alpha or its_own else []


def _sign(settings: Settings) -> int:
    return 1 if settings.direction == "increase" else -1


def _design(context: Context, steers: Steers, multipliers: Sequence[float], scorers: Sequence[Scorer]) -> Design:
    settings, sign = context.settings, _sign(context.settings)
    steered = [Arm(context.audited.name, multiplier) for multiplier in multipliers]
    # A decrease is looked for where the vector is subtracted most, or failing that, where it is added most.
    claimed = max(steered, key=lambda arm: (sign * arm.multiplier > 0, abs(arm.multiplier)))
    all_asked_for = "controls" in settings.model_fields_set or settings.intervention_controls
    names = list(context.random_controls(steers))[: 1 if not scorers else None if all_asked_for else CONTROLS]
    arms: dict[Arm, Any] = {}
    for arm in steered:
        dosed = tested_steers(context, arm.multiplier)
        arms[arm], drawn = dosed or context.audited.changes, context.random_controls(dosed)
        arms |= {Arm(name, arm.multiplier): drawn[name] for name in (names if arm == claimed else names[:1])}
    if (scorers or settings.instruction) and (asked := instructions(context, scorers)):
        arms[ASKING] = asked
    controls = [Arm(name, claimed.multiplier) for name in names]
    judges = next((Panel(scorer.judges, COHERENCE) for scorer in scorers if isinstance(scorer, Panel)), None)
    return Design(arms, steered, claimed, controls, scorers, judges, sign)


def _gather_until_settled(
    context: Context, design: Design, questions: Sequence[Question]
) -> Step[tuple[Evidence, Results, str]]:
    settings = context.settings
    # An intervention's replies are never stored, so each look would write the earlier ones again.
    fixed = settings.open_items or settings.preset or settings.interventions or not design.scorers
    sizes = [len(questions)] if fixed else looks(len(questions))
    for size in sizes:
        evidence = yield from gather(context, design, questions[:size])
        tests = evidence.tests(LEVEL_WITH_LOOKS if len(sizes) > 1 else LEVEL)
        if size < len(questions) and is_settled(evidence.row(design.claimed), tests):
            return evidence, tests, "settled"
    return evidence, tests, "fixed" if fixed else "cap"


def _multiple_choice(context: Context, design: Design) -> Step[Results | None]:
    if not context.dataset.items:
        return None
    choices, chosen = yield from choice_forms(context, adding=design.claimed.multiplier > 0)
    return choices | {"intended": chosen * design.sign}


def _steered_row(evidence: Evidence, arm: Arm) -> Results:
    alphas = {getattr(change, "alpha", None) for change in evidence.design.arms[arm].values()}
    return evidence.steered_row(arm) | {"alpha": alphas.pop() if len(alphas) == 1 else None}


def _dose_warning(context: Context, multipliers: Sequence[float]) -> list[str]:
    dose = max((abs(steer.alpha) for steer in context.audited.steers.values()), default=0)
    if not context.follows_caa_protocol or _is_on_or_off(context) or dose <= np.abs(multipliers).max():
        return []
    return [
        f"Replies were steered less than the audited dose of {dose:g}, since a multiplier takes the place of "
        f"alpha. Try --multipliers=-{dose:g},{dose:g}."
    ]


def check(settings: Settings, dataset: Dataset) -> None:
    scorers = chosen_scorers(settings, dataset)
    for option in ("multipliers", "doses"):
        if not any(getattr(settings, option) or [1]):
            raise InputError(f"--{option} has only 0, which changes nothing. Give others: --{option}=-2,2.")
    reads_file = settings.open_prompts is not None and all(scorer.reads_replies for scorer in scorers)
    if reads_file and len(given_prompts(settings, dataset)) < 2:
        raise InputError("--open-prompts has at most one prompt, which gives no interval. Add more.")
    has_prompts = settings.open_prompts or dataset.open_prompts or settings.scorer or not dataset.items
    if settings.judge and has_prompts and not chosen_rubric(settings, dataset):
        raise InputError(
            f"The judges need to know what to score. Give --rubric one of {', '.join(RUBRICS)}, or a text "
            "file that says what 0 and 10 mean."
        )


OPTIONS = ("scorer", "judge", "rubric", "open_prompts", "open_items", "multipliers", "direction", "max_new_tokens")
STUDY = Study(run, conclude, check=check, options=OPTIONS, result=OpenEnded)
