"""Getting the steer that a run audits, from as few training pairs as give a clear verdict."""

from dataclasses import replace
from typing import cast

from steeraudit.choice import shift
from steeraudit.choice.calibration import choose_spelling, state_norms
from steeraudit.choice.gain_split import score_mappings
from steeraudit.choice.verdict import verdict_of
from steeraudit.core import early_stopping
from steeraudit.core.controls import ControlNames
from steeraudit.core.plan import Plan
from steeraudit.core.significance import interim_sizes
from steeraudit.core.steps import Step, attempt, together
from steeraudit.core.thinking import find_thinker, without_thinking
from steeraudit.errors import InputError
from steeraudit.freetext.dose_search import question_state_norms
from steeraudit.freetext.prompts import MOST_APART, bundled_questions
from steeraudit.summary.remap import GainSplit

FIRST_TRAINING_PAIRS = 16
PROBE_PAIRS = 3  # per contrast: one in each wording


def fit_steer(plan: Plan) -> Step[Plan]:
    """The plan with `audited` filled in, and with only the training pairs that it was fitted on."""
    plan = replace(plan, prompter=(yield from without_thinking(plan.prompter, plan.tokenizer, not plan.is_lettered)))
    if plan.thinking:
        thinker = yield from find_thinker(plan.prompter, plan.tokenizer)
        plan = replace(plan, thinker=thinker, warnings=(*plan.warnings, *thinker.warnings))
    if plan.is_lettered:
        plan = replace(plan, prompter=(yield from choose_spelling(plan)))
    most = plan.splits.most("train")
    for size in interim_sizes(most, FIRST_TRAINING_PAIRS) if plan.grows_training else [most]:
        fitted = yield from _fit(plan.with_first("train", size))
        if size == most or (yield from _has_enough_training(fitted)):
            break
    return fitted


def steered_state_norms(plan: Plan) -> Step[dict[int, float]]:
    """The mean norm of the states at each steered layer, to put a dose in proportion."""
    if plan.is_lettered:
        return state_norms(plan)
    return question_state_norms(plan, bundled_questions(plan.settings)[-MOST_APART:], plan.audited.steers)


def _fit(plan: Plan) -> Step[Plan]:
    early = [attempt(study.prefetch(plan)) for study in plan.studies.values() if study.prefetch]
    audited, *_ = yield from together(plan.method.fit(plan), *early)
    for contrast, steer in audited.steers.items():
        if not steer.norm:
            raise InputError(
                f"The vector for {contrast} is zero: its pairs' texts give the same states. Check the data."
            )
    if plan.builds_vector and plan.settings.op not in (None, "add"):  # a method's own dose is one for adding
        audited = audited.but(op=plan.settings.op, alpha=1.0 if plan.alpha is None else plan.alpha)
    if plan.thinking and any(steer.at not in ("response", "all") for steer in audited.steers.values()):
        audited = audited.but(at="response")  # a steer on one token would reach none of the reasoning
    return replace(plan, audited=audited, held_out=(*plan.held_out, *audited.fitted_on))


def _has_enough_training(plan: Plan) -> Step[bool]:
    """Whether the training pairs' noise leaves the verdict as it is. Test pairs have no say in a vector."""
    # The probe has one form whatever else is asked for, so that more test pairs or wordings never mean another vector.
    probe = replace(plan, stops_early=True, wordings_per_pair=None, both_items=True)
    probe = probe.with_first("validation", PROBE_PAIRS)
    audited, pairs = probe.audited, probe.splits.pairs("validation")
    if len({pair.group for pair in pairs}) < 2 or not audited.jackknife:
        return False
    controls = probe.random_controls(audited.steers)
    remapped = yield from score_mappings(
        probe, {audited.name: audited.changes, **controls, **audited.jackknife}, pairs=pairs
    )
    samples = shift.evidence(remapped, audited.name, ControlNames(tuple(controls), (), tuple(audited.jackknife)))
    estimates = dict(shift.estimated(samples))
    verdicts = early_stopping.outcomes(
        samples,
        estimates,
        early_stopping.from_training_pairs,
        lambda split: verdict_of(cast(GainSplit, split))["verdict"],
    )
    return len(set(verdicts)) == 1
